//! The rules that many fields share. Apart from `required`, they accept a field that is not set.

use std::collections::HashSet;
use std::hash::Hash;
use std::ops::RangeInclusive;

use super::Field;
use crate::k8s::Struct;
use crate::names::Rule;
use crate::text::{alternatives, closest};
use crate::yaml::{Member, Node};

impl<'a> Field<'a> {
    /// Reports a field that is missing or empty.
    pub fn required(self) -> Self {
        if self.has_content() {
            return self;
        }
        if self.is_set() {
            self.report_that("is empty");
        } else if let Some(typo) = self.misspelled_sibling() {
            self.add_fault(
                typo.at,
                format_args!("{self} is missing, and `{:.60}` may be a slip for it", typo.key),
                format_args!("{} is missing, and this may be a slip for it", self.safe_name()),
            );
        } else if !self.parent.is_some_and(Node::is_scalar) {
            // A scalar in place of the parent has a fault of its own.
            self.report_that("is missing");
        }
        self
    }

    /// Reports a field that is missing, but accepts an empty one.
    pub fn required_even_if_empty(self) -> Self {
        if self.is_set() { self } else { self.required() }
    }

    /// For a field that may be left out, but in which Go tells an empty value from a missing one.
    pub fn not_empty(self) -> Self {
        if self.is_set() { self.required() } else { self }
    }

    /// Reports a field that is set. `owner` finishes "is only for".
    pub fn only_for(self, owner: &str) {
        if self.is_set() {
            self.report_key(format_args!("{self} is only for {owner}"));
        }
    }

    fn misspelled_sibling(self) -> Option<&'a Member<'a>> {
        let mut siblings = self.parent?.members().iter();
        siblings.find(|member| member.key != self.key && closest(&member.key, [self.key]).is_some())
    }

    pub fn one_of(self, allowed: &[&str]) -> Self {
        let text = self.text();
        if !text.is_empty() && !allowed.contains(&text) {
            self.must_be(&alternatives(allowed));
        }
        self
    }

    pub fn follows(self, rule: Rule) -> Self {
        let text = self.text();
        if !text.is_empty() && !(rule.holds)(text) {
            self.must_be(rule.words);
        }
        self
    }

    /// For a list of names, none of which may be empty.
    pub fn items_follow(self, rule: Rule) -> Self {
        for item in self.items() {
            item.required().follows(rule);
        }
        self
    }

    pub fn has_at_most(self, count: usize) -> Self {
        if self.has_more_than(count) {
            self.report(format_args!("{self} may have at most {count} entries"));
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

    pub fn within(self, range: RangeInclusive<i64>) -> Self {
        if self.integer().is_some_and(|integer| !range.contains(&integer)) {
            self.must_be(&format!("from {} to {}", range.start(), range.end()));
        }
        self
    }

    pub fn at_least(self, minimum: i64) -> Self {
        if self.integer().is_some_and(|integer| integer < minimum) {
            self.must_be(&format!("at least {minimum}"));
        }
        self
    }

    pub fn has_at_most_one_of(self, keys: &[&'a str]) {
        let mut set = self.get_each(keys);
        if let Some(first) = set.next()
            && let Some(second) = set.next()
        {
            second.report_key(format_args!("{self} has both `{}` and `{}`", first.key, second.key));
        }
    }

    pub fn has_exactly_one_of(self, keys: &[&'a str]) {
        if self.is_set() && self.get_each(keys).next().is_none() {
            self.report(format_args!("{self} needs {}", alternatives(keys)));
        } else {
            self.has_at_most_one_of(keys);
        }
    }

    /// The one of `fields` that this member's key is probably meant to be.
    pub fn likely_name(self, fields: &Struct) -> Option<&'static str> {
        closest(self.key, fields.fields.iter().map(|field| field.name))
    }

    /// Reports a member of a map whose key is no field's name.
    pub fn report_unknown(self, likely_name: Option<&str>) {
        let hint = likely_name.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        self.add_unknown_field(
            self.key_at,
            format_args!("OLM drops the unknown field {self}{hint}"),
            format_args!("OLM drops this unknown field{hint}"),
        );
    }
}

/// Reports each of `fields` that has the same text as an earlier one. `plural` names their owners.
pub fn check_unique<'a>(fields: impl Iterator<Item = Field<'a>>, plural: &str) {
    for field in duplicates(fields.filter(|field| field.has_content()), Field::text) {
        field.report(format_args!("two {plural} have the {} \"{:.60}\"", field.key, field.text()));
    }
}

/// Reports each item of a list of strings that is the same as an earlier one.
pub fn check_unique_items(list: Field<'_>) {
    for item in duplicates(list.items(), Field::text) {
        item.report(format_args!("{list} has \"{:.60}\" twice", item.text()));
    }
}

/// The fields that have the same identity as an earlier one.
pub fn duplicates<'a, K: Eq + Hash>(
    fields: impl Iterator<Item = Field<'a>>,
    identity: impl Fn(Field<'a>) -> K,
) -> impl Iterator<Item = Field<'a>> {
    let mut seen = HashSet::new();
    fields.filter(move |field| !seen.insert(identity(*field)))
}
