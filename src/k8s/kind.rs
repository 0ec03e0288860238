//! A kind of object as a value, for code that handles objects of many kinds.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};

/// Unlike kube's `ApiResource`, this can be a constant, and it knows whether the kind is
/// namespaced.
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
}
