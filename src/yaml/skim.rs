//! Reads YAML in the narrow style that generators write, line by line.
//!
//! Most of a bundle's bytes are CRD schemas, and most of a catalog's are descriptions. This gives
//! the parser's own result for them, many times faster. It never finds fault: at anything that it
//! does not know, it gives up and the parser reads the document.
//!
//! It matches on bytes because, in a build for size, each `starts_with` is a call to `memcmp`.

use std::rc::Rc;

use super::lines::{Keep, Line, Lines};
use super::node::{Detail, Member, Node, Parsed, Value};
use super::reader::MAX_VALUES;
use super::scalar::ScalarType;

/// Well inside the parser's limits on depth and on a key's length.
const MAX_DEPTH: usize = 200;
const MAX_KEY_BYTES: usize = 200;

/// `text` has passed [`check_text`](super::dialect::check_text), and has no old line breaks.
/// The number is that of all its values, kept or not.
pub fn read(text: &str, detail: Detail) -> Option<(Parsed<'_>, usize)> {
    if memchr::memchr2(b'\t', b'\r', text.as_bytes()).is_some() {
        return None;
    }
    let mut skimmer = Skimmer {
        text,
        lines: Lines::of(text),
        detail,
        keys: Vec::new(),
        members: Vec::new(),
        items: Vec::new(),
        empty: (Rc::default(), Rc::default()),
        values: 0,
        kept: 0,
    };
    let first = skimmer.peek()?;
    let root = skimmer.collection(first, 0, true)?;
    let (in_doubt, values) = (text.ends_with(' '), skimmer.kept);
    let (duplicates, abridged_bytes) = (Vec::new(), skimmer.lines.abridged_bytes);
    let parsed = Parsed { root, duplicates, not_finite: None, in_doubt, values, abridged_bytes };
    skimmer.peek().is_none().then_some((parsed, skimmer.values))
}

struct Skimmer<'a> {
    text: &'a str,
    lines: Lines<'a>,
    detail: Detail,
    /// Of all open maps and lists, so that each allocates once, and only if it is kept.
    keys: Vec<&'a str>,
    members: Vec<Member<'a>>,
    items: Vec<Node<'a>>,
    empty: (Rc<[Node<'a>]>, Rc<[Member<'a>]>),
    values: usize,
    kept: usize,
}

