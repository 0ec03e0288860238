//! Whether one ConfigMap may take a part, and what it then holds. No I/O.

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
    let is_ours = current.holds_a_bundle() && is_later(current) == is_later(wanted);
    if !is_ours && !current.is_empty() && !target.force {
        let what = match current.holds_a_bundle() {
            true => "belongs to another bundle",
            false => "has content that is not a bundle",
        };
        return Err(refused(what)
            .help("choose another name with --configmap, or pass --force to replace its content"));
    }
    if current.immutable == Some(true) && !current.has_the_values_of(wanted) {
        return Err(refused("is immutable").help("delete it, or choose another name"));
    }
    Ok(())
}

/// Whether it holds a part of a bundle, and not the first.
pub fn is_later(configmap: &ConfigMap) -> bool {
    configmap.holds_a_bundle() && configmap.part().0 > 0
}

/// Whether a part may stand there for a moment, and the ConfigMap be deleted afterwards.
pub fn is_spare(current: Option<&ConfigMap>) -> bool {
    current.is_none_or(|it| {
        let is_ours =
            it.metadata.labels.as_ref().is_some_and(|it| it.contains_key(labels::MANAGED));
        (is_later(it) || (it.is_empty() && is_ours))
            && it.immutable != Some(true)
            && it.metadata.deletion_timestamp.is_none()
    })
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
    if current.has_the_values_of(wanted) && metadata == current.metadata {
        return None;
    }
    Some(ConfigMap { metadata, immutable: current.immutable, ..wanted.clone() })
}

/// For a part that we may not delete, and for a first part that is only claimed so far.
pub fn emptied(part: &ConfigMap) -> ConfigMap {
    let mut emptied = part.clone();
    let annotations = emptied.metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| !labels::OF_CONTENT.contains(&key.as_str()));
    (emptied.data, emptied.binary_data) = Default::default();
    emptied
}
