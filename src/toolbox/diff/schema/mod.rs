//! Compares two OpenAPI schemas, to see whether the new one takes all that the old one took whole.
//!
//! A change is harmless only if a rule here shows that it is. Any other is reported as unclassified.

mod alternatives;
mod fields;
mod keywords;
mod place;
mod whole_values;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::keywords::effective_value;
use self::place::Place;
use super::change::{Changes, Code, Severity, short_list};
use super::pair::Pair;
use crate::k8s::{Json, cel_syntax};
use crate::text::count;
use crate::toolbox::json::JsonExt;

const EMBEDDED_RESOURCE: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const VALIDATIONS: &str = "x-kubernetes-validations";

/// What the API server does with a schema, which decides what a change to it can break.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// Resources are validated and pruned by it.
    Served,
    /// Resources are only pruned by it.
    Stored,
    /// It takes over from another version's schema as the stored one. Only the pruning is reported.
    NewlyStored,
    Unused,
}

/// Each message starts with `version`.
pub fn compare(version: &str, schemas: Pair<&Value>, usage: Usage, changes: &mut Changes<'_>) {
    let mut comparison = Comparison::new(version, usage, changes);
    comparison.compare_schemas(&Place::root(schemas));

    let fields = comparison.redocumented.len();
    if fields > 0 && usage != Usage::NewlyStored {
        let message = format!("{version}: the documentation of {} changes", count(fields, "field"));
        changes.add(Code::DescriptionChanged, message);
    }
}

/// Whether the new schema is sure to take each value that the old one takes. Both are branches,
/// such as those of `anyOf`, which only validate.
fn is_wider_branch(branches: Pair<&Value>) -> bool {
    let mut found = Vec::new();
    Comparison::new("", Usage::Served, &mut Changes::of("", "", &mut found))
        .compare_schemas(&Place::branch(branches));
    found.iter().all(|change| change.severity == Severity::Info)
}

struct Comparison<'a, 'c> {
    version: &'a str,
    usage: Usage,
    changes: &'a mut Changes<'c>,
    /// The paths of the fields whose documentation changes.
    redocumented: BTreeSet<String>,
}

impl<'a, 'c> Comparison<'a, 'c> {
    fn new(version: &'a str, usage: Usage, changes: &'a mut Changes<'c>) -> Self {
        Self { version, usage, changes, redocumented: BTreeSet::new() }
    }

    /// For a change that refuses values, or is harmless.
    fn report(&mut self, code: Code, path: &str, predicate: &str) {
        match self.usage {
            Usage::Served => self.add(code, path, predicate),
            Usage::Stored | Usage::Unused => self.add(Code::CrdChanged, path, predicate),
            Usage::NewlyStored => {}
        }
    }

    /// For a change that drops values.
    fn report_pruning(&mut self, code: Code, path: &str, predicate: &str) {
        let code = if self.usage == Usage::Unused { Code::CrdChanged } else { code };
        self.add(code, path, predicate);
    }

    fn add(&mut self, code: Code, path: &str, predicate: &str) {
        let subject = if path.is_empty() { "the resource" } else { path };
        self.changes.add(code, format!("{}: {subject} {predicate}", self.version));
    }

    fn compare_schemas(&mut self, place: &Place<'_>) {
        let schemas = place.schemas;
        if schemas.old == schemas.new && !place.keeps_unknown.is_lost() {
            return;
        }
        // With another type, all the other keywords change too.
        if !self.compare_types(place) {
            return;
        }

        self.compare_fields(place);
        if schemas.old.get("items").is_some() || schemas.new.get("items").is_some() {
            self.compare_schemas(&place.items());
        }
        for keyword in schemas.map(|schema| schema.members("")).by_key().into_keys() {
            let values = schemas.map(|schema| effective_value(schema, keyword));
            if values.old != values.new {
                self.compare_keyword(place, keyword, values);
            }
        }
    }

