//! Assesses OLM's side of an operator: the InstallPlan and the CSV. No I/O.

use std::time::Duration;

use super::assessment::{Assessment, Timeout, is_permanently_forbidden};
use super::lookup::OperatorObjects;
use super::report::{PreviousVersion, Report};
use super::snapshot::Snapshot;
use super::{subscription, workload};
use crate::bundle::CSV_KIND;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan};
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::{OperatorGroup, Targets};
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::{Problem, describe_hint};

/// Between two upgrades, a Subscription claims for a moment to be at the latest version.
const GAP_BETWEEN_UPGRADES: Duration = Duration::from_secs(5);
/// OLM retries a rejected Deployment without end, and the CSV is `Failed` only for an instant each
/// time. So we give up after this many rejections.
const MAX_REJECTIONS: usize = 3;

pub fn assess(snapshot: &Snapshot, objects: OperatorObjects<'_>) -> Assessment {
    let in_service: Vec<&Csv> =
        objects.csvs.iter().copied().filter(|csv| csv.is_in_service()).collect();
    let mut assessment = assess_latest(snapshot, objects);
    if !assessment.report.running
        && let Some(csv) = previous_version(&assessment.report, &in_service)
    {
        let running = workload::has_ready_pods(snapshot, csv);
        assessment.report.previous = Some(PreviousVersion { csv: csv.name().into(), running });
    }
    assessment
}

fn previous_version<'a>(report: &Report, in_service: &[&'a Csv]) -> Option<&'a Csv> {
    // Until OLM has unpacked an upgrade, the report's own CSV is the one that is to be replaced.
    let upgrade_is_pending =
        report.states.first().is_some_and(|state| !state.healthy && state.kind != CSV_KIND);
    in_service.iter().copied().find(|csv| {
        let is_reported = report.csv.as_deref() == Some(csv.name());
        (upgrade_is_pending || !is_reported) && !csv.is_replaced(in_service)
    })
}

fn assess_latest(snapshot: &Snapshot, mut objects: OperatorObjects<'_>) -> Assessment {
    let mut assessment = Assessment::default();
    if let Some(plan) = objects.plan
        && plan.awaits_approval()
        && !objects.csvs.is_empty()
    {
        let warning = format!("an upgrade waits for approval in installplan/{}", plan.name());
        assessment.report.warnings.push(warning);
        // The version that is installed is assessed instead.
        objects.subscription = None;
        objects.plan = None;
    }

    let latest = objects.latest_csv();
    if let Some(subscription) = objects.subscription {
        subscription::assess(&mut assessment, snapshot, subscription, &objects);
    }
    if let Some(plan) = objects.plan {
        assess_plan(&mut assessment, plan, &snapshot.groups, latest.is_some());
    }
    let plan_is_unfinished = !assessment.is_healthy();
    let Some(csv) = latest else {
        if !plan_is_unfinished && objects.subscription.is_none() {
            assessment.set_cause(missing_csv(&objects), Timeout::Short);
        }
        return assessment;
    };

    record_csv(&mut assessment, snapshot, csv);
    // What a CSV lacks while its plan is still running is not a cause.
    if plan_is_unfinished {
        return assessment;
    }
    if !csv.has_succeeded() {
        diagnose_csv(&mut assessment, csv, &snapshot.groups, &objects);
    }
    if !assessment.has_cause() {
        workload::assess(&mut assessment, snapshot, csv);
    }
    if csv.status.phase == "Failed" {
        let problem =
            Problem::new(format!("OLM gave up: {}", csv.status.reason), describe_hint(csv));
        assessment.set_cause(problem, Timeout::Short);
    }
    if let Some(older) = objects.csvs.iter().find(|older| older.name() == csv.replaces()) {
        assess_predecessor(&mut assessment, older, csv);
    }

    assessment.report.running = assessment.is_healthy();
    if objects.subscription.is_some() {
        assessment.required_uptime = assessment.required_uptime.max(GAP_BETWEEN_UPGRADES);
    }
    assessment
}

