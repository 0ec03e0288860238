//! Refuses what OLM's reader refuses although a YAML 1.2 parser takes it.
//!
//! OLM would silently skip such a file, so these are errors here too.

use std::ops::Range;

use granit_parser::{Event, ScalarStyle, Span, StructureStyle};
use memchr::memmem;

use super::error::ParseError;

/// YAML 1.1 counts these as line breaks, besides the usual two.
pub const OLD_LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];
/// The number of bytes that are checked at once.
const WORD_BYTES: usize = 8;

/// Checks the characters and lines of a document. Returns whether it has any of
/// [`OLD_LINE_BREAKS`].
pub fn check_text(text: &str) -> Result<bool, ParseError> {
    if let Some(at) = memmem::find_iter(text.as_bytes(), "---").find(|at| starts_line(text, *at)) {
        let message = "Kubernetes takes a line that starts with `---` for a faulty separator";
        return Err(ParseError::syntax(at, message));
    }
    let mut has_old_line_breaks = false;
    let (words, _) = text.as_bytes().as_chunks::<WORD_BYTES>();
    for (index, word) in words.iter().enumerate() {
        if !is_plain_ascii(*word) {
            has_old_line_breaks |= check_word(text, index * WORD_BYTES)?;
        }
    }
    // The bytes after the last whole word remain.
    has_old_line_breaks |= check_word(text, words.len() * WORD_BYTES)?;
    Ok(has_old_line_breaks)
}

fn starts_line(text: &str, at: usize) -> bool {
    at == 0 || text.as_bytes().get(at - 1) == Some(&b'\n')
}

/// Checks each character of the word at `offset`. Returns whether it met an old line break.
fn check_word(text: &str, offset: usize) -> Result<bool, ParseError> {
    let start = text.floor_char_boundary(offset);
    let rest = text.get(start..).unwrap_or_default();
    let mut has_old_line_breaks = false;
    for (at, character) in rest.char_indices().take(WORD_BYTES) {
        if OLD_LINE_BREAKS.contains(&character) {
            has_old_line_breaks = true;
        } else if !is_allowed(character) {
            let message = format!("YAML forbids the character U+{:04X}", u32::from(character));
            return Err(ParseError::syntax(start + at, message));
        }
    }
    Ok(has_old_line_breaks)
}

fn is_allowed(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='~' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

/// Whether all eight bytes are printable ASCII or line feeds.
///
/// Every byte of a bundle passes through here, so the bytes are tested together as one number. Each
/// sum leaves its answer for a byte in that byte's top bit.
fn is_plain_ascii(bytes: [u8; WORD_BYTES]) -> bool {
    let repeated = |byte: u8| u64::from_ne_bytes([byte; WORD_BYTES]);
    let word = u64::from_ne_bytes(bytes);
    let is_above_tilde = word | word.wrapping_add(repeated(1));
    let is_below_space = !word.wrapping_add(repeated(0x80 - b' '));
    let is_no_line_feed = (word ^ repeated(b'\n')).wrapping_add(repeated(0x7f));
    (is_above_tilde | (is_below_space & is_no_line_feed)) & repeated(0x80) == 0
}

/// Go allows 99% of a small document's values to come from aliases, falling to 10% of a huge one's.
pub fn has_too_many_aliases(aliased_values: usize, all_values: usize) -> bool {
    if aliased_values <= 100 || all_values <= 1000 {
        return false;
    }
    let hugeness = (all_values.saturating_sub(400_000) as f64 / 3_600_000.0).min(1.0);
    let allowed_share = 0.99 - 0.89 * hugeness;
    aliased_values as f64 / all_values as f64 > allowed_share
}

/// Checks the text behind each of the parser's events.
pub struct DialectChecker<'a> {
    text: &'a str,
    has_tabs: bool,
    /// How many brackets are open.
    flow_depth: usize,
    /// The column of each open list or map in block style.
    indents: Vec<usize>,
    last_token_end: usize,
    /// If the last token was a plain scalar, the column of the list or map that holds it.
    last_plain_indent: Option<usize>,
    /// Whether Go takes the text too, but may read another value from it.
    pub go_may_differ: bool,
}

