//! CRDs and their schemas.

use serde_json::{Value, json};

use super::{assert_changes, changes, demo};
use crate::operators::{Operator, SCHEMA};
use crate::support::{Run, unpacker};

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
    'x-kubernetes-preserve-unknown-fields': true, 'properties': {'a': {}} | 'x-kubernetes-preserve-unknown-fields': true, 'properties': {'a': {}, 'b': {}} | schema-unclassified | schema-widened
    'x-kubernetes-int-or-string': true | 'x-kubernetes-int-or-string': true, 'anyOf': [{'type': 'integer'}, {'type': 'string'}] | |
    'nullable': true | | type-changed | schema-widened
    'properties': {'a': {'properties': {'b': {}}}} | | field-removed | field-added
    'items': {'properties': {'a': {}}} | 'items': {} | field-removed | field-added
    'additionalProperties': {'maximum': 2} | 'additionalProperties': {'maximum': 1} | bound-narrowed | schema-widened
    'additionalProperties': {'type': 'string'} | | pruning-enabled | schema-widened
    'x-kubernetes-preserve-unknown-fields': true | | pruning-enabled | schema-widened
    'x-kubernetes-preserve-unknown-fields': true | 'x-kubernetes-preserve-unknown-fields': true, 'properties': {'a': {}} | schema-unclassified | schema-widened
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
    | 'x-kubernetes-list-type': 'set' | schema-unclassified | schema-widened
    | 'x-kubernetes-embedded-resource': true | schema-unclassified | pruning-enabled
    | 'x-kubernetes-validations': [{'rule': 'self > 1'}] | schema-unclassified | schema-widened
    'x-kubernetes-validations': [{'rule': 'self > 1'}] | 'x-kubernetes-validations': [{'rule': 'self > 1', 'message': 'm'}] | description-changed | description-changed
    'type': 'number' | 'type': 'integer' | type-changed | schema-widened
    'type': 'integer', 'minimum': 1 | 'type': 'integer', 'minimum': 0, 'exclusiveMinimum': true | schema-widened schema-widened | schema-widened schema-widened
    'multipleOf': 2 | 'multipleOf': 4 | schema-unclassified | schema-widened
    'enum': ['ab'] | 'enum': ['ab'], 'maxLength': 2 | crd-changed | schema-widened
    'enum': ['ab'] | 'enum': ['ab'], 'maxLength': 1 | bound-narrowed | schema-widened
    | 'format': 'url' | schema-widened | schema-widened
    | 'format': 'date-time' | schema-unclassified | schema-widened
    | 'x-kubernetes-map-type': 'atomic' | crd-changed | crd-changed
    'x-kubernetes-list-map-keys': ['a', 'b'] | 'x-kubernetes-list-map-keys': ['a'] | schema-unclassified | schema-widened
    'anyOf': [{'required': ['a']}, {'required': ['b']}] | 'anyOf': [{'required': ['a']}] | schema-unclassified | schema-widened
    'anyOf': [{'minimum': 1}, {'maximum': -5}] | 'anyOf': [{'minimum': 2}, {'maximum': -5}] | schema-unclassified | schema-widened
    'allOf': [{'required': ['a']}] | 'allOf': [{'required': ['a']}, {'required': ['b']}] | schema-unclassified | schema-widened
    'not': {'enum': [1]} | 'not': {'enum': [1, 2]} | schema-unclassified | schema-widened
    'properties': {'a': {}, 'b': {}}, 'oneOf': [{'required': ['a']}] | 'properties': {'a': {}, 'b': {}}, 'oneOf': [{'required': ['a']}, {'required': ['b']}] | schema-unclassified | schema-unclassified
    'properties': {'a': {}}, 'oneOf': [{'required': ['a']}] | 'properties': {'a': {}, 'b': {}}, 'oneOf': [{'required': ['a']}, {'required': ['b']}] | field-added schema-widened | field-removed schema-unclassified
    'properties': {'a': {'default': 1}}, 'required': ['a'] | 'properties': {'a': {}}, 'required': ['a'] | field-required default-changed | default-changed
    'properties': {'a': {'default': 1}} | 'properties': {'a': {'default': 1}}, 'required': ['a'] | crd-changed | schema-widened
    'properties': {'a': {}}, 'maxProperties': 1 | 'properties': {'a': {'default': 1}}, 'maxProperties': 1 | schema-unclassified default-changed | default-changed
    'properties': {'a': {'default': 1}}, 'x-kubernetes-validations': [{'rule': 'self.a < self.b'}] | 'properties': {'a': {'default': 2}}, 'x-kubernetes-validations': [{'rule': 'self.a < self.b'}] | schema-unclassified default-changed | schema-unclassified default-changed
    'properties': {'a': {'type': 'string'}} | 'additionalProperties': {'type': 'string'} | schema-widened | pruning-enabled
    'properties': {'a': {}}, 'not': {'minProperties': 1} | 'properties': {'a': {'default': 1}}, 'not': {'minProperties': 1} | schema-unclassified default-changed | schema-unclassified default-changed
    'additionalProperties': {'properties': {'a': {'minimum': 1}}} | 'additionalProperties': {'properties': {'a': {'minimum': 1, 'default': 0}}} | schema-unclassified default-changed | default-changed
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
    let moved = changed("/spec/group", json!("other.example.com"));
    assert_changes(&demo(), &moved, &["immutable-field-changed: the group changes"]);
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
    assert_changes(&old, &new, &["pruning-enabled", "crd-changed: apiVersion changes"]);
}

