//! Finds the changes that cannot be made without stopping the operator. No I/O.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::DeploymentSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::desired::DesiredObject;
use super::dry_run::DryRun;
use super::in_place::changes_pods;
use super::task::Task;
use crate::k8s::Kind;
use crate::olm::Step;
use crate::reason::Reason;
use crate::text::some_of;
use crate::toolbox::operator::pods;
use crate::toolbox::operator::problem::Problem;

/// Phrases in the API server's refusal to update a field.
const IMMUTABLE_FIELD: [&str; 4] =
    ["is immutable", "cannot change", "may not be changed", "may not change"];

/// Whether the dry run could not update the object, because a field of it can never change.
pub fn is_immutable(object: &DesiredObject) -> bool {
    object.rejection().is_some_and(|rejection| rejection.mentions_any(&IMMUTABLE_FIELD))
}

/// Whether the object's update was refused, but removing the operator would remove the object too.
fn needs_reinstall(object: &DesiredObject, task: &Task<'_>) -> bool {
    let Some(existing) = &object.existing else { return false };
    is_immutable(object)
        && task.transition.changed_csv().is_some()
        && !object.is(&Kind::CRD)
        && task.installed.owns(&existing.live)
}

/// Adds the way out to the refusal of an object, if removing the operator is one.
pub fn offer_reinstall(refusal: Problem, object: &DesiredObject, task: &Task<'_>) -> Problem {
    if !needs_reinstall(object, task) {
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
            && objects.iter().any(|object| needs_reinstall(object, task))
        {
            packages.push(task.release.package.as_str());
        }
    }
    packages
}

/// Warns of what may stop the pods although Kubernetes allows the change. `csv` is the new CSV.
pub fn warnings(csv: &DesiredObject, task: &Task<'_>) -> Vec<Problem> {
    let Some(old) = task.transition.changed_csv() else { return Vec::new() };
    let new = &task.release.csv;
    let mut warnings = Vec::new();
    // Under another name the pods always change, because they are told that name.
    let keeps_pods = csv
        .existing
        .as_ref()
        .is_some_and(|existing| !changes_pods(&existing.json, csv.as_stored()));
    if !task.is_running || keeps_pods {
        return warnings;
    }
    for deployment in &new.strategy().deployments {
        if old.has_deployment(&deployment.name) && stops_all_pods_first(&deployment.spec) {
            warnings.push(Problem::new(
                format!(
                    "the strategy of deployment/{} stops its pods before new ones are ready",
                    deployment.name
                ),
                "only RollingUpdate with fewer unavailable pods than replicas keeps one ready",
            ));
        }
    }
    // A node that has the image may hide the loss until a pod moves.
    let kept: Vec<Step> = new.pod_specs().flat_map(pods::pull_secrets).collect();
    let mut lost: BTreeSet<Step> = old.pod_specs().flat_map(pods::pull_secrets).collect();
    lost.retain(|secret| !kept.contains(secret));
    if !lost.is_empty() {
        warnings.push(Problem::new(
            format!("the new pods no longer pull with {}", some_of(lost)),
            "if they need it, give --pull-secret again: it is not remembered",
        ));
    }
    warnings
}

/// The bundle's author may have chosen this, so that two pods never run at once.
fn stops_all_pods_first(spec: &DeploymentSpec) -> bool {
    let Some(strategy) = &spec.strategy else { return false };
    if strategy.type_.as_deref() == Some("Recreate") {
        return true;
    }
    let Some(rolling) = &strategy.rolling_update else { return false };
    let replicas = spec.replicas.unwrap_or(1);
    // Kubernetes takes one pod down anyway if it may add none.
    let may_add_none = matches!(&rolling.max_surge, Some(IntOrString::Int(0)))
        || rolling.max_surge == Some(IntOrString::String("0%".into()));
    match &rolling.max_unavailable {
        _ if may_add_none && replicas == 1 => true,
        Some(IntOrString::Int(count)) => *count >= replicas,
        Some(IntOrString::String(percent)) => percent == "100%",
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_strategy_keeps_a_pod_only_if_it_may_not_take_all_down() {
        for (replicas, strategy, stops_all) in [
            (1, json!({}), false),
            (3, json!({"type": "Recreate"}), true),
            (1, json!({"rollingUpdate": {"maxUnavailable": 1}}), true),
            (2, json!({"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}), false),
            (1, json!({"rollingUpdate": {"maxSurge": "0%"}}), true),
            (1, json!({"rollingUpdate": {"maxUnavailable": "50%"}}), false),
            (2, json!({"rollingUpdate": {"maxUnavailable": "100%"}}), true),
        ] {
            let spec = json!({"replicas": replicas, "strategy": strategy});
            let spec = serde_json::from_value(spec).unwrap();
            assert_eq!(stops_all_pods_first(&spec), stops_all, "{replicas} {strategy}");
        }
    }
}
