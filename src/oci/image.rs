//! The files of an image, wherever it is stored.
//!
//! Layers are read concurrently and applied in order. Only the content under the paths that the
//! caller names is kept, so that memory does not grow with a base image. A layer is read again for
//! any other file that the caller turns out to want.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::blob::{BlobStream, Download};
use super::digest::Digest;
use super::layer::{self, Keep, Layer, LayerEntryKind};
use super::limits::{self, ImageBudget, ImageLimits, past_limit};
use super::manifest::{Config, Descriptor, ImageManifest, Manifest};
use super::rootfs::{FileContent, Rootfs};
use crate::error::{ErrorKind, Result};
use crate::retry::Deadline;
use crate::text::{count, in_mib};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlobKind {
    Manifest,
    Config,
    Layer,
}

/// Where an image's content lies. Nothing that it gives is trusted.
pub trait BlobStore: Sync {
    fn open<'a>(
        &'a self,
        role: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>>;

    /// If a temporary failure is worth another attempt: until when, and what to call the work.
    fn retries(&self) -> Option<(Deadline, String)> {
        None
    }
}

impl dyn BlobStore + '_ {
    pub async fn with_retries<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        match self.retries() {
            Some((deadline, what)) => deadline.retry(&what, attempt).await,
            None => attempt().await,
        }
    }

    /// A manifest or a config, checked against its descriptor.
    pub async fn document(&self, role: BlobKind, expected: &Descriptor) -> Result<Bytes> {
        let what = if role == BlobKind::Config { "config" } else { "manifest" };
        let attempt =
            || async { self.open(role, expected).await?.verified_document(expected).await };
        let result = match expected.size {
            0..=limits::MAX_DOCUMENT_BYTES => self.with_retries(attempt).await,
            _ => Err(past_limit("its size", in_mib(limits::MAX_DOCUMENT_BYTES))),
        };
        result.map_err(|error| error.context(format!("{what} {}", expected.digest.short())))
    }
}

/// What a caller takes from an image. It is asked again when a mirror fails halfway.
pub trait ImageReader: Sync {
    type Output: Send;

    fn read<'a>(&'a self, image: Image<'a>) -> BoxFuture<'a, Result<Self::Output>>;
}

/// Reads nothing, for a caller that only wants the image verified.
impl ImageReader for () {
    type Output = ();

    fn read<'a>(&'a self, _: Image<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

/// Is given a layer's name and size, and gives what is to be told of each chunk that arrives.
pub type Progress = fn(&str, u64) -> Box<dyn Fn(u64) + Send>;

pub struct FileQuery {
    /// Takes a path from the root, with no slash in front.
    pub paths: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// For files that are too large to keep.
    pub scanner: Option<Arc<dyn Scanner>>,
    pub limits: ImageLimits,
    pub progress: Progress,
}

/// Reads files as their layers arrive. Which of them count is known only once all are applied.
pub trait Scanner: Send + Sync {
    /// `place` is the layer's number and the position in it. A retry shows a file again.
    fn scan(&self, place: (usize, usize), path: &str, content: &mut dyn Read) -> io::Result<()>;
}

/// Something for each of some layers, counted from the lowest.
type ByNumber<T> = BTreeMap<usize, T>;

pub struct Image<'a> {
    /// Of what the reference names, which may be an index. A `docker-archive` has none.
    pub digest: Option<Digest>,
    store: &'a dyn BlobStore,
    manifest: ImageManifest,
}

impl<'a> Image<'a> {
    /// Follows indexes from `top` down to an image.
    pub async fn open(
        store: &'a dyn BlobStore,
        digest: Option<Digest>,
        mut top: Manifest,
    ) -> Result<Self> {
        for depth in 0.. {
            let entry = match top {
                Manifest::Image(manifest) => return Ok(Self { digest, store, manifest }),
                Manifest::Index(_) if depth == limits::MAX_NESTED_INDEXES => break,
                Manifest::Index(entry) => entry,
            };
            top = Manifest::parse(&store.document(BlobKind::Manifest, &entry).await?)?;
        }
        Err(past_limit("the nesting of indexes", limits::MAX_NESTED_INDEXES))
    }

