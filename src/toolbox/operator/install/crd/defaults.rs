//! Recognises the values in a custom resource that only repeat the defaults of its schema.

use serde_json::Value;

use super::pruning::{FieldPath, Segment, member_schema};
use crate::k8s::Json;

/// One value in a resource, with its schema.
struct Field<'a> {
    value: &'a Value,
    schema: &'a Value,
    /// The field's own default, and its part of the default of each enclosing field.
    defaults: Vec<&'a Value>,
}

pub fn is_default(schema: &Value, resource: &Value, path: &FieldPath) -> bool {
    let mut field = Field { value: resource, schema, defaults: Vec::new() };
    for segment in &path.0 {
        field = field.child(segment);
    }
    field.is_default()
}

impl Field<'_> {
    fn child(&self, segment: &Segment) -> Self {
        let schema = match segment {
            Segment::Key(key) => member_schema(self.schema, key).unwrap_or(&Value::Null),
            Segment::Index(_) => self.schema.at("items"),
        };
        let inherited = self.defaults.iter().filter_map(|default| child_value(default, segment));
        Self {
            value: child_value(self.value, segment).unwrap_or(&Value::Null),
            schema,
            defaults: inherited.chain(schema.get("default")).collect(),
        }
    }

    /// The API server also fills in defaults inside a default, so the children are compared one by
    /// one.
    fn is_default(&self) -> bool {
        if self.defaults.contains(&self.value) {
            return true;
        }
        match self.value {
            // An empty map can switch something on, as `emptyDir: {}` does.
            Value::Object(members) if !members.is_empty() => {
                members.keys().all(|key| self.child(&Segment::Key(key.clone())).is_default())
            }
            Value::Array(items) => {
                let mut lists = self.defaults.iter().filter_map(|default| default.as_array());
                lists.any(|default| default.len() == items.len())
                    && (0..items.len()).all(|index| self.child(&Segment::Index(index)).is_default())
            }
            _ => false,
        }
    }
}

fn child_value<'a>(value: &'a Value, segment: &Segment) -> Option<&'a Value> {
    match segment {
        Segment::Key(key) => value.get(key),
        Segment::Index(index) => value.get(index),
    }
}
