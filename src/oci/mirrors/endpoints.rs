//! Lists the endpoints that may have an image, in the order in which to ask them.

use super::conf::RegistriesConf;
use super::location::{parse_location, parse_prefix, relocated, strip_scope, usage};
use super::table::{Mirror, RegistryTable, blocked_by, is_insecure, table_for};
use crate::error::Result;
use crate::oci::reference::Reference;
use crate::text::printable;

/// A mirror or a registry that may have an image.
#[derive(Debug, PartialEq, Eq)]
pub struct PullEndpoint {
    pub reference: Reference,
    /// Whether it is the image's own registry, which no setting has named as a mirror.
    pub is_source: bool,
    pub insecure: bool,
    pub blocked_by: Option<String>,
    /// Tells a proxy of several registries which of them we mean.
    pub namespace_proxy: Option<String>,
}

impl PullEndpoint {
    fn with_namespace_proxy(self, namespace: &str) -> Self {
        Self { namespace_proxy: (!namespace.is_empty()).then(|| namespace.to_owned()), ..self }
    }

    fn asks_the_same_as(&self, other: &Self) -> bool {
        self.reference == other.reference && self.namespace_proxy == other.namespace_proxy
    }
}

/// A value of `--mirror`, which is `PREFIX=MIRROR`.
#[derive(Clone, Debug)]
pub struct MirrorFlag {
    prefix: String,
    location: String,
}

impl MirrorFlag {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_pair(text).map_err(|error| {
            error
                .context("cannot use --mirror")
                .help("write PREFIX=MIRROR, such as quay.io/team=mirror.example/quay/team")
        })
    }

    fn parse_pair(text: &str) -> Result<Self> {
        let (prefix, mirror) = text.split_once('=').ok_or_else(|| usage("it has no ="))?;
        Ok(Self { prefix: parse_prefix(prefix)?, location: parse_location(mirror)? })
    }
}

#[derive(Default)]
pub struct Mirrors {
    pub flags: Vec<MirrorFlag>,
    pub sets: Vec<RegistryTable>,
    pub conf: RegistriesConf,
    /// `--mirror-only`.
    pub only: bool,
}

impl Mirrors {
    /// The mirrors of the flags come first, then those of the mirror sets and of `registries.conf`,
    /// and last the image's own registry or its replacement.
    pub fn endpoints(&self, image: &Reference) -> Result<Vec<PullEndpoint>> {
        let text = image.to_string();
        let mut endpoints = Vec::new();
        for flag in &self.flags {
            if let Some(rest) = strip_scope(&flag.prefix, &text) {
                endpoints.push(self.endpoint(image, &flag.location, rest, None)?);
            }
        }
        for (table, rest) in self.tables_for(&text) {
            for mirror in table.mirrors.iter().filter(|mirror| mirror.serves(image)) {
                let location = parse_location(&mirror.location).map_err(|error| {
                    error.context(format!("cannot use a mirror of {}", table.prefix))
                })?;
                let endpoint = self.endpoint(image, &location, rest, mirror.insecure)?;
                endpoints.push(endpoint.with_namespace_proxy(&mirror.namespace_proxy));
            }
        }
        endpoints.push(self.origin(image)?);

        let mut distinct: Vec<PullEndpoint> = Vec::new();
        for endpoint in endpoints {
            if !distinct.iter().any(|earlier| earlier.asks_the_same_as(&endpoint)) {
                distinct.push(endpoint);
            }
        }
        Ok(distinct)
    }

    fn origin(&self, image: &Reference) -> Result<PullEndpoint> {
        let text = image.to_string();
        let table = table_for(&self.conf.tables, &text);
        let mut origin = match table {
            Some((table, rest)) if !table.location.is_empty() => {
                let location = parse_location(&table.location)
                    .map_err(|error| error.context(format!("cannot replace {}", table.prefix)))?;
                self.endpoint(image, &location, rest, Some(is_insecure(&self.conf.tables, image)))?
            }
            _ => self.endpoint(image, &text, "", None)?,
        };
        if let Some((table, _)) = table {
            origin = origin.with_namespace_proxy(&table.namespace_proxy);
        }
        // Blocking a registry leaves its mirrors open, as OpenShift's NeverContactSource needs.
        origin.blocked_by = self.blocked_by(image).or(origin.blocked_by);
        // A `location` that replaces the registry is as good as a mirror.
        origin.is_source = origin.reference.name() == image.name();
        if self.only && origin.is_source && !self.is_within_a_mirror(&text) {
            origin.blocked_by.get_or_insert_with(|| "--mirror-only".into());
        }
        Ok(origin)
    }

