//! Small helpers for the text that people read and the names that Kubernetes accepts.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Escapes all that could move a cursor, start a line or reorder text, so that words from a bundle
/// or a server stay words.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// [`printable`] for text whose line breaks are our own.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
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

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `1,048,576`.
pub fn grouped(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

/// The first `length` hex digits of the SHA-256 of `text`.
pub fn short_hash(text: &str, length: usize) -> String {
    hex::encode(Sha256::digest(text)).chars().take(length).collect()
}

/// A name that is legal for every kind and as a label value: as much of `readable` as fits, then a
/// hash of `identity`, which keeps apart what shortening would merge.
pub fn object_name(readable: &str, identity: &str) -> String {
    const HASH_LENGTH: usize = 10;
    /// A DNS label's 63 bytes, less the hash, its hyphen and room for a suffix such as `-part-12`.
    const READABLE_LENGTH: usize = 63 - HASH_LENGTH - 1 - 9;

    let words =
        readable.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(READABLE_LENGTH);
    let name = format!("{}-{}", stem.trim_end_matches('-'), short_hash(identity, HASH_LENGTH));
    name.trim_start_matches('-').to_owned()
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

    #[test]
    fn object_names_are_legal_at_any_length() {
        assert_eq!(object_name("My.Plan/etcd:v1", "a"), "my-plan-etcd-v1-ca978112ca");
        assert_eq!(object_name("…", "a"), "ca978112ca");
        assert_eq!(object_name(&"x".repeat(300), "a").len(), 54);
    }
}
