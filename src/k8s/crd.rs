//! The CustomResourceDefinition.

use serde::Deserialize;
use serde_json::Value;

use super::kind::{Kind, resource};
use super::object::Object;

pub type Crd = Object<CrdSpec, CrdStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CrdSpec {
    pub group: String,
    pub names: Names,
    pub versions: Vec<CrdVersion>,
    /// A v1beta1 CRD may name its one version outside the list.
    version: String,
    conversion: Conversion,
    /// Only a CRD that was made as v1beta1 can have it. Nothing is pruned then.
    pub preserve_unknown_fields: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Names {
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
}

impl Names {
    /// One that both have. Within a group, the API server then serves only the older CRD.
    pub fn in_common_with(&self, other: &Self) -> Option<String> {
        let theirs = other.all();
        self.all().into_iter().find(|name| !name.is_empty() && theirs.contains(name))
    }

    fn all(&self) -> Vec<String> {
        let Self { kind, plural, singular, short_names } = self.clone();
        let singular = if singular.is_empty() { kind.to_lowercase() } else { singular };
        [vec![kind.clone(), kind + "List", plural, singular], short_names].concat()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CrdVersion {
    pub name: String,
    served: bool,
    storage: bool,
    schema: Validation,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Validation {
    open_api_v3_schema: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Conversion {
    strategy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct CrdStatus {
    pub stored_versions: Vec<String>,
}

resource!(Crd, Kind::CRD);

impl Crd {
    pub fn served_versions(&self) -> impl Iterator<Item = &String> {
        let listed = self.spec.versions.iter().filter(|it| it.served).map(|it| &it.name);
        listed.chain([&self.spec.version]).filter(|name| !name.is_empty())
    }

    pub fn serves(&self, version: &str) -> bool {
        self.served_versions().any(|it| it == version)
    }

    pub fn storage_version(&self) -> Option<&str> {
        Some(&self.spec.versions.iter().find(|version| version.storage)?.name)
    }

    /// Whether a resource may be stored in this version.
    pub fn is_stored_as(&self, version: &str) -> bool {
        self.storage_version() == Some(version)
            || self.status.stored_versions.iter().any(|stored| stored == version)
    }

    /// Those that it serves or stores in, and those that the `live` CRD may have resources stored in.
    pub fn versions_in_use(&self, live: &Self) -> Vec<&str> {
        let in_use = self.spec.versions.iter().filter(|version| {
            version.served || version.storage || live.is_stored_as(&version.name)
        });
        in_use.map(|version| version.name.as_str()).collect()
    }

    pub fn schema(&self, version: &str) -> Option<&Value> {
        Some(&self.spec.versions.iter().find(|it| it.name == version)?.schema.open_api_v3_schema)
    }

    pub fn converts_by_webhook(&self) -> bool {
        self.spec.conversion.strategy == "Webhook"
    }

    /// For listing its resources in all namespaces.
    pub fn kind(&self, version: &str) -> Kind {
        let CrdSpec { group, names: Names { kind, plural, .. }, .. } = self.spec.clone();
        let version = version.to_owned().into();
        Kind {
            group: group.into(),
            version,
            name: kind.into(),
            plural: plural.into(),
            namespaced: false,
        }
    }
}
