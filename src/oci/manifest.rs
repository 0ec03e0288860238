//! Manifests, indexes and configs, in OCI's and Docker's forms.

use std::collections::BTreeMap;

use oci_client::manifest::{self as oci, ImageIndexEntry, OciImageIndex, OciImageManifest};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::digest::Digest;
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
        let Shape { manifests, layers, .. } = parse("manifest", json)?;
        match (manifests, layers) {
            (Some(_), None) => choose(&parse("index", json)?).map(Self::Index),
            (None, _) => image(&parse("manifest", json)?).map(Self::Image),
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
    let best =
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, it)| Descriptor::new(&it.digest, it.size));
    best.ok_or_else(|| invalid("the index lists no image, or only attestations".into()))?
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
    let Some(platform) = &entry.platform else { return Some(3) };
    match (platform.os.to_string().as_str(), platform.architecture.to_string().as_str()) {
        ("unknown", _) | (_, "unknown") => None,
        ("linux", "amd64") => Some(0),
        ("linux", _) => Some(1),
        _ => Some(2),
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
        struct Document {
            config: Option<Config>,
        }

        Ok(parse::<Document>("config", json)?.config.unwrap_or_default())
    }
}

pub fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        invalid(format!("the {what} does not parse: {:.200}", printable(&error.to_string())))
    })
}

pub fn invalid(message: String) -> Error {
    ErrorKind::Invalid.because(message).help("build and push the image again")
}
