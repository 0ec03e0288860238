//! Refuses a write that would lose what is someone else's. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::owner::Owner;
use super::part;
use super::snapshot::Snapshot;
use super::target::Target;
use crate::bundle::PACKAGE_KEY;
use crate::error::{Error, ErrorKind, Result};
use crate::pack::{self, ConfigMap, labels};
use crate::text::{printable, some_of};

/// `launch` and `install` write bundles too, and have neither flag.
const REPLACE_HELP: &str = "delete it if nothing needs it; `unpack` also takes another name with \
    --configmap, or replaces the content with --force";

pub fn check(wanted: &[ConfigMap], snapshot: &Snapshot, target: &Target) -> Result<()> {
    for (slot, wanted) in wanted.iter().enumerate() {
        match snapshot.at(slot) {
            Some(current) => check_part(current, wanted, snapshot, target)?,
            None if slot == 0 && target.must_exist => {
                let help = "create it first, or check its name and namespace";
                return Err(refusal(wanted, "does not exist").help(help));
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
    if current.metadata.deletion_timestamp.is_some() {
        let help = "wait until it is gone, or remove its finalizers";
        return Err(refusal(current, "is being deleted").help(help));
    }
    if !current.is_empty() {
        check_for_a_late_run(current, wanted, snapshot, target)?;
        if !target.force {
            check_content(current, wanted)?;
            check_owners(current, wanted, snapshot, target)?;
        }
    }
    if current.immutable == Some(true) && !current.has_the_values_of(wanted) {
        return Err(refusal(current, "is immutable").help("delete it, or choose another name"));
    }
    Ok(())
}

/// Where we may not read our plan, it may have been deleted, and even `--force` cannot know.
fn check_for_a_late_run(
    current: &ConfigMap,
    wanted: &ConfigMap,
    snapshot: &Snapshot,
    target: &Target,
) -> Result<()> {
    let (Some(plan), Some(denial)) = (target.plan(), &snapshot.plan_denial) else { return Ok(()) };
    let mut owners = current.owners().iter().filter_map(Owner::named_by);
    let has_a_namesake = owners.any(|owner| owner.name == plan.name && owner.uid != plan.uid);
    let risk = if has_a_namesake && !is_the_same_bundle(current, wanted) {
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
    if part::is_later(current) != part::is_later(wanted) {
        return Err(refusal(current, "belongs to another bundle").help(REPLACE_HELP));
    }
    check_package(current, wanted)
}

fn check_package(current: &ConfigMap, wanted: &ConfigMap) -> Result<()> {
    match current.annotation(PACKAGE_KEY) {
        Some(package) if !package.is_empty() && wanted.annotation(PACKAGE_KEY) != Some(package) => {
            let fault = format!("holds a bundle of the package {package}");
            Err(refusal(current, &fault).help(REPLACE_HELP))
        }
        _ => Ok(()),
    }
}

/// A plan's steps point at the content. The owners that a user of the library gives count as plans.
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

/// With no first part to speak for them, the later parts that would be removed speak for themselves.
fn check_leftovers(wanted: &[ConfigMap], snapshot: &Snapshot, target: &Target) -> Result<()> {
    let Some(first) = wanted.first() else { return Ok(()) };
    if snapshot.at(0).is_some_and(|stored| !stored.is_empty()) {
        return Ok(());
    }
    for leftover in snapshot.later_parts() {
        check_package(leftover, first)?;
        if leftover.annotation(labels::CONTENT_HASH) != first.annotation(labels::CONTENT_HASH) {
            check_owners(leftover, first, snapshot, target)?;
        }
    }
    Ok(())
}

fn check_added_keys(wanted: &[ConfigMap], snapshot: &Snapshot) -> Result<()> {
    let mut counted = Vec::new();
    if let Some(first) = snapshot.at(0) {
        for (slot, index) in first.slots().into_iter().zip(1..) {
            counted.extend(snapshot.at(slot).filter(|part| part.follows(first, index)));
        }
        refuse_losing(pack::added_keys(first, &counted, wanted), first)?;
    }
    for part in snapshot.later_parts() {
        if counted.iter().all(|other| other.name() != part.name()) {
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
    let is_kept =
        |key| current.annotation(key).is_none_or(|value| wanted.annotation(key) == Some(value));
    current.annotation(labels::CONTENT_HASH) == wanted.annotation(labels::CONTENT_HASH)
        && current.part() == wanted.part()
        && current.keys() == wanted.keys()
        && is_kept(labels::ANNOTATIONS_FILE)
        && current.verification().is_none_or(|record| wanted.verification() == Some(record))
}

fn live_owners<'a>(
    configmap: &'a ConfigMap,
    snapshot: &Snapshot,
) -> impl Iterator<Item = &'a OwnerReference> {
    configmap.owners().iter().filter(|owner| !snapshot.deleted_plans.contains(&owner.uid))
}

fn refusal(configmap: &ConfigMap, fault: &str) -> Error {
    ErrorKind::Refused.because(printable(&format!("configmap/{} {fault}", configmap.name())))
}
