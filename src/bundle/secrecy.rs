//! Keeps the values of Secrets out of findings.
//!
//! One slip can turn a value into a key, a name or a document of its own, so nothing here looks for
//! the values. Text is quoted only from a document that shows itself to be something else, or from
//! a file with no trace of a Secret.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::entry::{CRD_KIND, CSV_KIND, Entry, SUPPORTED_KINDS};
use super::files::{File, Files};
use super::finding::Finding;
use crate::k8s::{is_plain_name, mentions_secret_kind};
use crate::text::{decoded, line_breaks};
use crate::yaml::{self, Detail, Document, ParseBudget, Parsed};

/// Stands for a name or a key that may be part of a value.
pub const NOT_SHOWN: &str = "(not shown)";
/// Of one file. The lines of any further ones count as confidential.
const MAX_CLASSIFIED_DOCUMENTS: usize = 1024;
/// The top keys of the files in the metadata folder, which have no kind.
const METADATA_KEYS: [&str; 3] = ["annotations", "dependencies", "properties"];

/// How much of a document may be printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    Public,
    /// It shares a file with a Secret, or is a CSV or a CRD that has one among its examples.
    NoExcerpts,
    /// It may be a Secret, or a piece of one.
    Confidential,
}

impl Secrecy {
    /// Of a document in a file that may hold a Secret.
    pub fn of(document: &Document<'_>) -> Self {
        let outline = match yaml::parse(document, Detail::Outline, &ParseBudget::default()) {
            Ok(parsed) => Outline::of_parsed(&parsed),
            Err(_) => Outline::of_lines(document.text),
        };
        let has_key = |wanted| outline.keys.iter().any(|key| key.eq_ignore_ascii_case(wanted));
        let is_supported = |kind: &str| SUPPORTED_KINDS.contains(&kind);
        let kind = match outline.kinds.as_slice() {
            [] if METADATA_KEYS.into_iter().any(has_key) => "",
            // Any other word may be a damaged `Secret` or `List`, but those have no API group.
            [kind] if kind != "Secret" && (outline.has_group || is_supported(kind)) => kind,
            _ => return Self::Confidential,
        };
        // Text that does not parse may be two objects with no `---` between them.
        let is_several = outline.keys.iter().filter(|key| *key == "apiVersion").count() > 1;
        if is_several || has_key("stringData") || (has_key("data") && kind != "ConfigMap") {
            return Self::Confidential;
        }
        if !mentions_secret_kind(document.text.as_bytes()) {
            return Self::Public;
        }
        if kind != CSV_KIND && kind != CRD_KIND {
            return Self::Confidential;
        }
        // Many CSVs only list the kind among the resources that their operator makes.
        let words = document.text.split(|character: char| !character.is_ascii_alphabetic());
        let mut words = words.filter(|word| *word == "data" || *word == "stringData");
        if words.next().is_some() { Self::NoExcerpts } else { Self::Public }
    }

    pub fn apply(self, finding: &mut Finding) {
        if self >= Self::NoExcerpts {
            finding.location.drop_excerpt();
        }
        if self == Self::Confidential {
            finding.drop_quoted_text();
        }
    }
}

/// The top level of a document.
#[derive(Default)]
struct Outline {
    kinds: Vec<String>,
    keys: Vec<String>,
    /// Whether its `apiVersion` names a group.
    has_group: bool,
}

impl Outline {
    fn of_parsed(parsed: &Parsed<'_>) -> Self {
        let mut outline = Self::default();
        for member in parsed.root.members() {
            outline.add(&member.key, member.node.text().unwrap_or_default());
        }
        outline
    }

    /// For text that does not parse: the lines that are indented least, as YAML and JSON have them.
    fn of_lines(text: &str) -> Self {
        let indent = if text.trim_start().starts_with('{') { "  " } else { "" };
        let mut outline = Self::default();
        for line in text.split(['\n', '\r']) {
            let line = line.strip_prefix(indent).filter(|rest| !rest.starts_with([' ', '\t']));
            if let Some((key, value)) = line.and_then(|line| line.split_once(':')) {
                let unquoted = |text| str::trim_matches(text, [' ', '"', '\'', ',']);
                outline.add(unquoted(key), unquoted(value));
            }
        }
        outline
    }

    fn add(&mut self, key: &str, value: &str) {
        if key.eq_ignore_ascii_case("kind") {
            self.kinds.push(value.to_owned());
        }
        if key == "apiVersion" {
            self.has_group = value.contains('/') && is_plain_name(value);
        }
        self.keys.push(key.to_owned());
    }
}

