//! The InstallPlan that owns what we write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::cluster::{Cluster, missing_namespace};
use crate::error::{ErrorKind::Refused, Result};
use crate::k8s::Kind;
use crate::olm::InstallPlan;

#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    pub uid: String,
}

impl Owner {
    pub fn of(plan: &InstallPlan) -> Self {
        Self { name: plan.metadata.name.clone(), uid: plan.metadata.uid.clone() }
    }

    /// Finds a plan that can own objects. The garbage collector would delete at once what a missing
    /// or terminating plan owns.
    pub async fn find_plan(cluster: &Cluster, name: &str) -> Result<InstallPlan> {
        let namespace = &cluster.namespace;
        let refused = |state| Refused.because(format!("installplan/{name} in {namespace} {state}"));
        let Some(plan) = cluster.api::<InstallPlan>().get(name).await? else {
            // A missing namespace gives the same 404. Where we may not ask, the plan gets the blame.
            if let Ok(None) = cluster.metadata(Kind::NAMESPACE).get(namespace).await {
                return Err(missing_namespace(namespace));
            }
            let help = format!("list the plans with: kubectl get installplans -n {namespace}");
            return Err(refused("does not exist").help(help));
        };
        if plan.is_terminating() {
            let help = "name a plan that will stay, since what it owns goes with it";
            return Err(refused("is being deleted").help(help));
        }
        if plan.metadata.uid.is_empty() { Err(refused("has no UID")) } else { Ok(plan) }
    }

    /// Neither a controller nor a block to deletion, like the references that OLM sets.
    pub fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: Kind::INSTALL_PLAN.api_version(),
            kind: Kind::INSTALL_PLAN.name.into_owned(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(false),
            block_owner_deletion: Some(false),
        }
    }
}
