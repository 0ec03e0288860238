//! Compares two OpenAPI schemas, to see whether the new one accepts all that the old one did.
//!
//! A change to a keyword that is not understood here is reported as unclassified.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Changes, Code, short_list};
use super::pair::Pair;
use crate::k8s::Json;
use crate::text::count;
use crate::toolbox::json::JsonExt;

const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const VALIDATIONS: &str = "x-kubernetes-validations";
/// Every resource has these fields, whatever its schema says.
const IMPLICIT_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Each message starts with `version`.
pub fn compare(version: &str, schemas: Pair<&Value>, changes: &mut Changes<'_>) {
    let mut comparison = Comparison { version, changes, only: None, redocumented: BTreeSet::new() };
    comparison.compare_schemas("", schemas);

    let fields = comparison.redocumented.len();
    if fields > 0 {
        let message = format!("{version}: the documentation of {} changes", count(fields, "field"));
        changes.add(Code::DescriptionChanged, message);
    }
}

/// For a new storage version. A resource is pruned by that schema, but not validated against it.
pub fn report_removed_fields(version: &str, schemas: Pair<&Value>, changes: &mut Changes<'_>) {
    let only = Some(Code::FieldRemoved);
    let mut comparison = Comparison { version, changes, only, redocumented: BTreeSet::new() };
    comparison.compare_schemas("", schemas);
}

/// In its methods, `path` is that of a field in a resource, and is empty for the resource itself.
struct Comparison<'a, 'c> {
    version: &'a str,
    changes: &'a mut Changes<'c>,
    /// If this is set, changes with other codes are not reported.
    only: Option<Code>,
    /// The paths of the fields whose documentation changes.
    redocumented: BTreeSet<String>,
}

impl Comparison<'_, '_> {
    fn report(&mut self, code: Code, path: &str, predicate: &str) {
        if self.only.is_none_or(|only| only == code) {
            let subject = if path.is_empty() { "the resource" } else { path };
            self.changes.add(code, format!("{}: {subject} {predicate}", self.version));
        }
    }

    fn compare_schemas(&mut self, path: &str, schemas: Pair<&Value>) {
        if schemas.old == schemas.new {
            return;
        }

        let Pair { old, new } = schemas.map(type_of);
        // The resource itself is always an object.
        if old != new && !path.is_empty() {
            if new.is_empty() {
                self.report(Code::SchemaWidened, path, "may now be of any type");
            } else if matches!(old, "integer" | "string") && new == "int-or-string" {
                self.report(Code::SchemaWidened, path, "may now be an integer or a string");
            } else if old.is_empty() {
                self.report(Code::TypeChanged, path, &format!("must now be of the type {new}"));
            } else {
                let predicate = format!("changes its type from {old} to {new}");
                self.report(Code::TypeChanged, path, &predicate);
                // All the other keywords change because of that.
                return;
            }
        }

        let required = schemas.map(|schema| schema.texts("required").into_iter().collect());
        self.compare_properties(path, schemas, required.as_ref());
        self.compare_required(path, schemas, required.as_ref());
        for keyword in schemas.map(|schema| schema.members("")).by_key().into_keys() {
            let values = schemas.map(|schema| effective_value(schema, keyword));
            if values.old != values.new {
                self.compare_keyword(path, keyword, values, schemas);
            }
        }
    }

    fn compare_properties(
        &mut self,
        path: &str,
        schemas: Pair<&Value>,
        required: Pair<&BTreeSet<&str>>,
    ) {
        for (name, property) in schemas.map(|schema| schema.members("properties")).by_key() {
            if property.old == property.new {
                continue;
            }
            let field = child_path(path, name);
            match property {
                Pair { old: Some(old), new: Some(new) } => {
                    self.compare_schemas(&field, Pair { old, new });
                }
                Pair { new, .. } if is_implicit(path, name) => {
                    if new.is_some_and(|schema| schema.get("properties").is_some()) {
                        self.report(Code::SchemaUnclassified, &field, "now has a schema");
                    }
                }
                Pair { new: None, .. } => self.report_removed_field(&field, schemas.new),
                // `compare_required` reports a field that is both new and required.
                _ if required.map(|names| names.contains(name.as_str())).is_gained() => {}
                _ if schemas.old.is_true(PRESERVE_UNKNOWN) => {
                    let predicate = "could hold anything, and now has a schema";
                    self.report(Code::SchemaUnclassified, &field, predicate);
                }
                _ => self.report(Code::FieldAdded, &field, "is new"),
            }
        }
    }

