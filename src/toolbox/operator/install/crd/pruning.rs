//! Finds the values that the API server prunes from a custom resource because the schema lacks
//! them.
//!
//! The API server has no dry run for this, so its rules are repeated here. An end-to-end test
//! checks that they agree with the server's.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde_json::Value;

use super::definition::Crd;
use crate::k8s::Json;
use crate::toolbox::json::JsonExt;

/// The fields that an embedded resource may have in its `metadata`.
const OBJECT_META_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];
/// Stands for any key that a schema does not name.
const ANY_KEY: &str = "*";

/// The path to a value in a resource. It displays as `spec.items[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl FieldPath {
    pub fn key(&self, key: &str) -> Self {
        self.join(Segment::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.join(Segment::Index(index))
    }

    fn join(&self, segment: Segment) -> Self {
        let mut path = self.clone();
        path.0.push(segment);
        path
    }

    /// Whether this path is one of `others`, or is below one of them.
    pub fn is_within(&self, others: &BTreeSet<Self>) -> bool {
        let mut ancestor = self.clone();
        while !others.contains(&ancestor) {
            if ancestor.0.pop().is_none() {
                return false;
            }
        }
        true
    }
}

impl Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if position == 0 => write!(f, "{key:.100}")?,
                Segment::Key(key) => write!(f, ".{key:.100}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// The rule for what is kept at one place in a resource.
#[derive(Clone, Copy)]
pub enum Pruner<'a> {
    KeepsAll,
    ObjectMeta,
    Root(&'a Value),
    /// The items of a list keep unknown fields if the list does.
    Field {
        schema: &'a Value,
        keeps_unknown: bool,
    },
}

impl<'a> Pruner<'a> {
    /// `None` if the CRD lacks that version.
    pub fn of_version(crd: &'a Crd, version: &str) -> Option<Self> {
        let schema = crd.schema(version)?;
        Some(if crd.spec.preserve_unknown_fields { Self::KeepsAll } else { Self::Root(schema) })
    }

    fn of_field(schema: &'a Value) -> Self {
        Self::Field { schema, keeps_unknown: preserves_unknown_fields(schema) }
    }

    /// The outermost values of `resource` that are pruned. A null does not count.
    pub fn dropped_values(self, resource: &Value) -> Vec<FieldPath> {
        let mut dropped = Vec::new();
        self.find_dropped_values(resource, &FieldPath::default(), &mut dropped);
        dropped
    }

    fn find_dropped_values(self, value: &Value, path: &FieldPath, dropped: &mut Vec<FieldPath>) {
        match (self, value) {
            (Self::KeepsAll, _) => {}
            (_, Value::Object(members)) => {
                for (key, member) in members {
                    match self.member(key) {
                        Some(below) => below.find_dropped_values(member, &path.key(key), dropped),
                        None if member.is_null() => {}
                        None => dropped.push(path.key(key)),
                    }
                }
            }
            (_, Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.item().find_dropped_values(item, &path.index(index), dropped);
                }
            }
            _ => {}
        }
    }

    /// The fields that `old` keeps and this prunes. This is for resources that cannot be read.
    pub fn dropped_fields(self, old: Self) -> Vec<FieldPath> {
        let mut dropped = Vec::new();
        self.find_dropped_fields(old, &FieldPath::default(), &mut dropped);
        dropped
    }

    fn find_dropped_fields(self, old: Self, path: &FieldPath, dropped: &mut Vec<FieldPath>) {
        if matches!(self, Self::KeepsAll) {
            return;
        }
        let schemas = [old.schema(), self.schema()];
        if old.may_be("object") {
            let mut keys = BTreeSet::from([ANY_KEY, "apiVersion", "kind", "metadata"]);
            for schema in schemas {
                keys.extend(schema.members("properties").map(|(key, _)| key.as_str()));
            }
            for key in keys {
                match (old.member(key), self.member(key)) {
                    (None, _) => {}
                    (Some(_), None) => dropped.push(path.key(key)),
                    (Some(old), Some(new)) => new.find_dropped_fields(old, &path.key(key), dropped),
                }
            }
        }
        if old.may_be("array") && schemas.iter().any(|schema| schema.get("items").is_some()) {
            self.item().find_dropped_fields(old.item(), &path.index(0), dropped);
        }
    }

    /// `None` if the member is dropped.
    fn member(self, key: &str) -> Option<Self> {
        let (schema, keeps_unknown) = match self {
            Self::KeepsAll => return Some(Self::KeepsAll),
            Self::ObjectMeta => return OBJECT_META_FIELDS.contains(&key).then_some(Self::KeepsAll),
            Self::Root(_) if matches!(key, "apiVersion" | "kind" | "metadata") => {
                return Some(Self::KeepsAll);
            }
            Self::Root(schema) => (schema, preserves_unknown_fields(schema)),
            Self::Field { schema, keeps_unknown } => (schema, keeps_unknown),
        };
        if schema.is_true("x-kubernetes-embedded-resource") {
            match key {
                "apiVersion" | "kind" => return Some(Self::KeepsAll),
                "metadata" => return Some(Self::ObjectMeta),
                _ => {}
            }
        }
        match member_schema(schema, key) {
            Some(schema) => Some(Self::of_field(schema)),
            None => keeps_unknown.then_some(Self::KeepsAll),
        }
    }

    fn item(self) -> Self {
        let Self::Field { schema, keeps_unknown } = self else { return Self::KeepsAll };
        let schema = schema.at("items");
        Self::Field { schema, keeps_unknown: keeps_unknown || preserves_unknown_fields(schema) }
    }

    fn schema(self) -> &'a Value {
        match self {
            Self::Root(schema) | Self::Field { schema, .. } => schema,
            Self::KeepsAll | Self::ObjectMeta => &Value::Null,
        }
    }

    fn may_be(self, r#type: &str) -> bool {
        let schema = self.schema();
        ["", r#type].contains(&schema.text("type")) && !schema.is_true("x-kubernetes-int-or-string")
    }
}

fn preserves_unknown_fields(schema: &Value) -> bool {
    schema.is_true("x-kubernetes-preserve-unknown-fields")
}

/// `additionalProperties: true` counts as a schema with no fields: the key is kept, and its content
/// pruned.
pub fn member_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let additional = schema.get("additionalProperties").filter(|schema| !schema.is_null());
    schema.at("properties").get(key).or(additional)
}
