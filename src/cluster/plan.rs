//! The InstallPlan that owns what we write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::refusal::missing_namespace;
use super::{Cluster, Kind};
use crate::error::{ErrorKind, Result};

#[derive(Clone, Debug)]
pub struct InstallPlan {
    pub name: String,
    pub uid: String,
}

impl InstallPlan {
    /// Finds a plan that can own objects, and gives the whole of it too. The garbage collector
    /// would delete at once what a missing or terminating plan owns.
    pub async fn look_up(cluster: &Cluster, name: &str) -> Result<(Self, Value)> {
        let refused = |state| {
            ErrorKind::Refused
                .because(format!("installplan/{name} in {} {state}", cluster.namespace))
        };
        let Some(plan) = cluster.objects::<Value>(Kind::INSTALL_PLAN).get(name).await? else {
            // A missing namespace gives the same 404. Where we may not ask, the plan gets the blame.
            if let Ok(None) =
                cluster.objects::<Value>(Kind::NAMESPACE).get(&cluster.namespace).await
            {
                return Err(missing_namespace(&cluster.namespace));
            }
            return Err(refused("does not exist").help(format!(
                "list the plans with: kubectl get installplans -n {}",
                cluster.namespace
            )));
        };
        if plan.pointer("/metadata/deletionTimestamp").is_some() {
            return Err(refused("is being deleted")
                .help("name a plan that will stay, since what it owns goes with it"));
        }
        let uid = plan
            .pointer("/metadata/uid")
            .and_then(Value::as_str)
            .ok_or_else(|| refused("has no UID"))?;
        Ok((Self { name: name.to_owned(), uid: uid.to_owned() }, plan))
    }

    /// Neither a controller nor a block to deletion, like the references that OLM sets.
    pub fn owner_reference(&self) -> OwnerReference {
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
