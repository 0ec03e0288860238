//! The rules for the top of a version's schema.

use super::junctors::{self, is_junctor};
use super::keywords::{EMBEDDED_RESOURCE, INT_OR_STRING, MAP_TYPE, is_in_effect, keywords};
use super::structural::{self, COMMON_FIELDS};
use crate::bundle::Code;
use crate::bundle::lint::field::Field;
use crate::k8s::Validator;

/// With a status subresource, these are refused besides the junctors.
const NOT_WITH_STATUS: [&str; 7] = [
    "default",
    "enum",
    "minProperties",
    "maxProperties",
    EMBEDDED_RESOURCE,
    INT_OR_STRING,
    MAP_TYPE,
];

/// `validator` is for the defaults.
pub fn check(root: Field<'_>, has_status_subresource: bool, validator: &mut Validator) {
    let root = root.with_code(Code::InvalidSchema);
    root.get("type").one_of(&["object"]);
    for keyword in keywords(root).filter(|keyword| is_in_effect(*keyword)) {
        if matches!(keyword.key, "additionalProperties" | "nullable") {
            keyword.report_key(format_args!("the root may not have {keyword}"));
        } else if has_status_subresource
            && (is_junctor(keyword) || NOT_WITH_STATUS.contains(&keyword.key))
        {
            keyword.report_key(format_args!(
                "with a status subresource, the root may not have {keyword}"
            ));
        }
    }
    for property in root.get("properties").members() {
        if COMMON_FIELDS.contains(&property.key) {
            check_no_default(property);
        }
        if property.key == "metadata" {
            check_metadata(property);
        }
    }
    junctors::check_declared(root, root);
    structural::check_common_fields(root);
    structural::check(root, structural::Place::ROOT, validator);
}

fn check_no_default(schema: Field<'_>) {
    schema.get("default").only_for("other fields than apiVersion, kind and metadata");
    for property in schema.get("properties").members() {
        check_no_default(property);
    }
}

fn check_metadata(schema: Field<'_>) {
    let message = "the schema of `metadata` may restrict only name and generateName";
    for keyword in keywords(schema).filter(|keyword| is_in_effect(*keyword)) {
        if !matches!(keyword.key, "type" | "properties" | "example" | "externalDocs") {
            keyword.report_key(message);
        }
    }
    for property in schema.get("properties").members() {
        if !matches!(property.key, "name" | "generateName") {
            property.report_key(message);
        }
    }
}