impl<'a> Skimmer<'a> {
    /// The next line that is no comment.
    fn peek(&mut self) -> Option<Line<'a>> {
        while let [b'#', ..] = self.lines.next.content.as_bytes() {
            self.lines.advance();
        }
        Some(self.lines.next).filter(|line| !line.content.is_empty())
    }

    /// The map or list that starts on the next line, which is `first`.
    fn collection(&mut self, first: Line<'a>, depth: usize, is_kept: bool) -> Option<Node<'a>> {
        let is_kept = is_kept && depth < self.detail.levels();
        let value = match item(first.content).is_some() {
            _ if depth >= MAX_DEPTH => return None,
            true => self.list(first.indent, depth, is_kept)?,
            false => self.map(first.indent, depth, is_kept)?,
        };
        Some(Node { at: self.offset(first.content), value })
    }

    fn list(&mut self, indent: usize, depth: usize, is_kept: bool) -> Option<Value<'a>> {
        let first = self.items.len();
        while let Some(line) = self.peek().filter(|line| line.indent == indent)
            && let Some(content) = item(line.content)
        {
            let node = if item(content).is_some() || member(content).is_some() {
                (self.lines.next.indent, self.lines.next.content) = (indent + 2, content);
                self.collection(self.lines.next, depth + 1, is_kept)?
            } else {
                self.lines.advance();
                self.inline(content, indent, if is_kept { Keep::All } else { Keep::Nothing })?
            };
            self.count_one(is_kept)?;
            if is_kept {
                self.items.push(node);
            }
        }
        let items = self.items.drain(first..);
        Some(Value::List(if is_kept { items.collect() } else { self.empty.0.clone() }))
    }

    fn map(&mut self, indent: usize, depth: usize, is_kept: bool) -> Option<Value<'a>> {
        let (first_key, first) = (self.keys.len(), self.members.len());
        while let Some(line) = self.peek().filter(|line| line.indent == indent) {
            let (key, value) = member(line.content)?;
            let keeps_value = is_kept && self.detail.wants(key);
            self.lines.advance();
            let node = match value {
                "" => self.under(line, depth, keeps_value)?,
                _ if !keeps_value => self.inline(value, indent, Keep::Nothing)?,
                _ if self.detail.abridges(key, depth) => self.inline(value, indent, Keep::Start)?,
                _ => self.inline(value, indent, Keep::All)?,
            };
            self.keys.push(key);
            self.count_one(is_kept)?;
            if is_kept {
                self.members.push(Member { key: key.into(), at: self.offset(line.content), node });
            }
        }
        has_no_repeats(self.keys.get_mut(first_key..)?).then_some(())?;
        self.keys.truncate(first_key);
        let members = self.members.drain(first..);
        Some(Value::Map(if is_kept { members.collect() } else { self.empty.1.clone() }))
    }

    /// The value of a key that ends its line. The parser places a list that is not indented at its
    /// first item, and a missing value at the colon.
    fn under(&mut self, key: Line<'a>, depth: usize, is_kept: bool) -> Option<Node<'a>> {
        match self.peek() {
            Some(next) if next.indent > key.indent => self.collection(next, depth + 1, is_kept),
            Some(next) if next.indent == key.indent && item(next.content).is_some() => {
                let at = self.offset(item(next.content)?);
                Some(Node { at, ..self.collection(next, depth + 1, is_kept)? })
            }
            _ => {
                let at = self.offset(key.content) + key.content.find(':')?;
                Some(Node { at, value: Value::Scalar(ScalarType::Null, "~".into()) })
            }
        }
    }

    /// A value that starts as `text` on the line before the next, in a collection at `indent`.
    fn inline(&mut self, text: &'a str, indent: usize, keep: Keep) -> Option<Node<'a>> {
        // The parser places a block scalar at its first line of text.
        let is_block = matches!(text.as_bytes(), [b'|' | b'>', ..]);
        let start = if is_block { self.lines.next.content } else { text };
        let value = match text.as_bytes() {
            b"[]" => Value::List(self.empty.0.clone()),
            b"{}" => Value::Map(self.empty.1.clone()),
            _ => {
                let (meaning, text) = self.lines.scalar(text, indent, keep)?;
                Value::Scalar(meaning, text)
            }
        };
        Some(Node { at: self.offset(start), value })
    }

    fn count_one(&mut self, is_kept: bool) -> Option<()> {
        self.values += 1;
        self.kept += usize::from(is_kept);
        (self.kept <= MAX_VALUES).then_some(())
    }

    fn offset(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }
}

/// What follows the dash of a list's item.
fn item(line: &str) -> Option<&str> {
    if let [b'-', b' ', ..] = line.as_bytes() { line.get(2..) } else { None }
}

/// A simple key that is a string, and the rest of its line.
fn member(line: &str) -> Option<(&str, &str)> {
    let is_usual =
        |it: &u8| it.is_ascii_alphanumeric() || matches!(it, b'_' | b'-' | b'.' | b'/' | b'$');
    let is_quoted = matches!(line.as_bytes(), [b'"', ..]);
    let line = line.get(is_quoted.into()..)?;
    let (key, rest) = line.split_at_checked(line.bytes().take_while(is_usual).count())?;
    let value = match (key.as_bytes(), rest.as_bytes()) {
        ([], _) => return None,
        (_, [b'"', b':'] | [b'"', b':', b' ', ..]) if is_quoted => rest.get(2..)?,
        ([b'-' | b'.', ..], _) => return None,
        (_, [b':'] | [b':', b' ', ..]) if !is_quoted => rest.get(1..)?,
        _ => return None,
    };
    let is_text = is_quoted || ScalarType::of_plain(key) == ScalarType::Text;
    (is_text && key.len() < MAX_KEY_BYTES).then(|| (key, value.trim_ascii_start()))
}

/// Generators sort their keys, which settles most maps at one glance.
fn has_no_repeats(keys: &mut [&str]) -> bool {
    let ascend = |keys: &[&str]| keys.is_sorted_by(|a, b| a.bytes().lt(b.bytes()));
    if ascend(keys) {
        return true;
    }
    keys.sort_unstable();
    ascend(keys)
}
