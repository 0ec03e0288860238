//! Finds what is attached to an image in an OCI layout, as cosign, oras, crane and skopeo write it.

use std::collections::HashSet;

use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor};
use serde::Deserialize;

use super::search::AttachmentPlace;
use crate::error::Result;
use crate::oci::digest::Digest;
use crate::oci::index::names_of;
use crate::oci::manifest::ListedBlob;
use crate::oci::members::Members;

/// `cosign save` marks each entry with this annotation.
const KIND_ANNOTATION: &str = "kind";
const SIGNATURES: &str = "dev.cosignproject.cosign/sigs";
const ATTESTATIONS: &str = "dev.cosignproject.cosign/atts";
/// To find a referrer that the index does not list, we read each blob up to this size. A referrer's
/// manifest is far smaller.
const MAX_UNLISTED_BYTES: u64 = 16 << 10;
const MAX_UNLISTED_BLOBS: usize = 512;

/// A manifest that refers to an image.
#[derive(Deserialize)]
struct Referrer {
    subject: Subject,
}

#[derive(Deserialize)]
struct Subject {
    digest: String,
}

/// Whether the entry belongs to another image, and so is not an image to choose from. `digests` are
/// those of all the index's entries.
pub fn is_attachment(entry: &ListedBlob, digests: &HashSet<&str>) -> bool {
    matches!(kind(entry), Some(SIGNATURES | ATTESTATIONS))
        || names_of(entry).iter().any(|name| is_attachment_tag(tag_in(name), entry, digests))
}

/// An attachment's tag is `sha256-HEX` of the image, perhaps with a suffix such as `.sig`.
fn is_attachment_tag(tag: &str, entry: &ListedBlob, digests: &HashSet<&str>) -> bool {
    let digest = tag.replacen('-', ":", 1);
    match digest.split_once('.') {
        Some((digest, _suffix)) => Digest::parse(digest).is_ok(),
        // Mirroring tools give an untagged image its own digest as its tag.
        None => digest != entry.digest && digests.contains(digest.as_str()),
    }
}

/// What the layout has for `image` in the equivalent of a registry's `place`.
pub async fn attached(
    members: &Members,
    entries: &[ListedBlob],
    place: AttachmentPlace,
    image: &Digest,
) -> Result<Vec<OciDescriptor>> {
    let mut found = Vec::new();
    for entry in entries {
        if is_in_place(entry, place, image) {
            found.push(OciDescriptor {
                artifact_type: Some(entry.artifact_type.clone()),
                ..descriptor(&entry.media_type, entry.digest.clone(), entry.size)
            });
        }
    }

    let is_from_cosign_save = entries.iter().any(|entry| kind(entry).is_some());
    if place == AttachmentPlace::Referrers && is_from_cosign_save {
        found.extend(unlisted_referrers(members, image).await?);
    }
    Ok(found)
}

fn is_in_place(entry: &ListedBlob, place: AttachmentPlace, image: &Digest) -> bool {
    if kind(entry) == Some(SIGNATURES) {
        return place == AttachmentPlace::SignatureTag;
    }
    match place.tag(image) {
        Some(tag) => names_of(entry).iter().any(|name| tag_in(name) == tag),
        None => names_of(entry).is_empty() && entry.digest != image.as_str(),
    }
}

/// `cosign save` writes signatures of the newer format as blobs, but leaves them out of the index.
async fn unlisted_referrers(members: &Members, image: &Digest) -> Result<Vec<OciDescriptor>> {
    let mut blobs = members.files_in("blobs/sha256")?;
    blobs.retain(|(_, size)| *size <= MAX_UNLISTED_BYTES);
    blobs.truncate(MAX_UNLISTED_BLOBS);

    let mut found = Vec::new();
    for (hex, size) in blobs {
        let blob = members.open(&format!("blobs/sha256/{hex}")).await?.document().await?;
        if let Ok(Referrer { subject }) = serde_json::from_slice(&blob)
            && subject.digest == image.as_str()
        {
            let digest = format!("sha256:{hex}");
            found.push(descriptor(OCI_IMAGE_MEDIA_TYPE, digest, size.cast_signed()));
        }
    }
    Ok(found)
}

fn descriptor(media_type: &str, digest: String, size: i64) -> OciDescriptor {
    OciDescriptor { media_type: media_type.into(), digest, size, ..OciDescriptor::default() }
}

fn kind(entry: &ListedBlob) -> Option<&str> {
    Some(entry.annotations.get(KIND_ANNOTATION)?)
}

/// A name is a tag, or a whole reference.
fn tag_in(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}
