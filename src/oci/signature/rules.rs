//! What `--verify-key` and `--signature-policy` demand together.

use std::path::{Path, PathBuf};

use super::demand::SignatureRequirement;
use super::key::PublicKey;
use super::policy::{Policy, PolicySubject};
use crate::error::{ErrorKind, Result};

#[derive(Debug, Default)]
pub struct SignatureRules {
    pub keys: Vec<PublicKey>,
    pub policy: Option<Policy>,
}

impl SignatureRules {
    pub fn read(keys: &[PathBuf], policy: Option<&Path>) -> Result<Self> {
        Ok(Self {
            keys: PublicKey::all_in_files(keys)?,
            policy: policy.map(Policy::read).transpose()?,
        })
    }

    /// Each must be met. It fails if no signature could do.
    pub fn requirements(&self, subject: PolicySubject<'_>) -> Result<Vec<SignatureRequirement>> {
        let mut demands =
            self.policy.as_ref().map_or(Ok(Vec::new()), |it| it.requirements(subject))?;
        if !self.keys.is_empty() {
            let (origin, keys) = ("--verify-key".into(), self.keys.clone());
            demands.insert(0, SignatureRequirement { origin, keys, identity: None });
        }
        Ok(demands)
    }

    /// For what cannot have a signature. `what` is such as "a directory".
    pub fn allow_unsigned(&self, subject: PolicySubject<'_>, what: &str) -> Result<()> {
        let Some(SignatureRequirement { origin, .. }) =
            self.requirements(subject)?.into_iter().next()
        else {
            return Ok(());
        };
        Err(ErrorKind::Unavailable
            .because(format!("{what} has no signature, and {origin} requires one"))
            .help("name the signed image, in a registry or as oci:LAYOUT, or drop the flag and its variable"))
    }
}
