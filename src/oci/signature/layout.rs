//! What an OCI layout has attached to an image, as cosign, oras, crane and skopeo leave it there.

use std::collections::HashSet;

use oci_client::manifest::{ImageIndexEntry, OCI_IMAGE_MEDIA_TYPE, OciDescriptor};
use serde_json::Value;

use super::search::AttachmentPlace;
use crate::error::Result;
use crate::k8s::Json;
use crate::oci::digest::Digest;
use crate::oci::manifest::names_of;
use crate::oci::members::Members;

/// `cosign save` marks each entry with this annotation.
const KIND: &str = "kind";
const SIGNATURES: &str = "dev.cosignproject.cosign/sigs";
const ATTESTATIONS: &str = "dev.cosignproject.cosign/atts";
/// Each small blob is read to see whether it is a referrer, whose manifest is far smaller than this.
const MAX_UNLISTED_BYTES: u64 = 16 << 10;
const MAX_UNLISTED_BLOBS: usize = 512;

/// Whether it belongs to another image, and so is not one to choose from. `digests` are those of
/// all the entries.
pub fn is_attachment(entry: &ImageIndexEntry, digests: &HashSet<&str>) -> bool {
    let is_for_a_digest = |name: &String| {
        let tag = tag_in(name).replacen('-', ":", 1);
        match tag.split_once('.') {
            Some((stem, _)) => Digest::parse(stem).is_ok(),
            // Mirroring tools give such a tag to an image that had none.
            None => tag != entry.digest && digests.contains(&*tag),
        }
    };
    matches!(kind(entry), Some(SIGNATURES | ATTESTATIONS))
        || names_of(entry).iter().any(is_for_a_digest)
}

pub async fn attached(
    members: &Members,
    entries: &[ImageIndexEntry],
    place: AttachmentPlace,
    image: &Digest,
) -> Result<Vec<OciDescriptor>> {
    let tag = place.tag(image);
    let is_there = |entry: &&ImageIndexEntry| match &tag {
        _ if kind(entry) == Some(SIGNATURES) => place == AttachmentPlace::SignatureTag,
        Some(tag) => names_of(entry).iter().any(|name| tag_in(name) == tag),
        None => names_of(entry).is_empty() && entry.digest != image.as_str(),
    };
    let describe = |it: &ImageIndexEntry| OciDescriptor {
        artifact_type: it.artifact_type.clone(),
        ..descriptor(&it.media_type, it.digest.clone(), it.size)
    };
    let mut found = Vec::from_iter(entries.iter().filter(is_there).map(describe));
    if place == AttachmentPlace::Referrers && entries.iter().any(|it| kind(it).is_some()) {
        found.extend(unlisted_referrers(members, image).await?);
    }
    Ok(found)
}

/// `cosign save` writes those of the newer format, and leaves them out of the index.
async fn unlisted_referrers(members: &Members, image: &Digest) -> Result<Vec<OciDescriptor>> {
    let blobs = members.files_in("blobs/sha256")?.into_iter();
    let mut found = Vec::new();
    for (name, size) in
        blobs.filter(|(_, size)| *size <= MAX_UNLISTED_BYTES).take(MAX_UNLISTED_BLOBS)
    {
        let blob = members.open(&format!("blobs/sha256/{name}")).await?.document().await?;
        let json: Value = serde_json::from_slice(&blob).unwrap_or_default();
        if json.text("subject/digest") == image.as_str() {
            found.push(descriptor(
                OCI_IMAGE_MEDIA_TYPE,
                format!("sha256:{name}"),
                size.cast_signed(),
            ));
        }
    }
    Ok(found)
}

fn descriptor(media_type: &str, digest: String, size: i64) -> OciDescriptor {
    OciDescriptor { media_type: media_type.into(), digest, size, ..OciDescriptor::default() }
}

fn kind(entry: &ImageIndexEntry) -> Option<&str> {
    Some(entry.annotations.as_ref()?.get(KIND)?)
}

/// A name is a tag, or a whole reference.
fn tag_in(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}
