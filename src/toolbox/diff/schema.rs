//! Two OpenAPI schemas: whether the new one takes all that the old one took.
//!
//! Each keyword is either understood here or reported as unclassified.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Changes, Code};
use super::paths::{paired, some_of};
use crate::k8s::Json;
use crate::text::count;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const VALIDATIONS: &str = "x-kubernetes-validations";
/// The API server has these at the root, whatever the schema says.
const IMPLICIT: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// `version` begins each message.
pub fn compare(version: &str, schemas: [&Value; 2], changes: &mut Changes<'_>) {
    let mut walk = Walk { version, changes, only: None, described: BTreeSet::new() };
    walk.schema("", schemas);
    if let described @ 1.. = walk.described.len() {
        let message =
            format!("{version}: the documentation of {} changes", count(described, "field"));
        changes.add(Code::DescriptionChanged, message);
    }
}

/// Only for what a resource would lose: it is not validated against the stored version.
pub fn compare_stored(version: &str, schemas: [&Value; 2], changes: &mut Changes<'_>) {
    Walk { version, changes, only: Some(Code::FieldRemoved), described: BTreeSet::new() }
        .schema("", schemas);
}

struct Walk<'a, 'c> {
    version: &'a str,
    changes: &'a mut Changes<'c>,
    only: Option<Code>,
    /// The fields whose documentation changes.
    described: BTreeSet<String>,
}

impl Walk<'_, '_> {
    fn report(&mut self, code: Code, path: &str, what: impl AsRef<str>) {
        if self.only.is_none_or(|only| only == code) {
            self.changes.add(code, format!("{}: {} {}", self.version, named(path), what.as_ref()));
        }
    }

    fn schema(&mut self, path: &str, pair @ [old, new]: [&Value; 2]) {
        if old == new {
            return;
        }
        match pair.map(type_of) {
            [was, is] if was == is || path.is_empty() => {}
            [_, ""] => self.report(Code::SchemaWidened, path, "may now be of any type"),
            ["integer" | "string", "int-or-string"] => {
                self.report(Code::SchemaWidened, path, "may now be an integer or a string")
            }
            ["", is] => {
                self.report(Code::TypeChanged, path, format!("must now be of the type {is}"))
            }
            [was, is] => {
                return self.report(
                    Code::TypeChanged,
                    path,
                    format!("changes its type from {was} to {is}"),
                );
            }
        }
        self.fields(path, pair);
        for (keyword, _) in paired(old.members(""), new.members("")) {
            let values = pair.map(|it| value_of(it, keyword));
            if values[0] != values[1] {
                self.keyword(path, keyword, values, pair);
            }
        }
    }

    fn fields(&mut self, path: &str, pair @ [old, new]: [&Value; 2]) {
        let below =
            |name: &str| format!("{path:.600}.{name:.200}").trim_start_matches('.').to_owned();
        let [were_required, are_required] =
            pair.map(|it| BTreeSet::from_iter(it.texts("required")));
        let is_implicit = |name: &str| path.is_empty() && IMPLICIT.contains(&name);
        for (name, fields) in paired(old.members("properties"), new.members("properties")) {
            match fields {
                (Some(old), Some(new)) if old == new => {}
                (Some(old), Some(new)) => self.schema(&below(name), [old, new]),
                (_, Some(new)) if is_implicit(name) && new.get("properties").is_some() => {
                    self.report(Code::SchemaUnclassified, name, "now has a schema");
                }
                _ if is_implicit(name) => {}
                (_, None)
                    if new.is_true(PRESERVE) || new.at("additionalProperties").is_object() =>
                {
                    self.report(
                        Code::FieldRemoved,
                        &below(name),
                        "is removed from the schema, though its value is kept",
                    );
                }
                (_, None) => self.report(Code::FieldRemoved, &below(name), "is removed"),
                _ if are_required.contains(&**name) && !were_required.contains(&**name) => {}
                _ if old.is_true(PRESERVE) => {
                    self.report(
                        Code::SchemaUnclassified,
                        &below(name),
                        "could hold anything, and now has a schema",
                    );
                }
                _ => self.report(Code::FieldAdded, &below(name), "is new"),
            }
        }
        for name in are_required.difference(&were_required).filter(|it| !is_implicit(it)) {
            let [was, is] = pair.map(|it| it.at("properties").get(name));
            let state = if was.is_none() && is.is_some() {
                "is new and required"
            } else {
                "is now required"
            };
            let remark =
                is.and_then(|it| it.get("default")).map_or("", |_| ", though it has a default");
            self.report(Code::FieldRequired, &below(name), [state, remark].concat());
        }
        for name in were_required.difference(&are_required).filter(|it| !is_implicit(it)) {
            if new.at("properties").get(name).is_some() || old.at("properties").get(name).is_none()
            {
                self.report(Code::SchemaWidened, &below(name), "is no longer required");
            }
        }
    }

