//! A bundle in an image.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join};
use tokio::task::spawn_blocking;

use super::catalog;
use super::select::{FileSelector, MAX_IMAGE_FILES};
use crate::bundle::{ANNOTATIONS_FILE, Files, Layout, Lookalike, MAX_BUNDLE_BYTES, Origin};
use crate::error::Result;
use crate::oci::image::{FileQuery, Image, ImageReader, Progress};
use crate::oci::limits::ImageLimits;
use crate::oci::rootfs::FileContent;
use crate::oci::tree::UnreadFile;

pub const LIMITS: ImageLimits = ImageLimits {
    // Room for any base image, and seconds of work.
    image_bytes: 2 << 30,
    files: MAX_IMAGE_FILES,
    kept_bytes: MAX_BUNDLE_BYTES,
};

pub struct BundleReader(pub Progress);

impl ImageReader for BundleReader {
    type Output = Files;

    fn read<'a>(&'a self, image: Image<'a>) -> BoxFuture<'a, Result<Files>> {
        let query = FileQuery {
            paths: Arc::new(is_likely),
            scanner: None,
            limits: LIMITS,
            progress: self.0,
        };
        Box::pin(async move { read(&image, &query).await })
    }
}

/// Where bundles usually lie. The truth is known only once all layers are applied.
fn is_likely(path: &str) -> bool {
    let mut upwards = path.rsplit('/');
    upwards.next() == Some(ANNOTATIONS_FILE)
        || matches!(upwards.next(), Some("manifests" | "metadata")) && upwards.count() <= 1
}

async fn read(image: &Image<'_>, query: &FileQuery) -> Result<Files> {
    let (rootfs, config) = try_join(image.rootfs(query), image.config()).await?;
    let mut selector = FileSelector::new(rootfs);
    let runs = config.runs_a_program();
    let working_dir = config.working_dir.unwrap_or_default();
    let search = move || selector.annotations(Some(&working_dir)).map(|pick| (selector, pick));
    let (selector, mut pick) = spawn_blocking(search).await??;

    let filled = |file: &UnreadFile<FileContent>| file.handle.kept.clone().unwrap_or_default();
    image.fill(query, Vec::from_iter(pick.as_mut().map(|pick| &mut pick.file.handle))).await?;
    let annotations = pick.map(|pick| (filled(&pick.file), pick)).map(|(it, pick)| pick.with(it));
    let mut selection = selector.folders(&Layout::named_by(annotations.as_ref()))?;
    image.fill(query, selection.handles()).await?;
    let files = selection.read(annotations, |file| Ok(filled(file)))?;
    let origin =
        Origin { digest: image.digest.as_ref().map(ToString::to_string), ..Origin::default() };
    let labels = config.labels.unwrap_or_default();
    let resembles = match labels.keys().any(|key| catalog::LABELS.contains(&&**key)) {
        true => Some(Lookalike::Catalog),
        false if runs => Some(Lookalike::Program),
        false => files.resembles,
    };
    Ok(Files { labels, origin, resembles, ..files })
}
