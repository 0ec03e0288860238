//! Sorts the rendered objects into an order in which they can be applied, and merges duplicates.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::labels::differ_only_in_labels;
use super::run::Rendered;
use crate::error::{Error, ErrorKind, Result};
use crate::text::printable;

/// An object comes after the objects that it refers to. Webhooks come last, because they would
/// block the rest until their pods run.
const KIND_ORDER: [&str; 20] = [
    "Namespace",
    "CustomResourceDefinition",
    "PriorityClass",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "ClusterRole",
    "Role",
    "ClusterRoleBinding",
    "RoleBinding",
    "NetworkPolicy",
    "Service",
    "Issuer",
    "Certificate",
    "Deployment",
    "PodDisruptionBudget",
    ANY_OTHER_KIND,
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
const ANY_OTHER_KIND: &str = "";

/// Identifies an object, and sorts by its fields in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    rank: Option<usize>,
    kind: String,
    name: String,
    namespace: String,
    group: String,
}

impl SortKey {
    fn of(object: &Rendered) -> Self {
        let rank_of = |kind: &str| KIND_ORDER.iter().position(|listed| *listed == kind);
        Self {
            rank: rank_of(&object.kind).or(rank_of(ANY_OTHER_KIND)),
            kind: object.kind.clone(),
            name: object.name.clone(),
            namespace: object.namespace.clone(),
            group: object.group.clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Shipped,
    Generated,
}

/// Fails if one object would have two different contents.
pub fn sort_and_deduplicate(
    shipped: Vec<Rendered>,
    generated: Vec<Rendered>,
) -> Result<Vec<Rendered>> {
    let mut sorted = BTreeMap::new();
    for (objects, origin) in [(shipped, Origin::Shipped), (generated, Origin::Generated)] {
        for object in objects {
            match sorted.entry(SortKey::of(&object)) {
                Entry::Vacant(slot) => {
                    slot.insert(object);
                }
                Entry::Occupied(first) => merge_duplicate(first.into_mut(), object, origin)?,
            }
        }
    }
    Ok(sorted.into_values().collect())
}

fn merge_duplicate(first: &mut Rendered, duplicate: Rendered, origin: Origin) -> Result<()> {
    // A bundle's own ServiceAccount says more than ours. Its own Service already includes ours.
    let is_redundant = origin == Origin::Generated
        && match duplicate.kind.as_str() {
            "ServiceAccount" => true,
            "Service" => first_package(first) == first_package(&duplicate),
            _ => false,
        };
    let is_same = differ_only_in_labels(first.text.as_bytes(), duplicate.text.as_bytes());
    if !is_same && !is_redundant {
        return Err(conflict(first, &duplicate));
    }
    // The labels go by the packages' names, so that the order of the sources does not count.
    if is_same && duplicate.packages.iter().min() < first.packages.iter().min() {
        first.text = duplicate.text;
    }
    for package in duplicate.packages {
        if !first.packages.contains(&package) {
            first.packages.push(package);
        }
    }
    Ok(())
}

fn conflict(first: &Rendered, second: &Rendered) -> Error {
    let what = format!("the {} {} would have two different contents", first.kind, first.name);
    let (one, other) = (first_package(first), first_package(second));
    if one == other {
        ErrorKind::Invalid
            .because(printable(&format!("in {one}, {what}")))
            .help("rename one of the two")
    } else {
        ErrorKind::Usage
            .because(printable(&format!("{what}, from {one} and from {other}")))
            .help("render the packages one by one, and choose which to keep")
    }
}

fn first_package(object: &Rendered) -> &str {
    object.packages.first().map_or("", String::as_str)
}
