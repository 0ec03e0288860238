//! A fast reader for YAML in the narrow style that generators write. It goes line by line.
//!
//! Most of a bundle's bytes are CRD schemas, and most of a catalog's are descriptions. With the
//! full parser alone, a large bundle unpacks only 1.3 to 1.5 times as fast as with opm. This reader
//! gives the parser's own result many times faster, and a property test holds it to that. It never
//! reports an error: at anything that it does not know it gives `None`, and the parser reads the
//! document.
//!
//! It matches on bytes because, in a build for size, each `starts_with` is a call to `memcmp`.

use std::rc::Rc;

use super::fast_lines::{Keep, Line, Lines};
use super::node::{Member, Node, Value};
use super::parsed::{Detail, Parsed};
use super::reader::MAX_VALUES;
use super::scalar::ScalarType;

/// Well inside the parser's limit on depth.
const MAX_DEPTH: usize = 200;
/// Well inside the parser's limit on the length of a key.
const MAX_KEY_BYTES: usize = 200;

/// Gives the document and the number of all its values, whether they are kept or not.
///
/// `text` must have passed [`check_text`](super::dialect::check_text), with no old line breaks.
pub fn read(text: &str, detail: Detail) -> Option<(Parsed<'_>, usize)> {
    if memchr::memchr2(b'\t', b'\r', text.as_bytes()).is_some() {
        return None;
    }
    let mut reader = FastReader {
        text,
        lines: Lines::new(text),
        detail,
        open_keys: Vec::new(),
        open_members: Vec::new(),
        open_items: Vec::new(),
        empty_list: Rc::default(),
        empty_map: Rc::default(),
        all_values: 0,
        kept_values: 0,
    };
    let first_line = reader.peek()?;
    let root = reader.collection(first_line, Level { depth: 0, is_kept: true })?;
    if reader.peek().is_some() {
        return None;
    }
    let parsed = Parsed {
        root,
        duplicates: Vec::new(),
        not_finite: None,
        in_doubt: text.ends_with(' '),
        values: reader.kept_values,
        abridged_bytes: reader.lines.abridged_bytes,
    };
    Some((parsed, reader.all_values))
}

/// How deep a list or map stands, and whether its content is kept.
#[derive(Clone, Copy)]
struct Level {
    depth: usize,
    is_kept: bool,
}

