//! The steps of an InstallPlan for a bundle. No I/O.

use std::collections::BTreeSet;

use crate::bundle::{Bundle, Object};
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::Step;

pub fn step_for(object: &Object) -> Step {
    Step::from_parts(&object.api_version, &object.kind, &object.name)
}

/// The steps that OLM would make, in an order in which each finds what it needs: the CRDs, the CSV,
/// the objects that the CSV is to own, and last the permissions, whose arrival starts the operator.
pub fn steps(bundle: &Bundle, namespace: &str) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = bundle.objects().map(|(_, object)| step_for(object)).collect();
    steps.sort_by_key(|step| (!step.is(&Kind::CRD), !step.is(&Kind::CSV)));

    let (csv, strategy) = (bundle.csv.name(), bundle.csv.strategy());
    let (namespaced, global) = (&strategy.permissions, &strategy.cluster_permissions);
    let accounts: BTreeSet<&str> =
        namespaced.iter().chain(global).map(|it| &*it.service_account_name).collect();
    let accounts = accounts.into_iter().filter(|account| *account != "default");
    steps.extend(accounts.map(|account| Step::new(&Kind::SERVICE_ACCOUNT, account)));
    for permission in namespaced {
        let name = permission.role_name(csv)?;
        steps.extend([Kind::ROLE, Kind::ROLE_BINDING].map(|kind| Step::new(&kind, &name)));
    }
    for permission in global {
        let name = permission.cluster_role_name(csv, namespace)?;
        let kinds = [Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];
        steps.extend(kinds.map(|kind| Step::new(&kind, &name)));
    }
    Ok(steps)
}
