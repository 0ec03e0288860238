//! Decodes an object as OLM does, by the types that the API server publishes as OpenAPI.

use serde_json::{Map, Value, json};

use super::originals::{CRD, CSV};

/// The API groups whose types are needed, as the server's paths name them.
pub const GROUPS: [&str; 5] = [
    "api/v1",
    "apis/apps/v1",
    "apis/rbac.authorization.k8s.io/v1",
    "apis/admissionregistration.k8s.io/v1",
    "apis/apiextensions.k8s.io/v1",
];

#[derive(Default)]
pub struct GoTypes {
    schemas: Map<String, Value>,
}

impl GoTypes {
    pub fn add(&mut self, mut open_api: Value) {
        self.schemas.append(open_api["components"]["schemas"].as_object_mut().unwrap());
    }

    /// The object as OLM would write it again, or else the field that OLM fails at.
    pub fn decode(&self, object: &Value) -> Result<Value, String> {
        let kind = object["kind"].as_str().unwrap();
        let suffix = format!(".v1.{kind}");
        let schema = match self.schemas.iter().find(|(name, _)| name.ends_with(&suffix)) {
            Some((_, schema)) => schema,
            None => &csv_schema(),
        };
        self.decode_value(object, schema, kind)
    }

    fn decode_value(&self, value: &Value, schema: &Value, kind: &str) -> Result<Value, String> {
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            let name = reference.rsplit('/').next().unwrap();
            return self.decode_value(value, &self.schemas[name], kind);
        }
        let bits = if schema["format"] == "int32" { 31 } else { 63 };
        match (schema["type"].as_str(), value) {
            // A value without a type has a decoder of its own, which the server runs too.
            (None, _) | (_, Value::Null) => Ok(value.clone()),
            // Go takes a list of numbers for bytes too.
            (_, Value::Array(_)) if schema["format"] == "byte" => Ok(value.clone()),
            (Some("object"), Value::Object(members)) => self.decode_object(members, schema, kind),
            (Some("array"), Value::Array(items)) => {
                items.iter().map(|item| self.decode_value(item, &schema["items"], kind)).collect()
            }
            (Some("string"), Value::String(_))
            | (Some("boolean"), Value::Bool(_))
            | (Some("number"), Value::Number(_)) => Ok(value.clone()),
            (Some("integer"), _) if value.as_i64().is_some_and(|number| number >> bits <= 0) => {
                Ok(value.clone())
            }
            // When a CRD fails to decode as JSON, OLM reads it as YAML, which quotes scalars.
            (Some("string"), Value::Bool(_) | Value::Number(_)) if kind == CRD => {
                Ok(value.to_string().into())
            }
            (Some(expected), _) => Err(format!(" is no {expected}")),
        }
    }

    fn decode_object(
        &self,
        members: &Map<String, Value>,
        schema: &Value,
        kind: &str,
    ) -> Result<Value, String> {
        let decode = |key: &str, value, schema| {
            self.decode_value(value, schema, kind).map_err(|error| format!("/{key}{error}"))
        };
        let mut decoded = json!({});
        let Some(fields) = schema["properties"].as_object() else {
            let entry_schema = &schema["additionalProperties"];
            for (key, value) in members {
                let is_empty_text = value.is_null() && entry_schema["type"] == "string";
                decoded[key] =
                    if is_empty_text { json!("") } else { decode(key, value, entry_schema)? };
            }
            return Ok(decoded);
        };
        for (name, field) in fields {
            let member = members.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            match member.map(|(_, value)| value).filter(|value| !value.is_null()) {
                Some(value) => decoded[name] = decode(name, value, field)?,
                // Go writes the zero value of such a field, which OLM's schema of a CSV requires.
                None if kind == CSV && !field["default"].is_null() => {
                    decoded[name] = decode(name, &field["default"], field)?;
                }
                None => {}
            }
        }
        Ok(decoded)
    }
}

/// The parts of OLM's type that the originals have.
fn csv_schema() -> Value {
    let named = |name: &str| json!({"$ref": format!("io.k8s.{name}")});
    let list = |items: Value| json!({"type": "array", "items": items});
    let fields = |fields: Value| json!({"type": "object", "properties": fields});
    let text = json!({"type": "string"});
    let written_text = json!({"type": "string", "default": ""});
    let number = json!({"type": "integer", "format": "int32"});

    let deployment = fields(json!({
        "name": written_text,
        "label": {"type": "object", "additionalProperties": text},
        "spec": {"allOf": [named("api.apps.v1.DeploymentSpec")], "default": {}},
    }));
    let permissions = list(fields(json!({
        "serviceAccountName": written_text,
        "rules": list(named("api.rbac.v1.PolicyRule")),
    })));
    let strategy = fields(json!({
        "deployments": list(deployment),
        "permissions": permissions,
        "clusterPermissions": permissions,
    }));
    let webhook = fields(json!({
        "type": written_text,
        "generateName": written_text,
        "deploymentName": text,
        "containerPort": number,
        "targetPort": {},
        "webhookPath": text,
        "admissionReviewVersions": list(text.clone()),
        "conversionCRDs": list(text.clone()),
        "sideEffects": text,
        "failurePolicy": text,
        "matchPolicy": text,
        "reinvocationPolicy": text,
        "timeoutSeconds": number,
        "objectSelector": named("apimachinery.pkg.apis.meta.v1.LabelSelector"),
        "rules": list(named("api.admissionregistration.v1.RuleWithOperations")),
    }));
    fields(json!({
        "kind": text,
        "metadata": named("apimachinery.pkg.apis.meta.v1.ObjectMeta"),
        "spec": fields(json!({
            "displayName": text,
            "installModes": {},
            "customresourcedefinitions": {},
            "install": fields(json!({"strategy": text, "spec": strategy})),
            "webhookdefinitions": list(webhook),
        })),
    }))
}
