//! Checks the names and the types of an object's fields against k8s-openapi's types.
//!
//! It runs after the rules, whose faults have more exact codes and so should be the ones kept.

use super::data;
use super::field::{Field, MAX_STRUCT_FIELDS};
use super::metadata::Decoding;
use crate::bundle::csv::expected_instead;
use crate::k8s::{METADATA_SCHEMA, Schema, Struct};

/// `schema` is `None` for a custom resource, of which only the metadata is known.
pub fn check_object(root: Field<'_>, schema: Option<&Schema>, decoding: Decoding) {
    if let Schema::Struct(fields) = &*METADATA_SCHEMA {
        // OLM replaces these before the API server sees them.
        let replaced: &[&str] = match decoding {
            Decoding::Typed => &[],
            Decoding::Unstructured => &["labels", "namespace"],
        };
        check_struct(root.get("metadata"), fields, replaced);
    }
    if let Some(Schema::Struct(fields)) = schema {
        check_struct(root, fields, &["metadata"]);
    }
}

pub fn check(field: Field<'_>, schema: &Schema) {
    let Some(node) = field.node() else { return };
    match schema {
        Schema::Struct(fields) => check_struct(field, fields, &[]),
        Schema::List(item_schema) => {
            for item in field.items() {
                check(item, item_schema);
            }
        }
        Schema::Map(value_schema) => {
            for value in field.members() {
                check(value, value_schema);
            }
        }
        Schema::String => field.expect_string(),
        Schema::Bytes => drop(data::decode(field)),
        _ => {
            if let Some(expected) = expected_instead(node, schema) {
                field.report_expected(expected);
            }
        }
    }
}

fn check_struct(map: Field<'_>, fields: &Struct, skipped: &[&str]) {
    for member in map.members() {
        match member.as_field_of(fields) {
            Some((field, _)) if skipped.contains(&field.key) => {}
            Some((field, schema)) => check(field, schema),
            None if member.is_set() => {
                let is_lacking =
                    |name: &&str| map.has_more_than(MAX_STRUCT_FIELDS) || !map.get(name).is_set();
                member.report_unknown(member.likely_name(fields).filter(is_lacking));
            }
            None => {}
        }
    }
}
