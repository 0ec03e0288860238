//! Validates a value against a CRD's schema, as the API server does with a default, and OLM with
//! each resource before it updates the CRD.
//!
//! This applies no defaults and runs no CEL rules. A value that it cannot judge passes.

use std::collections::HashMap;

use regex_automata::nfa::thompson::Config;
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use serde_json::{Map, Value};

use super::address::parse_address;
use super::encoding::decode_base64;
use super::json::Json;
use super::pattern::translate_pattern;

const DATE: &str = r"^\d{4}-\d\d-\d\d$";
const DATE_TIME: &str = r"(?i)^\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(.\d+)?(z|[+-]\d\d:\d\d)$";
const UUID: &str = r"(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$";
/// The limit on the size of one compiled pattern, which is the same as in the regex crate.
const MAX_PATTERN_BYTES: usize = 10 << 20;
/// Three characters can name a Unicode class, which takes kilobytes before any limit applies.
const MAX_PATTERN_LENGTH: usize = 4096;
const STEPS_PER_PATTERN_CHARACTER: usize = 64;

struct Violation {
    /// The path to the value, such as `.spec.items[0]`.
    path: String,
    message: String,
}

impl Violation {
    fn within(self, parent: &str) -> Self {
        Self { path: format!("{parent}{}", self.path), ..self }
    }
}

fn violation(message: impl Into<String>) -> Result<(), Violation> {
    Err(Violation { path: String::new(), message: message.into() })
}

/// How many of several schemas a value matches.
#[derive(Default)]
struct Matches {
    certain: usize,
    /// This includes the schemas with a pattern or a format that we cannot check.
    possible: usize,
}

pub struct Validator {
    /// The value is `None` for a pattern that only Go can compile.
    patterns: HashMap<String, Option<(PikeVM, Cache)>>,
    /// The number of patterns and formats that have passed because we cannot check them.
    skipped_checks: usize,
    steps_left: usize,
}

impl Default for Validator {
    fn default() -> Self {
        Self::with_budget(usize::MAX)
    }
}

impl Validator {
    /// After about this many steps, every value passes.
    pub fn with_budget(steps: usize) -> Self {
        Self { patterns: HashMap::new(), skipped_checks: 0, steps_left: steps }
    }

