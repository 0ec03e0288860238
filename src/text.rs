//! Small helpers for the text that people read.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Escapes all that could move a cursor, start a line or reorder text, so that words from a bundle
/// or a server stay words.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let spell = |c: char| if is_unprintable(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

/// The same JSON, with escapes for what JSON allows raw and a terminal would act on.
pub fn printable_json(json: String) -> String {
    let needs_escape = |character: char| character > '~' && is_unprintable(character);
    if !json.contains(needs_escape) {
        return json;
    }
    let spell =
        |c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(spell).collect()
}

pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Windows PowerShell saves a command's output so.
pub fn is_utf16(bytes: &[u8]) -> bool {
    let has_mark = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    has_mark || matches!(bytes, [1..=0x7f, 0, 1..=0x7f, 0, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..])
}

pub fn from_utf16(bytes: &[u8]) -> Option<String> {
    let unit =
        if matches!(bytes, [0 | 0xfe, ..]) { u16::from_be_bytes } else { u16::from_le_bytes };
    let (pairs, odd_byte) = bytes.as_chunks();
    let text: Option<String> =
        char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
    let text = text.filter(|text| odd_byte.is_empty() && !text.contains('\0'))?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `1,048,576`.
pub fn grouped(number: usize) -> String {
    match (number / 1000, number % 1000) {
        (0, units) => units.to_string(),
        (thousands, units) => format!("{},{units:03}", grouped(thousands)),
    }
}

/// The first `length` hex digits of the SHA-256 of `text`.
pub fn short_hash(text: &str, length: usize) -> String {
    hex::encode(Sha256::digest(text)).chars().take(length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
    }

    #[test]
    fn json_keeps_its_value_and_loses_its_control_characters() {
        assert_eq!(printable_json("[\n\"\u{9b}é\u{202e}\"]".into()), "[\n\"\\u009bé\\u202e\"]");
    }
}
