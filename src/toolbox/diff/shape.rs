//! Rewrites JSON so that two ways to say the same thing become equal.
//!
//! What a value means depends on its place. `replicas: 1` is a default in a Deployment's spec, and
//! says something anywhere else. So each rule stands at its place in a tree, and a value that the
//! tree does not describe is compared as it is written.

use serde_json::{Map, Value};

use crate::k8s::{Json, parse_quantity};

/// The fields that have rules. Any other field is [`Shape::AsWritten`].
pub type Fields = &'static [(&'static str, Shape)];

/// In every shape, null and an empty list are the same as no value, as they are to Go.
#[derive(Clone, Copy)]
pub enum Shape {
    AsWritten,
    DefaultFalse,
    DefaultNumber(i64),
    DefaultText(&'static str),
    Quantity,
    /// A missing one is the same as an empty one. So is a field with an empty string.
    Struct(Fields),
    /// A struct that says something by being there, such as `emptyDir: {}`.
    Optional(Fields),
    /// A map with any keys. A missing one is the same as an empty one.
    Map(&'static Shape),
    List(&'static Shape),
    /// A list whose order has no meaning.
    Set(&'static Shape),
}

impl Shape {
    pub fn normalized(self, mut value: Value) -> Value {
        self.normalize(&mut value);
        value
    }

    /// A missing map is filled in, so that each of the other version's keys is reported by itself.
    fn normalize(self, value: &mut Value) {
        if value.is_null() && matches!(self, Self::Struct(_) | Self::Map(_)) {
            *value = Map::new().into();
        }
        match value {
            Value::Object(members) => self.normalize_members(members),
            Value::Array(items) if items.is_empty() => *value = Value::Null,
            Value::Array(items) => self.normalize_items(items),
            _ if self.is_default(value) => *value = Value::Null,
            _ => {
                if let Self::Quantity = self
                    && let Some(amount) = quantity(value)
                {
                    *value = amount.to_string().into();
                }
            }
        }
    }

    fn normalize_members(self, members: &mut Map<String, Value>) {
        if let Self::Struct(fields) | Self::Optional(fields) = self {
            members.retain(|_, value| *value != "");
            for (name, _) in fields {
                members.entry(*name).or_insert(Value::Null);
            }
        }
        members.retain(|key, value| {
            self.of_member(key).normalize(value);
            !value.is_null()
        });
    }

    fn of_member(self, key: &str) -> Self {
        match self {
            Self::Struct(fields) | Self::Optional(fields) => {
                let field = fields.iter().find(|(name, _)| *name == key);
                field.map_or(Self::AsWritten, |(_, shape)| *shape)
            }
            Self::Map(shape) => *shape,
            _ => Self::AsWritten,
        }
    }

    fn normalize_items(self, items: &mut [Value]) {
        let shape = match self {
            Self::List(shape) | Self::Set(shape) => *shape,
            _ => Self::AsWritten,
        };
        for item in items.iter_mut() {
            shape.normalize(item);
        }
        if let Self::Set(_) = self {
            // The name comes first, so that an item keeps its place when another field changes.
            items.sort_by_cached_key(|item| (item.text("name").to_owned(), item.to_string()));
        }
    }

    fn is_default(self, value: &Value) -> bool {
        match self {
            Self::DefaultFalse => *value == false,
            Self::DefaultNumber(number) => *value == number,
            Self::DefaultText(text) => *value == text,
            _ => false,
        }
    }
}

/// Kubernetes keeps nine decimal places. Rounding to them makes `700m` equal to `0.7`.
fn quantity(value: &Value) -> Option<f64> {
    let amount = match value {
        Value::String(text) => parse_quantity(text)?,
        other => other.as_f64()?,
    };
    format!("{amount:.9}").parse().ok()
}
