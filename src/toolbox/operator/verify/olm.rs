//! Reads OLM's side of an operator: the InstallPlan and the CSV. No I/O.

use std::time::Duration;

use super::assessment::{Assessment, is_forbidden_for_good, patience};
use super::lineage::OperatorObjects;
use super::report::Previous;
use super::snapshot::Snapshot;
use super::{subscription, workload};
use crate::bundle::CSV_KIND;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan, RequirementStatus};
use crate::toolbox::olm::{OperatorGroup, Targets};
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::{Problem, describe};

/// Between two upgrades, a Subscription claims for a moment to be at the latest version.
const NEXT_UPGRADE: Duration = Duration::from_secs(5);
/// OLM tries a rejected Deployment again without end, and is `Failed` only for an instant each time.
const HOPELESS_ATTEMPTS: usize = 3;

pub fn assess(snapshot: &Snapshot, objects: OperatorObjects<'_>) -> Assessment {
    let older: Vec<_> = objects.csvs.iter().copied().filter(|it| it.is_in_service()).collect();
    let mut it = assess_last(snapshot, objects);
    // Before OLM has unpacked an upgrade, the last CSV is the one that is to be replaced.
    let is_last = |csv: &Csv| {
        it.report.csv.as_deref() == Some(csv.name())
            && it.report.states.first().is_none_or(|it| it.healthy || it.kind == CSV_KIND)
    };
    let previous =
        older.iter().find(|csv| !it.report.running && !is_last(csv) && !csv.is_replaced(&older));
    it.report.previous = previous
        .map(|csv| Previous { csv: csv.name().into(), running: workload::runs(snapshot, csv) });
    it
}

fn assess_last(snapshot: &Snapshot, mut objects: OperatorObjects<'_>) -> Assessment {
    let mut it = Assessment::default();
    let runs_already = !objects.csvs.is_empty();
    if let Some(plan) = objects.plan.filter(|plan| plan.awaits_approval() && runs_already) {
        let warning = format!("an upgrade waits for approval in installplan/{}", plan.name());
        it.report.warnings.push(warning);
        (objects.subscription, objects.plan) = (None, None);
    }
    let has_csv = objects.last_csv().is_some();
    if let Some(subscription) = objects.subscription {
        subscription::assess(&mut it, snapshot, subscription, has_csv, objects.plan.is_some());
    }
    if let Some(plan) = objects.plan {
        assess_plan(&mut it, plan, &snapshot.groups, has_csv);
    }
    let is_planning = !it.is_healthy();
    let Some(last) = objects.last_csv() else {
        if !is_planning && objects.subscription.is_none() {
            it.blame(missing_csv(&objects), patience::SHORT);
        }
        return it;
    };
    it.report.csv = Some(last.name().into());
    if labels::fingerprint(last).is_none() {
        it.unpacked = snapshot.plans.iter().find_map(|plan| plan.bundle_reference(last.name()));
    }
    it.report.version = Some(last.spec.version.clone());
    it.report.target_namespaces = last.targets().into_iter().flat_map(|it| it.0).collect();
    if last.has_succeeded() {
        it.healthy(CSV_KIND, last.name(), &last.status.phase);
    } else {
        let phase = if last.is_terminating() { "being deleted" } else { &last.status.phase };
        let message = last.status.message.trim_start_matches("installing: ");
        it.unhealthy(CSV_KIND, last.name(), phase, message);
    }
    // What a CSV lacks while its plan is at work is no cause.
    if is_planning {
        return it;
    }
    blame_csv(&mut it, last, &snapshot.groups, &objects);
    if it.report.cause.is_none() {
        workload::assess(&mut it, snapshot, last);
    }
    if last.status.phase == "Failed" {
        let problem = Problem::new(format!("OLM gave up: {}", last.status.reason), describe(last));
        it.blame(problem, patience::SHORT);
    }
    if let Some(older) = objects.csvs.iter().find(|older| older.name() == last.replaces()) {
        blame_predecessor(&mut it, older, last);
    }
    it.report.running = it.is_healthy();
    if objects.subscription.is_some() {
        it.probation = it.probation.max(NEXT_UPGRADE);
    }
    it
}

