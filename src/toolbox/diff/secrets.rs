//! Keeps a Secret's values out of the paths that a comparison prints.

use serde_json::{Map, Value};

use crate::bundle::NOT_SHOWN;
use crate::k8s::is_plain_name;

/// Reshapes the JSON of a confidential object so that the path of every field is safe to print.
///
/// Two objects that differ before this still differ afterwards.
pub fn with_printable_paths(json: Value) -> Value {
    let Value::Object(members) = json else { return collapsed(json) };
    let mut printable = Map::new();
    let mut hidden = Map::new();
    for (key, value) in members {
        if value.is_null() {
            continue;
        }
        // A value that has ended up on a line of its own becomes a key without a value.
        if !is_plain_name(&key) || value == "" {
            hidden.insert(key, value);
        } else if matches!(key.as_str(), "metadata" | "labels" | "annotations" | "data") {
            printable.insert(key, with_printable_paths(value));
        } else {
            printable.insert(key, collapsed(value));
        }
    }
    if !hidden.is_empty() {
        printable.insert(NOT_SHOWN.into(), collapsed(hidden.into()));
    }
    printable.into()
}

/// Turns a map or a list into one string, so that no path leads into it.
fn collapsed(json: Value) -> Value {
    if json.is_object() || json.is_array() { json.to_string().into() } else { json }
}
