//! Records which bundles a directory was rendered from, and finds them again for `diff`.

use std::fs;
use std::path::Path;

use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::source::Source;
use crate::store::directory::record::{self, Record, RecordedSource};
use crate::store::directory::writer::refusal;
use crate::text::printable;

impl RecordedSource {
    pub fn of(source: &Source, bundle: &Bundle) -> Self {
        Self {
            package: bundle.package().into(),
            name: bundle.name().into(),
            image: source.reference().map(|reference| reference.name()),
            source: source.to_string(),
            digest: bundle.digest().map(Into::into),
        }
    }
}

/// What a directory says that it was rendered from.
pub struct RenderedDirectory<'a> {
    path: &'a Path,
    sources: Vec<RecordedSource>,
}

impl<'a> RenderedDirectory<'a> {
    /// Returns `None` unless `render` has written into the source.
    pub fn at(source: &'a Source) -> Option<Self> {
        let path = source.as_directory()?;
        let file = path.join(record::FILE_NAME);
        // A folder may be a bundle as well, and that comes first.
        if !file.is_file() || path.join("manifests").is_dir() {
            return None;
        }
        let sources = Record::parse(&fs::read(file).ok()?).ok()?.sources;
        Some(Self { path, sources: sources.into_values().collect() })
    }

    /// The very image that `package` was rendered from.
    pub fn source_of(&self, package: &str) -> Result<Source> {
        let Some(recorded) = self.sources.iter().find(|source| source.package == package) else {
            let why = format!("does not record a source of the package {package}");
            return Err(refusal(self.path, &why).help("name the old version's bundle in its place"));
        };
        let RecordedSource { name, source, image, digest, .. } = recorded;
        match image.as_ref().zip(digest.as_ref()) {
            // The record may have come with a checkout, so it must never name a file of this machine.
            Some((image, digest)) => Source::image(&format!("{image}@{digest}")),
            None => Err(ErrorKind::Usage
                .because(printable(&format!("{name} was rendered from {source}, which is not in a registry and may have changed")))
                .help("name that version's bundle in place of the rendered directory")),
        }
    }
}
