//! A parsed document that remembers where each value stands and how it was typed.

use std::borrow::Cow;
use std::rc::Rc;

use super::scalar::ScalarType;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The offset in the document's text.
    pub at: usize,
    pub value: Value<'a>,
}

/// Collections are shared, so that an alias costs no copy.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Scalar(ScalarType, Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[Member<'a>]>),
}

#[derive(Clone, Debug)]
pub struct Member<'a> {
    /// As JSON has it: `on` is `true`.
    pub key: Cow<'a, str>,
    pub at: usize,
    pub node: Node<'a>,
}

/// Gives a member's other name, if it is to have one, and its offset. `None` drops it.
pub type Rekey<'f> = dyn FnMut(&Member<'_>) -> Option<(Option<&'static str>, usize)> + 'f;

impl<'a> Node<'a> {
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|member| member.key == key).map(|member| &member.node)
    }

    pub fn find(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    /// [`Self::find`] as Go finds the fields of a struct: in any case.
    pub fn field(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| {
            let in_any_case = || node.members().iter().find(|it| it.key.eq_ignore_ascii_case(key));
            node.get(key).or_else(|| Some(&in_any_case()?.node))
        })
    }

    pub fn members(&self) -> &[Member<'a>] {
        if let Value::Map(members) = &self.value { members } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// The value, if OLM takes it for a string.
    pub fn text(&self) -> Option<&str> {
        if let Value::Scalar(ScalarType::Text, text) = &self.value { Some(text) } else { None }
    }

    /// Any scalar as it was typed, so that `4.10` stays `4.10`. Null is the empty string.
    pub fn as_written(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(ScalarType::Null, _) => Some(""),
            Value::Scalar(_, text) => Some(text),
            Value::List(_) | Value::Map(_) => None,
        }
    }

    /// Go's JSON has no point in a whole float, so `1.0` is one too.
    pub fn integer(&self) -> Option<i64> {
        match self.value {
            Value::Scalar(ScalarType::Integer(it), _) => Some(it),
            Value::Scalar(ScalarType::Float(it), _) => {
                Some(it as i64).filter(|whole| *whole as f64 == it)
            }
            _ => None,
        }
    }

    /// `the number 1, but must be a string; put it in quotes`.
    pub fn instead_of(&self, wanted: &str) -> String {
        format!("{}, but must be {wanted}{}", self.describe(), self.hint_to_make_it(wanted))
    }

    /// What would make it `wanted`, to follow a sentence. It may be empty.
    pub fn hint_to_make_it(&self, wanted: &str) -> &'static str {
        match self.text() {
            None if wanted == "a string" && self.as_written().is_some() => "; put it in quotes",
            Some("true" | "false") if wanted == "true or false" => "; remove the quotes",
            Some(text) if wanted.contains("number") && text.parse::<u64>().is_ok() => {
                "; remove the quotes"
            }
            _ => "",
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(ScalarType::Null, _))
    }

    /// A copy with other keys.
    pub fn rekeyed(&self, rekey: &mut Rekey<'_>) -> Self {
        let value = match &self.value {
            Value::List(all) => Value::List(all.iter().map(|it| it.rekeyed(rekey)).collect()),
            Value::Map(all) => {
                let kept = all.iter().filter_map(|member| {
                    let (name, at) = rekey(member)?;
                    let key = name.map_or_else(|| member.key.clone(), Into::into);
                    Some(Member { key, at, node: member.node.rekeyed(rekey) })
                });
                Value::Map(kept.collect())
            }
            scalar => scalar.clone(),
        };
        Self { at: self.at, value }
    }

    /// A copy that outlives the text.
    pub(super) fn detached(&self) -> Node<'static> {
        let detach = |member: &Member<'_>| Member {
            key: member.key.to_string().into(),
            at: member.at,
            node: member.node.detached(),
        };
        let value = match &self.value {
            Value::Scalar(meaning, text) => Value::Scalar(*meaning, text.to_string().into()),
            Value::List(items) => Value::List(items.iter().map(Node::detached).collect()),
            Value::Map(members) => Value::Map(members.iter().map(detach).collect()),
        };
        Node { at: self.at, value }
    }

    /// What it is, for a message: `a list`, `the number 4.10`.
    pub fn describe(&self) -> String {
        match &self.value {
            Value::List(_) | Value::Map(_) | Value::Scalar(ScalarType::Null, _) => {
                self.type_name().into()
            }
            Value::Scalar(ScalarType::Text, text) => format!("the string \"{text:.60}\""),
            Value::Scalar(ScalarType::Bool(_), text) => format!("the boolean {text}"),
            Value::Scalar(_, text) => format!("the number {text:.60}"),
        }
    }

    /// The same without the value: `a number`.
    pub fn type_name(&self) -> &'static str {
        match &self.value {
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            Value::Scalar(ScalarType::Null, _) => "empty",
            Value::Scalar(ScalarType::Text, _) => "a string",
            Value::Scalar(ScalarType::Bool(_), _) => "a boolean",
            Value::Scalar(..) => "a number",
        }
    }
}

/// How much of a document to keep. All of it is checked either way.
#[derive(Clone, Copy)]
pub enum Detail {
    /// Enough to name an object. Collections below the second level come back empty.
    Outline,
    /// Under a key that this refuses, the value may come back empty.
    Wanted(fn(&str) -> bool),
    /// Where this takes a key and the depth of its map, a text may come back as its first line.
    Abridged(fn(&str, usize) -> bool),
    Whole,
}

impl Detail {
    pub(super) const OUTLINE_LEVELS: usize = 2;

    pub(super) fn levels(self) -> usize {
        if matches!(self, Self::Outline) { Self::OUTLINE_LEVELS } else { usize::MAX }
    }

    pub(super) fn wants(self, key: &str) -> bool {
        !matches!(self, Self::Wanted(wanted) if !wanted(key))
    }

    pub(super) fn abridges(self, key: &str, depth: usize) -> bool {
        matches!(self, Self::Abridged(abridges) if abridges(key, depth))
    }
}

#[derive(Debug)]
pub struct Parsed<'a> {
    pub root: Node<'a>,
    /// Keys that their map has already, with their offsets.
    pub duplicates: Vec<(String, usize)>,
    /// The offset of an infinity or a NaN, which JSON cannot hold and OLM so refuses.
    pub not_finite: Option<usize>,
    /// Whether Go might give another value than we do.
    pub in_doubt: bool,
    /// How many were kept, and what aliases add.
    pub values: usize,
    /// What [`Detail::Abridged`] left out would take so many bytes in JSON.
    pub abridged_bytes: usize,
}

/// A message quotes nothing from the text, which may hold a password.
#[derive(Debug, PartialEq, Eq)]
pub enum ParseError {
    Syntax { at: usize, message: String },
    Limit { at: usize, message: String },
}

pub(super) fn syntax(at: usize, message: impl Into<String>) -> ParseError {
    ParseError::Syntax { at, message: message.into() }
}
