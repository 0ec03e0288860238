//! Keeps a catalog's documents whole, for the commands that need more than the resolver does.
//!
//! A catalog may have gigabytes, and may be a pipe that can be read only once. So the text of its
//! documents waits in a temporary file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::ControlFlow::Break;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::catalog::Catalog;
use crate::catalog::file::DocumentSink;
use crate::catalog::package::FileLine;
use crate::error::{Error, ErrorKind, Result};
use crate::source::{Loader, Source};
use crate::yaml::{self, Node, ParseError};

pub const PACKAGE: &str = "olm.package";
pub const CHANNEL: &str = "olm.channel";
pub const BUNDLE: &str = "olm.bundle";
pub const DEPRECATIONS: &str = "olm.deprecations";
pub const SCHEMAS: [&str; 4] = [PACKAGE, CHANNEL, BUNDLE, DEPRECATIONS];

pub const CSV_METADATA: &str = "olm.csv.metadata";
/// Each field of that property, and the CSV's field that it repeats.
pub const METADATA_FIELDS: [(&str, &str); 14] = [
    ("annotations", "metadata/annotations"),
    ("apiServiceDefinitions", "spec/apiservicedefinitions"),
    ("crdDescriptions", "spec/customresourcedefinitions"),
    ("description", "spec/description"),
    ("displayName", "spec/displayName"),
    ("installModes", "spec/installModes"),
    ("keywords", "spec/keywords"),
    ("labels", "metadata/labels"),
    ("links", "spec/links"),
    ("maintainers", "spec/maintainers"),
    ("maturity", "spec/maturity"),
    ("minKubeVersion", "spec/minKubeVersion"),
    ("nativeAPIs", "spec/nativeAPIs"),
    ("provider", "spec/provider"),
];

/// The temporary file, and what is in it.
pub struct Spool(Mutex<SpoolState>);

struct SpoolState {
    file: File,
    length: u64,
    entries: Vec<SpoolEntry>,
    failure: Option<io::Error>,
}

#[derive(Clone)]
struct SpoolEntry {
    schema: String,
    package: String,
    name: String,
    offset: u64,
    length: usize,
}

/// One document of a catalog.
pub struct Document {
    pub place: FileLine,
    entry: SpoolEntry,
    spool: Arc<Spool>,
}

/// A catalog's documents, by package. Those of no package are under the empty name.
pub type Documents = BTreeMap<String, Vec<Document>>;

impl Spool {
    pub fn new() -> Result<Arc<Self>> {
        let file = tempfile::tempfile().map_err(|error| spool_failure(&error))?;
        let state = SpoolState { file, length: 0, entries: Vec::new(), failure: None };
        Ok(Arc::new(Self(Mutex::new(state))))
    }

    fn state(&self) -> MutexGuard<'_, SpoolState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `catalog` was read with this spool as its sink.
    pub fn documents_of(self: &Arc<Self>, catalog: &Catalog) -> Result<Documents> {
        let state = self.state();
        if let Some(error) = &state.failure {
            return Err(spool_failure(error));
        }
        let mut documents = Documents::new();
        for (place, number) in &catalog.documents {
            let Some(entry) = state.entries.get(*number).cloned() else { continue };
            let of_package = documents.entry(entry.package.clone()).or_default();
            of_package.push(Document { place: place.clone(), entry, spool: Arc::clone(self) });
        }
        Ok(documents)
    }
}

impl DocumentSink for Spool {
    fn keep(&self, root: &Node<'_>, text: &str) -> usize {
        let read =
            |key| format!("{:.4096}", root.field(&[key]).and_then(Node::text).unwrap_or_default());
        let (schema, name) = (read("schema"), read("name"));
        let package = if schema == PACKAGE { name.clone() } else { read("package") };

        let mut state = self.state();
        if let Err(error) = state.file.write_all(text.as_bytes()) {
            state.failure.get_or_insert(error);
        }
        let entry = SpoolEntry { schema, package, name, offset: state.length, length: text.len() };
        state.length += text.len() as u64;
        state.entries.push(entry);
        state.entries.len() - 1
    }
}

fn spool_failure(error: &io::Error) -> Error {
    ErrorKind::Unforeseen
        .because(format!("cannot keep the catalog in a temporary file: {error}"))
        .help("set TMPDIR to a folder that has room for it")
}

impl Document {
    pub fn schema(&self) -> &str {
        &self.entry.schema
    }

    pub fn name(&self) -> &str {
        &self.entry.name
    }

    pub fn to_value(&self) -> Result<Value> {
        self.read(|root, _| yaml::to_value(root))
    }

    /// Parses the whole document. `visit` also gets a function from an offset to its place.
    pub fn read<T>(
        &self,
        visit: impl FnOnce(&Node<'_>, &dyn Fn(usize) -> FileLine) -> T,
    ) -> Result<T> {
        let mut text = vec![0; self.entry.length];
        let read = self.spool.state().file.read_exact_at(&mut text, self.entry.offset);
        read.map_err(|error| spool_failure(&error))?;

        let mut visit = Some(visit);
        let mut result = None;
        let parsed = yaml::stream(&mut text.as_slice(), |_| true, &mut |document| {
            result = match &document.root {
                Ok(root) => visit.take().map(|visit| {
                    let first_line = document.line_of(root.at);
                    let place_of = |at| {
                        let line =
                            self.place.line + document.line_of(at).saturating_sub(first_line);
                        FileLine { line, ..self.place.clone() }
                    };
                    Ok(visit(root, &place_of))
                }),
                Err(ParseError::Syntax { message, .. } | ParseError::Limit { message, .. }) => {
                    Some(Err(self.place.invalid(message).to_error()))
                }
            };
            Break(())
        });
        parsed.map_err(|error| spool_failure(&error))?;
        result.unwrap_or_else(|| Err(self.place.invalid("the document is empty").to_error()))
    }
}

impl Loader {
    /// Reads a catalog that is not among those of `--catalog`, with its documents.
    pub async fn read_whole_catalog(&self, source: &Source) -> Result<(Catalog, Documents)> {
        let spool = Spool::new()?;
        let catalog = self.read_catalog(source, Some(spool.clone())).await?;
        let documents = spool.documents_of(&catalog)?;
        Ok((catalog, documents))
    }
}
