//! CRDs and their schemas.

use serde_json::{Value, json};

use super::{assert_changes, changes, demo};
use crate::operators::{Operator, SCHEMA};

fn with_field(schema: &str) -> Operator {
    let field: Value =
        serde_json::from_str(&format!("{{{}}}", schema.replace('\'', "\""))).unwrap();
    demo().with_crd(&format!("{SCHEMA}/properties"), json!({"spec": field}))
}

/// A field's schema before and after, the codes of that change, and those of the way back.
const KEYWORDS: &str = "
    'type': 'string' | 'type': 'integer' | type-changed | type-changed
    | 'type': 'string' | type-changed | schema-widened
    'x-kubernetes-int-or-string': true | 'type': 'integer' | type-changed | schema-widened
    'x-kubernetes-preserve-unknown-fields': true, 'properties': {'a': {}} | 'x-kubernetes-preserve-unknown-fields': true, 'properties': {'a': {}, 'b': {}} | schema-unclassified | field-removed
    'x-kubernetes-int-or-string': true | 'x-kubernetes-int-or-string': true, 'anyOf': [{'type': 'integer'}, {'type': 'string'}] | |
    'nullable': true | | type-changed | schema-widened
    'properties': {'a': {'properties': {'b': {}}}} | | field-removed | field-added
    'items': {'properties': {'a': {}}} | 'items': {} | field-removed | field-added
    'additionalProperties': {'maximum': 2} | 'additionalProperties': {'maximum': 1} | bound-narrowed | schema-widened
    'additionalProperties': {'type': 'string'} | | pruning-enabled | schema-widened
    'x-kubernetes-preserve-unknown-fields': true | | pruning-enabled | schema-widened
    'x-kubernetes-preserve-unknown-fields': true | 'x-kubernetes-preserve-unknown-fields': true, 'properties': {'a': {}} | schema-unclassified | field-removed
    'properties': {'a': {}} | 'properties': {'a': {}}, 'required': ['a'] | field-required | schema-widened
    | 'properties': {'a': {}}, 'required': ['a'] | field-required | field-removed
    | 'properties': {'a': {'properties': {'b': {}}, 'required': ['b']}} | field-added | field-removed
    'required': ['a', 'b'] | 'required': ['b', 'a'] | |
    'enum': [1, 2] | 'enum': [1] | enum-narrowed | schema-widened
    'enum': [1, 2] | 'enum': [2, 1.0] | |
    'enum': [1] | 'enum': ['1'] | enum-narrowed schema-widened | enum-narrowed schema-widened
    | 'enum': [1] | enum-narrowed | schema-widened
    'minimum': 1 | 'minimum': 1.5 | bound-narrowed | schema-widened
    | 'minimum': 0 | bound-narrowed | schema-widened
    | 'maximum': 0 | bound-narrowed | schema-widened
    'minimum': 1 | 'minimum': 1, 'exclusiveMinimum': true | bound-narrowed | schema-widened
    | 'minLength': 0, 'nullable': false, 'x-kubernetes-list-type': 'atomic', 'minLenght': 3 | |
    'maxLength': 9, 'maxItems': 9 | 'maxLength': 8, 'maxItems': 10 | bound-narrowed schema-widened | bound-narrowed schema-widened
    'minProperties': 1 | 'minProperties': 2 | bound-narrowed | schema-widened
    'format': 'int64' | 'format': 'int32' | schema-unclassified | schema-widened
    | 'pattern': '^a' | schema-unclassified | schema-widened
    'pattern': '^b' | 'pattern': '^a' | schema-unclassified | schema-unclassified
    | 'oneOf': [{'required': ['a']}] | schema-unclassified | schema-widened
    | 'x-kubernetes-list-type': 'set' | schema-unclassified | schema-unclassified
    | 'x-kubernetes-embedded-resource': true | schema-unclassified | schema-unclassified
    | 'x-kubernetes-validations': [{'rule': 'self > 1'}] | schema-unclassified | schema-widened
    'x-kubernetes-validations': [{'rule': 'self > 1'}] | 'x-kubernetes-validations': [{'rule': 'self > 1', 'message': 'm'}] | description-changed | description-changed
    | 'default': false | default-changed | default-changed
    'description': 'a' | 'description': 'b' | description-changed | description-changed";

