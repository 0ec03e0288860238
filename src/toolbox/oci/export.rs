//! Writes certificates, keys and policies in a form that a Job can read without this machine's
//! files.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use pem::{EncodeConfig, LineEnding, Pem};
use serde::Serialize;
use serde_json::json;

use crate::oci::signature::identity::IdentityRule;
use crate::oci::signature::key::PublicKey;
use crate::oci::signature::policy::{DOCKER, Policy};
use crate::oci::signature::policy_requirement::PolicyRequirement;

/// Encodes one PEM block, with Unix line endings.
pub fn pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

impl PublicKey {
    pub fn pem(&self) -> String {
        pem("PUBLIC KEY", &self.der)
    }
}

#[derive(Serialize)]
struct PortablePolicy<'a> {
    default: Vec<PortableRequirement<'a>>,
    transports: BTreeMap<&'a str, BTreeMap<&'a str, Vec<PortableRequirement<'a>>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum PortableRequirement<'a> {
    InsecureAcceptAnything,
    Reject,
    SigstoreSigned { key_datas: Vec<String>, signed_identity: &'a IdentityRule },
}

impl Policy {
    /// The policy's default and its scopes for registries, with each key inline.
    pub fn to_portable_json(&self) -> String {
        let mut scopes = BTreeMap::new();
        if let Some(own_scopes) = self.transports.get(DOCKER) {
            for (scope, requirements) in own_scopes {
                scopes.insert(scope.as_str(), requirements.iter().map(portable).collect());
            }
        }
        let policy = PortablePolicy {
            default: self.default.iter().map(portable).collect(),
            transports: [(DOCKER, scopes)].into(),
        };
        // Going through a `Value` sorts the keys. The name of a Job's settings depends on this
        // text.
        json!(policy).to_string()
    }
}

/// A requirement that no image could meet on this machine becomes `reject`.
fn portable(requirement: &PolicyRequirement) -> PortableRequirement<'_> {
    match requirement {
        PolicyRequirement::Accept => PortableRequirement::InsecureAcceptAnything,
        PolicyRequirement::Reject | PolicyRequirement::Unsupported(_) => {
            PortableRequirement::Reject
        }
        PolicyRequirement::Signed { keys, identity } => match keys.load() {
            Ok(keys) => PortableRequirement::SigstoreSigned {
                key_datas: keys.iter().map(|key| BASE64_STANDARD.encode(key.pem())).collect(),
                signed_identity: identity,
            },
            Err(_) => PortableRequirement::Reject,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_written_as_openssl_writes_it() {
        for name in ["rsa-2048", "rsa-4096"] {
            let text = std::fs::read_to_string(format!("tests/fixtures/keys/{name}.pub")).unwrap();
            assert_eq!(PublicKey::all_in(&text).unwrap().remove(0).pem(), text);
        }
    }
}
