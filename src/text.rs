//! Helpers for text: decoding files, escaping untrusted text, and wording messages.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Shr;

use encoding_rs::{Encoding, UTF_8};
use ring::digest::{SHA256, digest};

/// Leaves room for the longest path, and for a message about that path.
const MAX_LINE_BYTES: usize = 8192;
/// Anywhere in a line, each of these begins a command to GitHub's or Azure's CI runner. So does
/// `::` at the start of a line.
const CI_COMMANDS: [&str; 2] = ["##[", "##vso["];

/// Escapes whatever could move a cursor, start a line, reorder text or command a CI runner, so
/// that text from a bundle or a server is safe to print. Very long text is cut short.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_LINE_BYTES && !text.contains(is_unprintable) && !holds_a_command(text) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for character in text.chars().take(MAX_LINE_BYTES + 1) {
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    let mut safe = without_commands(escaped, "\\[");
    if safe.trim_start().starts_with("::") {
        safe = safe.replacen("::", "\\::", 1);
    }
    if safe.len() > MAX_LINE_BYTES {
        safe.truncate(safe.floor_char_boundary(MAX_LINE_BYTES - '…'.len_utf8()));
        safe.push('…');
    }
    Cow::Owned(safe)
}

/// Whether a CI runner would find a command in `text`.
pub fn holds_a_command(text: &str) -> bool {
    CI_COMMANDS.iter().any(|command| text.contains(command))
        || text.lines().any(|line| line.trim_start().starts_with("::"))
}

/// Disarms each CI command in `text`, by writing `escaped_bracket` in place of its `[`.
pub fn without_commands(mut text: String, escaped_bracket: &str) -> String {
    for command in CI_COMMANDS {
        if text.contains(command) {
            text = text.replace(command, &command.replace('[', escaped_bracket));
        }
    }
    text
}

/// Escapes the characters that JSON allows raw but that a terminal or a CI runner would act on.
/// The value of the JSON does not change.
#[cfg(feature = "cli")]
pub fn printable_json(json: String) -> String {
    let json = without_commands(json, "\\u005b");
    let needs_escape = |character: char| character > '~' && is_unprintable(character);
    if !json.contains(needs_escape) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escape(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether this is a control character, a line separator, or a mark that changes text direction.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text of a file, without its byte order mark. The file is read as UTF-8 unless that mark
/// says UTF-16, which is how Windows PowerShell saves a command's output.
pub fn decoded(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let (text, _encoding, is_malformed) = UTF_8.decode(bytes);
    // UTF-32, and UTF-16 without a mark, decode without an error but leave NUL characters.
    if is_malformed || text.contains('\0') {
        return Err("it is neither UTF-8 nor UTF-16 with a byte order mark");
    }
    Ok(text)
}

/// Whether `bytes` start with a byte order mark of UTF-16.
pub fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// The text of a file for which [`is_utf16`] holds, or `None` if the file is damaged.
pub fn from_utf16(bytes: &[u8]) -> Option<String> {
    decoded(bytes).ok().map(Cow::into_owned)
}

/// Counts line breaks as YAML does, for which a carriage return alone is also a break.
pub fn line_breaks(text: impl AsRef<[u8]>) -> usize {
    let bytes = text.as_ref();
    let line_feeds = memchr::memchr_iter(b'\n', bytes).count();
    let lone_returns = memchr::memchr_iter(b'\r', bytes)
        .filter(|position| bytes.get(position + 1) != Some(&b'\n'))
        .count();
    line_feeds + lone_returns
}

/// Writes a number with its noun, such as `1 file` or `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// Joins words as in `a, b or c`.
pub fn alternatives(words: &[&str]) -> String {
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// Joins items as in `a, b, c`. A long list is cut short, and ends with the number left out.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    some_joined_by(", ", items)
}

/// Like [`some_of`], with another separator.
pub fn some_joined_by(separator: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(separator),
        rest => format!("{} and {} more", shown.join(separator), grouped(rest)),
    }
}

/// The name that `typed` is most likely a misspelling of, if any name is close enough.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_EDITS: usize = 3;
    let lowercase = typed.to_lowercase();
    let mut candidates = Vec::new();
    for name in names {
        if name.len().abs_diff(typed.len()) > MAX_EDITS {
            continue;
        }
        let edits = strsim::osa_distance(&lowercase, &name.to_lowercase());
        // A longer name may have more mistakes: one for each five letters.
        if edits <= (name.len() / 5).clamp(1, MAX_EDITS) {
            candidates.push((edits, name));
        }
    }
    let (_, name) = candidates.into_iter().min()?;
    Some(name)
}

/// Lists the few names that are most like `typed`, however different they are.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 5;

    /// The fields are in the order by which names are ranked.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Ranked<'a> {
        is_unrelated: bool,
        edits: usize,
        name: &'a str,
    }

    let typed = typed.to_lowercase();
    let mut ranking = BTreeSet::new();
    for name in names {
        let lowercase = name.to_lowercase();
        let edits = strsim::osa_distance(&typed, &lowercase);
        let is_unrelated = edits > 2 && !lowercase.contains(&typed);
        ranking.insert(Ranked { is_unrelated, edits, name });
    }
    let best: Vec<_> = ranking.iter().take(SHOWN).map(|ranked| printable(ranked.name)).collect();
    best.join(", ")
}

/// Writes a number with commas, such as `1,048,576`.
pub fn grouped(number: usize) -> String {
    if number < 1000 {
        return number.to_string();
    }
    format!("{},{:03}", grouped(number / 1000), number % 1000)
}

/// Writes a limit that is given in bytes in whole mebibytes, such as `64 MiB`.
pub fn in_mib(bytes: impl Shr<u8, Output: Display>) -> String {
    format!("{} MiB", bytes >> 20)
}

/// The first `length` hex digits of the SHA-256 of `text`.
pub fn short_hash(text: &str, length: usize) -> String {
    let mut digits = hex::encode(digest(&SHA256, text.as_bytes()));
    digits.truncate(length);
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
    }

    #[test]
    fn no_command_to_a_ci_runner_is_left_and_a_second_pass_changes_nothing() {
        let long = "\u{1b}".repeat(MAX_LINE_BYTES);
        for text in
            ["::error::x", " \u{a0}::stop-commands::x", "a ###[group]b ##vso[task.x]", &long]
        {
            let safe = printable(text);
            assert!(!holds_a_command(&safe) && safe.len() <= MAX_LINE_BYTES, "{safe}");
            assert_eq!(printable(&safe), safe);
        }
        assert_eq!(printable("[::1] ## [a]"), "[::1] ## [a]");
    }

    #[test]
    fn only_a_byte_order_mark_makes_a_file_utf16() {
        assert_eq!(decoded(b"\xff\xfea\0b\0").unwrap(), "ab");
        assert_eq!(decoded(b"\xfe\xff\0a\0b").unwrap(), "ab");
        assert_eq!(decoded(b"\xef\xbb\xbfab").unwrap(), "ab");
        for bytes in [&b"a\0b\0"[..], b"\xff\xfea", b"a\x92"] {
            assert!(decoded(bytes).unwrap_err().contains("byte order mark"));
        }
    }

    #[test]
    #[cfg(feature = "cli")]
    fn json_keeps_its_value_and_loses_its_control_characters() {
        assert_eq!(printable_json("[\n\"\u{9b}é\u{202e}\"]".into()), "[\n\"\\u009bé\\u202e\"]");
    }
}
