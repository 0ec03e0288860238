//! Generates a schema, one edit to it, and values that may or may not suit it.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const NAMES: [&str; 3] = ["a", "b", "c"];
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
/// To remove one of these never refuses anything.
const LIMITS: &str = "enum minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength \
    maxLength pattern format minItems maxItems minProperties maxProperties required allOf anyOf oneOf \
    not x-kubernetes-validations";

pub struct Case {
    pub old: Value,
    pub new: Value,
    pub is_widening: bool,
}

fn pick(random: &mut Rng, choices: Value) -> Value {
    random.choice(choices.as_array().unwrap()).unwrap().clone()
}

pub fn case(random: &mut Rng) -> Case {
    let old = schema(random, "object", 2);
    loop {
        let mut places = Vec::new();
        collect_places(&old, String::new(), &mut places);
        let mut new = old.clone();
        let place = random.choice(places).unwrap();
        let is_widening = edit(random, new.pointer_mut(&place).unwrap());
        if new != old {
            return Case { old, new, is_widening };
        }
    }
}

fn collect_places(schema: &Value, pointer: String, places: &mut Vec<String>) {
    for path in ["properties/a", "properties/b", "properties/c", "items", "additionalProperties"] {
        if let Some(child) = schema.pointer(&format!("/{path}")).filter(|child| child.is_object()) {
            collect_places(child, format!("{pointer}/{path}"), places);
        }
    }
    // Objects have the most keywords, so they are edited more often.
    let weight = if schema["type"] == "object" { 3 } else { 1 };
    places.extend(std::iter::repeat_n(pointer, weight));
}

/// Returns whether the edit is sure to be a widening.
fn edit(random: &mut Rng, schema: &mut Value) -> bool {
    let members = schema.as_object_mut().unwrap();
    let name = random.choice(NAMES).unwrap();
    match random.u8(..10) {
        0..=2 => {
            let key = random.choice(members.keys().cloned().collect::<Vec<_>>()).unwrap();
            members.remove(&key);
            return LIMITS.split(' ').any(|limit| limit == key);
        }
        3 if members.contains_key("anyOf") => {
            let branch = branch(random, schema["type"].as_str().unwrap_or_default());
            schema["anyOf"].as_array_mut().unwrap().push(branch);
            return true;
        }
        3 if members.contains_key("properties") => {
            schema["properties"][name] = any_schema(random, 0)
        }
        4 if members.contains_key("properties") => {
            schema["properties"].as_object_mut().unwrap().remove(name);
        }
        3 => *schema = any_schema(random, 1),
        4 => schema["type"] = pick(random, json!(["number", "integer", "string"])),
        _ => add_keyword(random, schema),
    }
    false
}

fn any_schema(random: &mut Rng, depth: u8) -> Value {
    let types = ["integer", "integer", "string", "number", "either", "any", "object", "array"];
    let choices = if depth == 0 { &types[..6] } else { &types[..] };
    let type_name = *random.choice(choices).unwrap();
    schema(random, type_name, depth)
}

fn schema(random: &mut Rng, type_name: &str, depth: u8) -> Value {
    let mut schema = match type_name {
        "either" => json!({"x-kubernetes-int-or-string": true}),
        "any" => json!({PRESERVE: true}),
        "array" => json!({"type": "array", "items": any_schema(random, depth - 1)}),
        "object" if random.u8(..6) == 0 => {
            json!({"type": "object", "additionalProperties": any_schema(random, depth - 1)})
        }
        "object" => {
            let mut properties = Map::new();
            for name in &NAMES[..random.usize(1..=3)] {
                properties.insert((*name).into(), any_schema(random, depth - 1));
            }
            json!({"type": "object", "properties": properties})
        }
        _ => json!({"type": type_name}),
    };
    for _ in 0..random.u8(..3) {
        add_keyword(random, &mut schema);
    }
    schema
}

fn add_keyword(random: &mut Rng, schema: &mut Value) {
    let type_name = schema["type"].as_str().unwrap_or_default().to_owned();
    let name = random.choice(NAMES).unwrap();
    let addition = match (random.u8(..10), type_name.as_str()) {
        (0, _) => json!({"nullable": true}),
        (1 | 2, "integer" | "number" | "string") => json!({"default": value(random, schema)}),
        (3, "") => json!({"pattern": "^a"}),
        (3, _) => json!({"not": branch(random, &type_name)}),
        (4, _) => {
            let keyword = random.choice(["anyOf", "anyOf", "oneOf", "allOf"]).unwrap();
            json!({keyword: [branch(random, &type_name), branch(random, &type_name)]})
        }
        (5 | 6, "object") => pick(
            random,
            json!([
                {PRESERVE: true},
                {"additionalProperties": true},
                {"x-kubernetes-map-type": "atomic"},
                {"x-kubernetes-validations": [{"rule": format!("has(self.{name})")}]},
                {"x-kubernetes-validations": [{"rule": "!has(self.a) || !has(self.b)"}]},
            ]),
        ),
        (5 | 6, "array") => pick(
            random,
            json!([
                {PRESERVE: true},
                {"x-kubernetes-list-type": "set"},
                {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [name]},
            ]),
        ),
        _ => branch(random, &type_name),
    };
    schema.as_object_mut().unwrap().extend(addition.as_object().unwrap().clone());
}

/// A schema that only limits a value of this type.
fn branch(random: &mut Rng, type_name: &str) -> Value {
    let (bound, name) = (random.i32(0..4), random.choice(NAMES).unwrap());
    let choices = match type_name {
        "object" => json!([
            {"required": [name]}, {"required": [name]}, {"required": ["a", "b"]},
            {"minProperties": bound}, {"maxProperties": bound},
            {"properties": {"a": {"minimum": bound}}},
        ]),
        "array" => json!([{"minItems": bound}, {"maxItems": bound}]),
        "string" => json!([
            {"minLength": bound}, {"maxLength": bound}, {"pattern": format!("^{name}")},
            {"enum": ["a", "bb"]}, {"enum": ["a", "bb", "ccc"]}, {"format": "ipv4"}, {"format": "url"},
        ]),
        _ => json!([
            {"minimum": bound}, {"minimum": bound, "exclusiveMinimum": true},
            {"maximum": bound}, {"maximum": bound, "exclusiveMaximum": true},
            {"multipleOf": bound + 1}, {"enum": [1, bound]}, {"format": "int64"},
        ]),
    };
    pick(random, choices)
}

/// A value of the schema's type, which ignores the schema's limits.
pub fn value(random: &mut Rng, schema: &Value) -> Value {
    if schema["nullable"] == true && random.u8(..4) == 0 {
        return Value::Null;
    }
    match schema["type"].as_str() {
        Some("integer") => random.i32(-1..6).into(),
        Some("number") => pick(random, json!([-1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4])),
        Some("string") => pick(random, json!(["", "a", "b", "bb", "ccc", "10.0.0.1"])),
        Some("array") => (0..random.u8(..4)).map(|_| value(random, &schema["items"])).collect(),
        Some("object") => {
            let mut members = Map::new();
            for name in NAMES {
                let described =
                    schema["properties"].get(name).or(schema.get("additionalProperties"));
                if random.u8(..3) < if described.is_some() { 2 } else { 1 } {
                    members.insert(name.into(), value(random, described.unwrap_or(&Value::Null)));
                }
            }
            members.into()
        }
        _ => pick(random, json!([0, 1, 2, 4, "a", "bb", 0.5, true, {"a": 1}, [{"b": "a"}]])),
    }
}
