//! Images on disk: OCI layouts, tar archives of them, and what `docker save` writes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use oci_client::manifest::OciDescriptor;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::blob::BlobStream;
use super::digest::Digest;
use super::directory::Directory;
use super::image::{BlobKind, BlobStore, Image, ImageReader};
use super::index::{self, Index, names_of};
use super::manifest::{
    self, Descriptor, DocumentKind, ImageManifest, ListedBlob, Manifest, invalid,
};
use super::members::{Members, digest_in};
use super::reference::Reference;
use super::signature::{
    AttachmentPlace, Attachments, PolicySubject, SignatureRules, Verification, layout,
    read_verified,
};
use crate::error::{ErrorKind, Result};
use crate::reason::Reason;
use crate::text::printable;

/// An image on disk, as skopeo spells it: `FORMAT:PATH[:IMAGE]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archive {
    pub format: ArchiveFormat,
    pub path: PathBuf,
    /// Chooses one of several images: by its name, or by `@` and its position or its digest.
    pub image: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveFormat {
    OciLayout,
    OciArchive,
    DockerArchive,
}

impl ArchiveFormat {
    pub const ALL: [Self; 3] = [Self::OciLayout, Self::OciArchive, Self::DockerArchive];

    pub fn prefix(self) -> &'static str {
        match self {
            Self::OciLayout => "oci:",
            Self::OciArchive => "oci-archive:",
            Self::DockerArchive => "docker-archive:",
        }
    }
}

impl Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.format.prefix(), self.path.display())?;
        if let Some(image) = &self.image {
            write!(f, ":{image}")?;
        }
        Ok(())
    }
}

impl Archive {
    /// Verifies the image as `rules` require, and gives it to `reader`. `max_bytes` limits the size
    /// of the archive after decompression.
    pub async fn read<R: ImageReader>(
        &self,
        max_bytes: u64,
        rules: &SignatureRules,
        reader: &R,
    ) -> Result<(R::Output, Option<Verification>)> {
        let transport = self.format.prefix().trim_end_matches(':');
        let subject = PolicySubject::Path { transport, path: &self.path };
        let wanted = self.image.as_deref();

        if self.format == ArchiveFormat::DockerArchive {
            rules.allow_unsigned(subject, "a docker-archive")?;
            let mut store = self.open(max_bytes).await?;
            let manifest = Manifest::Image(store.docker_manifest(wanted).await?);
            let image = Image::open(&store, None, manifest).await?;
            return Ok((reader.read(image).await?, None));
        }

        let requirements = rules.requirements(subject)?;
        let mut store = self.open(max_bytes).await?;
        let descriptor = store.oci_manifest(wanted).await?;
        let json = <dyn BlobStore>::document(&store, BlobKind::Manifest, &descriptor).await?;
        read_verified(&store, &descriptor.digest, &json, &requirements, reader).await
    }

    async fn open(&self, max_bytes: u64) -> Result<ArchiveStore> {
        let Self { format, path, .. } = self.clone();
        let members = spawn_blocking(move || match format {
            ArchiveFormat::OciLayout => Directory::open(&path).map(Members::Folder),
            ArchiveFormat::OciArchive | ArchiveFormat::DockerArchive => {
                Members::of_tar(&path, max_bytes)
            }
        });
        Ok(ArchiveStore {
            path: self.path.clone(),
            members: members.await??,
            index_entries: Vec::new(),
            names_by_digest: BTreeMap::new(),
        })
    }
}

struct ArchiveStore {
    path: PathBuf,
    members: Members,
    /// The entries of an OCI layout's `index.json`.
    index_entries: Vec<ListedBlob>,
    /// The names of the blobs that are not where an OCI layout has them.
    names_by_digest: BTreeMap<String, String>,
}

/// An entry of the `manifest.json` that `docker save` writes. Its paths name members of the
/// archive.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SavedImage {
    config: String,
    repo_tags: Option<Vec<String>>,
    #[serde(default)]
    layers: Vec<String>,
}

impl SavedImage {
    fn names(&self) -> Vec<String> {
        match &self.repo_tags {
            Some(tags) if !tags.is_empty() => tags.clone(),
            _ => vec![self.config.clone()],
        }
    }
}

#[derive(Deserialize)]
struct SavedConfig {
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    /// The digest of each layer after decompression.
    diff_ids: Vec<String>,
}

impl ArchiveStore {
    async fn read_member(&self, name: &str) -> Result<Bytes> {
        let stream = self.members.open(name).await?;
        stream.document().await.map_err(|error| error.context(printable(name)))
    }

