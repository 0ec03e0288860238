//! The kinds of object that we read or write, and where the API server keeps them.

use std::borrow::Cow;

use kube::core::{ApiResource, DynamicObject, Resource as _};
use serde::de::DeserializeOwned;

/// A type that reads the objects of one kind.
pub trait Resource: DeserializeOwned {
    const KIND: Kind;
}

macro_rules! resource {
    ($type:ty, $kind:expr) => {
        impl $crate::k8s::Resource for $type {
            const KIND: Kind = $kind;
        }
    };
}
pub(crate) use resource;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Empty for the core group.
    pub group: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub name: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

/// Lets a constant say whether a type's objects live in namespaces.
pub trait Scope {
    const IS_NAMESPACED: bool;
}

impl Scope for k8s_openapi::NamespaceResourceScope {
    const IS_NAMESPACED: bool = true;
}

impl Scope for k8s_openapi::ClusterResourceScope {
    const IS_NAMESPACED: bool = false;
}

type Text = &'static str;

const ADMISSION: &str = "admissionregistration.k8s.io";
const OLM: &str = "operators.coreos.com";
const OPENSHIFT: &str = "config.openshift.io";
const RBAC: &str = "rbac.authorization.k8s.io";

impl Kind {
    pub const CONFIG_MAP: Self = Self::namespaced("", "v1", "ConfigMap", "configmaps");
    pub const EVENT: Self = Self::namespaced("", "v1", "Event", "events");
    pub const NAMESPACE: Self = Self::cluster_scoped("", "v1", "Namespace", "namespaces");
    pub const POD: Self = Self::namespaced("", "v1", "Pod", "pods");
    pub const RESOURCE_QUOTA: Self = Self::namespaced("", "v1", "ResourceQuota", "resourcequotas");
    pub const SECRET: Self = Self::namespaced("", "v1", "Secret", "secrets");
    pub const SERVICE: Self = Self::namespaced("", "v1", "Service", "services");
    pub const SERVICE_ACCOUNT: Self =
        Self::namespaced("", "v1", "ServiceAccount", "serviceaccounts");
    pub const JOB: Self = Self::namespaced("batch", "v1", "Job", "jobs");
    pub const DEPLOYMENT: Self = Self::namespaced("apps", "v1", "Deployment", "deployments");
    pub const NETWORK_POLICY: Self =
        Self::namespaced("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies");
    pub const PRIORITY_CLASS: Self =
        Self::cluster_scoped("scheduling.k8s.io", "v1", "PriorityClass", "priorityclasses");
    pub const MUTATING_WEBHOOKS: Self = Self::cluster_scoped(
        ADMISSION,
        "v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    pub const VALIDATING_WEBHOOKS: Self = Self::cluster_scoped(
        ADMISSION,
        "v1",
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
    );
    pub const ROLE: Self = Self::namespaced(RBAC, "v1", "Role", "roles");
    pub const ROLE_BINDING: Self = Self::namespaced(RBAC, "v1", "RoleBinding", "rolebindings");
    pub const CLUSTER_ROLE: Self = Self::cluster_scoped(RBAC, "v1", "ClusterRole", "clusterroles");
    pub const CLUSTER_ROLE_BINDING: Self =
        Self::cluster_scoped(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings");
    pub const IMAGE_DIGEST_MIRROR_SET: Self =
        Self::cluster_scoped(OPENSHIFT, "v1", "ImageDigestMirrorSet", "imagedigestmirrorsets");
    pub const IMAGE_TAG_MIRROR_SET: Self =
        Self::cluster_scoped(OPENSHIFT, "v1", "ImageTagMirrorSet", "imagetagmirrorsets");
    pub const IMAGE_CONTENT_SOURCE_POLICY: Self = Self::cluster_scoped(
        "operator.openshift.io",
        "v1alpha1",
        "ImageContentSourcePolicy",
        "imagecontentsourcepolicies",
    );
    pub const CRD: Self = Self::cluster_scoped(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );
    pub const API_SERVICE: Self =
        Self::cluster_scoped("apiregistration.k8s.io", "v1", "APIService", "apiservices");
    pub const ISSUER: Self = Self::namespaced("cert-manager.io", "v1", "Issuer", "issuers");
    pub const CERTIFICATE: Self =
        Self::namespaced("cert-manager.io", "v1", "Certificate", "certificates");
    pub const CSV: Self =
        Self::namespaced(OLM, "v1alpha1", "ClusterServiceVersion", "clusterserviceversions");
    pub const INSTALL_PLAN: Self = Self::namespaced(OLM, "v1alpha1", "InstallPlan", "installplans");
    pub const OPERATOR_CONDITION: Self =
        Self::namespaced(OLM, "v2", "OperatorCondition", "operatorconditions");
    pub const OPERATOR_GROUP: Self = Self::namespaced(OLM, "v1", "OperatorGroup", "operatorgroups");
    pub const SUBSCRIPTION: Self =
        Self::namespaced(OLM, "v1alpha1", "Subscription", "subscriptions");

    /// The kind of one of k8s-openapi's types, or of one of our structs for OLM's objects.
    pub const fn of<K: k8s_openapi::Resource<Scope: Scope>>() -> Self {
        Self {
            group: Cow::Borrowed(K::GROUP),
            version: Cow::Borrowed(K::VERSION),
            name: Cow::Borrowed(K::KIND),
            plural: Cow::Borrowed(K::URL_PATH_SEGMENT),
            namespaced: <K::Scope as Scope>::IS_NAMESPACED,
        }
    }

    /// The same kind, as kube's dynamic `Api` takes it.
    pub fn api_resource(&self) -> ApiResource {
        let gvk = kube::core::GroupVersionKind::gvk(&self.group, &self.version, &self.name);
        ApiResource::from_gvk_with_plural(&gvk, &self.plural)
    }

    const fn namespaced(group: Text, version: Text, name: Text, plural: Text) -> Self {
        use Cow::Borrowed;
        let (group, version) = (Borrowed(group), Borrowed(version));
        Self { group, version, name: Borrowed(name), plural: Borrowed(plural), namespaced: true }
    }

    const fn cluster_scoped(group: Text, version: Text, name: Text, plural: Text) -> Self {
        let mut kind = Self::namespaced(group, version, name, plural);
        kind.namespaced = false;
        kind
    }

    pub fn api_version(&self) -> String {
        kube::core::GroupVersion::gv(&self.group, &self.version).api_version()
    }

    /// `kind/name`, as kubectl prints it.
    pub fn with_name(&self, name: &str) -> String {
        format!("{}/{name}", self.name.to_lowercase())
    }

    pub fn path(&self, namespace: Option<&str>) -> String {
        DynamicObject::url_path(&self.api_resource(), namespace)
    }
}
