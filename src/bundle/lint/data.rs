//! The rules for ConfigMaps and Secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;

use super::field::Field;
use crate::k8s::decode_base64;
use crate::names;

/// How much a ConfigMap or a Secret may hold.
const MAX_DATA_BYTES: usize = 1 << 20;

pub fn check_config_map(root: Field<'_>) {
    let (plain, encoded) = (root.get("data"), root.get("binaryData"));
    check_values(plain, encoded);
    let plain_keys: BTreeSet<&str> = plain.members().map(|value| value.key).collect();
    for value in encoded.members() {
        if plain_keys.contains(value.key) {
            value.report_key(format_args!("{value} is in `data` too"));
        }
    }
}

pub fn check_secret(root: Field<'_>) {
    let values = check_values(root.get("stringData"), root.get("data"));
    let has = |key: &str| values.contains_key(key);
    let has_json = |key: &str| values.get(key).is_some_and(|value| is_json_object(value));

    let secret_type = root.get("type");
    let lacking = match secret_type.text() {
        "kubernetes.io/tls" if !has("tls.crt") => "the key tls.crt",
        "kubernetes.io/tls" if !has("tls.key") => "the key tls.key",
        "kubernetes.io/dockerconfigjson" if !has_json(".dockerconfigjson") => {
            "the key .dockerconfigjson, with a JSON object in it"
        }
        "kubernetes.io/dockercfg" if !has_json(".dockercfg") => {
            "the key .dockercfg, with a JSON object in it"
        }
        "kubernetes.io/basic-auth" if !has("username") && !has("password") => {
            "the key username or password"
        }
        "kubernetes.io/ssh-auth" if values.get("ssh-privatekey").is_none_or(Vec::is_empty) => {
            "a value for the key ssh-privatekey"
        }
        "kubernetes.io/service-account-token" => {
            let annotations = root.path("metadata/annotations").strict();
            annotations.get("kubernetes.io/service-account.name").required();
            return;
        }
        _ => return,
    };
    secret_type.report_without_values(format_args!("a Secret of this type needs {lacking}"));
}

fn is_json_object(bytes: &[u8]) -> bool {
    // Go reads JSON that is not UTF-8.
    let text = String::from_utf8_lossy(bytes);
    serde_json::from_str::<Option<BTreeMap<String, IgnoredAny>>>(&text).is_ok()
}

/// Checks the two maps of a ConfigMap or a Secret, and gives their values by key.
fn check_values<'a>(plain: Field<'a>, encoded: Field<'a>) -> BTreeMap<&'a str, Vec<u8>> {
    let mut values = BTreeMap::new();
    for value in encoded.members() {
        value.key_follows(names::DATA_KEY);
        values.insert(value.key, decode(value));
    }
    for value in plain.members() {
        value.key_follows(names::DATA_KEY);
        values.insert(value.key, value.text().into());
    }
    if values.values().map(Vec::len).sum::<usize>() > MAX_DATA_BYTES {
        let map = if plain.has_content() { plain } else { encoded };
        map.report_without_values("the values are over the 1 MiB that one object may hold");
    }
    values
}

/// Reads bytes, which Go takes as base64 or as a list of numbers. Anything else is reported.
pub fn decode(value: Field<'_>) -> Vec<u8> {
    if let Some(items) = value.node().and_then(|node| node.as_list())
        && let Some(bytes) = items.iter().map(|item| u8::try_from(item.integer()?).ok()).collect()
    {
        return bytes;
    }
    decode_base64(value.strict().text()).unwrap_or_else(|| {
        value.report_not_base64();
        Vec::new()
    })
}
