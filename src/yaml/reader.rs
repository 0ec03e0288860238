//! Turns the parser's events for one document into nodes. It handles aliases, merge keys, duplicate
//! keys and the limits on them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::budget::ParseBudget;
use super::dialect::{self, DialectChecker};
use super::error::ParseError;
use super::node::{Member, Node, Value};
use super::parsed::{Detail, Parsed};
use super::scalar::ScalarType;

/// Real CRDs nest about 30 deep. The limit keeps recursion within any thread's stack.
const MAX_DEPTH: usize = 256;
/// The values of one document that may be in memory at once. The largest published CRD has 22,000.
pub const MAX_VALUES: usize = 100_000;
/// The bytes that each value counts for beside its text, so that empty values count too.
const VALUE_WEIGHT: usize = 16;
/// More reports of duplicate keys in one document would not help.
const MAX_DUPLICATES: usize = 5;
/// The prefix that `!!` stands for in a tag.
const CORE_TAG_NAMESPACE: &str = "tag:yaml.org,2002:";

type Result<T> = std::result::Result<T, ParseError>;

pub(super) fn events(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! {
        flow_nesting_limit: MAX_DEPTH + 1,
        block_nesting_limit: MAX_DEPTH + 1,
        bom_inside_document_as_content: true,
        emit_anchor_events: true,
        emit_comments: false,
    };
    Parser::new_from_str_with_options(text, options)
}

pub(super) fn read_yaml<'a>(
    text: &'a str,
    detail: Detail,
    budget: &ParseBudget,
) -> Result<Parsed<'a>> {
    Reader::new(text, Some(DialectChecker::new(text)), budget).read(detail)
}

/// Go's JSON parser has none of the restrictions of Go's YAML dialect.
pub(super) fn read_json<'a>(
    text: &'a str,
    detail: Detail,
    budget: &ParseBudget,
) -> Result<Parsed<'a>> {
    Reader::new(text, None, budget).read(detail)
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// How deep a node stands, and how many levels of it to keep.
#[derive(Clone, Copy)]
struct Level {
    depth: usize,
    keep: usize,
}

impl Level {
    fn inner(self) -> Self {
        Self { depth: self.depth + 1, keep: self.keep.saturating_sub(1) }
    }
}

/// A member of a map that is still open.
struct OpenMember<'a> {
    member: Member<'a>,
    /// Whether `<<` brought the member. Overriding such a member is intended, and is no duplicate.
    is_merged: bool,
}

