//! The APIs that operators provide and require.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::k8s::{field, view};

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

    /// `crd_name` is `PLURAL.GROUP`.
    pub fn of_crd(crd_name: &str, version: &str, kind: &str) -> Self {
        let (plural, group) = crd_name.split_once('.').unwrap_or((crd_name, ""));
        Self { plural: plural.into(), ..Self::new(group, version, kind) }
    }

    /// The APIs that a bundle's CRD serves.
    ///
    /// k8s-openapi's type is not used here. It has no v1beta1, which bundles still hold, and it
    /// would decode the whole schema.
    pub fn served_by_crd(crd: &Value) -> Result<Vec<Self>> {
        let name: String = view(field(field(crd, "metadata"), "name"))?;
        let spec: ServingSpec = view(field(crd, "spec"))?;
        let mut versions = Vec::new();
        for version in spec.versions {
            if version.served {
                versions.push(version.name);
            }
        }
        versions.push(spec.version);
        versions.retain(|version| !version.is_empty());
        Ok(versions.iter().map(|version| Self::of_crd(&name, version, &spec.names.kind)).collect())
    }
}

/// The part of a CRD's spec that says what the CRD serves.
#[derive(Deserialize)]
struct ServingSpec {
    names: ServedNames,
    versions: Vec<ServedVersion>,
    /// A v1beta1 CRD may name its only version here, outside the list.
    version: String,
}

#[derive(Deserialize)]
struct ServedNames {
    kind: String,
}

#[derive(Deserialize)]
struct ServedVersion {
    name: String,
    served: bool,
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
