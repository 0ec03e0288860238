//! Reads a stream of YAML documents or JSON objects of any length, one document at a time.

use std::io::{self, Read};
use std::ops::ControlFlow::{self, Continue};

use memchr::memmem;

use super::budget::ParseBudget;
use super::error::ParseError;
use super::node::Node;
use super::parse::parse;
use super::parsed::Detail;
use super::partial_json;
use super::reader::{MAX_VALUES, too_many_values};
use super::split::{Document, split};
use crate::text::{from_utf16, in_mib, is_utf16, line_breaks};

/// The largest published bundle, written out in base64 as one document, would take half of this.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// One read holds several usual documents, so that few are cut by the end of a read.
const READ_BYTES: usize = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// One document of a stream. The value of a key that is not wanted may be missing.
pub struct StreamedDocument<'a> {
    pub root: Result<Node<'a>, ParseError>,
    /// Each key that repeats an earlier key of its YAML map, with its offset.
    pub duplicates: Vec<(String, usize)>,
    pub text: &'a str,
    lines_before: usize,
}

impl StreamedDocument<'_> {
    /// Turns an offset in the document into a line of the stream.
    pub fn line_of(&self, offset: usize) -> usize {
        self.lines_before + line_breaks(self.text.get(..offset).unwrap_or(self.text)) + 1
    }
}

/// The ways in which Go's reader of a stream would differ from ours.
#[derive(Default)]
pub struct Quirks {
    /// The first line of a document that has only comments or blank lines. Go reads it as null.
    pub empty_document: Option<usize>,
    /// Whether Go reads only the first of several documents, because of the file's encoding.
    pub hides_later_documents: bool,
}

type Visitor<'a> = &'a mut dyn FnMut(StreamedDocument<'_>) -> ControlFlow<()>;

/// Calls `visitor` with each document that holds anything. It goes on after a document that does
/// not parse, and stops after a document that is too long.
pub fn stream(
    input: &mut dyn Read,
    is_wanted_key: fn(&str) -> bool,
    visitor: Visitor<'_>,
) -> io::Result<Quirks> {
    let mut reader = StreamReader {
        is_wanted_key,
        visitor,
        budget: ParseBudget::default(),
        lines_before: 0,
        documents: 0,
        is_json: false,
        is_marked: false,
        empty_document: None,
    };
    let mut buffer = Vec::new();
    let mut has_ended = fill(&mut buffer, input, READ_BYTES)?;
    let was_utf16 = is_utf16(&buffer);
    if was_utf16 {
        has_ended = fill(&mut buffer, input, MAX_DOCUMENT_BYTES)?;
        if !has_ended {
            reader.report_too_long("a file in UTF-16");
            return Ok(reader.quirks(was_utf16));
        }
        if let Some(text) = from_utf16(&buffer) {
            buffer = text.into_bytes();
        }
    }
    loop {
        let Continue(left) = reader.read_complete_documents(&buffer, has_ended) else {
            return Ok(reader.quirks(was_utf16));
        };
        if has_ended {
            return Ok(reader.quirks(was_utf16));
        }
        if left >= MAX_DOCUMENT_BYTES {
            reader.report_too_long("a document");
            return Ok(reader.quirks(was_utf16));
        }
        buffer.drain(..buffer.len() - left);
        // Doubling keeps the time linear, though a long document is scanned again after each read.
        let more = left.max(READ_BYTES).min(MAX_DOCUMENT_BYTES - left);
        has_ended = fill(&mut buffer, input, more)?;
    }
}

/// Appends up to `more` bytes. Returns whether the input has ended.
fn fill(buffer: &mut Vec<u8>, input: &mut dyn Read, more: usize) -> io::Result<bool> {
    buffer.reserve_exact(more);
    Ok(input.take(more as u64).read_to_end(buffer)? < more)
}

struct StreamReader<'a> {
    is_wanted_key: fn(&str) -> bool,
    visitor: Visitor<'a>,
    budget: ParseBudget,
    lines_before: usize,
    documents: usize,
    /// Whether a document so far was JSON.
    is_json: bool,
    /// Whether the stream starts with a byte order mark.
    is_marked: bool,
    empty_document: Option<usize>,
}

