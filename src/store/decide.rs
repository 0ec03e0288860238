//! What to write, given what the ConfigMaps hold. No I/O.
//!
//! The order of writes is what makes an interrupted run harmless. Parts that are no longer needed
//! go first, while the old first part still counts them. The new first part comes next, so that no
//! part ever exists which it does not count. Until the rest follow, a reader sees hashes that
//! differ and refuses the mix.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::error::{ErrorKind, Result};
use crate::pack::{ConfigMap, labels};

/// The ConfigMap to write, in the cluster's chosen namespace.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub name: String,
    pub owner: Option<OwnerReference>,
    /// Replace content that is not a bundle.
    pub force: bool,
    /// Fail rather than create it.
    pub must_exist: bool,
    pub dry_run: bool,
}

pub enum Action<'a> {
    Remove(String),
    /// The part that is wanted, and what stood under its name a moment ago.
    Write(&'a ConfigMap, Box<Option<ConfigMap>>),
}

/// `seen` is what stands under the names of `wanted`, and then under the names of later parts.
/// A refusal of any part comes before the first write.
pub fn actions<'a>(
    wanted: &'a [ConfigMap],
    mut seen: Vec<Option<ConfigMap>>,
    target: &Target,
) -> Result<Vec<Action<'a>>> {
    let mut actions = Vec::new();
    while seen.len() > wanted.len() {
        let part = seen.pop().flatten().filter(|part| part.part().0 == seen.len());
        actions.extend(part.map(|part| Action::Remove(part.name().to_owned())));
    }
    for (wanted, seen) in wanted.iter().zip(seen) {
        check(seen.as_ref(), wanted, target)?;
        actions.push(Action::Write(wanted, seen.into()));
    }
    Ok(actions)
}

pub fn check(current: Option<&ConfigMap>, wanted: &ConfigMap, target: &Target) -> Result<()> {
    let refused = |what| ErrorKind::Refused.because(format!("configmap/{} {what}", wanted.name()));
    let Some(current) = current else {
        let help = "create it first, or check its name and namespace";
        let is_needed = target.must_exist && wanted.part().0 == 0;
        return if is_needed { Err(refused("does not exist").help(help)) } else { Ok(()) };
    };
    if current.metadata.deletion_timestamp.is_some() {
        let help = "wait until it is gone, or remove its finalizers";
        return Err(refused("is being deleted").help(help));
    }
    let is_ours = current.holds_a_bundle() && current.part().0 == wanted.part().0;
    if !is_ours && !current.is_empty() && !target.force {
        let what = match current.holds_a_bundle() {
            true => "belongs to another bundle",
            false => "has content that is not a bundle",
        };
        return Err(refused(what)
            .help("choose another name with --configmap, or pass --force to replace its content"));
    }
    Ok(())
}

/// Our content in the existing object, whose other owners, labels and annotations stay. `None` if
/// that is what it holds already.
pub fn merge(current: Option<&ConfigMap>, wanted: &ConfigMap) -> Option<ConfigMap> {
    let Some(current) = current else { return Some(wanted.clone()) };
    let mut metadata = current.metadata.clone();
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| !labels::OF_CONTENT.contains(&key.as_str()));
    annotations.extend(wanted.metadata.annotations.clone().unwrap_or_default());
    let labels = wanted.metadata.labels.clone().unwrap_or_default();
    metadata.labels.get_or_insert_default().extend(labels);
    for owner in wanted.metadata.owner_references.iter().flatten() {
        let owners = metadata.owner_references.get_or_insert_default();
        if !owners.iter().any(|other| other.uid == owner.uid) {
            // A namesake is a deleted plan, which this one has replaced.
            owners.retain(|other| (&other.kind, &other.name) != (&owner.kind, &owner.name));
            owners.push(owner.clone());
        }
    }
    let is_same = current.data == wanted.data && current.binary_data == wanted.binary_data;
    if is_same && metadata == current.metadata {
        return None;
    }
    // The API server keeps the managed fields of an update that has none.
    metadata.managed_fields = None;
    Some(ConfigMap { metadata, immutable: current.immutable, ..wanted.clone() })
}

/// For a part that we may not delete.
pub fn emptied(part: &ConfigMap) -> ConfigMap {
    let mut emptied = part.clone();
    let annotations = emptied.metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| !labels::OF_CONTENT.contains(&key.as_str()));
    (emptied.data, emptied.binary_data) = Default::default();
    emptied
}
