//! Manifests, indexes and configs, in OCI's and Docker's forms.

use std::collections::BTreeMap;

use oci_client::manifest::{self as oci, ImageIndexEntry, OciImageIndex, OciImageManifest};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::digest::Digest;
use super::json_keys;
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

pub const MANIFEST_TYPES: [&str; 4] = [
    oci::OCI_IMAGE_MEDIA_TYPE,
    oci::OCI_IMAGE_INDEX_MEDIA_TYPE,
    oci::IMAGE_MANIFEST_MEDIA_TYPE,
    oci::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];
/// The last is what Docker 1.10 pushed.
const CONFIG_TYPES: [&str; 3] =
    [oci::IMAGE_CONFIG_MEDIA_TYPE, oci::IMAGE_DOCKER_CONFIG_MEDIA_TYPE, "application/octet-stream"];

/// What some content must be.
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
    /// Goes by the content, which the digest covers, and not by a `Content-Type`, which it does not.
    pub fn parse(json: &[u8]) -> Result<Self> {
        Self::check_version(json)?;
        let shape: Shape = parse(DocumentKind::Manifest, json)?;
        // A node goes by the `Content-Type`, so it could take such a one for the other kind.
        if shape.fs_layers.is_some() {
            return Err(invalid("the manifest has the fields of two schema versions".into()));
        }
        match (shape.manifests, shape.layers.or(shape.config)) {
            (Some(_), None) => choose(&parse(DocumentKind::Index, json)?).map(Self::Index),
            (None, _) => image(&parse(DocumentKind::Manifest, json)?).map(Self::Image),
            _ => Err(invalid("the manifest is both an index and an image".into())),
        }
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    schema_version: u8,
    manifests: Option<IgnoredAny>,
    layers: Option<IgnoredAny>,
    config: Option<IgnoredAny>,
    fs_layers: Option<IgnoredAny>,
}

fn image(manifest: &OciImageManifest) -> Result<ImageManifest> {
    let is_tar = |kind: &str| kind.contains(".tar") && !kind.ends_with("+encrypted");
    let config_type = Some(&manifest.config.media_type);
    let foreign_type = (config_type.filter(|kind| !CONFIG_TYPES.contains(&kind.as_str())))
        .or(manifest.layers.iter().map(|layer| &layer.media_type).find(|kind| !is_tar(kind)));
    if let Some(kind) = foreign_type {
        return Err(invalid(format!("not a container image: it holds {:.160}", printable(kind)))
            .help("name an image that was built from a Dockerfile"));
    }
    let layers = manifest.layers.iter().map(|layer| Descriptor::new(&layer.digest, layer.size));
    let config = Descriptor::new(&manifest.config.digest, manifest.config.size)?;
    Ok(ImageManifest { config, layers: layers.collect::<Result<_>>()? })
}

/// The same entry on every host: nothing in it is run, so the host's platform is of no account.
pub fn choose(index: &OciImageIndex) -> Result<Descriptor> {
    let ranked = index.manifests.iter().filter_map(|entry| Some((rank(entry)?, entry)));
    let (_, best) = ranked
        .min_by_key(|(rank, _)| *rank)
        .ok_or_else(|| invalid("the index lists no image, or only attestations".into()))?;
    // A node takes the first entry for its platform, whatever else that entry says of itself.
    let first = index.manifests.iter().find(|entry| platform_of(entry) == platform_of(best));
    if best.platform.is_some() && first.is_some_and(|first| first.digest != best.digest) {
        return Err(invalid(
            "the index lists an attestation or an artifact first for the image's platform".into(),
        ));
    }
    Descriptor::new(&best.digest, best.size)
}

/// The system, architecture and variant, with the other spellings that containerd takes for amd64.
fn platform_of(entry: &ImageIndexEntry) -> Option<[String; 3]> {
    let platform = entry.platform.as_ref()?;
    let variant = platform.variant.clone().unwrap_or_default();
    let [mut os, mut architecture, mut variant] =
        [platform.os.to_string(), platform.architecture.to_string(), variant]
            .map(|name| name.to_lowercase());
    if os.is_empty() {
        os = "linux".into();
    }
    if matches!(architecture.as_str(), "amd64" | "x86_64" | "x86-64") {
        architecture = "amd64".into();
        if variant == "v1" {
            variant.clear();
        }
    }
    Some([os, architecture, variant])
}

/// What a layout calls it.
pub fn names_of(entry: &ImageIndexEntry) -> Vec<String> {
    let keys = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];
    keys.into_iter().filter_map(|key| entry.annotations.as_ref()?.get(key).cloned()).collect()
}

/// Lower is better, and `None` is no image at all.
pub fn rank(entry: &ImageIndexEntry) -> Option<u8> {
    let is_attestation =
        entry.annotations.iter().any(|it| it.contains_key("vnd.docker.reference.type"));
    let is_artifact = entry.artifact_type.as_deref().is_some_and(|it| !CONFIG_TYPES.contains(&it));
    if is_attestation || is_artifact || !MANIFEST_TYPES.contains(&entry.media_type.as_str()) {
        return None;
    }
    let Some(platform) = platform_of(entry) else { return Some(4) };
    match platform.each_ref().map(String::as_str) {
        ["unknown", _, _] | [_, "unknown", _] => None,
        ["linux", "amd64", ""] => Some(0),
        ["linux", "amd64", _] => Some(1),
        ["linux", _, _] => Some(2),
        _ => Some(3),
    }
}

/// The little that we need of an image's config.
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

    /// Those that decide which files the image has, and where its bundle is.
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

pub fn parse<T: DeserializeOwned>(document: DocumentKind, json: &[u8]) -> Result<T> {
    let parsed =
        json_keys::check(json, document.fields()).and_then(|()| serde_json::from_slice(json));
    parsed.map_err(|error| {
        let (name, why) = (document.name(), error.to_string());
        invalid(format!("the {name} does not parse: {:.200}", printable(&why)))
    })
}

pub fn invalid(message: String) -> Error {
    ErrorKind::Invalid.because(message).help("build and push the image again")
}
