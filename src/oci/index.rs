//! Chooses one image from an index.

use serde::Deserialize;

use super::manifest::{CONFIG_TYPES, Descriptor, ListedBlob, MANIFEST_TYPES, invalid};
use crate::error::Result;

#[derive(Deserialize)]
pub struct Index {
    #[serde(default)]
    pub manifests: Vec<ListedBlob>,
}

/// We run nothing from the image, so the choice is the same on every host: that of an amd64 node.
pub fn choose(entries: &[ListedBlob]) -> Result<Descriptor> {
    let images = entries.iter().filter(|entry| rank(entry).is_some());
    let Some(best) = images.min_by_key(|entry| rank(entry)) else {
        return Err(invalid("the index lists no image, or only attestations".into()));
    };

    // A node takes the first entry for its platform, even if that entry is not an image.
    let platform = platform_of(best);
    let first = entries.iter().find(|entry| platform_of(entry) == platform);
    if first.is_some_and(|first| first.digest != best.digest) {
        return Err(invalid(
            "the index lists something that is no image first for the image's platform".into(),
        ));
    }
    let is_other_386 =
        |entry: &ListedBlob| rank(entry) == Some(Rank::I386) && entry.digest != best.digest;
    if platform.is_none() && entries.iter().any(is_other_386) {
        return Err(invalid(
            "nodes differ on whether to take the index's image for 386 or the one with no platform"
                .into(),
        ));
    }
    best.descriptor()
}

#[derive(Clone, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

/// Normalises the other spellings that containerd accepts for linux/amd64.
fn platform_of(entry: &ListedBlob) -> Option<Platform> {
    let platform = entry.platform.as_ref()?;
    let mut os = platform.os.to_lowercase();
    let mut architecture = platform.architecture.to_lowercase();
    let mut variant = platform.variant.to_lowercase();
    if os.is_empty() {
        os = "linux".into();
    }
    if matches!(architecture.as_str(), "amd64" | "x86_64" | "x86-64") {
        architecture = "amd64".into();
        if variant == "v1" {
            variant.clear();
        }
    }
    if architecture == "i386" {
        architecture = "386".into();
        variant.clear();
    }
    Some(Platform { os, architecture, variant })
}

/// The names that an OCI layout gives to an entry of its index.
pub fn names_of(entry: &ListedBlob) -> Vec<String> {
    let keys = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];
    keys.into_iter().filter_map(|key| entry.annotations.get(key).cloned()).collect()
}

/// Whether an entry says that it is an attestation or an artifact. A node does not ask.
pub fn claims_to_be_no_image(entry: &ListedBlob) -> bool {
    let artifact_type = entry.artifact_type.as_str();
    entry.annotations.contains_key("vnd.docker.reference.type")
        || !(artifact_type.is_empty() || CONFIG_TYPES.contains(&artifact_type))
}

/// How much we prefer an entry of an index, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Amd64,
    NoPlatform,
    /// containerd on amd64 falls back to this, even before an entry with no platform. CRI-O does
    /// not.
    I386,
    Amd64Variant,
    OtherLinux,
    OtherSystem,
    Artifact,
}

/// `None` means that the entry is no image.
pub fn rank(entry: &ListedBlob) -> Option<Rank> {
    if !MANIFEST_TYPES.contains(&entry.media_type.as_str()) {
        return None;
    }
    let Some(Platform { os, architecture, variant }) = platform_of(entry) else {
        return Some(if claims_to_be_no_image(entry) { Rank::Artifact } else { Rank::NoPlatform });
    };
    match [os.as_str(), &architecture, &variant] {
        ["unknown", _, _] | [_, "unknown", _] => None,
        ["linux", "amd64", ""] => Some(Rank::Amd64),
        ["linux", "386", ""] => Some(Rank::I386),
        ["linux", "amd64", _] => Some(Rank::Amd64Variant),
        ["linux", _, _] => Some(Rank::OtherLinux),
        _ => Some(Rank::OtherSystem),
    }
}
