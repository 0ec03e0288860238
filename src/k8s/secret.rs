//! Recognises a Secret in text that may not parse, and names that cannot hold one of its values.

use memchr::memmem;

/// Whether `kind: Secret` appears anywhere in YAML or JSON, or in a string that holds either.
pub fn mentions_secret_kind(text: &[u8]) -> bool {
    for position in memmem::find_iter(text, "Secret") {
        let (before, rest) = text.split_at(position);
        let word_goes_on = rest.get("Secret".len()).is_some_and(u8::is_ascii_alphanumeric);
        if !word_goes_on && ends_with_kind_key(before) {
            return true;
        }
    }
    false
}

/// Whether `text` ends with the word `kind`, followed only by spaces, quotes and a colon.
fn ends_with_kind_key(mut text: &[u8]) -> bool {
    while let [rest @ .., b' ' | b'\t' | b'\r' | b'\n' | b'\\' | b'"' | b'\'' | b':'] = text {
        text = rest;
    }
    text.last_chunk::<4>().is_some_and(|word| word.eq_ignore_ascii_case(b"kind"))
}

/// Whether `text` has only the characters of kinds, names and keys. When a wrong indent joins a
/// value to a name, the value brings a space, a colon or a quote with it.
pub fn is_plain_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte))
}