fn record_csv(assessment: &mut Assessment, snapshot: &Snapshot, csv: &Csv) {
    assessment.report.csv = Some(csv.name().into());
    assessment.report.version = Some(csv.spec.version.clone());
    if let Some(targets) = csv.targets() {
        assessment.report.target_namespaces = targets.0.into_iter().collect();
    }
    if labels::fingerprint(csv).is_none() {
        assessment.bundle_configmap =
            snapshot.plans.iter().find_map(|plan| plan.bundle_reference(csv.name()));
    }

    if csv.has_succeeded() {
        assessment.add_healthy(CSV_KIND, csv.name(), &csv.status.phase);
    } else {
        let phase = if csv.is_terminating() { "being deleted" } else { &csv.status.phase };
        let message = csv.status.message.trim_start_matches("installing: ");
        assessment.add_unhealthy(CSV_KIND, csv.name(), phase, message);
    }
}

fn missing_csv(objects: &OperatorObjects<'_>) -> Problem {
    let help = "install it again";
    if let Some(plan) = objects.plan {
        Problem::new(format!("the CSV of installplan/{} is gone", plan.name()), help)
            .reason(Reason::OperatorNotFound)
    } else if let Some(csv) = &objects.exact {
        plan_was_deleted(&csv.name)
    } else {
        Problem::new("it has no CSV and no InstallPlan any more", help)
            .reason(Reason::OperatorNotFound)
    }
}

fn plan_was_deleted(csv_name: &str) -> Problem {
    Problem::new(
        format!("the InstallPlan of {csv_name} was deleted before it had finished"),
        "OLM keeps five plans in a namespace: delete finished ones, and install again",
    )
    .reason(Reason::InstallPlanNotFound)
}

fn assess_plan(
    assessment: &mut Assessment,
    plan: &InstallPlan,
    groups: &[OperatorGroup],
    has_csv: bool,
) {
    let name = plan.name();
    let status = &plan.status;
    if status.phase == "Complete" {
        assessment.add_healthy("InstallPlan", name, "Complete");
        return;
    }
    assessment.add_unhealthy("InstallPlan", name, &status.phase, "");

    let condition = status.conditions.if_false("Installed");
    let condition_message = condition.map_or("", |condition| &condition.message);
    if status.phase == "Failed" {
        let message = if status.message.is_empty() { condition_message } else { &status.message };
        assessment.set_cause(failed_step(plan, message), Timeout::Brief);
    } else if plan.awaits_approval() {
        let problem = Problem::not_approved("the plan waits for approval", plan);
        assessment.set_cause(problem, Timeout::Short);
    } else if status.steps.is_empty() {
        let help = "if an install was interrupted, run it again";
        assessment.set_cause(Problem::new("the plan has no steps", help), Timeout::Long);
    }
    diagnose_groups(assessment, groups);

    if !status.message.is_empty() {
        // OLM fails the plan only when its time for retries is up, but these errors will not go
        // away.
        let is_permanent =
            status.message.contains(" is invalid: ") || is_permanently_forbidden(&status.message);
        let timeout = if is_permanent { Timeout::Short } else { Timeout::Never };
        let message = status.message.trim_start_matches("retrying execution due to error: ");
        assessment.set_cause(failed_step(plan, message), timeout);
    } else if status.start_time.is_none() && !has_csv {
        // OLM writes nothing until it has been through all the steps once.
        let message = if condition_message.is_empty() {
            "no word from OLM on the plan yet".to_owned()
        } else {
            without_secret_values(plan, condition_message)
        };
        let help = "check that OLM's catalog-operator is running";
        let problem = Problem::new(message, help).reason(Reason::OlmUnavailable);
        assessment.set_cause(problem, Timeout::Never);
    }
}

fn failed_step(plan: &InstallPlan, olm_message: &str) -> Problem {
    let mut message = without_secret_values(plan, olm_message);
    if let Some(step) = plan.first_unfinished_step() {
        message = format!("the step for {} {} failed: {message}", step.kind, step.name);
    }
    Problem::new(message, "fix the bundle or the cluster, and install it again")
        .reason(Reason::InstallPlanFailed)
}

