//! The InstallPlan that owns what we write.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use crate::cluster::{Cluster, missing_namespace};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::olm::InstallPlan;
use crate::reason::Reason;
use crate::text::printable;

/// An InstallPlan, by its name and UID.
#[derive(Clone, Debug)]
pub struct Owner {
    pub name: String,
    pub uid: String,
}

/// The answer to whether a plan exists whose UID we were given.
#[derive(Clone, Debug)]
pub enum Confirmation {
    Exists,
    /// We may not read the plan. That is allowed, so that a Job can have a narrow Role.
    Denied(Error),
}

impl Owner {
    /// Gives `None` for a reference to another kind of object.
    pub fn named_by(reference: &OwnerReference) -> Option<Self> {
        if reference.kind != InstallPlan::kind(&()) {
            return None;
        }
        Some(Self { name: reference.name.clone(), uid: reference.uid.clone() })
    }

    /// Fails if the API server says that the plan is gone, or that another has taken its name.
    pub async fn confirm(&self, cluster: &Cluster) -> Result<Confirmation> {
        let Self { name, uid } = self;
        let plan = match cluster.api::<InstallPlan>().get_opt(name).await.map_err(Error::from) {
            Ok(plan) => require_usable(cluster, name, plan).await?,
            Err(error) if error.is_forbidden() => return Ok(Confirmation::Denied(error)),
            Err(error) => return Err(error),
        };
        if plan.metadata.uid.as_ref() != Some(uid) {
            return Err(ErrorKind::Refused
                .because(format!("installplan/{name} does not have the UID {}", printable(uid)))
                .reason(Reason::InstallPlanNotFound)
                .help("the plan was created anew: run again, with its new UID if you give one"));
        }
        Ok(Confirmation::Exists)
    }
}

#[cfg(feature = "cli")]
impl Owner {
    pub fn of(plan: &InstallPlan) -> Self {
        Self { name: plan.name_any(), uid: plan.uid().unwrap_or_default() }
    }

    /// Finds a plan that can own objects. The garbage collector would at once delete what a missing
    /// or terminating plan owns.
    pub async fn find_plan(cluster: &Cluster, name: &str) -> Result<InstallPlan> {
        let plan = cluster.api::<InstallPlan>().get_opt(name).await?;
        require_usable(cluster, name, plan).await
    }

    /// Like the references that OLM sets, this names no controller and does not block deletion.
    pub fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: InstallPlan::api_version(&()).into(),
            kind: InstallPlan::kind(&()).into(),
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
    let refusal = |state| {
        ErrorKind::Refused
            .because(format!("installplan/{name} in {namespace} {state}"))
            .reason(Reason::InstallPlanNotFound)
    };
    let Some(plan) = plan else {
        // A missing namespace gives the same 404. If we may not ask for it, we blame the plan.
        if let Ok(None) = cluster.api_all::<Namespace>().get_metadata_opt(namespace).await {
            return Err(missing_namespace(namespace));
        }
        let help = format!("list the plans with: kubectl get installplans -n {namespace}");
        return Err(refusal("does not exist").help(help));
    };
    if plan.is_terminating() {
        let help = "name a plan that will stay, since what it owns goes with it";
        return Err(refusal("is being deleted").help(help));
    }
    if plan.uid().is_none_or(|uid| uid.is_empty()) {
        return Err(refusal("has no UID"));
    }
    Ok(plan)
}
