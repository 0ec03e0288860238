//! A bundle that has passed its checks.

use std::collections::BTreeSet;

use super::annotations::Annotations;
use super::declarations::Declarations;
use super::entry::{CSV_KIND, Entry, Object};
use super::files::Origin;
use crate::k8s::ObjectExt;
use crate::olm::Csv;

/// A bundle with no errors, repaired where OLM would have failed on it.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub(crate) annotations: Annotations,
    pub(crate) csv: Csv,
    /// Sorted by key, which is the order in which OLM reads them.
    pub(crate) entries: Vec<Entry>,
    /// What the metadata files among the entries declare.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the resolver reads it"))]
    pub(crate) declarations: Declarations,
    pub(crate) origin: Origin,
}

impl Bundle {
    /// The name of the operator, which all its versions share.
    pub fn package(&self) -> &str {
        self.annotations.package()
    }

    /// The name of its ClusterServiceVersion, such as `etcdoperator.v0.9.4`.
    pub fn name(&self) -> &str {
        match self.csv.name() {
            "" => self.csv.metadata.generate_name.as_deref().unwrap_or_default(),
            name => name,
        }
    }

    /// The version as it was written. OLM treats a missing version as 0.0.0.
    pub fn version(&self) -> Option<&str> {
        match self.csv.spec.version.as_str() {
            "" => None,
            version => Some(version),
        }
    }

    /// The images that the operator runs or names as related.
    pub fn images(&self) -> BTreeSet<&str> {
        self.csv.images()
    }

    /// The digest of the image that it came from, if it came from one.
    pub fn digest(&self) -> Option<&str> {
        self.origin.digest.as_deref()
    }

    /// The fingerprints of the keys whose signatures were verified when it was fetched.
    pub fn verified_keys(&self) -> &[String] {
        match &self.origin.verified {
            Some(verification) => &verification.keys,
            None => &[],
        }
    }

    /// The entries that hold an object, each with that object.
    pub(crate) fn objects(&self) -> impl Iterator<Item = (&Entry, &Object)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.object.as_ref()?)))
    }

    /// The entry of the CSV that OLM takes.
    pub(crate) fn csv_entry(&self) -> Option<&Entry> {
        self.entries.iter().rfind(|entry| entry.is_of_kind(CSV_KIND))
    }
}
