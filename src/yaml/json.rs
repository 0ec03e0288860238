//! Makes the JSON that OLM would make of a document.

use std::io::Write;

use super::node::{Node, Value};
use super::parsed::Parsed;
use super::scalar::ScalarType;

/// Room for any number, boolean or null, and the comma after it.
const MAX_NON_STRING_BYTES: usize = 32;
/// Two brackets or quotes, and the comma or colon after them.
const PUNCTUATION_BYTES: usize = 3;

/// Writes minified JSON.
pub fn to_json(node: &Node<'_>) -> Vec<u8> {
    let mut json = Vec::new();
    write_node(&mut json, node);
    json
}

pub fn to_value(node: &Node<'_>) -> serde_json::Value {
    match &node.value {
        Value::Scalar(ScalarType::Text, text) => text.as_ref().into(),
        // Go's way of writing a number decides whether it is an integer. An infinity becomes null.
        Value::Scalar(..) => serde_json::from_slice(&to_json(node)).unwrap_or_default(),
        Value::List(items) => items.iter().map(to_value).collect(),
        Value::Map(members) => {
            members.iter().map(|member| (&*member.key, to_value(&member.node))).collect()
        }
    }
}

/// Whether the whole document would take more than `limit` bytes as JSON.
pub fn json_exceeds(parsed: &Parsed<'_>, limit: usize) -> bool {
    // Most large documents are mainly indentation, so a quick upper bound usually settles it.
    if max_json_bytes(&parsed.root) + parsed.abridged_bytes <= limit {
        return false;
    }
    to_json(&parsed.root).len() + parsed.abridged_bytes > limit
}

fn max_json_bytes(node: &Node<'_>) -> usize {
    match &node.value {
        Value::Scalar(ScalarType::Text, text) => max_string_bytes(text),
        Value::Scalar(..) => MAX_NON_STRING_BYTES,
        Value::List(items) => items.iter().map(max_json_bytes).sum::<usize>() + PUNCTUATION_BYTES,
        Value::Map(members) => {
            let mut bytes = PUNCTUATION_BYTES;
            for member in members.iter() {
                bytes += max_string_bytes(&member.key) + max_json_bytes(&member.node);
            }
            bytes
        }
    }
}

fn max_string_bytes(text: &str) -> usize {
    let escaped_length = |byte: u8| match byte {
        ..b' ' => r"\u0000".len(),
        b'"' | b'\\' => 2,
        _ => 1,
    };
    text.bytes().map(escaped_length).sum::<usize>() + PUNCTUATION_BYTES
}

fn write_node(json: &mut Vec<u8>, node: &Node<'_>) {
    match &node.value {
        Value::Scalar(scalar_type, text) => write_scalar(json, *scalar_type, text),
        Value::List(items) => {
            json.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    json.push(b',');
                }
                write_node(json, item);
            }
            json.push(b']');
        }
        Value::Map(members) => {
            json.push(b'{');
            for (index, member) in members.iter().enumerate() {
                if index > 0 {
                    json.push(b',');
                }
                write_scalar(json, ScalarType::Text, &member.key);
                json.push(b':');
                write_node(json, &member.node);
            }
            json.push(b'}');
        }
    }
}

fn write_scalar(json: &mut Vec<u8>, scalar_type: ScalarType, text: &str) {
    // Writing to a `Vec` cannot fail.
    let _ = match scalar_type {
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

/// Drops the white space from text that is JSON already, and leaves every token as it was written.
pub fn minify_json(json: &str) -> Vec<u8> {
    let mut minified = Vec::new();
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in json.bytes() {
        if byte == b'"' && !is_escaped {
            is_in_string = !is_in_string;
        }
        is_escaped = is_in_string && byte == b'\\' && !is_escaped;
        if is_in_string || !byte.is_ascii_whitespace() {
            minified.push(byte);
        }
    }
    minified
}
