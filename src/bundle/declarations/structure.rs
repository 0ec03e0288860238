//! Finds the mistakes in the structure of `dependencies` and `properties` that make opm drop
//! entries.

use super::{DEPENDENCIES, LISTS, PROPERTIES};
use crate::olm::Property;
use crate::text::alternatives;
use crate::yaml::{Expected, Member, Node};

pub const DEPENDENCY_TYPES: [&str; 4] = ["olm.package", "olm.gvk", "olm.label", "olm.constraint"];
/// opm copies dependencies of these types into the catalog, where they work as requirements too.
const PASSED_ON_TYPES: [&str; 2] = ["olm.package.required", "olm.gvk.required"];
/// These belong within `value`. One that stands beside `value` has lost its indent.
const VALUE_FIELDS: [&str; 13] = [
    "packageName",
    "version",
    "versionRange",
    "group",
    "kind",
    "label",
    "package",
    "gvk",
    "cel",
    "all",
    "any",
    "not",
    "constraints",
];

pub struct Mistake {
    /// An offset in the document.
    pub at: usize,
    pub message: String,
}

/// The first mistake in a document that is meant for the lists.
pub fn find_mistake(root: &Node<'_>) -> Option<Mistake> {
    check_document(root).err()
}

/// Whether `node` is an entry with one of OLM's types, or a list that has such an entry.
pub(super) fn has_olm_entry(node: &Node<'_>) -> bool {
    let is_olm_entry = |entry: &Node<'_>| type_of(entry).starts_with("olm.");
    is_olm_entry(node) || node.items().iter().any(is_olm_entry)
}

fn type_of<'n>(entry: &'n Node<'_>) -> &'n str {
    entry.field(&["type"]).and_then(Node::text).unwrap_or_default()
}

fn mistake(at: usize, message: String) -> Result<(), Mistake> {
    Err(Mistake { at, message })
}

fn check_document(root: &Node<'_>) -> Result<(), Mistake> {
    if !root.is_map() {
        let expected = Expected::Other("a map with `dependencies` or `properties`");
        return mistake(root.at, format!("the document is {}", root.instead_of(expected)));
    }

    let has_list = LISTS.iter().any(|list| root.field(&[list]).is_some());
    let mut seen = Vec::new();
    for Member { key, at, node } in root.members() {
        let Some(list) = LISTS.into_iter().find(|list| list.eq_ignore_ascii_case(key)) else {
            let belongs_in_list = has_olm_entry(node) || key == "type" || key == "value";
            if belongs_in_list || !has_list {
                let problem = "is neither `dependencies` nor `properties`, so nothing reads it";
                return mistake(*at, format!("`{key:.60}` {problem}"));
            }
            continue;
        };
        if seen.contains(&list) {
            return mistake(*at, format!("`{list}` is here twice, in other letter cases"));
        }
        seen.push(list);

        if !node.is_null() && node.as_list().is_none() {
            return mistake(*at, format!("`{list}` is {}", node.instead_of(Expected::List)));
        }
        for entry in node.items() {
            check_entry(entry, list)?;
        }
    }
    Ok(())
}

fn check_entry(entry: &Node<'_>, list: &str) -> Result<(), Mistake> {
    let r#type = type_of(entry);
    if r#type.is_empty() {
        return mistake(entry.at, format!("this entry of `{list}` has no `type`"));
    }
    if list == PROPERTIES && !Property::is_requirement_type(r#type) {
        return Ok(());
    }
    let is_known = DEPENDENCY_TYPES.contains(&r#type) || PASSED_ON_TYPES.contains(&r#type);
    if list == DEPENDENCIES && !is_known {
        let known = alternatives(&DEPENDENCY_TYPES);
        return mistake(entry.at, format!("the type {type:.60} is not {known}"));
    }

    let Some(value) = entry.field(&["value"]).and_then(Node::as_map) else {
        return mistake(entry.at, format!("this entry of `{list}` has no map as its `value`"));
    };
    for Member { key, at, .. } in entry.members().iter().chain(value) {
        if LISTS.contains(&key.as_ref()) {
            return mistake(*at, format!("`{key}` is within an entry, where nothing reads it"));
        }
    }
    for Member { key, at, .. } in entry.members() {
        if VALUE_FIELDS.contains(&key.as_ref()) {
            return mistake(*at, format!("`{key}` is beside `value`, and belongs within it"));
        }
    }
    Ok(())
}
