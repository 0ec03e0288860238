//! A bundle's files in memory, as every kind of source delivers them.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::listing::Listing;
use crate::error::{ErrorKind, Result};
use crate::oci::signature::Verification;
use crate::oci::tree::NonFileKind;
use crate::text::{count, in_mib, printable};

/// About six times the largest published bundle, and small enough to work on in 256 MiB.
pub const MAX_BUNDLE_BYTES: u64 = 64 << 20;
/// Published bundles have at most a few hundred files.
const MAX_BUNDLE_FILES: usize = 4096;
/// Each document and each finding keeps a copy of its file's path.
const MAX_BUNDLE_PATH_BYTES: usize = 512;

/// A bundle's files, in memory and not yet checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files {
    /// The `annotations.yaml` that the source found, if any.
    pub(crate) annotations: Option<File>,
    /// The files directly in the manifests folder, sorted by path.
    pub(crate) manifests: Vec<File>,
    /// The files directly in the metadata folder, except `annotations`, sorted by path.
    pub(crate) metadata: Vec<File>,
    /// The entries of both folders that are not files.
    pub(crate) non_files: Vec<NonFile>,
    /// An image's labels. Other sources have none.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) origin: Origin,
    /// What the source seems to be, in case it turns out not to be a bundle.
    pub(crate) resembles: Option<Lookalike>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookalike {
    Catalog,
    /// A directory with bundles in its folders. A shell expands `pattern` to all of those.
    Bundles {
        count: usize,
        pattern: String,
    },
    /// An image with a command to run.
    Program,
}

/// Where a bundle came from, if that was an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The reference as the user gave it, even if a mirror served the image.
    pub image: Option<String>,
    /// The digest that the reference resolved to.
    pub digest: Option<String>,
    /// Set if the bundle was chosen from a catalog.
    pub listing: Option<Listing>,
    /// Set if this run has verified the image's signature.
    pub verified: Option<Verification>,
    /// The verification that a ConfigMap records. It is shown, and never stored again.
    pub recorded: Option<Verification>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// The path from the root of the source, with `/` between its components and none in front.
    pub path: String,
    pub content: Bytes,
    /// False if the modes in an image keep an arbitrary non-root user from reading it.
    pub readable_by_all: bool,
}

impl File {
    pub fn new(path: impl Into<String>, content: impl Into<Bytes>) -> Self {
        Self { path: path.into(), content: content.into(), readable_by_all: true }
    }

    pub fn name(&self) -> &str {
        base_name(&self.path)
    }

    pub(super) fn contains(&self, text: &str) -> bool {
        memchr::memmem::find(&self.content, text.as_bytes()).is_some()
    }
}

/// What a file's extension says about its content.
pub(super) enum FileType {
    /// YAML or JSON.
    Data,
    /// Documentation, which often quotes manifests and metadata without being either.
    Prose,
    Unknown,
}

impl FileType {
    pub(super) fn of(name: &str) -> Self {
        match name.rsplit_once('.') {
            Some((_, "yaml" | "yml" | "json")) => Self::Data,
            Some((_, "md" | "adoc" | "rst" | "html")) => Self::Prose,
            _ => Self::Unknown,
        }
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// A folder, a broken link or a special file, where the bundle should have only files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NonFile {
    pub path: String,
    pub kind: NonFileKind,
    /// Whether it is in the manifests folder, and not in the metadata folder.
    pub among_manifests: bool,
}

/// Counts a bundle's files against the limits, before they are read.
#[derive(Debug, Default)]
pub struct FileBudget {
    bytes: u64,
    files: usize,
}

impl FileBudget {
    pub fn admit(&mut self, path: &str, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        self.files += 1;
        let limit = if self.bytes > MAX_BUNDLE_BYTES {
            format!("{} of files", in_mib(MAX_BUNDLE_BYTES))
        } else if self.files > MAX_BUNDLE_FILES {
            count(MAX_BUNDLE_FILES, "file")
        } else if path.len() > MAX_BUNDLE_PATH_BYTES {
            format!("{} in a path", count(MAX_BUNDLE_PATH_BYTES, "byte"))
        } else {
            return Ok(());
        };
        let path = printable(path);
        Err(ErrorKind::TooLarge
            .because(format!("{path:.300} takes the bundle past the limit of {limit}"))
            .help("keep only the operator's manifests and metadata in these two folders"))
    }
}
