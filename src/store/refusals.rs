//! Refuses a write that would destroy someone else's data. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::owner::Owner;
use super::snapshot::Snapshot;
use super::target::Target;
use crate::bundle::PACKAGE_KEY;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::pack::{self, ConfigMapExt, labels};
use crate::reason::Reason;
use crate::text::{printable, some_of};

/// This names the command, because `launch` and `install` write bundles too and lack these flags.
const REPLACE_HELP: &str = "delete it if nothing needs it; `unpack` also takes another name with \
    --configmap, or replaces the content with --force";

pub fn check(wanted: &[ConfigMap], snapshot: &Snapshot, target: &Target) -> Result<()> {
    for (slot, wanted) in wanted.iter().enumerate() {
        match snapshot.at(slot) {
            Some(current) => check_part(current, wanted, snapshot, target)?,
            None if slot == 0 && target.must_exist => {
                let help = "create it first, or check its name and namespace";
                return Err(refusal(wanted, "does not exist")
                    .reason(Reason::ClusterRefused)
                    .help(help));
            }
            None => {}
        }
    }
    if !target.force {
        check_leftovers(wanted, snapshot, target)?;
        check_added_keys(wanted, snapshot)?;
    }
    Ok(())
}

fn check_part(
    current: &ConfigMap,
    wanted: &ConfigMap,
    snapshot: &Snapshot,
    target: &Target,
) -> Result<()> {
    if current.is_terminating() {
        let help = "wait until it is gone, or remove its finalizers";
        return Err(refusal(current, "is being deleted").help(help));
    }
    if !current.is_empty() {
        check_unconfirmed_plan(current, wanted, snapshot, target)?;
        if !target.force {
            check_content(current, wanted)?;
            check_owners(current, wanted, snapshot, target)?;
        }
    }
    if current.immutable == Some(true) && !current.has_same_values(wanted) {
        return Err(refusal(current, "is immutable").help("delete it, or choose another name"));
    }
    Ok(())
}

/// If we may not read our InstallPlan, it may have been deleted while this run was waiting. These
/// are the writes that would then do harm. `--force` does not allow them.
fn check_unconfirmed_plan(
    current: &ConfigMap,
    wanted: &ConfigMap,
    snapshot: &Snapshot,
    target: &Target,
) -> Result<()> {
    let (Some(plan), Some(denial)) = (target.plan(), &snapshot.plan_denial) else { return Ok(()) };
    let mut owners = current.owner_references().iter().filter_map(Owner::named_by);
    let has_other_plan_of_that_name =
        owners.any(|owner| owner.name == plan.name && owner.uid != plan.uid);
    let risk = if has_other_plan_of_that_name && !is_the_same_bundle(current, wanted) {
        format!("holds other content, for another installplan/{}", plan.name)
    } else if live_owners(current, snapshot).next().is_none() {
        format!("has no owner, and would be deleted if installplan/{} is gone", plan.name)
    } else {
        return Ok(());
    };
    Err(denial.clone().context(refusal(current, &risk).message))
}

fn check_content(current: &ConfigMap, wanted: &ConfigMap) -> Result<()> {
    if !current.holds_a_bundle() {
        return Err(refusal(current, "has content that is not a bundle").help(REPLACE_HELP));
    }
    if current.is_later_part() != wanted.is_later_part() {
        return Err(refusal(current, "belongs to another bundle").help(REPLACE_HELP));
    }
    check_package(current, wanted)
}

fn check_package(current: &ConfigMap, wanted: &ConfigMap) -> Result<()> {
    let package = current.annotation(PACKAGE_KEY);
    if package.is_empty() || package == wanted.annotation(PACKAGE_KEY) {
        return Ok(());
    }
    Err(refusal(current, &format!("holds a bundle of the package {package}")).help(REPLACE_HELP))
}

/// Another plan's steps point at the content, so it must stay. A user of the library may give any
/// kind of owner, and other owners of that kind are then treated like plans.
fn check_owners(
    current: &ConfigMap,
    wanted: &ConfigMap,
    snapshot: &Snapshot,
    target: &Target,
) -> Result<()> {
    if is_the_same_bundle(current, wanted) {
        return Ok(());
    }
    for owner in live_owners(current, snapshot) {
        let is_of_our_kind = target.owner.as_ref().is_some_and(|ours| ours.kind == owner.kind);
        if !target.is_owner(owner) && (is_of_our_kind || Owner::named_by(owner).is_some()) {
            let signed = if current.verification().is_some() { "signed" } else { "other" };
            let owner = format!("{}/{}", owner.kind.to_lowercase(), owner.name);
            let fault = format!("holds {signed} content that {owner} owns");
            return Err(refusal(current, &fault).help(REPLACE_HELP));
        }
    }
    Ok(())
}

/// If the first part is gone, each later part that would be removed is checked in its place.
fn check_leftovers(wanted: &[ConfigMap], snapshot: &Snapshot, target: &Target) -> Result<()> {
    let Some(first) = wanted.first() else { return Ok(()) };
    if snapshot.at(0).is_some_and(|stored| !stored.is_empty()) {
        return Ok(());
    }
    for leftover in snapshot.later_parts() {
        check_package(leftover, first)?;
        if leftover.content_hash() != first.content_hash() {
            check_owners(leftover, first, snapshot, target)?;
        }
    }
    Ok(())
}

fn check_added_keys(wanted: &[ConfigMap], snapshot: &Snapshot) -> Result<()> {
    let mut live_parts = Vec::new();
    if let Some(first) = snapshot.at(0) {
        for place in first.later_slots() {
            if let Some(part) = snapshot.at(place.slot)
                && part.is_part_of(first, place.index)
            {
                live_parts.push(part);
            }
        }
        refuse_losing(pack::added_keys(first, &live_parts, wanted), first)?;
    }
    for part in snapshot.later_parts() {
        let is_leftover = live_parts.iter().all(|live| live.name() != part.name());
        if is_leftover {
            refuse_losing(pack::keys_added_to_leftover(part), part)?;
        }
    }
    Ok(())
}

fn refuse_losing(keys: BTreeSet<&str>, configmap: &ConfigMap) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let fault = format!("would lose keys that are not known to be its bundle's: {}", some_of(keys));
    let help = "move those keys to another ConfigMap, or have `unpack --force` drop them";
    Err(refusal(configmap, &fault).help(help))
}

/// Whether the part would hold the same objects afterwards, and the same record of a signature.
fn is_the_same_bundle(current: &ConfigMap, wanted: &ConfigMap) -> bool {
    let keeps_annotations_file = current
        .annotation_opt(labels::ANNOTATIONS_FILE)
        .is_none_or(|file| wanted.annotation_opt(labels::ANNOTATIONS_FILE) == Some(file));
    let keeps_verification =
        current.verification().is_none_or(|record| wanted.verification() == Some(record));
    current.content_hash() == wanted.content_hash()
        && current.position() == wanted.position()
        && current.keys() == wanted.keys()
        && keeps_annotations_file
        && keeps_verification
}

fn live_owners<'a>(
    configmap: &'a ConfigMap,
    snapshot: &Snapshot,
) -> impl Iterator<Item = &'a OwnerReference> {
    configmap.owner_references().iter().filter(|owner| !snapshot.deleted_plans.contains(&owner.uid))
}

fn refusal(configmap: &ConfigMap, fault: &str) -> Error {
    ErrorKind::Refused
        .because(printable(&format!("configmap/{} {fault}", configmap.name())))
        .reason(Reason::ConfigMapInUse)
}
