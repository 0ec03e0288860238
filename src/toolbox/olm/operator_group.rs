//! The OperatorGroup, which says what namespaces the operators in its own namespace watch.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{ObjectMeta, Selector};
use serde::{Deserialize, Serialize};

use super::selector::compile_selector;
use crate::error::Result;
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

impl OperatorGroup {
    /// Whether OLM has resolved the group's namespaces.
    pub fn is_reconciled(&self) -> bool {
        !self.status.namespaces.is_empty()
    }
}

impl OperatorGroupSpec {
    /// The selector, unless it selects every namespace or `target_namespaces` overrides it.
    pub fn narrowing_selector(&self) -> Result<Option<Selector>> {
        match &self.selector {
            Some(selector) if self.target_namespaces.is_empty() => {
                let selector = compile_selector(selector)?;
                Ok(if selector.selects_all() { None } else { Some(selector) })
            }
            _ => Ok(None),
        }
    }
}
