//! The name that a signature must give its image, which a policy calls `signedIdentity`.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::oci::reference::Reference;

/// A policy's `signedIdentity`. It serializes as it was written.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum IdentityRule {
    #[default]
    MatchRepoDigestOrExact,
    MatchExact,
    MatchRepository,
    ExactReference {
        docker_reference: String,
    },
    ExactRepository {
        docker_repository: String,
    },
    RemapIdentity {
        prefix: String,
        signed_prefix: String,
    },
}

/// The name that a rule requires for one image.
#[derive(Clone, Debug)]
pub enum SignedName {
    Reference(Reference),
    /// This repository, with any tag or digest.
    AnyVersionOf(String),
    /// This repository, with or without a tag or a digest.
    Repository(String),
}

impl IdentityRule {
    /// Returns `None` if no name can match, as for an image on disk, which has no name of its own.
    pub fn required_name(&self, image: Option<&Reference>) -> Option<SignedName> {
        Some(match self {
            Self::MatchRepoDigestOrExact => repo_digest_or_exact(image?),
            Self::MatchExact => SignedName::Reference(image?.clone()),
            Self::MatchRepository => SignedName::Repository(image?.name()),
            Self::ExactReference { docker_reference } => {
                SignedName::Reference(Reference::parse(docker_reference).ok()?)
            }
            Self::ExactRepository { docker_repository } => {
                SignedName::Repository(Reference::parse(docker_repository).ok()?.name())
            }
            Self::RemapIdentity { prefix, signed_prefix } => {
                repo_digest_or_exact(&remap(image?, prefix, signed_prefix)?)
            }
        })
    }
}

fn repo_digest_or_exact(image: &Reference) -> SignedName {
    if image.digest.is_some() {
        SignedName::AnyVersionOf(image.name())
    } else {
        SignedName::Reference(image.clone())
    }
}

/// Replaces `prefix`, if the image's name starts with it. Returns `None` if the result is illegal.
fn remap(image: &Reference, prefix: &str, signed_prefix: &str) -> Option<Reference> {
    let mut text = image.to_string();
    if let Some(rest) = image.name().strip_prefix(prefix)
        && (rest.is_empty() || rest.starts_with('/'))
    {
        text = text.replacen(prefix, signed_prefix, 1);
    }
    Reference::parse(&text).ok()
}

impl SignedName {
    /// Whether the name in a signature is this one.
    pub fn matches(&self, signed: &str) -> bool {
        let Ok(reference) = Reference::parse(signed) else { return false };
        match self {
            Self::Reference(wanted) => {
                has_tag_or_digest(signed) && reference.to_string() == wanted.to_string()
            }
            Self::AnyVersionOf(name) => has_tag_or_digest(signed) && reference.name() == *name,
            Self::Repository(name) => reference.name() == *name,
        }
    }
}

/// In a signature or a policy, a name without a tag does not mean `latest`.
pub fn has_tag_or_digest(reference: &str) -> bool {
    reference.rsplit('/').next().is_some_and(|last| last.contains(':'))
}

impl Display for SignedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reference(reference) => reference.fmt(f),
            Self::AnyVersionOf(name) => write!(f, "{name} with a tag or a digest"),
            Self::Repository(name) => name.fmt(f),
        }
    }
}
