//! Checks a custom resource against a CRD's schema, as OLM does before it updates the CRD. No I/O.
//!
//! Like OLM, it applies no defaults and runs no CEL rules. What it cannot judge, it passes.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex_automata::nfa::thompson::Config;
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use serde_json::{Map, Value};

use crate::k8s::Json;
use crate::toolbox::json::JsonExt;

const DATE: &str = r"^\d{4}-\d\d-\d\d$";
const DATE_TIME: &str = r"(?i)^\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(\.\d+)?(z|[+-]\d\d:\d\d)$";
const UUID: &str = r"(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$";
/// Of one compiled pattern, as in the regex crate.
const MAX_PATTERN_BYTES: usize = 10 << 20;

/// The path to a value, and what is wrong with it.
type Checked = Result<(), (String, String)>;

#[derive(Default)]
pub struct Validator {
    /// `None` for a pattern that only Go can read.
    patterns: HashMap<String, Option<(PikeVM, Cache)>>,
    /// How many patterns and formats it has passed without knowing them.
    guesses: usize,
}

impl Validator {
    /// The first fault, such as `spec.size must be at most 3`.
    pub fn fault(&mut self, schema: &Value, resource: &Value) -> Option<String> {
        let (path, fault) = self.check(schema, resource).err()?;
        Some(format!("{} {fault}", path.strip_prefix('.').unwrap_or("it")))
    }

