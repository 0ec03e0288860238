//! The permissions that a CSV asks for.
//!
//! OLM names each generated role after a hash of the permission's JSON, as Go writes it. So these
//! structs serialize exactly as OLM's do: the fields are in Go's order, and `None` stands for a nil
//! slice, which Go writes as `null` and not as `[]`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Permission {
    pub service_account_name: String,
    pub rules: Option<Vec<PermissionRule>>,
}

/// The same fields as k8s-openapi's `PolicyRule`, which cannot tell missing verbs from an empty
/// list and so would change the hash.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PermissionRule {
    pub verbs: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty")]
    pub non_resource_urls: Vec<String>,
}
