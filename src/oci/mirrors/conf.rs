//! Reads containers-registries.conf(5), and its drop-in files.
//!
//! We refuse each file that skopeo refuses. We also refuse a mistake that skopeo ignores, such as
//! an unknown key, since it may have been meant to block a registry.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::location::{parse_location, parse_prefix, usage};
use super::table::{Mirror, RegistryTable, Serves};
use crate::error::{Error, Result};
use crate::machine::{entries_in, shown};
use crate::oci::reference::parse_host;
use crate::text::printable;

/// The other `.conf` files in `/etc/containers`, which have other formats.
const OTHER_FORMATS: [&str; 3] = ["containers.conf", "mounts.conf", "storage.conf"];

/// What a pull needs of one file, or of a file with its drop-ins.
#[derive(Default)]
pub struct RegistriesConf {
    pub tables: Vec<RegistryTable>,
    /// Where to look for logins, in order.
    pub credential_helpers: Option<Vec<String>>,
}

/// Only the first three fields affect a pull by a full name. The others are here to be accepted.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Conf {
    registry: Vec<Registry>,
    registries: Option<OldLists>,
    credential_helpers: Option<Vec<String>>,
    additional_layer_store_auth_helper: String,
    aliases: BTreeMap<String, String>,
    short_name_mode: String,
    unqualified_search_registries: Option<Vec<String>>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Registry {
    prefix: String,
    location: String,
    insecure: bool,
    blocked: bool,
    mirror_by_digest_only: bool,
    namespace_proxy: String,
    mirror: Vec<MirrorEntry>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct MirrorEntry {
    location: String,
    insecure: bool,
    pull_from_mirror: String,
    namespace_proxy: String,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct OldLists {
    search: List,
    insecure: List,
    block: List,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct List {
    registries: Vec<String>,
}

/// The files to read for `path`: the file itself, and then `FILE.d/*.conf`. Either may be missing.
/// If both are, the file is listed anyway, so that reading it fails.
///
/// A folder that has `registries.conf.d` stands for its `registries.conf`. Any other folder stands
/// for its own `*.conf`.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let file = if path.is_dir() { path.join("registries.conf") } else { path.to_owned() };
    let drop_ins = file.with_added_extension("d");
    let mut files = Vec::new();
    if path.is_dir() && !drop_ins.is_dir() {
        files = conf_files_in(path);
        files.retain(|file| !OTHER_FORMATS.iter().any(|name| file.ends_with(name)));
    } else {
        if file.symlink_metadata().is_ok() {
            files.push(file.clone());
        }
        files.extend(conf_files_in(&drop_ins));
    }
    if files.is_empty() {
        files.push(file);
    }
    files
}

/// The list includes broken links, and the folder itself if it cannot be listed. Either could hide
/// a blocked registry, so reading it must fail.
fn conf_files_in(folder: &Path) -> Vec<PathBuf> {
    if folder.is_dir() && folder.read_dir().is_err() {
        return vec![folder.to_owned()];
    }
    let mut files = entries_in(folder);
    files.retain(|path| {
        path.extension().is_some_and(|extension| extension == "conf") && !path.is_dir()
    });
    files
}

/// A later file's table replaces an earlier file's of the same prefix, and so does its list of
/// helpers.
pub fn read(path: &Path) -> Result<RegistriesConf> {
    let mut conf = RegistriesConf::default();
    for (position, file) in files(path).into_iter().enumerate() {
        let is_drop_in =
            position > 0 || file.parent().and_then(Path::extension) == Some("d".as_ref());
        let later = read_file(&file, is_drop_in).map_err(|mut error| {
            error.help.get_or_insert("containers-registries.conf(5) describes the format".into());
            error.context(format!("cannot use {}", shown(&file)))
        })?;
        // Of two tables with the same prefix, the first in the list is used.
        conf.tables.splice(..0, later.tables);
        conf.credential_helpers = later.credential_helpers.or(conf.credential_helpers);
    }
    Ok(conf)
}

fn read_file(file: &Path, is_drop_in: bool) -> Result<RegistriesConf> {
    let text = std::fs::read_to_string(file).map_err(|error| usage(error.to_string()))?;
    if is_drop_in && decode(&text)?.registries.is_some() {
        return Err(old_format("a drop-in file may not have the old [registries.*] lists"));
    }
    parse(&text, &|warning| tracing::warn!("{}: {warning}", file.display()))
}

pub fn parse(text: &str, warn: &dyn Fn(String)) -> Result<RegistriesConf> {
    let mut conf = decode(text)?;
    if let Some(lists) = conf.registries.take()
        && lists != OldLists::default()
    {
        if conf != Conf::default() {
            return Err(old_format(
                "it has both the current format and the old [registries.*] lists",
            ));
        }
        conf = lists.into_conf();
    }

    if !matches!(&*conf.short_name_mode, "" | "disabled" | "enforcing" | "permissive") {
        return Err(usage("short-name-mode must be disabled, enforcing or permissive"));
    }
    for host in conf.unqualified_search_registries.iter().flatten() {
        parse_host(host.trim_end_matches('/'))
            .map_err(|why| usage(format!("in the registries to search, {why}")))?;
    }
    check_tables_agree(&conf.registry, Registry::prefix)?;
    check_tables_agree(&conf.registry, Registry::location)?;

    let mut tables = Vec::new();
    for registry in conf.registry {
        tables.extend(registry.into_table(warn)?);
    }
    Ok(RegistriesConf { tables, credential_helpers: conf.credential_helpers })
}

/// Only one table applies to an image, so a `blocked` in another of the same name would be lost.
fn check_tables_agree(registries: &[Registry], name_of: fn(&Registry) -> &str) -> Result<()> {
    let mut first_of_name = BTreeMap::new();
    for registry in registries {
        let Ok(name) = parse_prefix(name_of(registry)) else { continue };
        let first = first_of_name.entry(name.clone()).or_insert(registry);
        if first.blocked != registry.blocked || first.insecure != registry.insecure {
            return Err(usage(format!("two tables for {name} differ in blocked or insecure"))
                .help("keep one of them, or give both the same settings"));
        }
    }
    Ok(())
}

fn decode(text: &str) -> Result<Conf> {
    let at = |span: Range<usize>, why: &str| {
        let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        usage(format!("line {line}: {}", printable(why)))
    };
    let invalid = |error: toml::de::Error| at(error.span().unwrap_or_default(), error.message());
    let mut root = DeTable::parse(text).map_err(invalid)?;
    lowercase_keys(root.get_mut()).map_err(|span| at(span, "this key is given twice"))?;
    Conf::deserialize(Deserializer::from(root)).map_err(invalid)
}

/// Go matches a key in any letter case. If one key has two spellings, the error is the span of the
/// second.
fn lowercase_keys(table: &mut DeTable<'_>) -> Result<(), Range<usize>> {
    for (key, mut value) in std::mem::take(table) {
        let span = key.span();
        let name = key.get_ref().to_ascii_lowercase();
        match value.get_mut() {
            // Its keys are the names of images.
            DeValue::Table(_) if name == "aliases" => {}
            DeValue::Table(inner) => lowercase_keys(inner)?,
            DeValue::Array(items) => {
                for item in items.iter_mut() {
                    if let DeValue::Table(inner) = item.get_mut() {
                        lowercase_keys(inner)?;
                    }
                }
            }
            _ => {}
        }
        if table.insert(Spanned::new(span.clone(), name.into()), value).is_some() {
            return Err(span);
        }
    }
    Ok(())
}

fn old_format(message: &str) -> Error {
    usage(message.to_owned())
        .help("write each entry as a [[registry]] table with a location, and blocked or insecure")
}

impl OldLists {
    fn into_conf(self) -> Conf {
        let blocked = &self.block.registries;
        let insecure = &self.insecure.registries;
        let is_in = |list: &[String], name: &str| {
            list.iter().any(|entry| entry.trim_end_matches('/') == name.trim_end_matches('/'))
        };

        let mut conf = Conf::default();
        for location in blocked.iter().chain(insecure) {
            conf.registry.push(Registry {
                location: location.clone(),
                blocked: is_in(blocked, location),
                insecure: is_in(insecure, location),
                ..Registry::default()
            });
        }
        conf.unqualified_search_registries = Some(self.search.registries);
        conf
    }
}

impl Registry {
    fn prefix(&self) -> &str {
        if self.prefix.is_empty() { &self.location } else { &self.prefix }.trim_end_matches('/')
    }

    fn location(&self) -> &str {
        if self.location.is_empty() { &self.prefix } else { &self.location }.trim_end_matches('/')
    }

    /// Returns `None`, with a warning, for a table that can match no image and blocks none.
    fn into_table(self, warn: &dyn Fn(String)) -> Result<Option<RegistryTable>> {
        let typed = self.prefix();
        let mirror_locations = self.mirror.iter().map(|mirror| mirror.location.as_str());
        for location in mirror_locations.chain([typed, self.location()]) {
            if location.is_empty() || location.contains("://") {
                parse_location(location)?;
            }
        }

        let is_wildcard = typed.starts_with("*.");
        if self.location.is_empty() && !is_wildcard {
            return Err(usage("a table has a prefix and no location").help(
                "set location to the same value; only a prefix such as *.example needs none",
            ));
        }

        let mut mirrors = Vec::new();
        for mirror in &self.mirror {
            mirrors.push(mirror.to_mirror(self.mirror_by_digest_only)?);
        }
        let prefix = match parse_prefix(typed) {
            Ok(prefix) => prefix,
            Err(error) if self.blocked || is_wildcard => return Err(error),
            Err(error) => {
                warn(format!("{}, so its table matches no image", error.message));
                return Ok(None);
            }
        };
        Ok(Some(RegistryTable {
            was_normalised: prefix != typed,
            prefix,
            location: self.location,
            insecure: self.insecure,
            blocked_by: self.blocked.then(|| "--registries-conf".into()),
            namespace_proxy: self.namespace_proxy,
            mirrors,
        }))
    }
}

impl MirrorEntry {
    fn to_mirror(&self, by_digest_only: bool) -> Result<Mirror> {
        let serves = match self.pull_from_mirror.as_str() {
            "" if by_digest_only => Serves::DigestOnly,
            _ if by_digest_only => {
                return Err(usage("a table has both mirror-by-digest-only and pull-from-mirror"));
            }
            "" | "all" => Serves::All,
            "digest-only" => Serves::DigestOnly,
            "tag-only" => Serves::TagOnly,
            _ => return Err(usage("pull-from-mirror must be all, digest-only or tag-only")),
        };
        Ok(Mirror {
            location: self.location.clone(),
            insecure: Some(self.insecure),
            serves,
            namespace_proxy: self.namespace_proxy.clone(),
        })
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
            ["registries.conf", "registries.conf.d/a.conf"].map(|name| folder.path().join(name));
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
    fn an_odd_prefix_is_refused_if_it_blocks_and_else_draws_a_warning() {
        for prefix in ["odd_host", "a.example/team/*", "a.example/Team", "a.example "] {
            let table = format!("[[registry]]\nlocation = '{prefix}'");
            assert!(parse(&format!("{table}\nblocked = true"), &drop).is_err(), "{prefix}");
            let warnings = RefCell::new(Vec::new());
            assert!(
                parse(&table, &|warning| warnings.borrow_mut().push(warning))
                    .unwrap()
                    .tables
                    .is_empty()
            );
            assert!(warnings.borrow().concat().contains(prefix), "{warnings:?}");
        }
    }
}
