//! Finds where two JSON values differ in meaning, for the objects that have no rules of their own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::pair::Pair;
use crate::k8s::{Json, parse_quantity};
use crate::toolbox::json::merge;

/// The lists whose order matters. Any other list is compared as a set.
const ORDERED_LISTS: [&str; 8] = [
    "args",
    "command",
    "initContainers",
    "metricRelabelings",
    "nameservers",
    "relabelings",
    "searches",
    "tasks",
];
/// An empty map under one of these keys means nothing, unlike `emptyDir: {}`. Go writes some of
/// them.
const OPTIONAL_MAPS: [&str; 8] = [
    "annotations",
    "data",
    "label",
    "labels",
    "metadata",
    "resources",
    "securityContext",
    "strategy",
];
/// Go leaves these out when they are false.
const FALSE_BY_DEFAULT: [&str; 6] =
    ["deprecated", "hostIPC", "hostNetwork", "hostPID", "privileged", "readOnly"];
/// The limit for the old and the new value together. Nobody would read more.
const MAX_SHOWN_BYTES: usize = 200;

/// A field that differs.
pub struct Difference {
    /// A path such as `spec.ports[https].port`.
    pub path: String,
    /// A missing value is null.
    pub values: Pair<Value>,
}

impl Difference {
    /// Describes the difference without quoting the values, which may be a Secret's.
    pub fn without_values(&self) -> String {
        let verb = if self.values.old.is_null() {
            "is added"
        } else if self.values.new.is_null() {
            "is removed"
        } else {
            "changes"
        };
        format!("{} {verb}", self.path)
    }

    /// Describes the difference, and quotes the values if they are short and simple.
    pub fn with_values(&self) -> String {
        let Self { path, values } = self;
        let Pair { old, new } = values.as_ref().map(Value::to_string);
        let is_too_long = old.len() + new.len() > MAX_SHOWN_BYTES;
        if is_too_long || holds_map(&values.old) || holds_map(&values.new) {
            self.without_values()
        } else if values.old.is_null() {
            format!("{path} is now {new}")
        } else if values.new.is_null() {
            format!("{path} is no longer {old}")
        } else {
            format!("{path} changes from {old} to {new}")
        }
    }
}

fn holds_map(value: &Value) -> bool {
    value.is_object() || value.items("").iter().any(Value::is_object)
}

pub fn differences(values: Pair<&Value>) -> Vec<Difference> {
    let normalized = values.map(|value| normalize("", value));
    let mut found = Vec::new();
    find_differences(normalized.as_ref(), "", &mut found);
    found
}

/// Sets the values at these paths to null, which counts as missing. A path has `/` between its
/// keys.
pub fn without(mut json: Value, paths: &[&str]) -> Value {
    for path in paths {
        if let Some(value) = json.pointer_mut(&format!("/{path}")) {
            *value = Value::Null;
        }
    }
    json
}

fn find_differences(values: Pair<&Value>, path: &str, found: &mut Vec<Difference>) {
    if values.old == values.new {
        return;
    }
    let found_before = found.len();
    if values.old.is_object() && values.new.is_object() {
        for (key, members) in values.map(|map| map.members("")).by_key() {
            let path = format!("{path}.{key:.100}");
            find_differences(or_null(members), path.trim_start_matches('.'), found);
        }
    } else if let Pair { old: Some(old), new: Some(new) } = values.map(items_by_name) {
        for (name, items) in (Pair { old, new }).by_key() {
            find_differences(or_null(items), &format!("{path}[{name:.100}]"), found);
        }
    }
    // If nothing within them differs, they are scalars, or lists in another order.
    if found.len() == found_before {
        found.push(Difference { path: format!("{path:.200}"), values: values.map(Value::clone) });
    }
}

fn or_null(values: Pair<Option<&Value>>) -> Pair<&Value> {
    values.map(|value| value.unwrap_or(&Value::Null))
}

/// Returns `None` unless `list` is a list in which each item has a unique name.
fn items_by_name(list: &Value) -> Option<BTreeMap<&str, &Value>> {
    let mut items = BTreeMap::new();
    for item in list.as_array()? {
        let name = item.get("name")?.as_str()?;
        if items.insert(name, item).is_some() {
            return None;
        }
    }
    Some(items)
}

/// Rewrites a value so that two values with the same meaning are equal. `key` is its key in its
/// map.
fn normalize(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(members) => normalize_map(key, members).into(),
        Value::Array(items) => normalize_list(key, items).into(),
        scalar => scalar.clone(),
    }
}

fn normalize_map(key: &str, members: &Map<String, Value>) -> Map<String, Value> {
    let holds_quantities = matches!(key, "limits" | "requests");
    let mut normalized = Map::new();
    for (name, value) in members {
        let value = if holds_quantities && let Some(amount) = quantity(value) {
            amount.to_string().into()
        } else {
            normalize(name, value)
        };
        if !is_default(name, &value) {
            normalized.insert(name.clone(), value);
        }
    }
    normalized
}

fn quantity(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => parse_quantity(text),
        other => parse_quantity(&other.to_string()),
    }
}

fn normalize_list(key: &str, items: &[Value]) -> Vec<Value> {
    let mut items: Vec<Value> = items.iter().map(|item| normalize("", item)).collect();
    if key == "env" {
        record_expansions(&mut items);
        // Of two variables with one name the last counts, so this sort must be stable.
        items.sort_by(|a, b| a.text("name").cmp(b.text("name")));
    } else if !ORDERED_LISTS.contains(&key) {
        items.sort_by_cached_key(Value::to_string);
    }
    items
}

/// The order of variables matters only because `$(NAME)` expands to an earlier variable. This
/// records in each variable which references expand, so that the list can then be sorted.
fn record_expansions(variables: &mut [Value]) {
    let mut earlier = BTreeSet::new();
    for variable in variables {
        let mut expanded = Vec::new();
        for reference in variable.text("value").split("$(").skip(1) {
            if let Some((name, _)) = reference.split_once(')')
                && earlier.contains(name)
            {
                expanded.push(name.to_owned());
            }
        }
        earlier.insert(variable.text("name").to_owned());
        if !expanded.is_empty() {
            merge(variable, json!({"expansion": expanded}));
        }
    }
}

/// Whether leaving the field out would mean the same.
fn is_default(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty() && OPTIONAL_MAPS.contains(&key),
        Value::String(text) => {
            matches!((key, text.as_str()), ("protocol", "TCP") | ("name" | "value", ""))
        }
        Value::Bool(is_set) => !is_set && FALSE_BY_DEFAULT.contains(&key),
        Value::Number(_) => key == "replicas" && *value == 1,
    }
}