    pub async fn config(&self) -> Result<Config> {
        Config::parse(&self.store.document(BlobKind::Config, &self.manifest.config).await?)
    }

    /// The names of all its files, and the content of those that `query` asks for.
    pub async fn rootfs(&self, query: &FileQuery) -> Result<Rootfs> {
        let (layers, ImageLimits { image_bytes, files, .. }) =
            (&self.manifest.layers, query.limits);
        if layers.len() > limits::MAX_LAYERS {
            return Err(past_limit("the image", count(limits::MAX_LAYERS, "layer")));
        }
        if layers.iter().fold(0, |sum, layer| layer.size.saturating_add(sum)) > image_bytes {
            return Err(past_limit("the size of the layers", in_mib(image_bytes)));
        }
        let paths = query.paths.clone();
        let keep: Keep = Arc::new(move |_, path| paths(path));
        let all = (0..layers.len()).map(|it| (it, keep.clone())).collect();
        let layers = self.layers(query, all).await?;
        spawn_blocking(move || Rootfs::from_layers(layers.into_values().collect(), files)).await?
    }

    /// Gives each of `files` its content, and reads layers again for those whose was not kept.
    pub async fn fill(&self, query: &FileQuery, mut files: Vec<&mut FileContent>) -> Result<()> {
        files.retain(|file| file.kept.is_none());
        let mut missing = ByNumber::<BTreeSet<usize>>::new();
        for file in &files {
            missing.entry(file.layer).or_default().insert(file.position);
        }
        let only = |these: BTreeSet<usize>| -> Keep { Arc::new(move |at, _| these.contains(&at)) };
        let wanted = missing.into_iter().map(|(layer, these)| (layer, only(these))).collect();
        let layers = self.layers(query, wanted).await?;
        for file in files {
            let entry = layers.get(&file.layer).and_then(|it| it.entries.get(file.position));
            let Some(LayerEntryKind::File { content: Some(content), .. }) =
                entry.map(|it| &it.kind)
            else {
                return Err(ErrorKind::Unforeseen.because("a layer read differently twice"));
            };
            file.kept = Some(content.clone());
        }
        Ok(())
    }

    async fn layers(&self, query: &FileQuery, wanted: ByNumber<Keep>) -> Result<ByNumber<Layer>> {
        let allowance = &ImageBudget::new(query.limits);
        let turns = &Semaphore::new(limits::CONCURRENT_LAYERS);
        let mut reads = Vec::new();
        for (number, layer) in self.manifest.layers.iter().enumerate() {
            let Some(keep) = wanted.get(&number) else { continue };
            let attempt = move || async move {
                let BlobStream { length, chunks } = self.store.open(BlobKind::Layer, layer).await?;
                let advance = (query.progress)(layer.digest.short(), layer.size);
                let chunks = chunks.inspect_ok(move |chunk| advance(chunk.len() as u64)).boxed();
                let (keep, allowance) = (keep.clone(), allowance.clone());
                let scanner = query.scanner.clone();
                let scan = move |position, path: &str, content: &mut dyn Read| match &scanner {
                    Some(scanner) => scanner.scan((number, position), path, content),
                    None => Ok(()),
                };
                let read = move |input: &mut Download| layer::read(input, &keep, &scan, allowance);
                BlobStream { length, chunks }.read_with(layer, read).await
            };
            reads.push(async move {
                let _turn = turns.acquire().await;
                let read = self.store.with_retries(attempt).await.map(|read| (number, read));
                read.map_err(|error| error.context(format!("layer {}", layer.digest.short())))
            });
        }
        Ok(try_join_all(reads).await?.into_iter().collect())
    }
}
