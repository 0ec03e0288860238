//! Measures offline `validate` against the API server, on objects that have one random edit each.

mod edits;
mod go_types;
mod olm;
mod oracle;
mod originals;
mod patterns;

use std::collections::BTreeMap;

use serde_json::Value;

use self::edits::{Edited, Editor};
use self::oracle::{Oracle, Verdict};
use crate::harness::{seeds, unpacker};
use crate::support::{Run, Scratch};

const TARGET_PERCENT: usize = 95;
const SAMPLE: u64 = 400;
/// How many bundles one run of `validate` is given.
const BATCH_SIZE: usize = 200;

#[test]
#[ignore = "needs a cluster"]
fn edits_of_our_own_bundle() {
    let (mut oracle, originals) = (Oracle::new(), originals::own());
    for original in &originals {
        assert_eq!(oracle.judge(&original.object), Verdict::Accepted, "{}", original.title);
    }
    let editor = Editor::new(&originals);
    measure(&mut oracle, &|seed| editor.edit(seed));
}

#[test]
#[ignore = "needs a cluster, and BUNDLE_CORPUS"]
fn edits_of_published_bundles() {
    let (mut oracle, mut originals) = (Oracle::new(), originals::published());
    originals.retain(|original| oracle.judge(&original.object) == Verdict::Accepted);
    let editor = Editor::new(&originals);
    measure(&mut oracle, &|seed| editor.edit(seed));
}

#[test]
#[ignore = "needs a cluster"]
fn patterns_and_their_defaults() {
    measure(&mut Oracle::new(), &patterns::crd);
}

fn measure(oracle: &mut Oracle, case_of: &dyn Fn(u64) -> Edited) {
    let seeds: Vec<u64> = seeds(SAMPLE).collect();
    let mut tally = Tally::default();
    for batch in seeds.chunks(BATCH_SIZE) {
        let cases: Vec<Edited> = batch.iter().map(|seed| case_of(*seed)).collect();
        for (case, error) in cases.iter().zip(first_errors(&cases)) {
            tally.add(case, oracle.judge(&case.object), error);
        }
    }

    for (part, counts) in &tally.by_part {
        println!("  {part}: {counts}");
    }
    let total = &tally.total;
    println!("{} cases: {total}", seeds.len());
    assert_eq!(total.false_errors, 0);
    assert!(total.refused > 0 && total.caught * 100 >= total.refused * TARGET_PERCENT);
}

/// For each case, the message of the first error that `validate` finds.
fn first_errors(cases: &[Edited]) -> Vec<Option<String>> {
    let bundles: Vec<Scratch> = cases.iter().map(|case| originals::bundle(&case.object)).collect();
    let mut validate = unpacker(["validate", "-o=json", "--encoding=plain"]);
    let report = validate.args(bundles.iter().map(Scratch::path)).run().json();
    let sources = report["sources"].as_array().unwrap();
    assert_eq!(sources.len(), cases.len());

    let first_error = |source: &Value| {
        let mut findings = source["findings"].as_array().unwrap().iter();
        let error = findings.find(|finding| finding["severity"] == "error");
        assert_eq!(source["passed"], error.is_none(), "{source}");
        error.map(|error| format!("{}: {}", error["code"], error["message"]))
    };
    sources.iter().map(first_error).collect()
}

#[derive(Default)]
struct Tally {
    total: Counts,
    by_part: BTreeMap<String, Counts>,
}

impl Tally {
    fn add(&mut self, case: &Edited, verdict: Verdict, error: Option<String>) {
        match (&verdict, &error) {
            (Verdict::Refused(reason), None) => println!("missed: {case}\n    {reason:.300}"),
            (Verdict::Accepted, Some(error)) => println!("false error: {case}\n    {error}"),
            _ => {}
        }
        self.total.add(&verdict, error.is_some());
        self.by_part.entry(case.part.clone()).or_default().add(&verdict, error.is_some());
    }
}

#[derive(Default)]
struct Counts {
    refused: usize,
    caught: usize,
    accepted: usize,
    false_errors: usize,
    set_aside: usize,
}

impl Counts {
    fn add(&mut self, verdict: &Verdict, is_error: bool) {
        match verdict {
            Verdict::Refused(_) => {
                self.refused += 1;
                self.caught += usize::from(is_error);
            }
            Verdict::Accepted => {
                self.accepted += 1;
                self.false_errors += usize::from(is_error);
            }
            Verdict::FailsLater(_) | Verdict::DependsOnCluster => self.set_aside += 1,
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { refused, caught, accepted, false_errors, set_aside } = self;
        let percent = 100.0 * *caught as f64 / (*refused).max(1) as f64;
        write!(f, "caught {caught} of {refused} refused ({percent:.1}%), ")?;
        write!(f, "{false_errors} false errors in {accepted} accepted, {set_aside} set aside")
    }
}
