//! Images on disk: OCI layouts, their archives, and what `docker save` writes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;

use futures_util::future::BoxFuture;
use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciImageIndex};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::blob::BlobStream;
use super::digest::Digest;
use super::directory::Directory;
use super::image::{BlobKind, BlobStore, Image, ImageReader};
use super::manifest::{self, Descriptor, DocumentKind, ImageManifest, Manifest, invalid, names_of};
use super::members::{Members, digest_in};
use super::reference::Reference;
use super::signature::{
    AttachmentPlace, Attachments, PolicySubject, SignatureRules, Verification, layout,
    read_verified,
};
use crate::error::{ErrorKind, Result};
use crate::text::printable;

/// An image on disk, as skopeo spells it: `FORMAT:PATH[:IMAGE]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archive {
    pub format: ArchiveFormat,
    pub path: PathBuf,
    /// Which of several images: a name, or `@` and a position or a digest.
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
        self.image.iter().try_for_each(|image| write!(f, ":{image}"))
    }
}

impl Archive {
    /// `max_bytes` bounds the archive, decompressed.
    pub async fn read<R: ImageReader>(
        &self,
        max_bytes: u64,
        rules: &SignatureRules,
        reader: &R,
    ) -> Result<(R::Output, Option<Verification>)> {
        let Self { format, path, image: wanted } = self.clone();
        let subject = PolicySubject::Path(format.prefix().trim_end_matches(':'), &self.path);
        if format == ArchiveFormat::DockerArchive {
            rules.allow_unsigned(subject, "a docker-archive")?;
        }
        let demands = rules.requirements(subject)?;
        let members = spawn_blocking(move || match format {
            ArchiveFormat::OciLayout => Directory::open(&path).map(Members::Folder),
            ArchiveFormat::OciArchive | ArchiveFormat::DockerArchive => {
                Members::of_tar(&path, max_bytes)
            }
        });
        let (members, path) = (members.await??, self.path.clone());
        let mut store = OnDisk { path, members, entries: Vec::new(), names: BTreeMap::new() };
        if format == ArchiveFormat::DockerArchive {
            let manifest = Manifest::Image(store.docker_image(wanted.as_deref()).await?);
            return Ok((reader.read(Image::open(&store, None, manifest).await?).await?, None));
        }
        let top = store.oci_manifest(wanted.as_deref()).await?;
        let json = <dyn BlobStore>::document(&store, BlobKind::Manifest, &top).await?;
        read_verified(&store, (top.digest, &json), &demands, reader).await
    }
}

struct OnDisk {
    path: PathBuf,
    members: Members,
    /// Those of an OCI layout's index.
    entries: Vec<ImageIndexEntry>,
    /// By digest, the members that are not where an OCI layout has them.
    names: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

#[derive(Deserialize)]
struct SavedConfig {
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Vec<String>,
}

impl OnDisk {
    async fn document(&self, name: &str) -> Result<bytes::Bytes> {
        let body = self.members.open(name).await?;
        body.document().await.map_err(|error| error.context(printable(name)))
    }

    async fn oci_manifest(&mut self, wanted: Option<&str>) -> Result<Descriptor> {
        let index: OciImageIndex =
            manifest::parse(DocumentKind::Index, &self.document("index.json").await?)?;
        self.entries.clone_from(&index.manifests);
        let images = index.manifests.iter().filter(|entry| manifest::rank(entry).is_some());
        let digests = index.manifests.iter().map(|entry| &*entry.digest).collect();
        let images = images.filter(|it| wanted.is_some() || !layout::is_attachment(it, &digests));
        let is_pinned = |entry: &&ImageIndexEntry| wanted == Some(&format!("@{}", entry.digest));
        let manifests = match images.clone().find(is_pinned) {
            Some(entry) => vec![entry.clone()],
            None => pick(images.map(|entry| (names_of(entry), entry.clone())).collect(), wanted)?,
        };
        manifest::choose(&OciImageIndex { manifests, ..index })
    }

