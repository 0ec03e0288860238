//! The OperatorGroup, which says what namespaces the operators in its own namespace watch.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::olm::{Conditions, TypeMetaOf, olm_resource};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OperatorGroup {
    #[serde(flatten, skip_deserializing)]
    pub types: TypeMetaOf<Self>,
    pub metadata: ObjectMeta,
    pub spec: OperatorGroupSpec,
    /// Only OLM writes the status.
    #[serde(skip_serializing)]
    pub status: OperatorGroupStatus,
}

olm_resource!(OperatorGroup, version = "v1", kind = "OperatorGroup", plural = "operatorgroups");

/// A spec with neither names nor a selector selects all namespaces.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OperatorGroupSpec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub target_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OperatorGroupStatus {
    pub namespaces: Vec<String>,
    pub conditions: Conditions,
}
