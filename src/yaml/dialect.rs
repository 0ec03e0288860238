//! What OLM's reader refuses although a YAML 1.2 parser takes it. OLM would skip such a file
//! without a word, so these are errors here too.

use std::ops::Range;

use granit_parser::{Event, ScalarStyle, Span, StructureStyle};

use super::node::{ParseError, syntax};

/// What YAML 1.1 counts as line breaks besides the usual two.
pub const OLD_LINE_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

/// Checks the characters and lines, and tells whether there is one of [`OLD_LINE_BREAKS`].
pub fn check_text(text: &str) -> Result<bool, ParseError> {
    let starts_line = |&at: &usize| at == 0 || text.as_bytes().get(at - 1) == Some(&b'\n');
    if let Some(at) = memchr::memmem::find_iter(text.as_bytes(), "---").find(starts_line) {
        let message = "Kubernetes takes a line that starts with `---` for a faulty separator";
        return Err(syntax(at, message));
    }
    let mut has_old_breaks = false;
    let (words, _) = text.as_bytes().as_chunks::<WORD>();
    let unusual = words.iter().enumerate().filter(|(_, word)| !is_plain_ascii(**word));
    let unusual = unusual.map(|(index, _)| index);
    for index in unusual.chain([words.len()]) {
        let start = text.floor_char_boundary(index * WORD);
        for (offset, character) in text.get(start..).unwrap_or_default().char_indices().take(WORD) {
            match character {
                _ if OLD_LINE_BREAKS.contains(&character) => has_old_breaks = true,
                '\t' | '\n' | '\r' | ' '..='~' | '\u{a0}'..='\u{fffd}' | '\u{10000}'.. => {}
                _ => return Err(forbidden(character, start + offset)),
            }
        }
    }
    Ok(has_old_breaks)
}

fn forbidden(character: char, at: usize) -> ParseError {
    syntax(at, format!("YAML forbids the character U+{:04X}", u32::from(character)))
}

const WORD: usize = 8;

/// Whether all eight bytes are printable ASCII or a line feed. Each sum sets a byte's top bit.
fn is_plain_ascii(bytes: [u8; WORD]) -> bool {
    let each = |byte: u8| u64::from_ne_bytes([byte; WORD]);
    let word = u64::from_ne_bytes(bytes);
    let from_delete_up = word | word.wrapping_add(each(1));
    let below_space = !word.wrapping_add(each(0x80 - b' '));
    let no_line_feed = (word ^ each(b'\n')).wrapping_add(each(0x7f));
    (from_delete_up | (below_space & no_line_feed)) & each(0x80) == 0
}

/// Go allows 99% of a small document to come from aliases, falling to 10% of a huge one.
pub fn has_too_many_aliases(aliased: usize, all: usize) -> bool {
    let growth = (all.saturating_sub(400_000) as f64 / 3_600_000.0).min(1.0);
    aliased > 100 && all > 1000 && aliased as f64 / all as f64 > 0.99 - 0.89 * growth
}

/// Looks at the text behind each event.
pub struct Dialect<'a> {
    text: &'a str,
    has_tabs: bool,
    flow_depth: usize,
    /// The column of each open block collection.
    indents: Vec<usize>,
    /// Where the last token ended and, after a plain scalar, the indent that it stood under.
    last: (usize, Option<usize>),
    /// Whether Go takes the text too, but for another value.
    pub differs: bool,
}

impl<'a> Dialect<'a> {
    pub fn of(text: &'a str) -> Self {
        let has_tabs = memchr::memchr(b'\t', text.as_bytes()).is_some();
        // Kubernetes ends the last line first, which a block scalar that keeps its breaks shows.
        let differs = text.ends_with([' ', '\t']);
        Self { text, has_tabs, flow_depth: 0, indents: Vec::new(), last: (0, None), differs }
    }

