//! Parses manifests, indexes and configs, in OCI's and Docker's forms.
//!
//! oci-client's types demand fields that Go does without, so these structs are our own.

use std::collections::BTreeMap;

use oci_client::manifest as oci;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::digest::Digest;
use super::go_json;
use super::index::{Platform, choose};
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
pub const CONFIG_TYPES: [&str; 3] =
    [oci::IMAGE_CONFIG_MEDIA_TYPE, oci::IMAGE_DOCKER_CONFIG_MEDIA_TYPE, "application/octet-stream"];

const OCI_LAYER_PREFIX: &str = "application/vnd.oci.image.layer.";
const DOCKER_LAYER_TYPES: [&str; 5] = [
    "application/vnd.docker.image.rootfs.diff.tar",
    "application/vnd.docker.image.rootfs.diff.tar.gzip",
    "application/vnd.docker.image.rootfs.diff.tar.zstd",
    "application/vnd.docker.image.rootfs.foreign.diff.tar",
    "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip",
];

/// A descriptor as a manifest or an index has it, before it is checked.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListedBlob {
    pub media_type: String,
    pub digest: String,
    pub size: i64,
    pub annotations: BTreeMap<String, String>,
    pub artifact_type: String,
    pub platform: Option<Platform>,
}

impl ListedBlob {
    pub fn descriptor(&self) -> Result<Descriptor> {
        Descriptor::new(&self.digest, self.size)
    }
}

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
        let document: ManifestDocument = parse(DocumentKind::Manifest, json)?;
        // A node goes by the `Content-Type`, so it could read an ambiguous manifest as the other
        // kind.
        if document.fs_layers.is_some() {
            Self::check_version(json)?;
            return Err(invalid("the manifest has the fields of two schema versions".into()));
        }
        match (document.manifests, document.config, document.layers) {
            (Some(entries), None, None) => choose(&entries).map(Self::Index),
            (Some(_), _, _) => Err(invalid("the manifest is both an index and an image".into())),
            (None, Some(config), layers) => {
                image_manifest(&config, &layers.unwrap_or_default()).map(Self::Image)
            }
            (None, None, _) => Err(invalid("the manifest names no config, and no image".into())),
        }
    }

    /// Goes by the fields, since nodes ignore the number in `schemaVersion`.
    pub fn check_version(json: &[u8]) -> Result<()> {
        match parse(DocumentKind::Manifest, json) {
            Ok(ManifestDocument { fs_layers: Some(_), manifests: None, config: None, .. }) => {
                Err(invalid("the manifest has schema version 1".into())
                    .help("push the image again with a current tool, which writes version 2"))
            }
            _ => Ok(()),
        }
    }
}

/// The fields of all the kinds of manifest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManifestDocument {
    manifests: Option<Vec<ListedBlob>>,
    layers: Option<Vec<ListedBlob>>,
    config: Option<ListedBlob>,
    fs_layers: Option<IgnoredAny>,
}

fn image_manifest(config: &ListedBlob, layers: &[ListedBlob]) -> Result<ImageManifest> {
    if let Some(media_type) = foreign_media_type(config, layers) {
        let media_type = printable(media_type);
        let message = format!("not a container image: it holds \"{media_type:.160}\"");
        return Err(invalid(message).help("name an image that was built from a Dockerfile"));
    }
    let layers = layers.iter().map(ListedBlob::descriptor).collect::<Result<_>>()?;
    Ok(ImageManifest { config: config.descriptor()?, layers })
}

/// The media type that shows this to be something else, such as a Helm chart. The config's type
/// alone shows nothing: some registries have replaced it with that of a web page.
fn foreign_media_type<'a>(config: &'a ListedBlob, layers: &'a [ListedBlob]) -> Option<&'a str> {
    let mut layer_types = layers.iter().map(|layer| layer.media_type.as_str());
    if !CONFIG_TYPES.contains(&config.media_type.as_str()) && !layer_types.clone().any(is_layer) {
        return Some(&config.media_type);
    }
    layer_types.find(|layer_type| {
        !is_layer(layer_type) || !layer_type.contains(".tar") || layer_type.ends_with("+encrypted")
    })
}

/// containerd passes over a blob of any other type, so a node would not have its files.
fn is_layer(media_type: &str) -> bool {
    media_type.starts_with(OCI_LAYER_PREFIX) || DOCKER_LAYER_TYPES.contains(&media_type)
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

    /// All the fields that we read, at any depth.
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
                "size",
                "variant",
            ],
            Self::Config => {
                &["Cmd", "config", "diff_ids", "Entrypoint", "Labels", "rootfs", "WorkingDir"]
            }
            Self::SavedImages => &["Config", "Layers", "RepoTags"],
        }
    }
}

/// Reads a document as Go, and so a node, does.
pub fn parse<T: DeserializeOwned>(document: DocumentKind, json: &[u8]) -> Result<T> {
    let unparsable = |why: &str| {
        invalid(format!("the {} does not parse: {:.200}", document.name(), printable(why)))
    };
    let normalised = go_json::normalise(json, document.fields())
        .map_err(|error| unparsable(&error.to_string()))?;
    serde_json::from_slice(&normalised).map_err(|error| {
        // This position is not one in the text that the user has.
        let position = format!(" at line {} column {}", error.line(), error.column());
        unparsable(error.to_string().trim_end_matches(&position))
    })
}

pub fn invalid(message: String) -> Error {
    ErrorKind::Invalid
        .because(message)
        .reason(Reason::InvalidImage)
        .help("build and push the image again")
}
