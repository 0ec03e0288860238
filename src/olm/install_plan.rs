//! The InstallPlan: the objects that OLM is to create, with one step for each.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{Conditions, TypeMetaOf, null_as_default, olm_resource};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallPlan {
    #[serde(flatten, skip_deserializing)]
    pub types: TypeMetaOf<Self>,
    pub metadata: ObjectMeta,
    pub spec: InstallPlanSpec,
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "InstallPlanStatus::is_empty")]
    pub status: InstallPlanStatus,
}

olm_resource!(InstallPlan, version = "v1alpha1", kind = "InstallPlan", plural = "installplans");

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallPlanSpec {
    /// `Automatic` or `Manual`.
    pub approval: String,
    pub approved: bool,
    #[serde(rename = "clusterServiceVersionNames", deserialize_with = "null_as_default")]
    pub csv_names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstallPlanStatus {
    pub phase: String,
    /// The InstallPlan's schema requires this field, even if the list is empty.
    #[serde(deserialize_with = "null_as_default")]
    pub catalog_sources: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(rename = "plan", deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<PlanStep>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bundle_lookups: Vec<BundleLookup>,
}

impl InstallPlanStatus {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One entry of `status.plan`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PlanStep {
    pub status: String,
    /// The name of the CSV that the step belongs to.
    pub resolving: String,
    pub resource: StepResource,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StepResource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
    /// The name of the CatalogSource.
    pub source_name: String,
    pub source_namespace: String,
    /// JSON that is either the object itself, or a reference to the ConfigMap that holds it.
    pub manifest: String,
}

/// A bundle that OLM has to unpack before it can list the steps.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BundleLookup {
    /// The name of the bundle's CSV.
    pub identifier: String,
    /// The bundle's image.
    pub path: String,
    pub properties: String,
}