    /// Returns false, and counts a skipped check, if the budget is used up.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        if self.steps_left == 0 {
            self.skipped_checks += 1;
        }
        self.steps_left > 0
    }

    /// The first fault, such as `spec.size must be at most 3`.
    pub fn fault(&mut self, schema: &Value, resource: &Value) -> Option<String> {
        let Violation { path, message } = self.check(schema, resource).err()?;
        Some(format!("{} {message}", path.strip_prefix('.').unwrap_or("it")))
    }

    fn check(&mut self, schema: &Value, value: &Value) -> Result<(), Violation> {
        if !self.spend(1) || (value.is_null() && schema.at("nullable") == true) {
            return Ok(());
        }
        self.spend(steps_for(schema, value));
        check_type(schema, value)?;
        self.check_enum(schema, value)?;
        match value {
            Value::Number(number) => check_number(schema, number.as_f64().unwrap_or_default())?,
            Value::String(text) => self.check_string(schema, text)?,
            Value::Array(items) => self.check_array(schema, items)?,
            Value::Object(fields) => self.check_object(schema, fields)?,
            Value::Null | Value::Bool(_) => {}
        }
        self.check_combinators(schema, value)
    }

    fn check_enum(&mut self, schema: &Value, value: &Value) -> Result<(), Violation> {
        let allowed = schema.items("enum");
        // The numbers 1 and 1.0 are the same value.
        let is_same = |choice: &Value| {
            choice == value || (choice.is_number() && choice.as_f64() == value.as_f64())
        };
        if allowed.is_empty() || allowed.iter().any(is_same) {
            return Ok(());
        }
        let choices = schema.at("enum").to_string();
        self.spend(choices.len());
        violation(format!("must be one of {choices:.200}"))
    }

    fn check_combinators(&mut self, schema: &Value, value: &Value) -> Result<(), Violation> {
        for part in schema.items("allOf") {
            self.check(part, value)?;
        }
        let any_of = schema.items("anyOf");
        if !any_of.is_empty() && self.count_matches(any_of, value).possible == 0 {
            return violation("must match a schema of anyOf");
        }
        let one_of = schema.items("oneOf");
        let matches = self.count_matches(one_of, value);
        if !one_of.is_empty() && (matches.certain > 1 || matches.possible == 0) {
            return violation("must match one schema of oneOf");
        }
        if let Some(not) = schema.get("not")
            && self.count_matches(std::slice::from_ref(not), value).certain > 0
        {
            return violation("must not match the schema of `not`");
        }
        Ok(())
    }

    fn count_matches(&mut self, schemas: &[Value], value: &Value) -> Matches {
        let mut matches = Matches::default();
        for schema in schemas {
            let skipped_before = self.skipped_checks;
            if self.check(schema, value).is_ok() {
                matches.possible += 1;
                if self.skipped_checks == skipped_before {
                    matches.certain += 1;
                }
            }
        }
        matches
    }

    fn check_string(&mut self, schema: &Value, text: &str) -> Result<(), Violation> {
        check_size(schema, "Length", text.chars().count(), "characters")?;
        if let Some(pattern) = schema.at("pattern").as_str()
            && !self.matches_pattern(pattern, text)
        {
            return violation(format!("must match {pattern:.200}"));
        }
        let format = schema.text("format");
        if !self.has_format(format, text) {
            return violation(format!("must have the format {format}"));
        }
        Ok(())
    }

    fn has_format(&mut self, format: &str, text: &str) -> bool {
        match format {
            "" => true,
            "byte" => decode_base64(text).is_some(),
            "date" => self.matches_pattern(DATE, text),
            "date-time" | "datetime" => self.matches_pattern(DATE_TIME, text),
            "email" => text.contains('@'),
            "ipv4" => text.contains('.') && parse_address(text).is_some(),
            "ipv6" => text.contains(':') && parse_address(text).is_some(),
            "uuid" => self.matches_pattern(UUID, text),
            _ => {
                self.skipped_checks += 1;
                true
            }
        }
    }

    fn check_array(&mut self, schema: &Value, items: &[Value]) -> Result<(), Violation> {
        check_size(schema, "Items", items.len(), "items")?;
        if let Some(item_schema) = schema.get("items") {
            for (index, item) in items.iter().enumerate() {
                self.check(item_schema, item)
                    .map_err(|error| error.within(&format!("[{index}]")))?;
            }
        }
        Ok(())
    }

    fn check_object(
        &mut self,
        schema: &Value,
        fields: &Map<String, Value>,
    ) -> Result<(), Violation> {
        check_size(schema, "Properties", fields.len(), "fields")?;
        for name in schema.items("required").iter().filter_map(Value::as_str) {
            if self.spend(name.len()) && !fields.contains_key(name) {
                return Err(Violation { path: format!(".{name}"), message: "is required".into() });
            }
        }
        for (name, value) in fields {
            let declared = schema.at("properties").get(name);
            let result = match declared.or(schema.get("additionalProperties")) {
                None | Some(Value::Bool(true)) => Ok(()),
                Some(Value::Bool(false)) => violation("is not allowed"),
                Some(field_schema) => self.check(field_schema, value),
            };
            result.map_err(|error| error.within(&format!(".{name}")))?;
        }
        Ok(())
    }

    fn matches_pattern(&mut self, pattern: &str, text: &str) -> bool {
        if !self.spend(pattern.len()) {
            return true;
        }
        if !self.patterns.contains_key(pattern) {
            let compiled = self.compile(pattern);
            self.patterns.insert(pattern.into(), compiled);
        }
        if let Some(Some((regex, cache))) = self.patterns.get_mut(pattern)
            && let steps = regex.get_nfa().states().len().saturating_mul(text.len())
            && steps < self.steps_left
        {
            self.steps_left -= steps;
            return regex.is_match(cache, text);
        }
        self.skipped_checks += 1;
        true
    }

    /// The regex crate's faster engines would add 0.1 MB to the image.
    fn compile(&mut self, pattern: &str) -> Option<(PikeVM, Cache)> {
        let length = pattern.len();
        if length > MAX_PATTERN_LENGTH || !self.spend(length * STEPS_PER_PATTERN_CHARACTER) {
            return None;
        }
        let limit = MAX_PATTERN_BYTES.min(self.steps_left);
        let config = Config::new().nfa_size_limit(Some(limit));
        let regex = PikeVM::builder().thompson(config).build(&translate_pattern(pattern).ok()?);
        self.spend(regex.as_ref().map_or(limit, |regex| regex.get_nfa().memory_usage()));
        let regex = regex.ok()?;
        let cache = regex.create_cache();
        Some((regex, cache))
    }
}

