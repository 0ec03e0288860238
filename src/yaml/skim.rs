//! Vouches, line by line, for YAML in the narrow style that generators write.
//!
//! Most of a bundle's bytes are CRD schemas, and most of a catalog's are descriptions, of which we
//! need to know only that they parse. This says so many times faster than the parser. It never finds
//! fault: at anything that it does not know, it gives up and the parser reads the document.

use super::scalar::Meaning;

/// Well inside the parser's limits on depth and on a key's length.
const MAX_DEPTH: usize = 200;
const MAX_KEY_BYTES: usize = 200;
/// Keys out of order are compared with all before them, which must stay cheap.
const MAX_UNSORTED_KEYS: usize = 500;
/// Whatever names an object sorts before this key.
pub const FIRST_KEY: &str = "spec";

/// The text before the top-level `spec:`, if all from there on is sure to parse with no duplicate
/// key, and has no top-level key that sorts before [`FIRST_KEY`].
pub fn head(text: &str) -> Option<&str> {
    let start = memchr::memmem::find(text.as_bytes(), b"\nspec:\n")? + 1;
    let (head, tail) = text.split_at_checked(start)?;
    let mut last = "";
    let is_in_order = |key, depth, _| depth > 1 || key > std::mem::replace(&mut last, key);
    Skimmer::run(tail, is_in_order).map(|()| head)
}

/// The document with blank lines in place of the values under any key that is not `wanted`, if
/// all of it is sure to parse.
pub fn excerpt(text: &str, wanted: fn(&str) -> bool) -> Option<String> {
    let mut kept = String::new();
    // Where the stretch began that is being kept or dropped, and the depth of the key if dropped.
    let (mut start, mut dropped_at) = (0, None);
    let mut close = |end: usize, is_dropped: bool| {
        let stretch = text.get(std::mem::replace(&mut start, end)..end).unwrap_or_default();
        match is_dropped {
            true => kept.extend(memchr::memchr_iter(b'\n', stretch.as_bytes()).map(|_| '\n')),
            false => kept.push_str(stretch),
        }
    };
    Skimmer::run(text, |key, depth, Place { line, value }| {
        if dropped_at.is_some_and(|above| depth > above) {
            return true;
        }
        if dropped_at.take().is_some() {
            close(line, true);
        }
        if !key.is_empty() && !wanted(key) {
            close(value, false);
            dropped_at = Some(depth);
        }
        true
    })?;
    close(text.len(), dropped_at.is_some());
    Some(kept)
}

/// The offsets at which a line and its value start.
#[derive(Clone, Copy)]
struct Place {
    line: usize,
    value: usize,
}

struct Skimmer<'a> {
    rest: &'a str,
    open: Vec<Collection<'a>>,
    /// Of all open maps.
    keys: Vec<&'a str>,
}

struct Collection<'a> {
    indent: usize,
    is_list: bool,
    first_key: usize,
    greatest_key: &'a str,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    indent: usize,
    content: &'a str,
    rest: &'a str,
}

