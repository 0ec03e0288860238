//! Writes the minified JSON that OLM would make of a document.

use std::io::Write;

use super::node::{Node, Parsed, Value};
use super::scalar::ScalarType;

pub fn to_json(node: &Node<'_>) -> Vec<u8> {
    let mut json = Vec::new();
    write_node(&mut json, node);
    json
}

/// Whether the whole document would take more than `limit` bytes. Most large ones are mainly
/// indentation, and a glance shows that they do not.
pub fn json_exceeds(Parsed { root, abridged_bytes, .. }: &Parsed<'_>, limit: usize) -> bool {
    let exceeds = |bytes: usize| bytes + abridged_bytes > limit;
    exceeds(most_json_bytes(root)) && exceeds(to_json(root).len())
}

/// With the comma or colon after it.
fn most_json_bytes(node: &Node<'_>) -> usize {
    let text = |text: &str| {
        let cost = |byte| usize::from(byte < b' ') * 5 + usize::from(matches!(byte, b'"' | b'\\'));
        text.len() + text.bytes().map(cost).sum::<usize>() + 3
    };
    match &node.value {
        Value::Scalar(ScalarType::Text, it) => text(it),
        Value::Scalar(..) => 32,
        Value::List(items) => items.iter().map(most_json_bytes).sum::<usize>() + 3,
        Value::Map(members) => {
            members.iter().map(|it| text(&it.key) + most_json_bytes(&it.node)).sum::<usize>() + 3
        }
    }
}

pub fn to_value(node: &Node<'_>) -> serde_json::Value {
    match &node.value {
        Value::Scalar(ScalarType::Text, text) => text.as_ref().into(),
        // A number is what Go's way of writing it makes it.
        Value::Scalar(..) => serde_json::from_slice(&to_json(node)).unwrap_or_default(),
        Value::List(items) => items.iter().map(to_value).collect(),
        Value::Map(members) => members.iter().map(|it| (&*it.key, to_value(&it.node))).collect(),
    }
}

fn write_node(json: &mut Vec<u8>, node: &Node<'_>) {
    match &node.value {
        Value::Scalar(meaning, text) => write_scalar(json, *meaning, text),
        Value::List(items) => write_all(json, *b"[]", items, write_node),
        Value::Map(members) => write_all(json, *b"{}", members, |json, member| {
            write_scalar(json, ScalarType::Text, &member.key);
            json.push(b':');
            write_node(json, &member.node);
        }),
    }
}

fn write_all<T>(json: &mut Vec<u8>, ends: [u8; 2], items: &[T], write: fn(&mut Vec<u8>, &T)) {
    let [open, close] = ends;
    json.push(open);
    for (index, item) in items.iter().enumerate() {
        json.extend((index > 0).then_some(b','));
        write(json, item);
    }
    json.push(close);
}

fn write_scalar(json: &mut Vec<u8>, meaning: ScalarType, text: &str) {
    // Writing to a `Vec` cannot fail.
    let _ = match meaning {
        ScalarType::Null => json.write_all(b"null"),
        ScalarType::Bool(boolean) => write!(json, "{boolean}"),
        ScalarType::Integer(integer) => write!(json, "{integer}"),
        ScalarType::Unsigned(integer) => write!(json, "{integer}"),
        // Go writes a whole float without a point, and Kubernetes then reads an integer.
        ScalarType::Float(0.0) => json.write_all(b"0"),
        ScalarType::Float(float) if (1e-6..1e21).contains(&float.abs()) => write!(json, "{float}"),
        ScalarType::Float(float) => write!(json, "{float:e}"),
        ScalarType::Text => serde_json::to_writer(json, text).map_err(Into::into),
    };
}

/// Drops the white space of what is JSON already, and leaves every token as it was typed.
pub fn minify_json(json: &str) -> Vec<u8> {
    let (mut in_string, mut escaped) = (false, false);
    let is_kept = |&byte: &u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    };
    json.bytes().filter(is_kept).collect()
}