struct Reader<'a, 'b> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    dialect: Option<DialectChecker<'a>>,
    budget: &'b ParseBudget,
    anchors: HashMap<usize, (Node<'a>, Size)>,
    /// One stack serves all open maps, so that a map which is not kept allocates nothing.
    open_members: Vec<OpenMember<'a>>,
    empty_list: Rc<[Node<'a>]>,
    empty_map: Rc<[Member<'a>]>,
    /// The size of all that has been read so far.
    size: Size,
    aliased_values: usize,
    kept_values: usize,
    duplicates: Vec<(String, usize)>,
    not_finite: Option<usize>,
    in_doubt: bool,
}

impl<'a, 'b> Reader<'a, 'b> {
    fn new(text: &'a str, dialect: Option<DialectChecker<'a>>, budget: &'b ParseBudget) -> Self {
        Self {
            text,
            events: events(text),
            dialect,
            budget,
            anchors: HashMap::new(),
            open_members: Vec::new(),
            empty_list: Rc::default(),
            empty_map: Rc::default(),
            size: Size::default(),
            aliased_values: 0,
            kept_values: 0,
            duplicates: Vec::new(),
            not_finite: None,
            in_doubt: false,
        }
    }

    fn read(mut self, detail: Detail) -> Result<Parsed<'a>> {
        let root = self.root(Level { depth: 0, keep: detail.levels() })?;
        Ok(Parsed {
            root,
            duplicates: self.duplicates,
            not_finite: self.not_finite,
            in_doubt: self.in_doubt || self.dialect.is_some_and(|dialect| dialect.go_may_differ),
            values: self.kept_values + self.aliased_values,
            abridged_bytes: 0,
        })
    }

    fn root(&mut self, level: Level) -> Result<Node<'a>> {
        let mut root = Node { at: 0, value: Value::Scalar(ScalarType::Null, Cow::Borrowed("")) };
        loop {
            let (event, at) = self.next_event()?;
            match event {
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                Event::StreamEnd => return Ok(root),
                _ if self.size.values > 0 => {
                    return Err(ParseError::syntax(at, "content follows the end of the document"));
                }
                event => root = self.node(event, at, level)?,
            }
        }
    }

    /// Gives the event and its offset.
    fn next_event(&mut self) -> Result<(Event<'a>, usize)> {
        loop {
            let Some(next) = self.events.next_event() else {
                return Err(ParseError::syntax(self.text.len(), "the document ends too early"));
            };
            let (event, span) = next.map_err(|error| parse_error(self.text, &error))?;
            if let Some(dialect) = &mut self.dialect {
                dialect.check(&event, &span)?;
            }
            // Only the dialect's check needs the names of anchors.
            if !matches!(event, Event::Anchor(..)) {
                return Ok((event, span.start.byte_offset().unwrap_or_default()));
            }
        }
    }

    /// Reads the node that starts with `event`, and remembers it if it has an anchor.
    fn node(&mut self, event: Event<'a>, at: usize, level: Level) -> Result<Node<'a>> {
        let Some(anchor) = event.anchor_id() else { return self.value(event, at, level) };
        let before = self.size;
        self.size.depth = level.depth;
        // An alias may stand anywhere, so as many levels are kept as of the root.
        let keep = level.keep.max(Detail::OUTLINE_LEVELS);
        let node = self.value(event, at, Level { keep, ..level })?;
        let own_size = Size {
            values: self.size.values - before.values,
            bytes: self.size.bytes - before.bytes,
            depth: self.size.depth - level.depth,
        };
        self.size.depth = self.size.depth.max(before.depth);
        self.count_kept_value(at)?;
        self.anchors.insert(anchor, (node.clone(), own_size));
        Ok(node)
    }

    fn value(&mut self, event: Event<'a>, at: usize, level: Level) -> Result<Node<'a>> {
        self.size.values += 1;
        self.size.bytes += VALUE_WEIGHT;
        let value = match event {
            Event::Scalar(text, style, _, tag) => self.scalar(text, style, tag.as_deref(), at)?,
            Event::MappingStart(..) => self.map(at, level)?,
            Event::SequenceStart(..) => self.list(at, level)?,
            Event::Alias(anchor) => self.alias(anchor, at, level)?,
            _ => return Err(ParseError::syntax(at, "a value is missing")),
        };
        Ok(Node { at, value })
    }

    fn scalar(
        &mut self,
        text: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
        at: usize,
    ) -> Result<Value<'a>> {
        self.size.bytes += text.len();
        let value = match tag {
            Some(tag) => {
                if !matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null")) {
                    self.in_doubt = true;
                }
                tagged_scalar(text, tag, at)?
            }
            None if style == ScalarStyle::Plain => Value::Scalar(ScalarType::of_plain(&text), text),
            None => Value::Scalar(ScalarType::Text, text),
        };
        if matches!(value, Value::Scalar(ScalarType::Float(float), _) if !float.is_finite()) {
            self.not_finite.get_or_insert(at);
        }
        Ok(value)
    }

    fn list(&mut self, at: usize, level: Level) -> Result<Value<'a>> {
        self.reach_depth(level.depth + 1, at)?;
        let mut items = Vec::new();
        loop {
            let (event, at) = self.next_event()?;
            if matches!(event, Event::SequenceEnd) {
                let items = if items.is_empty() { self.empty_list.clone() } else { items.into() };
                return Ok(Value::List(items));
            }
            self.budget.spend_values(1, at)?;
            let item = self.node(event, at, level.inner())?;
            if level.keep > 0 {
                self.count_kept_value(at)?;
                items.push(item);
            }
        }
    }

    fn map(&mut self, at: usize, level: Level) -> Result<Value<'a>> {
        self.reach_depth(level.depth + 1, at)?;
        let first_member = self.open_members.len();
        loop {
            let (event, at) = self.next_event()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(self.close_map(first_member, level));
            }
            self.budget.spend_values(1, at)?;
            if is_merge_key(&event) {
                self.merge(level)?;
                continue;
            }
            let key = self.node(event, at, level.inner())?;
            let key = self.key_as_string(key)?;
            let (event, value_at) = self.next_event()?;
            let node = self.node(event, value_at, level.inner())?;
            self.push_member(OpenMember { member: Member { key, at, node }, is_merged: false })?;
        }
    }

    /// JSON's keys are strings, and Kubernetes converts only some other types.
    fn key_as_string(&mut self, key: Node<'a>) -> Result<Cow<'a, str>> {
        match key.value {
            Value::Scalar(ScalarType::Text, text) => Ok(text),
            Value::Scalar(ScalarType::Bool(boolean), _) => Ok(boolean.to_string().into()),
            Value::Scalar(ScalarType::Integer(integer), _) => Ok(integer.to_string().into()),
            Value::Scalar(ScalarType::Float(float), _) => {
                // Go prints the key at single precision, and outside this range with an exponent.
                if !(1e-3..1e5).contains(&float.abs()) {
                    self.in_doubt = true;
                }
                Ok((float as f32).to_string().into())
            }
            _ => {
                let message = format!("a key is {}, which JSON cannot hold", key.type_name());
                Err(ParseError::syntax(key.at, message))
            }
        }
    }

    /// Reads the value of `<<`. As in Go, its members override the keys before it, and the first
    /// map of a list wins.
    fn merge(&mut self, level: Level) -> Result<()> {
        let (event, at) = self.next_event()?;
        let is_list = matches!(event, Event::SequenceStart(..));
        let inner = Level { depth: level.depth + 1, keep: level.keep.saturating_add(1) };
        let merged = self.node(event, at, inner)?;
        let maps = if is_list { merged.items() } else { std::slice::from_ref(&merged) };
        for map in maps.iter().rev() {
            let Some(members) = map.as_map() else {
                return Err(ParseError::syntax(map.at, "`<<` takes a map or a list of maps"));
            };
            for member in members {
                self.push_member(OpenMember { member: member.clone(), is_merged: true })?;
            }
        }
        Ok(())
    }

    fn push_member(&mut self, open: OpenMember<'a>) -> Result<()> {
        self.count_kept_value(open.member.at)?;
        self.open_members.push(open);
        Ok(())
    }

    /// Makes a map of the open members from `first_member` on. Of two equal keys, the later wins.
    fn close_map(&mut self, first_member: usize, level: Level) -> Value<'a> {
        let members = self.open_members.get(first_member..).unwrap_or_default();
        let overrides = find_overrides(members);
        for positions in &overrides {
            let Some(earlier) = members.get(positions.earlier) else { continue };
            let Some(later) = members.get(positions.later) else { continue };
            // `1` and `"1"` are two keys to Go until JSON merges them, in no fixed order.
            if ScalarType::of_plain(&later.member.key) != ScalarType::Text {
                self.in_doubt = true;
            }
            if !earlier.is_merged && !later.is_merged && self.duplicates.len() < MAX_DUPLICATES {
                self.duplicates.push((later.member.key.to_string(), later.member.at));
            }
        }
        if level.keep == 0 {
            self.kept_values -= members.len();
            self.open_members.truncate(first_member);
            return Value::Map(self.empty_map.clone());
        }
        let is_overridden =
            |index| overrides.binary_search_by_key(&index, |positions| positions.earlier).is_ok();
        let members = self.open_members.drain(first_member..).enumerate();
        let kept = members.filter(|(index, _)| !is_overridden(*index));
        Value::Map(kept.map(|(_, open)| open.member).collect())
    }

    fn alias(&mut self, anchor: usize, at: usize, level: Level) -> Result<Value<'a>> {
        // The parser has checked that the anchor exists, so an unknown anchor is still open.
        let Some((node, size)) = self.anchors.get(&anchor).cloned() else {
            return Err(ParseError::syntax(at, "an anchor contains itself"));
        };
        self.reach_depth(level.depth + size.depth, at)?;
        self.size.values += size.values;
        self.size.bytes += size.bytes;
        self.aliased_values += size.values;
        if dialect::has_too_many_aliases(self.aliased_values, self.size.values) {
            let message = "aliases make up more of the document than OLM allows";
            return Err(ParseError::limit(at, message));
        }
        self.budget.spend_alias_bytes(size.bytes, at)?;
        Ok(node.value)
    }

    fn reach_depth(&mut self, depth: usize, at: usize) -> Result<()> {
        self.size.depth = self.size.depth.max(depth);
        if depth > MAX_DEPTH { Err(too_deep(at)) } else { Ok(()) }
    }

    fn count_kept_value(&mut self, at: usize) -> Result<()> {
        self.kept_values += 1;
        if self.kept_values > MAX_VALUES { Err(too_many_values(at)) } else { Ok(()) }
    }
}

