//! The locations that a bundle's image and its signatures may be pulled from.

use crate::error::{ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::mirrors::Mirrors;
use crate::oci::reference::Reference;
use crate::oci::signature::SignatureRepository;
use crate::reason::Reason;
use crate::source::Source;

/// The image's mirrors and its own registry, without those that are blocked. Fails if all of them
/// are, because a node that does the pulling would not know of the block.
pub fn allowed_locations(mirrors: &Mirrors, image: &Source) -> Result<Vec<Reference>> {
    let Some(reference) = image.reference() else { return Ok(Vec::new()) };
    let mut allowed = Vec::new();
    let mut blocked_by = None;
    for endpoint in mirrors.endpoints(reference)? {
        match endpoint.blocked_by {
            Some(rule) => blocked_by = Some(rule),
            None => allowed.push(endpoint.reference),
        }
    }

    if allowed.is_empty()
        && let Some(rule) = blocked_by
    {
        return Err(ErrorKind::Unavailable
            .because(format!("cannot pull {image}: it is blocked by {rule}"))
            .reason(Reason::RegistryBlocked)
            .help("name a mirror that has the image, or lift the block"));
    }
    Ok(allowed)
}

/// The repository and its mirrors.
pub fn signature_locations(
    mirrors: &Mirrors,
    repository: &SignatureRepository,
) -> Result<Vec<Reference>> {
    // Only the Job learns the digest, and any digest has the same mirrors.
    let endpoints = mirrors.endpoints(&repository.at(&Digest::of(b"")))?;
    let allowed = endpoints.into_iter().filter(|endpoint| endpoint.blocked_by.is_none());
    Ok(allowed.map(|endpoint| endpoint.reference).collect())
}
