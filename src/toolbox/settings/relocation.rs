//! Exchanges the start of an image's name, so that pods pull it from a mirror.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::oci::mirrors::location::{parse_location, parse_prefix, relocated, strip_scope, usage};
use crate::oci::reference::Reference;
use crate::toolbox::images::split_transport;
use crate::toolbox::oci::tag_of_copy;

/// Parses and displays as `FROM=TO`. Each side is a host, or the first components of a reference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Relocation {
    from: String,
    to: String,
}

impl Relocation {
    pub fn prefix(&self) -> &str {
        &self.from
    }

    pub fn matches(&self, image: &str) -> bool {
        self.apply_to(image).is_some()
    }

    /// Gives the image and its new name, which may not be valid. A text that is no image, such as
    /// a placeholder, has no prefix to exchange.
    fn apply_to(&self, image: &str) -> Option<(Reference, String)> {
        let (_, written) = split_transport(image);
        let reference = Reference::parse(written).ok()?;
        // Docker's defaults are filled in, but a tag stays as it was written.
        let last_component = written.rsplit('/').next()?;
        let version = last_component.trim_start_matches(|letter| !matches!(letter, ':' | '@'));
        let in_full = format!("{}{version}", reference.name());
        // `images` prints this form, which has either a tag or a digest.
        let as_listed = reference.to_string();

        let spellings = [in_full.as_str(), &as_listed, written];
        let rest = spellings.into_iter().find_map(|name| strip_scope(&self.from, name))?;
        Some((reference, format!("{}{rest}", self.to)))
    }
}

/// The image's new name by the longest prefix that matches, or `None` if none does.
pub fn relocate(relocations: &[Relocation], image: &str) -> Result<Option<String>> {
    let matching = relocations.iter().filter(|relocation| relocation.matches(image));
    let Some(longest) = matching.max_by_key(|relocation| relocation.from.len()) else {
        return Ok(None);
    };
    let Some((reference, name)) = longest.apply_to(image) else { return Ok(None) };
    relocated(&reference, &name)
        .map_err(|error| error.help(format!("correct --relocate {longest}")))?;
    // An operator that is given a transport may need it.
    let (transport, _) = split_transport(image);
    Ok(Some(format!("{transport}{name}")))
}

fn parse_side(text: &str) -> Result<String> {
    let (_, name) = split_transport(text);
    let location = parse_location(name)?;
    // A whole image may be spelled in any way, as in docker.io/busybox:1.
    let has_version = location.split_once('/').is_some_and(|(_, path)| path.contains([':', '@']));
    match Reference::parse(&location) {
        Ok(image) if has_version => Ok(image.to_string()),
        _ => parse_prefix(&location),
    }
}

/// `images --to` names the copy of a pinned image by a tag, but pods must still ask for the digest.
fn pinned_copy(from: &str, to: &str) -> Option<String> {
    let digest = Reference::parse(from).ok()?.digest?;
    let name = to.strip_suffix(&format!(":{}", tag_of_copy(&digest)))?;
    Some(format!("{name}@{digest}"))
}

impl FromStr for Relocation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let sides: Vec<&str> = text.split('=').map(str::trim).collect();
        match sides[..] {
            [from, to] if !from.is_empty() && !to.is_empty() => {
                let (from, to) = (parse_side(from)?, parse_side(to)?);
                Ok(Self { to: pinned_copy(&from, &to).unwrap_or(to), from })
            }
            _ => Err(usage("it must have the form FROM=TO")),
        }
    }
}

impl Display for Relocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.from, self.to)
    }
}

impl TryFrom<String> for Relocation {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Relocation> for String {
    fn from(relocation: Relocation) -> Self {
        relocation.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(values: &str, image: &str) -> Result<Option<String>> {
        let digest = format!("@sha256:{}", "a".repeat(64));
        let values = values.replace("@D", &digest);
        let relocations: Vec<_> = values.split(' ').map(|text| text.parse().unwrap()).collect();
        let name = relocate(&relocations, &image.replace("@D", &digest))?;
        Ok(name.map(|name| name.replace(&digest, "@D")))
    }

    #[test]
    fn the_longest_prefix_is_exchanged_once() {
        for (values, image, expected) in [
            ("a.io=m.io/a", "a.io/b:1@D", "m.io/a/b:1@D"),
            ("a.io/b=m.io/c", "a.io/b:1", "m.io/c:1"),
            ("a.io/b=m.io/c", "a.io/b@D", "m.io/c@D"),
            ("a.io/b=m.io/c", "a.io/b", "m.io/c"),
            ("docker://A.io/b/=docker://m.io:1/", " a.io/b/c ", "m.io:1/c"),
            ("a.io=m.io", "docker://a.io/b", "docker://m.io/b"),
            ("a.io=m.io", "oci://a.io/b:1", "oci://m.io/b:1"),
            ("a.io=m.io a.io/b=n.io a.io/b/c/d=o.io", "a.io/b/c", "n.io/c"),
            ("a.io=b.io b.io=c.io", "a.io/x", "b.io/x"),
            ("docker.io=m.io", "busybox:1", "m.io/library/busybox:1"),
            ("docker.io/library=m.io", "busybox", "m.io/busybox"),
            ("index.docker.io/foo=m.io", "foo/bar", "m.io/bar"),
            ("docker.io/busybox=m.io/b", "docker.io/busybox:1", "m.io/b:1"),
            ("docker.io/busybox:1=m.io/b:2", "busybox:1", "m.io/b:2"),
            ("docker.io/library/busybox:latest=m.io/b:latest", "busybox", "m.io/b:latest"),
            ("a.io/b@D=m.io/b@D", "a.io/b:1@D", "m.io/b@D"),
        ] {
            assert_eq!(moved(values, image).unwrap().as_deref(), Some(expected), "{values}");
        }
    }

    #[test]
    fn a_prefix_ends_where_a_component_does() {
        for (values, image) in [
            ("a.io/b=m.io/b", "a.io/bc"),
            ("a.io=m.io", "a.io:5000/b"),
            ("a.io=m.io", "a.io.example/b"),
            ("a.io/b:1=m.io/b:1", "a.io/b:10"),
            ("docker.io=m.io", "$(IMAGE)"),
            ("docker.io=m.io", ""),
        ] {
            assert_eq!(moved(values, image).unwrap(), None, "{values}");
        }
    }

    #[test]
    fn the_result_must_be_an_image_with_the_same_digest() {
        for (values, image) in [
            ("a.io/b=m.io", "a.io/b:1"),
            ("a.io=m.io/b:1", "a.io/c"),
            ("a.io/b@D=m.io/b", "a.io/b@D"),
            ("a.io/b@D=m.io/b:digest-b", "a.io/b@D"),
        ] {
            assert!(moved(values, image).is_err(), "{values}");
        }
    }
}
