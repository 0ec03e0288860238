//! Reduces a manifest of a built-in kind to the fields that its Go type has.
//!
//! OLM decodes such an object into its type, which accepts any letter case and drops nulls and
//! unknown fields. Server-side apply would refuse the fields that OLM drops.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{
    ConfigMap, Secret, Service, ServiceAccount, ServicePort, ServiceSpec,
};
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicySpec};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule, Role, RoleBinding, RoleRef, Subject};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::bundle::CRD_KIND;
use crate::k8s::{Json, Schema, Struct, StructKind, field_names, is_custom_group};

/// Every kind has these. They are kept only in this exact spelling.
const COMMON_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Leaves only what the author of `object` asks for: no status, and nothing that a server sets.
pub fn conform(object: &mut Value) {
    let fields = fields_of_kind(object.text("apiVersion"), object.text("kind"));
    let Some(members) = object.as_object_mut() else { return };

    members.remove("status");
    if let Some(fields) = fields {
        let mut common = Map::new();
        for key in COMMON_FIELDS {
            if let Some((key, value)) = members.remove_entry(key) {
                common.insert(key, value);
            }
        }
        conform_struct(members, &fields);
        members.extend(common);
    }
    if let Some(metadata) = members.get_mut("metadata") {
        conform_value(metadata, &authored_metadata());
    }
}

/// Removes each null from all the maps within `json`.
pub fn drop_nulls(json: &mut Value) {
    match json {
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        Value::Object(members) => {
            members.retain(|_, value| !value.is_null());
            for value in members.values_mut() {
                drop_nulls(value);
            }
        }
        _ => {}
    }
}

fn conform_value(value: &mut Value, schema: &Schema) {
    match (value, schema) {
        (_, Schema::Any) => {}
        (value, Schema::Shared(schema)) => conform_value(value, schema),
        // The schemas below do not mark lists, because a CRD's `items` may be one schema or many.
        (Value::Array(items), _) => {
            for item in items {
                conform_value(item, schema);
            }
        }
        (Value::Object(members), Schema::Struct(fields)) => conform_struct(members, fields),
        (Value::Object(members), Schema::Map(value_schema)) => {
            for value in members.values_mut() {
                match **value_schema {
                    Schema::String if value.is_null() => *value = "".into(),
                    _ => conform_value(value, value_schema),
                }
            }
        }
        _ => {}
    }
}

fn conform_struct(members: &mut Map<String, Value>, fields: &Struct) {
    let mut miscased = Vec::new();
    members.retain(|key, value| {
        let Some(field) = fields.field(key) else { return false };
        if value.is_null() {
            return false;
        }
        conform_value(value, &field.schema);
        if field.name != key {
            miscased.push((field.name, value.take()));
            return false;
        }
        true
    });
    for (name, value) in miscased {
        members.entry(name).or_insert(value);
    }
}

/// The top-level fields of a kind, without the common ones. `None` if we do not know the kind.
fn fields_of_kind(api_version: &str, kind: &str) -> Option<Struct> {
    if is_custom_group(api_version) {
        return None;
    }
    let mut top_level = match kind {
        CRD_KIND => {
            let is_v1beta1 = api_version == "apiextensions.k8s.io/v1beta1";
            let spec = if is_v1beta1 { v1beta1_crd_spec() } else { crd_spec() };
            fields::<apiextensions::CustomResourceDefinition>().with(&["spec"], spec)
        }
        "ConfigMap" => fields::<ConfigMap>().with(&["data"], string_map()),
        "Secret" => fields::<Secret>().with(&["data", "stringData"], string_map()),
        "ServiceAccount" => fields::<ServiceAccount>(),
        "Service" => {
            let spec = fields::<ServiceSpec>()
                .with(&["selector"], string_map())
                .with(&["ports"], fields::<ServicePort>());
            fields::<Service>().with(&["spec"], spec)
        }
        "Role" => fields::<Role>().with(&["rules"], fields::<PolicyRule>()),
        "ClusterRole" => fields::<ClusterRole>().with(&["rules"], fields::<PolicyRule>()),
        "RoleBinding" | "ClusterRoleBinding" => fields::<RoleBinding>()
            .with(&["roleRef"], fields::<RoleRef>())
            .with(&["subjects"], fields::<Subject>()),
        "PriorityClass" => fields::<PriorityClass>(),
        "PodDisruptionBudget" => {
            let spec = fields::<PodDisruptionBudgetSpec>().with(&["selector"], label_selector());
            fields::<PodDisruptionBudget>().with(&["spec"], spec)
        }
        "NetworkPolicy" => {
            let spec = fields::<NetworkPolicySpec>().with(&["podSelector"], label_selector());
            fields::<NetworkPolicy>().with(&["spec"], spec)
        }
        _ => return None,
    };
    top_level.fields.retain(|field| field.name != "status" && !COMMON_FIELDS.contains(&field.name));
    Some(top_level)
}

