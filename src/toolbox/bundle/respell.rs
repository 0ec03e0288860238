//! Gives the fields of a CSV or a CRD their usual letter case.
//!
//! OLM reads a field in any case, but the API server and our reads by path know only one. OLM sorts
//! the keys before it decodes them, so of two spellings the later one in that order wins.

use serde_json::{Map, Value};

use super::crd_fields::crd_field_names;
use crate::bundle::csv::CSV_SCHEMA;
use crate::bundle::{CRD_KIND, CSV_KIND, Entry};
use crate::error::Result;
use crate::k8s::{Schema, Struct};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownFields {
    Keep,
    Drop,
}

impl Entry {
    /// The entry's first document. The fields of a CSV or a CRD have their usual letter case.
    pub fn respelled(&self) -> Result<Value> {
        let mut json = self.value()?;
        if self.is_of_kind(CSV_KIND) {
            respell(&mut json, &CSV_SCHEMA, UnknownFields::Keep);
        } else if self.is_of_kind(CRD_KIND) {
            respell_crd(&mut json);
        }
        Ok(json)
    }
}

pub fn respell(json: &mut Value, schema: &Schema, unknown: UnknownFields) {
    match (json, schema) {
        (json, Schema::Shared(schema)) => respell(json, schema, unknown),
        (Value::Array(items), Schema::List(item_schema)) => {
            for item in items {
                respell(item, item_schema, unknown);
            }
        }
        (Value::Object(members), Schema::Map(value_schema)) => {
            for value in members.values_mut() {
                respell(value, value_schema, unknown);
            }
        }
        (Value::Object(members), Schema::Struct(fields)) => {
            respell_struct(members, fields, unknown);
        }
        _ => {}
    }
}

fn respell_struct(members: &mut Map<String, Value>, fields: &Struct, unknown: UnknownFields) {
    for field in &fields.fields {
        let spellings = members.keys().filter(|key| key.eq_ignore_ascii_case(field.name));
        if let Some(key) = spellings.max().cloned()
            && let Some(mut value) = members.remove(&key)
        {
            respell(&mut value, &field.schema, unknown);
            members.insert(field.name.into(), value);
        }
    }
    if unknown == UnknownFields::Drop {
        members.retain(|key, _| match fields.field(key) {
            Some(field) => field.name == key,
            None => fields.may_have_newer_field(key),
        });
    }
}

/// Uses one list of names for all levels, so it works for both v1 and v1beta1.
fn respell_crd(json: &mut Value) {
    match json {
        Value::Array(items) => {
            for item in items {
                respell_crd(item);
            }
        }
        Value::Object(members) => {
            for (mut key, mut value) in std::mem::take(members) {
                let usual = crd_field_names().iter().find(|name| name.eq_ignore_ascii_case(&key));
                if let Some(usual) = usual {
                    key.replace_range(.., usual);
                }
                respell_crd_field(&key, &mut value);
                members.insert(key, value);
            }
        }
        _ => {}
    }
}

fn respell_crd_field(name: &str, value: &mut Value) {
    match (name, value) {
        // The author chooses the keys within these.
        ("metadata" | "default" | "example" | "enum", _) => {}
        ("properties", Value::Object(schemas)) => {
            for schema in schemas.values_mut() {
                respell_crd(schema);
            }
        }
        (_, value) => respell_crd(value),
    }
}
