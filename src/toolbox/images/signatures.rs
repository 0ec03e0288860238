//! Asks the registries for the signatures that must be copied with the images.

use futures_util::{StreamExt, stream};
use oci_client::manifest::OciDescriptor;

use crate::cli::context::CONCURRENT_SOURCES;
use crate::cli::failures::all_or_worst;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::digest::Digest;
use crate::oci::image::BlobStore;
use crate::oci::manifest::{Descriptor, MANIFEST_TYPES};
use crate::oci::reference::Reference;
use crate::oci::registry::RegistryClient;
use crate::oci::registry::client::{Attempt, SourceFallback};
use crate::oci::registry::session::Session;
use crate::oci::signature::{AttachmentPlace, Attachments, PolicySubject, listed_in};
use crate::reason::Reason;
use crate::source::Loader;

/// The digests under which an image may be signed.
struct SignedDigests {
    own: Digest,
    /// Those of the images in an index. A node's policy checks the one for its platform.
    platforms: Vec<Digest>,
}

/// Adds the signatures of each image that a key or a policy applies to. The result is sorted, and
/// has no name twice. `report` is called for each of several failures.
pub async fn with_signatures(
    loader: &Loader,
    images: Vec<Reference>,
    report: impl Fn(&Error),
) -> Result<Vec<Reference>> {
    let images = distinct(images);
    let results = stream::iter(&images)
        .map(async |image| {
            let signatures = signatures_of(loader, image).await;
            signatures
                .map_err(|error| error.context(format!("cannot list the signatures of {image}")))
        })
        .buffered(CONCURRENT_SOURCES)
        .collect()
        .await;
    let signatures = all_or_worst(results, "image", report)?.concat();
    Ok(distinct([images, signatures].concat()))
}

fn distinct(mut images: Vec<Reference>) -> Vec<Reference> {
    images.sort_by_cached_key(Reference::to_string);
    images.dedup_by_key(|image| image.to_string());
    images
}

async fn signatures_of(loader: &Loader, image: &Reference) -> Result<Vec<Reference>> {
    // A requirement that we cannot check, such as a keyless one, may still be the node's.
    let requirements = loader.rules.requirements(PolicySubject::Image(image));
    if requirements.is_ok_and(|requirements| requirements.is_empty()) {
        return Ok(Vec::new());
    }

    let client = loader.registry_client().await?;
    let attempt: Attempt<(), _> = |session, ()| Box::pin(signed_digests(session));
    let digests = match client.try_endpoints(image, attempt, &(), SourceFallback::Quiet).await {
        Ok(digests) => digests,
        // Bundles do name images that are gone. The image is still listed, so its copy will fail.
        Err(error) if error.kind == ErrorKind::Unavailable => {
            error.context(format!("no signature is listed for {image}")).warn();
            return Ok(Vec::new());
        }
        Err(error) => return Err(error),
    };

    let mut signatures = signatures_in(client, image, &digests).await?;
    if let Some(repository) = &client.signature_repository {
        signatures.extend(signatures_in(client, &repository.at(&digests.own), &digests).await?);
    }
    Ok(signatures)
}

async fn signed_digests(session: &Session<'_>) -> Result<SignedDigests> {
    let (own, json) = session.manifest().await?;
    Ok(SignedDigests { own, platforms: manifests_among(listed_in(&json)?)? })
}

/// The signatures in the repository of `place`, by their names there, whichever mirror has them.
async fn signatures_in(
    client: &RegistryClient,
    place: &Reference,
    digests: &SignedDigests,
) -> Result<Vec<Reference>> {
    let attempt: Attempt<(&Reference, &SignedDigests), _> = |session, (place, digests)| {
        Box::pin(<dyn BlobStore>::with_retries(session, || attached(session, place, digests)))
    };
    match client.try_endpoints(place, attempt, &(place, digests), SourceFallback::Quiet).await {
        Err(error)
            if error.kind == ErrorKind::Unavailable && error.reason == Reason::SignatureMissing =>
        {
            Ok(Vec::new())
        }
        result => result,
    }
}

/// Fails if there is nothing, so that the next endpoint is asked, as it would be by a pull.
async fn attached(
    session: &Session<'_>,
    place: &Reference,
    digests: &SignedDigests,
) -> Result<Vec<Reference>> {
    let SignedDigests { own, platforms } = digests;
    let mut tags = vec![(AttachmentPlace::FallbackTag, own), (AttachmentPlace::SignatureTag, own)];
    tags.extend(platforms.iter().map(|digest| (AttachmentPlace::SignatureTag, digest)));

    let mut found = Vec::new();
    for (tag, digest) in tags {
        if !session.list_attachments(tag, digest).await?.is_empty() {
            found.push(Reference { tag: tag.tag(digest), digest: None, ..place.clone() });
        }
    }
    // What a referrer says of its own type may be wrong, so all of them are listed.
    let referrers = session.list_attachments(AttachmentPlace::Referrers, own).await?;
    for digest in manifests_among(referrers)? {
        found.push(Reference { tag: None, digest: Some(digest), ..place.clone() });
    }

    if found.is_empty() {
        let error = ErrorKind::Unavailable.because("it has no signature");
        return Err(error.reason(Reason::SignatureMissing));
    }
    Ok(found)
}

fn manifests_among(listed: Vec<OciDescriptor>) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    for entry in listed {
        if MANIFEST_TYPES.contains(&entry.media_type.as_str()) {
            digests.push(Descriptor::new(&entry.digest, entry.size)?.digest);
        }
    }
    Ok(digests)
}
