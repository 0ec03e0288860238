//! Writes YAML that kubectl reads back as the same value.
//!
//! General emitters quote by YAML 1.2's rules, and Go would then take `y`, `0o17` or `1_000` for
//! something else than the string it was. This one asks the reader beside it.

use std::fmt::Write;

use serde_json::Value;

use super::scalar::Meaning;
use crate::text::{holds_a_command, is_unprintable, without_commands};

pub fn to_yaml(value: &Value) -> String {
    let mut yaml = String::new();
    write_value(&mut yaml, value, 0);
    yaml
}

/// Continues the current line, and ends its last one.
fn write_value(yaml: &mut String, value: &Value, indent: usize) {
    let start_line = |yaml: &mut String, index: usize| *yaml += &" ".repeat(indent * index.min(1));
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, value)) in members.iter().enumerate() {
                start_line(yaml, index);
                write_inline(yaml, key);
                let below = |more: &str| format!(":\n{:indent$}{more}", "");
                let (lead, inner) = match value {
                    Value::Object(members) if !members.is_empty() => (below("  "), indent + 2),
                    Value::Array(items) if !items.is_empty() => (below(""), indent),
                    _ => (": ".into(), indent + 2),
                };
                yaml.push_str(&lead);
                write_value(yaml, value, inner);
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

fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && !text.contains(|c| c != '\n' && needs_escape(c))
        && !holds_a_command(text)
}

fn needs_escape(character: char) -> bool {
    is_unprintable(character) || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn write_inline(yaml: &mut String, text: &str) {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./+=:@,".contains(&byte))
        && !text.ends_with(':')
        && Meaning::of_plain(text) == Meaning::Text;
    if is_plain {
        return yaml.push_str(text);
    }
    let mut quoted = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
            _ if needs_escape(character) => drop(write!(quoted, "\\u{:04x}", u32::from(character))),
            _ => quoted.push(character),
        }
    }
    yaml.extend(["\"", &without_commands(quoted, "\\u005b"), "\""]);
}
