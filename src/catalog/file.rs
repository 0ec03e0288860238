//! Reads one file of a catalog as a stream.

use std::io::{self, Read};
use std::ops::ControlFlow::{self, Break, Continue};

use super::blob::{self, Blob, Slip};
use crate::error::{Error, ErrorKind};
use crate::names::is_dns_label;
use crate::oci::limits::SharedLimit;
use crate::text::{in_mib, printable};
use crate::yaml::{self, Member, Node, StreamedDocument, Value};

/// What we keep of a catalog's files. That is about 5 KB for a bundle, and fits the limits of a Job.
pub const MAX_KEPT_BYTES: u64 = 128 << 20;
/// What a kept value takes beside its text.
const VALUE_BYTES: u64 = 64;
/// A file with so many is hardly a catalog.
const MAX_FAULTS: usize = 100;
const SQLITE_MAGIC: &str = "SQLite format 3\0";

pub struct File {
    /// Each with its line and its package.
    pub(super) blobs: Vec<(usize, String, Blob)>,
    pub(super) faults: Vec<Fault>,
    pub is_sqlite: bool,
    /// Whether it was given up, for want of room for the whole catalog.
    pub is_too_much: bool,
    kept: SharedLimit,
}

pub(super) struct Fault {
    /// `None` if the document does not tell, or the rest of the file is lost with it.
    pub package: Option<String>,
    pub line: usize,
    pub error: Error,
}

impl File {
    pub fn read(input: &mut dyn Read, kept: SharedLimit) -> io::Result<Self> {
        let mut start = Vec::new();
        input.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start)?;
        let is_sqlite = start == SQLITE_MAGIC.as_bytes();
        let mut file =
            Self { blobs: Vec::new(), faults: Vec::new(), is_sqlite, is_too_much: false, kept };
        if !is_sqlite {
            yaml::stream(&mut start.chain(input), blob::is_wanted, &mut |it| file.add(&it))?;
        }
        Ok(file)
    }

    fn add(&mut self, document: &StreamedDocument<'_>) -> ControlFlow<()> {
        let mut package = None;
        let (kind, at, message) = match &document.root {
            Err(yaml::ParseError::Syntax { at, message }) => {
                (ErrorKind::Invalid, *at, message.clone())
            }
            Err(yaml::ParseError::Limit { at, message }) => {
                (ErrorKind::TooLarge, *at, message.clone())
            }
            Ok(root) => match self.add_blob(document, root, &mut package) {
                Ok(()) if self.is_too_much => return Break(()),
                Ok(()) => return Continue(()),
                Err((at, message)) => (ErrorKind::Invalid, at, message),
            },
        };
        let is_last = self.faults.len() + 1 == MAX_FAULTS;
        let package = package.or_else(|| package_named_in(document.text)).filter(|_| !is_last);
        let error = kind.because(printable(&format!("{message:.400}")));
        self.is_too_much |= !self.kept.reserve(error.message.len() as u64 + 4 * VALUE_BYTES);
        self.faults.push(Fault { package, line: document.line_of(at), error });
        if is_last || self.is_too_much { Break(()) } else { Continue(()) }
    }

    fn add_blob(
        &mut self,
        document: &StreamedDocument<'_>,
        root: &Node<'_>,
        package: &mut Option<String>,
    ) -> Result<(), Slip> {
        let is_twice = |(key, at): &&(String, usize)| {
            root.members().iter().any(|it| it.key == *key && it.at == *at)
        };
        let second = document
            .duplicates
            .iter()
            .filter(is_twice)
            .find(|(key, _)| ["schema", "name", "package"].contains(&&**key));
        if let Some((key, at)) = second {
            return Err((*at, format!("the document has {key} twice: is a --- missing?")));
        }
        *package = blob::package_of(root)?;
        let Some(package) = package.clone() else { return Ok(()) };
        self.is_too_much = !self.kept.reserve(weight(root));
        if self.is_too_much {
            return Ok(());
        }
        let blob = Blob::read(root, &package)?;
        self.blobs.push((document.line_of(root.at), package, blob));
        Ok(())
    }
}

pub fn too_much() -> Error {
    ErrorKind::TooLarge
        .because(format!(
            "its names, properties and images are past the limit of {}",
            in_mib(MAX_KEPT_BYTES)
        ))
        .help("name a folder with fewer packages")
}

/// About the memory that is kept of it.
fn weight(node: &Node<'_>) -> u64 {
    match &node.value {
        Value::Scalar(_, text) => VALUE_BYTES + text.len() as u64,
        Value::List(items) => items.iter().map(|it| weight(it).max(VALUE_BYTES)).sum(),
        Value::Map(members) => members.iter().map(member_weight).sum(),
    }
}

fn member_weight(Member { key, node, .. }: &Member<'_>) -> u64 {
    let is = |name: &str| key.eq_ignore_ascii_case(name);
    match node.text() {
        // It is parsed into versions.
        Some(range) if is("versionRange") || is("skipRange") => 32 * range.len() as u64,
        // Each has room for all its edges, and is copied as its channel is put in order.
        _ if is("entries") => 4 * weight(node),
        _ if blob::is_wanted(key) => weight(node),
        _ => 0,
    }
}

/// Whose a document that does not parse seems to be, so that it need not block the others.
fn package_named_in(text: &str) -> Option<String> {
    let key = if text.contains("defaultChannel") { "name" } else { "package" };
    let starts = [format!("\n{key}:"), format!("\"{key}\":")];
    let first_line = text.strip_prefix(key).and_then(|rest| rest.strip_prefix(':'));
    let rests = starts.iter().flat_map(|start| text.split(start.as_str()).skip(1));
    let names = first_line.into_iter().chain(rests).filter_map(|rest| {
        rest.trim_start_matches([' ', '"', '\'']).split(['"', '\'', ' ', '\r', '\n']).next()
    });
    // With several names, it is several documents that could not be told apart.
    let mut names = names.filter(|name| is_dns_label(name));
    names.next().filter(|first| names.all(|it| it == *first)).map(Into::into)
}
