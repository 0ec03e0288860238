//! Lists the steps of a bundle's InstallPlan. No I/O.

use crate::bundle::{Bundle, Object};
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::{Csv, Step};
use crate::toolbox::olm::generated;

pub fn step_for(object: &Object) -> Step {
    Step::from_parts(&object.api_version, &object.kind, &object.name)
}

/// The same steps that OLM would make, ordered so that each finds what it needs. The CRDs come
/// first, then the CSV, then the objects that the CSV will own. The permissions come last, because
/// OLM starts the operator as soon as they exist.
pub fn steps(bundle: &Bundle, namespace: &str) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = bundle.objects().map(|(_, object)| step_for(object)).collect();
    steps.sort_by_key(rank);
    steps.extend(generated::permissions(&bundle.csv, namespace)?.iter().map(Step::of));
    Ok(steps)
}

/// These have no step in a plan, because OLM creates them from the CSV.
pub fn deployments_of(csv: &Csv) -> impl Iterator<Item = Step> {
    let deployments = csv.strategy().deployments.iter();
    deployments.map(|deployment| Step::new(&Kind::DEPLOYMENT, &deployment.name))
}

fn rank(step: &Step) -> u8 {
    if step.is(&Kind::CRD) {
        0
    } else if step.is(&Kind::CSV) {
        1
    } else {
        2
    }
}
