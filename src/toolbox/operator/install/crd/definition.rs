//! The fields of a CustomResourceDefinition that the checks read.
//!
//! k8s-openapi's type does not fit. It has no v1beta1, which bundles still hold, and it fails on a
//! malformed schema, which the API server should get to report.

use serde::Deserialize;
use serde_json::Value;

use super::names::CrdNames;
use crate::k8s::Kind;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Crd {
    metadata: CrdMetadata,
    pub spec: CrdSpec,
    pub status: CrdStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CrdMetadata {
    name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CrdSpec {
    pub group: String,
    pub names: CrdNames,
    pub versions: Vec<CrdVersion>,
    /// A v1beta1 CRD may name its only version here, outside the list.
    version: String,
    conversion: Conversion,
    /// Only a CRD that was created as v1beta1 can have this. Its resources are never pruned.
    pub preserve_unknown_fields: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CrdVersion {
    pub name: String,
    served: bool,
    storage: bool,
    schema: Validation,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    open_api_v3_schema: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Conversion {
    strategy: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CrdStatus {
    pub stored_versions: Vec<String>,
}

impl Crd {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn served_versions(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for version in &self.spec.versions {
            if version.served {
                names.push(version.name.as_str());
            }
        }
        names.push(&self.spec.version);
        names.retain(|name| !name.is_empty());
        names
    }

    pub fn serves(&self, version: &str) -> bool {
        self.served_versions().contains(&version)
    }

    pub fn storage_version(&self) -> Option<&str> {
        Some(&self.spec.versions.iter().find(|version| version.storage)?.name)
    }

    /// Whether any resource may be stored in this version.
    pub fn is_stored_as(&self, version: &str) -> bool {
        self.storage_version() == Some(version)
            || self.status.stored_versions.iter().any(|stored| stored == version)
    }

    /// The versions that this CRD serves or stores, and those in which `live` may have stored
    /// resources.
    pub fn versions_in_use(&self, live: &Self) -> Vec<&str> {
        let mut names = Vec::new();
        for version in &self.spec.versions {
            if version.served || version.storage || live.is_stored_as(&version.name) {
                names.push(version.name.as_str());
            }
        }
        names
    }

    pub fn schema(&self, version: &str) -> Option<&Value> {
        let found = self.spec.versions.iter().find(|listed| listed.name == version)?;
        Some(&found.schema.open_api_v3_schema)
    }

    pub fn converts_by_webhook(&self) -> bool {
        self.spec.conversion.strategy == "Webhook"
    }

    /// The kind of the CRD's resources, for listing them in all namespaces.
    pub fn kind(&self, version: &str) -> Kind {
        Kind {
            group: self.spec.group.clone().into(),
            version: version.to_owned().into(),
            name: self.spec.names.kind.clone().into(),
            plural: self.spec.names.plural.clone().into(),
            namespaced: false,
        }
    }
}
