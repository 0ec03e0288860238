//! The one error type, and the one mapping from errors to exit codes.

use std::fmt::{self, Display};
use std::time::Duration;

use self::ErrorKind::*;
use crate::text::count;

pub type Result<T, E = Error> = std::result::Result<T, E>;
type Cause = dyn std::error::Error + 'static;

/// What a caller can do about a failure. The discriminant is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Anything that no other kind describes.
    Unforeseen = 1,
    /// The arguments are wrong.
    Usage = 2,
    /// The bundle, its image or its catalog is invalid.
    Invalid = 3,
    /// Too large, or past another stated limit.
    TooLarge = 4,
    /// The source cannot be had: not found, denied or not trusted.
    Unavailable = 5,
    /// The cluster refused, or lacks what is needed.
    Refused = 6,
    /// The operator did not come up.
    NotRunning = 7,
    /// `diff` found a change of a severity that it was told to fail on.
    Changed = 8,
    /// Another attempt may work. The code is `EX_TEMPFAIL` of sysexits.h.
    Temporary = 75,
}

impl ErrorKind {
    const ALL: [Self; 9] = [
        Unforeseen,
        Usage,
        Invalid,
        TooLarge,
        Unavailable,
        Refused,
        NotRunning,
        Changed,
        Temporary,
    ];

    /// The code with which the command exits after such a failure.
    pub fn exit_code(self) -> u8 {
        self as u8
    }

    /// The kind that another run of this program meant by its exit code.
    pub(crate) fn from_exit_code(code: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| i64::from(kind.exit_code()) == code)
    }

    /// The kind that speaks for several failures: the highest permanent one, since trying again
    /// cannot fix the whole while any part is permanent.
    pub(crate) fn worst(kinds: impl IntoIterator<Item = Self>) -> Option<Self> {
        kinds.into_iter().max_by_key(|kind| (*kind != Self::Temporary, kind.exit_code()))
    }

    /// `None` in place of a failure of this kind.
    pub(crate) fn tolerated<T>(self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind == self => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), help: None, retry_after: None }
    }
}

/// What failed and why, and what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[cfg_attr(test, derive(PartialEq))]
#[non_exhaustive]
pub struct Error {
    /// What a caller can do about it.
    pub kind: ErrorKind,
    /// What failed, and why.
    pub message: String,
    /// What to do next. It may name the command's flag for an option.
    pub help: Option<String>,
    /// How long a server asked us to wait before the next attempt.
    pub retry_after: Option<Duration>,
}

impl Error {
    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    /// Puts what was being done in front of the cause.
    pub(crate) fn context(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// For a failure that the work can go on after.
    pub(crate) fn warn(&self) {
        tracing::warn!(help = self.help.as_deref(), "{}", self.message);
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

/// Our own values always serialise, so this arises only from a fault in the program.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        ErrorKind::Unforeseen.because(format!("cannot convert JSON: {error}"))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        ErrorKind::Unforeseen.because(format!("a worker stopped: {error}"))
    }
}

/// All the values, or one error that speaks for every failure. Each of several is shown first.
pub fn all_or_worst<T>(all: Vec<Result<T>>, noun: &str, show: impl Fn(&Error)) -> Result<Vec<T>> {
    let errors: Vec<_> = all.iter().filter_map(|result| result.as_ref().err()).collect();
    match ErrorKind::worst(errors.iter().map(|error| error.kind)) {
        Some(kind) if all.len() > 1 => {
            errors.iter().copied().for_each(show);
            Err(kind.because(format!("{} of {} failed", errors.len(), count(all.len(), noun))))
        }
        _ => all.into_iter().collect(),
    }
}

/// An error and all that caused it, outermost first.
pub fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        // `io::Error::source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// The innermost cause. HTTP clients wrap the one sentence that helps in several that do not.
pub fn root_cause(error: &Cause) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_codes_are_the_documented_ones() {
        assert_eq!(ErrorKind::ALL.map(ErrorKind::exit_code), [1, 2, 3, 4, 5, 6, 7, 8, 75]);
    }

    #[test]
    fn a_permanent_failure_outranks_a_temporary_one() {
        assert_eq!(ErrorKind::worst([Temporary, Invalid, Unavailable]), Some(Unavailable));
        assert_eq!(ErrorKind::worst([Temporary]), Some(Temporary));
    }
}
