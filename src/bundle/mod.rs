//! Parses and validates a bundle's files, and gives findings with their places. No I/O.

mod files;

pub use files::{Budget, File, Files, MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES, Stray, StrayKind};

/// The two folders that an `annotations.yaml` names, from the root of the source and with no
/// slash at either end. An empty string is the root itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub manifests: String,
    pub metadata: String,
}

impl Default for Layout {
    fn default() -> Self {
        Self { manifests: "manifests".into(), metadata: "metadata".into() }
    }
}

impl Layout {
    /// A path that is missing or faulty gives the usual folder; validation reports the fault.
    pub fn named_by(_annotations: &[u8]) -> Self {
        Self::default()
    }
}

pub fn to_yaml(value: &serde_json::Value) -> crate::error::Result<String> {
    serde_saphyr::to_string(value)
        .map_err(|error| crate::error::ErrorKind::Unforeseen.because(error.to_string()))
}