fn missing_csv(objects: &OperatorObjects<'_>) -> Problem {
    let what = match (objects.plan, &objects.exact) {
        (Some(plan), _) => format!("the CSV of installplan/{} is gone", plan.name()),
        (None, Some(exact)) => return plan_was_deleted(&exact.csv),
        (None, None) => "it has no CSV and no InstallPlan any more".into(),
    };
    Problem::new(what, "install it again")
}

fn plan_was_deleted(csv: &str) -> Problem {
    let what = format!("the InstallPlan of {csv} was deleted before it had finished");
    Problem::new(
        what,
        "OLM keeps five plans in a namespace: delete finished ones, and install again",
    )
}

fn assess_plan(it: &mut Assessment, plan: &InstallPlan, groups: &[OperatorGroup], has_csv: bool) {
    if plan.status.phase == "Complete" {
        return it.healthy("InstallPlan", plan.name(), "Complete");
    }
    let (name, namespace) = (plan.name(), plan.namespace_name());
    it.unhealthy("InstallPlan", name, &plan.status.phase, "");
    let condition = plan.status.conditions.if_false("Installed").map_or("", |it| &it.message);
    let message = Some(plan.status.message.as_str()).filter(|it| !it.is_empty());
    if plan.status.phase == "Failed" {
        it.blame(failed_step(plan, message.unwrap_or(condition)), patience::BRIEF);
    } else if plan.awaits_approval() {
        let patch = r#"--type merge -p '{"spec":{"approved":true}}'"#;
        let help = format!("run: kubectl patch installplan {name} -n {namespace} {patch}");
        it.blame(Problem::new("the plan waits for approval", help), patience::SHORT);
    } else if plan.status.steps.is_empty() {
        let help = "if an install was interrupted, run it again";
        it.blame(Problem::new("the plan has no steps", help), patience::LONG);
    }
    blame_groups(it, groups);
    if let Some(message) = message {
        // OLM fails the plan by itself when its time for retries is up, but these will not pass.
        let is_final = message.contains(" is invalid: ") || is_forbidden_for_good(message);
        let message = message.trim_start_matches("retrying execution due to error: ");
        it.blame(failed_step(plan, message), patience::SHORT.filter(|_| is_final));
    } else if plan.status.start_time.is_none() && !has_csv {
        // It says nothing until it has been through all the steps once.
        let what =
            if condition.is_empty() { "no word from OLM on the plan yet" } else { condition };
        let help = "check that OLM's catalog-operator is running";
        it.blame(Problem::new(what, help), patience::ENDLESS);
    }
}

fn failed_step(plan: &InstallPlan, message: &str) -> Problem {
    let is_done = |status: &str| matches!(status, "Created" | "Present" | "WaitingForApi");
    let mut open = plan.status.steps.iter().filter(|it| !is_done(&it.status));
    let what = match open.next().map(|it| &it.resource) {
        Some(step) => format!("the step for {} {} failed: {message}", step.kind, step.name),
        None => message.to_owned(),
    };
    Problem::new(what, "fix the bundle or the cluster, and install it again")
}

fn blame_groups(it: &mut Assessment, groups: &[OperatorGroup]) {
    match groups {
        [] => {
            let help = "create one, as `install` does";
            it.blame(Problem::new("the namespace has no OperatorGroup", help), patience::SHORT);
        }
        // OLM leaves the condition standing when the account is taken out of the spec.
        [group]
            if group.status.conditions.if_true("OperatorGroupServiceAccount").is_some()
                && !group.spec.service_account_name.is_empty() =>
        {
            it.blame(Problem::group_lacks_account(group), patience::SHORT);
        }
        [group] => {
            if let Some(problem) = Problem::unreconciled(group) {
                it.blame(problem, patience::ENDLESS);
            }
        }
        _ => it.blame(Problem::too_many_groups(groups), patience::SHORT),
    }
}