#[test]
fn the_stored_version_prunes_even_if_it_is_not_served() {
    let with_stored = |properties: Value| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
        let v2 = json!({"name": "v2", "served": false, "storage": true, "schema": schema});
        with_field("'type': 'string'")
            .with_crd("/spec/versions/0/storage", json!(false))
            .with_crd("/spec/versions/-", v2)
    };
    let old = with_stored(json!({"spec": {"type": "string"}}));
    assert_changes(&old, &with_stored(json!({})), &["field-removed: v2: spec is removed"]);
    let nullable = with_stored(json!({"spec": {"type": "integer", "nullable": true}}));
    assert_changes(&nullable, &old, &["type-changed: v2: spec"]);
    let shorter = with_stored(json!({"spec": {"type": "string", "maxLength": 1}}));
    assert_changes(&old, &shorter, &["crd-changed: v2: spec now has maxLength: 1"]);
}

#[test]
fn the_fields_of_every_resource_can_be_limited_too() {
    let with =
        |metadata| demo().with_crd(&format!("{SCHEMA}/properties"), json!({"metadata": metadata}));
    let plain = with(json!({"type": "object"}));
    let short =
        with(json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 9}}}));
    assert_changes(&demo(), &plain, &["description-changed"]);
    assert_changes(&plain, &short, &["bound-narrowed: v1: metadata.name", "description-changed"]);
    assert_changes(&short, &demo(), &["schema-widened: v1: metadata.name", "description-changed"]);
}

#[test]
fn a_new_subresource_may_drop_or_refuse_a_value() {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let fields = json!({"spec": spec, "status": {"type": "object"}});
    let old = demo().with_crd(&format!("{SCHEMA}/properties"), fields);
    let with = |subresources| old.clone().with_crd("/spec/versions/0/subresources", subresources);
    assert_changes(&old, &with(json!({"status": {}})), &["pruning-enabled: v1: status"]);
    let scale =
        |path| json!({"scale": {"specReplicasPath": path, "statusReplicasPath": ".status.n"}});
    assert_changes(&old, &with(scale(".spec.size")), &["bound-narrowed", "crd-changed"]);
    assert_changes(&old, &with(scale(".spec.count")), &["crd-changed"]);
}

