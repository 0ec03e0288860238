//! Reads one file of a catalog as a stream.

use std::io::{self, Read};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::blob::{self, Blob, BlobError};
use crate::error::{Error, ErrorKind};
use crate::names::is_dns_label;
use crate::oci::limits::SharedLimit;
use crate::reason::Reason;
use crate::text::{closest, in_mib, printable};
use crate::yaml::{
    self, Detail, Member, Node, ParseBudget, ParseError, Quirks, StreamedDocument, Value,
};

/// The memory for what we keep of a catalog's files, which fits the limits of a Job. We keep about
/// 5 KB for each bundle.
const MAX_KEPT_BYTES: u64 = 128 << 20;
/// The memory that a kept value takes beside its text.
const VALUE_BYTES: u64 = 64;
/// The memory that a sink takes for each document.
const SINK_ENTRY_BYTES: u64 = 8 * VALUE_BYTES;
/// A file with so many faults is hardly a catalog.
const MAX_FAULTS: usize = 100;
const SQLITE_MAGIC: &str = "SQLite format 3\0";

/// Keeps the text of each document, for a command that needs the fields that we do not read.
pub trait DocumentSink: Send + Sync {
    /// `root` has at least the document's schema, name and package. Returns a number for it.
    fn keep(&self, root: &Node<'_>, text: &str) -> usize;
}

/// What the files of one catalog share while they are read.
#[derive(Clone)]
pub struct Reading {
    kept_bytes: SharedLimit,
    sink: Option<Arc<dyn DocumentSink>>,
}

impl Reading {
    pub fn new(sink: Option<Arc<dyn DocumentSink>>) -> Self {
        Self { kept_bytes: SharedLimit::new(MAX_KEPT_BYTES), sink }
    }
}

pub struct CatalogFile {
    /// The line of each document that the sink has kept, and the sink's number for it.
    pub(super) documents: Vec<(usize, usize)>,
    pub(super) blobs: Vec<FoundBlob>,
    pub(super) faults: Vec<FaultyDocument>,
    pub(super) quirks: Quirks,
    pub is_sqlite: bool,
    /// Whether reading stopped because the whole catalog is past [`MAX_KEPT_BYTES`].
    pub is_past_limit: bool,
    reading: Reading,
}

pub(super) struct FoundBlob {
    pub package: String,
    pub line: usize,
    pub blob: Blob,
}

pub(super) struct FaultyDocument {
    /// `None` if the document does not name its package, or if the rest of the file is lost too.
    pub package: Option<String>,
    pub line: usize,
    pub error: Error,
}

impl CatalogFile {
    pub fn read(input: &mut dyn Read, reading: Reading) -> io::Result<Self> {
        let mut start = Vec::new();
        input.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start)?;
        let mut file = Self {
            blobs: Vec::new(),
            faults: Vec::new(),
            is_sqlite: start == SQLITE_MAGIC.as_bytes(),
            is_past_limit: false,
            reading,
            quirks: Quirks::default(),
            documents: Vec::new(),
        };
        if !file.is_sqlite {
            file.quirks =
                yaml::stream(&mut start.chain(input), blob::is_wanted_key, &mut |document| {
                    file.add_document(&document)
                })?;
        }
        Ok(file)
    }

    fn add_document(&mut self, document: &StreamedDocument<'_>) -> ControlFlow<()> {
        match &document.root {
            Ok(root) => self.add_blob(document, root),
            Err(ParseError::Syntax { at, message }) => {
                self.add_fault(document, None, *at, invalid(message));
            }
            Err(ParseError::Limit { at, message }) => {
                self.add_fault(
                    document,
                    None,
                    *at,
                    ErrorKind::TooLarge.because(shortened(message)),
                );
            }
        }
        if self.is_past_limit || self.faults.len() == MAX_FAULTS { Break(()) } else { Continue(()) }
    }

    fn add_blob(&mut self, document: &StreamedDocument<'_>, root: &Node<'_>) {
        let package = check_is_one_blob(document, root).and_then(|()| blob::package_of(root));
        if package.is_ok()
            && let Some(sink) = &self.reading.sink
        {
            self.is_past_limit |= !self.reading.kept_bytes.reserve(SINK_ENTRY_BYTES);
            self.documents.push((document.line_of(root.at), sink.keep(root, document.text)));
        }
        let package = match package {
            Ok(Some(package)) => package,
            Ok(None) => return,
            Err(BlobError { at, mut message }) => {
                if let Some(key) = misspelled_schema_key(document.text) {
                    message += &format!(", and `{key}` may be a slip for schema");
                }
                self.add_fault(document, None, at, invalid(&message));
                return;
            }
        };
        if !self.reading.kept_bytes.reserve(kept_size(root)) {
            self.is_past_limit = true;
            return;
        }
        match Blob::read(root, &package) {
            Ok(blob) => {
                self.blobs.push(FoundBlob { package, line: document.line_of(root.at), blob });
            }
            Err(BlobError { at, message }) => {
                let error = invalid(&message);
                self.add_fault(document, Some(package), at, error);
            }
        }
    }

