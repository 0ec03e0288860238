//! What all objects have in common.

use std::collections::BTreeMap;

use serde::Deserialize;

/// With no parameters, it reads the metadata of an object of any kind.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Object<Spec = (), Status = ()> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<ObjectRef>,
    pub finalizers: Vec<String>,
    /// RFC 3339 in UTC, so that text order is time order.
    pub creation_timestamp: String,
    pub deletion_timestamp: Option<String>,
}

impl Metadata {
    pub fn of(metadata: &kube::core::ObjectMeta) -> Self {
        super::view(&serde_json::json!(metadata)).unwrap_or_default()
    }
}

/// A reference to another object, such as an owner. What it leaves out is empty.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct ObjectRef {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl<Spec, Status> Object<Spec, Status> {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    pub fn namespace_name(&self) -> &str {
        self.namespace()
    }

    /// Empty if it is not set.
    pub fn label(&self, key: &str) -> &str {
        self.metadata.labels.get(key).map_or("", String::as_str)
    }

    /// Empty if it is not set.
    pub fn annotation(&self, key: &str) -> &str {
        self.metadata.annotations.get(key).map_or("", String::as_str)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// A condition stays listed when it stops holding, so its type alone says nothing.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn if_true(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|it| it.r#type == r#type && it.status == "True")
    }

    pub fn if_false(&self, r#type: &str) -> Option<&Condition> {
        self.0.iter().find(|it| it.r#type == r#type && it.status == "False")
    }
}
