//! The types of the built-in kinds that a bundle may hold, as k8s-openapi gives them.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, Role, RoleBinding};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::schema::Schema;

/// JSON Schema has these keywords, but the API server refuses a CRD that uses one.
pub const UNSUPPORTED_SCHEMA_KEYWORDS: [&str; 6] =
    ["$ref", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];

pub static METADATA_SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::of::<ObjectMeta>);
/// One level of a CRD's schema. The schemas within it are [`Schema::Any`].
pub static KEYWORDS_SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::of::<JSONSchemaProps>);

static KINDS: [(&str, LazyLock<Schema>); 12] = [
    ("ClusterRole", LazyLock::new(Schema::of::<ClusterRole>)),
    ("ClusterRoleBinding", LazyLock::new(Schema::of::<RoleBinding>)),
    ("ConfigMap", LazyLock::new(Schema::of::<ConfigMap>)),
    ("CustomResourceDefinition", LazyLock::new(Schema::of::<CustomResourceDefinition>)),
    ("NetworkPolicy", LazyLock::new(Schema::of::<NetworkPolicy>)),
    ("PodDisruptionBudget", LazyLock::new(Schema::of::<PodDisruptionBudget>)),
    ("PriorityClass", LazyLock::new(Schema::of::<PriorityClass>)),
    ("Role", LazyLock::new(Schema::of::<Role>)),
    ("RoleBinding", LazyLock::new(Schema::of::<RoleBinding>)),
    ("Secret", LazyLock::new(Schema::of::<Secret>)),
    ("Service", LazyLock::new(Schema::of::<Service>)),
    ("ServiceAccount", LazyLock::new(Schema::of::<ServiceAccount>)),
];

pub fn schema_of_kind(kind: &str) -> Option<&'static Schema> {
    let (_, schema) = KINDS.iter().find(|(name, _)| *name == kind)?;
    Some(schema)
}
