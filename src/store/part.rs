//! What one ConfigMap holds once it has taken a part. No I/O.

use std::collections::BTreeSet;

use crate::pack::{ConfigMap, labels};

/// Whether it holds a part of a bundle, and not the first.
pub fn is_later(configmap: &ConfigMap) -> bool {
    configmap.holds_a_bundle() && configmap.part().0 > 0
}

/// Whether a part may stand there for a moment, and the ConfigMap be deleted afterwards.
pub fn is_spare(current: Option<&ConfigMap>) -> bool {
    current.is_none_or(|it| {
        let is_ours = it.label(labels::MANAGED).is_some();
        (is_later(it) || (it.is_empty() && is_ours))
            && it.immutable != Some(true)
            && it.metadata.deletion_timestamp.is_none()
    })
}

/// Our content in the existing object, whose other owners, labels and annotations stay. `None` if
/// that is what it holds already. An owner goes only if its UID is among the `deleted_plans`.
pub fn merge(
    current: Option<&ConfigMap>,
    wanted: &ConfigMap,
    deleted_plans: &BTreeSet<String>,
) -> Option<ConfigMap> {
    let Some(current) = current else { return Some(wanted.clone()) };
    let mut metadata = current.metadata.clone();
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| !labels::OF_CONTENT.contains(&key.as_str()));
    annotations.extend(wanted.metadata.annotations.clone().unwrap_or_default());
    let labels = wanted.metadata.labels.clone().unwrap_or_default();
    metadata.labels.get_or_insert_default().extend(labels);
    let mut owners = current.owners().to_vec();
    for owner in wanted.owners() {
        if !owners.iter().any(|other| other.uid == owner.uid) {
            owners.push(owner.clone());
        }
    }
    owners.retain(|owner| !deleted_plans.contains(&owner.uid));
    if owners != current.owners() {
        metadata.owner_references = Some(owners);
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
