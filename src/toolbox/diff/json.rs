//! Finds where two JSON values differ, and describes each place by its path.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::pair::Pair;
use super::shape::Shape;
use crate::k8s::Json;

/// The limit for the old and the new value together. Nobody would read more.
const MAX_SHOWN_BYTES: usize = 200;

/// A field that differs.
pub struct Difference {
    /// A path such as `spec.ports[https].port`.
    pub path: String,
    /// A missing value is null.
    pub values: Pair<Value>,
    /// Whether only the order of a list's items differs. The values are then the items' names.
    is_of_order: bool,
}

impl Difference {
    /// Describes the difference without quoting the values, which may be a Secret's.
    pub fn without_values(&self) -> String {
        let verb = if self.is_of_order {
            "is in another order"
        } else if self.values.old.is_null() {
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
        let Self { path, values, is_of_order } = self;
        let Pair { old, new } = values.as_ref().map(Value::to_string);
        let is_too_long = old.len() + new.len() > MAX_SHOWN_BYTES;
        if *is_of_order || is_too_long || holds_map(&values.old) || holds_map(&values.new) {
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

/// This knows no defaults, and the order of each list counts. A [`Shape`] can remove those first.
pub fn differences(values: Pair<&Value>) -> Vec<Difference> {
    let normalized = values.map(|value| Shape::AsWritten.normalized(value.clone()));
    let mut found = Vec::new();
    find_differences(normalized.as_ref(), "", &mut found);
    found
}

fn find_differences(values: Pair<&Value>, path: &str, found: &mut Vec<Difference>) {
    if values.old == values.new {
        return;
    }
    let difference =
        |values, is_of_order| Difference { path: format!("{path:.200}"), values, is_of_order };

    if values.old.is_object() && values.new.is_object() {
        for (key, members) in values.map(|map| map.members("")).by_key() {
            let path = format!("{path}.{key:.100}");
            find_differences(or_null(members), path.trim_start_matches('.'), found);
        }
    } else if values.map(has_named_items).both() {
        let items = values.map(|list| list.items("").iter().map(|item| (item.text("name"), item)));
        let by_name = items.by_key();
        for (name, items) in &by_name {
            find_differences(or_null(*items), &format!("{path}[{name:.100}]"), found);
        }
        let order = values.map(|list| names_in_both(list, &by_name));
        if order.old != order.new {
            found.push(difference(order, true));
        }
    } else {
        found.push(difference(values.map(Value::clone), false));
    }
}

fn or_null(values: Pair<Option<&Value>>) -> Pair<&Value> {
    values.map(|value| value.unwrap_or(&Value::Null))
}

/// Whether `list` is a list in which each item has a name of its own.
fn has_named_items(list: &Value) -> bool {
    let mut names = BTreeSet::new();
    let Some(items) = list.as_array() else { return false };
    items.iter().all(|item| item.at("name").as_str().is_some_and(|name| names.insert(name)))
}

/// The names of the items that both versions have, in the order of `list`.
fn names_in_both(list: &Value, by_name: &BTreeMap<&str, Pair<Option<&Value>>>) -> Value {
    let names = list.items("").iter().map(|item| item.text("name"));
    let is_in_both = |name: &&str| {
        by_name.get(name).is_some_and(|items| items.map(|item| item.is_some()).both())
    };
    names.filter(is_in_both).collect()
}
