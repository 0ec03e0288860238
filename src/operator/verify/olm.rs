//! Reads OLM's side of an operator: the Subscription, the InstallPlan and the CSV. No I/O.

use std::time::Duration;

use serde_json::Value;

use super::assessment::{Assessment, patience};
use super::scene::Scene;
use super::subject::Cast;
use super::workload;
use crate::json::Fields;
use crate::operator::group::{self, Targets};
use crate::operator::{Problem, csv};

const CSV: &str = "ClusterServiceVersion";
/// Between two upgrades, a Subscription claims for a moment to be at the latest version.
const NEXT_UPGRADE: Duration = Duration::from_secs(5);
/// OLM tries a rejected Deployment again without end, and is `Failed` only for an instant each time.
const HOPELESS_ATTEMPTS: usize = 3;

pub fn assess(scene: &Scene, mut cast: Cast<'_>) -> Assessment {
    let mut it = Assessment::default();
    if let Some(plan) = cast.plan.filter(|plan| awaits_approval(plan) && !cast.csvs.is_empty()) {
        it.remark = Some(format!("an upgrade waits for approval in installplan/{}", plan.name()));
        (cast.subscription, cast.plan) = (None, None);
    }
    if let Some(subscription) = cast.subscription {
        assess_subscription(&mut it, subscription, &cast);
    }
    if let Some(plan) = cast.plan {
        assess_plan(&mut it, plan, &scene.groups);
    }
    let is_planning = !it.is_healthy();
    let Some(last) = cast.last_csv() else {
        if !is_planning && cast.subscription.is_none() {
            it.blame(missing_csv(&cast), patience::SHORT);
        }
        return it;
    };
    it.report.csv = Some(last.name().into());
    it.report.version = Some(last.text("/spec/version").into());
    if has_targets(last) {
        it.report.target_namespaces = targets(last).0.into_iter().collect();
    }
    if csv::has_succeeded(last) {
        it.healthy(CSV, last, last.phase());
    } else {
        let phase = if last.is_terminating() { "being deleted" } else { last.phase() };
        let message = last.text("/status/message").trim_start_matches("installing: ");
        it.unhealthy(CSV, last.name(), phase, message);
    }
    // What a CSV lacks while its plan is at work is no cause.
    if is_planning {
        return it;
    }
    blame_csv(&mut it, last, &scene.groups, cast.plan.is_some());
    if it.report.cause.is_none() {
        workload::assess(&mut it, scene, last);
    }
    if last.phase() == "Failed" {
        let reason = last.text("/status/reason");
        let problem = Problem::new(format!("OLM gave up: {reason}"), describe(last));
        it.blame(problem, patience::SHORT);
    }
    if let Some(older) = cast.csvs.iter().find(|older| older.name() == csv::replaces(last)) {
        blame_predecessor(&mut it, older, last);
    }
    it.report.running = it.is_healthy();
    if cast.subscription.is_some() {
        it.probation = it.probation.max(NEXT_UPGRADE);
    }
    it
}

fn awaits_approval(plan: &Value) -> bool {
    plan.phase() == "RequiresApproval" && plan.pointer("/spec/approved") != Some(&true.into())
}

fn has_targets(csv: &Value) -> bool {
    csv.pointer("/metadata/annotations").and_then(|all| all.get(csv::TARGET_NAMESPACES)).is_some()
}

fn targets(csv: &Value) -> Targets {
    Targets::of(csv.annotation(csv::TARGET_NAMESPACES).split(','))
}

fn describe(object: &Value) -> String {
    let (kind, name) = (object.text("/kind").to_lowercase(), object.name());
    format!("see more with: kubectl describe {kind} {name} -n {}", object.namespace())
}

fn missing_csv(cast: &Cast<'_>) -> Problem {
    let what = match cast.plan {
        Some(plan) => format!("the CSV of installplan/{} is gone", plan.name()),
        None => "it has no CSV and no InstallPlan any more".into(),
    };
    Problem::new(what, "install it again")
}

