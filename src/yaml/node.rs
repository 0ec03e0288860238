//! A tree of values that remembers where each value stands and how it was written.

use std::borrow::Cow;
use std::rc::Rc;

use super::scalar::ScalarType;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    /// The byte offset of the value in the document's text.
    pub at: usize,
    pub value: Value<'a>,
}

/// Lists and maps are shared, so that an alias costs no copy.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Scalar(ScalarType, Cow<'a, str>),
    List(Rc<[Node<'a>]>),
    Map(Rc<[Member<'a>]>),
}

/// One key of a map, with its value.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    /// The key as JSON has it, so the YAML key `on` is `true` here.
    pub key: Cow<'a, str>,
    /// The byte offset of the key in the document's text.
    pub at: usize,
    pub node: Node<'a>,
}

impl<'a> Node<'a> {
    /// Finds the value under exactly this key.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let member = self.members().iter().find(|member| member.key == key)?;
        Some(&member.node)
    }

    /// Follows a path of exact keys.
    pub fn find(&self, path: &[&str]) -> Option<&Self> {
        let mut node = self;
        for key in path {
            node = node.get(key)?;
        }
        Some(node)
    }

    /// Follows a path of keys as Go finds the fields of a struct, in any letter case.
    pub fn field(&self, path: &[&str]) -> Option<&Self> {
        let mut node = self;
        for key in path {
            node = &node.member_in_any_case(key)?.node;
        }
        Some(node)
    }

    /// Finds the member with exactly this key, or else the first with it in another letter case.
    pub fn member_in_any_case(&self, key: &str) -> Option<&Member<'a>> {
        let members = self.members();
        let exact = members.iter().find(|member| member.key == key);
        exact.or_else(|| members.iter().find(|member| member.key.eq_ignore_ascii_case(key)))
    }

    pub fn as_map(&self) -> Option<&[Member<'a>]> {
        match &self.value {
            Value::Map(members) => Some(members),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// Anything but a map has no members.
    pub fn members(&self) -> &[Member<'a>] {
        self.as_map().unwrap_or(&[])
    }

    /// Anything but a list has no items.
    pub fn items(&self) -> &[Self] {
        self.as_list().unwrap_or(&[])
    }

    /// Gives the value if OLM takes it for a string.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(ScalarType::Text, text) => Some(text),
            _ => None,
        }
    }

    /// Gives any scalar as it was written, so that `4.10` stays `4.10`. Null is the empty string.
    pub fn as_written(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(ScalarType::Null, _) => Some(""),
            Value::Scalar(_, text) => Some(text),
            Value::List(_) | Value::Map(_) => None,
        }
    }

    pub fn boolean(&self) -> Option<bool> {
        match self.value {
            Value::Scalar(ScalarType::Bool(boolean), _) => Some(boolean),
            _ => None,
        }
    }

    /// `1.0` is an integer too, because Go writes a whole float to JSON without a point.
    pub fn integer(&self) -> Option<i64> {
        match self.value {
            Value::Scalar(ScalarType::Integer(integer), _) => Some(integer),
            Value::Scalar(ScalarType::Float(float), _) => {
                let whole = float as i64;
                (whole as f64 == float).then_some(whole)
            }
            _ => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self.value {
            Value::Scalar(ScalarType::Integer(integer), _) => Some(integer as f64),
            Value::Scalar(ScalarType::Unsigned(integer), _) => Some(integer as f64),
            Value::Scalar(ScalarType::Float(float), _) => Some(float),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(ScalarType::Null, _))
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.value, Value::Scalar(..))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// Makes a copy that does not borrow from the document's text.
    pub(super) fn to_static(&self) -> Node<'static> {
        let value = match &self.value {
            Value::Scalar(scalar_type, text) => {
                Value::Scalar(*scalar_type, text.to_string().into())
            }
            Value::List(items) => Value::List(items.iter().map(Node::to_static).collect()),
            Value::Map(members) => Value::Map(members.iter().map(Member::to_static).collect()),
        };
        Node { at: self.at, value }
    }
}

impl Member<'_> {
    fn to_static(&self) -> Member<'static> {
        Member { key: self.key.to_string().into(), at: self.at, node: self.node.to_static() }
    }
}
