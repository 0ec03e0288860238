//! Reads the wanted keys of a JSON object into nodes, and only checks the rest.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::node::{Member, Node, Value};
use super::reader::MAX_VALUES;
use super::scalar::ScalarType;

/// Gives the first value in `json`, and its length. If it holds too many values, the error has the
/// category `Data`.
pub fn read(json: &[u8], is_wanted_key: fn(&str) -> bool) -> serde_json::Result<(Node<'_>, usize)> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let at = json.len() - json.trim_ascii_start().len();
    let root =
        NodeSeed { json, is_wanted_key, values: &Cell::new(0), at }.deserialize(&mut reader)?;
    let length = reader.into_iter::<IgnoredAny>().byte_offset();
    Ok((root, length))
}

#[derive(Clone, Copy)]
struct NodeSeed<'a, 'b> {
    json: &'a [u8],
    is_wanted_key: fn(&str) -> bool,
    /// The number of values that have been kept so far.
    values: &'b Cell<usize>,
    /// serde gives no offsets, so a value takes the offset of the nearest key above it.
    at: usize,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> DeserializeSeed<'a> for NodeSeed<'a, '_> {
    type Value = Node<'a>;

    fn deserialize<D: serde::Deserializer<'a>>(self, reader: D) -> Result<Node<'a>, D::Error> {
        self.values.update(|values| values + 1);
        if self.values.get() > MAX_VALUES {
            return Err(D::Error::custom("too many values"));
        }
        Ok(Node { at: self.at, value: reader.deserialize_any(self)? })
    }
}

impl<'a> Visitor<'a> for NodeSeed<'a, '_> {
    type Value = Value<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Null, "".into()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Bool(value), value.to_string().into()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value<'a>, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value<'a>, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Float(value), value.to_string().into()))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Text, text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Text, text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Value<'a>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Value<'a>, A::Error> {
        let mut members = Vec::<Member<'a>>::new();
        while let Some(Key(key)) = map.next_key()? {
            if !(self.is_wanted_key)(&key) {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let at = match &key {
                Cow::Borrowed(key) => key.as_ptr().addr() - self.json.as_ptr().addr(),
                Cow::Owned(_) => self.at,
            };
            let node = map.next_value_seed(Self { at, ..self })?;
            // Go takes the last of the keys that differ only in letter case.
            members.retain(|earlier| !earlier.key.eq_ignore_ascii_case(&key));
            members.push(Member { key, at, node });
        }
        Ok(Value::Map(members.into()))
    }
}
