//! Assesses one operator, from its Subscription down to its pods. No I/O.

use super::assessment::Assessment;
use super::cause::{Depth, Timeout};
use super::lookup::OperatorObjects;
use super::report::{PreviousVersion, Report};
use super::snapshot::Snapshot;
use super::{csv, plan, rollout, subscription};
use crate::bundle::CSV_KIND;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;

pub fn assess(snapshot: &Snapshot, mut objects: OperatorObjects<'_>) -> Assessment {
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

    if let Some(plan) = objects.plan {
        plan::assess(&mut assessment, snapshot, plan, &objects);
    }
    // An unfinished plan may still bring whatever the CSV and its pods lack.
    let plan_is_unfinished = !assessment.is_healthy();
    assessment.premature_if(plan_is_unfinished, |assessment| {
        if let Some(csv) = objects.changing_csv() {
            record_csv(assessment, snapshot, csv);
            assess_change(assessment, csv, &objects);
        } else if let Some(csv) = objects.latest_csv() {
            record_csv(assessment, snapshot, csv);
            csv::assess(assessment, snapshot, csv, &objects);
        } else if !plan_is_unfinished && let Some(problem) = missing_csv(&objects) {
            assessment.add_cause(Depth::Csv, problem, Timeout::Short);
        }
    });
    // This comes last, because what the Subscription says counts only if all below it is well.
    if let Some(subscription) = objects.subscription {
        let deeper = assessment.report.states.len();
        subscription::assess(&mut assessment, snapshot, subscription, &objects);
        assessment.report.states.rotate_left(deeper);
    }

    assessment.choose_cause();
    assessment.report.running = assessment.is_healthy();
    if !assessment.report.running {
        assessment.report.previous = previous_version(&assessment.report, snapshot, &objects);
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
}

/// The CSV's status and its pods are still those from before the change, so they say nothing.
fn assess_change(assessment: &mut Assessment, csv: &Csv, objects: &OperatorObjects<'_>) {
    assessment.add_unhealthy(CSV_KIND, csv.name(), "being changed", "");
    // Only `install` asks for an exact CSV, and it is the one that makes the change.
    if objects.exact.is_none() {
        let message = "a change by `install` was interrupted, or is still under way";
        let problem = Problem::new(message, "unless that install is still running, run it again");
        assessment.add_cause(Depth::Csv, problem, Timeout::Long);
    } else if objects.plan.is_none() {
        assessment.add_cause(Depth::Csv, plan::was_deleted(csv.name()), Timeout::Short);
    }
}

/// Returns `None` if OLM is not due to have made the CSV yet.
fn missing_csv(objects: &OperatorObjects<'_>) -> Option<Problem> {
    if let Some(subscription) = objects.subscription {
        let current = &subscription.status.current_csv;
        let exists = objects.csvs.iter().any(|csv| csv.name() == current);
        if exists || current.is_empty() || subscription.install_plan_name().is_none() {
            return None;
        }
    }

    if let Some(exact) = &objects.exact
        && objects.plan.is_some_and(|plan| plan.spec.csv_names.contains(&exact.name))
        && objects.csvs.iter().any(|csv| csv.name() == exact.name)
    {
        let message = format!("another install has changed {} meanwhile", exact.name);
        let problem = Problem::new(message, "install the bundle that you want again");
        return Some(problem.reason(Reason::OperatorConflict));
    }

    let message = match (objects.plan, &objects.exact) {
        (Some(plan), _) => format!("the CSV of installplan/{} is gone", plan.name()),
        (None, Some(csv)) => return Some(plan::was_deleted(&csv.name)),
        (None, None) => "its latest CSV and its InstallPlan are gone".into(),
    };
    let help = objects.manager.start_again(&objects.csvs);
    Some(Problem::new(message, help).reason(Reason::OperatorNotFound))
}

fn previous_version(
    report: &Report,
    snapshot: &Snapshot,
    objects: &OperatorObjects<'_>,
) -> Option<PreviousVersion> {
    let previous = |csv: &Csv, has_same_name| PreviousVersion {
        csv: csv.name().into(),
        running: rollout::has_ready_pods(snapshot, csv),
        has_same_name,
    };
    if let Some(csv) = objects.changing_csv() {
        return Some(previous(csv, true));
    }

    // Until OLM has unpacked an upgrade, the report's own CSV is the one that is to be replaced.
    let csv_is_healthy = report.states.iter().any(|state| state.kind == CSV_KIND && state.healthy);
    let upgrade_is_pending =
        csv_is_healthy && report.states.first().is_some_and(|state| !state.healthy);
    let in_service: Vec<&Csv> =
        objects.csvs.iter().copied().filter(|csv| csv.is_in_service()).collect();
    for csv in &in_service {
        let is_reported = report.csv.as_deref() == Some(csv.name());
        if (upgrade_is_pending || !is_reported) && !csv.is_replaced(&in_service) {
            return Some(previous(csv, false));
        }
    }

    // A CSV that was changed in place keeps its earlier pods until new ones are ready.
    let csv = objects.latest_csv()?;
    let is_outdated =
        rollout::has_earlier_pods(snapshot, csv) || csv::deployment_rejection(csv).is_some();
    Some(previous(csv, true)).filter(|previous| is_outdated && previous.running)
}
