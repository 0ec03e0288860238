//! Records which bundles a directory was rendered from, and finds them again for `diff`.

use std::fs;
use std::path::Path;

use crate::bundle::Bundle;
use crate::error::Result;
use crate::oci::reference::Reference;
use crate::source::Source;
use crate::store::directory::record::{self, Record, RecordedSource};
use crate::store::directory::writer::refusal;

impl RecordedSource {
    pub fn of(bundle: &Bundle) -> Self {
        Self {
            package: bundle.package().into(),
            name: bundle.name().into(),
            image: bundle.origin.image.clone(),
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
        let refuse = |why: String| {
            refusal(self.path, &why)
                .help("name the old version's bundle in place of this directory")
        };
        let mut matching = self.sources.iter().filter(|source| source.package == package);
        let Some(recorded) = matching.next() else {
            return Err(refuse(format!("records no source of the package {package}")));
        };
        if matching.any(|other| other != recorded) {
            return Err(refuse(format!("holds several versions of the package {package}")));
        }

        let RecordedSource { name, image, digest, .. } = recorded;
        // The record may have come with a checkout, so it is read only as an image, never as a path.
        let reference = image.as_deref().and_then(|image| Reference::parse(image).ok());
        match reference.zip(digest.as_ref()) {
            Some((reference, digest)) => Source::image(&format!("{}@{digest}", reference.name())),
            None => Err(refuse(format!("has {name} from a source that is not in a registry"))),
        }
    }
}
