//! A cursor into a manifest, through which the rules read values and report faults.
//!
//! ```text
//! port.get("containerPort").required().within(1..=65535);
//! ```
//!
//! This file moves the cursor and reads values. `checks` has the common rules, such as `required`,
//! and `report` words the faults.

mod checks;
mod faults;
mod report;

use std::fmt::{self, Display};

pub use self::checks::{check_unique, check_unique_items, duplicates};
pub use self::faults::{Fault, Faults, MAX_FAULTS};
use crate::bundle::Code;
use crate::k8s::{Schema, Struct};
use crate::yaml::{Expected, Member, Node};

/// No struct of Kubernetes has more fields than this.
pub const MAX_STRUCT_FIELDS: usize = 64;

/// One field of a manifest, which may be missing.
///
/// It reads as Go does: a name matches in any letter case, and a missing or null field has its zero
/// value. Reading a value as a type that it does not have reports a fault.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The field's key. An item of a list has the list's key.
    pub key: &'a str,
    /// False if the key is the document's own text, and not one that a rule asked for.
    is_known_key: bool,
    /// `None` if the field is missing or null.
    node: Option<&'a Node<'a>>,
    parent: Option<&'a Node<'a>>,
    /// The offset of the key. A missing field has that of the nearest field above it.
    key_at: usize,
    code: Code,
    remedy: Option<&'static str>,
    /// Whether OLM accepts a number or a boolean here in place of a string.
    is_lenient: bool,
    is_case_sensitive: bool,
    faults: &'a Faults,
}

/// Settings, which the fields below this one inherit.
impl<'a> Field<'a> {
    pub fn root(node: &'a Node<'a>, code: Code, faults: &'a Faults) -> Self {
        Self {
            key: "the document",
            is_known_key: true,
            node: Some(node),
            parent: None,
            key_at: node.at,
            code,
            remedy: None,
            is_lenient: false,
            is_case_sensitive: false,
            faults,
        }
    }

    /// Sets the code for faults, and with it the code's own remedy.
    pub fn with_code(self, code: Code) -> Self {
        Self { code, remedy: None, ..self }
    }

    pub fn with_remedy(self, remedy: &'static str) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// Makes an unquoted number or boolean in place of a string only a warning.
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    /// Reads as the API server does, for what OLM passes on without decoding it. This undoes
    /// [`Self::lenient`], and a name matches only in its own letter case.
    pub fn strict(self) -> Self {
        Self { is_lenient: false, is_case_sensitive: true, ..self }
    }
}

/// Moving to the fields below this one.
impl<'a> Field<'a> {
    pub fn get(self, key: &'a str) -> Self {
        let map = self.read(Expected::Map, |node| node.is_map().then_some(node));
        let member = map.and_then(|map| map.member_in_any_case(key));
        let child = match member.filter(|member| self.accepts_spelling(&member.key, key)) {
            Some(member) => self.child(key, member.at, &member.node),
            None => self.missing_child(key),
        };
        Self { is_known_key: true, ..child }
    }

    /// Follows keys and positions in lists, which have `/` between them.
    pub fn path(self, path: &'a str) -> Self {
        let mut field = self;
        for step in path.split('/') {
            field = match step.parse() {
                Ok(index) => field.items().nth(index).unwrap_or(field.missing_child(field.key)),
                Err(_) => field.get(step),
            };
        }
        field
    }

    /// Those of `keys` that are set.
    pub fn get_each(self, keys: &[&'a str]) -> impl Iterator<Item = Self> {
        keys.iter().map(move |key| self.get(key)).filter(|field| field.is_set())
    }

    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let items = self.read(Expected::List, Node::as_list).unwrap_or_default();
        items.iter().map(move |item| self.child(self.key, item.at, item))
    }

    pub fn members(self) -> impl Iterator<Item = Self> + Clone {
        let members = self.read(Expected::Map, Node::as_map).unwrap_or_default();
        members.iter().map(move |Member { key, at, node }| Self {
            is_known_key: false,
            ..self.child(key, *at, node)
        })
    }

    /// This member of a map as one of a struct's `fields`, with that field's name and type.
    pub fn as_field_of(self, fields: &Struct) -> Option<(Self, &Schema)> {
        let field =
            fields.field(self.key).filter(|field| self.accepts_spelling(self.key, field.name))?;
        Some((Self { key: field.name, is_known_key: true, ..self }, &field.schema))
    }

    /// `written` is `name` in some letter case.
    fn accepts_spelling(self, written: &str, name: &str) -> bool {
        !self.is_case_sensitive || written == name
    }

    /// Stands for an entry that this list or map lacks.
    pub fn missing_child(self, key: &'a str) -> Self {
        Self { key, node: None, parent: self.node, ..self }
    }

    fn child(self, key: &'a str, key_at: usize, node: &'a Node<'a>) -> Self {
        let node = if node.is_null() { None } else { Some(node) };
        Self { key, key_at, node, parent: self.node, ..self }
    }
}

/// Looking at the value. These report nothing.
impl<'a> Field<'a> {
    pub fn node(self) -> Option<&'a Node<'a>> {
        self.node
    }

    pub fn is_set(self) -> bool {
        self.node.is_some()
    }

    /// Whether it is set to more than an empty string, list or map.
    pub fn has_content(self) -> bool {
        let Some(node) = self.node else { return false };
        match node.as_written() {
            Some(scalar) => !scalar.is_empty(),
            None => !node.items().is_empty() || !node.members().is_empty(),
        }
    }

    /// Whether it is a map or a list with more than `count` entries.
    pub fn has_more_than(self, count: usize) -> bool {
        self.node.is_some_and(|node| node.items().len() + node.members().len() > count)
    }

    pub fn is_scalar(self) -> bool {
        self.node.is_some_and(Node::is_scalar)
    }

    /// The text of a scalar of any type.
    pub fn as_written(self) -> Option<&'a str> {
        self.node?.as_written()
    }

    /// The value if it is a string. This is for a field that may also be a number.
    pub fn if_string(self) -> Option<&'a str> {
        self.node?.text()
    }
}

/// Reading the value. Each of these reports a value of another type.
impl<'a> Field<'a> {
    pub fn text(self) -> &'a str {
        if self.is_lenient
            && let Some(scalar) = self.as_written()
        {
            self.with_code(Code::UnquotedValue).read(Expected::String, Node::text);
            return scalar;
        }
        self.read(Expected::String, Node::text).unwrap_or_default()
    }

    pub fn boolean(self) -> Option<bool> {
        self.read(Expected::Bool, Node::boolean)
    }

    pub fn is_true(self) -> bool {
        self.boolean() == Some(true)
    }

    pub fn integer(self) -> Option<i64> {
        self.read(Expected::Integer, Node::integer)
    }

    pub fn expect_string(self) {
        self.text();
    }

    pub fn expect_boolean(self) {
        self.boolean();
    }

    pub fn expect_integer(self) {
        self.integer();
    }

    pub fn expect_number(self) {
        self.read(Expected::Number, Node::number);
    }

    fn read<T>(
        self,
        expected: Expected<'_>,
        convert: impl FnOnce(&'a Node<'a>) -> Option<T>,
    ) -> Option<T> {
        let value = convert(self.node?);
        if value.is_none() {
            self.report_expected(expected);
        }
        value
    }
}

/// The field's name, for a message.
impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.parent.is_some_and(|parent| !parent.items().is_empty()) {
            f.write_str("this entry of ")?;
        }
        write!(f, "`{:.60}`", self.key)
    }
}
