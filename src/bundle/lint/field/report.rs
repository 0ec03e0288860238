//! Reports a fault at a field.
//!
//! Each fault has two messages: the usual one, and one without values for a document that may be a
//! Secret. Messages are formatted only for the faults that are kept.

use std::fmt::Display;

use super::{Fault, Field, MAX_STRUCT_FIELDS};
use crate::bundle::Code;
use crate::k8s::is_plain_name;
use crate::yaml::Expected;

impl Field<'_> {
    /// Reports at the value. In a Secret, the message is replaced by one that only names the field.
    pub fn report(self, message: impl Display) {
        self.report_at(self.value_at(), message);
    }

    /// Like [`Self::report`], but at the key.
    pub fn report_key(self, message: impl Display) {
        self.report_at(self.key_at, message);
    }

    pub fn report_at(self, at: usize, message: impl Display) {
        self.add_fault(at, message, format_args!("{} is not as it should be", self.safe_name()));
    }

    /// For a message that quotes no value, and so can be shown for a Secret too.
    pub fn report_without_values(self, message: impl Display) {
        self.add_fault(self.value_at(), &message, &message);
    }

    /// Reports that the value is not `description`, such as "a path that starts with '.'".
    pub fn must_be(self, description: &str) {
        self.report_expected(Expected::Other(description));
    }

    /// Like [`Self::must_be`], with advice on quotes where that helps.
    pub fn report_expected(self, expected: Expected<'_>) {
        let Some(node) = self.node else { return };
        let found = node.type_name();
        let hint = node.quoting_hint(expected);
        self.add_fault(
            self.value_at(),
            format_args!("{self} is {}", node.instead_of(expected)),
            format_args!("{} is {found}, but must be {expected}{hint}", self.safe_name()),
        );
    }

    pub fn report_not_base64(self) {
        self.add_fault(
            self.key_at,
            format_args!("the value of {self} is not base64"),
            format_args!("the value of {} is not base64", self.safe_name()),
        );
    }

    /// Reports the unknown key at the offset `at`.
    pub fn report_unknown_field(self, at: usize, message: impl Display) {
        self.add_unknown_field(at, message, "OLM drops this unknown field");
    }

    /// The message is the field's name followed by `predicate`.
    pub(super) fn report_that(self, predicate: &str) {
        self.add_fault(
            self.value_at(),
            format_args!("{self} {predicate}"),
            format_args!("{} {predicate}", self.safe_name()),
        );
    }

    pub(super) fn add_unknown_field(
        self,
        at: usize,
        message: impl Display,
        without_values: impl Display,
    ) {
        if !self.faults.add_to_missing_sibling(at, &message) {
            self.with_code(Code::UnknownField).add_fault(at, message, without_values);
        }
    }

    pub(super) fn add_fault(self, at: usize, message: impl Display, without_values: impl Display) {
        let missing_key = if !self.is_set() && at == self.key_at { self.key } else { "" };
        if !self.faults.has_room_for(self.code, at, missing_key) {
            return;
        }
        let mut siblings = Vec::new();
        if !self.is_set()
            && let Some(parent) = self.parent
        {
            siblings
                .extend(parent.members().iter().take(MAX_STRUCT_FIELDS).map(|member| member.at));
        }
        self.faults.push(Fault {
            code: self.code,
            at,
            message: message.to_string(),
            without_values: without_values.to_string(),
            remedy: self.remedy,
            missing_key: missing_key.into(),
            siblings,
        });
    }

    /// The offset of the value if that is a scalar, and otherwise of the key.
    fn value_at(self) -> usize {
        match self.node {
            Some(node) if node.is_scalar() => node.at,
            _ => self.key_at,
        }
    }

    /// The field's name for a document that may be a Secret. A typo can turn a value into a key.
    /// Such a key has no value of its own, or has characters that no real key has.
    pub(super) fn safe_name(self) -> String {
        if self.is_known_key || (self.is_set() && is_plain_name(self.key)) {
            self.to_string()
        } else {
            "this field".into()
        }
    }
}
