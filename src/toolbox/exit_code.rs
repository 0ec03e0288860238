//! Reads the exit code of a Job's container.

use crate::error::ErrorKind;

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

    /// The kind that another run of this program meant by its exit code.
    pub(crate) fn from_exit_code(code: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| i64::from(kind.exit_code()) == code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_codes_are_the_documented_ones() {
        assert_eq!(ErrorKind::ALL.map(ErrorKind::exit_code), [1, 2, 3, 4, 5, 6, 7, 8, 75]);
    }
}
