//! The steps that every file of a bundle goes through: bytes to text, text to parsed documents.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::code::Code;
use super::entry::Object;
use super::files::{File, MAX_BUNDLE_BYTES};
use super::finding::{Finding, Location, Locator};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{count, from_utf16, in_mib, is_utf16};
use crate::yaml::{
    self, BadStart, BadStartKind, Detail, MAX_VALUES, ParseBudget, ParseError, Parsed, Split,
};

/// Two to a file at the limit on files. Published bundles have at most a few hundred.
const MAX_DOCUMENTS: usize = 8192;
/// The parser takes seconds for these. The largest published bundle has a tenth of them.
const MAX_BUNDLE_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = MAX_BUNDLE_BYTES as usize;
/// Of one document that is held in memory whole. etcd stores 1.5 MiB, and the largest published has 2.5 MB.
pub const MAX_DOCUMENT_BYTES: usize = 8 << 20;
/// Of an object's name, kind or apiVersion. Kubernetes allows a quarter of this.
const MAX_NAME_BYTES: usize = 1024;

/// The limits that a bundle's files share while they are read side by side.
pub struct Limits {
    budget: ParseBudget,
    documents: AtomicUsize,
    text_bytes: AtomicUsize,
    csv_bytes: AtomicUsize,
    csv_values: AtomicUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let [documents, text_bytes, csv_bytes, csv_values] = Default::default();
        let budget = ParseBudget::with_max_values(MAX_BUNDLE_VALUES);
        Self { budget, documents, text_bytes, csv_bytes, csv_values }
    }
}

/// Why a file or a document cannot be read. What that means depends on the file.
///
/// The file may be a Secret, so the message quotes at most a byte that is not text.
#[derive(Clone)]
pub struct Unreadable {
    pub location: Location,
    pub message: String,
}

pub type Read<T> = Result<T, Unreadable>;

impl Unreadable {
    pub fn into_finding(self, code: Code) -> Finding {
        let finding = Finding::new(code, self.location, &self.message);
        if code == Code::NotText {
            return finding.or_without_values("the byte here is not UTF-8 text");
        }
        finding.or_without_values(self.message)
    }
}

/// The file as UTF-8. It is owned only if it had to be converted from UTF-16.
pub fn decode(file: &File) -> Read<Cow<'_, str>> {
    if !is_utf16(&file.content) {
        return decode_utf8(&file.path, &file.content).map(Cow::Borrowed);
    }
    let message = "the file is neither UTF-8 nor UTF-16".into();
    let text = from_utf16(&file.content).map(Cow::Owned);
    text.ok_or(Unreadable { location: Location::file(&file.path), message })
}

fn decode_utf8<'a>(path: &str, bytes: &'a [u8]) -> Read<&'a str> {
    let offset = match (str::from_utf8(bytes), memchr::memchr(0, bytes)) {
        (Ok(text), None) => return Ok(text),
        (Ok(_), Some(offset)) => offset,
        (Err(error), _) => error.valid_up_to(),
    };
    let byte = bytes.get(offset).copied().unwrap_or_default();
    let start = String::from_utf8_lossy(bytes.get(..offset + 200).unwrap_or(bytes));
    let message = format!("the byte 0x{byte:02X} is not UTF-8 text");
    Err(Unreadable { location: Location::at(path, &start, 0, offset), message })
}

impl Limits {
    pub fn split<'a>(&self, path: &str, text: &'a str) -> Result<Split<'a>> {
        // UTF-16 can grow by half when it is converted.
        if overdraws(&self.text_bytes, text.len(), MAX_TEXT_BYTES) {
            let message =
                format!("as UTF-8, the bundle is past the limit of {}", in_mib(MAX_TEXT_BYTES));
            return Err(past_limit(&Location::file(path), &message));
        }
        let split = yaml::split(text, MAX_DOCUMENTS);
        if overdraws(&self.documents, split.documents.len(), MAX_DOCUMENTS) {
            let limit = count(MAX_DOCUMENTS, "document");
            let message = format!("the bundle is past the limit of {limit}");
            return Err(past_limit(&Location::file(path), &message));
        }
        Ok(split)
    }

    /// A CSV is kept in memory, so all of a bundle's share the limits of one document.
    pub fn admit_csv_bytes(&self, locator: &Locator<'_>) -> Result<()> {
        let is_past = overdraws(&self.csv_bytes, locator.document.text.len(), MAX_DOCUMENT_BYTES);
        csvs_past(is_past, locator, &in_mib(MAX_DOCUMENT_BYTES))
    }

    pub fn admit_csv_values(&self, locator: &Locator<'_>, parsed: &Parsed<'_>) -> Result<()> {
        csvs_past(
            overdraws(&self.csv_values, parsed.values, MAX_VALUES),
            locator,
            &count(MAX_VALUES, "value"),
        )
    }

    /// A limit ends the whole check, and a syntax error only this document's.
    pub fn parse<'a>(&self, locator: &Locator<'a>, detail: Detail) -> Result<Read<Parsed<'a>>> {
        match yaml::parse(&locator.document, detail, &self.budget) {
            Ok(parsed) => Ok(Ok(parsed)),
            Err(ParseError::Syntax { at, message }) => {
                // The parser stumbles only some way after the marker.
                let conflict = locator.document.text.find("\n<<<<<<< ");
                let (at, message) = conflict.map_or((at, message), |at| {
                    (at + 1, "a merge conflict is not resolved".into())
                });
                Ok(Err(Unreadable { location: locator.location(at), message }))
            }
            Err(ParseError::Limit { at, message }) => {
                Err(past_limit(&locator.location(at), &message))
            }
        }
    }
}

