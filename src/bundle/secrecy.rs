//! Keeps the values of Secrets out of findings.
//!
//! One typo can turn a value into a key, a name or a document of its own, so nothing here looks for
//! the values. Text is quoted only from a document that is clearly something else, or from a file
//! with no trace of a Secret.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::entry::{CRD_KIND, CSV_KIND, Entry, SUPPORTED_KINDS};
use super::files::{File, Files};
use super::finding::Finding;
use crate::k8s::{is_plain_name, mentions_secret_kind};
use crate::text::{decoded, line_breaks};
use crate::yaml::{self, Detail, Document, ParseBudget, Parsed};

/// Printed in place of a name or a key that may be part of a value.
pub const NOT_SHOWN: &str = "(not shown)";
/// The lines of a file's further documents count as confidential.
const MAX_CLASSIFIED_DOCUMENTS: usize = 1024;
/// The top-level keys of the files in the metadata folder, which have no kind.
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
    /// Classifies a document of a file that may hold a Secret.
    pub fn of(document: &Document<'_>) -> Self {
        let outline = match yaml::parse(document, Detail::Outline, &ParseBudget::default()) {
            Ok(parsed) => Outline::of_parsed(&parsed),
            Err(_) => Outline::of_lines(document.text),
        };
        let Some(kind) = outline.kind_if_not_secret() else {
            return Self::Confidential;
        };
        if !mentions_secret_kind(document.text.as_bytes()) {
            return Self::Public;
        }
        if kind != CSV_KIND && kind != CRD_KIND {
            return Self::Confidential;
        }

        // Many CSVs only list the kind among the resources that their operator creates.
        let mut words = document.text.split(|character: char| !character.is_ascii_alphabetic());
        let mentions_data = words.any(|word| word == "data" || word == "stringData");
        if mentions_data { Self::NoExcerpts } else { Self::Public }
    }

    /// Removes from the finding what may not be printed.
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

    /// For text that does not parse. It reads the lines that have the indent of top-level keys.
    fn of_lines(text: &str) -> Self {
        let indent = if text.trim_start().starts_with('{') { "  " } else { "" };
        let mut outline = Self::default();
        for line in text.split(['\n', '\r']) {
            if let Some(line) = line.strip_prefix(indent)
                && !line.starts_with([' ', '\t'])
                && let Some((key, value)) = line.split_once(':')
            {
                let punctuation = [' ', '"', '\'', ','];
                outline.add(key.trim_matches(punctuation), value.trim_matches(punctuation));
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

    fn has_key(&self, wanted: &str) -> bool {
        self.keys.iter().any(|key| key.eq_ignore_ascii_case(wanted))
    }

    /// Returns `None` if the document may be a Secret. The kind of a metadata file is empty.
    fn kind_if_not_secret(&self) -> Option<&str> {
        let kind = match self.kinds.as_slice() {
            [] if METADATA_KEYS.iter().any(|key| self.has_key(key)) => "",
            [kind] if kind == "Secret" => return None,
            // Any other word may be a damaged `Secret` or `List`, but those have no API group.
            [kind] if self.has_group || SUPPORTED_KINDS.contains(&kind.as_str()) => kind,
            _ => return None,
        };

        // Text that does not parse may be two objects with no `---` between them.
        let is_several_objects = self.keys.iter().filter(|key| *key == "apiVersion").count() > 1;
        let has_secret_data =
            self.has_key("stringData") || (self.has_key("data") && kind != "ConfigMap");
        if is_several_objects || has_secret_data { None } else { Some(kind) }
    }
}

/// The secrecy of each document of a file, with its lines.
struct FileSecrecy {
    documents: Vec<(RangeInclusive<usize>, Secrecy)>,
    /// Applies to comments between documents, and to a file that is not text.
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

    /// Several JSON objects can share a line. The strictest of them decides.
    fn at(&self, line: usize) -> Secrecy {
        let on_line = self.documents.iter().filter(|(lines, _)| lines.contains(&line));
        on_line.map(|(_, secrecy)| *secrecy).max().unwrap_or(self.elsewhere)
    }
}

/// One trace is enough, so a Secret is recognised even if the other traces are damaged.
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

/// Removes from each finding whatever may be a Secret's value.
pub fn conceal(files: &Files, findings: &mut [Finding]) {
    let all = files.manifests.iter().chain(&files.metadata).chain(&files.annotations);
    let by_path: BTreeMap<&str, &File> = all.map(|file| (file.path.as_str(), file)).collect();
    let mut classified = BTreeMap::new();
    for finding in findings {
        // A finding about a whole file quotes nothing from it.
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
        let minimum = if self.is_beside_secret { Secrecy::NoExcerpts } else { Secrecy::Public };
        if self.object.is_none() && !has_trace_of_secret(self.file_name(), &self.content) {
            return minimum;
        }
        let text = String::from_utf8_lossy(&self.content);
        match yaml::first_document(&text) {
            Some(document) => Secrecy::of(&document).max(minimum),
            None => Secrecy::Confidential,
        }
    }
}
