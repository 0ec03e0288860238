//! What an install or an uninstall did to one object.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use super::live::LiveObject;
use crate::k8s::{Change, Kind};
use crate::text::printable;

/// Displays as a line such as `installplan/NAME created`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Outcome {
    kind: String,
    name: String,
    /// `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    change: Effect,
    /// Whether only a script needs to hear of it. That holds for the many objects that OLM writes.
    #[serde(skip)]
    pub is_detail: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Written(Change),
    Deleted,
}

impl Outcome {
    /// `namespace` counts only for a kind that has one.
    pub fn new(kind: &Kind, namespace: &str, name: &str, change: Effect) -> Self {
        let namespace = kind.namespaced.then(|| namespace.to_owned());
        Self {
            kind: kind.name.to_string(),
            name: name.to_owned(),
            namespace,
            change,
            is_detail: false,
        }
    }

    pub fn of(object: &LiveObject, change: Effect) -> Self {
        Self::new(&object.kind, object.namespace(), object.name(), change)
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} {}", self.kind.to_lowercase(), printable(&self.name), self.change)
    }
}

impl Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written(change) => change.fmt(f),
            Self::Deleted => f.write_str("deleted"),
        }
    }
}

impl Serialize for Effect {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