    fn add_fault(
        &mut self,
        document: &StreamedDocument<'_>,
        package: Option<String>,
        at: usize,
        error: Error,
    ) {
        let ends_the_file = self.faults.len() + 1 == MAX_FAULTS;
        let package =
            if ends_the_file { None } else { package.or_else(|| guess_package(document.text)) };
        if !self.reading.kept_bytes.reserve(error.message.len() as u64 + 4 * VALUE_BYTES) {
            self.is_past_limit = true;
        }
        self.faults.push(FaultyDocument { package, line: document.line_of(at), error });
    }
}

fn invalid(message: &str) -> Error {
    ErrorKind::Invalid.because(shortened(message)).reason(Reason::InvalidCatalog)
}

fn shortened(message: &str) -> String {
    printable(&format!("{message:.400}")).into()
}

/// Two blobs with no `---` between them parse as one map that has some keys twice.
fn check_is_one_blob(document: &StreamedDocument<'_>, root: &Node<'_>) -> Result<(), BlobError> {
    for (key, at) in &document.duplicates {
        let is_top_level = root.members().iter().any(|top| top.key == *key && top.at == *at);
        if is_top_level && matches!(key.as_str(), "schema" | "name" | "package") {
            let message = format!("the document has {key} twice: is a --- missing?");
            return Err(BlobError { at: *at, message });
        }
    }
    Ok(())
}

/// The first reading has passed over the keys that we do not know, so this parses the text again.
fn misspelled_schema_key(text: &str) -> Option<String> {
    let document = yaml::first_document(text)?;
    let parsed = yaml::parse(&document, Detail::Whole, &ParseBudget::default()).ok()?;
    let mut keys = parsed.root.members().iter().map(|member| &member.key);
    let slip =
        keys.find(|key| !key.eq_ignore_ascii_case("schema") && closest(key, ["schema"]).is_some());
    slip.map(ToString::to_string)
}

pub fn past_limit() -> Error {
    let limit = in_mib(MAX_KEPT_BYTES);
    ErrorKind::TooLarge
        .because(format!("its names, properties and images are past the limit of {limit}"))
        .help("name a folder with fewer packages")
}

/// Estimates the memory that we keep for a node.
fn kept_size(node: &Node<'_>) -> u64 {
    match &node.value {
        Value::Scalar(_, text) => VALUE_BYTES + text.len() as u64,
        Value::List(items) => items.iter().map(|item| kept_size(item).max(VALUE_BYTES)).sum(),
        Value::Map(members) => members.iter().map(kept_size_of_member).sum(),
    }
}

fn kept_size_of_member(member: &Member<'_>) -> u64 {
    let key_is = |name: &str| member.key.eq_ignore_ascii_case(name);
    if let Some(range) = member.node.text()
        && (key_is("versionRange") || key_is("skipRange"))
    {
        // A range is parsed into versions, which are larger than their text.
        32 * range.len() as u64
    } else if key_is("entries") {
        // An entry has room for all its edges, and is copied when its channel is put in order.
        4 * kept_size(&member.node)
    } else if blob::is_wanted_key(&member.key) {
        kept_size(&member.node)
    } else {
        0
    }
}

/// Guesses the package of a document that does not parse, so that its fault need not block the
/// other packages of the file.
fn guess_package(text: &str) -> Option<String> {
    let key = if text.contains("defaultChannel") { "name" } else { "package" };
    let mut after_keys = Vec::new();
    if let Some(rest) = text.strip_prefix(&format!("{key}:")) {
        after_keys.push(rest);
    }
    let yaml_key = format!("\n{key}:");
    let json_key = format!("\"{key}\":");
    after_keys.extend(text.split(&yaml_key).skip(1));
    after_keys.extend(text.split(&json_key).skip(1));

    let mut names = after_keys.into_iter().filter_map(first_word).filter(|name| is_dns_label(name));
    let first = names.next()?;
    // Several names mean several documents that could not be told apart.
    names.all(|name| name == first).then(|| first.to_owned())
}

fn first_word(text: &str) -> Option<&str> {
    text.trim_start_matches([' ', '"', '\'']).split(['"', '\'', ' ', '\r', '\n']).next()
}
