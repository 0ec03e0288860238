//! The name that a signature must give its image, which a policy calls `signedIdentity`.

use std::fmt::{self, Display};

use crate::oci::reference::Reference;

/// What a policy says.
#[derive(Clone, Debug, Default)]
pub enum IdentityRule {
    #[default]
    RepoDigestOrExact,
    Exact,
    Repository,
    Fixed(SignedName),
    Remap {
        prefix: String,
        signed_prefix: String,
    },
}

/// What that comes to for one image.
#[derive(Clone, Debug)]
pub enum SignedName {
    Reference(Reference),
    /// That repository, with some tag or digest.
    AnyVersionOf(String),
    Repository(String),
}

impl IdentityRule {
    /// `None` if no name can match, as for an image on disk, which has none of its own.
    pub fn identity_for(&self, image: Option<&Reference>) -> Option<SignedName> {
        Some(match self {
            Self::Fixed(identity) => identity.clone(),
            Self::Exact => SignedName::Reference(image?.clone()),
            Self::Repository => SignedName::Repository(image?.name()),
            Self::RepoDigestOrExact => match image? {
                image if image.digest.is_some() => SignedName::AnyVersionOf(image.name()),
                image => SignedName::Reference(image.clone()),
            },
            Self::Remap { prefix, signed_prefix } => {
                let (name, mut text) = (image?.name(), image?.to_string());
                if name.strip_prefix(prefix).is_some_and(|it| it.is_empty() || it.starts_with('/'))
                {
                    text = text.replacen(prefix, signed_prefix, 1);
                }
                Self::RepoDigestOrExact.identity_for(Some(&Reference::parse(&text).ok()?))?
            }
        })
    }
}

impl SignedName {
    pub fn admits(&self, signed: &str) -> bool {
        Reference::parse(signed).is_ok_and(|it| match self {
            Self::Reference(wanted) => {
                has_a_version(signed) && it.to_string() == wanted.to_string()
            }
            Self::AnyVersionOf(name) => has_a_version(signed) && it.name() == *name,
            Self::Repository(name) => it.name() == *name,
        })
    }
}

/// Here a bare name does not mean `latest`.
pub fn has_a_version(reference: &str) -> bool {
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