#[test]
fn each_keyword_is_classified_in_both_directions() {
    for line in KEYWORDS.lines().skip(1) {
        let [before, after, forth, back] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        for (old, new, expected) in [(before, after, forth), (after, before, back)] {
            let found = changes(&with_field(old), &with_field(new));
            let codes =
                found.iter().map(|line| line.split(':').next().unwrap()).collect::<Vec<_>>();
            assert_eq!(codes.join(" "), expected, "from {old} to {new}: {found:#?}");
        }
    }
}

#[test]
fn a_message_has_the_version_and_the_fields_path() {
    let old = with_field("'properties': {'triggers': {'items': {'properties': {'fallback': {}}}}}");
    let new = with_field("'properties': {'triggers': {'items': {}}}");
    assert_eq!(changes(&old, &new), ["field-removed: v1: spec.triggers[].fallback is removed"]);
}

#[test]
fn what_a_crd_serves_is_compared() {
    let changed = |pointer, value| demo().with_crd(pointer, value);
    assert_changes(&demo(), &changed("/spec/scope", json!("Cluster")), &["scope-changed"]);
    assert_changes(&demo(), &changed("/spec/names/kind", json!("Hello")), &["kind-changed"]);
    assert_changes(&demo(), &changed("/spec/names/shortNames", json!(["g"])), &["crd-changed"]);
    let unserved = changed("/spec/versions/0/served", json!(false));
    assert_changes(&demo(), &unserved, &["version-removed: v1 is no longer served"]);
    assert_changes(&unserved, &demo(), &["api-added: v1 is now served"]);
    let with_status = changed("/spec/versions/0/subresources", json!({"status": {}}));
    assert_changes(&with_status, &demo(), &["subresource-removed"]);
    assert_changes(&demo(), &with_status, &["crd-changed: v1: subresources.status is added"]);
    let without = Operator {
        crd: Value::Null,
        ..demo().with("/spec/customresourcedefinitions", Value::Null)
    };
    assert_changes(&demo(), &without, &["crd-removed"]);
    assert_changes(&without, &demo(), &["api-added: is new, with Greeting in v1"]);
}

#[test]
fn a_new_stored_version_loses_the_fields_that_it_lacks_unless_a_webhook_converts() {
    let old = with_field("'type': 'string'");
    let v2 = json!({"name": "v2", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let new = old
        .clone()
        .with_crd("/spec/versions/0/storage", json!(false))
        .with_crd("/spec/versions/-", v2);
    assert_changes(
        &old,
        &new,
        &[
            "field-removed: v1, stored as v2: spec is removed",
            "api-added",
            "crd-changed: is stored as v2",
        ],
    );
    let mut webhook = new.webhook("ConversionWebhook");
    webhook["conversionCRDs"] = json!([new.crd["metadata"]["name"]]);
    let converted = new.with("/spec/webhookdefinitions", json!([webhook]));
    assert_changes(
        &old,
        &converted,
        &["api-added", "crd-changed", "webhook-changed: a new conversion webhook"],
    );
}

#[test]
fn moving_from_v1beta1_only_starts_the_pruning() {
    let new = with_field("'type': 'string'");
    let schema = new.crd.pointer(SCHEMA).unwrap().clone();
    let old = new
        .clone()
        .with_crd("/apiVersion", json!("apiextensions.k8s.io/v1beta1"))
        .with_crd("/spec/versions", Value::Null);
    let old = old
        .with_crd("/spec/version", json!("v1"))
        .with_crd("/spec/validation", json!({"openAPIV3Schema": schema}));
    assert_changes(&old, &new, &["pruning-enabled"]);
}
