//! Where to ask for an image: `--mirror`, and containers' `registries.conf`.

use std::path::Path;

use serde::Deserialize;

use super::reference::{Reference, canonical_host, names_a_host, parse_host, split_port};
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

/// One place that may have an image.
#[derive(Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub reference: Reference,
    pub insecure: bool,
    pub blocked: bool,
}

/// `PREFIX=MIRROR`.
#[derive(Clone, Debug)]
pub struct MirrorFlag {
    prefix: String,
    location: String,
}

impl MirrorFlag {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let (prefix, mirror) = text.split_once('=').ok_or_else(|| usage("it has no ="))?;
            Ok(Self { prefix: parse_prefix(prefix)?, location: parse_location(mirror)? })
        };
        let example = "write PREFIX=MIRROR, such as quay.io/team=mirror.example/quay/team";
        parse().map_err(|error: Error| error.context("cannot use --mirror").help(example))
    }
}

#[derive(Default)]
pub struct Mirrors {
    pub flags: Vec<MirrorFlag>,
    tables: Vec<Table>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conf {
    registry: Vec<Table>,
    registries: Version1,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Table {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    mirror: Vec<Mirror>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Mirror {
    location: String,
    insecure: bool,
    pull_from_mirror: Serves,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Serves {
    #[default]
    #[serde(alias = "")]
    All,
    DigestOnly,
    TagOnly,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version1 {
    insecure: List,
    block: List,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct List {
    registries: Vec<String>,
}

impl Table {
    fn uses(&self, mirror: &Mirror, image: &Reference) -> bool {
        match (mirror.pull_from_mirror, &image.digest) {
            (Serves::DigestOnly, None) | (Serves::TagOnly, Some(_)) => false,
            (_, digest) => digest.is_some() || !self.mirror_by_digest_only,
        }
    }
}

impl Mirrors {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|error| usage(error.to_string()));
        text.and_then(|text| Self::parse(&text)).map_err(|error| {
            let error = error.context(format!("cannot use {}", path.display()));
            error.help("containers-registries.conf(5) describes the format")
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let Conf { registry: mut tables, registries: Version1 { insecure, block } } =
            toml::from_str(text).map_err(|error| {
                let start = error.span().map_or(0, |span| span.start);
                let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
                usage(format!("line {line}: {}", printable(error.message())))
            })?;
        tables.extend(block.registries.iter().chain(&insecure.registries).map(|prefix| Table {
            prefix: prefix.clone(),
            blocked: block.registries.contains(prefix),
            insecure: insecure.registries.contains(prefix),
            ..Table::default()
        }));
        for table in &mut tables {
            let prefix = if table.prefix.is_empty() { &table.location } else { &table.prefix };
            table.prefix = parse_prefix(prefix)?;
            if !table.location.is_empty() {
                table.location = parse_location(&table.location)?;
            }
            for mirror in &mut table.mirror {
                mirror.location = parse_location(&mirror.location)?;
            }
        }
        Ok(Self { flags: Vec::new(), tables })
    }

    /// The flags' mirrors, then the file's, then the image's own registry or its replacement.
    pub fn endpoints(&self, image: &Reference) -> Result<Vec<Endpoint>> {
        let text = image.to_string();
        let mut places = Vec::new();
        for flag in &self.flags {
            places.extend(below(&flag.prefix, &text).map(|it| (flag.location.clone() + it, false)));
        }
        let table = self.table_for(&text);
        let mut origin = (text.clone(), false);
        if let Some((table, rest)) = table {
            let mirrors = table.mirror.iter().filter(|mirror| table.uses(mirror, image));
            places.extend(mirrors.map(|mirror| (mirror.location.clone() + rest, mirror.insecure)));
            if !table.location.is_empty() {
                origin.0 = table.location.clone() + rest;
            }
            origin.1 = table.insecure;
        }
        let mut endpoints: Vec<Endpoint> = Vec::new();
        let mirror_count = places.len();
        for (position, (place, insecure)) in places.into_iter().chain([origin]).enumerate() {
            let reference = relocated(image, &place)?;
            // Blocking a registry leaves its mirrors open, as OpenShift's NeverContactSource needs.
            let own = self.table_for(&place).map(|(table, _)| table);
            let blocked = own.is_some_and(|table| table.blocked)
                || position == mirror_count && table.is_some_and(|(table, _)| table.blocked);
            let insecure = insecure || own.is_some_and(|table| table.insecure);
            if endpoints.iter().all(|earlier| earlier.reference != reference) {
                endpoints.push(Endpoint { reference, insecure, blocked });
            }
        }
        Ok(endpoints)
    }

    /// Says of each of the file's mirrors that is not among the endpoints why it is not.
    pub fn passed_over(&self, image: &Reference) -> Vec<String> {
        let text = image.to_string();
        let Some((table, _)) = self.table_for(&text) else { return Vec::new() };
        let kind = if image.digest.is_some() { "tags" } else { "digests" };
        let unused = table.mirror.iter().filter(|mirror| !table.uses(mirror, image));
        let unused = unused.map(|mirror| printable(&mirror.location));
        unused.map(|it| format!("{it} was not asked: it mirrors only {kind}")).collect()
    }

    /// The table with the longest prefix, the first among equals, and the rest of `image`.
    fn table_for<'a>(&self, image: &'a str) -> Option<(&Table, &'a str)> {
        let matching = self.tables.iter().filter_map(|it| Some((it, below(&it.prefix, image)?)));
        matching.rev().max_by_key(|(table, _)| table.prefix.trim_start_matches('*').len())
    }
}

/// A mirror may change where an image is, but never the digest that the user asked for.
fn relocated(image: &Reference, place: &str) -> Result<Reference> {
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

/// What follows `prefix` in `image`, if the prefix ends where a part of the reference does.
fn below<'a>(prefix: &str, image: &'a str) -> Option<&'a str> {
    if let Some(domain) = prefix.strip_prefix('*') {
        let (name, _) = split_port(image.split('/').next()?);
        return name.ends_with(domain).then(|| image.strip_prefix(name))?;
    }
    let rest = image.strip_prefix(prefix)?;
    let ends_a_repository = prefix.contains('/') && rest.starts_with([':', '@']);
    (rest.is_empty() || rest.starts_with('/') || ends_a_repository).then_some(rest)
}

fn parse_prefix(text: &str) -> Result<String> {
    let is_domain = |domain: &str| !domain.contains(':') && parse_host(domain).is_ok();
    let is_wildcard = text.strip_prefix("*.").is_some_and(is_domain);
    if is_wildcard { Ok(text.to_ascii_lowercase()) } else { parse_location(text) }
}

/// It must start with what can only be a host, or the image would be sought on Docker Hub.
fn parse_location(text: &str) -> Result<String> {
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

fn usage(message: impl Into<String>) -> Error {
    ErrorKind::Usage.because(message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oci::digest::Digest;

    const CONF: &str = r#"
        unqualified-search-registries = ["ignored.example"]
        [[registry]]
        location = "a.example"
        mirror = [{ location = "one.example/a" }, { location = "two.example", insecure = true }]
        [[registry]]
        prefix = "a.example/moved"
        location = "b.example/here/"
        [[registry]]
        prefix = "pinned.example"
        mirror-by-digest-only = true
        mirror = [{ location = "one.example" }]
        [[registry]]
        prefix = "each.example"
        mirror = [
            { location = "one.example", pull-from-mirror = "digest-only" },
            { location = "two.example", pull-from-mirror = "tag-only" },
        ]
        [[registry]]
        prefix = "*.closed.example"
        blocked = true
        mirror = [{ location = "one.example" }]
        [[registry]]
        prefix = "index.docker.io/library/app"
        mirror = [{ location = "one.example/hub" }]
    "#;

    fn places(mirrors: &Mirrors, image: &str) -> String {
        let digest = Digest::of(b"").to_string();
        let image = Reference::parse(&image.replace("DIGEST", &digest)).unwrap();
        let show = |Endpoint { reference, insecure, blocked }| {
            let [insecure, blocked] =
                [("?", insecure), ("!", blocked)].map(|(it, is)| it.repeat(is.into()));
            format!("{insecure}{blocked}{reference}").replace(&digest, "DIGEST")
        };
        mirrors.endpoints(&image).unwrap().into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_longest_prefix_decides() {
        let mirrors = Mirrors::parse(CONF).unwrap();
        for (image, expected) in [
            ("a.example/x:1", "one.example/a/x:1 ?two.example/x:1 a.example/x:1"),
            ("a.example/moved/x:1", "b.example/here/x:1"),
            ("a.example/moved:1", "b.example/here:1"),
            (
                "a.example/moved2:1",
                "one.example/a/moved2:1 ?two.example/moved2:1 a.example/moved2:1",
            ),
            ("a.example:5000/x:1", "a.example:5000/x:1"),
            ("a.example.test/x:1", "a.example.test/x:1"),
            ("pinned.example/x:1", "pinned.example/x:1"),
            ("pinned.example/x:1@DIGEST", "one.example/x@DIGEST pinned.example/x@DIGEST"),
            ("each.example/x:1", "two.example/x:1 each.example/x:1"),
            ("each.example/x@DIGEST", "one.example/x@DIGEST each.example/x@DIGEST"),
            ("a.b.closed.example/x:1", "one.example/x:1 !a.b.closed.example/x:1"),
            ("closed.example/x:1", "closed.example/x:1"),
            ("app:1", "one.example/hub:1 docker.io/library/app:1"),
        ] {
            assert_eq!(places(&mirrors, image), expected);
        }
    }

    #[test]
    fn flags_come_first_in_their_order_and_no_place_comes_twice() {
        let flags = ["a.example=z.example", "a.example/x=one.example/a/x", "c.example=y.example"];
        let flags = flags.map(|flag| MirrorFlag::parse(flag).unwrap()).into();
        let mirrors = Mirrors { flags, ..Mirrors::parse(CONF).unwrap() };
        let expected = "z.example/x:1 one.example/a/x:1 ?two.example/x:1 a.example/x:1";
        assert_eq!(places(&mirrors, "a.example/x:1"), expected);
    }

    #[test]
    fn the_first_version_of_the_format_blocks_too() {
        let mirrors = Mirrors::parse("[registries.block]\nregistries = ['a.example']").unwrap();
        assert_eq!(places(&mirrors, "a.example/x:1"), "!a.example/x:1");
    }

    #[test]
    fn no_slip_sends_a_pull_to_docker_hub() {
        for flag in ["a.example", "a.example=mirror", "a.example=Mirror/a", "a.example=https://b"] {
            assert!(MirrorFlag::parse(flag).is_err(), "{flag}");
        }
        let flags = vec![MirrorFlag::parse("a.example/x=b.example").unwrap()];
        let image = Reference::parse("a.example/x:1").unwrap();
        assert!(Mirrors { flags, ..Mirrors::default() }.endpoints(&image).is_err());
    }

    #[test]
    fn a_fault_has_its_line() {
        let error = Mirrors::parse("[[registry]]\nblocked = 'yes'").err().unwrap();
        assert!(error.message.starts_with("line 2: "), "{error}");
    }
}
