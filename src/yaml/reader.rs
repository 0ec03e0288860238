//! Turns one document's events into nodes: aliases, merges, duplicate keys and the limits on them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine;
use granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::budget::ParseBudget;
use super::dialect::{self, Dialect};
use super::node::{Detail, Member, Node, ParseError, Parsed, Value, syntax};
use super::scalar::ScalarType;

/// Real CRDs nest about 30 deep. The limit keeps recursion within any thread's stack.
const MAX_DEPTH: usize = 256;
/// Of one document, held in memory at once. The largest published CRD has 22,000.
pub const MAX_VALUES: usize = 100_000;
/// What a value weighs beside its text, so that empty ones count too.
const VALUE_WEIGHT: usize = 16;
/// More reports of the same slip in one document would not help.
const MAX_DUPLICATES: usize = 5;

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

pub(super) fn read<'a>(
    text: &'a str,
    is_json: bool,
    detail: Detail,
    budget: &ParseBudget,
) -> Result<Parsed<'a>, ParseError> {
    let mut reader = Reader {
        text,
        events: events(text),
        dialect: (!is_json).then(|| Dialect::of(text)),
        budget,
        anchors: HashMap::new(),
        members: Vec::new(),
        empty: (Rc::default(), Rc::default()),
        size: Size::default(),
        aliased_values: 0,
        kept: 0,
        duplicates: Vec::new(),
        not_finite: None,
        in_doubt: false,
    };
    let root = reader.root(detail.levels())?;
    let in_doubt = reader.in_doubt || reader.dialect.is_some_and(|dialect| dialect.differs);
    let Reader { duplicates, not_finite, kept, aliased_values, .. } = reader;
    let values = kept + aliased_values;
    Ok(Parsed { root, duplicates, not_finite, in_doubt, values, abridged_bytes: 0 })
}

/// What a node comes to with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// Where a node stands, and how many levels of it to keep.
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
struct Pending<'a> {
    member: Member<'a>,
    /// Overriding what `<<` brought is its purpose, and no slip.
    merged: bool,
}

struct Reader<'a, 'b> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    dialect: Option<Dialect<'a>>,
    budget: &'b ParseBudget,
    anchors: HashMap<usize, (Node<'a>, Size)>,
    /// One stack serves all open maps, so that a map which is not kept allocates nothing.
    members: Vec<Pending<'a>>,
    empty: (Rc<[Node<'a>]>, Rc<[Member<'a>]>),
    size: Size,
    aliased_values: usize,
    kept: usize,
    duplicates: Vec<(String, usize)>,
    not_finite: Option<usize>,
    in_doubt: bool,
}

