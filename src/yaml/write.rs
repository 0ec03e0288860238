//! Writes YAML that kubectl reads back as the same value.
//!
//! General emitters quote by the rules of YAML 1.2. Go would then take the strings `y`, `0o17` and
//! `1_000` for a boolean and two numbers. This writer asks our own reader which strings need
//! quotes.

use serde_json::{Map, Value};

use super::scalar::ScalarType;
use crate::text::{holds_a_command, is_unprintable, without_commands};

pub fn to_yaml(value: &Value) -> String {
    let mut yaml = String::new();
    write_value(&mut yaml, value, 0);
    yaml
}

/// Continues the current line, and ends the last line that it writes.
fn write_value(yaml: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(members) if !members.is_empty() => write_map(yaml, members, indent),
        Value::Array(items) if !items.is_empty() => write_list(yaml, items, indent),
        Value::String(text) if indent > 0 && suits_a_block(text) => write_block(yaml, text, indent),
        Value::String(text) => {
            write_inline_string(yaml, text);
            yaml.push('\n');
        }
        other => {
            yaml.push_str(&other.to_string());
            yaml.push('\n');
        }
    }
}

fn write_map(yaml: &mut String, members: &Map<String, Value>, indent: usize) {
    for (index, (key, value)) in members.iter().enumerate() {
        if index > 0 {
            write_spaces(yaml, indent);
        }
        write_inline_string(yaml, key);
        match value {
            Value::Object(members) if !members.is_empty() => {
                yaml.push_str(":\n");
                write_spaces(yaml, indent + 2);
                write_map(yaml, members, indent + 2);
            }
            // As kubectl writes it, a list is not indented under its key.
            Value::Array(items) if !items.is_empty() => {
                yaml.push_str(":\n");
                write_spaces(yaml, indent);
                write_list(yaml, items, indent);
            }
            _ => {
                yaml.push_str(": ");
                write_value(yaml, value, indent + 2);
            }
        }
    }
}

fn write_list(yaml: &mut String, items: &[Value], indent: usize) {
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            write_spaces(yaml, indent);
        }
        yaml.push_str("- ");
        write_value(yaml, item, indent + 2);
    }
}

fn write_block(yaml: &mut String, text: &str, indent: usize) {
    yaml.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        if !line.is_empty() {
            write_spaces(yaml, indent);
        }
        yaml.push_str(line);
        yaml.push('\n');
    }
}

/// Half of a CRD's bytes are indentation, so the spaces are copied many at a time.
fn write_spaces(yaml: &mut String, count: usize) {
    const SPACES: &str = "                                ";
    for _ in 0..count / SPACES.len() {
        yaml.push_str(SPACES);
    }
    yaml.push_str(SPACES.get(..count % SPACES.len()).unwrap_or_default());
}

fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && text.split('\n').all(|line| is_printable_ascii(line) || !line.contains(needs_escape))
        && !holds_a_command(text)
}

/// This quick test spares nearly all text the slower test of each character. It is faster than
/// `all` because it has no early exit, and so no branch.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes().fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~'))
}

fn needs_escape(character: char) -> bool {
    is_unprintable(character) || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn write_inline_string(yaml: &mut String, text: &str) {
    if needs_no_quotes(text) {
        yaml.push_str(text);
        return;
    }
    yaml.push('"');
    yaml.push_str(&without_commands(escape(text), "\\u005b"));
    yaml.push('"');
}

fn needs_no_quotes(text: &str) -> bool {
    let is_safe = |byte: u8| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'+'..=b'/' | b'_' | b'=' | b':' | b'@')
    };
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(is_safe)
        && !text.ends_with(':')
        && ScalarType::of_plain(text) == ScalarType::Text
}

fn escape(text: &str) -> String {
    // Most strings have nothing to escape, and are copied in one piece.
    let is_literal = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let literal_bytes = text.bytes().take_while(is_literal).count();
    let (start, rest) = text.split_at_checked(literal_bytes).unwrap_or(("", text));
    let mut escaped = start.to_owned();
    for character in rest.chars() {
        if matches!(character, '"' | '\\' | '\n' | '\r' | '\t') {
            escaped.extend(character.escape_default());
        } else if needs_escape(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
