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

/// Each word, with its place in `text`.
pub fn words_in(text: &str) -> Vec<(Range<usize>, &str)> {
    let mut words = Vec::new();
    let mut start = 0;
    for word in text.split(|c: char| c.is_ascii_whitespace() || SEPARATORS.contains(&c)) {
        let end = start + word.len();
        if !word.is_empty() {
            words.push((start..end, word));
        }
        // Each separator is one byte long.
        start = end + 1;
    }
    words
}

/// Reads a text that is meant as an image. Returns `None` if it is blank.
pub fn read_declared(text: &str) -> Option<Result<Reference, Unreadable>> {
    if text.trim().is_empty() {
        return None;
    }
    let (_, name) = split_transport(text);
    if name.contains("$(") {
        return Some(Err(Unreadable::Invalid("it is put together from variables")));
    }
    Some(Reference::parse(name).map_err(Unreadable::Invalid))
}

/// Returns `None` if the word does not stand for an image.
pub fn read_word(word: &str, hint: Hint) -> Option<Result<Reference, Unreadable>> {
    let (_, name) = split_transport(word);
    let before_variable = name.split_once("$(").map(|(start, _)| format!("{start}x"));
    if is_image(before_variable.as_deref().unwrap_or(name), hint) {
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
