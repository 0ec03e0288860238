//! Reads a bundle's objects into Rust structs, as leniently as Go reads them into OLM's.
//!
//! A field's name matches in any letter case. A field that is missing or null gets its type's zero
//! value. So does a field of the wrong type, which the bundle's checks or the API server report.
//! The JSON itself is not changed, so code that passes it on loses no field.

use k8s_openapi::jiff::Timestamp;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Expected, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value};

use super::json::Json;

pub fn view<T: DeserializeOwned>(json: &Value) -> crate::error::Result<T> {
    Ok(T::deserialize(Lenient(json))?)
}

/// The value that Go decodes into the field `name`, or null. Underscores in `name` are ignored.
///
/// OLM sorts the keys before it decodes them, so of several spellings the last in that order wins.
pub fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let name = name.replace('_', "");
    let spellings = object.members("").filter(|(key, _)| key.eq_ignore_ascii_case(&name));
    match spellings.max_by_key(|(key, _)| *key) {
        Some((_, value)) => value,
        None => &Value::Null,
    }
}

struct Lenient<'a>(&'a Value);

impl Lenient<'_> {
    fn as_i32(&self) -> Option<i32> {
        self.0.as_i64()?.try_into().ok()
    }

    fn is_time(&self) -> bool {
        self.0.as_str().is_some_and(|text| text.parse::<Timestamp>().is_ok())
    }
}

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = fields.iter().map(|name| (*name, Lenient(field(self.0, name))));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.0.members("").map(|(key, value)| (key.as_str(), Lenient(value)));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.0.items("").iter().map(Lenient)))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            "Quantity" if !self.0.is_string() && !self.0.is_number() => visitor.visit_str("0"),
            "Time" if !self.is_time() => {
                visitor.visit_newtype_struct("1970-01-01T00:00:00Z".into_deserializer())
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(self.as_i32().unwrap_or_default())
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.0.as_i64().unwrap_or_default())
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // Both `Value` and `IntOrString` ask for this, and only their descriptions tell them apart.
        let suits_both = self.0.is_string() || self.as_i32().is_some();
        if !suits_both && (&visitor as &dyn Expected).to_string() == "IntOrString" {
            return visitor.visit_i32(0);
        }
        self.0.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Lenient<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Container;
    use kube::core::ObjectMeta;
    use serde_json::json;

    use super::view;

    #[test]
    fn any_letter_case_matches_and_a_null_or_a_wrong_type_is_empty() {
        let metadata = json!({"generatename": "a", "uid": 7, "labels": null, "finalizers": "b"});
        let read: ObjectMeta = view(&metadata).unwrap();
        let texts = [read.generate_name, read.uid, read.name].map(Option::unwrap_or_default);
        assert_eq!(texts, ["a", "", ""]);
        assert!(read.labels.is_none() && read.finalizers.unwrap().is_empty());
    }

    #[test]
    fn the_special_types_of_kubernetes_take_a_value_of_any_type() {
        for wrong in [json!(true), json!(1.5), json!(1_u64 << 40), json!([]), json!({}), json!("")]
        {
            let container = json!({
                "ports": [{"containerPort": wrong}],
                "livenessProbe": {"httpGet": {"port": wrong}},
                "resources": {"limits": {"cpu": wrong, "memory": null}},
            });
            view::<Container>(&container).unwrap();
            view::<ObjectMeta>(&json!({"creationTimestamp": wrong})).unwrap();
        }
    }
}
