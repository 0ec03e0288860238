//! Reads the bundle in an image, wherever the image is stored.
//!
//! Layers are read concurrently and applied in order. Only the content that is likely to be the
//! bundle's is kept, so that memory does not grow with a base image; a layer that turns out to hold
//! more of the bundle is read again.

mod blob;
pub mod layer;
pub mod limits;
pub mod manifest;
pub mod rootfs;
pub mod tarball;

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join, try_join_all};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

pub use self::blob::Body;
use self::layer::{Keep, Kind, Layer};
use self::limits::{
    Allowance, CONCURRENT_LAYERS, MAX_DOCUMENT_BYTES, MAX_IMAGE_BYTES, MAX_LAYERS,
    MAX_NESTED_INDEXES, in_mib, past,
};
use self::manifest::{Config, Descriptor, Image, Manifest};
use self::rootfs::{Content, Rootfs};
use super::select::{Selector, layout};
use crate::bundle::Files;
use crate::error::{ErrorKind, Result};
use crate::retry::Deadline;
use crate::text::count;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Manifest,
    Config,
    Layer,
}

/// Where an image's content lies. Nothing that it gives is trusted.
pub trait Store: Sync {
    fn open<'a>(&'a self, role: Role, content: &'a Descriptor) -> BoxFuture<'a, Result<Body>>;

    /// If a temporary failure is worth another attempt: until when, and what to call the work.
    fn retries(&self) -> Option<(Deadline, String)> {
        None
    }
}

pub async fn persist<T, F: Future<Output = Result<T>>>(
    store: &dyn Store,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    match store.retries() {
        Some((deadline, what)) => deadline.retry(&what, attempt).await,
        None => attempt().await,
    }
}

/// Follows indexes down to an image.
pub async fn descend(store: &dyn Store, mut manifest: Manifest) -> Result<Image> {
    let mut indexes = 0;
    loop {
        let entry = match manifest {
            Manifest::Image(image) => return Ok(image),
            Manifest::Index(entry) => entry,
        };
        indexes += 1;
        if indexes > MAX_NESTED_INDEXES {
            return Err(past("the nesting of indexes", MAX_NESTED_INDEXES));
        }
        manifest = Manifest::parse(&document(store, Role::Manifest, &entry).await?)?;
    }
}

pub async fn read(store: &dyn Store, image: &Image) -> Result<Files> {
    if image.layers.len() > MAX_LAYERS {
        return Err(past("the image", count(MAX_LAYERS, "layer")));
    }
    if image.layers.iter().fold(0, |sum, it| it.size.saturating_add(sum)) > MAX_IMAGE_BYTES {
        return Err(past("the size of the layers", in_mib(MAX_IMAGE_BYTES)));
    }
    let reader = Layers { store, descriptors: &image.layers };
    let everything = (0..image.layers.len()).map(|layer| (layer, Keep::Likely)).collect();
    let config = document(store, Role::Config, &image.config);
    let (layers, config) = try_join(reader.read(everything), config).await?;
    let Config { labels, working_dir } = Config::parse(&config)?;

    let (selector, pick) = spawn_blocking(move || -> Result<_> {
        let mut selector = Selector::new(Rootfs::from_layers(layers)?);
        let pick = selector.annotations(Some(&working_dir.unwrap_or_default()))?;
        Ok((selector, pick))
    })
    .await??;
    let annotations = match pick {
        Some(pick) => {
            let content = reader.recover(vec![&pick.file.handle]).await?.of(&pick.file.handle)?;
            Some(pick.with(content))
        }
        None => None,
    };
    let selection = selector.folders(&layout(annotations.as_ref()))?;
    let recovered = reader.recover(selection.handles().collect()).await?;
    let files = selection.read(annotations, |file| recovered.of(&file.handle))?;
    Ok(Files { labels: labels.unwrap_or_default(), ..files })
}

pub async fn document(store: &dyn Store, role: Role, expected: &Descriptor) -> Result<Bytes> {
    let what = if role == Role::Config { "config" } else { "manifest" };
    let result = if expected.size > MAX_DOCUMENT_BYTES {
        Err(past("its size", in_mib(MAX_DOCUMENT_BYTES)))
    } else {
        let attempt =
            || async { store.open(role, expected).await?.verified_document(expected).await };
        persist(store, attempt).await
    };
    result.map_err(|error| error.context(format!("{what} {}", expected.digest.short())))
}

struct Layers<'a> {
    store: &'a dyn Store,
    descriptors: &'a [Descriptor],
}

impl Layers<'_> {
    /// Gives the layers in the order of their numbers, whichever arrives first.
    async fn read(&self, wanted: BTreeMap<usize, Keep>) -> Result<Vec<Layer>> {
        let (allowance, turns) = (&Allowance::default(), &Semaphore::new(CONCURRENT_LAYERS));
        let mut reads = Vec::new();
        for (number, descriptor) in self.descriptors.iter().enumerate() {
            let Some(keep) = wanted.get(&number) else { continue };
            reads.push(async move {
                let _turn = turns.acquire().await;
                let read =
                    persist(self.store, || self.read_once(descriptor, keep, allowance)).await;
                read.map_err(|error| error.context(format!("layer {}", descriptor.digest.short())))
            });
        }
        try_join_all(reads).await
    }

    async fn read_once(
        &self,
        it: &Descriptor,
        keep: &Keep,
        allowance: &Allowance,
    ) -> Result<Layer> {
        let (keep, allowance) = (keep.clone(), allowance.clone());
        let body = self.store.open(Role::Layer, it).await?;
        body.read_with(it, move |input| layer::read(input, &keep, allowance)).await
    }

    /// Reads layers again for those of `files` whose content was not kept.
    async fn recover(&self, files: Vec<&Content>) -> Result<Recovered> {
        let mut missing = BTreeMap::<usize, Vec<usize>>::new();
        for file in files.into_iter().filter(|file| file.kept.is_none()) {
            missing.entry(file.layer).or_default().push(file.position);
        }
        missing.values_mut().for_each(|positions| positions.sort_unstable());
        let numbers: Vec<usize> = missing.keys().copied().collect();
        let wanted = missing.into_iter().map(|(layer, it)| (layer, Keep::Only(it))).collect();
        let layers = self.read(wanted).await?;
        Ok(Recovered(numbers.into_iter().zip(layers).collect()))
    }
}

struct Recovered(BTreeMap<usize, Layer>);

impl Recovered {
    fn of(&self, file: &Content) -> Result<Bytes> {
        let read_again = || match &self.0.get(&file.layer)?.entries.get(file.position)?.kind {
            Kind::File { content, .. } => content.clone(),
            _ => None,
        };
        let content = file.kept.clone().or_else(read_again);
        content.ok_or_else(|| ErrorKind::Unforeseen.because("a layer read differently twice"))
    }
}

#[cfg(test)]
mod tests;
