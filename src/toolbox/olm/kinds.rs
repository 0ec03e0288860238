//! The kinds that only the toolbox refers to.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{OperatorCondition, OperatorGroup};
use crate::k8s::Kind;
use crate::olm::InstallPlan;

impl Kind {
    pub const CRD: Self = Self::of::<CustomResourceDefinition>();
    pub const NAMESPACE: Self = Self::of::<Namespace>();
    pub const INSTALL_PLAN: Self = Self::of::<InstallPlan>();
    pub const OPERATOR_CONDITION: Self = Self::of::<OperatorCondition>();
    pub const OPERATOR_GROUP: Self = Self::of::<OperatorGroup>();
}
