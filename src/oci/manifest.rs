//! Parses manifests, indexes and configs, in OCI's and Docker's forms.

use std::collections::BTreeMap;

use oci_client::manifest::{self as oci, ImageIndexEntry, OciImageIndex, OciImageManifest};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::digest::Digest;
use super::json_keys;
use crate::error::{Error, ErrorKind, Result};
use crate::reason::Reason;
use crate::text::printable;

pub const MANIFEST_TYPES: [&str; 4] = [
    oci::OCI_IMAGE_MEDIA_TYPE,
    oci::OCI_IMAGE_INDEX_MEDIA_TYPE,
    oci::IMAGE_MANIFEST_MEDIA_TYPE,
    oci::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];
/// Docker 1.10 pushed configs with the last of these types.
const CONFIG_TYPES: [&str; 3] =
    [oci::IMAGE_CONFIG_MEDIA_TYPE, oci::IMAGE_DOCKER_CONFIG_MEDIA_TYPE, "application/octet-stream"];

/// The digest and the size that a blob must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub digest: Digest,
    pub size: u64,
}

impl Descriptor {
    pub fn new(digest: &str, size: i64) -> Result<Self> {
        let malformed = |why| invalid(format!("\"{:.160}\": {why}", printable(digest)));
        let digest = Digest::parse(digest).map_err(malformed)?;
        let size = size.try_into().map_err(|_| invalid(format!("a size of {size} bytes")))?;
        Ok(Self { digest, size })
    }

    pub fn wrong_size(&self, actual: u64) -> Error {
        invalid(format!("it has {actual} bytes, not the {} that were declared", self.size))
            .reason(Reason::DigestMismatch)
    }
}

pub struct ImageManifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

pub enum Manifest {
    Image(ImageManifest),
    /// An index, reduced to the entry that we take from it.
    Index(Descriptor),
}

impl Manifest {
    /// Tells an index from an image by the content. The digest does not cover the `Content-Type`.
    pub fn parse(json: &[u8]) -> Result<Self> {
        Self::check_version(json)?;
        let shape: Shape = parse(DocumentKind::Manifest, json)?;
        // A node goes by the `Content-Type`, so it could read an ambiguous manifest as the other kind.
        if shape.fs_layers.is_some() {
            return Err(invalid("the manifest has the fields of two schema versions".into()));
        }
        if shape.manifests.is_none() {
            return image_manifest(&parse(DocumentKind::Manifest, json)?).map(Self::Image);
        }
        if shape.layers.is_some() || shape.config.is_some() {
            return Err(invalid("the manifest is both an index and an image".into()));
        }
        choose(&parse(DocumentKind::Index, json)?).map(Self::Index)
    }

    pub fn check_version(json: &[u8]) -> Result<()> {
        match serde_json::from_slice(json) {
            Ok(Shape { schema_version: version, .. }) if version != 2 => {
                Err(invalid(format!("the manifest has schema version {version}"))
                    .help("push the image again with a current tool, which writes version 2"))
            }
            _ => Ok(()),
        }
    }
}

/// The fields that show which kind of manifest a document is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    schema_version: u8,
    manifests: Option<IgnoredAny>,
    layers: Option<IgnoredAny>,
    config: Option<IgnoredAny>,
    fs_layers: Option<IgnoredAny>,
}

fn image_manifest(manifest: &OciImageManifest) -> Result<ImageManifest> {
    if let Some(media_type) = foreign_media_type(manifest) {
        let message = format!("not a container image: it holds {:.160}", printable(media_type));
        return Err(invalid(message).help("name an image that was built from a Dockerfile"));
    }

    let config = Descriptor::new(&manifest.config.digest, manifest.config.size)?;
    let mut layers = Vec::new();
    for layer in &manifest.layers {
        layers.push(Descriptor::new(&layer.digest, layer.size)?);
    }
    Ok(ImageManifest { config, layers })
}

/// The first media type that a container image would not have, such as that of a Helm chart.
fn foreign_media_type(manifest: &OciImageManifest) -> Option<&str> {
    let config_type = manifest.config.media_type.as_str();
    if !CONFIG_TYPES.contains(&config_type) {
        return Some(config_type);
    }
    let mut layer_types = manifest.layers.iter().map(|layer| layer.media_type.as_str());
    layer_types
        .find(|layer_type| !layer_type.contains(".tar") || layer_type.ends_with("+encrypted"))
}

