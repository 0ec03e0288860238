//! The two sets of rules that a bundle can be checked by.

use super::finding::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    Standard,
    /// For standing in for opm. Any bundle that installs with opm must install with us too.
    Opm,
}

impl Rules {
    /// For an error that opm and OLM ignore: under opm's rules it is only a warning.
    pub fn warn_if_opm(self, finding: Finding) -> Finding {
        match self {
            Self::Standard => finding,
            Self::Opm => finding.into_warning(),
        }
    }
}