fn assess_subscription(it: &mut Assessment, subscription: &Value, cast: &Cast<'_>) {
    let (name, state) = (subscription.name(), subscription.text("/status/state"));
    let holding = |r#type| subscription.condition(r#type, "True");
    let problem = |condition: &Value| {
        let what = format!("{}: {}", condition.text("/type"), condition.text("/message"));
        Problem::new(what, describe(subscription))
    };
    let catalog_trouble = holding("ResolutionFailed").or(holding("CatalogSourcesUnhealthy"));
    if let Some(failed) = holding("BundleUnpackFailed") {
        it.unhealthy("Subscription", name, "stuck", "");
        it.blame(problem(failed), patience::SHORT);
    } else if holding("BundleUnpacking").is_some() {
        it.unhealthy("Subscription", name, "unpacking a bundle", "");
    } else if state == "AtLatestKnown" && cast.last_csv().is_some() {
        it.healthy("Subscription", subscription, state);
        it.remark = catalog_trouble.map(|condition| problem(condition).what);
    } else {
        it.unhealthy("Subscription", name, state, subscription.text("/status/currentCSV"));
        if let Some(condition) = catalog_trouble.filter(|_| cast.plan.is_none()) {
            // Any other reason may be a catalog that is still starting.
            let is_final = condition.text("/reason") == "ConstraintsNotSatisfiable";
            it.blame(problem(condition), patience::LONG.filter(|_| is_final));
        }
    }
}

fn assess_plan(it: &mut Assessment, plan: &Value, groups: &[Value]) {
    if plan.phase() == "Complete" {
        return it.healthy("InstallPlan", plan, "Complete");
    }
    let (name, namespace) = (plan.name(), plan.namespace());
    it.unhealthy("InstallPlan", name, plan.phase(), "");
    let condition = plan.condition("Installed", "False").map_or("", |it| it.text("/message"));
    let message = Some(plan.text("/status/message")).filter(|it| !it.is_empty());
    if plan.phase() == "Failed" {
        it.blame(failed_step(plan, message.unwrap_or(condition)), patience::BRIEF);
    } else if awaits_approval(plan) {
        let patch = r#"--type merge -p '{"spec":{"approved":true}}'"#;
        let help = format!("run: kubectl patch installplan {name} -n {namespace} {patch}");
        it.blame(Problem::new("the plan waits for approval", help), patience::SHORT);
    } else if plan.items("/status/plan").is_empty() {
        let help = "if an install was interrupted, run it again";
        it.blame(Problem::new("the plan has no steps", help), patience::LONG);
    }
    blame_groups(it, groups);
    if let Some(message) = message {
        // OLM fails the plan by itself when its time for retries is up.
        let message = message.trim_start_matches("retrying execution due to error: ");
        it.blame(failed_step(plan, message), patience::ENDLESS);
    } else if plan.text("/status/startTime").is_empty() {
        let what = if condition.is_empty() { "OLM has not started on the plan" } else { condition };
        let help = "check that OLM's catalog-operator is running";
        it.blame(Problem::new(what, help), patience::ENDLESS);
    }
}

fn failed_step(plan: &Value, message: &str) -> Problem {
    let is_done =
        |step: &&Value| matches!(step.text("/status"), "Created" | "Present" | "WaitingForApi");
    let what = match plan.items("/status/plan").iter().find(|step| !is_done(step)) {
        Some(step) => {
            let (kind, name) = (step.text("/resource/kind"), step.text("/resource/name"));
            format!("the step for {kind} {name} failed: {message}")
        }
        None => message.to_owned(),
    };
    Problem::new(what, "mend the bundle or the cluster, and install it again")
}

