//! Updates the `resources` of a kustomization, and leaves every other line as it was typed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::k8s::Json;
use crate::text::{decoded, printable};
use crate::toolbox::json::set;
use crate::yaml::{self, Detail, ParseBudget, to_yaml};

const EMPTY_KUSTOMIZATION: &str =
    "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";

pub struct ResourcesUpdate<'a> {
    /// The files that this run has rendered, in the order in which they apply.
    pub rendered: &'a [String],
    /// The files that this run removes.
    pub removed: &'a [String],
    /// Whether an earlier run rendered a file. If such a file is not listed, the user took it out.
    pub was_rendered: &'a dyn Fn(&str) -> bool,
}

/// The entries that take the place of one entry of the list. They may include that entry.
type Replacement = Vec<Value>;

impl ResourcesUpdate<'_> {
    /// Returns the new text of the kustomization, or `None` if it needs no change.
    pub fn apply(&self, before: &[u8]) -> Result<Option<String>, String> {
        let text = decoded(before)?;
        let mut kustomization = match yaml::to_values(before)?.as_slice() {
            [] => return self.apply(format!("{EMPTY_KUSTOMIZATION}{text}").as_bytes()),
            [only] if only.is_object() => only.clone(),
            _ => return Err("it is not one map".into()),
        };
        let listed = match kustomization.at("resources") {
            Value::Null => Vec::new(),
            Value::Array(entries) => entries.clone(),
            _ => return Err("its `resources` is not a list".into()),
        };

        let replacements = self.replacements(&listed);
        let resources = replacements.concat();
        if resources == listed {
            return Ok(None);
        }
        set(&mut kustomization, "resources", resources.into());

        if let Some(edited) = edit_lines(&text, &listed, &replacements)
            && parses_as(&edited, &kustomization)
        {
            return Ok(Some(edited));
        }
        if text.contains('#') {
            let why = "its comments would be lost; write `resources` with one entry on each line";
            return Err(why.into());
        }
        Ok(Some(to_yaml(&kustomization)))
    }

    /// Returns one replacement for each listed entry, or a single one for an empty list. A new file
    /// goes after the listed file that is rendered before it, or at the end if there is none.
    fn replacements(&self, listed: &[Value]) -> Vec<Replacement> {
        let removed: BTreeSet<&str> = self.removed.iter().map(String::as_str).collect();
        let mut replacements = Vec::new();
        let mut index_by_name = BTreeMap::new();
        for (index, entry) in listed.iter().enumerate() {
            let name = entry.as_str().unwrap_or_default().trim_start_matches("./");
            index_by_name.insert(name, index);
            replacements.push(if removed.contains(name) { vec![] } else { vec![entry.clone()] });
        }
        if listed.is_empty() {
            replacements.push(Vec::new());
        }

        let mut insert_after = replacements.len() - 1;
        for name in self.rendered {
            if let Some(&index) = index_by_name.get(name.as_str()) {
                insert_after = index;
            } else if !listed.is_empty() && (self.was_rendered)(name) {
                tracing::info!("{} stays out of the kustomization", printable(name));
            } else if let Some(replacement) = replacements.get_mut(insert_after) {
                replacement.push(name.as_str().into());
            }
        }
        replacements
    }
}

fn parses_as(text: &str, expected: &Value) -> bool {
    yaml::to_values(text.as_bytes()).is_ok_and(|values| values == std::slice::from_ref(expected))
}

/// Where a YAML node starts.
struct Position<'a> {
    line: usize,
    /// What stands before the node on its line.
    prefix: &'a str,
}

impl<'a> Position<'a> {
    fn at(text: &'a str, offset: usize) -> Option<Self> {
        let before = text.get(..offset)?;
        Some(Self { line: before.matches('\n').count(), prefix: before.rsplit('\n').next()? })
    }
}

/// Makes the replacements in the text. The result may be wrong for YAML in an unusual style, so the
/// caller checks it.
fn edit_lines(text: &str, listed: &[Value], replacements: &[Replacement]) -> Option<String> {
    let document = yaml::first_document(text)?;
    let root = yaml::parse(&document, Detail::Whole, &ParseBudget::default()).ok()?.root;
    let position = |offset: usize| Position::at(text, document.offset + offset);
    let resources = root.members().iter().find(|member| member.key == "resources");
    let items = resources.map(|member| member.node.items()).unwrap_or_default();
    let is_block_list = items
        .first()
        .and_then(|item| position(item.at))
        .is_some_and(|first| first.prefix.trim() == "-");

    // Each element holds the lines that one line of the text becomes.
    let mut lines: Vec<Vec<String>> = text.lines().map(|line| vec![line.to_owned()]).collect();
    if is_block_list {
        for ((item, old), replacement) in items.iter().zip(listed).zip(replacements) {
            let Position { line, prefix } = position(item.at)?;
            let new_lines = lines.get_mut(line)?;
            if replacement.first() != Some(old) {
                new_lines.clear();
            }
            for entry in replacement.iter().filter(|entry| *entry != old) {
                new_lines.push(entry_line(prefix, entry));
            }
        }
    } else if let Some(resources) = resources {
        let Position { line, prefix } = position(resources.at)?;
        let comment = trailing_comment(text.lines().nth(line)?);
        *lines.get_mut(line)? = block_list(prefix, comment, replacements);
    } else {
        let indent = position(root.members().first()?.at)?.prefix;
        lines.push(block_list(indent, "", replacements));
    }

    let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Some(lines.concat().join(line_ending) + line_ending)
}

/// The lines of a whole `resources` field.
fn block_list(indent: &str, comment: &str, replacements: &[Replacement]) -> Vec<String> {
    let mut lines = vec![format!("{indent}resources:{comment}")];
    for entry in replacements.iter().flatten() {
        lines.push(entry_line(&format!("{indent}- "), entry));
    }
    lines
}

fn entry_line(prefix: &str, entry: &Value) -> String {
    format!("{prefix}{}", to_yaml(entry).trim_end())
}

fn trailing_comment(line: &str) -> &str {
    line.find(" #").and_then(|start| line.get(start..)).unwrap_or_default()
}
