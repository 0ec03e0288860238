//! The steps of an InstallPlan for a bundle. No I/O.

use crate::bundle::{Bundle, Object};
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::Step;
use crate::toolbox::olm::generated;

pub fn step_for(object: &Object) -> Step {
    Step::from_parts(&object.api_version, &object.kind, &object.name)
}

/// The steps that OLM would make, in an order in which each finds what it needs: the CRDs, the CSV,
/// the objects that the CSV is to own, and last the permissions, whose arrival starts the operator.
pub fn steps(bundle: &Bundle, namespace: &str) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = bundle.objects().map(|(_, object)| step_for(object)).collect();
    steps.sort_by_key(|step| (!step.is(&Kind::CRD), !step.is(&Kind::CSV)));
    steps.extend(generated::permissions(&bundle.csv, namespace)?.iter().map(Step::of));
    Ok(steps)
}
