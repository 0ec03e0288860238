//! Finds the documents in a file.
//!
//! Kubernetes cuts a file at each line that starts with `---` before any YAML parser sees it, so
//! the cuts here are by lines too.

use serde::de::IgnoredAny;

use crate::text::line_breaks;

const BOM: char = '\u{feff}';
/// How far OLM looks for a `{` before it settles for YAML.
const JSON_SNIFF_BYTES: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    /// Without the markers around it.
    pub text: &'a str,
    /// The offset of `text` in the file.
    pub offset: usize,
    /// How many lines of the file come before `text`.
    pub lines_before: usize,
    /// Whether OLM reads it with its JSON parser, whose rules are not YAML's.
    pub is_json: bool,
}

/// Why OLM's reader would not reach the first document of a file as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// A blank line or a comment stands before the first `---`.
    EmptyDocument,
    /// `%YAML` or `%TAG`.
    Directive,
    /// Content shares a line with a `---`.
    CrowdedMarker,
}

/// With its offset in the file.
pub type Obstacle = (Opening, usize);

/// The documents that hold anything, and the first obstacle.
pub type Split<'a> = (Vec<Document<'a>>, Option<Obstacle>);

/// It stops one document past `most`, so that the caller can tell.
pub fn split(file: &str, most: usize) -> Split<'_> {
    let mut splitter =
        Splitter { file, most, documents: Vec::new(), obstacle: None, counted: (0, 0) };
    let first_line = if file.starts_with(BOM) { BOM.len_utf8() } else { 0 };
    let mut start = first_line;
    for at in line_starts(file, first_line) {
        let Some(marker) = file.get(at..).and_then(Marker::parse) else { continue };
        if splitter.documents.len() > most {
            break;
        }
        if at > first_line || !marker.opens {
            splitter.add(start, at);
        }
        if marker.is_crowded {
            splitter.obstacle.get_or_insert((Opening::CrowdedMarker, at));
        }
        start = at + marker.length;
    }
    splitter.add(start, file.len());
    (splitter.documents, splitter.obstacle)
}

/// The starts of the lines that might be markers. A lone carriage return ends a line in YAML.
fn line_starts(file: &str, first_line: usize) -> impl Iterator<Item = usize> {
    let bytes = file.as_bytes();
    let starts_line = move |&at: &usize| {
        at == first_line || matches!(bytes.get(at.wrapping_sub(1)), Some(b'\n' | b'\r'))
    };
    let [mut opening, mut closing] = ["---", "..."]
        .map(|marker| memchr::memmem::find_iter(bytes, marker).filter(starts_line).peekable());
    std::iter::from_fn(move || {
        let next_opening = opening.peek().copied().unwrap_or(usize::MAX);
        closing.next_if(|&at| at < next_opening).or_else(|| opening.next())
    })
}

struct Marker {
    /// `---` and not `...`.
    opens: bool,
    /// To where the next document's text starts.
    length: usize,
    is_crowded: bool,
}

impl Marker {
    fn parse(rest: &str) -> Option<Self> {
        let opens = rest.starts_with("---");
        let after = rest.strip_prefix("---").or_else(|| rest.strip_prefix("..."))?;
        let glued_comment = opens && after.starts_with('#');
        if !(after.is_empty() || after.starts_with([' ', '\t', '\r', '\n']) || glued_comment) {
            return None;
        }
        let mut next = after.trim_start_matches([' ', '\t']);
        if next.starts_with('#') {
            next = next.trim_start_matches(|c| c != '\n' && c != '\r');
        }
        let next_line = next.strip_prefix("\r\n").or_else(|| next.strip_prefix('\n'));
        let is_crowded = glued_comment || (opens && next_line.is_none() && !next.is_empty());
        let next = next_line.or_else(|| next.strip_prefix('\r')).unwrap_or(next);
        Some(Self { opens, length: rest.len() - next.len(), is_crowded })
    }
}

struct Splitter<'a> {
    file: &'a str,
    most: usize,
    documents: Vec<Document<'a>>,
    obstacle: Option<Obstacle>,
    /// An offset and the number of lines before it, so that each line is counted once.
    counted: (usize, usize),
}

impl<'a> Splitter<'a> {
    /// Adds what lies between two markers: nothing, YAML, or any number of JSON objects.
    fn add(&mut self, start: usize, end: usize) {
        let mut rest = self.file.get(start..end).unwrap_or_default();
        if !self.documents.is_empty() {
            // Files that were concatenated each bring their own byte order mark.
            rest = rest.trim_start_matches(BOM);
        }
        while self.documents.len() <= self.most {
            let offset = end - rest.len();
            if is_blank(rest) {
                if self.documents.is_empty() && end < self.file.len() {
                    let has_directive = rest.lines().any(is_directive);
                    let opening =
                        if has_directive { Opening::Directive } else { Opening::EmptyDocument };
                    self.obstacle.get_or_insert((opening, offset));
                }
                return;
            }
            let json = json_prefix(rest);
            let (text, after) = json.unwrap_or((rest, ""));
            self.push(text, offset, json.is_some());
            rest = after.trim_start_matches(['\r', '\n']);
        }
    }

    fn push(&mut self, text: &'a str, offset: usize, is_json: bool) {
        let skipped = self.file.get(self.counted.0..offset).unwrap_or_default();
        let lines_before = self.counted.1 + line_breaks(skipped);
        self.counted = (offset, lines_before);
        // Behind a marker or a byte order mark, a file's first object goes to the YAML parser.
        let is_sniffed = text.bytes().take(JSON_SNIFF_BYTES).any(|byte| byte == b'{');
        let is_json = is_json && is_sniffed && (offset == 0 || !self.documents.is_empty());
        self.documents.push(Document { text, offset, lines_before, is_json });
    }
}

fn is_blank(text: &str) -> bool {
    // This spares each of many objects on one line a search for the end of that line.
    !text.trim_start().starts_with('{')
        && text.split(['\n', '\r']).all(|line| {
            let content = line.trim_start_matches([' ', '\t']);
            content.is_empty() || content.starts_with('#') || is_directive(line)
        })
}

pub(super) fn is_directive(line: &str) -> bool {
    line.starts_with("%YAML ") || line.starts_with("%TAG ")
}

fn json_prefix(text: &str) -> Option<(&str, &str)> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset())
}

pub fn first_document(file: &str) -> Option<Document<'_>> {
    split(file, 0).0.first().copied()
}
