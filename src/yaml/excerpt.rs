//! Reads the wanted keys of a JSON object into nodes, and only checks the rest.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::node::{Member, Node, Value};
use super::reader::MAX_VALUES;
use super::scalar::ScalarType;

/// The first value in `json`, and its length. Too many values are an error of the category `Data`.
pub fn first(json: &[u8], wanted: fn(&str) -> bool) -> serde_json::Result<(Node<'_>, usize)> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    let (values, at) = (&Cell::new(0), json.len() - json.trim_ascii_start().len());
    let root = Seed { json, wanted, values, at }.deserialize(&mut reader)?;
    Ok((root, reader.into_iter::<IgnoredAny>().byte_offset()))
}

#[derive(Clone, Copy)]
struct Seed<'a, 'b> {
    json: &'a [u8],
    wanted: fn(&str) -> bool,
    values: &'b Cell<usize>,
    /// serde tells no offsets, so a value takes that of the nearest key above it.
    at: usize,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> DeserializeSeed<'a> for Seed<'a, '_> {
    type Value = Node<'a>;

    fn deserialize<D: serde::Deserializer<'a>>(self, reader: D) -> Result<Node<'a>, D::Error> {
        self.values.update(|values| values + 1);
        if self.values.get() > MAX_VALUES {
            return Err(D::Error::custom("too many values"));
        }
        Ok(Node { at: self.at, value: reader.deserialize_any(self)? })
    }
}

impl<'a> Visitor<'a> for Seed<'a, '_> {
    type Value = Value<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Null, "".into()))
    }

    fn visit_bool<E>(self, it: bool) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Bool(it), it.to_string().into()))
    }

    fn visit_i64<E: Error>(self, it: i64) -> Result<Value<'a>, E> {
        self.visit_f64(it as f64)
    }

    fn visit_u64<E: Error>(self, it: u64) -> Result<Value<'a>, E> {
        self.visit_f64(it as f64)
    }

    fn visit_f64<E>(self, it: f64) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Float(it), it.to_string().into()))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Text, text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Scalar(ScalarType::Text, text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Value<'a>, A::Error> {
        let items = std::iter::from_fn(|| list.next_element_seed(self).transpose());
        Ok(Value::List(items.collect::<Result<_, _>>()?))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Value<'a>, A::Error> {
        let mut members = Vec::<Member<'a>>::new();
        while let Some(Key(key)) = map.next_key()? {
            if !(self.wanted)(&key) {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            let at = match &key {
                Cow::Borrowed(key) => key.as_ptr().addr() - self.json.as_ptr().addr(),
                Cow::Owned(_) => self.at,
            };
            let node = map.next_value_seed(Self { at, ..self })?;
            // For Go, the last spelling wins.
            members.retain(|earlier| !earlier.key.eq_ignore_ascii_case(&key));
            members.push(Member { key, at, node });
        }
        Ok(Value::Map(members.into()))
    }
}
