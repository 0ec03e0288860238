//! The auth files of docker and podman, which are also what pull Secrets hold.
//!
//! They are read as untyped JSON, because a typed reader's errors quote the values that they meet.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value, json};

use super::scope::Scope;
use super::{Credential, Login, Proof};
use crate::error::{ErrorKind, Result};
use crate::text::printable;

/// The kubelet takes `auth` with or without its padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The logins in a file, each labelled with `origin`.
pub fn parse(json: &[u8], origin: &str) -> Result<Vec<Login>> {
    let file = object(json)?;
    let helper = |scope, name: &Value| {
        let name = name.as_str().filter(|name| !name.is_empty())?;
        let origin = format!("docker-credential-{} of {origin}", printable(name));
        Some(Login { scope, origin, proof: Proof::Helper(name.to_owned()) })
    };
    let helpers = file.get("credHelpers").and_then(Value::as_object).into_iter().flatten();
    let mut logins: Vec<_> =
        helpers.filter_map(|(key, name)| helper(Scope::parse(key), name)).collect();
    for (key, entry) in auths(&file) {
        // Not the key as it was typed, which could be a URL with a password in it.
        let scope = Scope::parse(key);
        let mut origin = format!("{} in {origin}", printable(&scope.to_string()));
        let proof = proof(entry);
        // What `echo USER:PASSWORD | base64` makes, and nobody can see.
        if matches!(&proof, Some(Proof::Written(written)) if written.secret().ends_with('\n')) {
            origin += " (its secret ends with a line break)";
        }
        logins.extend(proof.map(|proof| Login { scope, origin, proof }));
    }
    logins.extend(file.get("credsStore").and_then(|name| helper(Scope::Everywhere, name)));
    Ok(logins)
}

fn proof(entry: &Value) -> Option<Proof> {
    let field = |name: &str| {
        let mut fields = entry.as_object()?.iter();
        let (_, value) = fields.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let credential = if let Some(token) = field("identitytoken") {
        Credential::IdentityToken(token)
    } else if let Some(token) = field("registrytoken") {
        Credential::RegistryToken(token)
    } else if let Some(mut auth) = field("auth") {
        auth.retain(|c| !c.is_ascii_whitespace());
        let pair = BASE64.decode(auth).ok().and_then(|pair| String::from_utf8(pair).ok());
        match pair.as_ref().and_then(|pair| pair.split_once(':')) {
            Some((user, password)) => Credential::Password(user.into(), password.into()),
            None => return Some(Proof::Unusable("its auth is not the base64 of USER:PASSWORD")),
        }
    } else {
        Credential::Password(field("username").unwrap_or_default(), field("password")?)
    };
    Some(Proof::Written(credential))
}

fn object(json: &[u8]) -> Result<Map<String, Value>> {
    let why = match serde_json::from_slice(json) {
        Ok(Value::Object(file)) => return Ok(file),
        Ok(_) => "it is not a JSON object".into(),
        Err(error) => format!("it is not JSON: {error}"),
    };
    Err(ErrorKind::Usage.because(why).help("docker login and podman login write such a file"))
}

/// The older `.dockercfg` has its entries at the top.
fn auths(file: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let entries = file.get("auths").and_then(Value::as_object).unwrap_or(file);
    entries.iter().filter(|(_, entry)| proof(entry).is_some())
}

/// The logins that are written in an auth file of either age, in the form of `.dockerconfigjson`.
pub fn auth_file_logins(json: &[u8]) -> Result<Vec<u8>> {
    let entries: Map<_, _> = auths(&object(json)?).map(|(k, v)| (k.clone(), v.clone())).collect();
    Ok(serde_json::to_vec(&json!({ "auths": entries }))?)
}

/// A pull Secret's logins, in the form of `.dockerconfigjson`. Whoever can write a Secret must not
/// choose a program for us to run, so its helpers are left out.
pub fn secret_logins(secret: &Value) -> Result<Vec<u8>> {
    let text = |pointer| secret.pointer(pointer).and_then(Value::as_str);
    let encoded = text("/data/.dockerconfigjson").or(text("/data/.dockercfg"));
    let logins = match encoded.and_then(|encoded| BASE64.decode(encoded).ok()) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn proofs(json: &[u8]) -> Vec<Proof> {
        parse(json, "file").unwrap().into_iter().map(|login| login.proof).collect()
    }

    fn password() -> Proof {
        Proof::Written(Credential::Password("user".into(), "a:bc".into()))
    }

    #[test]
    fn every_way_to_write_a_password_is_read() {
        for entry in [
            json!({"auth": BASE64.encode("user:a:bc")}),
            json!({"auth": "dXNlcj\nphOmJj", "username": "outranked", "password": "outranked"}),
            json!({"Username": "user", "Password": "a:bc", "auth": ""}),
        ] {
            for file in [json!({"auths": {"a.example": entry}}), json!({"a.example": entry})] {
                assert!(proofs(file.to_string().as_bytes()) == [password()], "{file}");
            }
        }
    }

    #[test]
    fn an_empty_entry_is_none_and_a_broken_one_spoils_no_other() {
        let file = br#"{"auths": {"a": {}, "b": {"auth": "!"}, "c": {"auth": "dXNlcjphOmJj"}}}"#;
        assert!(matches!(&proofs(file)[..], [Proof::Unusable(_), good] if *good == password()));
    }

    #[test]
    fn a_secret_names_no_helper() {
        let file = json!({"credsStore": "a", "credHelpers": {"a.example": "b"}}).to_string();
        assert_eq!(proofs(file.as_bytes()).len(), 2);
        let secret = json!({"data": {".dockerconfigjson": BASE64.encode(file)}});
        assert!(proofs(&secret_logins(&secret).unwrap()).is_empty());
    }

    #[test]
    fn an_error_quotes_nothing() {
        for file in [r#""hunter2""#, r#"{"auths": {"a": hunter2}}"#] {
            let error = parse(file.as_bytes(), "file").err().unwrap();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
