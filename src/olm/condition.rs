//! The conditions in the status of OLM's objects.
//!
//! k8s-openapi's `Condition` does not fit, because it requires a time that OLM may leave out.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// A condition stays in the list when it stops holding, so callers must look at its status too.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Conditions(#[serde(deserialize_with = "super::null_as_default")] pub Vec<Condition>);

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