/// The three stacks serve all open lists and maps. So each list or map allocates once, and only if
/// it is kept.
struct FastReader<'a> {
    text: &'a str,
    lines: Lines<'a>,
    detail: Detail,
    open_keys: Vec<&'a str>,
    open_members: Vec<Member<'a>>,
    open_items: Vec<Node<'a>>,
    empty_list: Rc<[Node<'a>]>,
    empty_map: Rc<[Member<'a>]>,
    all_values: usize,
    kept_values: usize,
}

impl<'a> FastReader<'a> {
    /// Gives the next line that is no comment, or `None` at the end of the text.
    fn peek(&mut self) -> Option<Line<'a>> {
        while let [b'#', ..] = self.lines.next.content.as_bytes() {
            self.lines.advance();
        }
        let line = self.lines.next;
        if line.content.is_empty() { None } else { Some(line) }
    }

    /// Reads the map or list that starts on `first_line`, which has not been taken yet.
    fn collection(&mut self, first_line: Line<'a>, mut level: Level) -> Option<Node<'a>> {
        if level.depth >= MAX_DEPTH {
            return None;
        }
        if level.depth >= self.detail.levels() {
            level.is_kept = false;
        }
        let value = if after_dash(first_line.content).is_some() {
            self.list(first_line.indent, level)?
        } else {
            self.map(first_line.indent, level)?
        };
        Some(Node { at: self.offset_of(first_line.content), value })
    }

    fn list(&mut self, indent: usize, level: Level) -> Option<Value<'a>> {
        let first_item = self.open_items.len();
        while let Some(line) = self.peek()
            && line.indent == indent
            && let Some(content) = after_dash(line.content)
        {
            let node = if after_dash(content).is_some() || split_member(content).is_some() {
                // The item is a list or a map. Its first line is read as if the dash were a space.
                self.lines.next.indent = indent + 2;
                self.lines.next.content = content;
                self.collection(self.lines.next, Level { depth: level.depth + 1, ..level })?
            } else {
                self.lines.advance();
                let keep = if level.is_kept { Keep::All } else { Keep::Nothing };
                self.inline_value(content, indent, keep)?
            };
            self.all_values += 1;
            if level.is_kept {
                self.count_kept_value()?;
                self.open_items.push(node);
            }
        }
        if !level.is_kept {
            return Some(Value::List(self.empty_list.clone()));
        }
        Some(Value::List(self.open_items.drain(first_item..).collect()))
    }

    fn map(&mut self, indent: usize, level: Level) -> Option<Value<'a>> {
        let first_key = self.open_keys.len();
        let first_member = self.open_members.len();
        while let Some(line) = self.peek()
            && line.indent == indent
        {
            let (key, value) = split_member(line.content)?;
            let keeps_value = level.is_kept && self.detail.wants(key);
            self.lines.advance();
            let node = if value.is_empty() {
                self.value_below(line, Level { depth: level.depth + 1, is_kept: keeps_value })?
            } else if !keeps_value {
                self.inline_value(value, indent, Keep::Nothing)?
            } else if self.detail.abridges(key, level.depth) {
                self.inline_value(value, indent, Keep::Start)?
            } else {
                self.inline_value(value, indent, Keep::All)?
            };
            self.open_keys.push(key);
            self.all_values += 1;
            if level.is_kept {
                self.count_kept_value()?;
                let at = self.offset_of(line.content);
                self.open_members.push(Member { key: key.into(), at, node });
            }
        }
        if has_duplicates(self.open_keys.get_mut(first_key..)?) {
            return None;
        }
        self.open_keys.truncate(first_key);
        if !level.is_kept {
            return Some(Value::Map(self.empty_map.clone()));
        }
        Some(Value::Map(self.open_members.drain(first_member..).collect()))
    }

    /// Reads the value of a key that ends its line.
    fn value_below(&mut self, key_line: Line<'a>, level: Level) -> Option<Node<'a>> {
        if let Some(next) = self.peek() {
            if next.indent > key_line.indent {
                return self.collection(next, level);
            }
            if next.indent == key_line.indent
                && let Some(first_item) = after_dash(next.content)
            {
                // The parser places a list that is not indented at its first item.
                let list = self.collection(next, level)?;
                return Some(Node { at: self.offset_of(first_item), ..list });
            }
        }
        // The parser places a missing value at the colon.
        let at = self.offset_of(key_line.content) + key_line.content.find(':')?;
        Some(Node { at, value: Value::Scalar(ScalarType::Null, "~".into()) })
    }

    /// Reads a value that starts on the line that was just taken. `start` is its text on that line,
    /// and `indent` is the column of the list or map that holds it.
    fn inline_value(&mut self, start: &'a str, indent: usize, keep: Keep) -> Option<Node<'a>> {
        // The parser places a block scalar at its first line of text.
        let is_block = matches!(start.as_bytes(), [b'|' | b'>', ..]);
        let at = self.offset_of(if is_block { self.lines.next.content } else { start });
        let value = match start.as_bytes() {
            b"[]" => Value::List(self.empty_list.clone()),
            b"{}" => Value::Map(self.empty_map.clone()),
            _ => {
                let (scalar_type, text) = self.lines.scalar(start, indent, keep)?;
                Value::Scalar(scalar_type, text)
            }
        };
        Some(Node { at, value })
    }

    /// Gives `None` past the limit, which the parser then reports.
    fn count_kept_value(&mut self) -> Option<()> {
        self.kept_values += 1;
        if self.kept_values > MAX_VALUES { None } else { Some(()) }
    }

    /// `part` is a slice of the document's text.
    fn offset_of(&self, part: &str) -> usize {
        part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr())
    }
}

/// If the line is an item of a list, gives what follows its dash.
fn after_dash(line: &str) -> Option<&str> {
    if let [b'-', b' ', ..] = line.as_bytes() { line.get(2..) } else { None }
}

/// If the line starts with a simple key that is a string, gives the key and the rest of the line.
fn split_member(line: &str) -> Option<(&str, &str)> {
    let is_quoted = matches!(line.as_bytes(), [b'"', ..]);
    let line = if is_quoted { line.get(1..)? } else { line };
    let (key, rest) = line.split_at_checked(line.bytes().take_while(is_key_byte).count())?;
    if key.is_empty() || key.len() >= MAX_KEY_BYTES {
        return None;
    }
    let value = match rest.as_bytes() {
        [b'"', b':'] | [b'"', b':', b' ', ..] if is_quoted => rest.get(2..)?,
        [b':'] | [b':', b' ', ..] if !is_quoted && is_plain_string(key) => rest.get(1..)?,
        _ => return None,
    };
    Some((key, value.trim_ascii_start()))
}

fn is_key_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'/' | b'$')
}

fn is_plain_string(key: &str) -> bool {
    !matches!(key.as_bytes(), [b'-' | b'.', ..]) && ScalarType::of_plain(key) == ScalarType::Text
}

/// It may reorder the keys.
fn has_duplicates(keys: &mut [&str]) -> bool {
    // Generators sort their keys, so most maps need no more than this one pass.
    if is_strictly_ascending(keys) {
        return false;
    }
    keys.sort_unstable();
    !is_strictly_ascending(keys)
}

fn is_strictly_ascending(keys: &[&str]) -> bool {
    keys.is_sorted_by(|left, right| left.bytes().lt(right.bytes()))
}
