//! Reads the keywords of a schema, and checks those whose rules are the same everywhere.

use crate::bundle::lint::field::{Field, MAX_STRUCT_FIELDS};
use crate::bundle::lint::shape;
use crate::k8s::{KEYWORDS_SCHEMA, Schema, UNSUPPORTED_SCHEMA_KEYWORDS, translate_pattern};
use crate::yaml::Node;

pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED_RESOURCE: &str = "x-kubernetes-embedded-resource";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const VALIDATIONS: &str = "x-kubernetes-validations";

/// The keywords that are set, under their usual names.
pub fn keywords(schema: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    let members = schema.members().take(MAX_STRUCT_FIELDS);
    members.filter_map(|member| Some(resolve(member)?.0)).filter(|keyword| keyword.is_set())
}

/// Checks the type of each keyword, after `check_keyword` has applied its own rules to it.
///
/// A generated CRD has tens of thousands of schemas. Going through the keywords that each has is
/// much faster than searching it for every keyword that it might have.
pub fn check_each<'a>(schema: Field<'a>, check_keyword: &mut dyn FnMut(Field<'a>)) {
    for member in schema.members().take(MAX_STRUCT_FIELDS).filter(|member| member.is_set()) {
        if let Some((keyword, keyword_type)) = resolve(member) {
            check_keyword(keyword);
            check_anywhere(keyword);
            shape::check(keyword, keyword_type);
        } else if let Schema::Struct(fields) = &*KEYWORDS_SCHEMA
            // Generators leave many keywords of their own, which do no harm.
            && let Some(name) = member.likely_name(fields)
        {
            member.report_unknown(Some(name));
        }
    }
}

fn resolve(member: Field<'_>) -> Option<(Field<'_>, &'static Schema)> {
    let Schema::Struct(fields) = &*KEYWORDS_SCHEMA else { return None };
    let (keyword, keyword_type) = member.as_field_of(fields)?;
    // These have decoders of their own, which are those of the API server.
    let is_strict = matches!(keyword.key, "items" | "additionalProperties" | "default");
    Some((if is_strict { keyword.strict() } else { keyword }, keyword_type))
}

/// The schema under `items` or `additionalProperties`.
pub fn inner<'a>(schema: Field<'a>, keyword: &'a str) -> Field<'a> {
    let inner = schema.get(keyword).strict();
    if inner.node().is_some_and(Node::is_map) { inner } else { schema.missing_child(keyword) }
}

/// Go takes a scalar or an empty list under `items` for no schema at all.
pub fn holds_schemas(items: Field<'_>) -> bool {
    items.node().is_some_and(|node| node.is_map() || !node.items().is_empty())
}

fn check_anywhere(keyword: Field<'_>) {
    match keyword.key {
        "uniqueItems" if keyword.is_true() => keyword
            .with_remedy("use x-kubernetes-list-type: set")
            .report_key("`uniqueItems` is not allowed"),
        "pattern" => {
            if let Err(error) = translate_pattern(keyword.text()) {
                keyword.report(error);
            }
        }
        PRESERVE_UNKNOWN if keyword.boolean() == Some(false) => {
            keyword.must_be("true, or left out");
        }
        key if (key == "$schema" || UNSUPPORTED_SCHEMA_KEYWORDS.contains(&key))
            && is_in_effect(keyword) =>
        {
            keyword.report_key(format_args!("Kubernetes does not support {keyword}"));
        }
        _ => {}
    }
}

/// The API server treats most keywords that are empty or false as missing.
pub fn is_in_effect(keyword: Field<'_>) -> bool {
    match keyword.key {
        "default" | "additionalProperties" | "additionalItems" | "$ref" | "not" => keyword.is_set(),
        _ => keyword.has_content() && keyword.node().and_then(Node::boolean) != Some(false),
    }
}