/// The fields of `T`. Their values are left as they are, unless `with` gives them a type.
fn fields<T: DeserializeOwned>() -> Struct {
    Struct::new(StructKind::Kubernetes).with(field_names::<T>(), Schema::Any)
}

fn string_map() -> Schema {
    Schema::map(Schema::String)
}

fn authored_metadata() -> Schema {
    Struct::new(StructKind::Kubernetes)
        .with(&["name", "generateName", "finalizers"], Schema::Any)
        .with(&["labels", "annotations"], string_map())
        .into()
}

fn label_selector() -> Struct {
    fields::<LabelSelector>().with(&["matchLabels"], string_map())
}

fn crd_spec() -> Struct {
    let version = fields::<apiextensions::CustomResourceDefinitionVersion>()
        .with(&["schema"], crd_validation())
        .with(&["subresources"], fields::<apiextensions::CustomResourceSubresources>())
        .with(
            &["additionalPrinterColumns"],
            fields::<apiextensions::CustomResourceColumnDefinition>(),
        );
    fields::<apiextensions::CustomResourceDefinitionSpec>()
        .with(&["names"], fields::<apiextensions::CustomResourceDefinitionNames>())
        .with(&["versions"], version)
        .with(&["conversion"], fields::<apiextensions::CustomResourceConversion>())
}

/// k8s-openapi has no type for it. It has other fields under `conversion`, and it may give some
/// settings once for all versions.
fn v1beta1_crd_spec() -> Struct {
    crd_spec()
        .with(&["conversion", "version", "subresources", "additionalPrinterColumns"], Schema::Any)
        .with(&["validation"], crd_validation())
}

fn crd_validation() -> Struct {
    fields::<apiextensions::CustomResourceValidation>()
        .with(&["openAPIV3Schema"], Schema::Shared(&JSON_SCHEMA))
}

/// The keywords that the API server forbids are kept, so that it refuses them.
static JSON_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let nested = || Schema::Shared(&JSON_SCHEMA);
    fields::<apiextensions::JSONSchemaProps>()
        .with(&["properties"], Schema::map(nested()))
        .with(&["items", "additionalProperties", "allOf", "anyOf", "oneOf", "not"], nested())
        .with(&["x-kubernetes-validations"], fields::<apiextensions::ValidationRule>())
        .into()
});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_go_keeps_is_left_and_the_authors_own_keys_stay() {
        let crd = |schema, metadata| {
            let spec = json!({"versions": [{"schema": {"openAPIV3Schema": schema}}]});
            json!({"kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
        };
        let field =
            json!({"Type": "object", "minLenght": 1, "title": null, "default": {"X": null}});
        let metadata = json!({"uid": "a", "labels": {"b": null}});
        let mut typed = crd(json!({"properties": {"Type": field}}), metadata);
        conform(&mut typed);
        let field = json!({"type": "object", "default": {"X": null}});
        assert_eq!(
            typed,
            crd(json!({"properties": {"Type": field}}), json!({"labels": {"b": ""}}))
        );
    }
}
