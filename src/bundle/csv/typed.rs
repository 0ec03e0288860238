//! Checks the Kubernetes types inside a CSV by decoding them with k8s-openapi.
//!
//! The decoder says which type it wants at each node. Where the node has another, that is noted and
//! the decoder gets a zero value, so one pass finds every fault.

use std::cell::RefCell;

use k8s_openapi::jiff::Timestamp;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::report::Report;
use crate::k8s::parse_quantity;
use crate::yaml::{Member, Node, ScalarType, Value};

/// A decoded volume takes 3 KB, however short its text. Published CSVs have a few hundred.
pub const MAX_TYPED_ITEMS: usize = 10_000;
/// A pod's fields that are newer than the version of Kubernetes whose types we have.
const NEWER_FIELDS: [&str; 5] =
    ["fileKeyRef", "hostnameOverride", "podCertificate", "restartPolicyRules", "workloadRef"];

pub type Decoder = fn(&Node<'_>, &mut Report<'_>);

pub fn decode<T: DeserializeOwned>(node: &Node<'_>, report: &mut Report<'_>) {
    let report = RefCell::new(report);
    if T::deserialize(Typed { node, report: &report, is_tolerated: false }).is_err() {
        report.into_inner().mismatch(node, "what Kubernetes has in this place", false);
    }
}

#[derive(Clone, Copy)]
struct Typed<'a, 'r, 'n> {
    node: &'a Node<'a>,
    report: &'a RefCell<&'r mut Report<'n>>,
    is_tolerated: bool,
}

type Visited<'de, V> = Result<<V as Visitor<'de>>::Value, Error>;

impl<'a> Typed<'a, '_, '_> {
    /// Null suits every type.
    fn read<T: Default>(self, wanted: &str, read: impl FnOnce(&'a Node<'a>) -> Option<T>) -> T {
        read(self.node).unwrap_or_else(|| {
            if !self.node.is_null() {
                self.report.borrow_mut().mismatch(self.node, wanted, self.is_tolerated);
            }
            T::default()
        })
    }

    fn members(self) -> &'a [Member<'a>] {
        self.read("a map", |it| matches!(it.value, Value::Map(_)).then(|| it.members()))
    }
}

pub fn int32(node: &Node<'_>) -> Option<i32> {
    node.integer()?.try_into().ok()
}

impl<'de> Deserializer<'de> for Typed<'_, '_, '_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Visited<'de, V> {
        let known = self.members().iter().filter_map(|member| {
            let field = fields.iter().find(|name| name.eq_ignore_ascii_case(&member.key));
            if field.is_none() && !NEWER_FIELDS.contains(&&*member.key) {
                self.report.borrow_mut().unknown(member, fields.iter().copied(), false);
            }
            if let Some(name) = field.filter(|name| **name != member.key) {
                self.report.borrow_mut().miscased.insert(member.at, name);
            }
            let is_tolerated = self.is_tolerated
                || *field? != member.key
                || matches!(*field?, "sizeLimit" | "divisor");
            Some((*field?, Self { node: &member.node, is_tolerated, ..self }))
        });
        visitor.visit_map(MapDeserializer::new(known))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let members = self.members().iter().map(|it| (&*it.key, Self { node: &it.node, ..self }));
        visitor.visit_map(MapDeserializer::new(members))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let items =
            self.read("a list", |it| matches!(it.value, Value::List(_)).then(|| it.items()));
        self.report.borrow_mut().typed_items += items.len();
        let items = if self.report.borrow().typed_items > MAX_TYPED_ITEMS { &[] } else { items };
        visitor.visit_seq(SeqDeserializer::new(items.iter().map(|node| Self { node, ..self })))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// Go parses a quantity and a time, and takes a number for the first.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Visited<'de, V> {
        match name {
            "Quantity" => self.read("a quantity such as 100m or 64Mi", |it| match &it.value {
                Value::Scalar(ScalarType::Text, text) => parse_quantity(text).map(drop),
                Value::Scalar(ScalarType::Bool(_), _) | Value::List(_) | Value::Map(_) => None,
                Value::Scalar(..) => Some(()),
            }),
            "Time" => self.read("a time such as 2024-01-02T03:04:05Z", |it| {
                it.text()?.parse::<Timestamp>().ok().map(drop)
            }),
            _ => {}
        }
        // Each of these types takes this, and the value is not used.
        visitor.visit_newtype_struct("1970-01-01T00:00:00Z".into_deserializer())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        self.read("a string", Node::text);
        visitor.visit_str("")
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        self.read("true or false", |it| {
            matches!(it.value, Value::Scalar(ScalarType::Bool(_), _)).then_some(())
        });
        visitor.visit_bool(false)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_i32(self.read("a whole number", int32))
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_i64(self.read("a whole number", Node::integer))
    }

    /// Only `IntOrString` asks for this.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_i32(
            self.read("a whole number or a string", |it| int32(it).or(it.text().map(|_| 0))),
        )
    }

    forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Typed<'_, '_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
