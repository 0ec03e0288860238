//! Further reads of JSON by path, and the edits of it, which only the toolbox needs.

use serde_json::{Map, Value};

use crate::k8s::Json;

/// Paths and missing values work as in [`Json`].
pub trait JsonExt: Json {
    fn is_true(&self, path: &str) -> bool {
        *self.at(path) == true
    }

    /// The strings in a list.
    fn texts(&self, path: &str) -> Vec<&str> {
        self.items(path).iter().filter_map(Value::as_str).collect()
    }
}

impl JsonExt for Value {}

/// Merges `over` into `base`. Maps are merged key by key, and any other value replaces the old one.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// Replaces the value at `path` whole, where [`merge`] would keep parts of it. Maps that are
/// missing on the way are created.
pub fn set(json: &mut Value, path: &str, value: Value) {
    let mut place = json;
    for key in path.split('/') {
        if !place.is_object() {
            *place = Value::Object(Map::new());
        }
        let Value::Object(map) = place else { return };
        place = map.entry(key).or_insert(Value::Null);
    }
    *place = value;
}

/// The JSON pointer of each item of the list at the pointer `list`.
pub fn item_pointers(json: &Value, list: &str) -> Vec<String> {
    let count = json.pointer(list).and_then(Value::as_array).map_or(0, Vec::len);
    (0..count).map(|index| format!("{list}/{index}")).collect()
}

/// For a field of a report that is null when its text is empty.
pub fn non_empty(text: &str) -> Option<&str> {
    if text.is_empty() { None } else { Some(text) }
}

/// Removes the member at `path`, if there is one.
pub fn remove(json: &mut Value, path: &str) {
    match path.split_once('/') {
        Some((key, rest)) => {
            if let Some(inner) = json.get_mut(key) {
                remove(inner, rest);
            }
        }
        None => {
            if let Some(map) = json.as_object_mut() {
                map.remove(path);
            }
        }
    }
}
