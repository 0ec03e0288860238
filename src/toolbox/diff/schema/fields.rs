//! Compares the fields of an object: which exist, which are required, and what fills them in.

use std::collections::BTreeSet;

use serde_json::Value;

use super::place::Place;
use super::{Comparison, PRESERVE_UNKNOWN, type_of};
use crate::k8s::{Json, Validator};
use crate::toolbox::diff::change::Code;
use crate::toolbox::diff::pair::Pair;
use crate::toolbox::json::JsonExt;

/// What the API server does with a field's value.
#[derive(Clone, Copy, PartialEq)]
enum Treatment<'a> {
    /// The value is pruned or refused.
    Dropped,
    /// The value is kept as it is.
    Kept,
    Described(&'a Value),
}

/// How the fields that are not among a schema's `properties` are treated.
fn other_fields<'a>(place: &Place<'a>) -> Pair<Treatment<'a>> {
    let treatment = |schema: &'a Value, keeps_unknown| match schema.at("additionalProperties") {
        Value::Bool(false) => Treatment::Dropped,
        // The key is kept, but a map under it is pruned as by an empty schema.
        Value::Bool(true) => Treatment::Described(&Value::Null),
        Value::Null if keeps_unknown => Treatment::Kept,
        Value::Null => Treatment::Dropped,
        described => Treatment::Described(described),
    };
    Pair {
        old: treatment(place.schemas.old, place.keeps_unknown.old),
        new: treatment(place.schemas.new, place.keeps_unknown.new),
    }
}

/// Whether no resource that was valid under the old schema has this field, or gains it by default.
pub fn is_absent_from_old_resources(place: &Place<'_>, name: &str) -> bool {
    let Pair { old, new } = property(place, name);
    old.is_none()
        && !place.is_implicit(name)
        && other_fields(place).old == Treatment::Dropped
        && default_of(new).is_none()
}

fn property<'a>(place: &Place<'a>, name: &str) -> Pair<Option<&'a Value>> {
    place.schemas.map(|schema| schema.at("properties").get(name))
}

fn default_of(property: Option<&Value>) -> Option<&Value> {
    property?.get("default")
}

/// The API server refuses such a CRD, unless the field is below `additionalProperties`.
fn has_invalid_default(property: Option<&Value>) -> bool {
    let described = property.zip(default_of(property));
    described.is_some_and(|(schema, default)| Validator::default().fault(schema, default).is_some())
}

impl Comparison<'_, '_> {
    pub(super) fn compare_fields(&mut self, place: &Place<'_>) {
        let schemas = place.schemas;
        let required: Pair<BTreeSet<&str>> =
            schemas.map(|schema| schema.texts("required").into_iter().collect());
        let others = other_fields(place);

        for (name, property) in schemas.map(|schema| schema.members("properties")).by_key() {
            if property.old == property.new && !place.is_implicit(name) {
                continue;
            }
            let is_required = required.as_ref().map(|names| names.contains(name.as_str()));
            // `compare_required` reports a field that is both new and required.
            if property.old.is_some() || !is_required.is_gained() {
                self.compare_field(place, name, property, others);
            }
            self.compare_defaults(place, name, property.map(default_of), is_required);
        }
        self.compare_required(place, required.as_ref());
        self.compare_other_fields(place, others);
    }

    fn compare_field(
        &mut self,
        place: &Place<'_>,
        name: &str,
        property: Pair<Option<&Value>>,
        others: Pair<Treatment<'_>>,
    ) {
        let path = place.path_of(name);
        let old = property.old.map_or(others.old, Treatment::Described);
        let new = property.new.map_or(others.new, Treatment::Described);
        match (old, new) {
            (Treatment::Described(old), Treatment::Described(new)) => {
                self.compare_schemas(&place.field(name, Pair { old, new }));
            }
            _ if place.only_validates || place.is_implicit(name) => {
                let schemas = property.map(|schema| schema.unwrap_or(&Value::Null));
                self.compare_schemas(&place.field(name, schemas));
            }
            (Treatment::Dropped, _) => self.report(Code::FieldAdded, &path, "is new"),
            (_, Treatment::Dropped) => self.report_pruning(Code::FieldRemoved, &path, "is removed"),
            (_, Treatment::Kept) => {
                let predicate = "is removed from the schema, and may now hold anything";
                self.report(Code::SchemaWidened, &path, predicate);
            }
            (Treatment::Kept, Treatment::Described(_)) => {
                let predicate = "could hold anything, and now has a schema";
                self.report_pruning(Code::SchemaUnclassified, &path, predicate);
            }
        }
    }

