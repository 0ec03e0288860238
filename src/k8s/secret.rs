//! Recognises a Secret in text that need not parse, and the names that cannot be one of its values.

use memchr::memmem;

/// Whether `kind: Secret` stands anywhere in YAML or JSON, or in a string that holds either.
pub fn mentions_secret_kind(text: &[u8]) -> bool {
    for at in memmem::find_iter(text, "Secret") {
        let (before, rest) = text.split_at(at);
        if rest.get("Secret".len()).is_some_and(u8::is_ascii_alphanumeric) {
            continue;
        }
        let mut before = before.iter().rev().skip_while(|byte| b" \t\r\n\\\"':".contains(byte));
        let mut key = b"kind".iter().rev();
        if key.all(|letter| before.next().is_some_and(|byte| byte.eq_ignore_ascii_case(letter))) {
            return true;
        }
    }
    false
}

/// Whether it has only the characters of kinds, names and keys. A value that a slip has joined to
/// a name brings a space, a colon or a quote with it.
pub fn is_plain_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte))
}
