//! The InstallPlan that owns what we write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::cluster::{Cluster, missing_namespace};
use crate::error::{Error, ErrorKind::Refused, Result};
use crate::k8s::{Kind, ObjectExt};
use crate::olm::InstallPlan;
use crate::text::printable;

#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    pub uid: String,
}

/// What came of asking for a plan whose UID we were given.
#[derive(Clone, Debug)]
pub enum Confirmation {
    Exists,
    /// Whoever is given the UID need not be allowed to read the plan.
    Denied(Error),
}

impl Owner {
    pub fn of(plan: &InstallPlan) -> Self {
        Self { name: plan.name_any(), uid: plan.uid().unwrap_or_default() }
    }

    /// `None` for a reference to another kind of object.
    pub fn named_by(reference: &OwnerReference) -> Option<Self> {
        let is_a_plan = reference.kind == Kind::INSTALL_PLAN.name;
        is_a_plan.then(|| Self { name: reference.name.clone(), uid: reference.uid.clone() })
    }

    /// Finds a plan that can own objects. The garbage collector would delete at once what a missing
    /// or terminating plan owns.
    pub async fn find_plan(cluster: &Cluster, name: &str) -> Result<InstallPlan> {
        let plan = cluster.old_api::<InstallPlan>().get(name).await?;
        require_usable(cluster, name, plan).await
    }

    /// Fails if the API server says that the plan is gone, or that another has taken its name.
    pub async fn confirm(&self, cluster: &Cluster) -> Result<Confirmation> {
        let Self { name, uid } = self;
        let plan = match cluster.old_api::<InstallPlan>().get(name).await {
            Err(denial) if denial.kind == Refused => return Ok(Confirmation::Denied(denial)),
            reply => reply?,
        };
        if require_usable(cluster, name, plan).await?.metadata.uid.as_ref() != Some(uid) {
            return Err(Refused
                .because(format!("installplan/{name} does not have the UID {}", printable(uid)))
                .help("the plan was created anew: run again, with its new UID if you give one"));
        }
        Ok(Confirmation::Exists)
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

async fn require_usable(
    cluster: &Cluster,
    name: &str,
    plan: Option<InstallPlan>,
) -> Result<InstallPlan> {
    let namespace = &cluster.namespace;
    let refused = |state| Refused.because(format!("installplan/{name} in {namespace} {state}"));
    let Some(plan) = plan else {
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
    if plan.uid().is_none_or(|uid| uid.is_empty()) { Err(refused("has no UID")) } else { Ok(plan) }
}