    fn report_removed_field(&mut self, path: &str, new_parent: &Value) {
        let is_value_kept = new_parent.is_true(PRESERVE_UNKNOWN)
            || new_parent.at("additionalProperties").is_object();
        let predicate = if is_value_kept {
            "is removed from the schema, though its value is kept"
        } else {
            "is removed"
        };
        self.report(Code::FieldRemoved, path, predicate);
    }

    fn compare_required(
        &mut self,
        path: &str,
        schemas: Pair<&Value>,
        required: Pair<&BTreeSet<&str>>,
    ) {
        let property = |name: &str| schemas.map(|schema| schema.at("properties").get(name));
        let is_declared = |name: &str| property(name).map(|schema| schema.is_some());

        for name in required.new.difference(required.old) {
            if is_implicit(path, name) {
                continue;
            }
            let is_new = is_declared(name).is_gained();
            let mut predicate =
                String::from(if is_new { "is new and required" } else { "is now required" });
            if property(name).new.is_some_and(|schema| schema.get("default").is_some()) {
                predicate += ", though it has a default";
            }
            self.report(Code::FieldRequired, &child_path(path, name), &predicate);
        }
        for name in required.old.difference(required.new) {
            // A field that is removed has been reported as such.
            if !is_implicit(path, name) && !is_declared(name).is_lost() {
                self.report(Code::SchemaWidened, &child_path(path, name), "is no longer required");
            }
        }
    }

    /// `values` are those of `keyword` in `schemas`, and they differ.
    fn compare_keyword(
        &mut self,
        path: &str,
        keyword: &str,
        values: Pair<&Value>,
        schemas: Pair<&Value>,
    ) {
        let Pair { old, new } = values;
        match keyword {
            // `compare_schemas` has handled these.
            "type" | INT_OR_STRING | "properties" | "required" => {}
            "description" | "title" | "example" | "externalDocs" => {
                self.redocumented.insert(path.into());
            }
            "items" if !old.is_array() && !new.is_array() => {
                self.compare_schemas(&format!("{path}[]"), values);
            }
            "additionalProperties" if old.is_object() && new.is_object() => {
                self.compare_schemas(&format!("{path}.*"), values);
            }
            "additionalProperties"
                if new.is_null() && *old != false && !schemas.new.is_true(PRESERVE_UNKNOWN) =>
            {
                self.report(Code::PruningEnabled, path, "no longer keeps entries under any key");
            }
            "additionalProperties"
                if old.is_null() && *new != false && !schemas.old.is_true(PRESERVE_UNKNOWN) =>
            {
                self.report(Code::SchemaWidened, path, "now keeps entries under any key");
            }
            PRESERVE_UNKNOWN if *old == true => {
                self.report(
                    Code::PruningEnabled,
                    path,
                    "now drops the fields that its schema lacks",
                );
            }
            PRESERVE_UNKNOWN => {
                self.report(
                    Code::SchemaWidened,
                    path,
                    "now keeps the fields that its schema lacks",
                );
            }
            "nullable" if *old == true => {
                self.report(Code::TypeChanged, path, "may no longer be null");
            }
            "nullable" => self.report(Code::SchemaWidened, path, "may now be null"),
            "enum" => self.compare_enums(path, values),
            VALIDATIONS => self.compare_validations(path, values),
            // The order of these lists does not matter.
            "allOf" | "anyOf" | "oneOf" | "x-kubernetes-list-map-keys"
                if as_set(old) == as_set(new) => {}
            _ => self.report(classify(keyword, values), path, &describe_change(keyword, values)),
        }
    }

    fn compare_enums(&mut self, path: &str, values: Pair<&Value>) {
        let Pair { old, new } = values.map(as_set);
        let removed = short_list(old.difference(&new));
        let added = short_list(new.difference(&old));
        if old.is_empty() {
            self.report(Code::EnumNarrowed, path, &format!("may now only be {added}"));
            return;
        }
        if new.is_empty() {
            self.report(Code::SchemaWidened, path, "is no longer limited to a list of values");
            return;
        }
        if !removed.is_empty() {
            self.report(Code::EnumNarrowed, path, &format!("may no longer be {removed}"));
        }
        if !added.is_empty() {
            self.report(Code::SchemaWidened, path, &format!("may now also be {added}"));
        }
    }