/// The secrecy of each document of a file, with its lines.
struct FileSecrecy {
    documents: Vec<(RangeInclusive<usize>, Secrecy)>,
    /// Of comments between documents, and of a file that is not text.
    elsewhere: Secrecy,
}

impl FileSecrecy {
    fn of(file: &File) -> Self {
        if !has_trace_of_secret(file.name(), &file.content) {
            return Self { documents: Vec::new(), elsewhere: Secrecy::Public };
        }
        // An accent in a legacy encoding does not hide what a document is.
        let text =
            decoded(&file.content).unwrap_or_else(|_| String::from_utf8_lossy(&file.content));
        let mut documents = Vec::new();
        for document in yaml::split(&text, MAX_CLASSIFIED_DOCUMENTS).documents {
            let first = document.lines_before + 1;
            documents.push((first..=first + line_breaks(document.text), Secrecy::of(&document)));
        }
        // A line of a Secret is easily pasted into its neighbour.
        if documents.iter().any(|(_, secrecy)| *secrecy == Secrecy::Confidential) {
            for (_, secrecy) in &mut documents {
                *secrecy = Secrecy::NoExcerpts.max(*secrecy);
            }
        }
        Self { documents, elsewhere: Secrecy::Confidential }
    }

    /// Objects of JSON can share a line.
    fn at(&self, line: usize) -> Secrecy {
        let there = self.documents.iter().filter(|(lines, _)| lines.contains(&line));
        there.map(|(_, secrecy)| *secrecy).max().unwrap_or(self.elsewhere)
    }
}

/// Any one of these is enough, so that damage to the others does not matter.
fn has_trace_of_secret(file_name: &str, content: &[u8]) -> bool {
    // Without their zero bytes, UTF-16 and UTF-32 read as ASCII however they are damaged.
    let mut bytes = Cow::Borrowed(content);
    if content.contains(&0) {
        bytes.to_mut().retain(|byte| *byte != 0);
    }
    let traces = ["Secret", "apiVersion", "Opaque", "stringData", "data:", "data\""];
    file_name.to_lowercase().contains("secret")
        || traces.iter().any(|trace| memchr::memmem::find(&bytes, trace.as_bytes()).is_some())
}

/// Takes out of each finding what its place does not allow it to show.
pub fn conceal(files: &Files, findings: &mut [Finding]) {
    let all = files.manifests.iter().chain(&files.metadata).chain(&files.annotations);
    let by_path: BTreeMap<&str, &File> = all.map(|file| (file.path.as_str(), file)).collect();
    let mut classified = BTreeMap::new();
    for finding in findings {
        // One that is about a whole file quotes nothing from it.
        let Some(line) = finding.line() else { continue };
        let secrecy = match by_path.get_key_value(finding.file()) {
            Some((path, file)) => {
                classified.entry(*path).or_insert_with(|| FileSecrecy::of(file)).at(line)
            }
            None => Secrecy::Confidential,
        };
        secrecy.apply(finding);
    }
}

impl Entry {
    pub fn secrecy(&self) -> Secrecy {
        let least = if self.is_beside_secret { Secrecy::NoExcerpts } else { Secrecy::Public };
        if self.object.is_none() && !has_trace_of_secret(self.file_name(), &self.content) {
            return least;
        }
        let text = String::from_utf8_lossy(&self.content);
        let documents = yaml::split(&text, 0).documents;
        documents.first().map_or(Secrecy::Confidential, Secrecy::of).max(least)
    }
}

/// The JSON of a confidential object, reshaped so that the path of any field may be printed.
///
/// Two objects that differ still do afterwards.
pub fn with_printable_paths(json: Value) -> Value {
    let Value::Object(members) = json else { return opaque(json) };
    let (mut printable, mut others) = (Map::new(), Map::new());
    for (key, value) in members {
        if value.is_null() {
            continue;
        }
        // A value on a line of its own becomes a key with no value.
        if !is_plain_name(&key) || value == "" {
            others.insert(key, value);
        } else if matches!(key.as_str(), "metadata" | "labels" | "annotations" | "data") {
            printable.insert(key, with_printable_paths(value));
        } else {
            printable.insert(key, opaque(value));
        }
    }
    if !others.is_empty() {
        printable.insert(NOT_SHOWN.into(), opaque(others.into()));
    }
    printable.into()
}

/// A map or a list as one string, in which no path goes on.
fn opaque(json: Value) -> Value {
    if json.is_object() || json.is_array() { json.to_string().into() } else { json }
}
