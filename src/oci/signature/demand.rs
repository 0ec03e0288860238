//! What is demanded of an image, and the record that it was met.

use super::identity::SignedName;
use super::key::PublicKey;

/// A signature by any one of the keys.
#[derive(Clone, Debug)]
pub struct SignatureRequirement {
    /// The flag or the policy, for a message.
    pub origin: String,
    pub keys: Vec<PublicKey>,
    /// A policy always has one.
    pub identity: Option<SignedName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verification {
    pub digest: String,
    /// The fingerprint of each key that met a demand.
    pub keys: Vec<String>,
}

impl SignatureRequirement {
    pub fn accepts_a_key_of(&self, verification: &Verification) -> bool {
        self.keys
            .iter()
            .any(|key| verification.keys.iter().any(|it| it == key.fingerprint.as_str()))
    }
}
