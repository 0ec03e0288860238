//! The rules for a CRD's OpenAPI schema, which Kubernetes requires to be structural.
//!
//! As in Kubernetes' documentation, a junctor is one of `allOf`, `anyOf`, `oneOf` and `not`.

use std::collections::BTreeSet;

use super::field::{Field, duplicates};
use super::pattern;
use crate::bundle::Code;
use crate::k8s::{UNSUPPORTED_SCHEMA_KEYWORDS, crd_field_names};
use crate::yaml::Node;

const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED_RESOURCE: &str = "x-kubernetes-embedded-resource";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const VALIDATIONS: &str = "x-kubernetes-validations";

const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];
const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
/// These are not allowed under a junctor, where a schema may only restrict values.
const STRUCTURAL_KEYWORDS: [&str; 12] = [
    "type",
    "description",
    "title",
    "default",
    "nullable",
    "additionalProperties",
    INT_OR_STRING,
    PRESERVE_UNKNOWN,
    EMBEDDED_RESOURCE,
    LIST_TYPE,
    LIST_MAP_KEYS,
    MAP_TYPE,
];
const VALIDATION_REASONS: [&str; 4] =
    ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];
/// No real list has more keys, and checking each takes a search.
const MAX_CHECKED_MAP_KEYS: usize = 16;

pub fn check(root: Field<'_>, has_status_subresource: bool) {
    let root = root.with_code(Code::InvalidSchema);
    if !root.has_content() {
        return;
    }

    root.get("type").one_of(&["object"]);
    for keyword in root.members().filter(|keyword| is_in_effect(*keyword)) {
        if matches!(keyword.key, "additionalProperties" | "nullable") {
            keyword.report_key(format_args!("the root may not have {keyword}"));
        } else if has_status_subresource && (is_junctor(keyword) || keyword.key == "default") {
            keyword.report_key(format_args!(
                "with a status subresource, the root may not have {keyword}"
            ));
        }
    }
    check_metadata_schema(root.path("properties/metadata"));
    check_root_junctors(root);
    check_common_fields(root.get("properties"));
    check_structural(root);
}

fn check_metadata_schema(schema: Field<'_>) {
    let message = "the schema of `metadata` may restrict only name and generateName";
    for keyword in schema.members() {
        let is_forbidden = match keyword.key {
            "type" | "default" => false,
            key => key == "required" || STRUCTURAL_KEYWORDS.contains(&key),
        };
        if is_forbidden && is_in_effect(keyword) {
            keyword.report_key(message);
        }
    }
    for property in schema.get("properties").members() {
        if !matches!(property.key, "name" | "generateName") {
            property.report_key(message);
        }
    }
}

fn check_root_junctors(root: Field<'_>) {
    let declared: BTreeSet<&str> =
        root.get("properties").members().map(|property| property.key).collect();
    let junctors = root.members().filter(|keyword| is_junctor(*keyword));
    for branch in junctors.flat_map(branches) {
        for property in branch.get("properties").members() {
            if !declared.contains(property.key) {
                property.report_key(format_args!(
                    "{property} must also be among the root's own `properties`"
                ));
            }
        }
    }
}

/// Checks the types of the three fields that every object has.
fn check_common_fields(properties: Field<'_>) {
    for property in properties.members() {
        let expected = match property.key {
            "apiVersion" | "kind" => "string",
            "metadata" => "object",
            _ => continue,
        };
        property.get("type").required().one_of(&[expected]);
    }
}

/// Checks a schema that is not under a junctor, and all those within it.
fn check_structural(schema: Field<'_>) {
    let schema_type = schema.get("type").one_of(&TYPES).text();
    if !schema.get("type").has_content()
        && !schema.is_scalar()
        && !schema.get("$ref").is_set()
        && !schema.get(INT_OR_STRING).is_true()
        && !schema.get(PRESERVE_UNKNOWN).is_true()
    {
        schema
            .with_remedy("give it a type, or set x-kubernetes-preserve-unknown-fields: true")
            .report_key(format_args!("the schema of {schema} has no `type`"));
    }
    if schema_type == "array" && !schema.get("items").is_set() {
        schema.report_key(format_args!("the array {schema} has no `items`"));
    }

    // A generated CRD has tens of thousands of schemas. Going through the keywords that each has is
    // much faster than searching it for every keyword that it might have.
    for keyword in schema.members() {
        if keyword.is_set() {
            check_structural_keyword(keyword, schema, schema_type);
        }
    }
}