fn overdraws(used: &AtomicUsize, more: usize, most: usize) -> bool {
    used.fetch_add(more, Ordering::Relaxed) + more > most
}

fn csvs_past(is_past: bool, locator: &Locator<'_>, limit: &str) -> Result<()> {
    let message = format!("the bundle is past the limit of {limit} in ClusterServiceVersions");
    if is_past { Err(past_limit(&Location::file(locator.path), &message)) } else { Ok(()) }
}

pub fn admit_names(Object { api_version, kind, name }: &Object, location: &Location) -> Result<()> {
    if [api_version, kind, name].iter().all(|it| it.len() <= MAX_NAME_BYTES) {
        return Ok(());
    }
    let limit = count(MAX_NAME_BYTES, "byte");
    Err(past_limit(
        location,
        &format!("the object's name, kind or apiVersion is past the limit of {limit}"),
    ))
}

pub fn past_limit(location: &Location, message: &str) -> Error {
    ErrorKind::TooLarge
        .because(format!("{location}: {message}"))
        .help("no real operator comes near this limit: check what generated the file")
}

pub fn duplicate_keys(locator: &Locator<'_>, parsed: &Parsed<'_>) -> Vec<Finding> {
    let finding = |(key, at): &(String, usize)| {
        let message = format!("the key `{key:.60}` is here twice; the last one wins");
        let finding = locator.finding(Code::DuplicateKey, *at, message);
        finding.or_without_values("this key is here twice; the last one wins")
    };
    parsed.duplicates.iter().map(finding).collect()
}

/// The warning for a file that holds nothing of the bundle, and is left out unread.
pub fn leftover(file: &File) -> Option<Finding> {
    let name = file.name();
    let ends_as_swap_file = name.rsplit_once(".sw").is_some_and(|(_, last)| last.len() == 1);
    let is_leftover = (name.starts_with('.') && ends_as_swap_file)
        || matches!(name, ".DS_Store" | "Thumbs.db" | "desktop.ini" | ".directory")
        || matches!(name, ".gitkeep" | ".gitignore" | ".keep")
        || ["._", ".#", ".wh."].iter().any(|prefix| name.starts_with(prefix))
        || ["~", ".swp", ".swo", ":Zone.Identifier"].iter().any(|suffix| name.ends_with(suffix))
        || (name.starts_with('#') && name.ends_with('#'));
    let message =
        "an editor or a tool left this file behind; it is left out, but stock OLM would read it";
    is_leftover.then(|| Finding::new(Code::LeftoverFile, Location::file(&file.path), message))
}

pub fn empty_file(file: &File) -> Finding {
    let message = match file.content.is_empty() {
        true => "the file is empty and is left out",
        false => "the file holds nothing and is left out; stock OLM would fail on it",
    };
    Finding::new(Code::EmptyFile, Location::file(&file.path), message)
}

pub fn obstacle(path: &str, text: &str, BadStart { kind, offset }: BadStart) -> Finding {
    let (code, message) = match kind {
        BadStartKind::EmptyDocument => (
            Code::EmptyDocument,
            "the file starts with an empty document, which is dropped; stock OLM would fail on the whole bundle",
        ),
        BadStartKind::Directive => {
            (Code::YamlDirective, "the directive is dropped; stock OLM would skip this file")
        }
        BadStartKind::CrowdedMarker => (
            Code::CrowdedSeparator,
            "more follows `---` on its line, so the separator is dropped; stock OLM could skip this file",
        ),
    };
    Finding::new(code, Location::at(path, text, 0, offset), message)
}