    /// We do not evaluate CEL, so any new rule may refuse existing resources.
    fn compare_validations(&mut self, path: &str, values: Pair<&Value>) {
        let Pair { old, new } = values.map(cel_rules);
        for rule in new.difference(&old) {
            self.report(Code::SchemaUnclassified, path, &format!("has the new rule {rule}"));
        }
        for rule in old.difference(&new) {
            self.report(Code::SchemaWidened, path, &format!("no longer has the rule {rule}"));
        }
        // With the same rules, only their messages can differ.
        if old == new && as_set(values.old) != as_set(values.new) {
            self.redocumented.insert(path.into());
        }
    }
}

fn child_path(path: &str, name: &str) -> String {
    format!("{path:.600}.{name:.200}").trim_start_matches('.').to_owned()
}

fn is_implicit(parent_path: &str, name: &str) -> bool {
    parent_path.is_empty() && IMPLICIT_FIELDS.contains(&name)
}

fn type_of(schema: &Value) -> &str {
    if schema.is_true(INT_OR_STRING) { "int-or-string" } else { schema.text("type") }
}

/// The keyword's value, or null if leaving the keyword out would mean the same.
fn effective_value<'a>(schema: &'a Value, keyword: &str) -> &'a Value {
    let value = schema.get(keyword).unwrap_or(&Value::Null);
    let is_default = match keyword {
        "default" | "example" | "additionalProperties" => false,
        "minLength" | "minItems" | "minProperties" => *value == 0,
        "x-kubernetes-list-type" => value == "atomic",
        "x-kubernetes-map-type" => value == "granular",
        // controller-gen repeats the two types here.
        "anyOf" if schema.is_true(INT_OR_STRING) => {
            value.items("").iter().all(|branch| branch.members("").all(|(key, _)| key == "type"))
        }
        _ => *value == false || value == "" || value.as_array().is_some_and(Vec::is_empty),
    };
    if is_default { &Value::Null } else { value }
}

/// The code for a change to a keyword that has a simple value.
fn classify(keyword: &str, values: Pair<&Value>) -> Code {
    let Pair { old, new } = values;
    match keyword {
        "default" => Code::DefaultChanged,
        "maximum" | "maxLength" | "maxItems" | "maxProperties" => {
            classify_bound(values, Ordering::Greater)
        }
        "minimum" | "minLength" | "minItems" | "minProperties" => {
            classify_bound(values, Ordering::Less)
        }
        "exclusiveMaximum" | "exclusiveMinimum" | "uniqueItems" => {
            if *new == true {
                Code::BoundNarrowed
            } else {
                Code::SchemaWidened
            }
        }
        "format" if *old == "int32" && *new == "int64" => Code::SchemaWidened,
        "pattern" | "format" | "multipleOf" | "allOf" | "anyOf" | "oneOf" | "not"
            if new.is_null() =>
        {
            Code::SchemaWidened
        }
        _ => Code::SchemaUnclassified,
    }
}

/// `wider` is how a new bound compares to the old one if it accepts more.
fn classify_bound(bounds: Pair<&Value>, wider: Ordering) -> Code {
    match bounds.map(Value::as_f64) {
        Pair { new: None, .. } => Code::SchemaWidened,
        Pair { old: Some(old), new: Some(new) } if new.total_cmp(&old) == wider => {
            Code::SchemaWidened
        }
        _ => Code::BoundNarrowed,
    }
}

fn describe_change(keyword: &str, values: Pair<&Value>) -> String {
    let Pair { old, new } = values.map(|value| match value {
        // A pattern is easier to read without JSON's escapes.
        Value::String(text) => format!("\"{text}\""),
        other => other.to_string(),
    });
    if values.old.is_null() {
        format!("now has {keyword}: {new:.200}")
    } else if values.new.is_null() {
        format!("no longer has {keyword}: {old:.200}")
    } else {
        format!("has {keyword}: {new:.200} in place of {old:.200}")
    }
}

/// The text of each rule, with its whitespace normalized.
fn cel_rules(validations: &Value) -> BTreeSet<String> {
    let mut rules = BTreeSet::new();
    for validation in validations.items("") {
        let words: Vec<&str> = validation.text("rule").split_whitespace().collect();
        let mut rule = words.join(" ");
        if validation.is_true("optionalOldSelf") {
            rule += " (with optionalOldSelf)";
        }
        rules.insert(rule);
    }
    rules
}

fn as_set(list: &Value) -> BTreeSet<String> {
    list.items("").iter().map(Value::to_string).collect()
}