#[test]
fn too_long_a_list_of_changes_is_refused() {
    let nested = |fields: usize| {
        let names = (0..fields).map(|index| (format!("f{index:0>99}"), json!({"type": "string"})));
        let mut schema = json!({"type": "object", "properties": names.collect::<Value>()});
        for _ in 0..4 {
            schema = json!({"type": "object", "properties": {"x".repeat(200): schema}});
        }
        demo().with_crd(SCHEMA, schema).bundle()
    };
    let (old, new) = (nested(49_000), nested(0));
    unpacker().arg("diff").args([old.path(), new.path()]).run().exits(4).says("limit of 32 MiB");
}

#[test]
fn a_pattern_of_plain_words_may_gain_one() {
    let pattern = |text: &str| with_field(&format!("'pattern': '{text}'"));
    assert_changes(&pattern("^(a|b)$"), &pattern("^(a|c|b)$"), &["schema-widened"]);
    for other in ["^(a|c)$", "^(a|b|c)(d)$"] {
        assert_changes(&pattern("^(a|b)$"), &pattern(other), &["schema-unclassified"]);
    }
}

#[test]
fn a_cel_rule_is_compared_by_its_tokens() {
    let with_rule = |rule: &str| {
        let field = json!({"x-kubernetes-validations": [{"rule": rule}]});
        demo().with_crd(&format!("{SCHEMA}/properties"), json!({"spec": field}))
    };
    assert_changes(&with_rule("self == oldSelf"), &with_rule("self==oldSelf"), &[]);
    for (old, new) in [("a // b\n|| c", "a // b || c"), ("a == 'b c'", "a == 'b  c'")] {
        let expected = ["schema-unclassified", "schema-widened"];
        assert_changes(&with_rule(old), &with_rule(new), &expected);
    }
}

#[test]
fn a_default_counts_under_a_rule_that_compares_whole_values() {
    for (rule, depends) in [
        ("self.l[0] != self.l[1]", true),
        ("self.l.all(a, self.l.exists_one(b, a == b))", true),
        ("self != oldSelf", true),
        ("self == oldSelf", false),
        ("self.l[0].y != self.l[1].y", false),
        ("!has(self.l) || self.l.size() < 3 || self.l.all(a, a.y > 0)", false),
    ] {
        let [old, new] = [1, 2].map(|default| {
            let list = json!({"items": {"properties": {"x": {"default": default}, "y": {}}}});
            let field =
                json!({"properties": {"l": list}, "x-kubernetes-validations": [{"rule": rule}]});
            demo().with_crd(&format!("{SCHEMA}/properties"), json!({"spec": field}))
        });
        assert_eq!(changes(&old, &new)[0].starts_with("schema-unclassified"), depends, "{rule}");
    }
}

#[test]
fn a_removed_selectable_field_is_breaking() {
    let fields = json!([{"jsonPath": ".spec.colour"}]);
    let selectable = demo().with_crd("/spec/versions/0/selectableFields", fields);
    assert_changes(&selectable, &demo(), &["selectable-field-removed"]);
    assert_changes(&demo(), &selectable, &["crd-changed"]);
}

#[test]
fn a_shipped_service_can_redirect_a_conversion() {
    let client = json!({"service": {"name": "convert", "namespace": "demo"}});
    let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": client}});
    let converted = demo().with_crd("/spec/conversion", conversion);
    let served =
        |spec| converted.clone().holding("v1", "Service", "convert", json!({"spec": spec}));
    let own = served(json!({"selector": {"app": "demo"}}));
    for spec in [
        json!({"selector": {"app": "other"}}),
        json!({"selector": {"app": "demo"}, "type": "ExternalName", "externalName": "a.test"}),
    ] {
        let other = served(spec);
        assert!(changes(&own, &other)[0].starts_with("conversion-redirected"));
        assert!(changes(&other, &own).iter().all(|line| line.starts_with("object-changed")));
        assert_changes(&other, &other, &[]);
    }
}