impl<'a> Skimmer<'a> {
    /// `visit` is given each key, or no key for a scalar in a list, and how many collections are
    /// open around it. It says whether to go on.
    fn run(text: &'a str, visit: impl FnMut(&'a str, usize, Place) -> bool) -> Option<()> {
        let is_usual = memchr::memchr2(b'\t', b'\r', text.as_bytes()).is_none();
        is_usual.then(|| Self { rest: text, open: Vec::new(), keys: Vec::new() }.lines(visit))?
    }

    fn lines(&mut self, mut visit: impl FnMut(&'a str, usize, Place) -> bool) -> Option<()> {
        self.descend(0, false)?;
        let (text, mut awaits_value) = (self.rest, false);
        while let Some(Line { mut indent, mut content, rest }) = self.peek() {
            let line = text.len() - self.rest.len();
            self.rest = rest;
            if content.starts_with('#') {
                continue;
            }
            let item = content.strip_prefix("- ");
            self.enter(indent, item.is_some(), awaits_value)?;
            let member = member(item.unwrap_or(content));
            match (item, member) {
                (Some(item), None) => content = item,
                (_, Some((key, value))) => {
                    if item.is_some() {
                        indent += 2;
                        self.descend(indent, false)?;
                    }
                    self.add_key(key)?;
                    content = value;
                }
                (None, None) => return None,
            }
            let value = content.as_ptr().addr() - text.as_ptr().addr();
            let key = member.map_or("", |(key, _)| key);
            visit(key, self.open.len(), Place { line, value }).then_some(())?;
            awaits_value = content.is_empty() && member.is_some();
            if !awaits_value {
                self.scalar(content, indent)?;
            }
        }
        Some(())
    }

    /// The next line that is not blank.
    fn peek(&self) -> Option<Line<'a>> {
        let mut rest = self.rest;
        while !rest.is_empty() {
            let bytes = rest.as_bytes();
            let is_spaces =
                |word: &&[u8; 8]| u64::from_ne_bytes(**word) == u64::from_ne_bytes([b' '; 8]);
            let words = bytes.as_chunks().0.iter().take_while(is_spaces).count() * 8;
            let indent =
                words + bytes.get(words..)?.iter().take_while(|byte| **byte == b' ').count();
            let end = memchr::memchr(b'\n', bytes).unwrap_or(bytes.len());
            let content = rest.get(indent..end)?;
            rest = rest.get(end + 1..).unwrap_or_default();
            if !content.is_empty() {
                return Some(Line { indent, content, rest });
            }
        }
        None
    }

    /// Takes the next line that is not blank, if it lies deeper than `indent`.
    fn take_deeper(&mut self, indent: usize) -> Option<&'a str> {
        let line = self.peek().filter(|line| line.indent > indent)?;
        self.rest = line.rest;
        Some(line.content)
    }

    /// Finds or opens the collection that a line belongs to.
    fn enter(&mut self, indent: usize, is_item: bool, awaits_value: bool) -> Option<()> {
        let parent = self.open.last()?.indent;
        if awaits_value && (indent > parent || (indent == parent && is_item)) {
            return self.descend(indent, is_item);
        }
        let is_over = |it: &mut Collection<'_>| it.indent > indent || (it.is_list && !is_item);
        while let Some(closed) = self.open.pop_if(is_over) {
            self.keys.truncate(closed.first_key);
        }
        self.open.last().filter(|it| it.indent == indent && it.is_list == is_item).map(drop)
    }

    fn descend(&mut self, indent: usize, is_list: bool) -> Option<()> {
        let first_key = self.keys.len();
        self.open.push(Collection { indent, is_list, first_key, greatest_key: "" });
        (self.open.len() < MAX_DEPTH).then_some(())
    }

    fn add_key(&mut self, key: &'a str) -> Option<()> {
        let map = self.open.last_mut()?;
        let earlier = self.keys.get(map.first_key..)?;
        if key > map.greatest_key {
            map.greatest_key = key;
        } else if earlier.len() > MAX_UNSORTED_KEYS || earlier.contains(&key) {
            return None;
        }
        self.keys.push(key);
        Some(())
    }

    /// A value that starts as `text`, in a collection at `indent`.
    fn scalar(&mut self, text: &'a str, indent: usize) -> Option<()> {
        match text.as_bytes() {
            b"{}" | b"[]" => Some(()),
            [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+'] => {
                // Its first line sets the indent, unless blank lines come first.
                let first = self.peek().filter(|line| line.indent > indent)?;
                self.rest.get(first.indent..)?.starts_with(first.content).then_some(())?;
                while self.take_deeper(first.indent - 1).is_some() {}
                Some(())
            }
            [quote @ (b'"' | b'\''), ..] => {
                let mut line = text.get(1..)?;
                while !closes(line.as_bytes(), *quote)? {
                    line = self.take_deeper(indent)?;
                }
                Some(())
            }
            [b'-', b' ', ..] | [b'-'] => None,
            [first, ..] if first.is_ascii_alphanumeric() || b"/._^$(<=+~-\\".contains(first) => {
                let meaning = b".+-".contains(first).then(|| Meaning::of_plain(text.trim_end()));
                let is_finite = !matches!(meaning, Some(Meaning::Float(it)) if !it.is_finite());
                let mut more = std::iter::from_fn(|| self.take_deeper(indent));
                (is_finite && is_all_plain(text) && more.all(is_all_plain)).then_some(())
            }
            _ => None,
        }
    }
}

/// A simple key that is a string, and the rest of its line.
fn member(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_at_checked(memchr::memchr(b':', line.as_bytes())?)?;
    let value = if value == ":" { value.get(1..)? } else { value.strip_prefix(": ")? };
    let is_usual =
        |it: u8| it.is_ascii_alphanumeric() || matches!(it, b'_' | b'-' | b'.' | b'/' | b'$');
    let quoted = key.strip_prefix('"').and_then(|key| key.strip_suffix('"'));
    let is_text = || !key.starts_with(['-', '.']) && Meaning::of_plain(key) == Meaning::Text;
    let word = quoted.or_else(|| is_text().then_some(key))?;
    ((1..MAX_KEY_BYTES).contains(&word.len()) && word.bytes().all(is_usual))
        .then_some((word, value))
}

/// Whether nothing in the line starts a value or a comment.
fn is_all_plain(line: &str) -> bool {
    let bytes = line.as_bytes();
    memchr::memchr2_iter(b':', b'#', bytes).all(|at| match bytes.get(at) {
        Some(b':') => bytes.get(at + 1).is_some_and(|next| *next != b' '),
        _ => at > 0 && bytes.get(at - 1) != Some(&b' '),
    })
}

/// Whether a quoted scalar ends with this line. `None` if it ends sooner, or has a rare escape.
fn closes(mut line: &[u8], quote: u8) -> Option<bool> {
    let escape = if quote == b'"' { b'\\' } else { quote };
    while let Some(at) = memchr::memchr2(quote, escape, line) {
        line = match line.get(at..)? {
            [last] => return Some(*last == quote),
            [b'\'', b'\'', rest @ ..]
            | [b'\\', b'"' | b'\\' | b' ' | b'n' | b'r' | b't', rest @ ..] => rest,
            _ => return None,
        };
    }
    Some(false)
}
