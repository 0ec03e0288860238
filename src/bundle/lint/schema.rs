//! The rules for a CRD's schema, which must be structural.

use std::collections::BTreeSet;

use super::field::{Field, repeated};
use super::pattern;
use crate::bundle::code::Code;
use crate::k8s::crd_field_names;
use crate::yaml::{Node, ScalarType, Value};

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const VALIDATIONS: &str = "x-kubernetes-validations";
const REASONS: [&str; 4] =
    ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];
const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
/// Under a junctor, a schema may only restrict values.
const STRUCTURE: [&str; 12] = [
    "type",
    "description",
    "title",
    "default",
    "nullable",
    "additionalProperties",
    INT_OR_STRING,
    PRESERVE,
    EMBEDDED,
    LIST_TYPE,
    MAP_KEYS,
    MAP_TYPE,
];

pub fn check(root: Field<'_>, has_status: bool) {
    let root = root.coded(Code::InvalidSchema);
    if !root.is_filled() {
        return;
    }
    root.get("type").one_of(&["object"]);
    for it in root.members().filter(|it| is_given(*it)) {
        match it.key {
            "additionalProperties" | "nullable" => {
                it.report_key(format_args!("the root may not have {it}"))
            }
            key if has_status && (JUNCTORS.contains(&key) || key == "default") => {
                it.report_key(format_args!(
                    "with a status subresource, the root may not have {it}"
                ));
            }
            _ => {}
        }
    }
    let (properties, metadata) = (root.get("properties"), root.path("properties/metadata"));
    let is_extra =
        |key| key == "required" || STRUCTURE.contains(&key) && !matches!(key, "type" | "default");
    let extra = metadata.members().filter(|it| is_extra(it.key));
    let own = metadata
        .get("properties")
        .members()
        .filter(|it| !matches!(it.key, "name" | "generateName"));
    for it in extra.filter(|it| is_given(*it)).chain(own) {
        it.report_key("the schema of `metadata` may restrict only name and generateName");
    }
    let branches = root.members().filter(|it| JUNCTORS.contains(&it.key)).flat_map(branches);
    let declared = BTreeSet::from_iter(properties.members().map(|it| it.key));
    for it in branches
        .flat_map(|it| it.get("properties").members())
        .filter(|it| !declared.contains(it.key))
    {
        it.report_key(format_args!("{it} must also be among the root's own `properties`"));
    }
    resource(properties);
    structure(root);
}

/// The three fields that every object has.
fn resource(properties: Field<'_>) {
    for it in properties.members() {
        match it.key {
            "apiVersion" | "kind" => _ = it.get("type").required().one_of(&["string"]),
            "metadata" => _ = it.get("type").required().one_of(&["object"]),
            _ => {}
        }
    }
}

/// A generated CRD has tens of thousands of schemas, so each one's keys are looked at only once.
fn structure(schema: Field<'_>) {
    let r#type = schema.get("type").one_of(&TYPES).text();
    let needs = |it: Field<'_>, due: &str| {
        if r#type != due && TYPES.contains(&r#type) {
            it.report_key(format_args!("{it} needs `type: {due}`"));
        }
    };
    let is_scalar = schema.node().is_some_and(|it| it.as_written().is_some());
    if !schema.get("type").is_filled()
        && !is_scalar
        && !schema.get("$ref").is_set()
        && !schema.get(INT_OR_STRING).is_true()
        && !schema.get(PRESERVE).is_true()
    {
        let remedy = "give it a type, or set x-kubernetes-preserve-unknown-fields: true";
        schema.remedied(remedy).report_key(format_args!("the schema of {schema} has no `type`"));
    }
    if r#type == "array" && !schema.get("items").is_set() {
        schema.report_key(format_args!("the array {schema} has no `items`"));
    }
    for it in schema.members().filter(|it| it.is_set()) {
        match it.key {
            "type" => {}
            "properties" => it.members().for_each(structure),
            // These three have decoders of their own.
            "items" => structure(it.lenient(false)),
            "additionalProperties" => {
                let is_boolean = it.node().is_some_and(|node| node.as_written().is_some());
                if schema.get("properties").is_filled() && !(is_boolean && it.is_true()) {
                    it.report_key(
                        "a schema may have `properties` or `additionalProperties`, not both",
                    );
                }
                if is_boolean { _ = it.boolean() } else { structure(it.lenient(false)) }
            }
            "default" => default(it.lenient(false), schema, r#type),
            PRESERVE if it.boolean() == Some(false) => it.must_be("true, or left out"),
            INT_OR_STRING if it.is_true() && schema.get(PRESERVE).is_true() => {
                it.report_key(format_args!("{it} rules out `{PRESERVE}`"));
            }
            EMBEDDED if it.is_true() => {
                schema.get("type").required().one_of(&["object"]);
                resource(schema.get("properties"));
                if !schema.get(PRESERVE).is_true() {
                    schema.get("properties").required();
                }
            }
            MAP_TYPE => needs(it.one_of(&["atomic", "granular"]), "object"),
            LIST_TYPE => {
                needs(it.one_of(&["atomic", "set", "map"]), "array");
                list(schema, it.text());
            }
            MAP_KEYS if it.is_filled() => _ = schema.get(LIST_TYPE).required().one_of(&["map"]),
            VALIDATIONS => it.items().for_each(|it| {
                it.get("rule").required();
                it.get("reason").one_of(&REASONS);
            }),
            _ => restriction(it),
        }
    }
}

