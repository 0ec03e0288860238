//! Checks a `default` against the schema that it stands in.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::junctors::{branches, is_junctor};
use super::keywords::{EMBEDDED_RESOURCE, PRESERVE_UNKNOWN, VALIDATIONS, keywords};
use super::structural::COMMON_FIELDS;
use crate::bundle::lint::field::Field;
use crate::k8s::{Json, Validator};
use crate::yaml::{Node, to_value};

pub fn check(default: Field<'_>, schema: Field<'_>, validator: &mut Validator) {
    // These give advice on quotes, which the validator does not.
    match schema.get("type").text() {
        "string" => default.expect_string(),
        "boolean" => default.expect_boolean(),
        "integer" => default.expect_integer(),
        "number" => default.expect_number(),
        _ => {}
    }

    let Some(node) = default.node() else { return };
    let mut keys = BTreeSet::new();
    collect_keys(node, &mut keys);
    let (value, schema) = (to_value(node), to_json(schema, &keys));
    if let Some(fault) = validator.fault(&schema, &value) {
        default.report(format_args!("the default breaks its own schema: {fault:.300}"));
    } else if let Some(name) = undeclared_field(&schema, &value) {
        default.report(format_args!("the default has {name:.60}, which its schema does not"));
    }
}

fn collect_keys<'a>(node: &'a Node<'_>, keys: &mut BTreeSet<&'a str>) {
    for item in node.items() {
        collect_keys(item, keys);
    }
    for member in node.members() {
        keys.insert(&member.key);
        collect_keys(&member.node, keys);
    }
}

/// The schema with only the properties named in `keys`, since a huge object often defaults to `{}`.
fn to_json(schema: Field<'_>, keys: &BTreeSet<&str>) -> Value {
    let Some(node) = schema.node() else { return Value::Null };
    if !node.is_map() {
        return to_value(node);
    }
    let mut json = Map::new();
    for keyword in keywords(schema) {
        let value = match keyword.key {
            "description" | "default" | "example" | VALIDATIONS => continue,
            "properties" => {
                let named = keyword.members().filter(|property| keys.contains(property.key));
                named.map(|property| (property.key, to_json(property, keys))).collect()
            }
            // OLM turns an unquoted scalar into a string here.
            "pattern" => keyword.text().into(),
            "required" => keyword.items().map(Field::text).collect(),
            "items" | "additionalProperties" | "not" => to_json(keyword, keys),
            _ if is_junctor(keyword) => {
                branches(keyword).into_iter().map(|branch| to_json(branch, keys)).collect()
            }
            _ => keyword.node().map(to_value).unwrap_or_default(),
        };
        json.insert(keyword.key.into(), value);
    }
    json.into()
}

/// The first key in `value` that the API server would prune.
fn undeclared_field<'a>(schema: &Value, value: &'a Value) -> Option<&'a str> {
    if !schema.is_object() || schema.at(PRESERVE_UNKNOWN) == true {
        return None;
    }
    for (key, member) in value.members("") {
        if schema.at(EMBEDDED_RESOURCE) == true && COMMON_FIELDS.contains(&key.as_str()) {
            continue;
        }
        let declared = schema.at("properties").get(key).or(schema.get("additionalProperties"));
        let Some(declared) = declared else { return Some(key) };
        if let Some(name) = undeclared_field(declared, member) {
            return Some(name);
        }
    }
    value.items("").iter().find_map(|item| undeclared_field(schema.at("items"), item))
}