impl<'a> DialectChecker<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            has_tabs: memchr::memchr(b'\t', text.as_bytes()).is_some(),
            flow_depth: 0,
            indents: Vec::new(),
            last_token_end: 0,
            last_plain_indent: None,
            // Kubernetes adds a line break to the last line, which changes a block scalar that
            // keeps its trailing breaks.
            go_may_differ: text.ends_with([' ', '\t']),
        }
    }

    pub fn check(&mut self, event: &Event<'_>, span: &Span) -> Result<(), ParseError> {
        let Range { start, end } = span.byte_range().unwrap_or(0..0);
        match event {
            // A value that is left out has no text to check.
            Event::Scalar(text, ScalarStyle::Plain, ..) if text.is_empty() || start == end => {}
            Event::Scalar(text, style, ..) => self.check_scalar(text, *style, start..end)?,
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                if *style == StructureStyle::Block && self.flow_depth == 0 {
                    self.indents.push(span.start.col());
                } else {
                    self.pass_token(start..start + 1)?;
                    self.flow_depth += 1;
                }
            }
            Event::SequenceEnd | Event::MappingEnd => {
                if self.flow_depth == 0 {
                    self.indents.pop();
                } else {
                    self.pass_token(start..end.min(start + 1))?;
                    self.flow_depth -= 1;
                }
            }
            Event::Alias(_) => self.pass_token(start..end)?,
            Event::StreamEnd => self.pass_token(self.text.len()..self.text.len())?,
            Event::Anchor(_, name) if !is_anchor_name(name) => {
                let message = "OLM allows only letters, digits, `-` and `_` in an anchor's name";
                return Err(ParseError::syntax(start, message));
            }
            _ => {}
        }
        Ok(())
    }

    fn check_scalar(
        &mut self,
        value: &str,
        style: ScalarStyle,
        token: Range<usize>,
    ) -> Result<(), ParseError> {
        match style {
            ScalarStyle::DoubleQuoted => self.check_escapes(&token)?,
            ScalarStyle::Literal | ScalarStyle::Folded => self.check_block(value, &token)?,
            ScalarStyle::Plain if self.flow_depth > 0 => self.check_plain_in_flow(value, &token)?,
            _ => {}
        }
        if self.flow_depth > 0 {
            self.check_colon_is_on_same_line(&token)?;
        }
        self.pass_token(token)?;
        if style == ScalarStyle::Plain {
            self.last_plain_indent = self.indents.last().copied();
        }
        Ok(())
    }

    fn check_escapes(&self, token: &Range<usize>) -> Result<(), ParseError> {
        let mut rest = self.slice(token.clone());
        while let Some((_, escape)) = rest.split_once('\\') {
            if escape.starts_with('/') || is_surrogate_escape(escape) {
                let message = "OLM does not know this escape in YAML; write the character itself";
                return Err(ParseError::syntax(token.end - escape.len() - 1, message));
            }
            rest = escape.strip_prefix('\\').unwrap_or(escape);
        }
        Ok(())
    }

    /// A block scalar may start with a tab only if its header gives the indentation, as in `|2`.
    fn check_block(&self, value: &str, token: &Range<usize>) -> Result<(), ParseError> {
        if !self.has_tabs || !value.trim_start_matches('\n').starts_with('\t') {
            return Ok(());
        }
        let before = self.slice(self.last_token_end..token.start);
        let header = before.rsplit(['|', '>']).next().unwrap_or_default();
        let indentation = header.trim_start_matches(['+', '-']);
        if indentation.starts_with(|character: char| character.is_ascii_digit()) {
            return Ok(());
        }
        let message = "OLM does not allow a tab at the start of a block of text";
        Err(ParseError::syntax(token.start, message))
    }

    fn check_plain_in_flow(&mut self, value: &str, token: &Range<usize>) -> Result<(), ParseError> {
        if value.starts_with(':') || value.trim_start_matches('?').contains('?') {
            let message = "inside brackets, OLM needs quotes around this value";
            return Err(ParseError::syntax(token.start, message));
        }
        let after = self.slice(token.end..self.text.len());
        let has_glued_colon = [":,", ":]", ":}"].iter().any(|glued| after.starts_with(glued));
        if value.starts_with('?') || has_glued_colon {
            self.go_may_differ = true;
        }
        Ok(())
    }

    fn check_colon_is_on_same_line(&self, token: &Range<usize>) -> Result<(), ParseError> {
        let after = self.slice(token.end..self.text.len()).trim_start_matches([' ', '\t']);
        let has_colon_on_later_line =
            after.starts_with(['\n', '\r']) && after.trim_start().starts_with(':');
        // A key that follows a `?` may end its line.
        if has_colon_on_later_line && !self.slice(self.last_token_end..token.start).contains('?') {
            return Err(ParseError::syntax(token.start, "OLM needs a key and its `:` on one line"));
        }
        Ok(())
    }

    /// Checks the white space before `token`, and makes it the last token.
    fn pass_token(&mut self, token: Range<usize>) -> Result<(), ParseError> {
        if self.has_tabs && self.flow_depth == 0 {
            self.check_tabs_before(token.start)?;
        }
        self.last_token_end = token.end;
        self.last_plain_indent = None;
        Ok(())
    }

    /// Outside brackets, Go takes no tab where a key could start, even on a line with nothing else.
    fn check_tabs_before(&self, token_start: usize) -> Result<(), ParseError> {
        let mut at = self.last_token_end;
        let mut plain_indent = self.last_plain_indent;
        for line in self.slice(at..token_start).split_inclusive('\n') {
            let column = line.len() - line.trim_start_matches([' ', '-', '?']).len();
            let has_tab = starts_line(self.text, at) && line.as_bytes().get(column) == Some(&b'\t');
            // A plain scalar swallows the white space under it, in search of its next line.
            let is_swallowed = line.trim_start_matches(' ').starts_with('\t')
                && plain_indent.is_some_and(|indent| column > indent);
            if has_tab && !is_swallowed {
                let message = "OLM does not allow a tab here; use spaces";
                return Err(ParseError::syntax(at + column, message));
            }
            if !line.trim().is_empty() {
                plain_indent = None;
            }
            at += line.len();
        }
        Ok(())
    }

    fn slice(&self, range: Range<usize>) -> &'a str {
        self.text.get(range).unwrap_or_default()
    }
}

fn is_anchor_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// `escape` is the text after a backslash.
fn is_surrogate_escape(escape: &str) -> bool {
    let Some(hex) = escape.strip_prefix('u').and_then(|rest| rest.get(..4)) else { return false };
    matches!(u16::from_str_radix(hex, 16), Ok(0xd800..0xe000))
}