    /// `values` are those of `keyword`, and differ.
    fn keyword(&mut self, path: &str, keyword: &str, values: [&Value; 2], pair: [&Value; 2]) {
        let [was, is] = values;
        let (code, what) = match keyword {
            "type" | INT_OR_STRING | "properties" | "required" => return,
            "description" | "title" | "example" | "externalDocs" => return self.describe(path),
            "items" if !was.is_array() && !is.is_array() => {
                return self.schema(&format!("{path}[]"), values);
            }
            "additionalProperties" if was.is_object() && is.is_object() => {
                return self.schema(&format!("{path}.*"), values);
            }
            "additionalProperties"
                if is.is_null() && *was != false && !pair[1].is_true(PRESERVE) =>
            {
                (Code::PruningEnabled, "no longer keeps entries under any key".into())
            }
            "additionalProperties"
                if was.is_null() && *is != false && !pair[0].is_true(PRESERVE) =>
            {
                (Code::SchemaWidened, "now keeps entries under any key".into())
            }
            PRESERVE if *was == true => {
                (Code::PruningEnabled, "now drops the fields that its schema lacks".into())
            }
            PRESERVE => (Code::SchemaWidened, "now keeps the fields that its schema lacks".into()),
            "nullable" if *was == true => (Code::TypeChanged, "may no longer be null".into()),
            "nullable" => (Code::SchemaWidened, "may now be null".into()),
            "default" => (Code::DefaultChanged, change_of(keyword, values)),
            "enum" => return self.enumeration(path, values),
            VALIDATIONS => return self.validations(path, values),
            "maximum" | "maxLength" | "maxItems" | "maxProperties" => {
                bound(keyword, values, Ordering::Less)
            }
            "minimum" | "minLength" | "minItems" | "minProperties" => {
                bound(keyword, values, Ordering::Greater)
            }
            "exclusiveMaximum" | "exclusiveMinimum" | "uniqueItems" => (
                if *is == true { Code::BoundNarrowed } else { Code::SchemaWidened },
                change_of(keyword, values),
            ),
            "allOf" | "anyOf" | "oneOf" | "x-kubernetes-list-map-keys"
                if as_set(was) == as_set(is) =>
            {
                return;
            }
            "format" if *was == "int32" && *is == "int64" => {
                (Code::SchemaWidened, change_of(keyword, values))
            }
            "pattern" | "format" | "multipleOf" | "allOf" | "anyOf" | "oneOf" | "not"
                if is.is_null() =>
            {
                (Code::SchemaWidened, change_of(keyword, values))
            }
            _ => (Code::SchemaUnclassified, change_of(keyword, values)),
        };
        self.report(code, path, what);
    }

    fn enumeration(&mut self, path: &str, values: [&Value; 2]) {
        let [was, is] = values.map(as_set);
        let [lost, gained] = [&was - &is, &is - &was].map(some_of);
        if was.is_empty() {
            return self.report(Code::EnumNarrowed, path, format!("may now only be {gained}"));
        } else if is.is_empty() {
            return self.report(
                Code::SchemaWidened,
                path,
                "is no longer limited to a list of values",
            );
        }
        for (code, words, values) in
            [(Code::EnumNarrowed, "no longer", lost), (Code::SchemaWidened, "now also", gained)]
        {
            if !values.is_empty() {
                self.report(code, path, format!("may {words} be {values}"));
            }
        }
    }

    /// CEL is not evaluated, so any new rule may refuse what exists.
    fn validations(&mut self, path: &str, values: [&Value; 2]) {
        let rule = |it: &Value| {
            let rule = Vec::from_iter(it.text("rule").split_whitespace()).join(" ");
            rule + if it.is_true("optionalOldSelf") { " (with optionalOldSelf)" } else { "" }
        };
        let [was, is] = values.map(|it| BTreeSet::from_iter(it.items("").iter().map(rule)));
        is.difference(&was).for_each(|it| {
            self.report(Code::SchemaUnclassified, path, format!("has the new rule {it}"))
        });
        was.difference(&is).for_each(|it| {
            self.report(Code::SchemaWidened, path, format!("no longer has the rule {it}"))
        });
        if was == is && as_set(values[0]) != as_set(values[1]) {
            self.describe(path);
        }
    }

    fn describe(&mut self, path: &str) {
        self.described.insert(path.into());
    }
}

fn named(path: &str) -> &str {
    if path.is_empty() { "the resource" } else { path }
}

fn type_of(schema: &Value) -> &str {
    if schema.is_true(INT_OR_STRING) { "int-or-string" } else { schema.text("type") }
}

/// Null where the keyword only says what holds without it.
fn value_of<'a>(schema: &'a Value, keyword: &str) -> &'a Value {
    let value = schema.get(keyword).unwrap_or(&Value::Null);
    let is_default = match keyword {
        "default" | "example" | "additionalProperties" => false,
        "minLength" | "minItems" | "minProperties" => *value == 0,
        "x-kubernetes-list-type" => value == "atomic",
        "x-kubernetes-map-type" => value == "granular",
        // controller-gen spells the type out once more.
        "anyOf" if schema.is_true(INT_OR_STRING) => {
            value.items("").iter().all(|it| it.members("").all(|(key, _)| key == "type"))
        }
        _ => *value == false || value == "" || value.as_array().is_some_and(Vec::is_empty),
    };
    if is_default { &Value::Null } else { value }
}

/// A new bound that is `narrower` than the old takes less.
fn bound(keyword: &str, values: [&Value; 2], narrower: Ordering) -> (Code, String) {
    let code = match values.map(Value::as_f64) {
        [_, None] => Code::SchemaWidened,
        [Some(was), Some(is)] if is.total_cmp(&was) == narrower.reverse() => Code::SchemaWidened,
        _ => Code::BoundNarrowed,
    };
    (code, change_of(keyword, values))
}

fn change_of(keyword: &str, values: [&Value; 2]) -> String {
    let [was, is] = values.map(|it| {
        format!("{:.200}", it.as_str().map_or_else(|| it.to_string(), |it| format!("\"{it}\"")))
    });
    match values {
        [Value::Null, _] => format!("now has {keyword}: {is}"),
        [_, Value::Null] => format!("no longer has {keyword}: {was}"),
        _ => format!("has {keyword}: {is} in place of {was}"),
    }
}

fn as_set(list: &Value) -> BTreeSet<String> {
    list.items("").iter().map(Value::to_string).collect()
}
