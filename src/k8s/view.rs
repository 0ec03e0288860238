//! Reads JSON into our structs as Go reads it into OLM's.
//!
//! The field `node_name` matches `nodeName` in any letter case. One that is absent or null has its
//! type's zero value, and so has one of the wrong type, which validation or the API server reports.
//! The JSON itself stays as it came, so an update that is made to it loses nothing.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value};

pub fn view<T: DeserializeOwned>(json: &Value) -> crate::error::Result<T> {
    Ok(T::deserialize(View(json))?)
}

struct View<'a>(&'a Value);
type Visited<'de, V> = Result<<V as Visitor<'de>>::Value, Error>;

impl<'de> Deserializer<'de> for View<'de> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Visited<'de, V> {
        let fields = fields.iter().map(|name| (*name, View(field(self.0, name))));
        visitor.visit_map(MapDeserializer::new(fields))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let members = self.0.as_object().into_iter().flatten();
        visitor.visit_map(MapDeserializer::new(members.map(|(key, it)| (key.as_str(), View(it)))))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_seq(SeqDeserializer::new(self.0.as_array().into_iter().flatten().map(View)))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Visited<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_i64(self.0.as_i64().unwrap_or_default())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_unit()
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for View<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// OLM's JSON is sorted, so of several spellings the last in that order wins.
pub fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let members = object.as_object().into_iter().flatten();
    let name = name.replace('_', "");
    let spellings = members.filter(|(key, _)| key.eq_ignore_ascii_case(&name));
    spellings.max_by_key(|(key, _)| *key).map_or(&Value::Null, |(_, value)| value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::k8s::Object;

    #[test]
    fn any_letter_case_matches_and_a_null_or_a_wrong_type_is_empty() {
        let metadata = json!({"generatename": "a", "uid": 7, "labels": null, "finalizers": "b"});
        let read = super::view::<Object>(&json!({"Metadata": metadata})).unwrap().metadata;
        assert_eq!([read.generate_name, read.uid, read.name], ["a", "", ""]);
        assert!(read.labels.is_empty() && read.finalizers.is_empty());
    }
}