    /// Returns whether a value can be of both types.
    fn compare_types(&mut self, place: &Place<'_>) -> bool {
        let path = &place.path;
        let Pair { old, new } = place.schemas.map(type_of);
        match (old, new) {
            _ if old == new => {}
            // The API server fixes the type of these, so it makes no difference to name it.
            ("", _) | (_, "") if place.has_fixed_type => {
                self.redocumented.insert(path.clone());
            }
            (_, "") => self.report(Code::SchemaWidened, path, "may now be of any type"),
            ("integer" | "string", "int-or-string") => {
                self.report(Code::SchemaWidened, path, "may now be an integer or a string");
            }
            ("integer", "number") => {
                self.report(Code::SchemaWidened, path, "may now be any number")
            }
            ("", _) => {
                self.report(Code::TypeChanged, path, &format!("must now be of the type {new}"));
            }
            _ => {
                let predicate = format!("changes its type from {old} to {new}");
                let drops_null = place.schemas.map(|schema| schema.is_true("nullable")).is_lost();
                if matches!(old, "object" | "array") || drops_null {
                    self.report_pruning(Code::TypeChanged, path, &predicate);
                } else {
                    self.report(Code::TypeChanged, path, &predicate);
                }
                return false;
            }
        }
        true
    }

    /// `values` are those of `keyword` at `place`, and they differ.
    fn compare_keyword(&mut self, place: &Place<'_>, keyword: &str, values: Pair<&Value>) {
        let path = &place.path;
        let Pair { old, new } = values;
        match keyword {
            // `compare_schemas` has handled these.
            "type"
            | INT_OR_STRING
            | "properties"
            | "required"
            | "additionalProperties"
            | PRESERVE_UNKNOWN => {}
            "items" if !old.is_array() && !new.is_array() => {}
            "description" | "title" | "example" | "externalDocs" => {
                self.redocumented.insert(path.clone());
            }
            "nullable" if *old == true => {
                self.report_pruning(Code::TypeChanged, path, "may no longer be null");
            }
            "nullable" => self.report(Code::SchemaWidened, path, "may now be null"),
            EMBEDDED_RESOURCE if *old == true && !place.keeps_unknown.new => {
                let predicate = "is no longer a resource, so its metadata is not kept whole";
                self.report_pruning(Code::PruningEnabled, path, predicate);
            }
            "enum" => self.compare_enums(path, values),
            VALIDATIONS => self.compare_validations(path, values),
            // The order of these lists does not matter.
            "allOf" | "anyOf" | "oneOf" | LIST_MAP_KEYS if as_set(old) == as_set(new) => {}
            _ => {
                let code = keywords::classify(keyword, values, place);
                self.report(code, path, &keywords::describe_change(keyword, values));
            }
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
        for (_, rule) in new.iter().filter(|(key, _)| !old.contains_key(key)) {
            self.report(Code::SchemaUnclassified, path, &format!("has the new rule {rule}"));
        }
        for (_, rule) in old.iter().filter(|(key, _)| !new.contains_key(key)) {
            self.report(Code::SchemaWidened, path, &format!("no longer has the rule {rule}"));
        }
        // With the same rules, only their messages can differ.
        if old.keys().eq(new.keys()) && respelled(values.old) != respelled(values.new) {
            self.redocumented.insert(path.into());
        }
    }
}

fn type_of(schema: &Value) -> &str {
    if schema.is_true(INT_OR_STRING) { "int-or-string" } else { schema.text("type") }
}

/// The text of each rule on one line, by its tokens and its `optionalOldSelf`.
fn cel_rules(validations: &Value) -> BTreeMap<(Vec<&str>, bool), String> {
    let mut rules = BTreeMap::new();
    for validation in validations.items("") {
        let lines: Vec<&str> = validation.text("rule").trim().lines().map(str::trim).collect();
        let mut rule = lines.join(" ");
        let is_optional = validation.is_true("optionalOldSelf");
        if is_optional {
            rule += " (with optionalOldSelf)";
        }
        rules.insert((rule_tokens(validation), is_optional), rule);
    }
    rules
}

/// A rule that does not parse is compared as it is written.
fn rule_tokens(validation: &Value) -> Vec<&str> {
    let rule = validation.text("rule");
    cel_syntax::tokens(rule).unwrap_or_else(|_| vec![rule])
}

/// The validations, with each rule's tokens in place of its text.
fn respelled(validations: &Value) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for validation in validations.items("") {
        let mut fields = validation.as_object().cloned().unwrap_or_default();
        fields.insert("rule".into(), rule_tokens(validation).into());
        all.insert(Value::Object(fields).to_string());
    }
    all
}

fn as_set(list: &Value) -> BTreeSet<String> {
    list.items("").iter().map(Value::to_string).collect()
}
