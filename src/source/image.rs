//! Reads a bundle's files from an image.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join};
use tokio::task::spawn_blocking;

use super::catalog;
use super::select::{FileSelector, MAX_IMAGE_FILES};
use crate::bundle::{ANNOTATIONS_FILE, Files, Layout, Lookalike, MAX_BUNDLE_BYTES, Origin};
use crate::error::Result;
use crate::oci::image::{FileQuery, Image, ImageReader, Progress};
use crate::oci::limits::ImageLimits;
use crate::oci::manifest::Config;
use crate::oci::rootfs::FileContent;
use crate::oci::tree::UnreadFile;

pub const LIMITS: ImageLimits = ImageLimits {
    // This is enough for any base image, and takes only seconds to read.
    image_bytes: 2 << 30,
    files: MAX_IMAGE_FILES,
    kept_bytes: MAX_BUNDLE_BYTES,
};

pub struct BundleReader(pub Progress);

impl ImageReader for BundleReader {
    type Output = Files;

    fn read<'a>(&'a self, image: Image<'a>) -> BoxFuture<'a, Result<Files>> {
        let query = FileQuery {
            keeps_path: Arc::new(is_usual_bundle_path),
            scanner: None,
            limits: LIMITS,
            progress: self.0,
        };
        Box::pin(async move { read(&image, &query).await })
    }
}

/// Whether to keep a file in the first pass. Where the bundle really is becomes known only after
/// all the layers are applied.
fn is_usual_bundle_path(path: &str) -> bool {
    let mut from_end = path.rsplit('/');
    if from_end.next() == Some(ANNOTATIONS_FILE) {
        return true;
    }
    // The two folders are at the root, or one level below it.
    matches!(from_end.next(), Some("manifests" | "metadata")) && from_end.count() <= 1
}

async fn read(image: &Image<'_>, query: &FileQuery) -> Result<Files> {
    let (rootfs, config) = try_join(image.rootfs(query), image.config()).await?;

    let mut selector = FileSelector::new(rootfs);
    let working_dir = config.working_dir.clone().unwrap_or_default();
    let search = spawn_blocking(move || (selector.annotations(Some(&working_dir)), selector));
    let (selected, selector) = search.await?;
    let mut annotations = None;
    if let Some(mut selected) = selected? {
        image.load_contents(query, vec![&mut selected.file.handle]).await?;
        let content = loaded_content(&selected.file);
        annotations = Some(selected.with_content(content));
    }

    let mut selection = selector.folders(&Layout::named_by(annotations.as_ref()))?;
    image.load_contents(query, selection.handles()).await?;
    let files = selection.read(annotations, |file| Ok(loaded_content(file)))?;

    let digest = image.digest.as_ref().map(ToString::to_string);
    Ok(Files {
        resembles: lookalike(&config).or(files.resembles),
        labels: config.labels.unwrap_or_default(),
        origin: Origin { digest, ..Origin::default() },
        ..files
    })
}

fn loaded_content(file: &UnreadFile<FileContent>) -> Bytes {
    file.handle.kept.clone().unwrap_or_default()
}

/// What else the image seems to be, for the error in case it is not a bundle.
fn lookalike(config: &Config) -> Option<Lookalike> {
    if let Some(labels) = &config.labels
        && catalog::LABELS.iter().any(|label| labels.contains_key(*label))
    {
        Some(Lookalike::Catalog)
    } else if config.runs_a_program() {
        Some(Lookalike::Program)
    } else {
        None
    }
}
