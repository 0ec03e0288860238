//! A place in a manifest, and the ways in which a rule objects to it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display};
use std::hash::Hash;
use std::ops::RangeInclusive;

use crate::bundle::code::{Code, Severity};
use crate::k8s::is_plain_name;
use crate::names::Rule;
use crate::text::closest;
use crate::yaml::{Node, ScalarType, Value};

/// Of one code in one document. More than a page of the same helps nobody.
pub const MAX_FAULTS: usize = 25;
/// No struct of Kubernetes has more fields.
const MAX_SIBLINGS: usize = 64;

/// A finding that has only an offset, since a line and a column take time to work out.
pub struct Fault {
    pub code: Code,
    pub at: usize,
    pub message: String,
    /// The message for a document that may be a Secret.
    pub without_values: String,
    pub remedy: Option<&'static str>,
    /// Several fields that are missing from one map all have that map's offset.
    missing: String,
    /// Where the keys of the map that lacks it stand.
    beside: Vec<usize>,
}

impl Fault {
    pub fn at_the_top(code: Code, message: &str) -> Self {
        Self {
            code,
            at: 0,
            message: message.into(),
            without_values: message.into(),
            remedy: None,
            missing: String::new(),
            beside: Vec::new(),
        }
    }
}

#[derive(Default)]
pub struct Faults(RefCell<Vec<Fault>>);

impl Faults {
    pub fn into_vec(self) -> Vec<Fault> {
        self.0.into_inner()
    }
}

