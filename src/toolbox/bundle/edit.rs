//! Sets fields of a manifest, so that OLM reads all the other fields as before.

use serde_json::{Value, json};

use super::yaml_edit::{DISUSED_KEY_PREFIX, with_member};
use crate::bundle::{Bundle, CSV_KIND, Entry};
use crate::error::{ErrorKind, Result};
use crate::k8s::view;
use crate::toolbox::json::{merge, set};

/// The JSON pointer of a CSV's list of Deployments.
pub const CSV_DEPLOYMENTS: &str = "/spec/install/spec/deployments";

impl Bundle {
    /// Edits the CSV's manifest, and reads it again.
    pub(crate) fn edit_csv(&mut self, edit: impl FnOnce(&mut Entry) -> Result<()>) -> Result<()> {
        if let Some(entry) = self.entries.iter_mut().rfind(|entry| entry.is_of_kind(CSV_KIND)) {
            edit(entry)?;
            self.csv = view(&entry.value()?)?;
        }
        Ok(())
    }
}

impl Entry {
    /// Sets `key` in the map at `path`. A step of the path is a key, or a position in a list.
    ///
    /// The manifest is rewritten as JSON. If Go might read its YAML differently than we do, the
    /// field is inserted into the original text instead.
    pub fn set(&mut self, path: &[&str], key: &str, value: Value) -> Result<()> {
        self.edit(path, key, |map| merge(map, json!({key: value})))
    }

    /// Makes the manifest read as `wanted`, which differs from [`Self::respelled`] only at the JSON
    /// pointers in `fields`. If it does not differ at all, the text stays as it is.
    pub fn update(&mut self, wanted: &Value, fields: &[String]) -> Result<()> {
        let current = self.respelled()?;
        if current == *wanted {
            return Ok(());
        }
        if !self.is_in_doubt() {
            self.content = wanted.to_string().into();
            return Ok(());
        }
        for field in fields {
            let steps: Vec<&str> = field.split('/').skip(1).collect();
            if let Some((key, path)) = steps.split_last()
                && current.pointer(field) != wanted.pointer(field)
            {
                let value = wanted.pointer(field).cloned().unwrap_or_default();
                self.edit(path, key, |map| set(map, key, value))?;
            }
        }
        Ok(())
    }

    fn is_in_doubt(&self) -> bool {
        self.parse().is_some_and(|(_, parsed)| parsed.in_doubt)
    }

    /// `change` gets the map at `path`, and may change only its member `key`.
    fn edit(&mut self, path: &[&str], key: &str, change: impl FnOnce(&mut Value)) -> Result<()> {
        let keeps_text = self.is_in_doubt();
        let mut json = if keeps_text { self.value()? } else { self.respelled()? };

        let pointer = json_pointer(path);
        let mut content = None;
        if let Some(map) = json.pointer_mut(&pointer) {
            change(map);
            content = if keeps_text {
                self.text_with_field(path, key, &json)
            } else {
                Some(json.to_string())
            };
        }

        let Some(content) = content else {
            let location = &self.location;
            return Err(ErrorKind::Invalid
                .because(format!(
                    "{location}: cannot set {pointer}/{key} and keep the rest as it is"
                ))
                .help("set it in the file, or write that part without aliases"));
        };
        self.content = content.into();
        Ok(())
    }

    /// Inserts the field into the text. Returns `None` unless the result parses as `expected`.
    fn text_with_field(&self, path: &[&str], key: &str, expected: &Value) -> Option<String> {
        let (document, parsed) = self.parse()?;
        let mut map = &parsed.root;
        for step in path {
            map = match map.get(step) {
                Some(member) => member,
                None => map.items().get(step.parse::<usize>().ok()?)?,
            };
        }

        let pointer = json_pointer(path);
        let value = expected.pointer(&pointer)?.get(key)?.to_string();
        for text in with_member(document.text, map, key, &value)? {
            let candidate = Self { content: text.clone().into(), ..self.clone() };
            let Ok(mut actual) = candidate.value() else { continue };
            if let Some(Value::Object(members)) = actual.pointer_mut(&pointer) {
                members.remove(&format!("{DISUSED_KEY_PREFIX}{key}"));
            }
            if actual == *expected {
                return Some(text);
            }
        }
        None
    }
}

fn json_pointer(path: &[&str]) -> String {
    path.iter().map(|step| format!("/{step}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::{Folder, Location};

    fn set(text: &str) -> Result<String> {
        let mut entry = Entry::new(Folder::Manifests, Location::file("a"), text.to_owned().into());
        entry.set(&["a", "0"], "b", json!([1]))?;
        Ok(String::from_utf8(entry.content.into()).unwrap())
    }

    #[test]
    fn only_yaml_in_doubt_keeps_its_text() {
        assert_eq!(set("a:\n- c: 010\n").unwrap(), r#"{"a":[{"b":[1],"c":8}]}"#);
        for (before, after) in [
            ("a:\r\n- c: !t 1\r\n", "a:\r\n- \"b\": [1]\n  c: !t 1\r\n"),
            ("a: [{c: !t 1}]", "a: [{\"b\": [1], c: !t 1}]"),
            ("a:\n- c: !t 1\n  'b': [2]", "a:\n- \"b\": [1]\n  c: !t 1\n  'x-b': [2]"),
        ] {
            assert_eq!(set(before).unwrap(), after);
        }
    }

    #[test]
    fn an_edit_that_an_alias_would_spread_is_refused() {
        assert_eq!(set("a: [&x {c: !t 1}, *x]").unwrap_err().kind, ErrorKind::Invalid);
    }
}
