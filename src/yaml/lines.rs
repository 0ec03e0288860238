//! The lines of generated YAML, and the scalars that they spell. `None` always means "ask the
//! parser", and never that the text is faulty.

use std::borrow::Cow;

use super::scalar::ScalarType;

/// A line that is not blank or, with no content, the end of the text.
#[derive(Clone, Copy, Default)]
pub struct Line<'a> {
    pub indent: usize,
    pub content: &'a str,
    /// The line feeds since the content before it.
    breaks: usize,
    /// Whether one of the blank lines before it has spaces, which a block scalar might keep.
    follows_spaces: bool,
}

/// How much of a scalar's text is wanted. All of it is checked either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    /// As much as needs no copy.
    Start,
    All,
}

pub struct Lines<'a> {
    pub next: Line<'a>,
    /// The JSON's worth of all that [`Keep::Start`] has left out.
    pub abridged_bytes: usize,
    /// From the end of the next line's content.
    rest: &'a str,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut lines = Self { next: Line::default(), abridged_bytes: 0, rest: text };
        lines.advance();
        lines
    }

    pub fn advance(&mut self) {
        let bytes = self.rest.as_bytes();
        let (mut start, mut breaks, mut follows_spaces) = (0, 0, false);
        loop {
            let indent = spaces(bytes.get(start..).unwrap_or_default());
            start += indent;
            if bytes.get(start) == Some(&b'\n') {
                (start, breaks) = (start + 1, breaks + 1);
                follows_spaces |= indent > 0;
                continue;
            }
            let rest = self.rest.get(start..).unwrap_or_default();
            let length = memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len());
            let (content, rest) = rest.split_at_checked(length).unwrap_or_default();
            follows_spaces |= content.is_empty() && indent > 0;
            let indent = if content.is_empty() { 0 } else { indent };
            (self.next, self.rest) = (Line { indent, content, breaks, follows_spaces }, rest);
            return;
        }
    }

    /// Takes the next line, if it lies deeper than `indent`.
    fn take_deeper(&mut self, indent: usize) -> Option<Line<'a>> {
        let line = Some(self.next).filter(|line| line.indent > indent)?;
        self.advance();
        Some(line)
    }

    /// The scalar that starts as `first` on the line before the next, in a collection at `indent`.
    pub fn scalar(
        &mut self,
        first: &'a str,
        indent: usize,
        keep: Keep,
    ) -> Option<(ScalarType, Cow<'a, str>)> {
        let mut text = Text { so_far: Cow::Borrowed(""), keep, abridged_bytes: 0 };
        let mut meaning = ScalarType::Text;
        match first.as_bytes() {
            [style @ (b'|' | b'>'), chomping @ ..] => {
                self.block(*style == b'>', chomping, indent, &mut text)?;
            }
            [quote @ (b'"' | b'\''), ..] => {
                // An escape can stand for any character.
                if keep == Keep::Start {
                    text.keep = Keep::All;
                }
                self.quoted(first.get(1..)?, *quote, indent, &mut text)?
            }
            [b'-', b' ', ..] | [b'-'] => return None,
            [start, ..] if start.is_ascii_alphanumeric() || b"/._^$(<=+~-\\".contains(start) => {
                // An infinity or a NaN is a finding, wherever it stands.
                if matches!(start, b'.' | b'+' | b'-') {
                    text.keep = Keep::All;
                }
                self.plain(first, indent, &mut text)?;
                if text.abridged_bytes == 0 {
                    meaning = ScalarType::of_plain(&text.so_far);
                }
            }
            _ => return None,
        }
        self.abridged_bytes += text.abridged_bytes;
        let is_finite = !matches!(meaning, ScalarType::Float(it) if !it.is_finite());
        is_finite.then_some((meaning, text.so_far))
    }

    fn plain(&mut self, mut line: &'a str, indent: usize, text: &mut Text<'a>) -> Option<()> {
        while is_all_plain(line) {
            text.push(line.trim_ascii_end());
            let Some(next) = self.take_deeper(indent) else { return Some(()) };
            text.fold(next.breaks);
            line = next.content;
        }
        None
    }

    fn quoted(
        &mut self,
        mut line: &'a str,
        quote: u8,
        indent: usize,
        text: &mut Text<'a>,
    ) -> Option<()> {
        let escape = if quote == b'"' { b'\\' } else { quote };
        loop {
            let at = memchr::memchr2(quote, escape, line.as_bytes()).unwrap_or(line.len());
            let (before, after) = line.split_at_checked(at)?;
            text.push(if after.is_empty() { before.trim_ascii_end() } else { before });
            line = match after.as_bytes() {
                [last] if *last == quote => return Some(()),
                [] | [b'\\'] => {
                    let next = self.take_deeper(indent)?;
                    match after {
                        "" => text.fold(next.breaks),
                        _ => text.repeat('\n', next.breaks.saturating_sub(1)),
                    }
                    next.content
                }
                _ => {
                    let (character, rest) = unescape(after)?;
                    text.repeat(character, 1);
                    rest
                }
            };
        }
    }

    fn block(
        &mut self,
        folds: bool,
        chomping: &[u8],
        indent: usize,
        text: &mut Text<'a>,
    ) -> Option<()> {
        // Its first line sets the margin, unless blank lines come first.
        let mut line = self.take_deeper(indent).filter(|line| line.breaks == 1)?;
        let (margin, is_kept) = (line.indent, text.keep != Keep::Nothing);
        text.push(line.content);
        while !(self.next.follows_spaces && is_kept)
            && let Some(next) = self.take_deeper(margin - 1)
        {
            match folds && line.indent == margin && next.indent == margin {
                true => text.fold(next.breaks),
                false => text.repeat('\n', next.breaks),
            }
            text.repeat(' ', next.indent - margin);
            text.push(next.content);
            line = next;
        }
        let last_breaks = match chomping {
            _ if is_kept && (self.next.follows_spaces || self.next.breaks == 0) => {
                return None;
            }
            b"-" => 0,
            b"" => 1,
            b"+" => self.next.breaks,
            _ => return None,
        };
        text.repeat('\n', last_breaks);
        Some(())
    }
}

