//! Checks a node against a Go type, by the rules of Go's JSON decoder: null suits every type,
//! unknown fields are ignored, and field names match in any case.

use semver::Prerelease;
use serde_json::Value as Json;

use super::report::Report;
use super::typed;
use crate::olm::parse_version;
use crate::yaml::{Node, ScalarType, Value};

pub enum Shape {
    Text,
    Bool,
    Int32,
    IntOrText,
    Version,
    Release,
    List(&'static Shape),
    /// Any keys.
    Map(&'static Shape),
    /// Fields of one type stand together, with spaces between their names.
    Struct(&'static [(&'static str, Shape)]),
    /// The same, where people add fields of their own to no harm.
    Loose(&'static [(&'static str, Shape)]),
    /// Any value.
    Any,
    /// One of Kubernetes' own types.
    Typed(typed::Decoder),
}

impl Shape {
    pub fn check(&self, node: &Node<'_>, report: &mut Report<'_>) {
        match (self, &node.value) {
            (Self::Any, _) => {}
            _ if self.accepts_scalar(node) => {}
            (Self::List(shape), Value::List(items)) => {
                items.iter().for_each(|it| shape.check(it, report))
            }
            (Self::Map(shape), Value::Map(members)) => {
                members.iter().for_each(|it| shape.check(&it.node, report))
            }
            (Self::Struct(fields) | Self::Loose(fields), Value::Map(members)) => {
                for member in members.iter() {
                    match each(fields).find(|(name, _)| name.eq_ignore_ascii_case(&member.key)) {
                        Some((_, shape)) => shape.check(&member.node, report),
                        None => report.unknown(
                            member,
                            each(fields).map(|it| it.0),
                            matches!(self, Self::Loose(_)),
                        ),
                    }
                }
            }
            (Self::Typed(decode), _) => decode(node, report),
            _ => report.mismatch(node, self.describe(), false),
        }
    }

    /// Gives each field its declared case, so that readers of the value find what OLM finds.
    pub fn respell(&self, value: &mut Json) {
        match (self, value) {
            (Self::List(it), Json::Array(all)) => all.iter_mut().for_each(|item| it.respell(item)),
            (Self::Struct(fields) | Self::Loose(fields), Json::Object(members)) => {
                for (name, shape) in each(fields) {
                    // OLM's JSON is sorted, so of two spellings the later one wins.
                    let typed = members.keys().rfind(|key| key.eq_ignore_ascii_case(name)).cloned();
                    if let Some(mut field) = typed.and_then(|key| members.remove(&key)) {
                        shape.respell(&mut field);
                        members.insert(name.into(), field);
                    }
                }
            }
            _ => {}
        }
    }

    fn accepts_scalar(&self, node: &Node<'_>) -> bool {
        let Value::Scalar(meaning, text) = &node.value else { return false };
        match (self, *meaning) {
            (Self::Version, meaning) => {
                meaning == ScalarType::Text && parse_version(text).is_some()
            }
            (Self::Release, ScalarType::Text) => text.is_empty() || Prerelease::new(text).is_ok(),
            (_, ScalarType::Null)
            | (Self::Text | Self::IntOrText, ScalarType::Text)
            | (Self::Bool, ScalarType::Bool(_)) => true,
            (Self::Int32 | Self::IntOrText, _) => typed::int32(node).is_some(),
            _ => false,
        }
    }

    fn describe(&self) -> &'static str {
        match self {
            Self::Text => "a string",
            Self::Bool => "true or false",
            Self::Int32 => "a whole number",
            Self::IntOrText => "a whole number or a string",
            Self::Version => "a semantic version in a string, such as \"1.2.0\"",
            Self::Release => "a string of identifiers between dots, such as \"2.rc1\"",
            Self::List(_) => "a list",
            Self::Map(_) | Self::Struct(_) | Self::Loose(_) | Self::Typed(_) | Self::Any => "a map",
        }
    }
}

fn each(fields: &'static [(&str, Shape)]) -> impl Iterator<Item = (&'static str, &'static Shape)> {
    fields.iter().flat_map(|(names, shape)| names.split(' ').map(move |name| (name, shape)))
}
