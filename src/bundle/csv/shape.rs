//! Checks a node against a Go type, by the rules of Go's JSON decoder: null suits every type,
//! unknown fields are ignored, and field names match in any case.

use semver::Prerelease;
use serde_json::Value as Json;

use super::typed::{self, Faults, MAX_FAULTS, mismatch};
use crate::olm::parse_version;
use crate::yaml::{Meaning, Member, Node, Value};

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
    /// One of Kubernetes' own types.
    Typed(typed::Decoder),
}

impl Shape {
    pub fn check(&self, node: &Node<'_>, path: &str, faults: &mut Faults) {
        if faults.len() >= MAX_FAULTS {
            return;
        }
        let below =
            |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key:.60}") };
        match (self, &node.value) {
            _ if self.accepts_scalar(node) => {}
            (Self::List(shape), Value::List(items)) => {
                for (index, item) in items.iter().enumerate() {
                    shape.check(item, &format!("{path}[{index}]"), faults);
                }
            }
            (Self::Map(shape), Value::Map(members)) => {
                members.iter().for_each(|it| shape.check(&it.node, &below(&it.key), faults));
            }
            (Self::Struct(fields), Value::Map(members)) => {
                for Member { key, node, .. } in members.iter() {
                    let field = each(fields).find(|(name, _)| name.eq_ignore_ascii_case(key));
                    if let Some((_, shape)) = field.filter(|(_, it)| !it.accepts_scalar(node)) {
                        shape.check(node, &below(key), faults);
                    }
                }
            }
            (Self::Typed(decoder), _) => typed::check(*decoder, node, path, faults),
            _ => faults.push(mismatch(node, path, self.describe())),
        }
    }

    /// Gives each field its declared case, so that readers of the value find what OLM finds.
    pub fn respell(&self, value: &mut Json) {
        match (self, value) {
            (Self::List(it), Json::Array(all)) => all.iter_mut().for_each(|item| it.respell(item)),
            (Self::Struct(fields), Json::Object(members)) => {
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
            (Self::Version, meaning) => meaning == Meaning::Text && parse_version(text).is_some(),
            (Self::Release, Meaning::Text) => text.is_empty() || Prerelease::new(text).is_ok(),
            (_, Meaning::Null)
            | (Self::Text | Self::IntOrText, Meaning::Text)
            | (Self::Bool, Meaning::Bool(_)) => true,
            (Self::Int32 | Self::IntOrText, Meaning::Integer(it)) => i32::try_from(it).is_ok(),
            (Self::Int32 | Self::IntOrText, Meaning::Float(it)) => f64::from(it as i32) == it,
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
            Self::Map(_) | Self::Struct(_) | Self::Typed(_) => "a map",
        }
    }
}

fn each(fields: &'static [(&str, Shape)]) -> impl Iterator<Item = (&'static str, &'static Shape)> {
    fields.iter().flat_map(|(names, shape)| names.split(' ').map(move |name| (name, shape)))
}
