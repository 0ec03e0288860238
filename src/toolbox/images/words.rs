//! Tells which words of an argument or a variable are images.
//!
//! Almost any word is a legal name for an image, so a word counts only if its own form or the name
//! of its setting leaves no doubt.

use std::ops::Range;

use crate::oci::digest::Digest;
use crate::oci::reference::{Reference, split_port};
use crate::oci::signature::identity::has_tag_or_digest;

/// Some operators want one of these before an image's name.
const TRANSPORTS: [&str; 2] = ["docker://", "oci://"];
/// These and white space part the words of a flag, a list, a script or JSON.
const SEPARATORS: [char; 8] = ['=', ',', ';', '|', '"', '\'', '[', ']'];
/// These start a variable of Kubernetes, and one of a shell.
const VARIABLE_STARTS: [&str; 2] = ["$(", "${"];
/// A taint is written as `example.com/key:EFFECT`.
const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Why a text that stands for an image gives none.
#[derive(Clone, Copy)]
pub enum Unreadable {
    /// An image is surely meant, so a list without it is too short.
    Invalid(&'static str),
    /// It may be only a part, which the operator completes with a registry or a tag.
    Doubtful(&'static str),
}

/// What the name of a flag or a variable says of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    None,
    /// As in `KAFKA_IMAGES`, and also in `IMAGE_REGISTRY`.
    AboutImages,
    /// As in `--solver-image`.
    IsImage,
}

impl Hint {
    pub fn of(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        if name.ends_with("image") || name.ends_with("img") {
            Self::IsImage
        } else if name.contains("image") {
            Self::AboutImages
        } else {
            Self::None
        }
    }
}

/// Gives the transport, which may be empty, and the name after it.
pub fn split_transport(text: &str) -> (&str, &str) {
    let text = text.trim();
    let split = |transport| Some((transport, text.strip_prefix(transport)?));
    TRANSPORTS.into_iter().find_map(split).unwrap_or(("", text))
}

/// Each word, with its place in `text`. The slashes that JSON has escaped are plain in the word.
pub fn words_in(text: &str) -> Vec<(Range<usize>, String)> {
    let mut words = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let separator = next_separator(text, start);
        let (offset, word) = without_braces(text.get(start..separator.start).unwrap_or_default());
        if !word.is_empty() {
            words.push((start + offset..start + offset + word.len(), with_plain_slashes(word)));
        }
        start = separator.end;
    }
    words
}

/// The first one from `start` on, or else the empty range at the end of `text`.
fn next_separator(text: &str, start: usize) -> Range<usize> {
    let is_separator = |c: char| c.is_ascii_whitespace() || SEPARATORS.contains(&c);
    let mut position = start;
    while let Some(ahead) = text.get(position..) {
        let marked = ahead.trim_start_matches(|c| c != '\\' && !is_separator(c));
        let found = text.len() - marked.len();
        // Each level of JSON within JSON adds backslashes.
        let rest = marked.trim_start_matches('\\');
        position = text.len() - rest.len();
        if rest.is_empty() {
            return found..position;
        }
        // The letter of an escape such as `\n` is no part of the next word.
        if rest.starts_with(is_separator) || rest.starts_with(['n', 'r', 't']) {
            return found..position + 1;
        }
        let code = rest.strip_prefix('u').and_then(|digits| digits.get(..4));
        if code.is_some_and(|code| code.chars().all(|c| c.is_ascii_hexdigit())) {
            return found..position + "u0000".len();
        }
    }
    text.len()..text.len()
}

/// Leaves out the braces of a map, and all of `${NAME:-default}` but the default. Those of a
/// placeholder within a name stay, or a piece of that name would pass for an image.
/// Also gives the offset of what is left.
fn without_braces(whole: &str) -> (usize, &str) {
    let mut word = whole;
    while let Some(inner) = word.strip_prefix('{').or_else(|| after_variable_name(word)) {
        word = inner;
    }
    let inner = word.trim_end_matches('}');
    let opened = inner.matches('{').count();
    let closed = inner.matches('}').count();
    if closed > opened {
        // The word starts with a placeholder, as `{host}/app:1` does.
        return (0, whole);
    }
    (whole.len() - word.len(), word.get(..inner.len() + opened - closed).unwrap_or(word))
}

/// What follows `${NAME:-` or `${NAME-`.
fn after_variable_name(word: &str) -> Option<&str> {
    let name = word.strip_prefix("${")?;
    let rest = name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.strip_prefix(":-").or_else(|| rest.strip_prefix('-'))
}

fn with_plain_slashes(word: &str) -> String {
    let parts: Vec<&str> = word.split('/').map(|part| part.trim_end_matches('\\')).collect();
    parts.join("/")
}

/// Returns `None` if there is no variable in `name`.
fn before_variable(name: &str) -> Option<&str> {
    let start = VARIABLE_STARTS.into_iter().filter_map(|start| name.find(start)).min()?;
    name.get(..start)
}

/// Reads a text that is meant as an image. Returns `None` if it is blank.
pub fn read_declared(text: &str) -> Option<Result<Reference, Unreadable>> {
    if text.trim().is_empty() {
        return None;
    }
    let (_, name) = split_transport(text);
    if before_variable(name).is_some() {
        return Some(Err(Unreadable::Invalid("it is put together from variables")));
    }
    Some(Reference::parse(name).map_err(Unreadable::Invalid))
}

/// Returns `None` if the word does not stand for an image.
pub fn read_word(word: &str, hint: Hint) -> Option<Result<Reference, Unreadable>> {
    let (_, name) = split_transport(word);
    let completed = before_variable(name).map(|start| format!("{start}x"));
    if is_image(completed.as_deref().unwrap_or(name), hint) {
        return read_declared(word);
    }
    if hint != Hint::IsImage || is_something_else(name) {
        return None;
    }
    if has_version(name) {
        read_declared(word)
    } else {
        Some(Err(Unreadable::Doubtful("it is not a name with a tag or a digest")))
    }
}

fn is_image(name: &str, hint: Hint) -> bool {
    let Ok(image) = Reference::parse(name) else { return false };
    if !has_version(name) {
        return false;
    }
    if image.digest.is_some() || hint == Hint::IsImage {
        return true;
    }
    let Some((first, _)) = name.split_once('/') else { return false };
    let has_host = first.contains(['.', ':']) || first == "localhost";
    (has_host || hint == Hint::AboutImages) && !only_resembles_an_image(&image)
}

/// A digest alone would be read as the image `sha256` with a long tag.
fn has_version(name: &str) -> bool {
    has_tag_or_digest(name) && Digest::parse(name).is_err()
}

/// Whether it is a taint, one of Kubernetes' own labels, or a network with a port.
fn only_resembles_an_image(image: &Reference) -> bool {
    let (host, _) = split_port(&image.host);
    TAINT_EFFECTS.contains(&image.version())
        || host.rsplit('.').take(2).eq(["io", "kubernetes"])
        || image.repository.parse::<u8>().is_ok()
}

/// Whether it is a switch, a URL, a path, or just another variable, which is read by itself.
fn is_something_else(name: &str) -> bool {
    let variable = name.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
    name.parse::<bool>().is_ok()
        || name.contains("://")
        || name.starts_with(['/', '.'])
        || variable.is_some_and(|variable| !variable.contains(')'))
}
