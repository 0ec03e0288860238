//! Assesses what a CSV needs before OLM starts it: its CRDs, accounts and permissions. No I/O.

use super::assessment::Assessment;
use super::cause::{Depth, Timeout};
use super::lookup::OperatorObjects;
use super::plan;
use super::snapshot::Snapshot;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Conditions, Csv};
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
    for name in awaited_crds(csv) {
        if let Some(conditions) = snapshot.crd_conditions.get(name) {
            diagnose_crd(assessment, name, conditions, objects.manager.correct_crd(name, csv));
        }
    }

    // The permissions are a plan's last steps, so a missing account shows an unfinished plan.
    let lacks_account =
        csv.status.requirement_status.iter().any(|requirement| {
            requirement.kind == "ServiceAccount" && requirement.status != "Present"
        });
    if objects.exact.is_some() && objects.plan.is_none() && lacks_account {
        assessment.add_cause(Depth::Csv, plan::was_deleted(csv.name(), objects), Timeout::Long);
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
fn is_waiting(csv: &Csv) -> bool {
    matches!(csv.status.reason.as_str(), "RequirementsNotMet" | "RequirementsUnknown")
}

/// The CRDs that the CSV waits for. OLM may have looked before they were created.
pub fn awaited_crds(csv: &Csv) -> Vec<&str> {
    let mut names = Vec::new();
    if is_waiting(csv) {
        for requirement in &csv.status.requirement_status {
            if requirement.kind == Kind::CRD.name && requirement.status != "Present" {
                names.push(requirement.name.as_str());
            }
        }
    }
    names
}

fn diagnose_crd(assessment: &mut Assessment, name: &str, conditions: &Conditions, help: String) {
    // `Established` says only that the names are not accepted, and stays true if it once was.
    let refusal = conditions.if_false("NamesAccepted").or(conditions.if_false("Established"));
    let Some(condition) = refusal else { return };
    // Every new CRD passes through this.
    if condition.reason == "Installing" {
        return;
    }
    let state = format!("{}=False", condition.r#type);
    assessment.add_unhealthy("CustomResourceDefinition", name, "not ready", &state);
    let message = format!("{} in the CRD {name}: {}", condition.reason, condition.message);
    let problem = Problem::new(message, help).reason(Reason::RequirementsNotMet);
    assessment.add_cause(Depth::Crd, problem, Timeout::Short);
}
