//! The names of a CRD's fields, those of its schemas included.

use serde_json::Value;

const FIELDS: &str = "apiVersion kind metadata spec status group names scope version versions conversion \
    preserveUnknownFields plural singular listKind shortNames categories name served storage deprecated \
    deprecationWarning schema openAPIV3Schema subresources scale specReplicasPath statusReplicasPath \
    labelSelectorPath additionalPrinterColumns selectableFields jsonPath priority strategy webhook \
    clientConfig conversionReviewVersions service url caBundle namespace path port type format title \
    description default example enum pattern nullable required properties additionalProperties items \
    allOf anyOf oneOf not minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength \
    maxLength minItems maxItems uniqueItems minProperties maxProperties externalDocs rule message \
    messageExpression reason fieldPath x-kubernetes-int-or-string x-kubernetes-embedded-resource \
    x-kubernetes-preserve-unknown-fields x-kubernetes-list-type x-kubernetes-list-map-keys \
    x-kubernetes-map-type x-kubernetes-validations";

pub fn crd_fields() -> impl Iterator<Item = &'static str> + Clone {
    FIELDS.split(' ')
}

/// Gives each field its usual letter case. OLM reads any, and the API server only that.
pub fn respell_crd(json: &mut Value) {
    json.as_array_mut().into_iter().flatten().for_each(respell_crd);
    let Some(members) = json.as_object_mut() else { return };
    for (key, mut value) in std::mem::take(members) {
        let key = crd_fields().find(|it| it.eq_ignore_ascii_case(&key)).map_or(key, Into::into);
        match (key.as_str(), &mut value) {
            // The keys within these are the author's own.
            ("metadata" | "default" | "example" | "enum", _) => {}
            ("properties", Value::Object(schemas)) => schemas.values_mut().for_each(respell_crd),
            (_, value) => respell_crd(value),
        }
        members.insert(key, value);
    }
}
