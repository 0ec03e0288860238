//! Names the copy of an image in a mirror registry.

use crate::error::Result;
use crate::oci::digest::Digest;
use crate::oci::mirrors::location::relocated;
use crate::oci::reference::Reference;

/// As many digits as a SHA-256 has. All those of a SHA-512 would not fit a tag.
const TAG_DIGITS: usize = 64;

/// Where to keep a copy of `image`. Its host becomes part of the path, so that no two images
/// collide. The copy always has a tag, since a registry may collect what has none as garbage.
pub fn copy_below(prefix: &str, image: &Reference) -> Result<Reference> {
    let Reference { host, repository, .. } = image;
    let name = format!("{prefix}/{}/{repository}", as_path_component(host));
    let Some(digest) = &image.digest else {
        return relocated(image, &format!("{name}:{}", image.version()));
    };
    let pinned = relocated(image, &format!("{name}@{digest}"))?;
    Ok(Reference { tag: Some(tag_of_copy(digest)), digest: None, ..pinned })
}

/// This differs from `sha256-HEX`, where the image's signatures are listed.
pub fn tag_of_copy(digest: &Digest) -> String {
    let (_algorithm, hex) = digest.as_str().split_once(':').unwrap_or_default();
    format!("digest-{hex:.TAG_DIGITS$}")
}

/// A repository's path cannot have the colons and brackets of a port or an IPv6 address.
fn as_path_component(host: &str) -> String {
    let host = host.replace(':', "-");
    let parts = host.split(['[', ']']).map(|part| part.trim_matches('-'));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}
