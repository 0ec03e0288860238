//! Reads the termination message that the Job's program leaves in its pod.

use crate::bundle::Severity;
use crate::cli::termination::{BriefFinding, ESCAPED_COLON, Line, TerminationMessage};
use crate::error::{Error, ErrorKind};
use crate::k8s::{Change, Stored};
use crate::names::is_dns_label;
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

    /// The failure that the message describes. All but its warnings become part of the cause.
    pub fn into_error(self, kind: ErrorKind) -> Error {
        let mut error = kind.because("");
        let mut cause = Vec::new();
        for line in self.0 {
            match line {
                Line::Help(help) if error.help.is_none() => error = error.help(printable(&help)),
                Line::Reason(reason) => error.reason = reason,
                Line::Finding(finding) if finding.severity == Severity::Error => {
                    cause.push(Line::Text(finding.to_string()));
                }
                Line::Help(_) | Line::Finding(_) | Line::Warning(_) | Line::WarningCount(_) => {}
                Line::Text(_) | Line::Stored(_) | Line::Package(_) => cause.push(line),
            }
        }
        error.message = Self(cause).to_string();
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
    } else if let Some(Ok(count)) = line.strip_prefix("warnings: ").map(str::parse) {
        Line::WarningCount(count)
    } else if let Some(warning) = line.strip_prefix("warning: ") {
        parse_finding(warning, Severity::Warning).unwrap_or_else(|| Line::Warning(warning.into()))
    } else if let Some(error) = line.strip_prefix("error: ") {
        parse_finding(error, Severity::Error).unwrap_or_else(|| Line::Text(error.into()))
    } else {
        Line::Text(line.into())
    }
}

/// Reads `FILE:LINE:COLUMN: MESSAGE [CODE]`, in which the two numbers are optional.
fn parse_finding(text: &str, severity: Severity) -> Option<Line> {
    let (text, code) = text.strip_suffix(']')?.rsplit_once(" [")?;
    // A later release's codes are not known here, but they have the same form.
    if !is_dns_label(code) {
        return None;
    }
    let (location, message) = text.split_once(": ")?;
    let mut parts = location.splitn(3, ':');
    let file = parts.next()?.replace(ESCAPED_COLON, ":");
    let line = parts.next().map(str::parse).transpose().ok()?;
    let column = parts.next().map(str::parse).transpose().ok()?;
    let (code, message) = (code.into(), message.into());
    Some(Line::Finding(BriefFinding { code, severity, file, line, column, message }))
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

    fn warning(code: &str, file: &str, line: Option<usize>) -> Line {
        let (code, file, message) = (code.into(), file.into(), "a: b [c]".into());
        let severity = Severity::Warning;
        Line::Finding(BriefFinding { code, severity, file, line, column: line, message })
    }

    #[test]
    fn a_finding_comes_back_whatever_its_file_is_called() {
        for file in ["a.yaml", "a:1", "a: b.yaml", "a [b]", "manifests/"] {
            let written =
                TerminationMessage([None, Some(7)].map(|at| warning("c-1", file, at)).into());
            assert_eq!(TerminationMessage::parse(&written.to_string()), written);
        }
    }

    #[test]
    fn many_warnings_crowd_out_neither_the_result_nor_a_rare_warning() {
        let stored = Line::Stored(Stored { name: "a".into(), change: Change::Created });
        let rare = warning("rare", "z.yaml", None);
        let mut lines = vec![warning("common", "a.yaml", Some(1)); 300];
        lines.extend([rare.clone(), stored.clone()]);
        let done = TerminationMessage(lines);
        let failed = done.clone().failed_with(&ErrorKind::TooLarge.because("large"));
        for (message, limit) in [(done, 4096), (failed, 2048)] {
            let written = message.with_warnings(vec!["x".repeat(5000)]);
            let read = TerminationMessage::parse(&written.to_string());
            assert_eq!(read, written);
            assert!((limit - 60..limit).contains(&written.to_string().len()));
            for line in [&stored, &rare, &Line::WarningCount(302)] {
                assert!(read.0.contains(line), "{line}");
            }
        }
    }
}
