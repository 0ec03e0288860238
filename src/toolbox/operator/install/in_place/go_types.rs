//! Writes a CSV as OLM would. No I/O.
//!
//! OLM reads a CSV into Go's types and writes it out again. That mends much which the API server
//! would refuse, such as a missing field. A CSV that we write ourselves needs the same repairs.

use serde_json::{Map, Value};

use crate::k8s::Json;
use crate::toolbox::json::JsonExt;
use crate::toolbox::operator::install::crd::member_schema;

/// The keywords by which a schema may refuse a zero, or put a default in its place.
const CONSTRAINTS: [&str; 5] = ["default", "enum", "format", "minimum", "pattern"];

/// `schema` is the part of the CRD's schema that describes `value`.
pub fn write_as_go_does(value: &mut Value, schema: &Value) {
    if value.is_null() {
        *value = zero_value(schema);
    }
    match value {
        Value::Array(items) => {
            for item in items {
                write_as_go_does(item, schema.at("items"));
            }
        }
        Value::Object(members) => write_struct_as_go_does(members, schema),
        // A quantity, such as `cpu: 0.5`.
        Value::Number(number)
            if number.is_f64() && schema.is_true("x-kubernetes-int-or-string") =>
        {
            *value = number.to_string().into();
        }
        _ => {}
    }
}

fn write_struct_as_go_does(members: &mut Map<String, Value>, schema: &Value) {
    let schema_of = |key: &str| member_schema(schema, key).unwrap_or(&Value::Null);
    members.retain(|key, member| {
        let field = schema_of(key);
        let is_constrained = CONSTRAINTS.iter().any(|keyword| field.get(keyword).is_some());
        // The format of a number only gives its size.
        let is_zero = *member == "" || (*member == 0 && field.get("minimum").is_some());
        !(is_zero && is_constrained)
    });
    for key in schema.texts("required") {
        if schema_of(key).get("default").is_none() {
            members.entry(key).or_insert(Value::Null);
        }
    }
    for (key, member) in members {
        write_as_go_does(member, schema_of(key));
    }
}

/// Go writes a missing list as null, which the API server then drops.
fn zero_value(schema: &Value) -> Value {
    match schema.text("type") {
        "string" => "".into(),
        "boolean" => false.into(),
        "integer" => 0.into(),
        "object" => Map::new().into(),
        _ if schema.is_true("x-kubernetes-int-or-string") => 0.into(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_go_would_mend_is_mended() {
        let text = json!({"type": "string"});
        let schema = json!({
            "required": ["name", "modes"],
            "properties": {
                "name": text,
                "note": text,
                "policy": {"type": "string", "enum": ["Fail"]},
                "port": {"type": "integer", "minimum": 1},
                "replicas": {"type": "integer", "format": "int32"},
                "groups": {"items": text},
                "modes": {"items": {"required": ["on"], "properties": {"on": {"type": "boolean"}}}},
                "limits": {"additionalProperties": {"x-kubernetes-int-or-string": true}},
            },
        });
        let mut value = json!({
            "note": "", "policy": "", "port": 0, "replicas": 0, "groups": [null], "modes": [{}],
            "limits": {"cpu": 0.5, "pods": 2},
        });
        write_as_go_does(&mut value, &schema);
        let expected = json!({
            "name": "", "note": "", "replicas": 0, "groups": [""], "modes": [{"on": false}],
            "limits": {"cpu": "0.5", "pods": 2},
        });
        assert_eq!(value, expected);
    }
}
