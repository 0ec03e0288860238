//! Reads the termination message that the Job's program leaves in its pod.

use crate::cli::termination::{Line, TerminationMessage};
use crate::error::{Error, ErrorKind};
use crate::k8s::{Change, Stored};
use crate::reason::Reason;
use crate::text::printable;

impl TerminationMessage {
    pub fn parse(text: &str) -> Self {
        Self(text.trim_end().lines().map(parse_line).collect())
    }

    /// Removes the line that names the package, and gives that name.
    pub fn take_package(&mut self) -> Option<String> {
        match self.0.extract_if(.., |line| matches!(line, Line::Package(_))).next()? {
            Line::Package(package) => Some(package),
            _ => None,
        }
    }

    /// The failure that the message describes. Its other lines become part of the cause.
    pub fn into_error(mut self, kind: ErrorKind) -> Error {
        let details: Vec<Line> =
            self.0.extract_if(.., |line| matches!(line, Line::Help(_) | Line::Reason(_))).collect();
        let mut error = kind.because(self.to_string());
        for line in details {
            match line {
                Line::Help(help) if error.help.is_none() => error = error.help(printable(&help)),
                Line::Reason(reason) => error.reason = reason,
                _ => {}
            }
        }
        error
    }
}

fn parse_line(line: &str) -> Line {
    if let Some(help) = line.strip_prefix("help: ") {
        Line::Help(help.into())
    } else if let Some(package) = line.strip_prefix("package: ") {
        Line::Package(package.into())
    } else if let Some(reason) = line.strip_prefix("reason: ").and_then(Reason::from_name) {
        Line::Reason(reason)
    } else if let Some(stored) = parse_stored(line) {
        Line::Stored(stored)
    } else {
        Line::Text(line.into())
    }
}

/// Reads a line such as `configmap/NAME created`.
fn parse_stored(line: &str) -> Option<Stored> {
    let (name, word) = line.strip_prefix("configmap/")?.split_once(' ')?;
    let changes = [Change::Created, Change::Configured, Change::Unchanged];
    let change = changes.into_iter().find(|change| change.to_string() == word)?;
    Some(Stored { name: name.into(), change })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_unpack_writes_is_what_launch_reads() {
        let stored = Line::Stored(Stored { name: "a".into(), change: Change::Created });
        let done = [Line::Text("configmap/a is full".into()), stored];
        let failure = ErrorKind::Invalid.because("one\n  two").help("fix it");
        let written = TerminationMessage(done.into()).failed_with(&failure);
        let text = "one\n  two\nhelp: fix it\nconfigmap/a is full\nconfigmap/a created\nreason: InvalidBundle";
        assert_eq!((written.to_string(), TerminationMessage::parse(text)), (text.into(), written));
    }
}