/// It reads as Go does: a name matches in any case, and what is absent or null has its zero value.
/// To read a value as a type that it does not have is itself a fault.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// Its own, or for an item its list's.
    pub key: &'a str,
    /// Whether a rule asked for that key, which otherwise is the document's own text.
    is_known_key: bool,
    node: Option<&'a Node<'a>>,
    /// The map that has it or lacks it.
    parent: Option<&'a Node<'a>>,
    /// Where its key stands, or else that of the nearest field above it.
    key_at: usize,
    code: Code,
    remedy: Option<&'static str>,
    /// Whether OLM gets past a number or a boolean where a string belongs.
    is_lenient: bool,
    faults: &'a Faults,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node<'a>, code: Code, faults: &'a Faults) -> Self {
        let (key, key_at) = ("the document", node.at);
        Self {
            key,
            is_known_key: true,
            node: Some(node),
            parent: None,
            key_at,
            code,
            remedy: None,
            is_lenient: false,
            faults,
        }
    }

    /// Faults here and below get this code.
    pub fn coded(self, code: Code) -> Self {
        Self { code, remedy: None, ..self }
    }

    pub fn lenient(self, is_lenient: bool) -> Self {
        Self { is_lenient, ..self }
    }

    pub fn remedied(self, remedy: &'static str) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub fn get(self, key: &'a str) -> Self {
        let members =
            self.expect("a map", |it| matches!(it.value, Value::Map(_)).then(|| it.members()));
        let mut members = members.unwrap_or_default().iter();
        let exact = members.clone().find(|it| it.key == key);
        let found = exact.or_else(|| members.find(|it| it.key.eq_ignore_ascii_case(key)));
        Self { is_known_key: true, ..self.child(key, found.map(|it| (it.at, &it.node))) }
    }

    /// Keys and positions in lists, with `/` between them.
    pub fn path(self, path: &'a str) -> Self {
        path.split('/').fold(self, |field, step| match step.parse() {
            Ok(index) => field.items().nth(index).unwrap_or(field.child(field.key, None)),
            Err(_) => field.get(step),
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let items =
            self.expect("a list", |it| matches!(it.value, Value::List(_)).then(|| it.items()));
        items.unwrap_or_default().iter().map(move |it| self.child(self.key, Some((it.at, it))))
    }

    pub fn members(self) -> impl Iterator<Item = Self> + Clone {
        let members =
            self.expect("a map", |it| matches!(it.value, Value::Map(_)).then(|| it.members()));
        members.unwrap_or_default().iter().map(move |member| Self {
            is_known_key: false,
            ..self.child(&member.key, Some((member.at, &member.node)))
        })
    }

    /// Stands for an entry that this list lacks.
    pub fn get_absent(self, name: &'a str) -> Self {
        self.child(name, None)
    }

    fn child(self, key: &'a str, found: Option<(usize, &'a Node<'a>)>) -> Self {
        let (key_at, node) = found.map_or((self.key_at, None), |(at, node)| (at, Some(node)));
        Self { key, node: node.filter(|it| !it.is_null()), parent: self.node, key_at, ..self }
    }

    pub fn node(self) -> Option<&'a Node<'a>> {
        self.node
    }

    pub fn is_set(self) -> bool {
        self.node.is_some()
    }

    /// Whether it is more than an empty string, list or map.
    pub fn is_filled(self) -> bool {
        self.node.is_some_and(|it| {
            it.as_written()
                .map_or(!it.items().is_empty() || !it.members().is_empty(), |it| !it.is_empty())
        })
    }

    pub fn text(self) -> &'a str {
        let typed = self.node.and_then(Node::as_written).filter(|_| self.is_lenient);
        let field = if typed.is_some() { self.coded(Code::UnquotedValue) } else { self };
        field.expect("a string", Node::text).or(typed).unwrap_or_default()
    }

    pub fn boolean(self) -> Option<bool> {
        self.expect("true or false", |it| match it.value {
            Value::Scalar(ScalarType::Bool(boolean), _) => Some(boolean),
            _ => None,
        })
    }

    pub fn is_true(self) -> bool {
        self.boolean() == Some(true)
    }

    pub fn integer(self) -> Option<i64> {
        self.expect("a whole number", Node::integer)
    }

    pub fn expect<T>(
        self,
        wanted: &str,
        read: impl FnOnce(&'a Node<'a>) -> Option<T>,
    ) -> Option<T> {
        let value = read(self.node?);
        if value.is_none() {
            self.must_be(wanted);
        }
        value
    }

    /// Objects if it is absent or empty.
    pub fn required(self) -> Self {
        // What is no map has been objected to already.
        if self.is_filled()
            || !self.is_set() && self.parent.is_some_and(|it| it.as_written().is_some())
        {
            return self;
        }
        let beside = self.parent.iter().flat_map(|it| it.members()).filter(|it| it.key != self.key);
        match beside.into_iter().find(|it| closest(&it.key, [self.key]).is_some()) {
            Some(slip) if !self.is_set() => self.add_fault(
                slip.at,
                format_args!("{self} is missing, and `{:.60}` may be a slip for it", slip.key),
                format_args!("{} is missing, and this may be a slip for it", self.safe_name()),
            ),
            _ if self.is_set() => self.report_that("is empty"),
            _ => self.report_that("is missing"),
        }
        self
    }

    /// Like the next two, it passes a field that is not set.
    pub fn one_of(self, words: &[&str]) -> Self {
        if !self.text().is_empty() && !words.contains(&self.text()) {
            self.must_be(&crate::text::alternatives(words));
        }
        self
    }

    pub fn follows(self, rule: Rule) -> Self {
        if !self.text().is_empty() && !(rule.holds)(self.text()) {
            self.must_be(rule.words);
        }
        self
    }

    pub fn within(self, range: RangeInclusive<i64>) -> Self {
        match (self.integer().filter(|it| !range.contains(it)), range.into_inner()) {
            (None, _) => {}
            (_, (least, i64::MAX)) => self.must_be(&format!("at least {least}")),
            (_, (least, most)) => self.must_be(&format!("from {least} to {most}")),
        }
        self
    }

    pub fn key_follows(self, rule: Rule) {
        if !(rule.holds)(self.key) {
            self.add_fault(
                self.key_at,
                format_args!("the key {self} must be {}", rule.words),
                format_args!("this key must be {}", rule.words),
            );
        }
    }

    /// Objects if it has more than one of these fields, or none where it `needs_one`.
    pub fn has_one_of(self, keys: &[&'a str], needs_one: bool) {
        let set = Vec::from_iter(keys.iter().copied().filter(|key| self.get(key).is_set()));
        match set[..] {
            [] if needs_one && self.is_set() => {
                self.report(format_args!("{self} needs {}", crate::text::alternatives(keys)));
            }
            [first, second, ..] => {
                self.get(second)
                    .report_key(format_args!("{self} has both `{first}` and `{second}`"));
            }
            _ => {}
        }
    }

    pub fn must_be(self, wanted: &str) {
        let Some(node) = self.node else { return };
        let (name, found, hint) =
            (self.safe_name(), node.type_name(), node.quoting_hint(expected(wanted)));
        self.add_fault(
            self.spot(),
            format_args!("{self} is {}", node.instead_of(expected(wanted))),
            format_args!("{name} is {found}, but must be {wanted}{hint}"),
        );
    }

    /// Its value if that is a scalar, and otherwise its key.
    fn spot(self) -> usize {
        let scalar = self.node.filter(|node| node.as_written().is_some());
        scalar.map_or(self.key_at, |node| node.at)
    }

    /// Its name where it may be in a Secret. A value can slip into the place of a key, which then
    /// has no value of its own, or has characters that no key has.
    fn safe_name(self) -> String {
        if self.is_known_key || (self.is_set() && is_plain_name(self.key)) {
            return self.to_string();
        }
        "this field".into()
    }

    /// In a Secret, the message is replaced by one that only names the field.
    pub fn report(self, message: impl Display) {
        self.report_at(self.spot(), message);
    }

    /// For a message that quotes no value, and so is shown in a Secret too.
    pub fn report_without_values(self, message: impl Display) {
        self.add_fault(self.spot(), &message, &message);
    }

    /// Reports the field's name and `predicate`.
    fn report_that(self, predicate: &'static str) {
        let name = self.safe_name();
        self.add_fault(
            self.spot(),
            format_args!("{self} {predicate}"),
            format_args!("{name} {predicate}"),
        );
    }

    pub fn report_not_base64(self) {
        let message = |name: &dyn Display| format!("the value of {name} is not base64");
        self.add_fault(self.key_at, message(&self), message(&self.safe_name()));
    }

    pub fn report_key(self, message: impl Display) {
        self.report_at(self.key_at, message);
    }

    /// Beside a field that is missing, an unknown one is part of the same mistake.
    pub fn report_unknown(self, at: usize, message: impl Display) {
        self.add_unknown(at, message, "OLM drops this unknown field");
    }

    fn add_unknown(self, at: usize, message: impl Display, without_values: impl Display) {
        let mut faults = self.faults.0.borrow_mut();
        let is_grave = |it: &&mut Fault| it.code.severity() == Severity::Error;
        match faults.iter_mut().filter(is_grave).find(|it| it.beside.contains(&at)) {
            Some(fault) if fault.at != at => fault.message += &format!("; {message}"),
            _ => {
                drop(faults);
                self.coded(Code::UnknownField).add_fault(at, message, without_values);
            }
        }
    }

    /// Objects to each key that is not among `known`, but near one.
    pub fn slips(self, known: impl Iterator<Item = &'static str> + Clone) {
        self.members().take(MAX_SIBLINGS).for_each(|it| it.slip_for(known.clone()));
    }

    pub fn slip_for(self, known: impl Iterator<Item = &'static str> + Clone) {
        let is_known = known.clone().any(|it| it.eq_ignore_ascii_case(self.key));
        if let Some(meant) = (!is_known).then(|| closest(self.key, known)).flatten() {
            self.add_unknown(
                self.key_at,
                format_args!("OLM drops the unknown field {self}; did you mean `{meant}`?"),
                format_args!("OLM drops this unknown field; did you mean `{meant}`?"),
            );
        }
    }

    pub fn report_at(self, at: usize, message: impl Display) {
        self.add_fault(at, message, format_args!("{} is not as it should be", self.safe_name()));
    }

    /// The first word on a spot is the only one, so that one mistake gives one finding.
    fn add_fault(self, at: usize, message: impl Display, without_values: impl Display) {
        let Self { code, remedy, .. } = self;
        let missing = if self.is_set() || at != self.key_at { "" } else { self.key };
        let mut faults = self.faults.0.borrow_mut();
        let is_said =
            faults.iter().any(|it| it.at == at && (it.missing == missing || it.missing.is_empty()));
        if !is_said && faults.iter().filter(|it| it.code == code).count() < MAX_FAULTS {
            let (message, missing) = (message.to_string(), missing.into());
            let siblings = self.parent.filter(|_| !self.is_set()).map_or(&[][..], Node::members);
            let beside = siblings.iter().take(MAX_SIBLINGS).map(|it| it.at).collect();
            let without_values = without_values.to_string();
            faults.push(Fault { code, at, message, without_values, remedy, missing, beside });
        }
    }
}

impl Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parent.is_some_and(|it| !it.items().is_empty()) {
            true => write!(f, "this entry of `{:.60}`", self.key),
            false => write!(f, "`{:.60}`", self.key),
        }
    }
}

/// Objects to each of `fields` whose text an earlier one has.
pub fn unique<'a>(fields: impl Iterator<Item = Field<'a>>, noun: &str) {
    for field in repeated(fields.filter(|it| it.is_filled()), |it| it.text()) {
        field.report(format_args!("two {noun} have the {} \"{:.60}\"", field.key, field.text()));
    }
}

pub fn repeated<'a, K: Eq + Hash>(
    fields: impl Iterator<Item = Field<'a>>,
    identity: impl Fn(Field<'a>) -> K,
) -> impl Iterator<Item = Field<'a>> {
    let mut seen = HashSet::new();
    fields.filter(move |field| !seen.insert(identity(*field)))
}

fn expected(wanted: &str) -> crate::yaml::Expected<'_> {
    use crate::yaml::Expected;
    match wanted {
        "a string" => Expected::String,
        "true or false" => Expected::Bool,
        "a whole number" => Expected::Integer,
        "a number" => Expected::Number,
        _ => {
            wanted.strip_prefix("a number or ").map_or(Expected::Other(wanted), Expected::NumberOr)
        }
    }
}