/// OLM copies the API server's refusal of a bundle's Secret into the plan, and a webhook may have
/// quoted a value in it. The plan's steps show that case whatever OLM's wording is. But OLM does
/// not always save their progress, so its present wording is recognised too.
fn without_secret_values(plan: &InstallPlan, olm_message: &str) -> String {
    let withheld = |secret: &str| {
        format!(
            "the API server refuses secret/{secret}; its reply may quote a value, and is only in \
             the InstallPlan's status"
        )
    };
    if let Some((context, rest)) = olm_message.split_once("error updating secret: ") {
        let (secret, _) = rest.split_once(": ").unwrap_or_default();
        return format!("{context}{}", withheld(secret));
    }
    match plan.first_unfinished_step() {
        Some(step) if step.is(&Kind::SECRET) => withheld(&step.name),
        _ => olm_message.to_owned(),
    }
}

fn diagnose_groups(assessment: &mut Assessment, groups: &[OperatorGroup]) {
    match groups {
        [] => {
            let problem =
                Problem::new("the namespace has no OperatorGroup", "create one, as `install` does")
                    .reason(Reason::OperatorGroupUnsuitable);
            assessment.set_cause(problem, Timeout::Short);
        }
        [group] => {
            // OLM leaves the condition in place when the account is removed from the spec.
            if group.status.conditions.if_true("OperatorGroupServiceAccount").is_some()
                && !group.spec.service_account_name.is_empty()
            {
                assessment.set_cause(Problem::group_lacks_account(group), Timeout::Short);
            } else if !group.is_reconciled() {
                assessment.set_cause(Problem::group_not_reconciled(group), Timeout::Never);
            }
        }
        several => assessment.set_cause(Problem::too_many_groups(several), Timeout::Short),
    }
}

/// Looks for the reason why a CSV has not succeeded.
fn diagnose_csv(
    assessment: &mut Assessment,
    csv: &Csv,
    groups: &[OperatorGroup],
    objects: &OperatorObjects<'_>,
) {
    if let Some(problem) = Problem::csv_faults(csv, csv.namespace_name()).into_iter().next() {
        assessment.set_cause(problem, Timeout::Brief);
    }
    if let Some(other) = csv.competing_version(&objects.csvs) {
        let problem = Problem::new(
            format!("{} was installed beside it, and only one of the two can run", other.name()),
            "install the one that you want again",
        )
        .reason(Reason::OperatorConflict);
        assessment.set_cause(problem, Timeout::Short);
    }
    // This is the latest CSV, so the one that was to replace it is gone.
    if csv.is_being_replaced() {
        let problem = Problem::new(
            "its successor is gone, and OLM no longer looks after it",
            "install this version again, or a newer",
        );
        assessment.set_cause(problem, Timeout::Short);
    }
    diagnose_groups(assessment, groups);
    diagnose_reason(assessment, csv, objects);
    diagnose_rejected_deployment(assessment, csv);
}

/// Explains the reason that OLM gives in the CSV's status.
fn diagnose_reason(assessment: &mut Assessment, csv: &Csv, objects: &OperatorObjects<'_>) {
    match csv.status.reason.as_str() {
        "UnsupportedOperatorGroup" => {
            let targets = csv.targets().unwrap_or_else(Targets::all);
            let problem = Problem::new(
                format!(
                    "the OperatorGroup selects {targets}, but {}",
                    csv.describe_supported_modes()
                ),
                "change the group's targetNamespaces, or use another namespace",
            )
            .reason(Reason::OperatorGroupUnsuitable);
            assessment.set_cause(problem, Timeout::Brief);
        }
        "InterOperatorGroupOwnerConflict" => {
            let problem = Problem::new(
                "an operator in another namespace provides the same APIs to these namespaces",
                "find it with: kubectl get csv -A -l '!olm.copiedFrom'",
            )
            .reason(Reason::OperatorConflict);
            assessment.set_cause(problem, Timeout::Short);
        }
        "RequirementsNotMet" | "RequirementsUnknown" => {
            diagnose_requirements(assessment, csv, objects);
        }
        "OperatorConditionNotUpgradeable" => {
            let older = csv.replaces();
            let problem = Problem::new(
                format!("{older} holds back upgrades"),
                format!("see why in operatorcondition/{older}"),
            )
            .reason(Reason::NotUpgradeable);
            assessment.set_cause(problem, Timeout::Never);
        }
        _ => {}
    }
}

