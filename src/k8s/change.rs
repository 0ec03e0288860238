//! What a write did.

use std::fmt::{self, Display};

/// What a write did to an object. It displays in kubectl's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The object did not exist.
    Created,
    /// The object existed, and was updated.
    Configured,
    /// The object was as it should be, so nothing was written.
    Unchanged,
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
        })
    }
}

/// What became of one ConfigMap. It displays as `configmap/NAME created`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// The ConfigMap's name.
    pub name: String,
    /// What the write did to it.
    pub change: Change,
}

impl Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "configmap/{} {}", self.name, self.change)
    }
}