impl StreamReader<'_> {
    fn quirks(&self, was_utf16: bool) -> Quirks {
        let is_misread = was_utf16 || (self.is_marked && self.is_json);
        Quirks {
            empty_document: self.empty_document,
            hides_later_documents: is_misread && self.documents > 1,
        }
    }

    /// Continues with the number of bytes that are left over at the end of the buffer.
    fn read_complete_documents(
        &mut self,
        buffer: &[u8],
        has_ended: bool,
    ) -> ControlFlow<(), usize> {
        let mut rest = buffer;
        while !rest.is_empty() {
            let Some(length) = self.read_document(rest, has_ended)? else { break };
            let (taken, after) = rest.split_at_checked(length).unwrap_or((rest, &[]));
            self.lines_before += line_breaks(taken);
            rest = after;
        }
        Continue(rest.len())
    }

    /// Reads the first document of `bytes`, and continues with its length. The length is `None` if
    /// the document may go on past `bytes`.
    fn read_document(&mut self, bytes: &[u8], has_ended: bool) -> ControlFlow<(), Option<usize>> {
        let content = bytes.trim_ascii_start();
        // Files that were concatenated each bring their own byte order mark.
        if let Some(after) = content.strip_prefix(BOM) {
            self.is_marked |= self.documents == 0;
            return Continue(Some(bytes.len() - after.len()));
        }
        let json = content.starts_with(b"{").then(|| partial_json::read(bytes, self.is_wanted_key));
        let end = match &json {
            Some(Ok((_, length))) => Some(*length),
            Some(Err(error)) if error.is_eof() => None,
            Some(Err(error)) => next_document_after_error(bytes, error),
            None => memmem::find(bytes, b"\n---").map(|line_feed| line_feed + 1),
        };
        let document = match end {
            Some(end) => bytes.get(..end).unwrap_or(bytes),
            None if has_ended => bytes,
            None => return Continue(None),
        };
        match (str::from_utf8(document), json) {
            (Ok(text), Some(Ok((root, _)))) => {
                self.is_json = true;
                self.visit(text, Ok(root))?;
            }
            (Ok(text), Some(Err(error))) => self.read_faulty_json(text, &error)?,
            (Ok(text), None) => self.read_yaml(text)?,
            (Err(_), _) => {
                let text = document.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                self.visit(text, Err(ParseError::syntax(text.len(), "it is not UTF-8 text")))?;
            }
        }
        Continue(Some(document.len()))
    }

    fn read_yaml(&mut self, text: &str) -> ControlFlow<()> {
        // The text has several documents only if it has JSON objects, or lines that end in a lone
        // carriage return.
        let documents = split(text, MAX_VALUES).documents;
        if documents.len() > MAX_VALUES {
            return self.visit("", Err(too_many_values(0)));
        }
        let documents_before = self.documents;
        for document in &documents {
            let parsed = parse(document, Detail::Wanted(self.is_wanted_key), &self.budget);
            let (root, duplicates) = match parsed {
                Ok(parsed) if parsed.root.is_null() => continue,
                Ok(parsed) => (Ok(parsed.root), parsed.duplicates),
                Err(error) => (Err(error), Vec::new()),
            };
            let lines_before = self.lines_before + document.lines_before;
            let text = document.text;
            self.documents += 1;
            (self.visitor)(StreamedDocument { root, duplicates, text, lines_before })?;
        }

        let body = text
            .strip_prefix("---")
            .map_or(text, |rest| rest.split_once('\n').unwrap_or_default().1);
        if self.documents == documents_before && !body.is_empty() && !self.is_json {
            self.empty_document.get_or_insert(self.lines_before + 1);
        }
        Continue(())
    }

    /// Text that is not JSON may be YAML in flow style. If it is neither, JSON was meant.
    fn read_faulty_json(&mut self, text: &str, error: &serde_json::Error) -> ControlFlow<()> {
        let at = line_start(text.as_bytes(), error.line());
        if error.is_data() {
            return self.visit(text, Err(too_many_values(at)));
        }
        let document = Document { text, offset: 0, lines_before: 0, is_json: false };
        if let Ok(parsed) = parse(&document, Detail::Whole, &self.budget) {
            return self.visit(text, Ok(parsed.root));
        }
        // serde_json ends its message with a line in the document, which is not the file's line.
        let message = error.to_string();
        let without_place = message.split(" at line ").next().unwrap_or_default();
        self.visit(text, Err(ParseError::syntax(at, without_place)))
    }

    fn report_too_long(&mut self, what: &str) {
        let message = format!("{what} is past the limit of {}", in_mib(MAX_DOCUMENT_BYTES));
        // The stream ends here, whatever the visitor answers.
        let _ = self.visit("", Err(ParseError::limit(0, message)));
    }

    fn visit(&mut self, text: &str, root: Result<Node<'_>, ParseError>) -> ControlFlow<()> {
        let lines_before = self.lines_before;
        self.documents += 1;
        (self.visitor)(StreamedDocument { root, duplicates: Vec::new(), text, lines_before })
    }
}

/// After faulty JSON, reading goes on at the next line that starts with `{` or `---`.
fn next_document_after_error(bytes: &[u8], error: &serde_json::Error) -> Option<usize> {
    let object_start = bytes.len() - bytes.trim_ascii_start().len();
    let search_from = line_start(bytes, error.line()).saturating_sub(1).max(object_start);
    let line_feeds = memchr::memchr_iter(b'\n', bytes.get(search_from..)?);
    let mut line_starts = line_feeds.map(|line_feed| search_from + line_feed + 1);
    line_starts.find(|&at| matches!(bytes.get(at..), Some([b'{', ..] | [b'-', b'-', b'-', ..])))
}

/// Gives the offset of a line. Lines count from 1.
fn line_start(text: &[u8], line: usize) -> usize {
    let line_feeds_before = memchr::memchr_iter(b'\n', text).take(line.saturating_sub(1));
    line_feeds_before.last().map_or(0, |line_feed| line_feed + 1)
}