fn check_structural_keyword(keyword: Field<'_>, schema: Field<'_>, schema_type: &str) {
    let require_type = |required: &str| {
        if schema_type != required && TYPES.contains(&schema_type) {
            keyword.report_key(format_args!("{keyword} needs `type: {required}`"));
        }
    };
    match keyword.key {
        "type" => {}
        "properties" => {
            for property in keyword.members() {
                check_structural(property);
            }
        }
        // These three have decoders of their own, which do not turn scalars into strings.
        "items" => check_structural(keyword.strict()),
        "additionalProperties" => check_additional_properties(keyword.strict(), schema),
        "default" => check_default(keyword.strict(), schema, schema_type),
        PRESERVE_UNKNOWN if keyword.boolean() == Some(false) => {
            keyword.must_be("true, or left out");
        }
        INT_OR_STRING if keyword.is_true() && schema.get(PRESERVE_UNKNOWN).is_true() => {
            keyword.report_key(format_args!("{keyword} rules out `{PRESERVE_UNKNOWN}`"));
        }
        EMBEDDED_RESOURCE if keyword.is_true() => {
            schema.get("type").required().one_of(&["object"]);
            check_common_fields(schema.get("properties"));
            if !schema.get(PRESERVE_UNKNOWN).is_true() {
                schema.get("properties").required();
            }
        }
        MAP_TYPE => {
            keyword.one_of(&["atomic", "granular"]);
            require_type("object");
        }
        LIST_TYPE => {
            keyword.one_of(&["atomic", "set", "map"]);
            require_type("array");
            check_list_items(schema, keyword.text());
        }
        LIST_MAP_KEYS if keyword.has_content() => {
            schema.get(LIST_TYPE).required().one_of(&["map"]);
        }
        VALIDATIONS => {
            for validation in keyword.items() {
                validation.get("rule").required();
                validation.get("reason").one_of(&VALIDATION_REASONS);
            }
        }
        _ => check_value_keyword(keyword),
    }
}

/// The keyword holds a schema or a boolean.
fn check_additional_properties(keyword: Field<'_>, schema: Field<'_>) {
    if schema.get("properties").has_content() && !(keyword.is_scalar() && keyword.is_true()) {
        keyword.report_key("a schema may have `properties` or `additionalProperties`, not both");
    }
    if keyword.is_scalar() {
        keyword.expect_boolean();
    } else {
        check_structural(keyword);
    }
}

/// Checks a keyword whose rules are the same under a junctor as anywhere else.
fn check_value_keyword(keyword: Field<'_>) {
    match keyword.key {
        "description" | "title" | "format" => keyword.expect_string(),
        "nullable" | "exclusiveMinimum" | "exclusiveMaximum" => keyword.expect_boolean(),
        "required" => {
            for name in keyword.items() {
                name.expect_string();
            }
        }
        "enum" => keyword.expect_list(),
        "minimum" | "maximum" | "multipleOf" => keyword.expect_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            keyword.expect_integer();
        }
        "uniqueItems" if keyword.is_true() => keyword
            .with_remedy("use x-kubernetes-list-type: set")
            .report_key("`uniqueItems` is not allowed"),
        "pattern" => {
            if let Some(error) = pattern::find_error(keyword.text()) {
                keyword.report(error);
            }
        }
        key if UNSUPPORTED_SCHEMA_KEYWORDS.contains(&key) && is_in_effect(keyword) => {
            keyword.report_key(format_args!("Kubernetes does not support {keyword}"));
        }
        _ if is_junctor(keyword) && !spells_out_int_or_string(keyword) => {
            for branch in branches(keyword) {
                check_under_junctor(branch);
            }
        }
        _ => keyword.check_key_for_typo(crd_field_names()),
    }
}