    pub fn check(&mut self, event: &Event<'_>, span: &Span) -> Result<(), ParseError> {
        let (start, end) = span.byte_range().map_or((0, 0), |range| (range.start, range.end));
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if text.is_empty() || start == end => {}
            Event::Scalar(text, style, ..) => self.scalar(text, *style, start..end)?,
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                if *style == StructureStyle::Block && self.flow_depth == 0 {
                    self.indents.push(span.start.col());
                } else {
                    self.pass_token(start, start + 1, false)?;
                    self.flow_depth += 1;
                }
            }
            Event::SequenceEnd | Event::MappingEnd if self.flow_depth > 0 => {
                self.pass_token(start, end.min(start + 1), false)?;
                self.flow_depth -= 1;
            }
            Event::SequenceEnd | Event::MappingEnd => drop(self.indents.pop()),
            Event::Alias(_) => self.pass_token(start, end, false)?,
            Event::StreamEnd => self.pass_token(self.text.len(), self.text.len(), false)?,
            Event::Anchor(_, name) if !name.bytes().all(is_name) => {
                let message = "OLM allows only letters, digits, `-` and `_` in an anchor's name";
                return Err(syntax(start, message));
            }
            _ => {}
        }
        Ok(())
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        at: Range<usize>,
    ) -> Result<(), ParseError> {
        let Range { start, end } = at;
        match style {
            ScalarStyle::DoubleQuoted => self.check_escapes(start, end)?,
            ScalarStyle::Literal | ScalarStyle::Folded
                if self.has_tabs && text.trim_start_matches('\n').starts_with('\t') =>
            {
                let header = self.slice(self.last.0, start).rsplit(['|', '>']).next();
                let indent = header.unwrap_or_default().trim_start_matches(['+', '-']);
                if !indent.starts_with(|c: char| c.is_ascii_digit()) {
                    let message = "OLM does not allow a tab at the start of a block of text";
                    return Err(syntax(start, message));
                }
            }
            ScalarStyle::Plain if self.flow_depth > 0 => {
                self.differs |= text.starts_with('?');
                if text.starts_with(':') || text.trim_start_matches('?').contains('?') {
                    let message = "inside brackets, OLM needs quotes around this value";
                    return Err(syntax(start, message));
                }
            }
            _ => {}
        }
        if self.flow_depth > 0 {
            let after = self.slice(end, self.text.len());
            self.differs |= style == ScalarStyle::Plain
                && [":,", ":]", ":}"].iter().any(|glued| after.starts_with(glued));
            let after = after.trim_start_matches([' ', '\t']);
            if after.starts_with(['\n', '\r'])
                && after.trim_start().starts_with(':')
                && !self.slice(self.last.0, start).contains('?')
            {
                return Err(syntax(start, "OLM needs a key and its `:` on one line"));
            }
        }
        self.pass_token(start, end, style == ScalarStyle::Plain)
    }

    fn check_escapes(&self, start: usize, end: usize) -> Result<(), ParseError> {
        let mut rest = self.slice(start, end);
        while let Some((_, escape)) = rest.split_once('\\') {
            let hex = escape.strip_prefix('u').and_then(|hex| hex.get(..4));
            let code = hex.and_then(|hex| u16::from_str_radix(hex, 16).ok());
            if escape.starts_with('/') || matches!(code, Some(0xd800..0xe000)) {
                let message = "OLM does not know this escape in YAML; write the character itself";
                return Err(syntax(end - escape.len() - 1, message));
            }
            rest = escape.strip_prefix('\\').unwrap_or(escape);
        }
        Ok(())
    }

    /// Outside brackets, Go takes no tab where a key could start, even on a line with nothing else.
    fn pass_token(&mut self, start: usize, end: usize, is_plain: bool) -> Result<(), ParseError> {
        let plain_indent = self.indents.last().copied().filter(|_| is_plain);
        let (mut at, mut tolerated_after) = std::mem::replace(&mut self.last, (end, plain_indent));
        if !self.has_tabs || self.flow_depth > 0 {
            return Ok(());
        }
        for line in self.slice(at, start).split_inclusive('\n') {
            let starts_line = at == 0 || self.text.as_bytes().get(at - 1) == Some(&b'\n');
            let lead = line.len() - line.trim_start_matches([' ', '-', '?']).len();
            let is_blank_so_far = line.trim_start_matches(' ').starts_with('\t');
            // A plain scalar swallows the white space under it, in search of its next line.
            let is_tolerated =
                is_blank_so_far && tolerated_after.is_some_and(|indent| lead > indent);
            if starts_line && line.as_bytes().get(lead) == Some(&b'\t') && !is_tolerated {
                return Err(syntax(at + lead, "OLM does not allow a tab here; use spaces"));
            }
            tolerated_after = tolerated_after.filter(|_| line.trim().is_empty());
            at += line.len();
        }
        Ok(())
    }

    fn slice(&self, start: usize, end: usize) -> &'a str {
        self.text.get(start..end).unwrap_or_default()
    }
}