fn blame_csv(
    it: &mut Assessment,
    csv: &Csv,
    groups: &[OperatorGroup],
    objects: &OperatorObjects<'_>,
) {
    if csv.has_succeeded() {
        return;
    }
    if let Some(problem) = Problem::all_of(csv, csv.namespace_name()).next() {
        it.blame(problem, patience::BRIEF);
    }
    if let Some(rival) = csv.competing_version(&objects.csvs) {
        let what =
            format!("{} was installed beside it, and only one of the two can run", rival.name());
        it.blame(Problem::new(what, "install the one that you want again"), patience::SHORT);
    }
    // It is the last one, so what was to replace it is gone.
    if csv.is_being_replaced() {
        let what = "its successor is gone, and OLM no longer looks after it";
        it.blame(Problem::new(what, "install this version again, or a newer"), patience::SHORT);
    }
    blame_groups(it, groups);
    match csv.status.reason.as_str() {
        "UnsupportedOperatorGroup" => {
            let targets = csv.targets().unwrap_or_else(Targets::all);
            let what = format!(
                "the OperatorGroup selects {targets}, but {}",
                csv.describe_supported_modes()
            );
            let help = "change the group's targetNamespaces, or use another namespace";
            it.blame(Problem::new(what, help), patience::BRIEF);
        }
        "InterOperatorGroupOwnerConflict" => {
            let what =
                "an operator in another namespace provides the same APIs to these namespaces";
            let help = "find it with: kubectl get csv -A -l '!olm.copiedFrom'";
            it.blame(Problem::new(what, help), patience::SHORT);
        }
        "RequirementsNotMet" | "RequirementsUnknown" => {
            let has_plan = objects.plan.is_some();
            // The permissions are a plan's last steps.
            let is_unmade =
                |it: &RequirementStatus| it.kind == "ServiceAccount" && it.status != "Present";
            if objects.exact.is_some()
                && !has_plan
                && csv.status.requirement_status.iter().any(is_unmade)
            {
                it.blame(plan_was_deleted(csv.name()), patience::LONG);
            }
            if let Some(problem) = unmet_requirements(csv) {
                it.blame(problem, patience::LONG.filter(|_| !may_be_outdated(csv, has_plan)));
            }
        }
        "OperatorConditionNotUpgradeable" => {
            let older = csv.replaces();
            let help = format!("see why in operatorcondition/{older}");
            it.blame(Problem::new(format!("{older} holds back upgrades"), help), patience::ENDLESS);
        }
        _ => {}
    }
    let history = csv.status.history.iter().rev();
    let mut rejections = history
        .take_while(|past| !matches!(past.phase.as_str(), "Installing" | "Succeeded"))
        .filter(|past| past.reason == "InstallComponentFailed");
    if let Some(rejection) = rejections.nth(HOPELESS_ATTEMPTS - 1) {
        let help = "fix the CSV's deployment, and install it again";
        it.blame(Problem::new(rejection.message.as_str(), help), patience::BRIEF);
    }
}

/// A CSV that came by a plan was checked before the plan was through, and OLM can take minutes to
/// check again. Once it has been past that, what it lacks has really gone.
fn may_be_outdated(csv: &Csv, has_plan: bool) -> bool {
    let mut history = csv.status.history.iter();
    (has_plan || labels::fingerprint(csv).is_some())
        && history.all(|past| past.phase != "InstallReady")
}

fn unmet_requirements(csv: &Csv) -> Option<Problem> {
    let is_met = |it: &RequirementStatus| matches!(&*it.status, "Present" | "DeploymentFound");
    let unmet = csv.status.requirement_status.iter().filter(|it| !is_met(it)).map(|it| {
        let rules = it.dependents.iter().filter(|rule| rule.status != "Satisfied");
        let mut why = vec![if it.message.is_empty() { &*it.status } else { &it.message }];
        why.extend(rules.map(|rule| rule.message.as_str()));
        format!("{} {}: {}", it.kind, it.name, why.join(", "))
    });
    let unmet = unmet.collect::<Vec<_>>().join("; ");
    let help = "provide what is missing; if it is there by now, OLM notices within minutes";
    (!unmet.is_empty()).then(|| Problem::new(unmet, help))
}

/// An upgrade is over when the older CSV is gone, and it starts only from one that has succeeded.
fn blame_predecessor(it: &mut Assessment, older: &Csv, newer: &Csv) {
    let is_stuck = !matches!(older.status.phase.as_str(), "Succeeded" | "Replacing" | "Deleting");
    if it.is_healthy() || (is_stuck && newer.status.phase == "Pending") {
        // It names the first successor that it had, which may have been withdrawn since.
        let message = if older.is_being_replaced() { "" } else { &older.status.message };
        it.unhealthy(CSV_KIND, older.name(), &older.status.phase, message);
    }
    if is_stuck && newer.status.phase == "Pending" {
        let what = format!("OLM replaces {} only once that has succeeded", older.name());
        it.blame(Problem::new(what, describe(older)), patience::ENDLESS);
    }
}
