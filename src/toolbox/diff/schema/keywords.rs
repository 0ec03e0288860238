//! Classifies a change to one keyword that limits a value.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Value;

use super::place::Place;
use super::{
    EMBEDDED_RESOURCE, INT_OR_STRING, LIST_MAP_KEYS, LIST_TYPE, alternatives, as_set, type_of,
};
use crate::k8s::Json;
use crate::toolbox::diff::change::Code;
use crate::toolbox::diff::pair::Pair;
use crate::toolbox::json::JsonExt;

/// The API server ignores any other format, and the dashes in these.
const CHECKED_FORMATS: &str = "bsonobjectid byte cidr creditcard date datetime duration email float \
    hexcolor hostname int32 ipv4 ipv6 isbn isbn10 isbn13 k8slongname k8sshortname mac rgbcolor ssn \
    uri uuid uuid3 uuid4 uuid5";

/// The keyword's value, or null if leaving the keyword out would mean the same.
pub fn effective_value<'a>(schema: &'a Value, keyword: &str) -> &'a Value {
    let value = schema.get(keyword).unwrap_or(&Value::Null);
    let is_default = match keyword {
        "default" | "example" => false,
        "minLength" | "minItems" | "minProperties" => *value == 0,
        LIST_TYPE => value == "atomic",
        "x-kubernetes-map-type" => value == "granular",
        // controller-gen repeats the two types here.
        "anyOf" if schema.is_true(INT_OR_STRING) => {
            matches!(value.items(""), [integer, string] if is_only(integer, "integer") && is_only(string, "string"))
        }
        _ => *value == false || value == "" || value.as_array().is_some_and(Vec::is_empty),
    };
    if is_default { &Value::Null } else { value }
}

fn is_only(branch: &Value, type_name: &str) -> bool {
    branch.members("").all(|(key, value)| key == "type" && value == type_name)
}

/// `values` are those of `keyword` at `place`, and they differ.
pub fn classify(keyword: &str, values: Pair<&Value>, place: &Place<'_>) -> Code {
    let Pair { old, new } = values;
    let widened_if =
        |is_wider| if is_wider { Code::SchemaWidened } else { Code::SchemaUnclassified };
    match keyword {
        // `compare_defaults` reports what else follows from it.
        "default" => Code::DefaultChanged,
        // This says only how server-side apply merges the value.
        "x-kubernetes-map-type" => Code::CrdChanged,
        _ if !applies_to(keyword, type_of(place.schemas.old)) => Code::CrdChanged,
        "maximum" | "exclusiveMaximum" => classify_bound(place, Bound::MAXIMUM),
        "minimum" | "exclusiveMinimum" => classify_bound(place, Bound::MINIMUM),
        "maxLength" | "maxItems" | "maxProperties" => {
            classify_bound(place, Bound { keyword, exclusive: None, wider: Ordering::Greater })
        }
        "minLength" | "minItems" | "minProperties" => {
            classify_bound(place, Bound { keyword, exclusive: None, wider: Ordering::Less })
        }
        "uniqueItems" if *new == true => Code::BoundNarrowed,
        "pattern" | "format" | "multipleOf" | "uniqueItems" | "allOf" | "anyOf" | "oneOf"
        | "not" | LIST_TYPE | EMBEDDED_RESOURCE
            if new.is_null() =>
        {
            Code::SchemaWidened
        }
        "pattern" => {
            let Pair { old, new } = values.map(|pattern| listed_words(pattern.text("")));
            widened_if(old.zip(new).is_some_and(|(old, new)| old.is_subset(&new)))
        }
        "format" => {
            let format = new.text("").replace('-', "");
            widened_if(CHECKED_FORMATS.split(' ').all(|checked| checked != format))
        }
        "multipleOf" => {
            let Pair { old, new } = values.map(Value::as_f64);
            widened_if(old.zip(new).is_some_and(|(old, new)| old % new == 0.0))
        }
        "allOf" | "anyOf" | "oneOf" | "not" => {
            widened_if(alternatives::is_wider(keyword, values, place))
        }
        // Items with different keys are different items.
        LIST_TYPE => widened_if(old == "map" && new == "set"),
        // Without keys the list has another type, which has a line of its own.
        LIST_MAP_KEYS if old.is_null() || new.is_null() => Code::CrdChanged,
        LIST_MAP_KEYS => widened_if(as_set(new).is_superset(&as_set(old))),
        _ => Code::SchemaUnclassified,
    }
}

