//! Reads OpenShift's ImageDigestMirrorSets and ImageTagMirrorSets, and the older
//! ImageContentSourcePolicies.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::location::{parse_prefix, usage};
use super::table::{Mirror, RegistryTable, Serves};
use crate::error::{Error, Result};
use crate::k8s::{Json, view};
use crate::machine::{files_in, shown};
use crate::text::printable;
use crate::yaml;

/// Where the API server serves one kind of mirror set.
pub struct MirrorSetKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const KINDS: [MirrorSetKind; 3] = [
    MirrorSetKind {
        group: "config.openshift.io",
        version: "v1",
        kind: "ImageDigestMirrorSet",
        plural: "imagedigestmirrorsets",
    },
    MirrorSetKind {
        group: "config.openshift.io",
        version: "v1",
        kind: "ImageTagMirrorSet",
        plural: "imagetagmirrorsets",
    },
    MirrorSetKind {
        group: "operator.openshift.io",
        version: "v1alpha1",
        kind: "ImageContentSourcePolicy",
        plural: "imagecontentsourcepolicies",
    },
];

const RULE_LISTS: [&str; 3] = ["imageDigestMirrors", "imageTagMirrors", "repositoryDigestMirrors"];
const POLICY_KEY: &str = "mirrorSourcePolicy";
const NEVER_CONTACT_SOURCE: &str = "NeverContactSource";

/// A set of any of the three kinds. It has only what affects a pull, since `launch` passes it on.
#[derive(Clone, Serialize)]
pub struct MirrorSet {
    kind: Option<String>,
    metadata: SetMetadata,
    /// This stays as it was written, so that [`check_spelling`] sees the unknown keys.
    spec: Value,
}

#[derive(Clone, Serialize)]
struct SetMetadata {
    name: Option<String>,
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

impl MirrorSet {
    pub fn of(object: &Value) -> Self {
        let text = |path| object.at(path).as_str().map(str::to_owned);
        Self {
            kind: text("kind"),
            metadata: SetMetadata { name: text("metadata/name") },
            spec: object.at("spec").clone(),
        }
    }

