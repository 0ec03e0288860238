//! Rewrites an image's JSON so that serde reads in it what Go, and so a node, reads.
//!
//! Go matches a field's name in any letter case, takes null for an absent value, and repairs text
//! that is not Unicode. Of a repeated field it takes the last value, but it lays a list or an
//! object over the earlier one, so we refuse two of those that differ.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize};

use super::limits::MAX_LIST_ITEMS;

/// The keys inside these fields are data, which Go and serde both compare exactly.
const FREE_FORM_FIELDS: [&str; 2] = ["annotations", "Labels"];
const NULL: &[u8] = b"null";

/// Keeps only `fields`, at any depth, in their usual spelling. It builds no tree of values, so even
/// a hostile document takes little more memory than its text.
pub fn normalise(json: &[u8], fields: &[&str]) -> serde_json::Result<Vec<u8>> {
    let text = without_lone_surrogates(&String::from_utf8_lossy(json));
    let mut deserializer = serde_json::Deserializer::from_str(&text);
    let mut output = Vec::new();
    Copier { fields: Some(fields), output: &mut output }.deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(output)
}

/// Replaces each escape such as `\ud83d` that lacks the other half of its pair.
fn without_lone_surrogates(mut rest: &str) -> String {
    let code_unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::new();
    while let Some((before, escape)) = rest.find('\\').and_then(|at| rest.split_at_checked(at)) {
        repaired += before;
        let (length, is_lone) = match (code_unit(escape), escape.get(6..).and_then(code_unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, false),
            (Some(0xd800..=0xdfff), _) => (6, true),
            _ if escape.starts_with("\\\\") => (2, false),
            _ => (1, false),
        };
        let (taken, after) = escape.split_at_checked(length).unwrap_or((escape, ""));
        repaired += if is_lone { "\\ufffd" } else { taken };
        rest = after;
    }
    repaired + rest
}

/// Copies one value to `output`.
struct Copier<'a> {
    /// `None` inside a free-form field, where every key is kept.
    fields: Option<&'a [&'a str]>,
    output: &'a mut Vec<u8>,
}

impl<'a> Copier<'a> {
    fn write<E: Error>(&mut self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut *self.output, &value).map_err(E::custom)
    }

    fn child(&mut self, fields: Option<&'a [&'a str]>) -> Copier<'_> {
        Copier { fields, output: self.output }
    }

    /// Puts `zero_value` in place of the value that was written last, if that is null.
    fn replace_null(&mut self, zero_value: &[u8]) {
        if self.output.ends_with(NULL) {
            self.output.truncate(self.output.len() - NULL.len());
            self.output.extend(zero_value);
        }
    }

    fn close(self, bracket: u8) {
        self.output.pop_if(|last| *last == b',');
        self.output.push(bracket);
    }

    /// Lets the field that was written from `start` on replace its `earlier` copy. Either is empty
    /// for a null. Returns false if Go would merge the two.
    fn replace_field(&mut self, earlier: &mut Range<usize>, start: usize) -> bool {
        let Some((before, later)) = self.output.split_at_mut_checked(start) else { return false };
        let old = before.get_mut(earlier.clone()).unwrap_or_default();
        if matches!(old, [.., b'}' | b']', b',']) && old != later {
            return false;
        }
        if !later.is_empty() {
            old.fill(b' ');
            *earlier = start..start + later.len();
        }
        true
    }

    fn copy_free_form<'de, A: MapAccess<'de>>(&mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.write(key)?;
            self.output.push(b':');
            map.next_value_seed(self.child(None))?;
            self.replace_null(b"\"\"");
            self.output.push(b',');
        }
        Ok(())
    }

    fn copy_fields<'de, A: MapAccess<'de>>(
        &mut self,
        fields: &'a [&'a str],
        mut map: A,
    ) -> Result<(), A::Error> {
        let mut places = BTreeMap::new();
        while let Some(key) = map.next_key::<String>()? {
            // Go also folds the Kelvin sign and the long s.
            let folded = key.replace('\u{212a}', "k").replace('\u{17f}', "s");
            let Some(field) = fields.iter().find(|field| field.eq_ignore_ascii_case(&folded))
            else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };

            let start = self.output.len();
            self.write(field)?;
            self.output.push(b':');
            let inner_fields = if FREE_FORM_FIELDS.contains(field) { None } else { Some(fields) };
            map.next_value_seed(self.child(inner_fields))?;
            if self.output.ends_with(NULL) {
                self.output.truncate(start);
            } else {
                self.output.push(b',');
            }

            let place = places.entry(field).or_insert(start..start);
            if !self.replace_field(place, start) {
                return Err(Error::custom(format!("\"{field}\" is given twice")));
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Copier<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Copier<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, map: A) -> Result<(), A::Error> {
        self.output.push(b'{');
        match self.fields {
            Some(fields) => self.copy_fields(fields, map)?,
            None => self.copy_free_form(map)?,
        }
        self.close(b'}');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.output.push(b'[');
        let mut length = 0;
        while items.next_element_seed(self.child(self.fields))?.is_some() {
            length += 1;
            if length > MAX_LIST_ITEMS {
                return Err(Error::custom(format!("a list has more than {MAX_LIST_ITEMS} items")));
            }
            self.replace_null(b"{}");
            self.output.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_str<E: Error>(mut self, value: &str) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: Error>(mut self, value: u64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: Error>(mut self, value: i64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_f64<E: Error>(mut self, value: f64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_bool<E: Error>(mut self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_unit<E: Error>(mut self) -> Result<(), E> {
        self.write(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(json: &[u8]) -> serde_json::Result<String> {
        Ok(String::from_utf8(normalise(json, &["size", "layers", "Labels"])?).unwrap())
    }

    #[test]
    fn a_document_is_read_as_go_reads_it() {
        for (json, expected) in [
            (r#"{"SIZE":1,"other":{"size":1,"size":2}}"#, r#"{"size":1}"#),
            (
                r#"{"layerſ":[null,{"size":null}],"size":"null"}"#,
                r#"{"layers":[{},{}],"size":"null"}"#,
            ),
            (r#"{"size":1,"layers":[],"Size":2,"size":null}"#, r#"{"layers":[],"size":2}"#),
            (r#"{"layers":null,"layers":[1],"Layers":[1]}"#, r#"{"layers":[1]}"#),
            (r#"{"labels":{"Size":null,"size":"a"}}"#, r#"{"Labels":{"Size":"","size":"a"}}"#),
            (
                r#"["\ud83d\ude00","\ud83d.","\ude00\ud83d","\\ud83d"]"#,
                r#"["😀","�.","��","\\ud83d"]"#,
            ),
        ] {
            assert_eq!(normalised(json.as_bytes()).unwrap().replace(' ', ""), expected);
        }
        assert_eq!(normalised(b"\"a\xff\"").unwrap(), "\"a\u{fffd}\"");
    }

    #[test]
    fn a_list_has_a_limit() {
        let list = |length| format!("[{}]", vec!["{}"; length].join(","));
        assert!(normalised(list(MAX_LIST_ITEMS).as_bytes()).is_ok());
        assert!(normalised(list(MAX_LIST_ITEMS + 1).as_bytes()).is_err());
    }

    #[test]
    fn what_go_would_merge_and_what_is_no_json_are_refused() {
        for json in [
            r#"{"layers":[1],"Layers":[2]}"#,
            r#"{"Labels":{},"Labels":null}"#,
            "{} {}",
            "\"\\",
            "\"\\ud83é\"",
            "",
        ] {
            assert!(normalised(json.as_bytes()).is_err(), "{json}");
        }
    }
}
