//! The rules for the items of a list that is a set or a map.

use super::keywords::{LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, inner};
use crate::bundle::lint::field::{Field, check_unique_items};

/// No real list has more keys, and checking each takes a search.
const MAX_CHECKED_MAP_KEYS: usize = 16;

pub fn check(schema: Field<'_>, list_type: &str) {
    let items = inner(schema, "items");
    if !items.is_set() || !matches!(list_type, "set" | "map") {
        return;
    }
    let nullable = items.get("nullable");
    if nullable.is_true() {
        nullable.must_be(&format!("false in the items of a {list_type}"));
    }
    match (list_type, items.get("type").text()) {
        ("set", "object") if items.get(MAP_TYPE).text() != "atomic" => {
            items.report_key(format_args!("objects in a set need `{MAP_TYPE}: atomic`"));
        }
        ("set", "array") => {
            items.get(LIST_TYPE).one_of(&["atomic"]);
        }
        ("map", "object") => {
            let keys = schema.get(LIST_MAP_KEYS).required();
            check_unique_items(keys);
            for key in keys.items().take(MAX_CHECKED_MAP_KEYS) {
                check_map_key(key, items);
            }
        }
        ("map", _) => {
            items.get("type").required().one_of(&["object"]);
        }
        _ => {}
    }
}

fn check_map_key(key: Field<'_>, items: Field<'_>) {
    let name = key.text();
    let is_required = items.get("required").items().any(|required| required.text() == name);
    let problem = match items.get("properties").members().find(|property| property.key == name) {
        None => "is not among the items' `properties`",
        Some(property) if matches!(property.get("type").text(), "object" | "array") => {
            "is not a scalar"
        }
        Some(property) if !is_required && !property.get("default").is_set() => {
            "must be required or have a default"
        }
        Some(property) if property.get("nullable").is_true() => "may not be nullable",
        Some(_) => return,
    };
    key.report(format_args!("the list's key {name:.60} {problem}"));
}
