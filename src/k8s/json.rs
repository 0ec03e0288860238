//! Reads the parts of an object that are passed on or compared whole, and so have no struct.

use serde_json::{Map, Value};

/// What is absent, or of another type, reads as empty.
pub trait Json {
    /// `path` has `/` between its keys.
    fn at(&self, path: &str) -> &Value;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn is_true(&self, path: &str) -> bool {
        *self.at(path) == true
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, path: &str) -> Vec<&str> {
        self.items(path).iter().filter_map(Value::as_str).collect()
    }

    fn members(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flat_map(Map::iter)
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        let mut keys = path.split_terminator('/');
        keys.try_fold(self, |json, key| json.get(key)).unwrap_or(&Value::Null)
    }
}

/// Drops each null from the maps within `json`.
pub fn drop_nulls(json: &mut Value) {
    json.as_array_mut().into_iter().flatten().for_each(drop_nulls);
    if let Some(members) = json.as_object_mut() {
        members.retain(|_, it| !it.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}