/// The words of a pattern such as `^(a|b)$`. `None` for any other pattern.
fn listed_words(pattern: &str) -> Option<BTreeSet<&str>> {
    let list = pattern.strip_prefix("^(")?.strip_suffix(")$")?;
    let list = list.strip_prefix("?:").unwrap_or(list);
    let is_plain = list.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"|-_".contains(&byte));
    is_plain.then(|| list.split('|').collect())
}

/// A keyword for strings, say, lets any number pass.
fn applies_to(keyword: &str, type_name: &str) -> bool {
    let types: &[&str] = match keyword {
        "pattern" | "minLength" | "maxLength" => &["string", "int-or-string"],
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            &["integer", "number", "int-or-string"]
        }
        "minItems" | "maxItems" => &["array"],
        "minProperties" | "maxProperties" => &["object"],
        _ => return true,
    };
    type_name.is_empty() || types.contains(&type_name)
}

#[derive(Clone, Copy)]
struct Bound<'a> {
    keyword: &'a str,
    /// The keyword that excludes the bound's own value.
    exclusive: Option<&'a str>,
    /// How a bound compares to another if it accepts more.
    wider: Ordering,
}

impl Bound<'_> {
    const MAXIMUM: Self =
        Self { keyword: "maximum", exclusive: Some("exclusiveMaximum"), wider: Ordering::Greater };
    const MINIMUM: Self =
        Self { keyword: "minimum", exclusive: Some("exclusiveMinimum"), wider: Ordering::Less };

    /// The bound's value, and whether that value itself is accepted.
    fn of(self, schema: &Value, is_integer: bool) -> Option<(f64, bool)> {
        let value = effective_value(schema, self.keyword).as_f64()?;
        let is_exclusive = self.exclusive.is_some_and(|keyword| schema.is_true(keyword));
        if is_integer && is_exclusive && value.fract() == 0.0 {
            let step = if self.wider == Ordering::Greater { -1.0 } else { 1.0 };
            return Some((value + step, true));
        }
        Some((value, !is_exclusive))
    }

    /// What the bound limits in a value: a number itself, or the length of a string.
    fn measure(self, value: &Value) -> Option<f64> {
        match value {
            Value::String(text) if self.exclusive.is_none() => Some(text.chars().count() as f64),
            other => self.exclusive.and(other.as_f64()),
        }
    }
}

fn classify_bound(place: &Place<'_>, bound: Bound<'_>) -> Code {
    let is_integer = type_of(place.schemas.old) == "integer";
    let Pair { old, new } = place.schemas.map(|schema| bound.of(schema, is_integer));
    let Some((new, accepts_new)) = new else { return Code::SchemaWidened };
    let covers = |(old, accepts_old): (f64, bool)| {
        new.partial_cmp(&old) == Some(bound.wider) || (new == old && (accepts_new || !accepts_old))
    };
    if old.is_some_and(covers) {
        return Code::SchemaWidened;
    }

    let listed = place.schemas.old.items("enum");
    let is_within = |value| bound.measure(value).is_some_and(|size| covers((size, true)));
    if !listed.is_empty() && listed.iter().all(is_within) {
        Code::CrdChanged
    } else {
        Code::BoundNarrowed
    }
}

pub fn describe_change(keyword: &str, values: Pair<&Value>) -> String {
    let Pair { old, new } = values.map(|value| match value {
        // A pattern is easier to read without JSON's escapes.
        Value::String(text) => format!("\"{text}\""),
        other => other.to_string(),
    });
    if values.old.is_null() {
        format!("now has {keyword}: {new:.200}")
    } else if values.new.is_null() {
        format!("no longer has {keyword}: {old:.200}")
    } else {
        format!("has {keyword}: {new:.200} in place of {old:.200}")
    }
}
