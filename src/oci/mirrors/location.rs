//! Parses and matches prefixes and locations: the starts of references, which a mirror exchanges.

use crate::error::{Error, ErrorKind, Result};
use crate::oci::reference::{
    Reference, canonical_host, names_a_host, parse_host, parse_scope, split_port,
};
use crate::text::printable;

/// Parses `place` as the new reference of `image`.
///
/// A mirror may change where an image is, but never the digest that the user asked for.
pub fn relocated(image: &Reference, place: &str) -> Result<Reference> {
    let refuse = |why| usage(format!("a mirror makes {} of {image}: {why}", printable(place)));
    if !place.contains('/') {
        return Err(refuse("it has no repository"));
    }
    let reference = Reference::parse(place).map_err(refuse)?;
    if image.digest.is_some() && reference.digest != image.digest {
        return Err(refuse("it has lost the digest"));
    }
    Ok(reference)
}

/// Returns what follows `prefix` in `image`, if the prefix ends where a component of it ends.
pub fn strip_scope<'a>(prefix: &str, image: &'a str) -> Option<&'a str> {
    if let Some(domain) = prefix.strip_prefix('*') {
        let (name, _) = split_port(image.split('/').next()?);
        return if name.ends_with(domain) { image.strip_prefix(name) } else { None };
    }
    let rest = image.strip_prefix(prefix)?;
    let ends_a_repository = prefix.contains('/') && rest.starts_with([':', '@']);
    if rest.is_empty() || rest.starts_with('/') || ends_a_repository { Some(rest) } else { None }
}

pub fn parse_prefix(text: &str) -> Result<String> {
    if let Some(prefix) = parse_scope(text.trim_end_matches('/')) {
        return Ok(prefix);
    }
    let location = parse_location(text)?;
    Err(usage(format!("\"{}\" is not the start of any image's name", printable(&location))))
}

/// A location must clearly start with a host. Otherwise we would look for the image on Docker Hub.
pub fn parse_location(text: &str) -> Result<String> {
    let text = text.trim_end_matches('/');
    let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    if text.contains("://") {
        Err(usage("a location has no scheme such as https://"))
    } else if names_a_host(host) && parse_host(host).is_ok_and(|host| names_a_host(&host)) {
        Ok(canonical_host(host) + path)
    } else if text.contains('@') {
        Err(usage("a location starts with a registry's host, and holds no credentials"))
    } else {
        Err(usage(format!("\"{}\" does not start with a registry's host", printable(text))))
    }
}

pub fn usage(message: impl Into<String>) -> Error {
    ErrorKind::Usage.because(message)
}
