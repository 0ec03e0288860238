//! The pieces in which a bundle is stored. Each has its own key and holds at most one object.

use bytes::Bytes;
use serde::Serialize;

use super::files::{File, base_name};
use super::location::Location;
#[cfg(any(test, feature = "cli"))]
use crate::error::{ErrorKind, Result};
use crate::text::printable;
#[cfg(any(test, feature = "cli"))]
use crate::yaml::ParseError;
use crate::yaml::{self, Detail, Document, ParseBudget, Parsed};

/// The longest name that file systems allow.
const MAX_FILE_NAME_BYTES: usize = 255;
pub const CSV_KIND: &str = "ClusterServiceVersion";
pub const CRD_KIND: &str = "CustomResourceDefinition";

/// The kinds that OLM's catalog operator will create.
pub const SUPPORTED_KINDS: [&str; 21] = [
    CSV_KIND,
    CRD_KIND,
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "ConsoleCLIDownload",
    "ConsoleLink",
    "ConsolePlugin",
    "ConsoleQuickStart",
    "ConsoleYAMLSample",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PriorityClass",
    "PrometheusRule",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "ServiceMonitor",
    "VerticalPodAutoscaler",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Legal in a ConfigMap, and unique in the bundle.
    pub key: String,
    pub folder: Folder,
    /// Where the entry is in the source. For an object, this is the location of its kind.
    pub location: Location,
    /// How many lines of its file come before `content`.
    pub lines_before: usize,
    /// Its position among the documents of its file, from 0.
    pub index: usize,
    /// Whether stock OLM would read it too. That reads only the first document of a UTF-8 file.
    pub is_seen_by_olm: bool,
    /// Whether its file has several documents, of which one is a Secret.
    pub is_beside_secret: bool,
    /// The whole file, or only this document if the file had to be repaired.
    pub content: Bytes,
    pub object: Option<Object>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folder {
    Manifests,
    Metadata,
}

impl Folder {
    pub fn name(self) -> &'static str {
        match self {
            Self::Manifests => "manifests",
            Self::Metadata => "metadata",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    /// Empty if the manifest has none.
    pub api_version: String,
    pub kind: String,
    /// If the object has no name, this is its `generateName`, as in OLM.
    pub name: String,
}

/// What stays the same about an object in every version of its API.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectIdentity<'a> {
    group: &'a str,
    kind: &'a str,
    name: &'a str,
}

impl Object {
    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _version)| group)
    }

    pub(super) fn identity(&self) -> ObjectIdentity<'_> {
        ObjectIdentity { group: self.group(), kind: &self.kind, name: &self.name }
    }
}

impl Entry {
    /// Makes an entry that has no object and no key yet.
    pub fn new(folder: Folder, location: Location, content: Bytes) -> Self {
        Self {
            key: String::new(),
            folder,
            location,
            lines_before: 0,
            index: 0,
            is_seen_by_olm: true,
            is_beside_secret: false,
            content,
            object: None,
        }
    }

    /// Makes an entry for a file that is stored without being read.
    pub(super) fn of_file(folder: Folder, file: &File) -> Self {
        Self::new(folder, Location::file(&file.path), file.content.clone())
    }

    /// The entry's name in a directory. That is its file's name, unless the entry is a later
    /// document of the file or the name is not safe to show. Then it is the key.
    pub fn file_name(&self) -> &str {
        let name = base_name(&self.location.file);
        let is_safe = name.len() <= MAX_FILE_NAME_BYTES && printable(name) == name;
        if self.index == 0 && is_safe { name } else { &self.key }
    }

    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.object.as_ref().is_some_and(|object| object.kind == kind)
    }

    /// The first document, as OLM reads it.
    #[cfg(any(test, feature = "cli"))]
    pub fn value(&self) -> Result<serde_json::Value> {
        let text = str::from_utf8(&self.content).unwrap_or_default();
        let Some(document) = yaml::first_document(text) else {
            let message = format!("{}: there is no document to read", self.location);
            return Err(ErrorKind::Invalid.because(message));
        };
        let failure =
            |kind: ErrorKind, message| kind.because(format!("{}: {message}", self.location));
        match yaml::parse(&document, Detail::Whole, &ParseBudget::default()) {
            Ok(parsed) => Ok(yaml::to_value(&parsed.root)),
            Err(ParseError::Limit { message, .. }) => Err(failure(ErrorKind::TooLarge, message)),
            Err(ParseError::Syntax { message, .. }) => Err(failure(ErrorKind::Invalid, message)),
        }
    }

    /// The location in the source of an offset in `content`.
    pub(super) fn locate(&self, offset: usize) -> Location {
        let text = str::from_utf8(&self.content).unwrap_or_default();
        Location::at(&self.location.file, text, self.lines_before, offset)
    }

    /// The object as minified JSON. `None` if OLM might read that differently from the original.
    pub fn minified(&self) -> Option<Vec<u8>> {
        self.object.as_ref()?;
        let (document, parsed) = self.parse()?;
        if document.is_json {
            Some(yaml::minify_json(document.text))
        } else if parsed.in_doubt {
            None
        } else {
            Some(yaml::to_json(&parsed.root))
        }
    }

    /// Parses the first document. Returns `None` if there is none, or if it does not parse.
    pub fn parse(&self) -> Option<(Document<'_>, Parsed<'_>)> {
        self.parse_with(Detail::Whole)
    }

    pub(super) fn parse_with(&self, detail: Detail) -> Option<(Document<'_>, Parsed<'_>)> {
        let text = str::from_utf8(&self.content).ok()?;
        let document = yaml::first_document(text)?;
        let parsed = yaml::parse(&document, detail, &ParseBudget::default()).ok()?;
        Some((document, parsed))
    }
}
