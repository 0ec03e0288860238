//! The OperatorCondition, by which an operator reports its state to OLM. It is named after the CSV.

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::olm::{Conditions, TypeMetaOf, olm_resource};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OperatorCondition {
    #[serde(flatten, skip_deserializing)]
    types: TypeMetaOf<Self>,
    metadata: ObjectMeta,
    spec: OperatorConditionSpec,
    status: OperatorConditionStatus,
}

olm_resource!(
    OperatorCondition,
    version = "v2",
    kind = "OperatorCondition",
    plural = "operatorconditions"
);

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct OperatorConditionSpec {
    /// An administrator's conditions, which take precedence over the operator's.
    overrides: Conditions,
    conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct OperatorConditionStatus {
    /// OLM copies these from the spec.
    conditions: Conditions,
}

impl OperatorCondition {
    /// The operator's message, if it says that it must not be upgraded at present.
    pub fn upgrade_blocker(&self) -> Option<&str> {
        let lists = [&self.spec.overrides, &self.spec.conditions, &self.status.conditions];
        let upgradeable = lists.into_iter().find_map(|list| list.find("Upgradeable"))?;
        (upgradeable.status == "False").then_some(&upgradeable.message)
    }
}
