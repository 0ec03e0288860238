//! Assesses a CSV, and all that lies below it. No I/O.

use super::assessment::Assessment;
use super::cause::{Cause, Depth, Timeout};
use super::lookup::OperatorObjects;
use super::snapshot::Snapshot;
use super::{group, requirements, workload};
use crate::bundle::CSV_KIND;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::Targets;
use crate::toolbox::operator::problem::{Problem, describe_hint};

/// OLM retries a rejected Deployment without end, and the CSV is `Failed` only for an instant each
/// time. So we give up after this many rejections.
const MAX_REJECTIONS: usize = 3;

pub fn assess(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    latest: &Csv,
    objects: &OperatorObjects<'_>,
) {
    assess_one(assessment, snapshot, latest, objects);

    let mut newer = latest;
    // The count ends the walk if some CSVs replace each other in a circle.
    for _ in &objects.csvs {
        let Some(older) = objects.csvs.iter().find(|older| older.name() == newer.replaces()) else {
            return;
        };
        if !blocks_upgrade(older, newer) {
            // An upgrade is over when the older CSV is gone.
            if assessment.is_healthy() {
                assessment.add_unhealthy(CSV_KIND, older.name(), &older.status.phase, "");
            }
            return;
        }
        assess_one(assessment, snapshot, older, objects);
        let message = format!("OLM replaces {} only once that has succeeded", older.name());
        let problem = Problem::new(message, describe_hint(*older));
        assessment.add_cause(Depth::Csv, problem, Timeout::Never);
        newer = older;
    }
}

/// An upgrade starts only from a CSV that has succeeded.
fn blocks_upgrade(older: &Csv, newer: &Csv) -> bool {
    newer.status.phase == "Pending"
        && !matches!(older.status.phase.as_str(), "Succeeded" | "Replacing" | "Deleting")
}

fn assess_one(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    csv: &Csv,
    objects: &OperatorObjects<'_>,
) {
    if csv.has_succeeded() {
        assessment.add_healthy(CSV_KIND, csv.name(), &csv.status.phase);
    } else {
        let phase = if csv.is_terminating() { "being deleted" } else { &csv.status.phase };
        let message = csv.status.message.trim_start_matches("installing: ");
        assessment.add_unhealthy(CSV_KIND, csv.name(), phase, message);
        diagnose(assessment, snapshot, csv, objects);
    }

    // The Deployments may still be those of the CSV as it was before a change.
    let is_yet_to_deploy = matches!(csv.status.phase.as_str(), "Pending" | "InstallReady");
    assessment.premature_if(is_yet_to_deploy, |assessment| {
        workload::assess(assessment, snapshot, csv, objects.manager);
    });
}

/// Looks for the reasons why a CSV has not succeeded.
fn diagnose(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    csv: &Csv,
    objects: &OperatorObjects<'_>,
) {
    let manager = objects.manager;
    for fault in Problem::csv_faults(csv, csv.namespace_name()) {
        let help = manager.change_csv(&fault.help, csv);
        assessment.add_cause(Depth::Csv, Problem { help, ..fault }, Timeout::Brief);
    }
    if let Some(other) = csv.competing_version(&objects.csvs) {
        let problem = Problem::new(
            format!("{} was installed beside it, and only one of the two can run", other.name()),
            manager.choose_version(),
        )
        .reason(Reason::OperatorConflict);
        assessment.add_cause(Depth::Csv, problem, Timeout::Short);
    }
    if csv.is_being_replaced() && !csv.is_replaced(&objects.csvs) {
        let message = "its successor is gone, and OLM no longer looks after it";
        let problem = Problem::new(message, manager.resume(csv));
        assessment.add_cause(Depth::Csv, problem, Timeout::Short);
    }
    group::diagnose(assessment, Depth::Csv, &snapshot.groups);
    diagnose_reason(assessment, csv);
    requirements::diagnose(assessment, snapshot, csv, objects);
    if let Some(message) = deployment_rejection(csv) {
        let help = manager.change_csv("correct the deployment", csv);
        assessment.add_cause(Depth::Csv, Problem::new(message, help), Timeout::Brief);
    }
    if csv.status.phase == "Failed" {
        let problem =
            Problem::new(format!("OLM gave up: {}", csv.status.reason), describe_hint(csv));
        assessment.add(Cause::vague(Depth::Csv, problem, Timeout::Short));
    }
}

/// Explains the reason that OLM gives in the CSV's status.
fn diagnose_reason(assessment: &mut Assessment, csv: &Csv) {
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
            assessment.add_cause(Depth::Csv, problem, Timeout::Brief);
        }
        "InterOperatorGroupOwnerConflict" => {
            let problem = Problem::new(
                "an operator in another namespace provides the same APIs to these namespaces",
                "find it with: kubectl get csv -A -l '!olm.copiedFrom'",
            )
            .reason(Reason::OperatorConflict);
            assessment.add_cause(Depth::Csv, problem, Timeout::Short);
        }
        "OperatorConditionNotUpgradeable" => {
            let (older, namespace) = (csv.replaces(), csv.namespace_name());
            let problem = Problem::new(
                format!("{older} holds back upgrades"),
                format!("see why with: kubectl describe operatorcondition {older} -n {namespace}"),
            )
            .reason(Reason::NotUpgradeable);
            assessment.add_cause(Depth::Csv, problem, Timeout::Never);
        }
        _ => {}
    }
}

/// OLM's message, if the API server keeps rejecting one of the CSV's Deployments.
pub fn deployment_rejection(csv: &Csv) -> Option<&str> {
    let mut rejections = 0;
    for past in csv.status.history.iter().rev() {
        if matches!(past.phase.as_str(), "Installing" | "Succeeded") {
            return None;
        }
        if past.reason == "InstallComponentFailed" {
            rejections += 1;
        }
        if rejections == MAX_REJECTIONS {
            return Some(&past.message);
        }
    }
    None
}
