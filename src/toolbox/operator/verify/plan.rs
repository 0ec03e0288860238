//! Assesses an InstallPlan. No I/O.

use super::advice::{self, Manager};
use super::assessment::{Assessment, is_permanently_forbidden};
use super::cause::{Depth, Timeout};
use super::lookup::OperatorObjects;
use super::snapshot::Snapshot;
use super::{crd, group};
use crate::k8s::{Kind, ObjectExt};
use crate::olm::InstallPlan;
use crate::reason::Reason;
use crate::toolbox::operator::problem::Problem;

pub fn assess(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    plan: &InstallPlan,
    objects: &OperatorObjects<'_>,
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
        assessment.add_cause(
            Depth::Plan,
            failed_step(plan, message, objects.manager),
            Timeout::Brief,
        );
    } else if plan.awaits_approval() {
        let problem = Problem::not_approved("the plan waits for approval", plan);
        assessment.add_cause(Depth::Plan, problem, Timeout::Short);
    } else if status.steps.is_empty() {
        let help = objects.manager.give_steps(plan);
        assessment.add_cause(
            Depth::Plan,
            Problem::new("the plan has no steps", help),
            Timeout::Long,
        );
    }
    group::diagnose(assessment, Depth::Plan, &snapshot.groups);
    if let Some(name) = crd::awaited_by_plan(plan) {
        crd::diagnose(assessment, snapshot, &name, objects.manager, &advice::resume_plan(plan));
    }

    if !status.message.is_empty() {
        // OLM fails the plan only when its time for retries is up, but these errors will not go
        // away.
        let is_permanent =
            status.message.contains(" is invalid: ") || is_permanently_forbidden(&status.message);
        let timeout = if is_permanent { Timeout::Short } else { Timeout::Never };
        let message = status.message.trim_start_matches("retrying execution due to error: ");
        assessment.add_cause(Depth::Plan, failed_step(plan, message, objects.manager), timeout);
    } else if status.start_time.is_none() && objects.latest_csv().is_none() {
        // OLM writes nothing until it has been through all the steps once.
        let message = if condition_message.is_empty() {
            "no word from OLM on the plan yet".to_owned()
        } else {
            without_secret_values(plan, condition_message)
        };
        let help = "check that OLM's catalog-operator is running";
        let problem = Problem::new(message, help).reason(Reason::OlmUnavailable);
        assessment.add_cause(Depth::Plan, problem, Timeout::Never);
    }
}

fn failed_step(plan: &InstallPlan, olm_message: &str, manager: Manager<'_>) -> Problem {
    let mut message = without_secret_values(plan, olm_message);
    if let Some(step) = plan.first_unfinished_step() {
        message = format!("the step for {} {} failed: {message}", step.kind, step.name);
    }
    Problem::new(message, manager.retry_plan(plan)).reason(Reason::InstallPlanFailed)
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

/// For a plan that `install` has made, and is waiting for.
pub fn was_deleted(csv_name: &str) -> Problem {
    Problem::new(
        format!("the InstallPlan of {csv_name} was deleted before it had finished"),
        "OLM keeps five plans in a namespace: delete finished ones, and install again",
    )
    .reason(Reason::InstallPlanNotFound)
}
