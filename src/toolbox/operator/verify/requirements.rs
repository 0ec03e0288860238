//! Assesses what a CSV needs before OLM starts it: its CRDs, accounts and permissions. No I/O.

use super::assessment::Assessment;
use super::cause::{Depth, Timeout};
use super::lookup::OperatorObjects;
use super::snapshot::Snapshot;
use super::{advice, crd, plan};
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;

pub fn diagnose(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    csv: &Csv,
    objects: &OperatorObjects<'_>,
) {
    if !is_waiting(csv) {
        return;
    }
    for name in crd::awaited_by_csv(csv) {
        // A plan that is stuck at the CRD has reported it already.
        if objects.plan.and_then(crd::awaited_by_plan).as_deref() != Some(name) {
            crd::diagnose(assessment, snapshot, name, objects.manager, &advice::reinstall(csv));
        }
    }

    // The permissions are a plan's last steps, so a missing account shows an unfinished plan.
    let lacks_account =
        csv.status.requirement_status.iter().any(|requirement| {
            requirement.kind == "ServiceAccount" && requirement.status != "Present"
        });
    if objects.exact.is_some() && objects.plan.is_none() && lacks_account {
        assessment.add_cause(Depth::Csv, plan::was_deleted(csv.name()), Timeout::Long);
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
    let help = objects.manager.provide_requirements(csv);
    assessment.add_cause(
        Depth::Csv,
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

/// The list of requirements is left over from an earlier check unless this holds.
pub fn is_waiting(csv: &Csv) -> bool {
    matches!(csv.status.reason.as_str(), "RequirementsNotMet" | "RequirementsUnknown")
}
