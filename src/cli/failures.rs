//! Sums up the failures of a command that works on several sources.

use crate::error::{Error, ErrorKind, Result};
use crate::text::count;

impl ErrorKind {
    /// The kind to report for several failures. It is the highest permanent kind, because another
    /// attempt cannot succeed while any of the failures is permanent.
    pub(crate) fn worst(kinds: impl IntoIterator<Item = Self>) -> Option<Self> {
        kinds.into_iter().max_by_key(|kind| (*kind != Self::Temporary, kind.exit_code()))
    }
}

impl Error {
    /// An error that sums up several, with the kind and the reason of the first of the worst.
    pub(crate) fn summing_up(errors: &[&Self], message: String) -> Option<Self> {
        let kind = ErrorKind::worst(errors.iter().map(|error| error.kind))?;
        let worst = errors.iter().find(|error| error.kind == kind)?;
        Some(kind.because(message).reason(worst.reason))
    }
}

/// Gives all the values, or one error that sums up the failures, such as `2 of 3 sources failed`.
/// `report` is first called for each failure. The error of a single result is given as it is.
pub fn all_or_worst<T>(
    results: Vec<Result<T>>,
    noun: &str,
    report: impl Fn(&Error),
) -> Result<Vec<T>> {
    let errors: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    let message = format!("{} of {} failed", errors.len(), count(results.len(), noun));
    if results.len() > 1
        && let Some(summary) = Error::summing_up(&errors, message)
    {
        for error in errors {
            report(error);
        }
        return Err(summary);
    }
    results.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind::*;

    #[test]
    fn a_permanent_failure_outranks_a_temporary_one() {
        assert_eq!(ErrorKind::worst([Temporary, Invalid, Unavailable]), Some(Unavailable));
        assert_eq!(ErrorKind::worst([Temporary]), Some(Temporary));
    }
}
