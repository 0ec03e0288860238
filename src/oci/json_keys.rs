//! Finds the keys of an image's JSON that Go would read differently from serde.
//!
//! Go matches a field's name in any letter case, and lays a repeated field over the earlier one.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The keys inside these fields are data, which Go and serde both compare exactly.
const FREE_FORM_FIELDS: [&str; 2] = ["annotations", "Labels"];

/// Fails if one of `fields` is given twice in an object, or is spelled in another letter case.
pub fn check(json: &[u8], fields: &[&str]) -> serde_json::Result<()> {
    KeyChecker(fields).deserialize(&mut serde_json::Deserializer::from_slice(json))
}

/// Visits a document with the names of the fields to check. It keeps no value, so even a hostile
/// document takes no memory.
#[derive(Clone, Copy)]
struct KeyChecker<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for KeyChecker<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for KeyChecker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            // Go also folds the Kelvin sign and the long s.
            let folded = key.replace('\u{212a}', "k").replace('\u{17f}', "s");
            let Some(field) = self.0.iter().find(|field| field.eq_ignore_ascii_case(&folded))
            else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            if key != *field {
                return Err(Error::custom(format!("a node would take \"{key}\" for \"{field}\"")));
            }
            if seen.contains(field) {
                return Err(Error::custom(format!("\"{field}\" is given twice")));
            }
            seen.push(*field);
            if FREE_FORM_FIELDS.contains(field) {
                map.next_value::<IgnoredAny>()?;
            } else {
                map.next_value_seed(self)?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}
