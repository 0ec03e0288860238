//! What a bundle comes to: values to store, each under its own key and with at most one object.

use bytes::Bytes;
use serde::Serialize;

use super::finding::Location;
use crate::error::{ErrorKind, Result};
use crate::text::printable;
use crate::yaml::{self, Detail, Document, ParseBudget, Parsed};

/// What file systems allow.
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
    /// Where it starts in the source.
    pub location: Location,
    /// How many lines of its file come before `content`.
    pub lines_before: usize,
    /// Which of its file's documents it is, from 0.
    pub index: usize,
    /// Whether stock OLM's reader gets to it too.
    pub is_seen_by_olm: bool,
    /// Whether its file has other documents, and a Secret among them.
    pub is_beside_secret: bool,
    /// The file's own bytes, or after a repair the document's own.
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
    /// As for OLM, `generateName` stands in for a missing name.
    pub name: String,
}

impl Object {
    pub fn group(&self) -> &str {
        self.identity()[0]
    }

    /// The group, kind and name, which are the same in every version of its API.
    pub fn identity(&self) -> [&str; 3] {
        [self.api_version.split_once('/').map_or("", |(group, _)| group), &self.kind, &self.name]
    }
}

impl Entry {
    /// A whole file with no object in it, and no key yet.
    pub fn new(folder: Folder, location: Location, content: Bytes) -> Self {
        let key = String::new();
        Self {
            key,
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

    /// Its name in a directory: the file's own, unless it is a later document of that file, or a
    /// listing of the directory could not show that name safely.
    pub fn file_name(&self) -> &str {
        let own = super::files::base_name(&self.location.file);
        let is_fit = own.len() <= MAX_FILE_NAME_BYTES && printable(own) == own;
        if self.index == 0 && is_fit { own } else { &self.key }
    }

    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.object.as_ref().is_some_and(|object| object.kind == kind)
    }

    /// Its first document as OLM sees it.
    pub fn value(&self) -> Result<serde_json::Value> {
        let unreadable = || format!("{}: there is no document to read", self.location);
        let (_, parsed) = self.parse().ok_or_else(|| ErrorKind::Invalid.because(unreadable()))?;
        Ok(yaml::to_value(&parsed.root))
    }

    /// The spot at `offset` in its content.
    pub(super) fn place(&self, offset: usize) -> Location {
        let text = str::from_utf8(&self.content).unwrap_or_default();
        Location::at(&self.location.file, text, self.lines_before, offset)
    }

    /// The object as minified JSON, unless there is any doubt that OLM would read the same from it.
    pub fn minified(&self) -> Option<Vec<u8>> {
        self.object.as_ref()?;
        let (document, parsed) = self.parse()?;
        if document.is_json {
            return Some(yaml::minify_json(document.text));
        }
        (!parsed.in_doubt).then(|| yaml::to_json(&parsed.root))
    }

    pub fn parse(&self) -> Option<(Document<'_>, Parsed<'_>)> {
        self.parse_in(Detail::Whole)
    }

    pub(super) fn parse_in(&self, detail: Detail) -> Option<(Document<'_>, Parsed<'_>)> {
        let document = *yaml::split(str::from_utf8(&self.content).ok()?, 0).documents.first()?;
        Some((document, yaml::parse(&document, detail, &ParseBudget::default()).ok()?))
    }
}
