//! Shortens long runs of changes with the same code, for people to read.

use std::borrow::Cow;
use std::fmt::{self, Display};

use super::change::{Change, Severity};
use crate::text::grouped;

/// How many changes with one code are shown.
const SHOWN: usize = 10;
const SHOWN_OF_INFO: usize = 4;

/// One change, or a count of the changes that are left out.
pub struct Line<'a> {
    pub severity: Severity,
    pub code: &'static str,
    /// `None` for a count.
    pub subject: Option<&'a str>,
    pub message: Cow<'a, str>,
}

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = self.subject {
            write!(f, "{subject}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// `changes` must be sorted by code. With `show_all`, none is left out.
pub fn summarise(changes: &[Change], show_all: bool) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for run in changes.chunk_by(|a, b| a.code == b.code) {
        let Some(&Change { severity, code, .. }) = run.first() else { continue };
        let code = code.name();
        let limit = if severity == Severity::Info { SHOWN_OF_INFO } else { SHOWN };
        // Replacing a single change by a count would save nothing.
        let is_short = run.len() <= limit + 1;
        let (shown, omitted) = run.split_at(if show_all || is_short { run.len() } else { limit });

        for change in shown {
            let message = change.message.as_str().into();
            lines.push(Line { severity, code, subject: Some(&change.subject), message });
        }
        if !omitted.is_empty() {
            let message = format!("and {} more, which `diff --all` lists", grouped(omitted.len()));
            lines.push(Line { severity, code, subject: None, message: message.into() });
        }
    }
    lines
}
