//! The APIs that operators provide and require.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// One kind in one version of an API group. It displays as `Kind (group/version)`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiKind {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty unless the API is known through a CRD's name or through discovery. OLM matches a CRD
    /// by its plural, and ignores the kind.
    #[serde(skip)]
    pub plural: String,
}

impl ApiKind {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), ..Self::default() }
    }
}

impl Display for ApiKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.group.is_empty() { "" } else { "/" };
        write!(f, "{} ({}{slash}{})", self.kind, self.group, self.version)
    }
}

/// An API as the single string `GROUP/VERSION/KIND`, which saves memory in a large catalog.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk(Box<str>);

impl Gvk {
    pub fn of(api: &ApiKind) -> Self {
        Self(format!("{}/{}/{}", api.group, api.version, api.kind).into())
    }

    pub fn api(&self) -> ApiKind {
        let (group, rest) = self.0.split_once('/').unwrap_or_default();
        let (version, kind) = rest.split_once('/').unwrap_or_default();
        ApiKind::new(group, version, kind)
    }
}
