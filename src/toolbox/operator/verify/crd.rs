//! Explains a CRD that the API server has stored, but does not accept. No I/O.

use super::advice::Manager;
use super::assessment::Assessment;
use super::cause::{Depth, Timeout};
use super::requirements::is_waiting;
use super::snapshot::Snapshot;
use crate::k8s::Kind;
use crate::olm::{Csv, InstallPlan};
use crate::reason::Reason;
use crate::toolbox::operator::problem::Problem;

/// The CRDs that the CSV waits for. OLM may have looked before they were created.
pub fn awaited_by_csv(csv: &Csv) -> Vec<&str> {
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

/// The CRD at whose step the plan has met an error. OLM writes a CRD again if it is not established
/// at once, and fails at that if the API server does not serve it.
pub fn awaited_by_plan(plan: &InstallPlan) -> Option<String> {
    let has_error = plan.status.phase == "Failed" || !plan.status.message.is_empty();
    let step = plan.first_unfinished_step()?;
    (has_error && step.is(&Kind::CRD)).then_some(step.name)
}

/// `command` has OLM look at the CRD again.
pub fn diagnose(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    name: &str,
    manager: Manager<'_>,
    command: &str,
) {
    let Some(conditions) = snapshot.crd_conditions.get(name) else { return };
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
    let help = if condition.r#type == "NamesAccepted" {
        manager.free_crd_name(command)
    } else {
        manager.correct_crd(name, command)
    };
    let problem = Problem::new(message, help).reason(Reason::RequirementsNotMet);
    assessment.add_cause(Depth::Crd, problem, Timeout::Short);
}