impl<'a> Reader<'a, '_> {
    fn root(&mut self, keep: usize) -> Result<Node<'a>, ParseError> {
        let mut root = Node { at: 0, value: Value::Scalar(ScalarType::Null, Cow::Borrowed("")) };
        loop {
            match self.next()? {
                (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
                (Event::StreamEnd, _) => return Ok(root),
                (_, at) if self.size.values > 0 => {
                    return Err(syntax(at, "content follows the end of the document"));
                }
                (event, at) => root = self.node(event, at, Level { depth: 0, keep })?,
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), ParseError> {
        loop {
            let (event, span) = match self.events.next_event() {
                Some(next) => next.map_err(|error| self.fault(&error))?,
                None => return Err(syntax(self.text.len(), "the document ends too early")),
            };
            if let Some(dialect) = &mut self.dialect {
                dialect.check(&event, &span)?;
            }
            if !matches!(event, Event::Anchor(..)) {
                return Ok((event, span.start.byte_offset().unwrap_or_default()));
            }
        }
    }

    fn fault(&self, error: &ScanError) -> ParseError {
        let by_characters = || Some(self.text.char_indices().nth(error.marker().index())?.0);
        let at = error.marker().byte_offset().or_else(by_characters).unwrap_or(self.text.len());
        // Text that was copied from a web page has these, and the parser stumbles a line later.
        let (before, after) = self.text.split_at_checked(at).unwrap_or_default();
        let mut nearby = before.rsplit('\n').take(2).chain(after.lines().next());
        let has_no_break_space = nearby.any(|line| line.contains('\u{a0}'));
        match error.kind() {
            granit_parser::ErrorKind::RecursionLimitExceeded => too_deep(at),
            _ if has_no_break_space => {
                let cause = "this line or the one before has a no-break space (U+00A0)";
                syntax(at, format!("{}; {cause}", explain(error)))
            }
            _ => syntax(at, explain(error)),
        }
    }

    fn node(&mut self, event: Event<'a>, at: usize, level: Level) -> Result<Node<'a>, ParseError> {
        let Some(anchor) = event.anchor_id() else { return self.value(event, at, level) };
        // An alias may stand anywhere, so as much is kept as of the root.
        let before = std::mem::replace(&mut self.size.depth, level.depth);
        let Size { values, bytes, .. } = self.size;
        let node =
            self.value(event, at, Level { keep: level.keep.max(Detail::OUTLINE_LEVELS), ..level })?;
        let size = Size {
            values: self.size.values - values,
            bytes: self.size.bytes - bytes,
            depth: self.size.depth - level.depth,
        };
        self.size.depth = self.size.depth.max(before);
        self.keep_one(at)?;
        self.anchors.insert(anchor, (node.clone(), size));
        Ok(node)
    }

    fn value(&mut self, event: Event<'a>, at: usize, level: Level) -> Result<Node<'a>, ParseError> {
        self.size.values += 1;
        self.size.bytes += VALUE_WEIGHT;
        let value = match event {
            Event::Scalar(text, style, _, tag) => self.scalar(text, style, tag.as_deref(), at)?,
            Event::MappingStart(..) => self.map(at, level)?,
            Event::SequenceStart(..) => self.list(at, level)?,
            Event::Alias(anchor) => self.alias(anchor, at, level)?,
            _ => return Err(syntax(at, "a value is missing")),
        };
        Ok(Node { at, value })
    }

    fn scalar(
        &mut self,
        text: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
        at: usize,
    ) -> Result<Value<'a>, ParseError> {
        self.size.bytes += text.len();
        self.in_doubt |= tag.is_some_and(|tag| {
            !matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null"))
        });
        let core_tag =
            tag.map(|it| it.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default());
        let meaning = match core_tag.as_deref() {
            None if style == ScalarStyle::Plain => ScalarType::of_plain(&text),
            None => ScalarType::Text,
            Some("binary") => {
                let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\n', '\r'], ""));
                let bytes = bytes.map_err(|_| syntax(at, "the !!binary value is not base64"))?;
                let text = String::from_utf8_lossy(&bytes).into_owned();
                return Ok(Value::Scalar(ScalarType::Text, text.into()));
            }
            Some(tag) => ScalarType::of_tagged(tag, &text)
                .ok_or_else(|| syntax(at, format!("the value is no !!{tag}")))?,
        };
        if matches!(meaning, ScalarType::Float(float) if !float.is_finite()) {
            self.not_finite.get_or_insert(at);
        }
        Ok(Value::Scalar(meaning, text))
    }

    fn list(&mut self, at: usize, level: Level) -> Result<Value<'a>, ParseError> {
        self.descend(at, level.depth + 1)?;
        let mut items = Vec::new();
        loop {
            let (event, at) = self.next()?;
            if matches!(event, Event::SequenceEnd) {
                let items = if items.is_empty() { self.empty.0.clone() } else { items.into() };
                return Ok(Value::List(items));
            }
            self.budget.draw_values(1, at)?;
            let item = self.node(event, at, level.inner())?;
            if level.keep > 0 {
                self.keep_one(at)?;
                items.push(item);
            }
        }
    }

    fn map(&mut self, at: usize, level: Level) -> Result<Value<'a>, ParseError> {
        self.descend(at, level.depth + 1)?;
        let first = self.members.len();
        loop {
            let (event, at) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return Ok(self.close_map(first, level));
            }
            self.budget.draw_values(1, at)?;
            match event {
                Event::Scalar(it, style, 0, tag)
                    if it == "<<" && is_merge(style, tag.as_deref()) =>
                {
                    self.merge(level)?
                }
                event => {
                    let key = self.node(event, at, level.inner())?;
                    let key = self.key(key)?;
                    let (event, value_at) = self.next()?;
                    let node = self.node(event, value_at, level.inner())?;
                    self.push_member(Member { key, at, node }, false)?;
                }
            }
        }
    }

    /// JSON keys are strings, and Kubernetes converts only some other kinds.
    fn key(&mut self, key: Node<'a>) -> Result<Cow<'a, str>, ParseError> {
        Ok(match key.value {
            Value::Scalar(ScalarType::Text, text) => text,
            Value::Scalar(ScalarType::Bool(boolean), _) => boolean.to_string().into(),
            Value::Scalar(ScalarType::Integer(integer), _) => integer.to_string().into(),
            Value::Scalar(ScalarType::Float(float), _) => {
                // Go prints it at single precision, and outside this range with an exponent.
                self.in_doubt |= !(1e-3..1e5).contains(&float.abs());
                (float as f32).to_string().into()
            }
            _ => {
                let message = format!("a key is {}, which JSON cannot hold", key.type_name());
                return Err(syntax(key.at, message));
            }
        })
    }

    /// As in Go, what `<<` brings overrides the keys before it, and the first of a list wins.
    fn merge(&mut self, level: Level) -> Result<(), ParseError> {
        let (event, at) = self.next()?;
        let is_list = matches!(event, Event::SequenceStart(..));
        let inner = Level { depth: level.depth + 1, keep: level.keep.saturating_add(1) };
        let merged = self.node(event, at, inner)?;
        let maps = if is_list { merged.items() } else { std::slice::from_ref(&merged) };
        for map in maps.iter().rev() {
            let Value::Map(members) = &map.value else {
                return Err(syntax(map.at, "`<<` takes a map or a list of maps"));
            };
            members.iter().try_for_each(|member| self.push_member(member.clone(), true))?;
        }
        Ok(())
    }

    fn push_member(&mut self, member: Member<'a>, merged: bool) -> Result<(), ParseError> {
        self.keep_one(member.at)?;
        self.members.push(Pending { member, merged });
        Ok(())
    }

    fn close_map(&mut self, first: usize, level: Level) -> Value<'a> {
        let open = self.members.get(first..).unwrap_or_default();
        let repeats = repeats(open);
        for (earlier, later) in repeats.iter().filter_map(|&(a, b)| open.get(a).zip(open.get(b))) {
            // `1` and `"1"` are two keys to Go until JSON merges them, in no fixed order.
            self.in_doubt |= ScalarType::of_plain(&later.member.key) != ScalarType::Text;
            if !earlier.merged && !later.merged && self.duplicates.len() < MAX_DUPLICATES {
                self.duplicates.push((later.member.key.to_string(), later.member.at));
            }
        }
        if level.keep == 0 {
            self.kept -= open.len();
            self.members.truncate(first);
            return Value::Map(self.empty.1.clone());
        }
        let is_kept = |index| repeats.binary_search_by_key(&index, |&(it, _)| it).is_err();
        let members = self.members.drain(first..).enumerate().filter(|(index, _)| is_kept(*index));
        Value::Map(members.map(|(_, pending)| pending.member).collect())
    }

    fn alias(&mut self, anchor: usize, at: usize, level: Level) -> Result<Value<'a>, ParseError> {
        let known = self.anchors.get(&anchor).cloned();
        let (node, size) = known.ok_or_else(|| syntax(at, "an anchor contains itself"))?;
        self.descend(at, level.depth + size.depth)?;
        self.size.values += size.values;
        self.size.bytes += size.bytes;
        self.aliased_values += size.values;
        if dialect::has_too_many_aliases(self.aliased_values, self.size.values) {
            let message = "aliases make up more of the document than OLM allows".into();
            return Err(ParseError::Limit { at, message });
        }
        self.budget.draw_alias(size.bytes, at)?;
        Ok(node.value)
    }

    fn descend(&mut self, at: usize, depth: usize) -> Result<(), ParseError> {
        self.size.depth = self.size.depth.max(depth);
        if depth > MAX_DEPTH { Err(too_deep(at)) } else { Ok(()) }
    }

    fn keep_one(&mut self, at: usize) -> Result<(), ParseError> {
        self.kept += 1;
        if self.kept > MAX_VALUES { Err(too_many_values(at)) } else { Ok(()) }
    }
}

