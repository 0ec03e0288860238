//! Reads a stream of YAML documents or JSON objects of any length, one at a time.

use std::io::{self, Read};
use std::ops::ControlFlow::{self, Break, Continue};

use memchr::memmem;

use super::budget::ParseBudget;
use super::excerpt;
use super::node::{Detail, Node, ParseError, syntax};
use super::parse::parse;
use super::reader::{MAX_VALUES, too_many_values};
use super::split::{Document, split};
use crate::text::{from_utf16, in_mib, is_utf16, line_breaks};

/// Of one document. The largest published bundle would take half of it, written out in base64.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// Several usual documents, so that few are cut by the end of a read.
const READ_BYTES: usize = 256 << 10;

/// One document. Under a key that is not wanted, its value may be missing.
pub struct Streamed<'a> {
    pub root: Result<Node<'a>, ParseError>,
    /// The keys that a map of YAML has twice, with their offsets.
    pub duplicates: Vec<(String, usize)>,
    pub text: &'a str,
    lines_before: usize,
}

impl Streamed<'_> {
    pub fn line_of(&self, offset: usize) -> usize {
        self.lines_before + line_breaks(self.text.get(..offset).unwrap_or(self.text)) + 1
    }
}

type Visit<'a> = &'a mut dyn FnMut(Streamed<'_>) -> ControlFlow<()>;

/// Shows `visit` each document that holds anything. It goes on after one that does not parse, and
/// stops after one that is too long.
pub fn stream(input: &mut dyn Read, wanted: fn(&str) -> bool, visit: Visit<'_>) -> io::Result<()> {
    let mut reader = Reader { wanted, visit, budget: ParseBudget::default(), lines_before: 0 };
    let mut window = Vec::new();
    let mut is_last = fill(&mut window, input, READ_BYTES)?;
    if is_utf16(&window) {
        if !fill(&mut window, input, MAX_DOCUMENT_BYTES)? {
            reader.too_long("a file in UTF-16");
            return Ok(());
        }
        (window, is_last) = (from_utf16(&window).map_or(window, String::into_bytes), true);
    }
    loop {
        let mut rest = window.as_slice();
        while !rest.is_empty() {
            match reader.next(rest, is_last) {
                Some((length, Continue(()))) => rest = rest.get(length..).unwrap_or_default(),
                Some((_, Break(()))) => return Ok(()),
                None => break,
            }
        }
        let left = rest.len();
        if is_last {
            return Ok(());
        } else if left >= MAX_DOCUMENT_BYTES {
            reader.too_long("a document");
            return Ok(());
        }
        window.drain(..window.len() - left);
        // Doubling keeps the time linear, though a long document is looked at again each time.
        is_last = fill(&mut window, input, left.max(READ_BYTES).min(MAX_DOCUMENT_BYTES - left))?;
    }
}

/// Whether the input has ended.
fn fill(window: &mut Vec<u8>, input: &mut dyn Read, more: usize) -> io::Result<bool> {
    window.reserve_exact(more);
    Ok(input.take(more as u64).read_to_end(window)? < more)
}

struct Reader<'a> {
    wanted: fn(&str) -> bool,
    visit: Visit<'a>,
    budget: ParseBudget,
    lines_before: usize,
}

impl Reader<'_> {
    /// Takes the first document and gives its length, unless it may go on past `rest`.
    fn next(&mut self, rest: &[u8], is_last: bool) -> Option<(usize, ControlFlow<()>)> {
        let content = rest.trim_ascii_start();
        // Files that were concatenated each bring their own byte order mark.
        if let Some(after) = content.strip_prefix("\u{feff}".as_bytes()) {
            self.lines_before += line_breaks(rest.get(..rest.len() - content.len())?);
            return Some((rest.len() - after.len(), Continue(())));
        }
        let json = content.starts_with(b"{").then(|| excerpt::first(rest, self.wanted));
        let length = match &json {
            Some(Ok((_, length))) => Some(*length),
            Some(Err(error)) if error.is_eof() => None,
            // After a fault, the next object that starts a line gets its chance.
            Some(Err(error)) => {
                let from = line_start(rest, error.line()).saturating_sub(1);
                let from = from.max(rest.len() - content.len());
                let starts_one = |at: &usize| {
                    matches!(rest.get(at + 1..), Some([b'{', ..] | [b'-', b'-', b'-', ..]))
                };
                let breaks = memchr::memchr_iter(b'\n', rest.get(from..)?);
                breaks.map(|at| from + at).find(starts_one).map(|at| at + 1)
            }
            None => memmem::find(rest, b"\n---").map(|at| at + 1),
        };
        let bytes = rest.get(..length.or(is_last.then_some(rest.len()))?)?;
        let flow = match (str::from_utf8(bytes), json) {
            (Ok(text), Some(Ok((root, _)))) => self.show(text, 0, Ok(root), Vec::new()),
            (Ok(text), Some(Err(error))) => self.faulty_json(text, &error),
            (Ok(text), None) => self.yaml(text),
            (Err(_), _) => {
                let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                self.show(text, 0, Err(syntax(text.len(), "it is not UTF-8 text")), Vec::new())
            }
        };
        self.lines_before += line_breaks(bytes);
        Some((bytes.len(), flow))
    }

    fn yaml(&mut self, text: &str) -> ControlFlow<()> {
        // Only JSON objects, or lines that end in a lone carriage return, make for several here.
        let (documents, _) = split(text, MAX_VALUES);
        if documents.len() > MAX_VALUES {
            return self.show("", 0, Err(too_many_values(0)), Vec::new());
        }
        documents.iter().try_for_each(|document| {
            let (root, duplicates) =
                match parse(document, Detail::Wanted(self.wanted), &self.budget) {
                    Ok(parsed) if parsed.root.is_null() => return Continue(()),
                    Ok(parsed) => (Ok(parsed.root), parsed.duplicates),
                    Err(fault) => (Err(fault), Vec::new()),
                };
            self.show(document.text, document.lines_before, root, duplicates)
        })
    }

    /// What is not JSON may be YAML in its flow style. If it is neither, JSON was meant.
    fn faulty_json(&mut self, text: &str, error: &serde_json::Error) -> ControlFlow<()> {
        let at = line_start(text.as_bytes(), error.line());
        let document = Document { text, offset: 0, lines_before: 0, is_json: false };
        let root = match error.is_data() {
            true => Err(too_many_values(at)),
            false => {
                parse(&document, Detail::Whole, &self.budget).map(|it| it.root).map_err(|_| {
                    let message = error.to_string();
                    syntax(at, message.split(" at line ").next().unwrap_or_default())
                })
            }
        };
        self.show(text, 0, root, Vec::new())
    }

    fn too_long(&mut self, what: &str) {
        let message = format!("{what} is past the limit of {}", in_mib(MAX_DOCUMENT_BYTES));
        let _ = self.show("", 0, Err(ParseError::Limit { at: 0, message }), Vec::new());
    }

    fn show(
        &mut self,
        text: &str,
        lines: usize,
        root: Result<Node<'_>, ParseError>,
        duplicates: Vec<(String, usize)>,
    ) -> ControlFlow<()> {
        (self.visit)(Streamed { root, duplicates, text, lines_before: self.lines_before + lines })
    }
}

/// Lines count from 1.
fn line_start(text: &[u8], line: usize) -> usize {
    let before = memchr::memchr_iter(b'\n', text).take(line.saturating_sub(1));
    before.last().map_or(0, |at| at + 1)
}
