//! Whose rules a bundle is held to.

use super::code::Severity;
use super::finding::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    Ours,
    /// For standing in for opm, where a bundle that installs today must go on installing.
    Opm,
}

impl Rules {
    /// For an error that opm and OLM pass over.
    pub fn forgive(self, finding: Finding) -> Finding {
        match self {
            Self::Ours => finding,
            Self::Opm => Finding { severity: Severity::Warning, ..finding },
        }
    }
}
