//! Finds the changes that cannot be made without stopping the operator. No I/O.

use super::desired::DesiredObject;
use super::dry_run::DryRun;
use super::task::Task;
use crate::k8s::{Json, Kind, ObjectExt};
use crate::reason::Reason;
use crate::toolbox::operator::problem::Problem;

/// Phrases in the API server's refusal to update a field.
const IMMUTABLE_FIELD: [&str; 4] =
    ["is immutable", "cannot change", "may not be changed", "may not change"];

/// Whether the dry run could not update the object, because a field of it can never change.
pub fn is_immutable(object: &DesiredObject) -> bool {
    object.rejection().is_some_and(|rejection| rejection.mentions_any(&IMMUTABLE_FIELD))
}

/// Whether the object's update was refused, but removing the operator would remove the object too.
fn is_lifted_by_reinstall(object: &DesiredObject, task: &Task<'_>) -> bool {
    let Some(existing) = &object.existing else { return false };
    is_immutable(object)
        && task.transition.changed_csv().is_some()
        && !object.is(&Kind::CRD)
        && task.installed.owns(&existing.live)
}

/// Adds the way out to the refusal of an object, if removing the operator is one.
pub fn offer_reinstall(refusal: Problem, object: &DesiredObject, task: &Task<'_>) -> Problem {
    if !is_lifted_by_reinstall(object, task) {
        return refusal;
    }
    let help =
        format!("{}; --allow outage removes the operator and installs it again", refusal.help);
    Problem { help, ..refusal }.reason(Reason::OutageRefused)
}

/// The packages whose operators have to be removed first, and may be.
pub fn packages_to_reinstall<'a>(tasks: &[Task<'a>], dry_run: &DryRun) -> Vec<&'a str> {
    let mut packages = Vec::new();
    for (task, objects) in tasks.iter().zip(&dry_run.objects) {
        if (task.options.allow_outage || !task.is_running)
            && objects.iter().any(|object| is_lifted_by_reinstall(object, task))
        {
            packages.push(task.release.package.as_str());
        }
    }
    packages
}

/// The bundle's author may have ruled out a rolling update, which is theirs to decide.
pub fn warn_of_recreate(object: &DesiredObject, task: &Task<'_>) -> Option<Problem> {
    let is_recreated = object.is(&Kind::DEPLOYMENT)
        && object.existing.is_some()
        && object.manifest.json.text("spec/strategy/type") == "Recreate";
    if !is_recreated || !task.is_running || task.transition.changed_csv().is_none() {
        return None;
    }
    Some(Problem::new(
        format!(
            "{} gives {} the strategy Recreate, so its pods stop before new ones start",
            task.release.csv.name(),
            object.manifest
        ),
        "only the strategy RollingUpdate keeps a pod ready throughout",
    ))
}