    /// Defaults are filled in before a resource is validated, so they can decide whether it passes.
    fn compare_defaults(
        &mut self,
        place: &Place<'_>,
        name: &str,
        defaults: Pair<Option<&Value>>,
        is_required: Pair<bool>,
    ) {
        if defaults.old == defaults.new {
            return;
        }
        let has_default = defaults.map(|default| default.is_some());
        let has_keyword = |keyword| place.schemas.new.get(keyword).is_some();
        let is_counted = (has_default.is_lost() && has_keyword("minProperties"))
            || (has_default.is_gained() && has_keyword("maxProperties"))
            || (has_default.old != has_default.new && place.has_branch_that_counts_fields());

        let path = place.path_of(name);
        if has_default.is_lost() && is_required.old && is_required.new {
            self.report(Code::FieldRequired, &path, "is required, and no longer has a default");
        } else if has_invalid_default(property(place, name).new) {
            self.report(Code::SchemaUnclassified, &path, "has a default that its schema refuses");
        } else if is_counted || place.has_rule_about(name) {
            let predicate = "gets another value by default, and a rule further out depends on it";
            self.report(Code::SchemaUnclassified, &path, predicate);
        }
    }

    fn compare_required(&mut self, place: &Place<'_>, required: Pair<&BTreeSet<&str>>) {
        for name in required.new.difference(required.old) {
            let property = property(place, name);
            let has_default = property.map(|schema| default_of(schema).is_some());
            let path = place.path_of(name);
            if (place.path.is_empty() && place.is_implicit(name))
                || (has_default.old && has_default.new)
            {
                self.report(Code::CrdChanged, &path, "is now required, and was always present");
                continue;
            }
            let is_new = property.map(|schema| schema.is_some()).is_gained();
            let mut predicate =
                String::from(if is_new { "is new and required" } else { "is now required" });
            // OLM validates the existing resources without the new defaults.
            if has_default.new {
                predicate += ", though it has a default";
            }
            self.report(Code::FieldRequired, &path, &predicate);
        }
        for name in required.old.difference(required.new) {
            // A field that is removed has been reported as such.
            if !property(place, name).map(|schema| schema.is_some()).is_lost() {
                self.report(Code::SchemaWidened, &place.path_of(name), "is no longer required");
            }
        }
    }

    fn compare_other_fields(&mut self, place: &Place<'_>, others: Pair<Treatment<'_>>) {
        let path = &place.path;
        let may_be_object = matches!(type_of(place.schemas.old), "object" | "");
        match (others.old, others.new) {
            (Treatment::Described(old), Treatment::Described(new)) if old != new => {
                self.compare_schemas(&place.field("*", Pair { old, new }));
            }
            (Treatment::Kept, Treatment::Dropped) if may_be_object => {
                let predicate = "now drops the fields that its schema lacks";
                self.report_pruning(Code::PruningEnabled, path, predicate);
            }
            (Treatment::Described(_), Treatment::Dropped) => {
                let predicate = "no longer keeps entries under any key";
                self.report_pruning(Code::PruningEnabled, path, predicate);
            }
            (Treatment::Kept, Treatment::Described(_)) if may_be_object => {
                let predicate = "could hold anything, and now has a schema for its entries";
                self.report_pruning(Code::SchemaUnclassified, path, predicate);
            }
            (Treatment::Dropped | Treatment::Described(_), Treatment::Kept) => {
                self.report(
                    Code::SchemaWidened,
                    path,
                    "now keeps the fields that its schema lacks",
                );
            }
            (Treatment::Dropped, Treatment::Described(_)) => {
                self.report(Code::SchemaWidened, path, "now keeps entries under any key");
            }
            _ => self.compare_idle_keywords(place),
        }
    }

    /// Reports a change to the keywords for other fields that drops nothing more at this place.
    fn compare_idle_keywords(&mut self, place: &Place<'_>) {
        let preserves = place.schemas.map(|schema| schema.is_true(PRESERVE_UNKNOWN));
        if preserves.old != preserves.new {
            let predicate = format!("now has {PRESERVE_UNKNOWN}: {}", preserves.new);
            self.report(Code::CrdChanged, &place.path, &predicate);
        }
        let additional = place.schemas.map(|schema| schema.at("additionalProperties"));
        if additional.old != additional.new {
            self.report(Code::CrdChanged, &place.path, "has other additionalProperties");
        }
    }
}
