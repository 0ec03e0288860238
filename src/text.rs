//! Small helpers for the text that people read.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Shr;

use ring::digest::{SHA256, digest};

/// Room for the longest path, and for a message about it.
const MAX_LINE_BYTES: usize = 8192;
/// Anywhere in a line, these begin a command to GitHub's or Azure's CI runner. So does `::` at its start.
const COMMANDS: [&str; 2] = ["##[", "##vso["];

/// Escapes all that could move a cursor, start a line, reorder text or command a CI runner, so that
/// words from a bundle or a server stay words. It also cuts what nobody would read.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_LINE_BYTES && !text.contains(is_unprintable) && !holds_a_command(text) {
        return Cow::Borrowed(text);
    }
    let spell = |c: char| if is_unprintable(c) { c.escape_default().to_string() } else { c.into() };
    let mut safe =
        without_commands(text.chars().take(MAX_LINE_BYTES + 1).map(spell).collect(), "\\[");
    if safe.trim_start().starts_with("::") {
        safe = safe.replacen("::", "\\::", 1);
    }
    if safe.len() > MAX_LINE_BYTES {
        safe.truncate(safe.floor_char_boundary(MAX_LINE_BYTES - '…'.len_utf8()));
        safe.push('…');
    }
    safe.into()
}

pub fn holds_a_command(text: &str) -> bool {
    let starts_one = |line: &str| line.trim_start().starts_with("::");
    COMMANDS.iter().any(|it| text.contains(it)) || text.lines().any(starts_one)
}

/// With another spelling for the bracket that would begin one.
pub fn without_commands(text: String, bracket: &str) -> String {
    COMMANDS.iter().fold(text, |text, command| match text.contains(command) {
        true => text.replace(command, &command.replace('[', bracket)),
        false => text,
    })
}

/// The same JSON, with escapes for what JSON allows raw and a terminal or a CI runner would act on.
pub fn printable_json(json: String) -> String {
    let json = without_commands(json, "\\u005b");
    let needs_escape = |character: char| character > '~' && is_unprintable(character);
    if !json.contains(needs_escape) {
        return json;
    }
    let spell =
        |c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(spell).collect()
}

/// For Markdown: between more backticks than it holds in a row, and so never markup.
pub fn code_span(text: &str) -> String {
    let text = printable(text);
    let fence = "`".repeat(1 + text.split(|it| it != '`').map(str::len).max().unwrap_or_default());
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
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
    let units = pairs.iter().copied().map(unit).skip_while(|unit| *unit == 0xfeff);
    let text: Option<String> = char::decode_utf16(units).map(Result::ok).collect();
    text.filter(|text| odd_byte.is_empty() && !text.contains('\0'))
}

/// The text of a file in UTF-8 or UTF-16, without its byte order mark.
pub fn decoded(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    let text = match is_utf16(bytes) {
        true => from_utf16(bytes).map(Cow::Owned),
        false => str::from_utf8(bytes).ok().map(|it| it.trim_start_matches('\u{feff}').into()),
    };
    text.ok_or("it is neither UTF-8 nor UTF-16")
}

/// As YAML counts them: a carriage return alone is one too.
pub fn line_breaks(text: impl AsRef<[u8]>) -> usize {
    let bytes = text.as_ref();
    let alone = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    memchr::memchr_iter(b'\n', bytes).count() + alone.count()
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `a, b or c`.
pub fn alternatives(words: &[&str]) -> String {
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// `a, b, c`, or the first of a long list and the number of the rest.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    some_joined_by(", ", items)
}

pub fn some_joined_by(separator: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(separator),
        rest => format!("{} and {} more", shown.join(separator), grouped(rest)),
    }
}

/// The name that `typed` is most likely a slip for, if it is near any.
pub fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |name: &str| strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase());
    let near = names.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= 3);
    let near = near.map(|name| (distance(name), name));
    near.filter(|(edits, name)| *edits <= (name.len() / 5).clamp(1, 3)).min().map(|(_, name)| name)
}

/// The few names that are most like `typed`, however far they are, as a list.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let rank = |name: &'a str| {
        let lower = name.to_lowercase();
        let edits = strsim::osa_distance(&typed, &lower);
        (edits > 2 && !lower.contains(&typed), edits, name)
    };
    let ranked = std::collections::BTreeSet::from_iter(names.into_iter().map(rank));
    Vec::from_iter(ranked.into_iter().take(5).map(|(.., name)| printable(name))).join(", ")
}

/// `1,048,576`.
pub fn grouped(number: usize) -> String {
    match (number / 1000, number % 1000) {
        (0, units) => units.to_string(),
        (thousands, units) => format!("{},{units:03}", grouped(thousands)),
    }
}

/// `64 MiB`, for a limit in bytes.
pub fn in_mib(bytes: impl Shr<u8, Output: Display>) -> String {
    format!("{} MiB", bytes >> 20)
}

/// The first `length` hex digits of the SHA-256 of `text`.
pub fn short_hash(text: &str, length: usize) -> String {
    hex::encode(digest(&SHA256, text.as_bytes())).chars().take(length).collect()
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
    fn json_keeps_its_value_and_loses_its_control_characters() {
        assert_eq!(printable_json("[\n\"\u{9b}é\u{202e}\"]".into()), "[\n\"\\u009bé\\u202e\"]");
    }
}