/// The work on one value, without that on the values within it.
fn steps_for(schema: &Value, value: &Value) -> usize {
    let lists =
        ["enum", "required", "allOf", "anyOf", "oneOf"].map(|list| schema.items(list).len());
    let keys = value.members("").map(|(key, _)| key.len() + 1);
    keys.chain(lists).sum::<usize>() + value.as_str().map_or(0, str::len)
}

fn check_type(schema: &Value, value: &Value) -> Result<(), Violation> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    if schema.at("x-kubernetes-int-or-string") == true {
        if is_integer || value.is_string() {
            return Ok(());
        }
        return violation("must be of type integer or string");
    }
    let expected = schema.text("type");
    let has_type = match expected {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => is_integer,
        _ => true,
    };
    if has_type { Ok(()) } else { violation(format!("must be of type {expected}")) }
}

fn check_number(schema: &Value, number: f64) -> Result<(), Violation> {
    if let Some(minimum) = schema.at("minimum").as_f64() {
        if schema.at("exclusiveMinimum") == true && number <= minimum {
            return violation(format!("must be above {minimum}"));
        }
        if number < minimum {
            return violation(format!("must be at least {minimum}"));
        }
    }
    if let Some(maximum) = schema.at("maximum").as_f64() {
        if schema.at("exclusiveMaximum") == true && number >= maximum {
            return violation(format!("must be below {maximum}"));
        }
        if number > maximum {
            return violation(format!("must be at most {maximum}"));
        }
    }
    // With a fractional factor, the answer would depend on rounding.
    if let Some(factor) = schema.at("multipleOf").as_f64()
        && factor > 0.0
        && factor.fract() == 0.0
        && number % factor != 0.0
    {
        return violation(format!("must be a multiple of {factor}"));
    }
    Ok(())
}

/// `keyword` is what follows `min` and `max` in the schema, such as `Length`.
fn check_size(schema: &Value, keyword: &str, size: usize, unit: &str) -> Result<(), Violation> {
    let size = size as u64;
    if let Some(minimum) = schema.at(&format!("min{keyword}")).as_u64()
        && size < minimum
    {
        return violation(format!("must have at least {minimum} {unit}"));
    }
    if let Some(maximum) = schema.at(&format!("max{keyword}")).as_u64()
        && size > maximum
    {
        return violation(format!("must have at most {maximum} {unit}"));
    }
    Ok(())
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
            [{"pattern": r"^\d[a&&b]\<{\Q.\E$"}, "1&<{.", "١&<{.", r"a must match ^\d[a&&b]\<{\Q.\E$"],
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
    fn a_value_passes_once_the_budget_is_used_up() {
        let (schema, value) = (json!({"items": {"pattern": "^a{1,99}$"}}), json!(["a", "b"]));
        assert!(Validator::with_budget(100_000).fault(&schema, &value).is_some());
        assert!(Validator::with_budget(1000).fault(&schema, &value).is_none());
    }

    #[test]
    fn what_it_cannot_judge_refuses_nothing() {
        let only_go = json!({"pattern": r"\x{d800}"});
        let addresses = json!({"oneOf": [{"format": "ipv4"}, {"format": "cidr"}]});
        for schema in [json!({"not": only_go}), only_go, addresses] {
            assert_eq!(Validator::default().fault(&schema, &json!("10.0.0.1")), None);
        }
    }
}
