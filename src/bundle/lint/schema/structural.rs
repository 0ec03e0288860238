//! The rules for a schema that is not under a junctor.

use super::junctors::{self, is_junctor};
use super::keywords::{
    self, EMBEDDED_RESOURCE, INT_OR_STRING, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN,
    VALIDATIONS, holds_schemas,
};
use super::{cel, defaults, lists};
use crate::bundle::lint::field::Field;
use crate::k8s::Validator;

/// The fields that every object has.
pub const COMMON_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
const TYPES: [&str; 6] = ["object", "array", "string", "integer", "number", "boolean"];

/// What a schema inherits from those around it.
#[derive(Clone, Copy)]
pub struct Place {
    /// False within a list whose items have no keys.
    has_old_value: bool,
    /// The API server does not look at the defaults under `additionalProperties`, and has other
    /// rules for those in an embedded resource's metadata.
    checks_defaults: bool,
}

impl Place {
    pub const ROOT: Self = Self { has_old_value: true, checks_defaults: true };
}

/// Checks a schema and all those within it.
pub fn check(schema: Field<'_>, place: Place, validator: &mut Validator) {
    let schema_type = schema.get("type").one_of(&TYPES).text();
    if !schema.get("type").has_content()
        && !schema.is_scalar()
        && !schema.get("$ref").is_set()
        && !may_lack_type(schema)
    {
        schema
            .get("type")
            .with_remedy("give it a type, or set x-kubernetes-preserve-unknown-fields: true")
            .report_key(format_args!("the schema of {schema} has no `type`"));
    }
    if schema_type == "array" && !schema.get("items").is_set() {
        schema.report_key(format_args!("the array {schema} has no `items`"));
    }
    keywords::check_each(schema, &mut |keyword| {
        check_keyword(keyword, schema, schema_type, place, validator);
    });
}

fn may_lack_type(schema: Field<'_>) -> bool {
    schema.get(INT_OR_STRING).is_true() || schema.get(PRESERVE_UNKNOWN).is_true()
}

fn check_keyword(
    keyword: Field<'_>,
    schema: Field<'_>,
    schema_type: &str,
    place: Place,
    validator: &mut Validator,
) {
    let require_type = |required: &str| {
        // Any other type has a fault of its own.
        if schema_type != required && (TYPES.contains(&schema_type) || may_lack_type(schema)) {
            keyword.report_key(format_args!("{keyword} needs `type: {required}`"));
        }
    };
    match keyword.key {
        "properties" => {
            for property in keyword.members() {
                let is_metadata =
                    property.key == "metadata" && schema.get(EMBEDDED_RESOURCE).is_true();
                let checks_defaults = place.checks_defaults && !is_metadata;
                check(property, Place { checks_defaults, ..place }, validator);
            }
        }
        "items" if schema_type == "array" || holds_schemas(keyword) => {
            let has_old_value = place.has_old_value && schema.get(LIST_TYPE).text() == "map";
            check(keyword, Place { has_old_value, ..place }, validator);
        }
        "additionalProperties" => check_additional_properties(keyword, schema, place, validator),
        "default" if place.checks_defaults => defaults::check(keyword, schema, validator),
        INT_OR_STRING if keyword.is_true() => {
            for other in schema.get_each(&[PRESERVE_UNKNOWN, EMBEDDED_RESOURCE]) {
                if other.is_true() {
                    keyword.report_key(format_args!("{keyword} rules out {other}"));
                }
            }
        }
        EMBEDDED_RESOURCE if keyword.is_true() => check_embedded_resource(schema),
        MAP_TYPE => {
            keyword.required().one_of(&["atomic", "granular"]);
            require_type("object");
        }
        LIST_TYPE => {
            keyword.required().one_of(&["atomic", "set", "map"]);
            require_type("array");
            lists::check(schema, keyword.text());
        }
        LIST_MAP_KEYS if keyword.has_content() => {
            schema.get(LIST_TYPE).required().one_of(&["map"]);
        }
        VALIDATIONS => {
            for validation in keyword.items() {
                cel::check(validation, schema, place.has_old_value);
            }
        }
        _ if is_junctor(keyword) => junctors::check(keyword),
        _ => {}
    }
}

/// The keyword holds a schema or a boolean.
fn check_additional_properties(
    keyword: Field<'_>,
    schema: Field<'_>,
    place: Place,
    validator: &mut Validator,
) {
    if schema.get("properties").has_content() && !(keyword.is_scalar() && keyword.is_true()) {
        keyword.report_key("a schema may have `properties` or `additionalProperties`, not both");
    }
    if keyword.is_scalar() {
        keyword.expect_boolean();
    } else {
        check(keyword, Place { checks_defaults: false, ..place }, validator);
    }
}

fn check_embedded_resource(schema: Field<'_>) {
    schema.get("type").required().one_of(&["object"]);
    schema.get("additionalProperties").only_for("an object that is no embedded resource");
    check_common_fields(schema);
    if !schema.get(PRESERVE_UNKNOWN).is_true() {
        schema.get("properties").required();
    }
}

pub fn check_common_fields(schema: Field<'_>) {
    for property in schema.get("properties").members() {
        if COMMON_FIELDS.contains(&property.key) {
            let expected = if property.key == "metadata" { "object" } else { "string" };
            property.get("type").required().one_of(&[expected]);
        }
    }
}