/// Chooses an image from an index. We run nothing from it, so the choice is the same on every host.
pub fn choose(index: &OciImageIndex) -> Result<Descriptor> {
    let images = index.manifests.iter().filter(|entry| rank(entry).is_some());
    let Some(best) = images.min_by_key(|entry| rank(entry)) else {
        return Err(invalid("the index lists no image, or only attestations".into()));
    };

    // A node takes the first entry for its platform, even if that entry is not an image.
    let platform = Platform::of(best);
    let first = index.manifests.iter().find(|entry| Platform::of(entry) == platform);
    if platform.is_some() && first.is_some_and(|first| first.digest != best.digest) {
        return Err(invalid(
            "the index lists an attestation or an artifact first for the image's platform".into(),
        ));
    }
    Descriptor::new(&best.digest, best.size)
}

#[derive(PartialEq, Eq)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

impl Platform {
    /// Normalises the other spellings that containerd accepts for linux/amd64.
    fn of(entry: &ImageIndexEntry) -> Option<Self> {
        let platform = entry.platform.as_ref()?;
        let mut os = platform.os.to_string().to_lowercase();
        let mut architecture = platform.architecture.to_string().to_lowercase();
        let mut variant = platform.variant.as_deref().unwrap_or_default().to_lowercase();
        if os.is_empty() {
            os = "linux".into();
        }
        if matches!(architecture.as_str(), "amd64" | "x86_64" | "x86-64") {
            architecture = "amd64".into();
            if variant == "v1" {
                variant.clear();
            }
        }
        Some(Self { os, architecture, variant })
    }
}

/// The names that an OCI layout gives to an entry of its index.
pub fn names_of(entry: &ImageIndexEntry) -> Vec<String> {
    let keys = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];
    keys.into_iter().filter_map(|key| entry.annotations.as_ref()?.get(key).cloned()).collect()
}

/// How much we prefer an entry of an index. Lower is better, and `None` means that it is no image.
pub fn rank(entry: &ImageIndexEntry) -> Option<u8> {
    let is_attestation = entry
        .annotations
        .as_ref()
        .is_some_and(|annotations| annotations.contains_key("vnd.docker.reference.type"));
    let is_artifact = entry
        .artifact_type
        .as_deref()
        .is_some_and(|artifact_type| !CONFIG_TYPES.contains(&artifact_type));
    if is_attestation || is_artifact || !MANIFEST_TYPES.contains(&entry.media_type.as_str()) {
        return None;
    }

    let Some(Platform { os, architecture, variant }) = Platform::of(entry) else { return Some(4) };
    match [os.as_str(), &architecture, &variant] {
        ["unknown", _, _] | [_, "unknown", _] => None,
        ["linux", "amd64", ""] => Some(0),
        ["linux", "amd64", _] => Some(1),
        ["linux", _, _] => Some(2),
        _ => Some(3),
    }
}

/// The fields that we need of an image's config.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    pub labels: Option<BTreeMap<String, String>>,
    pub working_dir: Option<String>,
    entrypoint: Option<IgnoredAny>,
    cmd: Option<IgnoredAny>,
}

impl Config {
    pub fn runs_a_program(&self) -> bool {
        self.entrypoint.or(self.cmd).is_some()
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Root {
            config: Option<Config>,
        }

        Ok(parse::<Root>(DocumentKind::Config, json)?.config.unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub enum DocumentKind {
    Manifest,
    Index,
    Config,
    /// The `manifest.json` that `docker save` writes.
    SavedImages,
}

impl DocumentKind {
    fn name(self) -> &'static str {
        match self {
            Self::Manifest | Self::SavedImages => "manifest",
            Self::Index => "index",
            Self::Config => "config",
        }
    }

    /// The fields that decide which files the image has, and where its bundle is.
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Manifest | Self::Index => &[
                "annotations",
                "architecture",
                "artifactType",
                "config",
                "digest",
                "fsLayers",
                "layers",
                "manifests",
                "mediaType",
                "os",
                "platform",
                "schemaVersion",
                "size",
                "variant",
            ],
            Self::Config => &["config", "diff_ids", "Labels", "rootfs", "WorkingDir"],
            Self::SavedImages => &["Config", "Layers", "RepoTags"],
        }
    }
}

/// Refuses a document that Go, and so a node, would read differently.
pub fn parse<T: DeserializeOwned>(document: DocumentKind, json: &[u8]) -> Result<T> {
    let parsed =
        json_keys::check(json, document.fields()).and_then(|()| serde_json::from_slice(json));
    parsed.map_err(|error| {
        let why = error.to_string();
        invalid(format!("the {} does not parse: {:.200}", document.name(), printable(&why)))
    })
}

pub fn invalid(message: String) -> Error {
    ErrorKind::Invalid
        .because(message)
        .reason(Reason::InvalidImage)
        .help("build and push the image again")
}
