//! The signature that an image needs, and the record that it had one.

use super::identity::SignedName;
use super::key::PublicKey;

/// Requires a signature by any one of the keys.
#[derive(Clone, Debug)]
pub struct SignatureRequirement {
    /// The flag or the policy's scope that this comes from, as a message names it.
    pub origin: String,
    pub keys: Vec<PublicKey>,
    /// The name that must be signed. A policy always requires one, and `--verify-key` never does.
    pub identity: Option<SignedName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verification {
    pub digest: String,
    /// The fingerprint of each key that met a requirement.
    pub keys: Vec<String>,
}
