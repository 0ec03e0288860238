//! Tells the values of a custom resource that only repeat its schema's defaults. No I/O.

use serde_json::Value;

use super::pruning::{FieldPath, Segment, member_schema};
use crate::k8s::Json;

/// A value of a resource, with what its schema says of it.
struct Place<'a> {
    value: &'a Value,
    schema: &'a Value,
    /// Its own default, and its part of the default of each field above it.
    defaults: Vec<&'a Value>,
}

pub fn is_default(schema: &Value, resource: &Value, path: &FieldPath) -> bool {
    let mut place = Place { value: resource, schema, defaults: Vec::new() };
    for segment in &path.0 {
        place = place.below(segment);
    }
    place.is_default()
}

impl Place<'_> {
    fn below(&self, segment: &Segment) -> Self {
        let schema = match segment {
            Segment::Key(key) => member_schema(self.schema, key).unwrap_or(&Value::Null),
            Segment::Index(_) => self.schema.at("items"),
        };
        let inherited = self.defaults.iter().filter_map(|default| part_of(default, segment));
        Self {
            value: part_of(self.value, segment).unwrap_or(&Value::Null),
            schema,
            defaults: inherited.chain(schema.get("default")).collect(),
        }
    }

    /// The API server fills in the defaults within a default too, so the parts are compared.
    fn is_default(&self) -> bool {
        if self.defaults.contains(&self.value) {
            return true;
        }
        match self.value {
            // An empty map can switch something on, as `emptyDir: {}` does.
            Value::Object(members) if !members.is_empty() => {
                members.keys().all(|key| self.below(&Segment::Key(key.clone())).is_default())
            }
            Value::Array(items) => {
                let mut lists = self.defaults.iter().filter_map(|default| default.as_array());
                lists.any(|default| default.len() == items.len())
                    && (0..items.len()).all(|index| self.below(&Segment::Index(index)).is_default())
            }
            _ => false,
        }
    }
}

fn part_of<'a>(value: &'a Value, segment: &Segment) -> Option<&'a Value> {
    match segment {
        Segment::Key(key) => value.get(key),
        Segment::Index(index) => value.get(index),
    }
}
