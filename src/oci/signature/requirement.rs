//! One requirement of a policy.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::identity::IdentityRule;
use super::key::PublicKey;
use crate::error::{ErrorKind, Result};

#[derive(Debug)]
pub enum PolicyRequirement {
    Accept,
    Reject,
    /// With the `signedIdentity` as it was written too.
    Signed(Keys, IdentityRule, Option<Value>),
    /// What it asks for, which we cannot check.
    Unsupported(String),
}

/// They are read only for an image that needs them: a node's policy has many, and of any kind.
#[derive(Debug)]
pub enum Keys {
    /// In PEM.
    Given(Vec<String>),
    Files(Vec<PathBuf>),
}

impl Keys {
    pub fn load(&self) -> Result<Vec<PublicKey>> {
        match self {
            Self::Given(texts) => {
                let keys: Result<_, _> =
                    texts.iter().map(|text| PublicKey::first_in(text)).collect();
                keys.map_err(|why| {
                    ErrorKind::Usage.because(format!("cannot use its keyData: {why}"))
                })
            }
            Self::Files(paths) => paths.iter().map(|path| PublicKey::first_in_file(path)).collect(),
        }
    }
}

impl PolicyRequirement {
    /// It names no file. What no image could meet here becomes `reject`.
    pub fn to_portable_json(&self) -> Value {
        match self {
            Self::Accept => json!({"type": "insecureAcceptAnything"}),
            Self::Signed(keys, _, identity) if let Ok(keys) = keys.load() => {
                let keys = Vec::from_iter(keys.iter().map(|it| BASE64_STANDARD.encode(it.pem())));
                let default = json!({"type": "matchRepoDigestOrExact"});
                let identity = identity.as_ref().unwrap_or(&default);
                json!({"type": "sigstoreSigned", "keyDatas": keys, "signedIdentity": identity})
            }
            _ => json!({"type": "reject"}),
        }
    }
}
