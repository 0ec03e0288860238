//! A pod's termination message, which `unpack` writes and `launch` reads.
//!
//! People read it too, in `kubectl describe pod`, so it is lines of text.

use std::fmt::{self, Display};

use crate::error::{Error, ErrorKind};
use crate::k8s::{Change, Stored};
use crate::text::printable;

/// The kubelet keeps only the last 4,096 bytes, and the cause comes first.
const MAX_BYTES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TerminationMessage(pub Vec<Line>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    Text(String),
    Help(String),
    Stored(Stored),
    /// Of the bundle that a failure is about. Nothing else in OLM's unpack pod tells it.
    Package(String),
}

impl TerminationMessage {
    pub fn failed_with(self, error: &Error) -> Self {
        let cause = error.message.lines().map(|line| Line::Text(line.into()));
        Self(cause.chain(error.help.clone().map(Line::Help)).chain(self.0).collect())
    }

    pub fn parse(text: &str) -> Self {
        let stored = |line: &str| {
            let (name, word) = line.strip_prefix("configmap/")?.split_once(' ')?;
            let changes = [Change::Created, Change::Configured, Change::Unchanged];
            let change = changes.into_iter().find(|it| it.to_string() == word)?;
            Some(Line::Stored(Stored { name: name.into(), change }))
        };
        let line = |line: &str| match line.split_once(": ") {
            Some(("help", help)) => Line::Help(help.into()),
            Some(("package", package)) => Line::Package(package.into()),
            _ => stored(line).unwrap_or_else(|| Line::Text(line.into())),
        };
        Self(text.trim_end().lines().map(line).collect())
    }

    pub fn take_package(&mut self) -> Option<String> {
        match self.0.extract_if(.., |line| matches!(line, Line::Package(_))).next()? {
            Line::Package(package) => Some(package),
            _ => None,
        }
    }

    /// The failure that it tells of, with all that it adds to the cause.
    pub fn into_error(mut self, kind: ErrorKind) -> Error {
        let help = self.0.extract_if(.., |line| matches!(line, Line::Help(_))).next();
        match (help, kind.because(self.to_string())) {
            (Some(Line::Help(help)), error) => error.help(printable(&help)),
            (_, error) => error,
        }
    }
}

impl Display for TerminationMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.iter().map(Line::to_string).collect::<Vec<_>>().join("\n");
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        f.write_str(&text)
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&match self {
            Self::Text(text) => text.clone(),
            Self::Help(help) => format!("help: {help}"),
            Self::Package(package) => format!("package: {package}"),
            Self::Stored(stored) => stored.to_string(),
        }))
    }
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
        let text = "one\n  two\nhelp: fix it\nconfigmap/a is full\nconfigmap/a created";
        assert_eq!((written.to_string(), TerminationMessage::parse(text)), (text.into(), written));
    }
}
