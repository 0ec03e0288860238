//! The steps that every file of a bundle goes through: bytes to text, and text to parsed documents.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use super::code::Code;
use super::entry::Object;
use super::files::{File, MAX_BUNDLE_BYTES};
use super::finding::Finding;
use super::location::{Location, Locator};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{count, from_utf16, in_mib, is_utf16};
use crate::yaml::{
    self, BadStart, BadStartKind, Detail, Document, MAX_VALUES, ParseBudget, ParseError, Parsed,
    Split,
};

/// This allows two per file at the limit on files. Published bundles have at most a few hundred.
const MAX_DOCUMENTS: usize = 8192;
/// Parsing this many takes seconds. The largest published bundle has a tenth as many.
const MAX_BUNDLE_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = MAX_BUNDLE_BYTES as usize;
/// The limit on a document that is held in memory whole. etcd stores 1.5 MiB, and the largest
/// published document has 2.5 MB.
pub const MAX_DOCUMENT_BYTES: usize = 8 << 20;
/// The limit on an object's name, kind and apiVersion. Kubernetes allows a quarter of this.
const MAX_NAME_BYTES: usize = 1024;

/// Why a file or a document cannot be read. How serious that is depends on the file.
///
/// The file may be a Secret, so the message quotes at most one byte that is not text.
#[derive(Clone)]
pub struct Unreadable {
    pub location: Location,
    pub message: String,
}

impl Unreadable {
    pub fn into_finding(self, code: Code) -> Finding {
        let finding = Finding::new(code, self.location, &self.message);
        if code == Code::NotText {
            return finding.with_redacted_message("the byte here is not UTF-8 text");
        }
        finding.with_redacted_message(self.message)
    }
}

/// A file's content as UTF-8.
pub struct Text<'a> {
    file: &'a File,
    /// Owned only if it had to be converted from UTF-16.
    text: Cow<'a, str>,
}

impl<'a> Text<'a> {
    pub fn decode(file: &'a File) -> Result<Self, Unreadable> {
        if !is_utf16(&file.content) {
            return Ok(Self { file, text: Cow::Borrowed(decode_utf8(file)?) });
        }
        match from_utf16(&file.content) {
            Some(text) => Ok(Self { file, text: Cow::Owned(text) }),
            None => Err(Unreadable {
                location: Location::file(&file.path),
                message: "the file is neither UTF-8 nor UTF-16".into(),
            }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the file is in UTF-16.
    pub fn is_converted(&self) -> bool {
        matches!(self.text, Cow::Owned(_))
    }

    /// `part` must be a slice of this text. It shares the file's memory where that is possible.
    pub fn bytes_of(&self, part: &str) -> Bytes {
        if self.is_converted() {
            Bytes::copy_from_slice(part.as_bytes())
        } else {
            self.file.content.slice_ref(part.as_bytes())
        }
    }
}

fn decode_utf8(file: &File) -> Result<&str, Unreadable> {
    let bytes = file.content.as_ref();
    let offset = match str::from_utf8(bytes) {
        Ok(text) => match memchr::memchr(0, bytes) {
            Some(offset) => offset,
            None => return Ok(text),
        },
        Err(error) => error.valid_up_to(),
    };

    let byte = bytes.get(offset).copied().unwrap_or_default();
    // The excerpt needs only a little of what follows the byte.
    let start = String::from_utf8_lossy(bytes.get(..offset + 200).unwrap_or(bytes));
    Err(Unreadable {
        location: Location::at(&file.path, &start, 0, offset),
        message: format!("the byte 0x{byte:02X} is not UTF-8 text"),
    })
}

/// The limits that a bundle's files share while several threads read them.
pub struct Limits {
    budget: ParseBudget,
    documents: Counter,
    text_bytes: Counter,
    csv_bytes: Counter,
    csv_values: Counter,
}

#[derive(Default)]
struct Counter(AtomicUsize);

impl Counter {
    /// Returns the new total.
    fn add(&self, amount: usize) -> usize {
        self.0.fetch_add(amount, Ordering::Relaxed) + amount
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            budget: ParseBudget::with_max_values(MAX_BUNDLE_VALUES),
            documents: Counter::default(),
            text_bytes: Counter::default(),
            csv_bytes: Counter::default(),
            csv_values: Counter::default(),
        }
    }
}

impl Limits {
    pub fn split<'a>(&self, path: &str, text: &'a str) -> Result<Split<'a>> {
        // UTF-16 can grow by half when it is converted.
        if self.text_bytes.add(text.len()) > MAX_TEXT_BYTES {
            let limit = in_mib(MAX_TEXT_BYTES);
            let message = format!("as UTF-8, the bundle is past the limit of {limit}");
            return Err(past_limit(&Location::file(path), &message));
        }
        let split = yaml::split(text, MAX_DOCUMENTS);
        if self.documents.add(split.documents.len()) > MAX_DOCUMENTS {
            let limit = count(MAX_DOCUMENTS, "document");
            let message = format!("the bundle is past the limit of {limit}");
            return Err(past_limit(&Location::file(path), &message));
        }
        Ok(split)
    }

