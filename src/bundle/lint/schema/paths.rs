//! Finds the schema of a field by its name or its path.

use crate::bundle::lint::field::{Field, MAX_STRUCT_FIELDS};

/// Each lookup is a search, so a larger object could make the work quadratic.
const MAX_SEARCHED_PROPERTIES: usize = 500;

#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Found(Field<'a>),
    Missing,
    /// We cannot tell.
    Unknown,
}

/// One of the `properties` of a schema.
pub fn property<'a>(schema: Field<'a>, name: &str) -> Lookup<'a> {
    if schema.has_more_than(MAX_STRUCT_FIELDS) {
        return Lookup::Unknown;
    }
    let properties = schema.get("properties");
    if properties.has_more_than(MAX_SEARCHED_PROPERTIES) {
        return Lookup::Unknown;
    }
    properties
        .members()
        .find(|property| property.key == name)
        .map_or(Lookup::Missing, Lookup::Found)
}

/// One of the `properties` of a schema, or else an entry if it describes a map.
pub fn member<'a>(schema: Field<'a>, name: &str) -> Lookup<'a> {
    match property(schema, name) {
        Lookup::Missing => match schema.get("additionalProperties").strict() {
            entry if entry.is_scalar() => Lookup::Unknown,
            entry if entry.is_set() => Lookup::Found(entry),
            _ => Lookup::Missing,
        },
        other => other,
    }
}

/// Follows a path such as `.spec.labels['a.b']`.
pub fn find<'a>(mut schema: Field<'a>, mut path: &str) -> Lookup<'a> {
    while !path.is_empty() {
        let step = match path.strip_prefix("['") {
            Some(quoted) => quoted.split_once("']"),
            None => path
                .strip_prefix('.')
                .map(|rest| rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))),
        };
        let Some((name, rest)) = step else { return Lookup::Missing };
        if name.contains('\\') {
            return Lookup::Unknown;
        }
        match member(schema, name) {
            Lookup::Found(inner) => (schema, path) = (inner, rest),
            other => return other,
        }
    }
    Lookup::Found(schema)
}
