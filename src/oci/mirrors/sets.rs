//! Reads OpenShift's ImageDigestMirrorSets and ImageTagMirrorSets, and the older
//! ImageContentSourcePolicies.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::location::{parse_prefix, usage};
use super::table::{Mirror, RegistryTable, Serves};
use crate::error::Result;
use crate::k8s::{Json, Kind, Metadata, view};
use crate::machine::{files_in, shown};
use crate::text::printable;
use crate::yaml;

pub const KINDS: [Kind; 3] =
    [Kind::IMAGE_DIGEST_MIRROR_SET, Kind::IMAGE_TAG_MIRROR_SET, Kind::IMAGE_CONTENT_SOURCE_POLICY];

const POLICY: &str = "mirrorSourcePolicy";
const LISTS: [&str; 3] = ["imageDigestMirrors", "imageTagMirrors", "repositoryDigestMirrors"];

#[derive(Deserialize)]
struct MirrorSet {
    kind: String,
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    image_digest_mirrors: Vec<Rule>,
    repository_digest_mirrors: Vec<Rule>,
    image_tag_mirrors: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    source: String,
    mirrors: Vec<String>,
    mirror_source_policy: String,
}

/// The mirror sets in files and folders. Other objects are passed over, since oc-mirror writes
/// CatalogSources beside them.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let read_path = |path: &PathBuf| {
        let files = if path.is_dir() {
            files_in(path, &["json", "yaml", "yml"])
        } else {
            vec![path.clone()]
        };
        let sets = files.iter().map(|it| read_file(it)).collect::<Result<Vec<_>>>()?.concat();
        if sets.is_empty() {
            let what = "holds no ImageDigestMirrorSet or ImageTagMirrorSet";
            return Err(usage(format!("{} {what}", path.display())).help(
                "save them with: oc get imagedigestmirrorsets,imagetagmirrorsets -o yaml >FILE",
            ));
        }
        Ok(sets)
    };
    let given = paths.iter().filter(|path| !path.as_os_str().is_empty());
    Ok(given.map(read_path).collect::<Result<Vec<_>>>()?.concat())
}

fn read_file(path: &Path) -> Result<Vec<Value>> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string());
    let documents = bytes.and_then(|bytes| yaml::to_values(&bytes));
    let documents = documents.map_err(|why| usage(format!("cannot use {}: {why}", shown(path))))?;
    let objects = documents.iter().flat_map(|it| match it.get("items") {
        Some(Value::Array(items)) => items,
        _ => std::slice::from_ref(it),
    });
    // A set whose kind is misspelt is known by its lists, so that its blocks are not lost.
    let is_set = |object: &&Value| {
        KINDS.iter().any(|kind| object["kind"] == *kind.name)
            || object.members("spec").any(|(key, _)| LISTS.contains(&key.as_ref()))
    };
    Ok(objects.filter(is_set).cloned().collect())
}

/// One table for each source, as OpenShift writes them for its nodes.
pub fn tables(sets: &[Value]) -> Result<Vec<RegistryTable>> {
    let mut tables: Vec<RegistryTable> = Vec::new();
    for set in sets {
        let MirrorSet { kind, metadata, spec } = view(set)?;
        let name = format!("the {kind} {}", printable(&metadata.name));
        let by_digest = spec.image_digest_mirrors.into_iter().chain(spec.repository_digest_mirrors);
        let by_tag = spec.image_tag_mirrors.into_iter().map(|rule| (rule, Serves::TagOnly));
        let rules = Vec::from_iter(by_digest.map(|rule| (rule, Serves::DigestOnly)).chain(by_tag));
        if !set.at("spec").is_object() {
            return Err(
                usage(format!("{name} has no spec")).help("check its spelling and its indent")
            );
        }
        if rules
            .iter()
            .all(|(rule, _)| rule.mirrors.is_empty() && rule.mirror_source_policy.is_empty())
        {
            tracing::warn!("{name} names no mirror");
        }
        check_spelling(set, &name)?;
        for (rule, serves) in rules {
            let blocks = rule.mirror_source_policy == "NeverContactSource";
            if rule.mirrors.is_empty() && !blocks {
                continue;
            }
            let prefix = match parse_prefix(&rule.source) {
                Ok(prefix) => prefix,
                Err(error) if blocks => return Err(error.context(format!("cannot use {name}"))),
                Err(error) => {
                    tracing::warn!("{name}: {}", error.message);
                    continue;
                }
            };
            let known = tables.iter().position(|table| table.prefix == prefix);
            let mut table = known
                .map_or(RegistryTable { prefix, ..RegistryTable::default() }, |at| {
                    tables.remove(at)
                });
            if blocks {
                table.blocked_by = Some(format!("NeverContactSource in {name}"));
            }
            let mirror = |location| Mirror { location, insecure: None, serves };
            merge(&mut table.mirrors, rule.mirrors.into_iter().map(mirror));
            tables.push(table);
        }
    }
    Ok(tables)
}

/// A file has not been through the API server, and a slip in it could lift a block.
fn check_spelling(set: &Value, name: &str) -> Result<()> {
    let unknown = |key: &str| {
        usage(format!("{name} has the unknown key {}", printable(key))).help(format!(
            "its lists hold source, mirrors and {POLICY}: correct the key, or remove it"
        ))
    };
    for (list, rules) in set.members("spec") {
        if !LISTS.contains(&list.as_ref()) {
            return Err(unknown(list));
        }
        if !rules.is_array() && !rules.is_null() {
            return Err(usage(format!("in {name}, {list} is not a list")));
        }
        for (key, value) in
            rules.as_array().into_iter().flatten().filter_map(Value::as_object).flatten()
        {
            let is_a_policy = value.is_null()
                || matches!(
                    value.as_str(),
                    Some("NeverContactSource" | "AllowContactingSource" | "")
                );
            match key.as_str() {
                "source" | "mirrors" => {}
                POLICY if is_a_policy => {}
                POLICY => {
                    return Err(usage(format!("{name} has an unknown {POLICY}"))
                        .help("write NeverContactSource or AllowContactingSource"));
                }
                _ => return Err(unknown(key)),
            }
        }
    }
    Ok(())
}

/// Keeps the order of both lists where they agree: `c, d` and `a, c` make `a, c, d`.
fn merge(known: &mut Vec<Mirror>, more: impl DoubleEndedIterator<Item = Mirror>) {
    let mut before = known.len();
    for mirror in more.rev() {
        match known.iter().position(|it| *it == mirror) {
            Some(at) => before = at,
            None => known.insert(before, mirror),
        }
    }
}
