//! The files of an image, wherever it is stored.
//!
//! Layers are read concurrently and applied in order. Only the content under the paths that the
//! caller names is kept, so that memory does not grow with a base image. A layer is read again for
//! any other file that the caller turns out to want.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::blob::{BlobStream, check_document_size};
use super::digest::Digest;
use super::layer::{self, KeepFilter, Layer};
use super::limits::{self, ImageBudget, ImageLimits, past_limit};
use super::manifest::{Config, Descriptor, ImageManifest, Manifest};
use super::rootfs::{FileContent, FileId, Rootfs};
use crate::error::{Error, ErrorKind, Result};
use crate::retry::Deadline;
use crate::text::{count, in_mib};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlobKind {
    Manifest,
    Config,
    Layer,
}

/// A registry or an archive that holds an image's blobs. Nothing that it returns is trusted.
pub trait BlobStore: Sync {
    fn open<'a>(
        &'a self,
        kind: BlobKind,
        content: &'a Descriptor,
    ) -> BoxFuture<'a, Result<BlobStream>>;

    /// Returns `None` if a temporary failure is not to be retried. Otherwise it returns the
    /// deadline, and a description of the work for the error after that deadline.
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

    /// Reads a manifest or a config, and checks it against its descriptor.
    pub async fn document(&self, kind: BlobKind, expected: &Descriptor) -> Result<Bytes> {
        let what = if kind == BlobKind::Config { "config" } else { "manifest" };
        let with_name = |error: Error| error.context(format!("{what} {}", expected.digest.short()));
        check_document_size(expected.size).map_err(with_name)?;

        let attempt =
            || async { self.open(kind, expected).await?.verified_document(expected).await };
        self.with_retries(attempt).await.map_err(with_name)
    }
}

/// Reads what a caller wants from an image. It is called again if a mirror fails halfway.
pub trait ImageReader: Sync {
    type Output: Send;

    fn read<'a>(&'a self, image: Image<'a>) -> BoxFuture<'a, Result<Self::Output>>;
}

/// Is called with a layer's name and size. It returns a function to call with each chunk's size.
pub type Progress = fn(&str, u64) -> Box<dyn Fn(u64) + Send>;

/// Which files of an image to read, and within which limits.
pub struct FileQuery {
    /// Whether to keep a file's content in memory. The path has no slash in front.
    pub keeps_path: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// Reads the files that are too large to keep.
    pub scanner: Option<Arc<dyn Scanner>>,
    pub limits: ImageLimits,
    pub progress: Progress,
}

/// Reads files as their layers arrive, before it is known whether a later layer hides them.
pub trait Scanner: Send + Sync {
    /// If a download is retried, this is called again for the same file.
    fn scan(&self, id: FileId, path: &str, content: &mut dyn Read) -> io::Result<()>;
}

/// Keyed by a layer's index in the manifest.
type ByLayer<T> = BTreeMap<usize, T>;

pub struct Image<'a> {
    /// The digest of what the reference names, which may be an index. A `docker-archive` has none.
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

    /// Reads the names of all the image's files, and the content of those that `query` keeps.
    pub async fn rootfs(&self, query: &FileQuery) -> Result<Rootfs> {
        self.check_layer_limits(query.limits)?;

        let keeps_path = query.keeps_path.clone();
        let keep: KeepFilter = Arc::new(move |_position, path| keeps_path(path));
        let all = (0..self.manifest.layers.len()).map(|index| (index, keep.clone())).collect();
        let layers = self.read_layers(query, all).await?.into_values().collect();

        let max_files = query.limits.files;
        spawn_blocking(move || Rootfs::from_layers(layers, max_files)).await?
    }

    fn check_layer_limits(&self, ImageLimits { image_bytes, .. }: ImageLimits) -> Result<()> {
        let layers = &self.manifest.layers;
        if layers.len() > limits::MAX_LAYERS {
            return Err(past_limit("the image", count(limits::MAX_LAYERS, "layer")));
        }
        if layers.iter().fold(0, |sum, layer| layer.size.saturating_add(sum)) > image_bytes {
            return Err(past_limit("the size of the layers", in_mib(image_bytes)));
        }
        Ok(())
    }

    /// Reads layers again for those of `files` whose content was not kept the first time.
    pub async fn load_contents(
        &self,
        query: &FileQuery,
        mut files: Vec<&mut FileContent>,
    ) -> Result<()> {
        files.retain(|file| file.kept.is_none());
        let mut missing = ByLayer::<BTreeSet<usize>>::new();
        for file in &files {
            missing.entry(file.id.layer).or_default().insert(file.id.position);
        }

        let mut filters = ByLayer::<KeepFilter>::new();
        for (layer, positions) in missing {
            filters.insert(layer, Arc::new(move |position, _path| positions.contains(&position)));
        }
        let layers = self.read_layers(query, filters).await?;

        for file in files {
            let layer = layers.get(&file.id.layer);
            let Some(content) = layer.and_then(|layer| layer.content_at(file.id.position)) else {
                return Err(ErrorKind::Unforeseen.because("a layer read differently twice"));
            };
            file.kept = Some(content.clone());
        }
        Ok(())
    }

    /// Reads the layers that have a filter, a few at a time.
    async fn read_layers(
        &self,
        query: &FileQuery,
        filters: ByLayer<KeepFilter>,
    ) -> Result<ByLayer<Layer>> {
        let budget = &ImageBudget::new(query.limits);
        let permits = &Semaphore::new(limits::CONCURRENT_LAYERS);
        let mut reads = Vec::new();
        for (index, descriptor) in self.manifest.layers.iter().enumerate() {
            let Some(keep) = filters.get(&index) else { continue };
            reads.push(async move {
                let _permit = permits.acquire().await;
                let attempt =
                    || self.read_layer(index, descriptor, query, keep.clone(), budget.clone());
                match self.store.with_retries(attempt).await {
                    Ok(layer) => Ok((index, layer)),
                    Err(error) => {
                        Err(error.context(format!("layer {}", descriptor.digest.short())))
                    }
                }
            });
        }
        Ok(try_join_all(reads).await?.into_iter().collect())
    }

    async fn read_layer(
        &self,
        index: usize,
        descriptor: &Descriptor,
        query: &FileQuery,
        keep: KeepFilter,
        budget: ImageBudget,
    ) -> Result<Layer> {
        let mut stream = self.store.open(BlobKind::Layer, descriptor).await?;
        let advance = (query.progress)(descriptor.digest.short(), descriptor.size);
        stream.chunks = stream.chunks.inspect_ok(move |chunk| advance(chunk.len() as u64)).boxed();

        let scanner = query.scanner.clone();
        let scan = move |position, path: &str, content: &mut dyn Read| match &scanner {
            Some(scanner) => scanner.scan(FileId { layer: index, position }, path, content),
            None => Ok(()),
        };
        let read = move |input: &mut (dyn BufRead + Send)| layer::read(input, &keep, &scan, budget);
        stream.read_with(descriptor, read).await
    }
}
