//! The lines and scalars of generated YAML, for the fast reader.
//!
//! Here `None` always means that the full parser must read the document. It never means that the
//! text is faulty.

use std::borrow::Cow;

use super::scalar::ScalarType;

/// A line that is not blank. A line with no content stands for the end of the text.
#[derive(Clone, Copy, Default)]
pub struct Line<'a> {
    pub indent: usize,
    pub content: &'a str,
    /// The number of line feeds since the previous line with content.
    breaks: usize,
    /// Whether a blank line before this line has spaces, which a block scalar might keep.
    follows_spaces: bool,
}

/// How much of a scalar's text is wanted. All of the text is checked either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    /// The first piece, which needs no copy.
    Start,
    All,
}

pub struct Lines<'a> {
    /// The next line to be read.
    pub next: Line<'a>,
    /// The size in JSON of all the text that [`Keep::Start`] has left out.
    pub abridged_bytes: usize,
    /// The text after the content of `next`.
    rest: &'a str,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lines = Self { next: Line::default(), abridged_bytes: 0, rest: text };
        lines.advance();
        lines
    }

    /// Moves on to the next line that is not blank.
    pub fn advance(&mut self) {
        let bytes = self.rest.as_bytes();
        let mut line = Line::default();
        let mut start = 0;
        loop {
            line.indent = leading_spaces(bytes.get(start..).unwrap_or_default());
            start += line.indent;
            if bytes.get(start) != Some(&b'\n') {
                break;
            }
            start += 1;
            line.breaks += 1;
            line.follows_spaces |= line.indent > 0;
        }
        let rest = self.rest.get(start..).unwrap_or_default();
        let length = memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len());
        let (content, rest) = rest.split_at_checked(length).unwrap_or_default();
        if content.is_empty() {
            line.follows_spaces |= line.indent > 0;
            line.indent = 0;
        }
        self.next = Line { content, ..line };
        self.rest = rest;
    }

    /// Takes the next line if it is indented more than `indent`.
    fn take_deeper(&mut self, indent: usize) -> Option<Line<'a>> {
        let line = self.next;
        if line.indent <= indent {
            return None;
        }
        self.advance();
        Some(line)
    }

    /// Reads a scalar. `start` is its text on the line that was just taken, and `indent` is the
    /// column of the list or map that holds it.
    pub fn scalar(
        &mut self,
        start: &'a str,
        indent: usize,
        keep: Keep,
    ) -> Option<(ScalarType, Cow<'a, str>)> {
        let mut builder = ScalarBuilder { text: Cow::Borrowed(""), keep, abridged_bytes: 0 };
        let mut scalar_type = ScalarType::Text;
        match start.as_bytes() {
            [style @ (b'|' | b'>'), chomping @ ..] => {
                self.block(*style, chomping, indent, &mut builder)?;
            }
            [quote @ (b'"' | b'\''), ..] => {
                // An escape can stand for any character, so the size of the rest is not known.
                if keep == Keep::Start {
                    builder.keep = Keep::All;
                }
                self.quoted(start.get(1..)?, *quote, indent, &mut builder)?;
            }
            [b'-', b' ', ..] | [b'-'] => return None,
            [first, ..] if first.is_ascii_alphanumeric() || b"/._^$(<=+~-\\".contains(first) => {
                // An infinity or a NaN is a finding wherever it stands, so its text is needed.
                if matches!(first, b'.' | b'+' | b'-') {
                    builder.keep = Keep::All;
                }
                self.plain(start, indent, &mut builder)?;
                if builder.abridged_bytes == 0 {
                    scalar_type = ScalarType::of_plain(&builder.text);
                }
            }
            _ => return None,
        }
        self.abridged_bytes += builder.abridged_bytes;
        if matches!(scalar_type, ScalarType::Float(float) if !float.is_finite()) {
            return None;
        }
        Some((scalar_type, builder.text))
    }

    fn plain(
        &mut self,
        mut line: &'a str,
        indent: usize,
        builder: &mut ScalarBuilder<'a>,
    ) -> Option<()> {
        while is_all_plain(line) {
            builder.push(line.trim_ascii_end());
            let Some(next) = self.take_deeper(indent) else { return Some(()) };
            builder.fold(next.breaks);
            line = next.content;
        }
        None
    }

    /// `line` starts after the opening quote.
    fn quoted(
        &mut self,
        mut line: &'a str,
        quote: u8,
        indent: usize,
        builder: &mut ScalarBuilder<'a>,
    ) -> Option<()> {
        let escape = if quote == b'"' { b'\\' } else { quote };
        loop {
            let at = memchr::memchr2(quote, escape, line.as_bytes()).unwrap_or(line.len());
            let (before, after) = line.split_at_checked(at)?;
            builder.push(if after.is_empty() { before.trim_ascii_end() } else { before });
            match after.as_bytes() {
                [last] if *last == quote => return Some(()),
                // The scalar goes on in the next line.
                [] => {
                    let next = self.take_deeper(indent)?;
                    builder.fold(next.breaks);
                    line = next.content;
                }
                // A backslash at the end of a line joins the lines with no space.
                [b'\\'] => {
                    let next = self.take_deeper(indent)?;
                    builder.repeat('\n', next.breaks.saturating_sub(1));
                    line = next.content;
                }
                _ => {
                    let (character, rest) = unescape(after)?;
                    builder.repeat(character, 1);
                    line = rest;
                }
            }
        }
    }

    /// `style` is `|` or `>`, and `chomping` is the rest of the header.
    fn block(
        &mut self,
        style: u8,
        chomping: &[u8],
        indent: usize,
        builder: &mut ScalarBuilder<'a>,
    ) -> Option<()> {
        // The first line sets the margin, unless blank lines come before it.
        let mut line = self.take_deeper(indent).filter(|line| line.breaks == 1)?;
        let margin = line.indent;
        let is_kept = builder.keep != Keep::Nothing;
        builder.push(line.content);
        loop {
            if is_kept && self.next.follows_spaces {
                return None;
            }
            let Some(next) = self.take_deeper(margin - 1) else { break };
            if style == b'>' && line.indent == margin && next.indent == margin {
                builder.fold(next.breaks);
            } else {
                builder.repeat('\n', next.breaks);
            }
            builder.repeat(' ', next.indent - margin);
            builder.push(next.content);
            line = next;
        }
        let lacks_final_break = self.next.breaks == 0;
        if is_kept && lacks_final_break {
            return None;
        }
        let final_breaks = match chomping {
            b"-" => 0,
            b"" => 1,
            b"+" => self.next.breaks,
            _ => return None,
        };
        builder.repeat('\n', final_breaks);
        Some(())
    }
}