    /// CSVs are kept in memory, so all those of a bundle share the limits of one document.
    pub fn count_csv_bytes(&self, locator: &Locator<'_>) -> Result<()> {
        if self.csv_bytes.add(locator.document.text.len()) > MAX_DOCUMENT_BYTES {
            return Err(csvs_past_limit(locator, &in_mib(MAX_DOCUMENT_BYTES)));
        }
        Ok(())
    }

    pub fn count_csv_values(&self, locator: &Locator<'_>, parsed: &Parsed<'_>) -> Result<()> {
        if self.csv_values.add(parsed.values) > MAX_VALUES {
            return Err(csvs_past_limit(locator, &count(MAX_VALUES, "value")));
        }
        Ok(())
    }

    /// The outer error is a limit, which ends the whole check. The inner one is a syntax error,
    /// which affects only this document.
    pub fn parse<'a>(
        &self,
        locator: &Locator<'a>,
        detail: Detail,
    ) -> Result<Result<Parsed<'a>, Unreadable>> {
        match yaml::parse(&locator.document, detail, &self.budget) {
            Ok(parsed) => Ok(Ok(parsed)),
            Err(ParseError::Syntax { at, message }) => Ok(Err(syntax_error(locator, at, message))),
            Err(ParseError::Limit { at, message }) => {
                Err(past_limit(&locator.location(at), &message))
            }
        }
    }
}

fn syntax_error(locator: &Locator<'_>, at: usize, message: String) -> Unreadable {
    // In a merge conflict, the parser fails only some lines after the marker.
    match locator.document.text.find("\n<<<<<<< ") {
        Some(line_break) => Unreadable {
            location: locator.location(line_break + 1),
            message: "a merge conflict is not resolved".into(),
        },
        None => Unreadable { location: locator.location(at), message },
    }
}

fn csvs_past_limit(locator: &Locator<'_>, limit: &str) -> Error {
    let message = format!("the bundle is past the limit of {limit} in ClusterServiceVersions");
    past_limit(&Location::file(locator.path), &message)
}

pub fn check_name_lengths(object: &Object, location: &Location) -> Result<()> {
    let longest = object.api_version.len().max(object.kind.len()).max(object.name.len());
    if longest > MAX_NAME_BYTES {
        let limit = count(MAX_NAME_BYTES, "byte");
        let message = format!("the object's name, kind or apiVersion is past the limit of {limit}");
        return Err(past_limit(location, &message));
    }
    Ok(())
}

pub fn past_limit(location: &Location, message: &str) -> Error {
    ErrorKind::TooLarge
        .because(format!("{location}: {message}"))
        .help("no real operator comes near this limit: check what generated the file")
}

pub fn duplicate_keys(locator: &Locator<'_>, parsed: &Parsed<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, at) in &parsed.duplicates {
        let message = format!("the key `{key:.60}` is here twice; the last one wins");
        let finding = locator.finding(Code::DuplicateKey, *at, message);
        findings.push(finding.with_redacted_message("this key is here twice; the last one wins"));
    }
    findings
}

/// Warns of a file that an editor or a tool has left behind. Such a file is not read.
pub fn check_leftover(file: &File) -> Option<Finding> {
    if !is_leftover_name(file.name()) {
        return None;
    }
    let message =
        "an editor or a tool left this file behind; it is left out, but stock OLM would read it";
    Some(Finding::new(Code::LeftoverFile, Location::file(&file.path), message))
}

fn is_leftover_name(name: &str) -> bool {
    let is_vim_swap_file = name.starts_with('.')
        && name.rsplit_once(".sw").is_some_and(|(_, letter)| letter.len() == 1);
    let is_emacs_autosave = name.starts_with('#') && name.ends_with('#');
    is_vim_swap_file
        || is_emacs_autosave
        || matches!(name, ".DS_Store" | "Thumbs.db" | "desktop.ini" | ".directory")
        || matches!(name, ".gitkeep" | ".gitignore" | ".keep")
        || ["._", ".#", ".wh."].iter().any(|prefix| name.starts_with(prefix))
        || ["~", ".swp", ".swo", ":Zone.Identifier"].iter().any(|suffix| name.ends_with(suffix))
}

pub fn empty_file(file: &File) -> Finding {
    let message = if file.content.is_empty() {
        "the file is empty and is left out"
    } else {
        "the file holds nothing and is left out; stock OLM would fail on it"
    };
    Finding::new(Code::EmptyFile, Location::file(&file.path), message)
}

/// The fault of a file whose first document parses as null.
pub fn empty_start(first: &Document<'_>) -> BadStart {
    BadStart { kind: BadStartKind::EmptyDocument, offset: first.offset }
}

pub fn bad_start_finding(path: &str, text: &str, bad_start: BadStart) -> Finding {
    let (code, message) = match bad_start.kind {
        BadStartKind::EmptyDocument => (
            Code::EmptyDocument,
            "the file starts with an empty document, which is dropped; stock OLM would fail on \
             the whole bundle",
        ),
        BadStartKind::Directive => {
            (Code::YamlDirective, "the directive is dropped; stock OLM would skip this file")
        }
        BadStartKind::CrowdedMarker => (
            Code::CrowdedSeparator,
            "more follows `---` on its line, so the separator is dropped; stock OLM could skip \
             this file",
        ),
    };
    Finding::new(code, Location::at(path, text, 0, bad_start.offset), message)
}
