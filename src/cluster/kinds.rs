//! The kinds of object that we read or write, and where the API server keeps them.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Empty for the core group.
    pub group: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

const OLM: &str = "operators.coreos.com";
const RBAC: &str = "rbac.authorization.k8s.io";

impl Kind {
    pub const CONFIG_MAP: Self = Self::namespaced("", "v1", "ConfigMap", "configmaps");
    pub const EVENT: Self = Self::namespaced("", "v1", "Event", "events");
    pub const NAMESPACE: Self = Self::global("", "v1", "Namespace", "namespaces");
    pub const POD: Self = Self::namespaced("", "v1", "Pod", "pods");
    pub const SECRET: Self = Self::namespaced("", "v1", "Secret", "secrets");
    pub const SERVICE: Self = Self::namespaced("", "v1", "Service", "services");
    pub const SERVICE_ACCOUNT: Self =
        Self::namespaced("", "v1", "ServiceAccount", "serviceaccounts");
    pub const JOB: Self = Self::namespaced("batch", "v1", "Job", "jobs");
    pub const DEPLOYMENT: Self = Self::namespaced("apps", "v1", "Deployment", "deployments");
    pub const ROLE: Self = Self::namespaced(RBAC, "v1", "Role", "roles");
    pub const ROLE_BINDING: Self = Self::namespaced(RBAC, "v1", "RoleBinding", "rolebindings");
    pub const CLUSTER_ROLE: Self = Self::global(RBAC, "v1", "ClusterRole", "clusterroles");
    pub const CLUSTER_ROLE_BINDING: Self =
        Self::global(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings");
    pub const CRD: Self = Self::global(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );
    pub const CSV: Self =
        Self::namespaced(OLM, "v1alpha1", "ClusterServiceVersion", "clusterserviceversions");
    pub const INSTALL_PLAN: Self = Self::namespaced(OLM, "v1alpha1", "InstallPlan", "installplans");
    pub const OPERATOR_GROUP: Self = Self::namespaced(OLM, "v1", "OperatorGroup", "operatorgroups");
    pub const SUBSCRIPTION: Self =
        Self::namespaced(OLM, "v1alpha1", "Subscription", "subscriptions");

    pub const fn namespaced(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group: Cow::Borrowed(group),
            version: Cow::Borrowed(version),
            name: Cow::Borrowed(name),
            plural: Cow::Borrowed(plural),
            namespaced: true,
        }
    }

    pub const fn global(
        group: &'static str,
        version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        let mut kind = Self::namespaced(group, version, name, plural);
        kind.namespaced = false;
        kind
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub(super) fn belongs_to_olm(&self) -> bool {
        self.group == OLM
    }

    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope =
            namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("/{root}/{}{scope}/{}", self.api_version(), self.plural)
    }
}
