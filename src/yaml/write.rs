//! Writes YAML that kubectl reads back as the same value.
//!
//! General emitters quote by YAML 1.2's rules, and Go would then take `y`, `0o17` or `1_000` for
//! something else than the string it was. This one asks the reader beside it.

use std::fmt::Write;

use serde_json::Value;

use super::scalar::ScalarType;
use crate::text::{holds_a_command, is_unprintable, without_commands};

pub fn to_yaml(value: &Value) -> String {
    let mut yaml = String::new();
    write_value(&mut yaml, value, 0);
    yaml
}

/// Continues the current line, and ends its last one.
fn write_value(yaml: &mut String, value: &Value, indent: usize) {
    let start_line = |yaml: &mut String, index: usize| write_spaces(yaml, indent * index.min(1));
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, value)) in members.iter().enumerate() {
                start_line(yaml, index);
                write_inline(yaml, key);
                let below = match value {
                    Value::Object(members) if !members.is_empty() => Some(indent + 2),
                    Value::Array(items) if !items.is_empty() => Some(indent),
                    _ => None,
                };
                yaml.push_str(if below.is_some() { ":\n" } else { ": " });
                write_spaces(yaml, below.unwrap_or_default());
                write_value(yaml, value, below.unwrap_or(indent + 2));
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                start_line(yaml, index);
                yaml.push_str("- ");
                write_value(yaml, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && suits_a_block(text) => {
            yaml.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                start_line(yaml, line.len());
                yaml.extend([line, "\n"]);
            }
        }
        Value::String(text) => {
            write_inline(yaml, text);
            yaml.push('\n');
        }
        other => yaml.extend([&other.to_string(), "\n"]),
    }
}

fn write_spaces(yaml: &mut String, count: usize) {
    const SPACES: &str = "                                ";
    (0..count / SPACES.len()).for_each(|_| yaml.push_str(SPACES));
    yaml.push_str(SPACES.get(..count % SPACES.len()).unwrap_or_default());
}

fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && text.split('\n').all(|line| is_printable_ascii(line) || !line.contains(needs_escape))
        && !holds_a_command(text)
}

/// It spares nearly all text a look at each character. With no early exit, it has no branch.
fn is_printable_ascii(text: &str) -> bool {
    text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
}

fn needs_escape(character: char) -> bool {
    is_unprintable(character) || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn write_inline(yaml: &mut String, text: &str) {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.bytes().all(|byte| {
            byte.is_ascii_alphanumeric() || matches!(byte, b'+'..=b'/' | b'_' | b'=' | b':' | b'@')
        })
        && !text.ends_with(':')
        && ScalarType::of_plain(text) == ScalarType::Text;
    if is_plain {
        return yaml.push_str(text);
    }
    let is_simple = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let simple = text.bytes().take_while(is_simple).count();
    let (start, rest) = text.split_at_checked(simple).unwrap_or(("", text));
    let mut quoted = start.to_owned();
    for character in rest.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
            _ if needs_escape(character) => drop(write!(quoted, "\\u{:04x}", u32::from(character))),
            _ => quoted.push(character),
        }
    }
    yaml.extend(["\"", &without_commands(quoted, "\\u005b"), "\""]);
}
