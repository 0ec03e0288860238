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

/// The entries of an auth file. `origin` names the file in messages.
pub fn parse(json: &[u8], origin: &str) -> Result<Vec<AuthEntry>> {
    let file = parse_object(json)?;
    let mut entries = Vec::new();
    if let Some(Value::Object(helpers)) = file.get("credHelpers") {
        for (key, name) in helpers {
            entries.extend(helper_entry(Scope::parse(key), name, origin));
        }
    }
    for (key, auth) in auths(&file) {
        entries.extend(inline_entry(Scope::parse(key), auth, origin));
    }
    if let Some(name) = file.get("credsStore") {
        entries.extend(helper_entry(Scope::Everywhere, name, origin));
    }
    Ok(entries)
}

fn helper_entry(scope: Scope, name: &Value, file: &str) -> Option<AuthEntry> {
    let name = name.as_str().filter(|name| !name.is_empty())?;
    let origin = format!("docker-credential-{} of {file}", printable(name));
    Some(AuthEntry { scope, origin, provider: Provider::Helper(name.to_owned()) })
}

fn inline_entry(scope: Scope, auth: &Value, file: &str) -> Option<AuthEntry> {
    let provider = provider(auth)?;
    // The key is not shown as it was typed, since it could be a URL with a password in it.
    let mut origin = format!("{} in {file}", printable(&scope.to_string()));
    // `echo USER:PASSWORD | base64` makes such a secret, and the mistake is invisible.
    if let Provider::Inline(credential) = &provider
        && credential.secret().ends_with('\n')
    {
        origin += " (its secret ends with a line break)";
    }
    Some(AuthEntry { scope, origin, provider })
}

/// Returns `None` for an entry with no credential, which docker writes when a helper has it.
fn provider(auth: &Value) -> Option<Provider> {
    let credential = if let Some(token) = field(auth, "identitytoken") {
        Credential::IdentityToken(token)
    } else if let Some(token) = field(auth, "registrytoken") {
        Credential::RegistryToken(token)
    } else if let Some(encoded) = field(auth, "auth") {
        let Some(credential) = decode_password(encoded) else {
            return Some(Provider::Unusable("its auth is not the base64 of USER:PASSWORD"));
        };
        credential
    } else {
        let user = field(auth, "username").unwrap_or_default();
        Credential::Password { user, password: field(auth, "password")? }
    };
    Some(Provider::Inline(credential))
}

/// A string that is not empty. As in Go, the field's name matches in any letter case.
fn field(auth: &Value, name: &str) -> Option<String> {
    let (_, value) = auth.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn decode_password(mut encoded: String) -> Option<Credential> {
    encoded.retain(|character| !character.is_ascii_whitespace());
    let pair = String::from_utf8(BASE64.decode(encoded).ok()?).ok()?;
    let (user, password) = pair.split_once(':')?;
    Some(Credential::Password { user: user.into(), password: password.into() })
}

fn parse_object(json: &[u8]) -> Result<Map<String, Value>> {
    let why = match serde_json::from_slice(json) {
        Ok(Value::Object(file)) => return Ok(file),
        Ok(_) => "it is not a JSON object".into(),
        Err(error) => format!("it is not JSON: {error}"),
    };
    Err(ErrorKind::Usage.because(why).help("docker login and podman login write such a file"))
}

/// The older `.dockercfg` has its entries at the top level.
fn auths(file: &Map<String, Value>) -> &Map<String, Value> {
    file.get("auths").and_then(Value::as_object).unwrap_or(file)
}

/// Rewrites an auth file of either format as a `.dockerconfigjson` with only its inline
/// credentials. Whoever can write a Secret must not be able to choose a program for us to run.
pub fn without_helpers(json: &[u8]) -> Result<Vec<u8>> {
    let mut auths = auths(&parse_object(json)?).clone();
    auths.retain(|_, auth| provider(auth).is_some());
    Ok(serde_json::to_vec(&json!({ "auths": auths }))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn providers(json: &[u8]) -> Vec<Provider> {
        parse(json, "file").unwrap().into_iter().map(|entry| entry.provider).collect()
    }

    fn password() -> Provider {
        Provider::Inline(Credential::Password { user: "user".into(), password: "a:bc".into() })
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