/// A scalar's text, which is copied only if it has several pieces.
struct Text<'a> {
    so_far: Cow<'a, str>,
    keep: Keep,
    abridged_bytes: usize,
}

impl<'a> Text<'a> {
    fn push(&mut self, piece: &'a str) {
        match self.keep {
            Keep::Nothing => {}
            Keep::Start if !self.so_far.is_empty() => {
                let escapes = memchr::memchr2_iter(b'"', b'\\', piece.as_bytes()).count();
                self.abridged_bytes += piece.len() + escapes;
            }
            _ => self.so_far += piece,
        }
    }

    fn repeat(&mut self, character: char, times: usize) {
        match self.keep {
            Keep::All if times > 0 => {
                self.so_far.to_mut().extend(std::iter::repeat_n(character, times));
            }
            Keep::Start => self.abridged_bytes += times * if character == '\n' { 2 } else { 1 },
            _ => {}
        }
    }

    /// One line break is a space, and of several the first is dropped.
    fn fold(&mut self, breaks: usize) {
        if breaks > 1 { self.repeat('\n', breaks - 1) } else { self.repeat(' ', 1) }
    }
}

/// Half of a CRD's bytes are indentation, so it is counted eight at a time.
fn spaces(bytes: &[u8]) -> usize {
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let others = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8]);
        if others != 0 {
            return index * 8 + others.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| **byte == b' ').count()
}

/// Whether nothing in the line starts a value or a comment.
fn is_all_plain(line: &str) -> bool {
    let bytes = line.as_bytes();
    memchr::memchr2_iter(b':', b'#', bytes).all(|at| match bytes.get(at) {
        Some(b':') => bytes.get(at + 1).is_some_and(|next| *next != b' '),
        _ => at > 0 && bytes.get(at - 1) != Some(&b' '),
    })
}

/// The character that `text` starts by escaping, and the rest.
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
    let (hex, rest) = rest.split_at_checked(digits).filter(|(hex, _)| !hex.starts_with('+'))?;
    Some((char::from_u32(u32::from_str_radix(hex, 16).ok()?)?, rest))
}