    /// Chooses a manifest from the layout's index.
    async fn oci_manifest(&mut self, wanted: Option<&str>) -> Result<Descriptor> {
        let json = self.read_member("index.json").await?;
        let index: Index = manifest::parse(DocumentKind::Index, &json)?;
        self.index_entries.clone_from(&index.manifests);

        let digests = index.manifests.iter().map(|entry| entry.digest.as_str()).collect();
        let mut images = index.manifests.clone();
        images.retain(|entry| index::rank(entry).is_some());
        if !images.iter().all(index::claims_to_be_no_image) {
            images.retain(|entry| !index::claims_to_be_no_image(entry));
        }
        if wanted.is_none() {
            images.retain(|entry| !layout::is_attachment(entry, &digests));
        }

        let wanted_digest = wanted.and_then(|wanted| wanted.strip_prefix('@'));
        let manifests = match images.iter().find(|entry| wanted_digest == Some(&entry.digest)) {
            Some(entry) => vec![entry.clone()],
            None => select_image(images, names_of, wanted)?,
        };
        index::choose(&manifests)
    }

    /// Makes up a manifest, since a `docker-archive` has none. If a member's name has a digest,
    /// that is the digest of its stored bytes. Any other layer is checked against its `diff_id`.
    async fn docker_manifest(&mut self, wanted: Option<&str>) -> Result<ImageManifest> {
        let json = self.read_member("manifest.json").await?;
        let images = manifest::parse(DocumentKind::SavedImages, &json)?;
        let Some(image) = select_image(images, SavedImage::names, wanted)?.pop() else {
            return Err(invalid("it holds no image".into()));
        };

        let json = self.read_member(&image.config).await?;
        let SavedConfig { rootfs } = manifest::parse(DocumentKind::Config, &json)?;
        if rootfs.diff_ids.len() != image.layers.len() {
            return Err(invalid("its config and its manifest list different layers".into()));
        }

        let config_digest = digest_in(&image.config).unwrap_or_else(|| Digest::of(&json));
        let config = self.add_blob(image.config, config_digest.as_str())?;
        let mut layers = Vec::new();
        for (name, diff_id) in image.layers.into_iter().zip(rootfs.diff_ids) {
            let digest = digest_in(&name).map_or(diff_id, |digest| digest.to_string());
            layers.push(self.add_blob(name, &digest)?);
        }
        Ok(ImageManifest { config, layers })
    }

    /// Remembers that the member `name` holds the blob with this digest.
    fn add_blob(&mut self, name: String, digest: &str) -> Result<Descriptor> {
        let descriptor = Descriptor::new(digest, self.members.locate(&name)?.size.cast_signed())?;
        self.names_by_digest.insert(digest.to_owned(), name);
        Ok(descriptor)
    }
}

impl BlobStore for ArchiveStore {
    fn open<'a>(
        &'a self,
        _: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        let digest = content.digest.as_str();
        let name = match self.names_by_digest.get(digest) {
            Some(name) => name.clone(),
            None => format!("blobs/{}", digest.replace(':', "/")),
        };
        Box::pin(async move { self.members.open(&name).await })
    }
}

impl Attachments for ArchiveStore {
    fn list_attachments<'a>(
        &'a self,
        place: AttachmentPlace,
        image: &'a Digest,
    ) -> BoxFuture<'a, Result<Vec<OciDescriptor>>> {
        Box::pin(layout::attached(&self.members, &self.index_entries, place, image))
    }

    fn location(&self) -> String {
        self.path.display().to_string()
    }
}

/// Returns the entries of the `wanted` image, or else those of the only image. An image may have
/// several entries with the same names, one for each platform.
fn select_image<T>(
    entries: Vec<T>,
    names_of: fn(&T) -> Vec<String>,
    wanted: Option<&str>,
) -> Result<Vec<T>> {
    let mut images: Vec<_> = entries.iter().map(|entry| names_of(entry).join(" or ")).collect();
    images.dedup();

    let mut selected = Vec::new();
    for (position, entry) in entries.into_iter().enumerate() {
        let is_selected = match wanted {
            Some(wanted) => {
                wanted == format!("@{position}")
                    || names_of(&entry).iter().any(|name| is_same_image(name, wanted))
            }
            None => images.len() == 1,
        };
        if is_selected {
            selected.push(entry);
        }
    }
    if !selected.is_empty() || images.is_empty() {
        return Ok(selected);
    }

    let error = match wanted {
        Some(wanted) => ErrorKind::Unavailable
            .because(format!("it has no {}", printable(wanted)))
            .reason(Reason::ImageNotFound),
        None => ErrorKind::Usage.because("it holds several images"),
    };
    let images = images.join(", ");
    Err(error.help(format!("add :@POSITION, or :NAME with one of {:.400}", printable(&images))))
}

fn is_same_image(name: &str, other: &str) -> bool {
    match (Reference::parse(name), Reference::parse(other)) {
        (Ok(reference), Ok(other)) => reference == other,
        _ => name == other,
    }
}