    fn check(&mut self, schema: &Value, value: &Value) -> Checked {
        if value.is_null() && schema.is_true("nullable") {
            return Ok(());
        }
        let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let r#type = schema.text("type");
        let (fits, r#type) = match r#type {
            _ if schema.is_true("x-kubernetes-int-or-string") => {
                (is_integer || value.is_string(), "integer or string")
            }
            "object" => (value.is_object(), r#type),
            "array" => (value.is_array(), r#type),
            "string" => (value.is_string(), r#type),
            "boolean" => (value.is_boolean(), r#type),
            "number" => (value.is_number(), r#type),
            "integer" => (is_integer, r#type),
            _ => (true, r#type),
        };
        require(fits, || format!("must be of type {type}"))?;
        let allowed = schema.items("enum");
        let is_it = |it: &Value| it == value || (it.is_number() && it.as_f64() == value.as_f64());
        require(allowed.is_empty() || allowed.iter().any(is_it), || {
            format!("must be one of {:.200}", Value::from(allowed).to_string())
        })?;
        match value {
            Value::Number(number) => check_number(schema, number.as_f64().unwrap_or_default()),
            Value::String(text) => self.check_text(schema, text),
            Value::Array(items) => self.check_items(schema, items),
            Value::Object(fields) => self.check_fields(schema, fields),
            Value::Null | Value::Bool(_) => Ok(()),
        }?;
        self.check_alternatives(schema, value)
    }

    fn check_alternatives(&mut self, schema: &Value, value: &Value) -> Checked {
        schema.items("allOf").iter().try_for_each(|schema| self.check(schema, value))?;
        let (any, one) = (schema.items("anyOf"), schema.items("oneOf"));
        let not = schema.get("not").map(std::slice::from_ref).unwrap_or_default();
        require(any.is_empty() || self.count(any, value).1 > 0, || {
            "must match a schema of anyOf".into()
        })?;
        let (certain, possible) = self.count(one, value);
        require(one.is_empty() || (certain <= 1 && possible >= 1), || {
            "must match one schema of oneOf".into()
        })?;
        require(self.count(not, value).0 == 0, || "must not match the schema of `not`".into())
    }

    /// How many of `schemas` the value certainly matches, and how many it may match.
    fn count(&mut self, schemas: &[Value], value: &Value) -> (usize, usize) {
        schemas.iter().fold((0, 0), |(certain, possible), schema| {
            let (guesses, passes) = (self.guesses, self.check(schema, value).is_ok());
            (
                certain + usize::from(passes && self.guesses == guesses),
                possible + usize::from(passes),
            )
        })
    }

    fn check_text(&mut self, schema: &Value, text: &str) -> Checked {
        check_size(schema, "Length", text.chars().count(), "characters")?;
        if let Some(pattern) = schema.at("pattern").as_str() {
            require(self.matches(pattern, text), || format!("must match {pattern:.200}"))?;
        }
        let format = schema.text("format");
        let fits = match format {
            "byte" => BASE64_STANDARD.decode(text).is_ok(),
            "date" => self.matches(DATE, text),
            "date-time" | "datetime" => self.matches(DATE_TIME, text),
            "email" => text.contains('@'),
            "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
            "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
            "uuid" => self.matches(UUID, text),
            other => {
                self.guesses += usize::from(!other.is_empty());
                true
            }
        };
        require(fits, || format!("must have the format {format}"))
    }

    fn check_items(&mut self, schema: &Value, items: &[Value]) -> Checked {
        check_size(schema, "Items", items.len(), "items")?;
        let Some(schema) = schema.get("items") else { return Ok(()) };
        items.iter().enumerate().try_for_each(|(index, item)| {
            self.check(schema, item).map_err(|(path, fault)| (format!("[{index}]{path}"), fault))
        })
    }

    fn check_fields(&mut self, schema: &Value, fields: &Map<String, Value>) -> Checked {
        check_size(schema, "Properties", fields.len(), "fields")?;
        let mut required = schema.texts("required").into_iter();
        if let Some(name) = required.find(|name| !fields.contains_key(*name)) {
            return Err((format!(".{name}"), "is required".into()));
        }
        fields.iter().try_for_each(|(name, value)| {
            let declared = schema.get("properties").and_then(|all| all.get(name));
            let checked = match declared.or(schema.get("additionalProperties")) {
                Some(Value::Bool(is_allowed)) => require(*is_allowed, || "is not allowed".into()),
                Some(schema) => self.check(schema, value),
                None => Ok(()),
            };
            checked.map_err(|(path, fault)| (format!(".{name}{path}"), fault))
        })
    }

    fn matches(&mut self, pattern: &str, text: &str) -> bool {
        // The regex crate's faster engines would add 0.1 MB to the image.
        let limit = Config::new().nfa_size_limit(Some(MAX_PATTERN_BYTES));
        let compile = || {
            let regex = PikeVM::builder().thompson(limit).build(pattern).ok()?;
            Some((regex.clone(), regex.create_cache()))
        };
        let regex = self.patterns.entry(pattern.into()).or_insert_with(compile);
        self.guesses += usize::from(regex.is_none());
        regex.as_mut().is_none_or(|(regex, cache)| regex.is_match(cache, text))
    }
}

fn check_number(schema: &Value, number: f64) -> Checked {
    let bound = |key: &str| schema.get(key).and_then(Value::as_f64);
    for (key, exclusive, sign, words) in [
        ("minimum", "exclusiveMinimum", 1.0, ["at least", "above"]),
        ("maximum", "exclusiveMaximum", -1.0, ["at most", "below"]),
    ] {
        let Some(bound) = bound(key) else { continue };
        let (margin, [closed, open]) = ((number - bound) * sign, words);
        match schema.is_true(exclusive) {
            true => require(margin > 0.0, || format!("must be {open} {bound}")),
            false => require(margin >= 0.0, || format!("must be {closed} {bound}")),
        }?;
    }
    // With a fraction, the answer depends on rounding.
    let step = bound("multipleOf").filter(|step| *step > 0.0 && step.fract() == 0.0);
    step.map_or(Ok(()), |step| {
        require(number % step == 0.0, || format!("must be a multiple of {step}"))
    })
}

fn check_size(schema: &Value, measure: &str, size: usize, unit: &str) -> Checked {
    let bound = |end: &str| schema.get(format!("{end}{measure}")).and_then(Value::as_u64);
    let (least, most) = (bound("min").unwrap_or(0), bound("max").unwrap_or(u64::MAX));
    require(size as u64 >= least, || format!("must have at least {least} {unit}"))?;
    require(size as u64 <= most, || format!("must have at most {most} {unit}"))
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err((String::new(), fault())) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_keyword_takes_one_value_and_refuses_another() {
        let cases = json!([
            [{"type": "integer"}, 2.0, 2.5, "a must be of type integer"],
            [{"type": "string", "nullable": true}, null, 1, "a must be of type string"],
            [{"type": "string"}, "", null, "a must be of type string"],
            [{"x-kubernetes-int-or-string": true}, "1%", true, "a must be of type integer or string"],
            [{"enum": [1, "b"]}, 1.0, "c", "a must be one of [1,\"b\"]"],
            [{"minimum": 1}, 1, 0, "a must be at least 1"],
            [{"maximum": 3, "exclusiveMaximum": true}, 2, 3, "a must be below 3"],
            [{"multipleOf": 2}, 4, 3, "a must be a multiple of 2"],
            [{"maxLength": 1}, "é", "ab", "a must have at most 1 characters"],
            [{"pattern": "^a+"}, "aab", "ba", "a must match ^a+"],
            [{"format": "date-time"}, "2026-01-02T03:04:05Z", "today", "a must have the format date-time"],
            [{"minItems": 1}, [1], [], "a must have at least 1 items"],
            [{"items": {"required": ["b"]}}, [{"b": 1}], [{"b": 1}, {}], "a[1].b is required"],
            [{"additionalProperties": {"type": "string"}}, {"b": ""}, {"b": 1}, "a.b must be of type string"],
            [{"allOf": [{"minimum": 1}, {"maximum": 2}]}, 1, 3, "a must be at most 2"],
            [{"anyOf": [{"minimum": 5}, {"maximum": 2}]}, 1, 3, "a must match a schema of anyOf"],
            [{"oneOf": [{"minimum": 1}, {"maximum": 2}]}, 3, 2, "a must match one schema of oneOf"],
            [{"not": {"enum": [1]}}, 2, 1, "a must not match the schema of `not`"],
        ]);
        for case in cases.as_array().unwrap() {
            let schema = json!({"properties": {"a": case[0]}});
            let fault =
                |value: &Value| Validator::default().fault(&schema, &json!({"a": value, "b": 1}));
            assert_eq!((fault(&case[1]), fault(&case[2]).as_deref()), (None, case[3].as_str()));
        }
    }

    #[test]
    fn what_it_cannot_judge_refuses_nothing() {
        let only_go = json!({"pattern": r"\Qa\E"});
        let addresses = json!({"oneOf": [{"format": "ipv4"}, {"format": "cidr"}]});
        for schema in [json!({"not": only_go}), only_go, addresses] {
            assert_eq!(Validator::default().fault(&schema, &json!("10.0.0.1")), None);
        }
    }
}
