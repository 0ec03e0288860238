//! The reasons for which something that is attached to an image does not count as its signature.

use std::fmt::{self, Display};

/// The variants are in the order in which an error lists them, the most informative first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SignatureFault {
    OtherName {
        signed: String,
        wanted: String,
    },
    /// The policy wants a name, and the signature's format has none.
    NoName,
    OtherDigest(String),
    Damaged(String),
    /// With the other key's fingerprint, if the signature gives it.
    OtherKey(Option<String>),
    Keyless,
    /// With the attestation's predicate type.
    Attestation(String),
}

impl SignatureFault {
    pub fn help(&self) -> &'static str {
        match self {
            Self::OtherName { .. } => {
                "set signedIdentity in the policy: matchRepository for a name with no tag, or exactRepository for a copy"
            }
            Self::NoName => "sign with --new-bundle-format=false, or use --verify-key",
            Self::OtherDigest(_) => "the image is not the one that was signed: tell its publisher",
            Self::OtherKey(_) => "check that you have the publisher's current public key",
            Self::Keyless => "verify it with cosign, and then name the image by its digest",
            Self::Damaged(_) => "have the image signed or copied again",
            Self::Attestation(_) => "have the image signed with `cosign sign`",
        }
    }
}

/// The text may quote the signature, so the caller must make it printable.
impl Display for SignatureFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherName { signed, wanted } => {
                write!(f, "a signature is for the name {signed}, and the policy wants {wanted}")
            }
            Self::NoName => f.write_str(
                "a signature is a Sigstore bundle, which has no name for a policy to match",
            ),
            Self::OtherDigest(digest) => write!(f, "a signature is for another digest, {digest}"),
            Self::Damaged(why) => write!(f, "a signature is damaged: {why}"),
            Self::OtherKey(Some(key)) => write!(f, "a signature is by another key, {key}"),
            Self::OtherKey(None) => f.write_str("a signature is by another key, or was altered"),
            Self::Keyless => f.write_str("a signature is keyless, which cannot be checked here"),
            Self::Attestation(kind) => write!(f, "an attestation ({kind}) is not a signature"),
        }
    }
}
