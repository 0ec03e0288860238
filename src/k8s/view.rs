//! Reads JSON into our structs as Go reads it into OLM's.
//!
//! The field `node_name` matches `nodeName` in any letter case. One that is absent or null has its
//! type's zero value, and so has one of the wrong type, which validation or the API server reports.
//! The JSON itself stays as it came, so an update that is made to it loses nothing.

use k8s_openapi::jiff::Timestamp;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Expected, IntoDeserializer, Visitor};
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

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Visited<'de, V> {
        let is_time = || self.0.as_str().is_some_and(|text| text.parse::<Timestamp>().is_ok());
        match name {
            "Quantity" if !self.0.is_string() && !self.0.is_number() => visitor.visit_str("0"),
            "Time" if !is_time() => {
                visitor.visit_newtype_struct("1970-01-01T00:00:00Z".into_deserializer())
            }
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_i32(as_i32(self.0).unwrap_or_default())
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
        // Both `Value` and `IntOrString` ask for this, and only their descriptions tell them apart.
        let suits_both = self.0.is_string() || as_i32(self.0).is_some();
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

impl<'de> IntoDeserializer<'de, Error> for View<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn as_i32(json: &Value) -> Option<i32> {
    json.as_i64()?.try_into().ok()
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