/// The parser's words, but for the one sentence in which it quotes the text.
pub(super) fn explain(error: &ScanError) -> String {
    match error.kind() {
        granit_parser::ErrorKind::UnexpectedCharacter { .. } => {
            "unexpected character; put a value that starts with it in quotes".into()
        }
        _ => error.info().to_string(),
    }
}

pub(super) fn too_many_values(at: usize) -> ParseError {
    let limit = crate::text::count(MAX_VALUES, "value");
    ParseError::Limit { at, message: format!("the document is past the limit of {limit}") }
}

/// Of the key `<<`. yq writes it with the tag.
fn is_merge(style: ScalarStyle, tag: Option<&Tag>) -> bool {
    let is_its_tag =
        |it: &Tag| it.suffix_in_namespace("tag:yaml.org,2002:").is_some_and(|it| it == "merge");
    tag.map_or(style == ScalarStyle::Plain, is_its_tag)
}

/// Each member that a later one overrides, with that later one, in order.
fn repeats(members: &[Pending<'_>]) -> Vec<(usize, usize)> {
    // Generators sort their keys, which settles most maps at one glance.
    if members.is_sorted_by(|a, b| a.member.key < b.member.key) {
        return Vec::new();
    }
    let mut keys: Vec<_> = members.iter().map(|pending| &pending.member.key).zip(0..).collect();
    keys.sort_unstable();
    let mut repeats: Vec<_> =
        keys.array_windows().filter(|[a, b]| a.0 == b.0).map(|[a, b]| (a.1, b.1)).collect();
    repeats.sort_unstable();
    repeats
}

fn too_deep(at: usize) -> ParseError {
    ParseError::Limit { at, message: format!("nesting goes past the limit of {MAX_DEPTH} levels") }
}
