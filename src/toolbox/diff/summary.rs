//! Shortens long runs of one kind of change, for people to read.

use std::fmt::{self, Display};

use super::change::{Change, Severity};
use crate::text::grouped;

/// Of one code.
const SHOWN: usize = 10;
const SHOWN_OF_INFO: usize = 4;

/// A change, or one that stands for the rest of its run.
pub struct Line<'a> {
    pub severity: Severity,
    pub code: &'static str,
    /// Empty for the rest of a run.
    pub subject: &'a str,
    pub message: String,
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.subject.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.subject, self.message)
    }
}

/// `changes` are in order. With `all`, none is left out.
pub fn summarise(changes: &[Change], all: bool) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for run in changes.chunk_by(|a, b| a.code == b.code) {
        let Some(&Change { severity, code, .. }) = run.first() else { continue };
        let line = |subject, message| Line { severity, code: code.name(), subject, message };
        let most = if severity == Severity::Info { SHOWN_OF_INFO } else { SHOWN };
        // A line that stands for one other saves nothing.
        let (shown, rest) =
            run.split_at(if all || run.len() <= most + 1 { run.len() } else { most });
        lines.extend(shown.iter().map(|it| line(&it.subject, it.message.clone())));
        lines.extend((!rest.is_empty()).then(|| {
            line("", format!("and {} more, which `diff --all` lists", grouped(rest.len())))
        }));
    }
    lines
}
