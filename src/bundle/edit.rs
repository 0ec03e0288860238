//! Sets one field of a manifest, so that OLM reads all the others as before.

use serde_json::{Value, json};

use super::csv;
use super::entry::{CRD_KIND, CSV_KIND, Entry};
use crate::error::{ErrorKind, Result};
use crate::k8s::{merge, respell_crd};
use crate::yaml::{self, Node};

impl Entry {
    /// Its first document. The fields of a CSV or a CRD are in their usual letter case.
    pub fn respelled(&self) -> Result<Value> {
        if let Some((_, parsed)) = self.is_of_kind(CSV_KIND).then(|| self.parse()).flatten() {
            return Ok(csv::respelled(&parsed.root));
        }
        let mut json = self.value()?;
        if self.is_of_kind(CRD_KIND) {
            respell_crd(&mut json);
        }
        Ok(json)
    }

    /// Sets `key` in the map at `path`, which may have positions in lists.
    ///
    /// The manifest becomes JSON. Where Go might read its YAML differently than we do, the field is
    /// written into the text instead.
    pub fn set(&mut self, path: &[&str], key: &str, value: Value) -> Result<()> {
        let pointer = String::from_iter(path.iter().map(|step| format!("/{step}")));
        let edited = |mut json: Value| {
            merge(json.pointer_mut(&pointer)?, json!({key: value}));
            Some(json)
        };
        let content = match self.parse() {
            Some((_, parsed)) if parsed.in_doubt => edited(self.value()?)
                .and_then(|expected| self.written_in(path, &pointer, key, &expected)),
            _ => edited(self.respelled()?).map(|json| json.to_string()),
        };
        self.content = content.map(Into::into).ok_or_else(|| {
            ErrorKind::Invalid
                .because(format!(
                    "{}: cannot set {pointer}/{key} and keep the rest as it is",
                    self.location
                ))
                .help("set it in the file, or write that part without aliases")
        })?;
        Ok(())
    }

    fn written_in(
        &self,
        path: &[&str],
        pointer: &str,
        key: &str,
        expected: &Value,
    ) -> Option<String> {
        let (document, parsed) = self.parse()?;
        let map = path.iter().try_fold(&parsed.root, |node, step| child(node, step))?;
        let json = expected.pointer(pointer)?.get(key)?.to_string();
        yaml::with_member(document.text, map, key, &json)?.into_iter().find(|text| {
            let trial = Self { content: text.clone().into(), ..self.clone() };
            trial.value().is_ok_and(|mut actual| {
                let map = actual.pointer_mut(pointer).and_then(Value::as_object_mut);
                map.and_then(|map| map.remove(&format!("{}{key}", yaml::DISUSED_KEY_PREFIX)));
                actual == *expected
            })
        })
    }
}

fn child<'n, 'a>(node: &'n Node<'a>, step: &str) -> Option<&'n Node<'a>> {
    node.get(step).or_else(|| node.items().get(step.parse::<usize>().ok()?))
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
