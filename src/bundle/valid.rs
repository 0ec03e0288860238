//! A bundle that has passed its checks.

use std::collections::BTreeSet;

use super::annotations::Annotations;
use super::entry::{Entry, Object};
use super::files::Origin;
use crate::olm::Csv;

/// A bundle with no errors, repaired where OLM would have stumbled on it.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) annotations: Annotations,
    pub(crate) csv: Csv,
    /// Sorted by key, which is the order in which OLM reads them.
    pub(crate) entries: Vec<Entry>,
    pub(crate) origin: Origin,
    /// The first few manifests that OLM will pass over, each with its fault. Only opm's rules allow any.
    pub(crate) skipped: Vec<String>,
}

impl Bundle {
    /// The name of the operator, which all its versions share.
    pub fn package(&self) -> &str {
        self.annotations.package()
    }

    /// The name of its ClusterServiceVersion, such as `etcdoperator.v0.9.4`.
    pub fn name(&self) -> &str {
        let metadata = &self.csv.metadata;
        if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name }
    }

    /// The version as it was typed. OLM takes a missing one for 0.0.0.
    pub fn version(&self) -> Option<&str> {
        Some(self.csv.spec.version.as_str()).filter(|version| !version.is_empty())
    }

    /// The images that the operator runs or names as related.
    pub fn images(&self) -> BTreeSet<&str> {
        self.csv.images()
    }

    /// The digest of the image that it came from, if it came from one.
    pub fn digest(&self) -> Option<&str> {
        self.origin.digest.as_deref()
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = (&Entry, &Object)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
    }
}
