//! A repository that holds the signatures of images that are elsewhere.

use super::identity::has_tag_or_digest;
use crate::error::{ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::reference::Reference;

#[derive(Clone, Debug)]
pub struct SignatureRepository(pub Reference);

impl SignatureRepository {
    /// The variable with which cosign is told of it.
    pub const VARIABLE: &str = "COSIGN_REPOSITORY";

    pub fn parse(text: &str) -> Result<Self> {
        let why = match Reference::parse(text) {
            Ok(_) if has_tag_or_digest(text) => "a repository has no tag or digest",
            Ok(reference) => return Ok(Self(reference)),
            Err(why) => why,
        };
        Err(ErrorKind::Usage
            .because(format!("cannot use {}: {why}", Self::VARIABLE))
            .help("set it to a repository such as registry.example.com/signatures, or unset it"))
    }

    /// The name that the image with this digest would have here. Mirrors are chosen by it.
    pub fn at(&self, digest: &Digest) -> Reference {
        Reference { tag: None, digest: Some(digest.clone()), ..self.0.clone() }
    }
}