    /// Whether `image` is named below a mirror's location, as a site's catalog may be, and so has
    /// no other source. That does not hold if the place is itself mirrored elsewhere.
    fn is_within_a_mirror(&self, image: &str) -> bool {
        let mut pairs: Vec<_> =
            self.flags.iter().map(|flag| (&flag.prefix, &flag.location)).collect();
        for table in self.sets.iter().chain(&self.conf.tables) {
            pairs.extend(table.mirrors.iter().map(|mirror| (&table.prefix, &mirror.location)));
        }
        let depth = |scope: &str| strip_scope(scope, image).map(|_| scope.split('/').count());
        let as_source = pairs.iter().filter_map(|(prefix, _)| depth(prefix)).max();
        let locations = pairs.iter().filter_map(|(_, location)| parse_location(location).ok());
        let as_mirror = locations.filter_map(|location| depth(&location)).max();
        as_mirror > as_source
    }

    /// If `insecure` is `None`, the table for the endpoint's own reference decides.
    fn endpoint(
        &self,
        image: &Reference,
        location: &str,
        rest: &str,
        insecure: Option<bool>,
    ) -> Result<PullEndpoint> {
        let reference = relocated(image, &format!("{location}{rest}"))?;
        let insecure = insecure.unwrap_or_else(|| is_insecure(&self.conf.tables, &reference));
        let blocked_by = self.blocked_by(&reference);
        Ok(PullEndpoint {
            reference,
            is_source: false,
            insecure,
            blocked_by,
            namespace_proxy: None,
        })
    }

    fn blocked_by(&self, image: &Reference) -> Option<String> {
        blocked_by(&self.sets, image).or(blocked_by(&self.conf.tables, image)).cloned()
    }

    /// A line for each mirror that is left out because it serves only tags or only digests.
    pub fn skipped_mirrors(&self, image: &Reference) -> Vec<String> {
        let text = image.to_string();
        let mirrors: Vec<&Mirror> =
            self.tables_for(&text).flat_map(|(table, _)| &table.mirrors).collect();
        let other = if image.digest.is_some() { "tags" } else { "digests" };
        let mut lines = Vec::new();
        for Mirror { location, .. } in &mirrors {
            if !mirrors.iter().any(|mirror| mirror.location == *location && mirror.serves(image)) {
                // The message quotes a location only if it can hold no credentials.
                let name =
                    if location.contains('@') { "a mirror".into() } else { printable(location) };
                lines.push(format!("{name} was not asked: it mirrors only {other}"));
            }
        }
        lines
    }

