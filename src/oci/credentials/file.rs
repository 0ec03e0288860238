//! The auth files of docker and podman, which are also what pull Secrets hold.
//!
//! They are read as untyped JSON, because a typed reader's errors quote the values that they meet.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value, json};

use super::credential::Credential;
use super::entry::{AuthEntry, Provider};
use super::scope::Scope;
use crate::error::{ErrorKind, Result};
use crate::text::printable;

/// The kubelet takes `auth` with or without its padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The entries of a file, each labelled with `origin`.
pub fn parse(json: &[u8], origin: &str) -> Result<Vec<AuthEntry>> {
    let file = object(json)?;
    let helper = |scope, name: &Value| {
        let name = name.as_str().filter(|name| !name.is_empty())?;
        let origin = format!("docker-credential-{} of {origin}", printable(name));
        Some(AuthEntry { scope, origin, provider: Provider::Helper(name.to_owned()) })
    };
    let helpers = file.get("credHelpers").and_then(Value::as_object).into_iter().flatten();
    let mut entries: Vec<_> =
        helpers.filter_map(|(key, name)| helper(Scope::parse(key), name)).collect();
    for (key, entry) in auths(&file) {
        // Not the key as it was typed, which could be a URL with a password in it.
        let scope = Scope::parse(key);
        let mut origin = format!("{} in {origin}", printable(&scope.to_string()));
        let provider = provider(entry);
        // What `echo USER:PASSWORD | base64` makes, and nobody can see.
        if matches!(&provider, Some(Provider::Written(it)) if it.secret().ends_with('\n')) {
            origin += " (its secret ends with a line break)";
        }
        entries.extend(provider.map(|provider| AuthEntry { scope, origin, provider }));
    }
    entries.extend(file.get("credsStore").and_then(|name| helper(Scope::Everywhere, name)));
    Ok(entries)
}

fn provider(entry: &Value) -> Option<Provider> {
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
            None => return Some(Provider::Unusable("its auth is not the base64 of USER:PASSWORD")),
        }
    } else {
        Credential::Password(field("username").unwrap_or_default(), field("password")?)
    };
    Some(Provider::Written(credential))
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
    entries.iter().filter(|(_, entry)| provider(entry).is_some())
}

/// An auth file of either age in the form of `.dockerconfigjson`, with only what is written in it.
/// Whoever can write a Secret must not choose a program for us to run.
pub fn without_helpers(json: &[u8]) -> Result<Vec<u8>> {
    let entries: Map<_, _> = auths(&object(json)?).map(|(k, v)| (k.clone(), v.clone())).collect();
    Ok(serde_json::to_vec(&json!({ "auths": entries }))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn providers(json: &[u8]) -> Vec<Provider> {
        parse(json, "file").unwrap().into_iter().map(|entry| entry.provider).collect()
    }

    fn password() -> Provider {
        Provider::Written(Credential::Password("user".into(), "a:bc".into()))
    }

    #[test]
    fn every_way_to_write_a_password_is_read() {
        for entry in [
            json!({"auth": BASE64.encode("user:a:bc")}),
            json!({"auth": "dXNlcj\nphOmJj", "username": "outranked", "password": "outranked"}),
            json!({"Username": "user", "Password": "a:bc", "auth": ""}),
        ] {
            for file in [json!({"auths": {"a.example": entry}}), json!({"a.example": entry})] {
                assert!(providers(file.to_string().as_bytes()) == [password()], "{file}");
            }
        }
    }

    #[test]
    fn an_empty_entry_is_none_and_a_broken_one_spoils_no_other() {
        let file = br#"{"auths": {"a": {}, "b": {"auth": "!"}, "c": {"auth": "dXNlcjphOmJj"}}}"#;
        let found = providers(file);
        assert!(matches!(&found[..], [Provider::Unusable(_), good] if *good == password()));
    }

    #[test]
    fn a_secret_names_no_helper() {
        let file = json!({"credsStore": "a", "credHelpers": {"a.example": "b"}}).to_string();
        assert_eq!(providers(file.as_bytes()).len(), 2);
        assert!(providers(&without_helpers(file.as_bytes()).unwrap()).is_empty());
    }

    #[test]
    fn an_error_quotes_nothing() {
        for file in [r#""hunter2""#, r#"{"auths": {"a": hunter2}}"#] {
            let error = parse(file.as_bytes(), "file").err().unwrap();
            assert!(!error.to_string().contains("hunter2"), "{error}");
        }
    }
}
