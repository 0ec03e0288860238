//! Reads objects as plain JSON, where typed ones would cost hundreds of kilobytes of binary each.

use serde_json::Value;

/// Paths are JSON pointers. What is absent, or of another type, reads as empty.
pub trait Fields {
    fn text(&self, path: &str) -> &str;
    fn items(&self, path: &str) -> &[Value];
    fn number(&self, path: &str) -> u64;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;

    fn texts(&self, path: &str) -> Vec<&str> {
        self.items(path).iter().filter_map(Value::as_str).collect()
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    fn owners(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// A condition stays listed when it stops holding, so its type alone says nothing.
    fn condition(&self, r#type: &str, status: &str) -> Option<&Value> {
        let mut conditions = self.items("/status/conditions").iter();
        conditions.find(|it| it.text("/type") == r#type && it.text("/status") == status)
    }
}

impl Fields for Value {
    fn text(&self, path: &str) -> &str {
        self.pointer(path).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.pointer(path).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn number(&self, path: &str) -> u64 {
        self.pointer(path).and_then(Value::as_u64).unwrap_or_default()
    }

    fn label(&self, key: &str) -> &str {
        self.text(&format!("/metadata/labels/{}", key.replace('/', "~1")))
    }

    fn annotation(&self, key: &str) -> &str {
        self.text(&format!("/metadata/annotations/{}", key.replace('/', "~1")))
    }
}

/// The names of `objects`, for a sentence.
pub fn names<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(Fields::name).collect::<Vec<_>>().join(", ")
}

/// Sets a field, and makes the maps on the way to it.
pub fn put(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let field = path.iter().try_fold(object, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(serde_json::Map::new());
        }
        Some(parent.as_object_mut()?.entry(*key).or_insert(Value::Null))
    });
    if let Some(field) = field {
        *field = value.into();
    }
}
