//! The APIs that a CSV or a CRD provides and requires, as OLM's resolver counts them.

use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ApiKind, ApiServiceDescription, CrdDescription, Csv, Operator, Property, parse_version,
};
use crate::error::Result;
use crate::k8s::{ObjectExt, field, view};

impl Operator {
    /// `properties` are those that the bundle declares outside the CSV's spec.
    pub fn of_csv(csv: &Csv, package: &str, mut properties: Vec<Property>) -> Self {
        for api in csv.owned_apis() {
            properties.push(Property::of_api(Property::GVK, &api));
        }
        for api in csv.required_apis() {
            properties.push(Property::of_api(Property::REQUIRED_GVK, &api));
        }
        let version = parse_version(&csv.spec.version).unwrap_or(Version::new(0, 0, 0));
        Self::new(csv.name().into(), package.into(), version, &properties)
    }
}

impl Csv {
    pub fn owned_apis(&self) -> impl Iterator<Item = ApiKind> {
        let crds = self.spec.crds.owned.iter().map(CrdDescription::api);
        crds.chain(self.spec.api_services.owned.iter().map(ApiServiceDescription::api))
    }

    /// The APIs that another operator must provide.
    pub fn required_apis(&self) -> impl Iterator<Item = ApiKind> {
        let crds = self.spec.crds.required.iter().map(CrdDescription::api);
        crds.chain(self.spec.api_services.required.iter().map(ApiServiceDescription::api))
    }
}

impl CrdDescription {
    pub fn api(&self) -> ApiKind {
        ApiKind::of_crd(&self.name, &self.version, &self.kind)
    }
}

impl Property {
    pub fn of_api(r#type: &str, api: &ApiKind) -> Self {
        Self { r#type: r#type.into(), value: json!(api) }
    }
}

impl ApiKind {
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
