//! What a ConfigMap looks like once a part has been written into it. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use crate::k8s::ObjectExt;
use crate::pack::{ConfigMapExt, labels};

/// Whether a part may be stored in a slot for a moment, and the ConfigMap be deleted afterwards.
pub fn is_spare(current: Option<&ConfigMap>) -> bool {
    let Some(current) = current else { return true };
    let was_emptied_by_us = current.is_empty() && current.label_opt(labels::MANAGED).is_some();
    (current.is_later_part() || was_emptied_by_us)
        && current.immutable != Some(true)
        && !current.is_terminating()
}

/// Whether writing `wanted` over `current` would change nothing.
pub fn is_up_to_date(
    current: &ConfigMap,
    wanted: &ConfigMap,
    deleted_plans: &BTreeSet<String>,
) -> bool {
    current.has_same_values(wanted)
        && merged_metadata(current, wanted, deleted_plans) == current.metadata
}

/// Puts our content into the existing object, and keeps its other owners, labels and annotations.
/// An owner is removed only if its UID is among the `deleted_plans`.
pub fn merge(
    current: Option<&ConfigMap>,
    mut wanted: ConfigMap,
    deleted_plans: &BTreeSet<String>,
) -> ConfigMap {
    if let Some(current) = current {
        wanted.metadata = merged_metadata(current, &wanted, deleted_plans);
        wanted.immutable = current.immutable;
    }
    wanted
}

fn merged_metadata(
    current: &ConfigMap,
    wanted: &ConfigMap,
    deleted_plans: &BTreeSet<String>,
) -> ObjectMeta {
    let mut metadata = without_content_annotations(&current.metadata);
    metadata.annotations.get_or_insert_default().extend(wanted.annotations().clone());
    metadata.labels.get_or_insert_default().extend(wanted.labels().clone());

    let mut owners = current.owner_references().to_vec();
    for owner in wanted.owner_references() {
        if !owners.iter().any(|other| other.uid == owner.uid) {
            owners.push(owner.clone());
        }
    }
    owners.retain(|owner| !deleted_plans.contains(&owner.uid));
    if owners != current.owner_references() {
        metadata.owner_references = Some(owners);
    }
    metadata
}

/// The same ConfigMap with no content. This is for a part that we may not delete, and for a first
/// part that is only claimed so far.
pub fn emptied(part: &ConfigMap) -> ConfigMap {
    ConfigMap {
        metadata: without_content_annotations(&part.metadata),
        immutable: part.immutable,
        ..ConfigMap::default()
    }
}

fn without_content_annotations(metadata: &ObjectMeta) -> ObjectMeta {
    let mut metadata = metadata.clone();
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| !labels::OF_CONTENT.contains(&key.as_str()));
    metadata
}

/// Sets the token of the run that is writing, or removes it.
pub fn with_writer(mut configmap: ConfigMap, token: Option<&str>) -> ConfigMap {
    match token {
        Some(token) => configmap.annotations_mut().insert(labels::WRITER.into(), token.into()),
        None => configmap.annotations_mut().remove(labels::WRITER),
    };
    configmap
}

/// Makes a first part say that its later parts are in these slots.
pub fn with_slots(mut first: ConfigMap, slots: &[usize]) -> ConfigMap {
    let numbers: Vec<String> = slots.iter().map(|slot| (slot + 1).to_string()).collect();
    first.annotations_mut().insert(labels::FORMAT.into(), labels::FORMAT_2.into());
    first.annotations_mut().insert(labels::SLOTS.into(), numbers.join(","));
    first
}
