//! Keeps what a bundle's own roles and bindings grant until the old pods are gone.
//!
//! A role that OLM generates gets a new name with new rules, so the old one can simply stay. One
//! that the bundle ships keeps its name. The plan gives it both its old and its new entries, and
//! the old ones are taken out once the new pods run.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Json, Kind};
use crate::olm::Step;
use crate::toolbox::json::{merge, remove, set};
use crate::toolbox::operator::install::desired::{DesiredObject, Origin};
use crate::toolbox::operator::install::release::Release;
use crate::toolbox::operator::labels;

/// An annotation on a role or a binding that still has entries from an earlier bundle.
const HAS_OLD_ENTRIES: &str = "bundle-unpacker/has-old-entries";

/// The list by which an object of this kind grants something.
fn granting_list(step: &Step) -> Option<&'static str> {
    if step.is(&Kind::ROLE) || step.is(&Kind::CLUSTER_ROLE) {
        Some("rules")
    } else if step.is(&Kind::ROLE_BINDING) || step.is(&Kind::CLUSTER_ROLE_BINDING) {
        Some("subjects")
    } else {
        None
    }
}

/// The manifest for the object's step, if the bundle drops an entry. `mark` says whose it is.
pub fn with_old_entries(object: &DesiredObject, mark: &str) -> Option<Value> {
    let list = granting_list(&object.step())?;
    let existing = &object.existing.as_ref()?.json;
    // A controller writes the rules of an aggregated role.
    if !matches!(object.origin, Origin::Shipped(_)) || existing.get("aggregationRule").is_some() {
        return None;
    }
    let new = object.as_stored().items(list);
    let mut entries = new.to_vec();
    entries.extend(existing.items(list).iter().filter(|old| !new.contains(old)).cloned());
    if entries.len() == new.len() {
        return None;
    }

    let mut manifest = object.manifest.json.clone();
    let annotations = json!({HAS_OLD_ENTRIES: "true", labels::INSTALL: mark});
    merge(&mut manifest, json!({"metadata": {"annotations": annotations}, list: entries}));
    Some(manifest)
}

/// Leaves the release's roles and bindings with only the entries that it ships.
pub async fn drop_old_entries(cluster: &Cluster, release: &Release) -> Result<()> {
    for object in &release.shipped {
        let step = &object.step;
        let (Some(list), Some(kind)) = (granting_list(step), step.built_in_kind()) else {
            continue;
        };
        let without_old = |live: &Value| {
            let mut edited = live.clone();
            if let Some(Value::Object(annotations)) = edited.pointer_mut("/metadata/annotations")
                && annotations.remove(HAS_OLD_ENTRIES).is_some()
            {
                match object.json.get(list) {
                    Some(entries) => set(&mut edited, list, entries.clone()),
                    None => remove(&mut edited, list),
                }
            }
            Ok(edited)
        };
        cluster.edit_json(&kind, &step.name, without_old).await?;
    }
    Ok(())
}
