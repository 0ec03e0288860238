//! Tells the pods that a Deployment wants now from those that it is replacing. No I/O.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::snapshot::Snapshot;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::labels::OWNER;
use crate::toolbox::operator::pods;

/// A Deployment gives the highest number to the ReplicaSet of its current template.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// The Deployment `name`, once OLM has written it for this CSV.
pub fn deployment_of<'a>(snapshot: &'a Snapshot, csv: &Csv, name: &str) -> Option<&'a Deployment> {
    let mut deployments = snapshot.deployments.iter();
    deployments
        .find(|deployment| deployment.name() == name && deployment.label(OWNER) == csv.name())
}

/// The pods of the Deployment's current template, oldest first.
pub fn current_pods<'a>(snapshot: &'a Snapshot, deployment: &Deployment) -> Vec<&'a Pod> {
    // OLM copies the CSV's annotations to the template. They tell two versions apart even before
    // the new ReplicaSet exists, but not two builds of one version.
    let template = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
    let annotations =
        template.and_then(|metadata| metadata.annotations.clone()).unwrap_or_default();
    let hash = current_template_hash(snapshot, deployment);

    let mut current = Vec::new();
    for pod in &snapshot.pods {
        if pods::belongs_to_deployment(pod, deployment.name())
            && !pod.is_terminating()
            && annotations.iter().all(|(key, value)| pod.annotation(key) == value)
            && hash.is_none_or(|hash| pod.label(pods::POD_TEMPLATE_HASH) == hash)
        {
            current.push(pod);
        }
    }
    current.sort_by_key(|pod| &pod.metadata.creation_timestamp);
    current
}

/// Returns `None` for a user who may not read ReplicaSets.
fn current_template_hash<'a>(snapshot: &'a Snapshot, deployment: &Deployment) -> Option<&'a str> {
    let uid = deployment.metadata.uid.as_ref()?;
    let own = snapshot
        .replica_sets
        .iter()
        .filter(|set| set.owner_references().iter().any(|owner| owner.uid == *uid));
    let newest = own.max_by_key(|set| set.annotation(REVISION).parse::<u64>().ok())?;
    Some(newest.label(pods::POD_TEMPLATE_HASH))
}

/// Whether each of the CSV's Deployments has a ready pod of that version.
pub fn has_ready_pods(snapshot: &Snapshot, csv: &Csv) -> bool {
    csv.strategy().deployments.iter().all(|deployment| {
        snapshot.pods.iter().any(|pod| {
            pods::belongs_to_deployment(pod, &deployment.name)
                && pods::env_value(pod, "OPERATOR_CONDITION_NAME") == Some(csv.name())
                && pods::is_ready(pod)
                && !pod.is_terminating()
        })
    })
}

/// Whether one of the CSV's Deployments has a ready pod of an earlier template.
pub fn has_earlier_pods(snapshot: &Snapshot, csv: &Csv) -> bool {
    for description in &csv.strategy().deployments {
        let Some(deployment) = deployment_of(snapshot, csv, &description.name) else { continue };
        let current = current_pods(snapshot, deployment);
        for pod in &snapshot.pods {
            if pods::belongs_to_deployment(pod, deployment.name())
                && pods::is_ready(pod)
                && !pod.is_terminating()
                && !current.iter().any(|other| other.name() == pod.name())
            {
                return true;
            }
        }
    }
    false
}