/// Collects a scalar's text, which is copied only if it has several pieces.
struct ScalarBuilder<'a> {
    text: Cow<'a, str>,
    keep: Keep,
    abridged_bytes: usize,
}

impl<'a> ScalarBuilder<'a> {
    fn push(&mut self, piece: &'a str) {
        match self.keep {
            Keep::Nothing => {}
            Keep::Start if !self.text.is_empty() => {
                let escapes = memchr::memchr2_iter(b'"', b'\\', piece.as_bytes()).count();
                self.abridged_bytes += piece.len() + escapes;
            }
            Keep::Start | Keep::All => self.text += piece,
        }
    }

    fn repeat(&mut self, character: char, times: usize) {
        match self.keep {
            Keep::All if times > 0 => {
                self.text.to_mut().extend(std::iter::repeat_n(character, times));
            }
            Keep::Start => {
                let bytes_in_json = if character == '\n' { 2 } else { 1 };
                self.abridged_bytes += times * bytes_in_json;
            }
            Keep::All | Keep::Nothing => {}
        }
    }

    /// A single line break becomes a space. Of several line breaks, the first is dropped.
    fn fold(&mut self, breaks: usize) {
        if breaks > 1 {
            self.repeat('\n', breaks - 1);
        } else {
            self.repeat(' ', 1);
        }
    }
}

/// Half of a CRD's bytes are indentation, so the spaces are counted eight at a time.
fn leading_spaces(bytes: &[u8]) -> usize {
    const EIGHT_SPACES: u64 = u64::from_le_bytes([b' '; 8]);
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let difference = u64::from_le_bytes(*word) ^ EIGHT_SPACES;
        if difference != 0 {
            return index * 8 + difference.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| **byte == b' ').count()
}

/// Whether no `:` in the line ends a key, and no `#` starts a comment.
fn is_all_plain(line: &str) -> bool {
    let bytes = line.as_bytes();
    memchr::memchr2_iter(b':', b'#', bytes).all(|at| {
        if bytes.get(at) == Some(&b':') {
            bytes.get(at + 1).is_some_and(|next| *next != b' ')
        } else {
            at > 0 && bytes.get(at - 1) != Some(&b' ')
        }
    })
}

/// `text` starts with an escape. Gives the character that it stands for, and the rest of the text.
fn unescape(text: &str) -> Option<(char, &str)> {
    let (escape, rest) = text.split_at_checked(2)?;
    let digits = match escape.as_bytes() {
        b"''" => return Some(('\'', rest)),
        b"\\n" => return Some(('\n', rest)),
        b"\\r" => return Some(('\r', rest)),
        b"\\t" => return Some(('\t', rest)),
        [b'\\', same @ (b'"' | b'\\' | b' ')] => return Some((char::from(*same), rest)),
        b"\\x" => 2,
        b"\\u" => 4,
        b"\\U" => 8,
        _ => return None,
    };
    let (hex, rest) = rest.split_at_checked(digits)?;
    // Rust would take a sign here, and YAML does not.
    if hex.starts_with('+') {
        return None;
    }
    let code = u32::from_str_radix(hex, 16).ok()?;
    Some((char::from_u32(code)?, rest))
}
