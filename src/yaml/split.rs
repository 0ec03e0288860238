//! Finds the documents in a file.
//!
//! Kubernetes cuts a file at each line that starts with `---` before any YAML parser sees the
//! text, so this module cuts by lines too.

use memchr::memmem;
use serde::de::IgnoredAny;

use crate::text::line_breaks;

const BOM: char = '\u{feff}';
/// How far OLM looks for a `{` before it settles for YAML.
const JSON_SNIFF_BYTES: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    /// The text between the `---` or `...` markers.
    pub text: &'a str,
    /// The offset of `text` in the file.
    pub offset: usize,
    /// How many lines of the file come before `text`.
    pub lines_before: usize,
    /// Whether OLM reads the document with its JSON parser, whose rules differ from YAML's.
    pub is_json: bool,
}

/// Something that keeps OLM's reader from getting to the first document of a file.
#[derive(Clone, Copy, Debug)]
pub struct BadStart {
    pub kind: BadStartKind,
    /// The offset in the file.
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadStartKind {
    /// A blank line or a comment stands before the first `---`.
    EmptyDocument,
    /// The file starts with `%YAML` or `%TAG`.
    Directive,
    /// Content shares a line with a `---`.
    CrowdedMarker,
}

#[derive(Default)]
pub struct Split<'a> {
    /// The documents that hold anything.
    pub documents: Vec<Document<'a>>,
    pub bad_start: Option<BadStart>,
}

impl Split<'_> {
    /// Records the cause, unless an earlier cause is known.
    pub fn note_bad_start(&mut self, kind: BadStartKind, offset: usize) {
        self.bad_start.get_or_insert(BadStart { kind, offset });
    }
}

/// Stops one document past `max_documents`, so that the caller can see that there are too many.
pub fn split(file: &str, max_documents: usize) -> Split<'_> {
    let mut splitter =
        Splitter { file, max_documents, found: Split::default(), counted_to: 0, counted_lines: 0 };
    let first_line = if file.starts_with(BOM) { BOM.len_utf8() } else { 0 };
    let mut start = first_line;
    for at in possible_markers(file, first_line) {
        let Some(marker) = file.get(at..).and_then(Marker::parse) else { continue };
        if splitter.is_full() {
            break;
        }
        let opens_the_file = at == first_line && marker.opens;
        if !opens_the_file {
            splitter.add_section(start, at);
        }
        if marker.is_crowded {
            splitter.found.note_bad_start(BadStartKind::CrowdedMarker, at);
        }
        start = at + marker.length;
    }
    splitter.add_section(start, file.len());
    splitter.found
}

pub fn first_document(file: &str) -> Option<Document<'_>> {
    split(file, 0).documents.first().copied()
}

/// Gives the offset of each line that starts with `---` or `...`, in order.
fn possible_markers(file: &str, first_line: usize) -> impl Iterator<Item = usize> {
    let bytes = file.as_bytes();
    // A lone carriage return ends a line in YAML.
    let starts_line = move |&at: &usize| {
        at == first_line || matches!(bytes.get(at.wrapping_sub(1)), Some(b'\n' | b'\r'))
    };
    let mut opening = memmem::find_iter(bytes, "---").filter(starts_line).peekable();
    let mut closing = memmem::find_iter(bytes, "...").filter(starts_line).peekable();
    std::iter::from_fn(move || {
        let next_opening = opening.peek().copied().unwrap_or(usize::MAX);
        closing.next_if(|&at| at < next_opening).or_else(|| opening.next())
    })
}

struct Marker {
    /// Whether the marker is `---`, and not `...`.
    opens: bool,
    /// The distance to the start of the next document's text.
    length: usize,
    /// Whether content shares the marker's line.
    is_crowded: bool,
}

impl Marker {
    fn parse(text: &str) -> Option<Self> {
        let opens = text.starts_with("---");
        let after = text.strip_prefix("---").or_else(|| text.strip_prefix("..."))?;
        let has_glued_comment = opens && after.starts_with('#');
        let ends_there = after.is_empty() || after.starts_with([' ', '\t', '\r', '\n']);
        if !ends_there && !has_glued_comment {
            return None;
        }
        let mut rest = after.trim_start_matches([' ', '\t']);
        if rest.starts_with('#') {
            rest = rest.trim_start_matches(|character| !matches!(character, '\n' | '\r'));
        }
        let next_line = rest.strip_prefix("\r\n").or_else(|| rest.strip_prefix('\n'));
        let is_crowded = has_glued_comment || (opens && next_line.is_none() && !rest.is_empty());
        let next_document = next_line.or_else(|| rest.strip_prefix('\r')).unwrap_or(rest);
        Some(Self { opens, length: text.len() - next_document.len(), is_crowded })
    }
}

struct Splitter<'a> {
    file: &'a str,
    max_documents: usize,
    found: Split<'a>,
    /// The offset up to which lines have been counted, so that each line is counted only once.
    counted_to: usize,
    counted_lines: usize,
}

impl<'a> Splitter<'a> {
    fn is_full(&self) -> bool {
        self.found.documents.len() > self.max_documents
    }

    /// Adds what lies between two markers: nothing, YAML, or any number of JSON objects.
    fn add_section(&mut self, start: usize, end: usize) {
        let mut rest = self.file.get(start..end).unwrap_or_default();
        if !self.found.documents.is_empty() {
            // Files that were concatenated each bring their own byte order mark.
            rest = rest.trim_start_matches(BOM);
        }
        while !self.is_full() {
            let offset = end - rest.len();
            if is_blank(rest) {
                if self.found.documents.is_empty() && end < self.file.len() {
                    let kind = if rest.lines().any(is_directive) {
                        BadStartKind::Directive
                    } else {
                        BadStartKind::EmptyDocument
                    };
                    self.found.note_bad_start(kind, offset);
                }
                return;
            }
            let Some((object, after)) = split_off_json_object(rest) else {
                let document = self.yaml_document(rest, offset);
                self.found.documents.push(document);
                return;
            };
            let is_json = self.is_sniffed_as_json(object, offset);
            let document = Document { is_json, ..self.yaml_document(object, offset) };
            self.found.documents.push(document);
            rest = after.trim_start_matches(['\r', '\n']);
        }
    }

    fn yaml_document(&mut self, text: &'a str, offset: usize) -> Document<'a> {
        let uncounted = self.file.get(self.counted_to..offset).unwrap_or_default();
        self.counted_lines += line_breaks(uncounted);
        self.counted_to = offset;
        Document { text, offset, lines_before: self.counted_lines, is_json: false }
    }

    /// Behind a marker or a byte order mark, OLM gives a file's first object to its YAML parser.
    fn is_sniffed_as_json(&self, object: &str, offset: usize) -> bool {
        let has_early_brace = object.bytes().take(JSON_SNIFF_BYTES).any(|byte| byte == b'{');
        has_early_brace && (offset == 0 || !self.found.documents.is_empty())
    }
}

fn is_blank(text: &str) -> bool {
    // With many JSON objects on one line, this spares each a search for the end of that line.
    if text.trim_start().starts_with('{') {
        return false;
    }
    text.split(['\n', '\r']).all(|line| {
        let content = line.trim_start_matches([' ', '\t']);
        content.is_empty() || content.starts_with('#') || is_directive(line)
    })
}

pub(super) fn is_directive(line: &str) -> bool {
    line.starts_with("%YAML ") || line.starts_with("%TAG ")
}

/// Gives the JSON object that `text` starts with, and the rest of the text.
fn split_off_json_object(text: &str) -> Option<(&str, &str)> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset())
}