fn diagnose_requirements(assessment: &mut Assessment, csv: &Csv, objects: &OperatorObjects<'_>) {
    // The permissions are a plan's last steps, so a missing account shows an unfinished plan.
    let lacks_account =
        csv.status.requirement_status.iter().any(|requirement| {
            requirement.kind == "ServiceAccount" && requirement.status != "Present"
        });
    if objects.exact.is_some() && objects.plan.is_none() && lacks_account {
        assessment.set_cause(plan_was_deleted(csv.name()), Timeout::Long);
    }

    let unmet = unmet_requirements(csv);
    if unmet.is_empty() {
        return;
    }
    // A CSV from a plan was checked before the plan had finished, and OLM can take minutes to check
    // again. Once the CSV has passed that check, whatever it lacks has really been removed.
    let is_from_plan = objects.plan.is_some() || labels::fingerprint(csv).is_some();
    let has_passed_before = csv.status.history.iter().any(|past| past.phase == "InstallReady");
    let timeout = if is_from_plan && !has_passed_before { Timeout::Never } else { Timeout::Long };
    let help = "provide what is missing; if it is there by now, OLM notices within minutes";
    assessment.set_cause(
        Problem::new(unmet.join("; "), help).reason(Reason::RequirementsNotMet),
        timeout,
    );
}

fn unmet_requirements(csv: &Csv) -> Vec<String> {
    let mut unmet = Vec::new();
    for requirement in &csv.status.requirement_status {
        if matches!(requirement.status.as_str(), "Present" | "DeploymentFound") {
            continue;
        }
        let summary =
            if requirement.message.is_empty() { &requirement.status } else { &requirement.message };
        let mut text = format!("{} {}: {summary}", requirement.kind, requirement.name);
        for rule in requirement.dependents.iter().filter(|rule| rule.status != "Satisfied") {
            text += &format!(", {}", rule.message);
        }
        unmet.push(text);
    }
    unmet
}

fn diagnose_rejected_deployment(assessment: &mut Assessment, csv: &Csv) {
    let mut rejections = 0;
    for past in csv.status.history.iter().rev() {
        if matches!(past.phase.as_str(), "Installing" | "Succeeded") {
            return;
        }
        if past.reason == "InstallComponentFailed" {
            rejections += 1;
        }
        if rejections == MAX_REJECTIONS {
            let help = "fix the CSV's deployment, and install it again";
            assessment.set_cause(Problem::new(&past.message, help), Timeout::Brief);
            return;
        }
    }
}

/// An upgrade starts only from a CSV that has succeeded, and is over when that CSV is gone.
fn assess_predecessor(assessment: &mut Assessment, older: &Csv, newer: &Csv) {
    let blocks_upgrade = newer.status.phase == "Pending"
        && !matches!(older.status.phase.as_str(), "Succeeded" | "Replacing" | "Deleting");
    if blocks_upgrade || assessment.is_healthy() {
        // While it is being replaced, its message names its first successor, which may be gone.
        let message = if older.is_being_replaced() { "" } else { &older.status.message };
        assessment.add_unhealthy(CSV_KIND, older.name(), &older.status.phase, message);
    }
    if blocks_upgrade {
        let message = format!("OLM replaces {} only once that has succeeded", older.name());
        assessment.set_cause(Problem::new(message, describe_hint(older)), Timeout::Never);
    }
}
