//! A pod's termination message, which `unpack` writes and `launch` reads.
//!
//! People read it too, in `kubectl describe pod`, so it is lines of text.

use std::fmt::{self, Display};

use crate::error::Error;
use crate::k8s::Stored;
use crate::reason::Reason;
use crate::text::printable;

/// The kubelet would keep the last 4,096 bytes of a longer message. We cut off the end instead,
/// because the cause comes first.
const MAX_BYTES: usize = 4096;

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
}

impl TerminationMessage {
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
        }))
    }
}