fn blame_groups(it: &mut Assessment, groups: &[Value]) {
    match groups {
        [] => {
            let help = "create one, as `install` does";
            it.blame(Problem::new("the namespace has no OperatorGroup", help), patience::SHORT);
        }
        // OLM leaves the condition standing when the account is taken out of the spec.
        [group]
            if group.condition("OperatorGroupServiceAccount", "True").is_some()
                && !group.text("/spec/serviceAccountName").is_empty() =>
        {
            it.blame(group::lacks_account(group), patience::SHORT);
        }
        [group] => {
            if let Some(problem) = group::unreconciled(group) {
                it.blame(problem, patience::ENDLESS);
            }
        }
        _ => it.blame(group::too_many(groups), patience::SHORT),
    }
}

fn blame_csv(it: &mut Assessment, csv: &Value, groups: &[Value], has_plan: bool) {
    if csv::has_succeeded(csv) {
        return;
    }
    blame_groups(it, groups);
    match csv.text("/status/reason") {
        "UnsupportedOperatorGroup" => {
            let (targets, supported) = (targets(csv), group::what_it_supports(csv));
            let what = format!("the OperatorGroup selects {targets}, but {supported}");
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
            if let Some(problem) = unmet_requirements(csv) {
                it.blame(problem, patience::LONG.filter(|_| !may_be_outdated(csv, has_plan)));
            }
        }
        "OperatorConditionNotUpgradeable" => {
            let older = csv::replaces(csv);
            let help = format!("see why in operatorcondition/{older}");
            it.blame(Problem::new(format!("{older} holds back upgrades"), help), patience::ENDLESS);
        }
        _ => {}
    }
    let history = csv.items("/status/conditions").iter().rev();
    let mut rejections = history
        .take_while(|past| !matches!(past.text("/phase"), "Installing" | "Succeeded"))
        .filter(|past| past.text("/reason") == "InstallComponentFailed");
    if let Some(rejection) = rejections.nth(HOPELESS_ATTEMPTS - 1) {
        let help = "mend the CSV's deployment, and install it again";
        it.blame(Problem::new(rejection.text("/message"), help), patience::BRIEF);
    }
}

/// A CSV that came by a plan was checked before the plan was through, and OLM can take minutes to
/// check again. Once it has been past that, what it lacks has really gone.
fn may_be_outdated(csv: &Value, has_plan: bool) -> bool {
    let mut history = csv.items("/status/conditions").iter();
    (has_plan || csv::fingerprint(csv).is_some())
        && history.all(|past| past.text("/phase") != "InstallReady")
}

fn unmet_requirements(csv: &Value) -> Option<Problem> {
    let requirements = csv.items("/status/requirementStatus").iter();
    let unmet =
        requirements.filter(|it| !matches!(it.text("/status"), "Present" | "DeploymentFound"));
    let unmet = unmet.map(|requirement| {
        let rules = requirement.items("/dependents").iter();
        let rules = rules.filter(|rule| rule.text("/status") != "Satisfied");
        let mut why: Vec<&str> = rules.map(|rule| rule.text("/message")).collect();
        let said = Some(requirement.text("/message")).filter(|message| !message.is_empty());
        why.insert(0, said.unwrap_or(requirement.text("/status")));
        format!("{} {}: {}", requirement.text("/kind"), requirement.text("/name"), why.join(", "))
    });
    let unmet = unmet.collect::<Vec<_>>().join("; ");
    let help = "provide what is missing; if it is there by now, OLM notices within minutes";
    (!unmet.is_empty()).then(|| Problem::new(unmet, help))
}

/// An upgrade is over when the older CSV is gone, and it starts only from one that has succeeded.
fn blame_predecessor(it: &mut Assessment, older: &Value, newer: &Value) {
    let is_stuck = !matches!(older.phase(), "Succeeded" | "Replacing" | "Deleting");
    if it.is_healthy() || (is_stuck && newer.phase() == "Pending") {
        it.unhealthy(CSV, older.name(), older.phase(), older.text("/status/message"));
    }
    if is_stuck && newer.phase() == "Pending" {
        let what = format!("OLM replaces {} only once that has succeeded", older.name());
        it.blame(Problem::new(what, describe(older)), patience::ENDLESS);
    }
}
