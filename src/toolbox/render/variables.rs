//! Gives a container one variable of each name, as server-side apply requires, without changing any
//! value that the kubelet would have computed.
//!
//! The kubelet goes down the list, so a `$(NAME)` means the last definition above it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::k8s::Json;
use crate::text::printable;
use crate::toolbox::json::JsonExt;

/// A longer value is not copied into each reference, so that the output stays near the input's
/// size.
const MAX_COPIED_BYTES: usize = 256;

/// A definition that a later one of the same name overrides.
struct Overridden {
    index: usize,
    /// The text that replaces a reference to this definition.
    replacement: String,
    /// Whether the replacement is a reference to the definition's new name, instead of its value.
    is_renamed: bool,
    is_optional: bool,
}

/// `variables` is the `env` of a container.
pub fn make_unique(variables: &mut Vec<Value>) -> Result<()> {
    let mut last_index = BTreeMap::new();
    for (index, variable) in variables.iter().enumerate() {
        last_index.insert(variable.text("name").to_owned(), index);
    }
    let used_names = used_names(variables)?;
    let mut indexes_to_keep: BTreeSet<usize> = last_index.values().copied().collect();
    let mut overridden: BTreeMap<String, Overridden> = BTreeMap::new();

    for (index, variable) in variables.iter_mut().enumerate() {
        if let Some(Value::String(value)) = variable.get_mut("value") {
            *value = replace_references(value, |name| {
                let Some(earlier) = overridden.get(name) else { return Ok(None) };
                if earlier.is_optional {
                    return Err(no_equivalent(name));
                }
                if earlier.is_renamed {
                    indexes_to_keep.insert(earlier.index);
                }
                Ok(Some(earlier.replacement.clone()))
            })?;
        }

        let name = variable.text("name").to_owned();
        // If an optional source is missing, the kubelet keeps the earlier definition.
        if overridden.remove(&name).is_some() && is_optional(variable) {
            return Err(no_equivalent(&name));
        }
        if last_index.get(&name) != Some(&index) {
            let mut new_name = format!("{name}_{}", index + 1);
            while used_names.contains(&new_name) {
                new_name.push('_');
            }
            overridden.insert(name, rename(variable, index, new_name));
        }
    }

    for (index, variable) in std::mem::take(variables).into_iter().enumerate() {
        if indexes_to_keep.contains(&index) {
            variables.push(variable);
        }
    }
    Ok(())
}

/// The names that are defined or referred to. A new name must avoid the latter too, because such a
/// reference may be meant literally, or mean a variable from `envFrom`.
fn used_names(variables: &[Value]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for variable in variables {
        names.insert(variable.text("name").to_owned());
        replace_references(variable.text("value"), |name| {
            names.insert(name.to_owned());
            Ok(None)
        })?;
    }
    Ok(names)
}

/// Renames an overridden definition. A reference to it gets its value if that is short and literal,
/// and otherwise its new name, since only the kubelet can compute the value.
fn rename(variable: &mut Value, index: usize, new_name: String) -> Overridden {
    let value = variable.text("value");
    let is_renamed = !variable.at("valueFrom").is_null()
        || value.contains('$')
        || value.len() > MAX_COPIED_BYTES;
    let replacement = if is_renamed { format!("$({new_name})") } else { value.to_owned() };
    if let Some(name) = variable.get_mut("name") {
        *name = new_name.into();
    }
    Overridden { index, replacement, is_renamed, is_optional: is_optional(variable) }
}

fn is_optional(variable: &Value) -> bool {
    variable.members("valueFrom").any(|(_, source)| source.is_true("optional"))
}

/// Replaces each `$(NAME)` for which `replacement` returns a text. The escape `$$` stays as it is.
fn replace_references(
    text: &str,
    mut replacement: impl FnMut(&str) -> Result<Option<String>>,
) -> Result<String> {
    let mut replaced = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        replaced.push_str(before);
        if let Some(after) = after.strip_prefix('$') {
            replaced.push_str("$$");
            rest = after;
        } else if let Some(inside) = after.strip_prefix('(') {
            // With no `)` left, nothing further is a reference.
            let Some((name, after)) = inside.split_once(')') else {
                return Ok(format!("{replaced}${after}"));
            };
            replaced.push_str(&replacement(name)?.unwrap_or_else(|| format!("$({name})")));
            rest = after;
        } else {
            replaced.push('$');
            rest = after;
        }
    }
    Ok(replaced + rest)
}

fn no_equivalent(name: &str) -> Error {
    let what = format!(
        "the variable {name:.253} is defined twice, once from an optional source, and no list \
         with one definition means the same"
    );
    ErrorKind::Invalid.because(printable(&what)).help("remove or rename one of the two in the CSV")
}
