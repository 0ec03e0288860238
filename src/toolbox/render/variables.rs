//! Leaves a container one variable of each name, as server-side apply requires, with every value
//! as the kubelet would have expanded it.
//!
//! The kubelet goes down the list, so a `$(NAME)` means the last definition above it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::k8s::Json;
use crate::text::printable;

/// A longer value is not copied into each reference, so that the output stays near the input's size.
const MAX_COPIED_BYTES: usize = 256;

/// A definition that a later one overrides.
struct Overridden {
    index: usize,
    /// What a reference to it becomes.
    replacement: String,
    /// Whether that is a reference to its new name, and not its value.
    is_renamed: bool,
    is_optional: bool,
}

pub fn make_unique(variables: &mut Vec<Value>) -> Result<()> {
    let mut last = BTreeMap::new();
    for (index, variable) in variables.iter().enumerate() {
        last.insert(variable.text("name").to_owned(), index);
    }
    // A new name must not give a meaning to a reference that has none, or one from `envFrom`.
    let mut taken: BTreeSet<String> = last.keys().cloned().collect();
    for variable in variables.iter() {
        replace_references(variable.text("value"), |name| {
            taken.insert(name.to_owned());
            Ok(None)
        })?;
    }
    let mut kept: BTreeSet<usize> = last.values().copied().collect();
    let mut overridden: BTreeMap<String, Overridden> = BTreeMap::new();
    for (index, variable) in variables.iter_mut().enumerate() {
        if let Some(Value::String(value)) = variable.get_mut("value") {
            *value = replace_references(value, |name| {
                let Some(earlier) = overridden.get(name) else { return Ok(None) };
                if earlier.is_optional {
                    return Err(no_equivalent(name));
                }
                if earlier.is_renamed {
                    kept.insert(earlier.index);
                }
                Ok(Some(earlier.replacement.clone()))
            })?;
        }
        let name = variable.text("name").to_owned();
        // Where its source is missing, the earlier definition stays in force.
        if overridden.remove(&name).is_some() && is_optional(variable) {
            return Err(no_equivalent(&name));
        }
        if last.get(&name) != Some(&index) {
            let mut new_name = format!("{name}_{}", index + 1);
            while taken.contains(&new_name) {
                new_name.push('_');
            }
            overridden.insert(name, set_aside(variable, index, new_name));
        }
    }
    let all = std::mem::take(variables).into_iter().enumerate();
    variables.extend(all.filter(|(index, _)| kept.contains(index)).map(|(_, variable)| variable));
    Ok(())
}

/// A value that only the kubelet can work out keeps its place under another name.
fn set_aside(variable: &mut Value, index: usize, new_name: String) -> Overridden {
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

/// `replacement` may give other text for each `$(NAME)`. `$$` is an escape, and stays.
fn replace_references(
    text: &str,
    mut replacement: impl FnMut(&str) -> Result<Option<String>>,
) -> Result<String> {
    let (mut replaced, mut rest) = (String::new(), text);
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
