//! A kind of object as a value, for code that handles objects of many kinds.

use std::borrow::Cow;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::core::{ApiResource, DynamicObject, GroupVersion, GroupVersionKind, Resource as _};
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

/// Unlike kube's `ApiResource`, this can be a constant, and it knows whether the kind is namespaced.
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

impl Kind {
    pub const CONFIG_MAP: Self = Self::of::<ConfigMap>();
    pub const DEPLOYMENT: Self = Self::of::<Deployment>();
    pub const EVENT: Self = Self::of::<Event>();
    pub const JOB: Self = Self::of::<Job>();
    pub const POD: Self = Self::of::<Pod>();
    pub const PRIORITY_CLASS: Self = Self::of::<PriorityClass>();
    pub const SECRET: Self = Self::of::<Secret>();
    pub const SERVICE: Self = Self::of::<Service>();
    pub const SERVICE_ACCOUNT: Self = Self::of::<ServiceAccount>();
    pub const ROLE: Self = Self::of::<Role>();
    pub const ROLE_BINDING: Self = Self::of::<RoleBinding>();
    pub const CLUSTER_ROLE: Self = Self::of::<ClusterRole>();
    pub const CLUSTER_ROLE_BINDING: Self = Self::of::<ClusterRoleBinding>();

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
