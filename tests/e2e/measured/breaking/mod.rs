//! `diff`'s breaking changes beside the API server: whatever it refuses or prunes has such a line.

mod generated_schemas;
mod schemas;
mod updates;

use crate::harness::unpacker;
use crate::operators::Operator;
use crate::support::Run;

/// What the server and `diff` made of the cases so far.
#[derive(Default)]
struct Tally {
    cases: usize,
    harmful: usize,
    /// Cases with a breaking line, in which the server did no harm to what was tried.
    unconfirmed: usize,
    wrong: Vec<String>,
}

/// One change, and what the server made of it.
struct Outcome {
    description: String,
    /// What the server refused or pruned.
    harm: Option<String>,
    /// Whether the change is known to take all that was taken before.
    is_harmless: bool,
}

impl Tally {
    fn add(&mut self, old: &Operator, new: &Operator, outcome: Outcome) {
        let Outcome { description, harm, is_harmless } = outcome;
        let (old, new) = (old.bundle(), new.bundle());
        let ran = unpacker(["diff", "--fail-on=breaking"]).args([old.path(), new.path()]).run();
        assert!(matches!(ran.code, Some(0 | 8)), "{description}: {ran:?}");
        let is_breaking = ran.code == Some(8);

        self.cases += 1;
        self.harmful += usize::from(harm.is_some());
        self.unconfirmed += usize::from(is_breaking && harm.is_none());
        match harm {
            Some(harm) if !is_breaking => {
                self.wrong.push(format!("missed: {description}\n{harm}\n{}", ran.stdout));
            }
            None if is_breaking && is_harmless => {
                self.wrong.push(format!("false alarm: {description}\n{}", ran.stdout));
            }
            _ => {}
        }
    }

    fn finish(self, what: &str) {
        let Self { cases, harmful, unconfirmed, wrong } = self;
        println!(
            "{cases} {what}: {harmful} did harm, {unconfirmed} others were called breaking, and {} \
             were judged wrongly",
            wrong.len()
        );
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        assert!(harmful > 0 && harmful < cases, "the cases are all of one kind");
    }
}
