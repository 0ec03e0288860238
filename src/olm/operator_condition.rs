//! The OperatorCondition, by which an operator tells OLM about itself. It has the name of its CSV.

use serde::Deserialize;

use crate::k8s::{Conditions, Kind, Object, resource};

pub type OperatorCondition = Object<OperatorConditionSpec, OperatorConditionStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct OperatorConditionSpec {
    overrides: Conditions,
    conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct OperatorConditionStatus {
    conditions: Conditions,
}

resource!(OperatorCondition, Kind::OPERATOR_CONDITION);

impl OperatorCondition {
    /// The operator's reason, if it must not be upgraded now. OLM copies the spec to the status.
    pub fn hold(&self) -> Option<&str> {
        let lists = [&self.spec.overrides, &self.spec.conditions, &self.status.conditions];
        let upgradeable = lists.into_iter().find_map(|it| it.find("Upgradeable"))?;
        (upgradeable.status == "False").then_some(&upgradeable.message)
    }
}