fn check_under_junctor(schema: Field<'_>) {
    for keyword in schema.members() {
        match keyword.key {
            key if STRUCTURAL_KEYWORDS.contains(&key) && is_in_effect(keyword) => keyword
                .report_key(format_args!(
                    "{keyword} may not stand under allOf, anyOf, oneOf or not"
                )),
            "properties" => {
                for property in keyword.members() {
                    check_under_junctor(property);
                }
            }
            "items" => check_under_junctor(keyword),
            _ => check_value_keyword(keyword),
        }
    }
}

fn is_junctor(keyword: Field<'_>) -> bool {
    JUNCTORS.contains(&keyword.key)
}

/// `not` holds one schema, and the other junctors hold a list of them.
fn branches(junctor: Field<'_>) -> Vec<Field<'_>> {
    if junctor.key == "not" { vec![junctor] } else { junctor.items().collect() }
}

/// This is the only form in which `type` is allowed under a junctor.
fn spells_out_int_or_string(junctor: Field<'_>) -> bool {
    junctor.key == "anyOf"
        && junctor.items().map(|branch| branch.get("type").text()).eq(["integer", "string"])
}

fn check_list_items(schema: Field<'_>, list_type: &str) {
    let items = schema.get("items");
    match (list_type, items.get("type").text()) {
        ("set", "object") if items.get(MAP_TYPE).text() != "atomic" => {
            items.report_key(format_args!("objects in a set need `{MAP_TYPE}: atomic`"));
        }
        ("map", "object") => {
            let keys = schema.get(LIST_MAP_KEYS).required();
            for key in duplicates(keys.items(), Field::text) {
                key.report("this key is listed twice");
            }
            for key in keys.items().take(MAX_CHECKED_MAP_KEYS) {
                check_list_map_key(key, items);
            }
        }
        ("map", _) => {
            items.get("type").one_of(&["object"]);
        }
        _ => {}
    }
}

fn check_list_map_key(key: Field<'_>, items: Field<'_>) {
    let name = key.text();
    let is_required = items.get("required").items().any(|required| required.text() == name);
    let problem = match items.get("properties").members().find(|property| property.key == name) {
        None => "is not among the items' `properties`",
        Some(property) if matches!(property.get("type").text(), "object" | "array") => {
            "is not a scalar"
        }
        Some(property) if !is_required && !property.get("default").is_set() => {
            "must be required or have a default"
        }
        Some(_) => return,
    };
    key.report(format_args!("the list's key {name:.60} {problem}"));
}

fn check_default(default: Field<'_>, schema: Field<'_>, schema_type: &str) {
    match schema_type {
        "string" => default.expect_string(),
        "boolean" => default.expect_boolean(),
        "integer" => default.expect_integer(),
        "number" => default.expect_number(),
        "array" => default.expect_list(),
        "object" => {
            let given: BTreeSet<&str> = default.members().map(|member| member.key).collect();
            let mut required = schema.get("required").items().map(Field::text);
            if let Some(name) = required.find(|name| !given.contains(name)) {
                default.report(format_args!("the default lacks {name:.60}, which is required"));
            }
        }
        _ => {}
    }

    let allowed = schema.get("enum");
    if let Some(text) = default.if_string()
        && allowed.has_content()
        && !allowed.items().any(|value| value.if_string() == Some(text))
    {
        default.must_be("one of the values under `enum`");
    }

    let number = |field: Field<'_>| field.node().and_then(Node::number);
    if let Some(value) = number(default) {
        let is_too_small = number(schema.get("minimum")).is_some_and(|minimum| value < minimum);
        let is_too_large = number(schema.get("maximum")).is_some_and(|maximum| value > maximum);
        if is_too_small || is_too_large {
            default.must_be("within `minimum` and `maximum`");
        }
    }
}

/// The API server treats most keywords that are empty or false as missing.
fn is_in_effect(keyword: Field<'_>) -> bool {
    match keyword.key {
        "default" | "additionalProperties" => keyword.is_set(),
        _ => keyword.has_content() && keyword.node().and_then(Node::boolean) != Some(false),
    }
}
