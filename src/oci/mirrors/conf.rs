//! Reads containers-registries.conf(5), and its drop-in files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::location::{parse_location, parse_prefix, usage};
use super::table::{Mirror, Serves, Table};
use crate::error::Result;
use crate::machine::files_in;
use crate::text::printable;

/// Keys of the format that have no bearing on a pull by a full name.
const UNUSED_KEYS: [&str; 5] = [
    "additional-layer-store-auth-helper",
    "aliases",
    "credential-helpers",
    "short-name-mode",
    "unqualified-search-registries",
];

type OtherKeys = BTreeMap<String, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conf {
    registry: Vec<Registry>,
    registries: Version1,
    #[serde(flatten)]
    other: OtherKeys,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Registry {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    mirror: Vec<MirrorEntry>,
    #[serde(flatten)]
    other: OtherKeys,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct MirrorEntry {
    location: String,
    insecure: bool,
    pull_from_mirror: Serves,
    #[serde(flatten)]
    other: OtherKeys,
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

/// A file and then the `*.conf` of the folder `FILE.d`. Either may be missing.
///
/// A folder stands for its `registries.conf` if it has such drop-ins, and else for its own `*.conf`.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let usual = path.join("registries.conf");
    let file = match path.is_dir() {
        true if usual.with_added_extension("d").is_dir() => usual,
        true => return files_in(path, &["conf"]),
        false => path.to_owned(),
    };
    let drop_ins = files_in(&file.with_added_extension("d"), &["conf"]);
    let is_read = file.exists() || drop_ins.is_empty();
    is_read.then_some(file).into_iter().chain(drop_ins).collect()
}

/// A later file's table replaces an earlier file's of the same prefix.
pub fn read(path: &Path) -> Result<Vec<Table>> {
    let (files, mut tables) = (files(path), Vec::new());
    if files.is_empty() {
        tracing::warn!("{} holds no *.conf file", path.display());
    }
    for file in files {
        let warn = |slip: String| tracing::warn!("{}: {slip}", file.display());
        let text = std::fs::read_to_string(&file).map_err(|error| usage(error.to_string()));
        let later = text.and_then(|text| parse(&text, &warn)).map_err(|error| {
            let error = error.context(format!("cannot use {}", file.display()));
            error.help("containers-registries.conf(5) describes the format")
        })?;
        tables.splice(..0, later);
    }
    Ok(tables)
}

pub fn parse(text: &str, warn: &dyn Fn(String)) -> Result<Vec<Table>> {
    let Conf { mut registry, registries: Version1 { insecure, block }, other } =
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
            usage(format!("line {line}: {}", printable(error.message())))
        })?;
    let unknown = |table: &str, keys: &OtherKeys| {
        for key in keys.keys().filter(|key| !table.is_empty() || !UNUSED_KEYS.contains(&&***key)) {
            warn(format!("the key {table}{} is unknown, and has no effect", printable(key)));
        }
    };
    unknown("", &other);
    registry.extend(block.registries.iter().chain(&insecure.registries).map(|prefix| Registry {
        prefix: prefix.clone(),
        blocked: block.registries.contains(prefix),
        insecure: insecure.registries.contains(prefix),
        ..Registry::default()
    }));
    let mut tables = Vec::new();
    for registry in registry {
        unknown("registry.", &registry.other);
        registry.mirror.iter().for_each(|mirror| unknown("registry.mirror.", &mirror.other));
        tables.extend(registry.into_table(warn)?);
    }
    Ok(tables)
}

impl Registry {
    fn into_table(self, warn: &dyn Fn(String)) -> Result<Option<Table>> {
        let prefix = if self.prefix.is_empty() { &self.location } else { &self.prefix };
        // skopeo refuses the whole file for an empty name, a scheme, or a wildcard with more than a
        // domain. To pass over those would lift a block.
        let locations = self.mirror.iter().map(|it| &it.location).chain([prefix]);
        for location in locations.filter(|it| it.is_empty() || it.contains("://")) {
            parse_location(location)?;
        }
        let prefix = match parse_prefix(prefix) {
            Ok(prefix) => prefix,
            Err(error) if prefix.starts_with("*.") && prefix.contains(['/', '@', ':']) => {
                return Err(error);
            }
            Err(error) => {
                warn(format!("{}, so its table matches no image", error.message));
                return Ok(None);
            }
        };
        let mirrors = self.mirror.into_iter().map(|it| {
            let by_digest = self.mirror_by_digest_only.then_some(Serves::DigestOnly);
            let serves = by_digest.unwrap_or(it.pull_from_mirror);
            Mirror { location: it.location, insecure: it.insecure, serves }
        });
        Ok(Some(Table {
            prefix,
            location: self.location,
            insecure: self.insecure,
            blocked_by: self.blocked.then(|| "--registries-conf".into()),
            mirrors: mirrors.collect(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn drop_ins_are_found_from_the_folder_and_without_their_file() {
        let folder = tempfile::tempdir().unwrap();
        let [main, drop_in] =
            ["registries.conf", "registries.conf.d/a.conf"].map(|it| folder.path().join(it));
        std::fs::create_dir(drop_in.parent().unwrap()).unwrap();
        std::fs::write(&drop_in, "").unwrap();
        assert_eq!(files(&main), std::slice::from_ref(&drop_in));
        std::fs::write(&main, "").unwrap();
        assert_eq!(files(folder.path()), [main, drop_in]);
    }

    #[test]
    fn a_fault_has_its_line() {
        let error = parse("[[registry]]\nblocked = 'yes'", &drop).err().unwrap();
        assert!(error.message.starts_with("line 2: "), "{error}");
    }

    #[test]
    fn a_block_that_could_not_hold_is_refused() {
        for prefix in ["*.a.example:5000", "*.a.example/team", "https://a.example"] {
            assert!(
                parse(&format!("[[registry]]\nprefix = '{prefix}'\nblocked = true"), &drop)
                    .is_err()
            );
        }
    }

    #[test]
    fn each_unknown_key_and_each_odd_prefix_draws_a_warning() {
        let conf = "short-name-mode = 'x'\nregistery = []\n[aliases]\na = 'b'\n\
                    [[registry]]\nlocation = 'odd_host'\n\
                    [[registry]]\nlocation = 'a.example'\nblock = true\n\
                    mirror = [{ location = 'b.example', insecur = true }]";
        let warnings = RefCell::new(Vec::new());
        assert_eq!(parse(conf, &|it| warnings.borrow_mut().push(it)).unwrap().len(), 1);
        let named = ["key registery ", "odd_host", "registry.block ", "registry.mirror.insecur "];
        assert_eq!(warnings.borrow().len(), named.len());
        assert!(warnings.borrow().iter().zip(named).all(|(it, name)| it.contains(name)));
    }
}
