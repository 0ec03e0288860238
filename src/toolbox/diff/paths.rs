//! Where two JSON values differ in meaning, for what has no rules of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::k8s::{Json, merge, parse_quantity};

/// In any other list, the order means nothing.
const ORDERED: [&str; 8] = [
    "args",
    "command",
    "initContainers",
    "metricRelabelings",
    "nameservers",
    "relabelings",
    "searches",
    "tasks",
];
/// Where one of these is empty it says nothing, unlike `emptyDir: {}`. Go writes some of them.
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
/// Enough to show what kind of change it is.
const NAMED: usize = 5;
/// Of two values together. More would not be read.
const MAX_SHOWN_BYTES: usize = 200;
/// Go leaves these out where they are false.
const FALSE_BY_DEFAULT: [&str; 6] =
    ["deprecated", "hostIPC", "hostNetwork", "hostPID", "privileged", "readOnly"];

/// Each key of either map in order, with its value in both.
pub fn paired<K: Ord, V>(
    old: impl IntoIterator<Item = (K, V)>,
    new: impl IntoIterator<Item = (K, V)>,
) -> BTreeMap<K, (Option<V>, Option<V>)> {
    let mut all: BTreeMap<K, (Option<V>, Option<V>)> = BTreeMap::new();
    old.into_iter().for_each(|(key, it)| all.entry(key).or_default().0 = Some(it));
    new.into_iter().for_each(|(key, it)| all.entry(key).or_default().1 = Some(it));
    all
}

/// `a, b, c, d, e and 2 more`.
pub fn some_of(all: impl IntoIterator<Item = impl ToString>) -> String {
    let mut all = all.into_iter();
    let named =
        Vec::from_iter(all.by_ref().take(NAMED).map(|it| format!("{:.200}", it.to_string())));
    match all.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// A field that differs. A missing value is null.
pub struct Difference {
    pub path: String,
    values: [Value; 2],
}

impl Difference {
    /// With no value, which may be a Secret's.
    pub fn discreet(&self) -> String {
        let verb = match self.values.each_ref().map(Value::is_null) {
            [true, _] => "is added",
            [_, true] => "is removed",
            _ => "changes",
        };
        format!("{} {verb}", self.path)
    }

    /// With the values, if they are short and simple.
    pub fn telling(&self) -> String {
        let (path, [old, new]) = (&self.path, self.values.each_ref().map(Value::to_string));
        let holds_a_map = |it: &Value| it.is_object() || it.items("").iter().any(Value::is_object);
        match self.values.each_ref().map(Value::is_null) {
            _ if old.len() + new.len() > MAX_SHOWN_BYTES => self.discreet(),
            _ if self.values.iter().any(holds_a_map) => self.discreet(),
            [true, _] => format!("{path} is now {new}"),
            [_, true] => format!("{path} is no longer {old}"),
            _ => format!("{path} changes from {old} to {new}"),
        }
    }
}

pub fn differences(old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    walk(&canonical("", old), &canonical("", new), "", &mut found);
    found
}

/// The same without the members at these paths.
pub fn without(mut json: Value, paths: &[&str]) -> Value {
    for path in paths {
        json.pointer_mut(&format!("/{path}")).map(Value::take);
    }
    json
}

/// One spelling for what means the same. `key` is that of the value in its map.
fn canonical(key: &str, json: &Value) -> Value {
    match json {
        Value::Object(members) => {
            let member = |(name, it): (&String, &Value)| {
                let amount =
                    || parse_quantity(&it.as_str().map_or_else(|| it.to_string(), Into::into));
                let amount = matches!(key, "limits" | "requests").then(amount).flatten();
                (
                    name.clone(),
                    amount.map_or_else(|| canonical(name, it), |it| it.to_string().into()),
                )
            };
            members.iter().map(member).filter(|(name, it)| !says_nothing(name, it)).collect()
        }
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(|it| canonical("", it)));
            if key == "env" {
                note_expansions(&mut items);
                // Of two variables with one name, the last counts.
                items.sort_by(|a, b| a.text("name").cmp(b.text("name")));
            } else if !ORDERED.contains(&key) {
                items.sort_by_cached_key(Value::to_string);
            }
            items.into()
        }
        scalar => scalar.clone(),
    }
}

/// `$(NAME)` is expanded only after that variable, which is all that their order means.
fn note_expansions(variables: &mut [Value]) {
    let mut earlier = BTreeSet::new();
    for variable in variables {
        let references = variable.text("value").split("$(").skip(1);
        let names = references.filter_map(|it| Some(it.split_once(')')?.0));
        let expanded = Value::from_iter(names.filter(|it| earlier.contains(*it)));
        earlier.insert(variable.text("name").to_owned());
        if !says_nothing("", &expanded) {
            merge(variable, json!({"expansion": expanded}));
        }
    }
}

fn says_nothing(key: &str, json: &Value) -> bool {
    match json {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty() && OPTIONAL_MAPS.contains(&key),
        Value::String(text) => {
            matches!((key, &**text), ("protocol", "TCP") | ("name" | "value", ""))
        }
        Value::Bool(is_set) => !is_set && FALSE_BY_DEFAULT.contains(&key),
        Value::Number(_) => key == "replicas" && *json == 1,
    }
}

fn walk(old: &Value, new: &Value, path: &str, found: &mut Vec<Difference>) {
    let before = found.len();
    if old == new {
        return;
    } else if old.is_object() && new.is_object() {
        for key in paired(old.members(""), new.members("")).into_keys() {
            let [old, new] = [old, new].map(|it| it.get(key).unwrap_or(&Value::Null));
            walk(old, new, format!("{path}.{key:.100}").trim_start_matches('.'), found);
        }
    } else if let Some((old, new)) = by_name(old).zip(by_name(new)) {
        for (name, pair) in paired(old, new) {
            let [old, new] = [pair.0, pair.1].map(|it| it.unwrap_or(&Value::Null));
            walk(old, new, &format!("{path}[{name:.100}]"), found);
        }
    }
    if found.len() == before {
        found.push(Difference {
            path: format!("{path:.200}"),
            values: [old, new].map(Value::clone),
        });
    }
}

/// `None` unless it is a list whose entries each have a name of their own.
fn by_name(json: &Value) -> Option<Vec<(&str, &Value)>> {
    let (items, mut seen) = (json.as_array()?.iter(), BTreeSet::new());
    items
        .map(|it| Some((it.get("name")?.as_str().filter(|name| seen.insert(*name))?, it)))
        .collect()
}