/// A keyword that may also stand under a junctor.
fn restriction(it: Field<'_>) {
    match it.key {
        "description" | "title" | "format" => _ = it.text(),
        "nullable" | "exclusiveMinimum" | "exclusiveMaximum" => _ = it.boolean(),
        "required" => it.items().for_each(|name| _ = name.text()),
        "enum" => _ = it.items(),
        "minimum" | "maximum" | "multipleOf" => _ = it.expect("a number", number),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            it.integer();
        }
        "uniqueItems" if it.is_true() => {
            it.remedied("use x-kubernetes-list-type: set")
                .report_key("`uniqueItems` is not allowed");
        }
        "$ref" | "id" | "definitions" | "dependencies" | "patternProperties"
        | "additionalItems"
            if is_given(it) =>
        {
            it.report_key(format_args!("Kubernetes does not support {it}"));
        }
        "pattern" => pattern::flaw_in(it.text()).into_iter().for_each(|flaw| it.report(flaw)),
        key if JUNCTORS.contains(&key) && !is_int_or_string(it) => branches(it).for_each(nested),
        _ => it.slip_for(crd_field_names().iter().copied()),
    }
}

fn nested(schema: Field<'_>) {
    for it in schema.members() {
        match it.key {
            key if STRUCTURE.contains(&key) && is_given(it) => {
                it.report_key(format_args!("{it} may not stand under allOf, anyOf, oneOf or not"));
            }
            "properties" => it.members().for_each(nested),
            "items" => nested(it),
            _ => restriction(it),
        }
    }
}

fn branches(junctor: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    let (one, many) =
        if junctor.key == "not" { (Some(junctor), None) } else { (None, Some(junctor)) };
    one.into_iter().chain(many.into_iter().flat_map(Field::items))
}

/// The one form in which types may stand under a junctor.
fn is_int_or_string(junctor: Field<'_>) -> bool {
    junctor.key == "anyOf"
        && junctor.items().map(|it| it.get("type").text()).eq(["integer", "string"])
}

fn list(schema: Field<'_>, list_type: &str) {
    let items = schema.get("items");
    match (list_type, items.get("type").text()) {
        ("set", "object") if items.get(MAP_TYPE).text() != "atomic" => {
            items.report_key(format_args!("objects in a set need `{MAP_TYPE}: atomic`"));
        }
        ("map", "object") => {
            let keys = schema.get(MAP_KEYS).required().items();
            repeated(keys.clone(), Field::text)
                .for_each(|it| it.report("this key is listed twice"));
            // No real list has more, and each takes a search.
            keys.take(16).for_each(|key| map_key(key, items));
        }
        ("map", _) => _ = items.get("type").one_of(&["object"]),
        _ => {}
    }
}

fn map_key(key: Field<'_>, items: Field<'_>) {
    let is_required = items.get("required").items().any(|it| it.text() == key.text());
    let why = match items.get("properties").members().find(|it| it.key == key.text()) {
        None => "is not among the items' `properties`",
        Some(it) if matches!(it.get("type").text(), "object" | "array") => "is not a scalar",
        Some(it) if !is_required && !it.get("default").is_set() => {
            "must be required or have a default"
        }
        Some(_) => return,
    };
    key.report(format_args!("the list's key {:.60} {why}", key.text()));
}

fn default(default: Field<'_>, schema: Field<'_>, r#type: &str) {
    match r#type {
        "string" => _ = default.text(),
        "boolean" => _ = default.boolean(),
        "integer" => _ = default.integer(),
        "number" => _ = default.expect("a number", number),
        "array" => _ = default.items(),
        "object" => {
            let given = BTreeSet::from_iter(default.members().map(|it| it.key));
            let mut required = schema.get("required").items().map(Field::text);
            if let Some(name) = required.find(|name| !given.contains(name)) {
                default.report(format_args!("the default lacks {name:.60}, which is required"));
            }
        }
        _ => {}
    }
    let Some(value) = default.node() else { return };
    let allowed = schema.get("enum");
    let is_it = |it: Field<'_>| it.node().and_then(Node::text) == value.text();
    if value.text().is_some() && allowed.is_filled() && !allowed.items().any(is_it) {
        default.must_be("one of the values under `enum`");
    }
    let [least, most] = ["minimum", "maximum"].map(|key| schema.get(key).node().and_then(number));
    if number(value).is_some_and(|it| {
        least.is_some_and(|least| it < least) || most.is_some_and(|most| it > most)
    }) {
        default.must_be("within `minimum` and `maximum`");
    }
}

fn number(node: &Node<'_>) -> Option<f64> {
    match node.value {
        Value::Scalar(ScalarType::Integer(it), _) => Some(it as f64),
        Value::Scalar(ScalarType::Unsigned(it), _) => Some(it as f64),
        Value::Scalar(ScalarType::Float(it), _) => Some(it),
        _ => None,
    }
}

/// To the API server, a keyword that is empty or false is not there.
fn is_given(it: Field<'_>) -> bool {
    let is_false =
        matches!(it.node(), Some(Node { value: Value::Scalar(ScalarType::Bool(false), _), .. }));
    match it.key {
        "default" | "additionalProperties" => it.is_set(),
        _ => it.is_filled() && !is_false,
    }
}