fn tagged_scalar<'a>(text: Cow<'a, str>, tag: &Tag, at: usize) -> Result<Value<'a>> {
    let Some(core_tag) = tag.suffix_in_namespace(CORE_TAG_NAMESPACE) else {
        return Ok(Value::Scalar(ScalarType::Text, text));
    };
    if core_tag == "binary" {
        let Ok(bytes) = BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")) else {
            return Err(ParseError::syntax(at, "the !!binary value is not base64"));
        };
        let decoded = String::from_utf8_lossy(&bytes).into_owned();
        return Ok(Value::Scalar(ScalarType::Text, decoded.into()));
    }
    match ScalarType::of_tagged(&core_tag, &text) {
        Some(scalar_type) => Ok(Value::Scalar(scalar_type, text)),
        None => Err(ParseError::syntax(at, format!("the value is no !!{core_tag}"))),
    }
}

fn is_merge_key(event: &Event<'_>) -> bool {
    const NO_ANCHOR: usize = 0;
    let Event::Scalar(text, style, NO_ANCHOR, tag) = event else { return false };
    if text != "<<" {
        return false;
    }
    match tag {
        // yq writes the key with its tag.
        Some(tag) => tag.suffix_in_namespace(CORE_TAG_NAMESPACE).as_deref() == Some("merge"),
        None => *style == ScalarStyle::Plain,
    }
}

