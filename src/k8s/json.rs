//! Reads JSON by path, for content that has no Rust type, such as a CRD's schema.

use serde_json::{Map, Value};

/// Each `path` has `/` between its keys, and the empty path is the value itself. A value that is
/// missing, or that has another type, reads as empty.
pub trait Json {
    fn at(&self, path: &str) -> &Value;

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// The keys and values of a map.
    fn members(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flat_map(Map::iter)
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        let mut value = self;
        for key in path.split_terminator('/') {
            value = value.get(key).unwrap_or(&Value::Null);
        }
        value
    }
}