    /// Such as "the ImageTagMirrorSet NAME".
    fn description(&self) -> String {
        let kind = self.kind.as_deref().unwrap_or_default();
        format!("the {kind} {}", printable(self.metadata.name.as_deref().unwrap_or_default()))
    }
}

/// The mirror sets in these files and folders. Other objects are ignored, since oc-mirror writes
/// CatalogSources beside the sets.
pub fn read(paths: &[PathBuf]) -> Result<Vec<MirrorSet>> {
    let mut sets = Vec::new();
    for path in paths {
        if !path.as_os_str().is_empty() {
            sets.extend(read_path(path)?);
        }
    }
    Ok(sets)
}

fn read_path(path: &Path) -> Result<Vec<MirrorSet>> {
    let files =
        if path.is_dir() { files_in(path, &["json", "yaml", "yml"]) } else { vec![path.into()] };
    let mut sets = Vec::new();
    for file in files {
        sets.extend(read_file(&file)?);
    }
    if sets.is_empty() {
        let what = "holds no ImageDigestMirrorSet or ImageTagMirrorSet";
        return Err(usage(format!("{} {what}", path.display())).help(
            "save them with: oc get imagedigestmirrorsets,imagetagmirrorsets -o yaml >FILE",
        ));
    }
    Ok(sets)
}

fn read_file(path: &Path) -> Result<Vec<MirrorSet>> {
    let unusable = |why: String| usage(format!("cannot use {}: {why}", shown(path)));
    let bytes = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;

    let mut sets = Vec::new();
    for document in yaml::to_values(&bytes).map_err(unusable)? {
        let objects = match document.get("items") {
            Some(Value::Array(items)) => items,
            _ => std::slice::from_ref(&document),
        };
        sets.extend(objects.iter().filter(|object| is_mirror_set(object)).map(MirrorSet::of));
    }
    Ok(sets)
}

/// A set whose kind is misspelt is recognised by its lists, so that its blocks are not lost.
fn is_mirror_set(object: &Value) -> bool {
    KINDS.iter().any(|known| object.text("kind") == known.kind)
        || object.members("spec").any(|(key, _)| RULE_LISTS.contains(&key.as_str()))
}

/// Merges the sets into one table for each source, as OpenShift does for its nodes.
pub fn tables(sets: &[MirrorSet]) -> Result<Vec<RegistryTable>> {
    let mut tables = Vec::new();
    for set in sets {
        let name = set.description();
        if !set.spec.is_object() {
            let error = usage(format!("{name} has no spec"));
            return Err(error.help("check its spelling and its indent"));
        }

        let rules = rules_of(set)?;
        let is_empty =
            |rule: &Rule| rule.mirrors.is_empty() && rule.mirror_source_policy.is_empty();
        if rules.iter().all(|(rule, _)| is_empty(rule)) {
            tracing::warn!("{name} names no mirror");
        }
        check_spelling(&set.spec, &name)?;
        for (rule, serves) in rules {
            add_rule(&mut tables, rule, serves, &name)?;
        }
    }
    Ok(tables)
}

fn rules_of(set: &MirrorSet) -> Result<Vec<(Rule, Serves)>> {
    // A file may have nulls and values of the wrong type, which this reads as empty.
    let spec: Spec = view(&set.spec)?;
    let mut rules = Vec::new();
    for rule in spec.image_digest_mirrors.into_iter().chain(spec.repository_digest_mirrors) {
        rules.push((rule, Serves::DigestOnly));
    }
    for rule in spec.image_tag_mirrors {
        rules.push((rule, Serves::TagOnly));
    }
    Ok(rules)
}

fn add_rule(tables: &mut Vec<RegistryTable>, rule: Rule, serves: Serves, set: &str) -> Result<()> {
    let blocks_source = rule.mirror_source_policy == NEVER_CONTACT_SOURCE;
    if rule.mirrors.is_empty() && !blocks_source {
        return Ok(());
    }
    let prefix = match parse_prefix(&rule.source) {
        Ok(prefix) => prefix,
        Err(error) if blocks_source => return Err(error.context(format!("cannot use {set}"))),
        Err(error) => {
            tracing::warn!("{set}: {}", error.message);
            return Ok(());
        }
    };

    let mut table = match tables.iter().position(|table| table.prefix == prefix) {
        Some(index) => tables.remove(index),
        None => RegistryTable { prefix, ..RegistryTable::default() },
    };
    if blocks_source {
        table.blocked_by = Some(format!("{NEVER_CONTACT_SOURCE} in {set}"));
    }
    let mirrors = rule.mirrors.into_iter().map(|location| Mirror {
        location,
        insecure: None,
        serves,
        namespace_proxy: String::new(),
    });
    merge_mirrors(&mut table.mirrors, mirrors);
    tables.push(table);
    Ok(())
}

/// Keeps the order of both lists where they agree: `c, d` and `a, c` make `a, c, d`.
fn merge_mirrors(known: &mut Vec<Mirror>, more: impl DoubleEndedIterator<Item = Mirror>) {
    let mut insert_at = known.len();
    for mirror in more.rev() {
        match known.iter().position(|other| *other == mirror) {
            Some(index) => insert_at = index,
            None => known.insert(insert_at, mirror),
        }
    }
}

/// No API server has validated a file, and a misspelt key in it could lift a block.
fn check_spelling(spec: &Value, set: &str) -> Result<()> {
    for (list, rules) in spec.members("") {
        if !RULE_LISTS.contains(&list.as_str()) {
            return Err(unknown_key(list, set));
        }
        if !rules.is_array() && !rules.is_null() {
            return Err(usage(format!("in {set}, {list} is not a list")));
        }
        for rule in rules.items("") {
            check_rule_spelling(rule, set)?;
        }
    }
    Ok(())
}

fn check_rule_spelling(rule: &Value, set: &str) -> Result<()> {
    for (key, value) in rule.members("") {
        match key.as_str() {
            "source" | "mirrors" => {}
            POLICY_KEY if is_known_policy(value) => {}
            POLICY_KEY => {
                return Err(usage(format!("{set} has an unknown {POLICY_KEY}"))
                    .help("write NeverContactSource or AllowContactingSource"));
            }
            _ => return Err(unknown_key(key, set)),
        }
    }
    Ok(())
}

fn is_known_policy(value: &Value) -> bool {
    value.is_null()
        || matches!(value.as_str(), Some(NEVER_CONTACT_SOURCE | "AllowContactingSource" | ""))
}

fn unknown_key(key: &str, set: &str) -> Error {
    usage(format!("{set} has the unknown key {}", printable(key))).help(format!(
        "its lists hold source, mirrors and {POLICY_KEY}: correct the key, or remove it"
    ))
}