/// The positions of two members of a map that have the same key.
struct Override {
    earlier: usize,
    later: usize,
}

/// The result is sorted by the earlier member.
fn find_overrides(members: &[OpenMember<'_>]) -> Vec<Override> {
    let mut overrides = Vec::new();
    // Generators sort their keys, so most maps need no more than this one pass.
    if members.is_sorted_by(|left, right| left.member.key < right.member.key) {
        return overrides;
    }
    let mut keys: Vec<_> = members.iter().map(|open| &open.member.key).zip(0..).collect();
    keys.sort_unstable();
    for &[(key, earlier), (next_key, later)] in keys.array_windows() {
        if key == next_key {
            overrides.push(Override { earlier, later });
        }
    }
    overrides.sort_unstable_by_key(|positions| positions.earlier);
    overrides
}

fn parse_error(text: &str, error: &ScanError) -> ParseError {
    let at = offset_of(text, error);
    if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
        return too_deep(at);
    }
    let mut message = describe_scan_error(error);
    // Text copied from a web page has no-break spaces, and the parser may fail a line later.
    let (before, after) = text.split_at_checked(at).unwrap_or_default();
    let mut nearby_lines = before.rsplit('\n').take(2).chain(after.lines().take(1));
    if nearby_lines.any(|line| line.contains('\u{a0}')) {
        message += "; this line or the one before has a no-break space (U+00A0)";
    }
    ParseError::syntax(at, message)
}

/// The parser gives some places only as a count of characters.
fn offset_of(text: &str, error: &ScanError) -> usize {
    if let Some(offset) = error.marker().byte_offset() {
        return offset;
    }
    text.char_indices().nth(error.marker().index()).map_or(text.len(), |(offset, _)| offset)
}

/// Gives the parser's own message, except where that message would quote the text.
pub(super) fn describe_scan_error(error: &ScanError) -> String {
    match error.kind() {
        ErrorKind::UnexpectedCharacter { .. } => {
            "unexpected character; put a value that starts with it in quotes".into()
        }
        _ => error.info().to_string(),
    }
}

pub(super) fn too_many_values(at: usize) -> ParseError {
    let limit = crate::text::count(MAX_VALUES, "value");
    ParseError::limit(at, format!("the document is past the limit of {limit}"))
}

fn too_deep(at: usize) -> ParseError {
    ParseError::limit(at, format!("nesting goes past the limit of {MAX_DEPTH} levels"))
}
