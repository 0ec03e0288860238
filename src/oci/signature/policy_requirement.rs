//! One requirement, as a policy lists it.

use std::path::PathBuf;

use super::identity::IdentityRule;
use super::key::PublicKey;
use crate::error::{ErrorKind, Result};

#[derive(Debug)]
pub enum PolicyRequirement {
    Accept,
    Reject,
    Signed {
        keys: Keys,
        identity: IdentityRule,
    },
    /// A requirement that we cannot check, with a description of what it asks for.
    Unsupported(String),
}

/// Keys are parsed only for an image that needs them, since a node's policy has many, of any kind.
#[derive(Debug)]
pub enum Keys {
    /// PEM texts.
    Inline(Vec<String>),
    Files(Vec<PathBuf>),
}

impl Keys {
    pub fn load(&self) -> Result<Vec<PublicKey>> {
        match self {
            Self::Inline(texts) => texts.iter().map(|text| inline_key(text)).collect(),
            Self::Files(paths) => paths.iter().map(|path| PublicKey::first_in_file(path)).collect(),
        }
    }
}

fn inline_key(text: &str) -> Result<PublicKey> {
    PublicKey::first_in(text)
        .map_err(|why| ErrorKind::Usage.because(format!("cannot use its keyData: {why}")))
}
