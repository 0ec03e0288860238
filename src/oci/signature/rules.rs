//! What `--verify-key` and `--signature-policy` require together.

use std::path::{Path, PathBuf};

use super::key::PublicKey;
use super::policy::{Policy, PolicySubject};
use super::requirement::SignatureRequirement;
use crate::error::{ErrorKind, Result};
use crate::reason::Reason;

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

    /// The signatures that `subject` needs, all of them. Fails if no signature could satisfy the
    /// policy.
    pub fn requirements(&self, subject: PolicySubject<'_>) -> Result<Vec<SignatureRequirement>> {
        let mut requirements = Vec::new();
        if !self.keys.is_empty() {
            requirements.push(SignatureRequirement {
                origin: "--verify-key".into(),
                keys: self.keys.clone(),
                identity: None,
            });
        }
        if let Some(policy) = &self.policy {
            requirements.extend(policy.requirements(subject)?);
        }
        Ok(requirements)
    }

    /// Fails if a signature is required of something that cannot have one. `what` names that in the
    /// error, as "a directory" does.
    pub fn allow_unsigned(&self, subject: PolicySubject<'_>, what: &str) -> Result<()> {
        refuse_any(&self.requirements(subject)?, what)
    }

    /// The same for a file of the user's own, about which only a policy has anything to say.
    pub fn allow_own_file(&self, subject: PolicySubject<'_>, what: &str) -> Result<()> {
        match &self.policy {
            Some(policy) => refuse_any(&policy.requirements(subject)?, what),
            None => Ok(()),
        }
    }
}

fn refuse_any(requirements: &[SignatureRequirement], what: &str) -> Result<()> {
    let Some(SignatureRequirement { origin, .. }) = requirements.first() else { return Ok(()) };
    let help =
        "name the signed image, in a registry or as oci:LAYOUT, or drop the flag and its variable";
    Err(ErrorKind::Unavailable
        .because(format!("{what} has no signature, and {origin} requires one"))
        .reason(Reason::SignatureMissing)
        .help(help))
}
