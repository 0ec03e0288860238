//! The kinds that only the toolbox refers to, and how it names a kind to kube and to the user.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, DynamicObject, GroupVersion, GroupVersionKind, Resource as _};

use super::olm::{OperatorCondition, OperatorGroup};
use crate::k8s::Kind;
use crate::olm::InstallPlan;

impl Kind {
    pub const CRD: Self = Self::of::<CustomResourceDefinition>();
    pub const DEPLOYMENT: Self = Self::of::<Deployment>();
    pub const POD: Self = Self::of::<Pod>();
    pub const PRIORITY_CLASS: Self = Self::of::<PriorityClass>();
    pub const NAMESPACE: Self = Self::of::<Namespace>();
    pub const INSTALL_PLAN: Self = Self::of::<InstallPlan>();
    pub const OPERATOR_CONDITION: Self = Self::of::<OperatorCondition>();
    pub const OPERATOR_GROUP: Self = Self::of::<OperatorGroup>();

    /// The same kind, as kube's dynamic `Api` takes it.
    pub fn api_resource(&self) -> ApiResource {
        let gvk = GroupVersionKind::gvk(&self.group, &self.version, &self.name);
        ApiResource::from_gvk_with_plural(&gvk, &self.plural)
    }

    pub fn api_version(&self) -> String {
        GroupVersion::gv(&self.group, &self.version).api_version()
    }

    /// `kind/name`, as kubectl prints it.
    pub fn with_name(&self, name: &str) -> String {
        format!("{}/{name}", self.name.to_lowercase())
    }

    /// The URL path of the objects in `namespace`, or of those in the whole cluster.
    pub fn path(&self, namespace: Option<&str>) -> String {
        DynamicObject::url_path(&self.api_resource(), namespace)
    }
}
