//! Names the copy of an image in a mirror registry.

use crate::error::Result;
use crate::oci::mirrors::location::relocated;
use crate::oci::reference::Reference;

/// Where to keep a copy of `image`. Its host becomes part of the path, so that no two images
/// collide.
pub fn copy_below(prefix: &str, image: &Reference) -> Result<Reference> {
    let full_name = image.to_string();
    let (_host, path) = full_name.split_once('/').unwrap_or_default();
    relocated(image, &format!("{prefix}/{}/{path}", as_path_component(&image.host)))
}

/// A repository's path cannot have the colons and brackets of a port or an IPv6 address.
fn as_path_component(host: &str) -> String {
    let host = host.replace(':', "-");
    let parts = host.split(['[', ']']).map(|part| part.trim_matches('-'));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}