    /// This format has no manifest. A member is checked against the digest in its name if that is
    /// of the stored bytes, and else against the config's digest of the plain layer.
    async fn docker_image(&mut self, wanted: Option<&str>) -> Result<ImageManifest> {
        let all: Vec<Saved> =
            manifest::parse(DocumentKind::SavedImages, &self.document("manifest.json").await?)?;
        let names = |saved: &Saved| {
            let tags = saved.repo_tags.clone().filter(|tags| !tags.is_empty());
            tags.unwrap_or_else(|| vec![saved.config.clone()])
        };
        let all = all.into_iter().map(|saved| (names(&saved), saved)).collect();
        let saved = pick(all, wanted)?.pop().ok_or_else(|| invalid("it holds no image".into()))?;
        let json = self.document(&saved.config).await?;
        let diff_ids = manifest::parse::<SavedConfig>(DocumentKind::Config, &json)?.rootfs.diff_ids;
        if diff_ids.len() != saved.layers.len() {
            return Err(invalid("its config and its manifest list different layers".into()));
        }
        let config_digest = digest_in(&saved.config).unwrap_or_else(|| Digest::of(&json));
        let config = self.describe(saved.config, config_digest.as_str())?;
        let mut layers = Vec::new();
        for (name, diff_id) in saved.layers.into_iter().zip(diff_ids) {
            let digest = digest_in(&name).map_or(diff_id, |digest| digest.to_string());
            layers.push(self.describe(name, &digest)?);
        }
        Ok(ImageManifest { config, layers })
    }

    fn describe(&mut self, name: String, digest: &str) -> Result<Descriptor> {
        let descriptor = Descriptor::new(digest, self.members.locate(&name)?.size.cast_signed())?;
        self.names.insert(digest.to_owned(), name);
        Ok(descriptor)
    }
}

impl BlobStore for OnDisk {
    fn open<'a>(
        &'a self,
        _: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>> {
        let digest = content.digest.as_str();
        let in_layout = || format!("blobs/{}", digest.replace(':', "/"));
        let name = self.names.get(digest).cloned().unwrap_or_else(in_layout);
        Box::pin(async move { self.members.open(&name).await })
    }
}

impl Attachments for OnDisk {
    fn look<'a>(
        &'a self,
        place: AttachmentPlace,
        image: &'a Digest,
    ) -> BoxFuture<'a, Result<Vec<OciDescriptor>>> {
        Box::pin(layout::attached(&self.members, &self.entries, place, image))
    }

    fn location(&self) -> String {
        self.path.display().to_string()
    }
}

/// The entries of one image: the `wanted` one, else the only one. Platforms share their names.
fn pick<T>(entries: Vec<(Vec<String>, T)>, wanted: Option<&str>) -> Result<Vec<T>> {
    let is_same = |name: &str, wanted: &str| {
        name == wanted || Reference::parse(name).is_ok_and(|it| Reference::parse(wanted) == Ok(it))
    };
    let mut known: Vec<_> = entries.iter().map(|(names, _)| names.join(" or ")).collect();
    known.dedup();
    let picked: Vec<T> = (entries.into_iter().enumerate())
        .filter(|(position, (names, _))| match wanted {
            Some(wanted) if wanted == format!("@{position}") => true,
            Some(wanted) => names.iter().any(|name| is_same(name, wanted)),
            None => known.len() == 1,
        })
        .map(|(_, (_, entry))| entry)
        .collect();
    if !picked.is_empty() || known.is_empty() {
        return Ok(picked);
    }
    let error = match wanted {
        Some(wanted) => ErrorKind::Unavailable.because(format!("it has no {}", printable(wanted))),
        None => ErrorKind::Usage.because("it holds several images"),
    };
    let known = known.join(", ");
    Err(error.help(format!("add :@POSITION, or :NAME with one of {:.400}", printable(&known))))
}
