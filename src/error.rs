//! The one error type, and the one mapping from errors to exit codes.

use std::fmt::{self, Display};
use std::time::Duration;

use kube::core::Status;

use crate::reason::Reason;
use crate::text::printable;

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
        Self::Unforeseen,
        Self::Usage,
        Self::Invalid,
        Self::TooLarge,
        Self::Unavailable,
        Self::Refused,
        Self::NotRunning,
        Self::Changed,
        Self::Temporary,
    ];

    /// The code with which the command exits after such a failure.
    pub fn exit_code(self) -> u8 {
        self as u8
    }

    /// The kind that the command means by an exit code, such as that of a Job's container.
    pub fn from_exit_code(code: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| i32::from(kind.exit_code()) == code)
    }

    /// Gives `None` in place of a failure of this kind.
    pub(crate) fn tolerated<T>(self, result: Result<T, impl Into<Error>>) -> Result<Option<T>> {
        match result.map_err(Into::into) {
            Err(error) if error.kind == self => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error {
            kind: self,
            reason: self.general_reason(),
            message: message.into(),
            help: None,
            retry_after: None,
            status: None,
        }
    }

    fn general_reason(self) -> Reason {
        match self {
            Self::Unforeseen => Reason::InternalError,
            Self::Usage => Reason::InvalidArgument,
            Self::Invalid => Reason::InvalidBundle,
            Self::TooLarge => Reason::LimitExceeded,
            Self::Unavailable => Reason::SourceUnavailable,
            Self::Refused => Reason::ClusterRefused,
            Self::NotRunning => Reason::OperatorNotRunning,
            Self::Changed => Reason::ChangeFound,
            Self::Temporary => Reason::TemporaryFailure,
        }
    }
}

/// What failed and why, and what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[cfg_attr(test, derive(PartialEq))]
#[non_exhaustive]
pub struct Error {
    /// What a caller can do about it.
    pub kind: ErrorKind,
    /// The cause, as a name that stays the same in later releases.
    pub reason: Reason,
    /// What failed, and why.
    pub message: String,
    /// What to do next. It may name the command's flag for an option.
    pub help: Option<String>,
    /// How long a server asked us to wait before the next attempt.
    pub retry_after: Option<Duration>,
    /// The API server's own account, if this is its refusal of a request.
    pub(crate) status: Option<Box<Status>>,
}

impl Error {
    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn reason(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    pub(crate) fn retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    pub(crate) fn with_status(self, status: Status) -> Self {
        Self { status: Some(status.boxed()), ..self }
    }

    /// The HTTP status with which the API server refused the request.
    pub(crate) fn status_code(&self) -> Option<u16> {
        self.status.as_ref().map(|status| status.code)
    }

    /// Whether RBAC or admission has denied the request, as opposed to any other refusal.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.kind == ErrorKind::Refused && self.status_code() == Some(403)
    }

    /// Whether the object does not exist. A 404 for a missing namespace or a missing API does not
    /// count: that is a permanent refusal.
    pub(crate) fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::Temporary && self.status_code() == Some(404)
    }

    /// Whether the object was created, changed or deleted after we had read it.
    pub(crate) fn is_stale_read(&self) -> bool {
        self.is_not_found() || matches!(self.status_code(), Some(409 | 410))
    }

    /// Puts what was being done in front of the cause.
    pub(crate) fn context(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// Logs the error as a warning, where the work can go on.
    pub(crate) fn warn(&self) {
        tracing::warn!(help = self.help.as_deref(), "{}", self.message);
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(help) = &self.help {
            write!(f, "\nhelp: {help}")?;
        }
        Ok(())
    }
}

/// Our own values always serialise, so this arises only from a fault in the program.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        ErrorKind::Unforeseen.because(format!("cannot convert JSON: {error}"))
    }
}

/// The clients from `Cluster` have explained each failure already, and kube only carries it.
impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let Some(explained) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return explained.clone();
        }
        match error {
            kube::Error::Api(status) => {
                ErrorKind::Temporary.because(printable(&status.message)).with_status(*status)
            }
            kube::Error::SerdeError(error) => ErrorKind::Refused
                .because(printable(&format!("cannot read the API server's reply: {error}"))),
            other => ErrorKind::Refused
                .because(printable(&format!("cannot ask the API server: {}", root_cause(&other)))),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        ErrorKind::Unforeseen.because(format!("a worker stopped: {error}"))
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
}
