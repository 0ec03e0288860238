//! Image pull Secrets, of both types.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::error::{ErrorKind, Result};

/// A pull Secret's logins, in the form of `.dockerconfigjson`.
pub fn secret_logins(secret: &Value) -> Result<Vec<u8>> {
    let text = |pointer| secret.pointer(pointer).and_then(Value::as_str);
    let encoded = text("/data/.dockerconfigjson").or(text("/data/.dockercfg"));
    let logins = match encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()) {
        Some(json) => auth_file_logins(&json).map_err(|error| error.message),
        None => Err("it has neither .dockerconfigjson nor .dockercfg".into()),
    };
    logins.map_err(|why| {
        let name = text("/metadata/name").unwrap_or_default();
        ErrorKind::Refused
            .because(format!("cannot use the Secret {name}: {why}"))
            .help("make it with kubectl create secret docker-registry")
    })
}

/// The logins that are written in an auth file of either age, in the form of `.dockerconfigjson`.
pub fn auth_file_logins(json: &[u8]) -> Result<Vec<u8>> {
    let file: Value = serde_json::from_slice(json)
        .map_err(|error| ErrorKind::Usage.because(format!("it is not JSON: {error}")))?;
    Ok(serde_json::to_vec(&json!({ "auths": file.get("auths").unwrap_or(&file) }))?)
}
