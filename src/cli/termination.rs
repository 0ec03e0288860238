//! A pod's termination message, which `unpack` writes and `launch` reads.
//!
//! People read it too, in `kubectl describe pod`, so it is lines of text.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use crate::bundle::{Finding, Severity};
use crate::error::Error;
use crate::k8s::Stored;
use crate::reason::Reason;
use crate::text::printable;

/// Where the kubelet looks for the message, unless the pod names another file.
pub const TERMINATION_LOG: &str = "/dev/termination-log";
/// The kubelet would keep the last 4,096 bytes of a longer message. We cut off the end instead,
/// because the cause comes first.
const MAX_BYTES: usize = 4096;
/// The kubelet also shares 12 KiB among a pod's containers, and cuts off the end. With six
/// containers, each gets 2 KiB. Warnings must not push a failure's reason past that.
const MAX_BYTES_WITH_REASON: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TerminationMessage(pub Vec<Line>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    Text(String),
    Help(String),
    Reason(Reason),
    Stored(Stored),
    /// The package of a bundle that has failed. Nothing else in OLM's unpack pod names it.
    Package(String),
    Finding(BriefFinding),
    /// A warning that is not a finding.
    Warning(String),
    /// How many warnings there were, of both kinds. Not all of them may have fitted.
    WarningCount(usize),
}

/// A finding without its excerpt and remedy, for which there is no room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BriefFinding {
    pub code: String,
    pub severity: Severity,
    pub file: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
}

impl TerminationMessage {
    /// Puts the warnings behind all but the reason, and keeps as many of them whole as fit.
    /// `logged` holds those that are not findings.
    pub fn with_warnings(mut self, logged: Vec<String>) -> Self {
        let mut warnings = take_warning_findings(&mut self.0);
        warnings.extend(logged.into_iter().map(Line::Warning));
        if warnings.is_empty() {
            return self;
        }
        let reason = self.0.pop_if(|line| matches!(line, Line::Reason(_)));
        self.0.push(Line::WarningCount(warnings.len()));

        let size = |line: &Line| line.to_string().len() + 1;
        let limit = if reason.is_some() { MAX_BYTES_WITH_REASON } else { MAX_BYTES };
        let mut room = limit.saturating_sub(self.0.iter().chain(&reason).map(size).sum());
        for warning in warnings {
            if let Some(rest) = room.checked_sub(size(&warning)) {
                room = rest;
                self.0.push(warning);
            }
        }
        self.0.extend(reason);
        self
    }

    /// Puts the cause and its advice in front of the other lines, and the reason last.
    pub fn failed_with(self, error: &Error) -> Self {
        let mut lines: Vec<_> = error.message.lines().map(|line| Line::Text(line.into())).collect();
        if let Some(help) = &error.help {
            lines.push(Line::Help(help.clone()));
        }
        lines.extend(self.0);
        lines.push(Line::Reason(error.reason));
        Self(lines)
    }
}

/// The first finding of each code comes first, so that many of one code do not crowd out the
/// others.
fn take_warning_findings(lines: &mut Vec<Line>) -> Vec<Line> {
    let mut counts = BTreeMap::<String, usize>::new();
    let mut ranked = Vec::new();
    for line in std::mem::take(lines) {
        match &line {
            Line::Finding(finding) if finding.severity == Severity::Warning => {
                let count = counts.entry(finding.code.clone()).or_default();
                *count += 1;
                ranked.push((*count, line));
            }
            _ => lines.push(line),
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, line)| line).collect()
}

impl Display for TerminationMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Programs read the reason, so it stays however much must be cut.
        let (lines, last) = match self.0.split_last() {
            Some((reason @ Line::Reason(_), rest)) => (rest, format!("\n{reason}")),
            _ => (self.0.as_slice(), String::new()),
        };
        let mut text = lines.iter().map(Line::to_string).collect::<Vec<_>>().join("\n");
        text.truncate(text.floor_char_boundary(MAX_BYTES - last.len()));
        write!(f, "{text}{last}")
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&match self {
            Self::Text(text) => text.clone(),
            Self::Help(help) => format!("help: {help}"),
            Self::Reason(reason) => format!("reason: {reason}"),
            Self::Package(package) => format!("package: {package}"),
            Self::Stored(stored) => stored.to_string(),
            Self::Finding(finding) => match finding.severity {
                Severity::Error => format!("error: {finding}"),
                Severity::Warning => format!("warning: {finding}"),
            },
            Self::Warning(warning) => format!("warning: {warning}"),
            Self::WarningCount(count) => format!("warnings: {count}"),
        }))
    }
}

impl From<&Finding> for BriefFinding {
    fn from(finding: &Finding) -> Self {
        Self {
            code: finding.code().into(),
            severity: finding.severity,
            file: finding.file().into(),
            line: finding.line(),
            column: finding.location.column,
            message: finding.message.clone(),
        }
    }
}

/// Stands for a colon in a file's name, which would look like the end of that name.
pub const ESCAPED_COLON: &str = "\\u{3a}";

/// It displays as `FILE:LINE:COLUMN: MESSAGE [CODE]`.
impl Display for BriefFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file.replace(':', ESCAPED_COLON))?;
        for number in self.line.iter().chain(&self.column) {
            write!(f, ":{number}")?;
        }
        write!(f, ": {} [{}]", self.message, self.code)
    }
}