    fn tables_for<'a>(&self, image: &'a str) -> impl Iterator<Item = (&RegistryTable, &'a str)> {
        [&self.sets, &self.conf.tables].into_iter().filter_map(|tables| table_for(tables, image))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::oci::digest::Digest;
    use crate::oci::mirrors::{conf, sets};

    const CONF: &str = r#"
        unqualified-search-registries = ["ignored.example"]
        [[registry]]
        location = "a.example"
        mirror = [{ location = "one.example/a" }, { location = "two.example", insecure = true }]
        [[registry]]
        prefix = "a.example/moved"
        location = "b.example/here/"
        [[registry]]
        location = "pinned.example"
        mirror-by-digest-only = true
        mirror = [{ location = "one.example" }]
        [[registry]]
        location = "each.example"
        mirror = [
            { location = "one.example", pull-from-mirror = "digest-only" },
            { location = "two.example", pull-from-mirror = "tag-only" },
        ]
        [[registry]]
        prefix = "*.closed.example"
        blocked = true
        mirror = [{ location = "one.example" }]
        [[registry]]
        location = "index.docker.io/library/app"
        mirror = [{ location = "one.example/hub" }]
    "#;

    fn of_conf(text: &str) -> Mirrors {
        Mirrors { conf: conf::parse(text, &drop).unwrap(), ..Mirrors::default() }
    }

    fn places(mirrors: &Mirrors, image: &str) -> String {
        let digest = Digest::of(b"").to_string();
        let image = Reference::parse(&image.replace("DIGEST", &digest)).unwrap();
        let show = |PullEndpoint { reference, insecure, blocked_by, .. }| {
            let insecure = if insecure { "?" } else { "" };
            let blocked = if blocked_by.is_some() { "!" } else { "" };
            format!("{insecure}{blocked}{reference}").replace(&digest, "DIGEST")
        };
        mirrors.endpoints(&image).unwrap().into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_longest_prefix_decides() {
        let mirrors = of_conf(CONF);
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
        let mirrors = Mirrors { flags, ..of_conf(CONF) };
        let expected = "z.example/x:1 one.example/a/x:1 ?two.example/x:1 a.example/x:1";
        assert_eq!(places(&mirrors, "a.example/x:1"), expected);
    }

    #[test]
    fn mirror_only_blocks_every_registry_but_the_mirrors_own() {
        let flags = vec![MirrorFlag::parse("both.example/a=both.example/copy").unwrap()];
        let mirrors = Mirrors { flags, only: true, ..of_conf(CONF) };
        for (image, expected) in [
            ("a.example/x:1", "one.example/a/x:1 ?two.example/x:1 !a.example/x:1"),
            ("a.example/moved/x:1", "b.example/here/x:1"),
            ("pinned.example/x:1", "!pinned.example/x:1"),
            ("unknown.example/x:1", "!unknown.example/x:1"),
            ("one.example/catalog:1", "one.example/catalog:1"),
            ("both.example/a/x:1", "both.example/copy/x:1 !both.example/a/x:1"),
            ("both.example/b:1", "!both.example/b:1"),
            ("both.example/copy/x:1", "both.example/copy/x:1"),
        ] {
            assert_eq!(places(&mirrors, image), expected);
        }
    }

    #[test]
    fn mirror_only_opens_no_more_of_a_host_than_the_mirror() {
        let flags =
            ["docker.io=q.example/me/copies", "a.example=m.example", "m.example/b=n.example"];
        let flags = flags.map(|flag| MirrorFlag::parse(flag).unwrap()).into();
        let mirrors = Mirrors { flags, only: true, ..Mirrors::default() };
        for (image, expected) in [
            ("q.example/me/copies/x:1", "q.example/me/copies/x:1"),
            ("q.example/me/copies2/x:1", "!q.example/me/copies2/x:1"),
            ("q.example/other/x:1", "!q.example/other/x:1"),
            ("m.example/any/x:1", "m.example/any/x:1"),
            ("m.example/b/x:1", "n.example/x:1 !m.example/b/x:1"),
        ] {
            assert_eq!(places(&mirrors, image), expected);
        }
    }

    #[test]
    fn the_first_version_of_the_format_blocks_too() {
        let mirrors = of_conf("[registries.block]\nregistries = ['a.example']");
        assert_eq!(places(&mirrors, "a.example/x:1"), "!a.example/x:1");
    }

    #[test]
    fn no_mistake_sends_a_pull_to_docker_hub() {
        for flag in ["a.example", "a.example=mirror", "a.example=Mirror/a", "a.example=https://b"] {
            assert!(MirrorFlag::parse(flag).is_err(), "{flag}");
        }
        let flags = vec![MirrorFlag::parse("a.example/x=b.example").unwrap()];
        let image = Reference::parse("a.example/x:1").unwrap();
        assert!(Mirrors { flags, ..Mirrors::default() }.endpoints(&image).is_err());
    }

    #[test]
    fn an_odd_location_fails_only_the_pull_that_would_use_it() {
        let mirrors = of_conf(
            "[[registry]]\nprefix = 'a.example'\nlocation = 'odd'\n\
             [[registry]]\nlocation = 'b.example'\nmirror = [{location = 'odd'}]",
        );
        for image in ["a.example/x:1", "b.example/x:1"] {
            let error = mirrors.endpoints(&Reference::parse(image).unwrap()).unwrap_err();
            assert!(error.message.contains("\"odd\" does not start"), "{error}");
        }
        assert_eq!(places(&mirrors, "c.example/x:1"), "c.example/x:1");
    }

    #[test]
    fn mirror_sets_merge_by_source_and_come_before_the_conf() {
        let rule = |source: &str, mirrors: &[&str]| json!({"source": source, "mirrors": mirrors});
        let mut closed = rule("*.set.example", &["w.example"]);
        closed["mirrorSourcePolicy"] = "NeverContactSource".into();
        let sets = [
            json!({"imageDigestMirrors": [rule("s.example", &["c.example", "d.example"]), closed]}),
            json!({"repositoryDigestMirrors": [rule("s.example", &["b.example", "c.example"])]}),
            json!({"imageDigestMirrors": [rule("s.example/deep", &["e.example/deep"])]}),
            json!({"imageTagMirrors": [rule("a.example", &["t.example"]), rule("s.example/x", &[])]}),
        ];
        let sets =
            sets::tables(&sets.map(|spec| sets::MirrorSet::of(&json!({"spec": spec})))).unwrap();
        let mirrors = Mirrors { sets, ..of_conf(CONF) };
        for (image, expected) in [
            (
                "s.example/x@DIGEST",
                "b.example/x@DIGEST c.example/x@DIGEST d.example/x@DIGEST s.example/x@DIGEST",
            ),
            ("s.example/x:1", "s.example/x:1"),
            ("s.example/deep/x@DIGEST", "e.example/deep/x@DIGEST s.example/deep/x@DIGEST"),
            ("a.set.example/x@DIGEST", "w.example/x@DIGEST !a.set.example/x@DIGEST"),
            ("a.example/x:1", "t.example/x:1 one.example/a/x:1 ?two.example/x:1 a.example/x:1"),
        ] {
            assert_eq!(places(&mirrors, image), expected);
        }
    }
}
