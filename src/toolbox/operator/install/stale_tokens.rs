//! Restarts the pods whose ServiceAccount was deleted and has been restored.
//!
//! A pod's token is bound to the account that it started with. Such a pod still looks ready, but the
//! API server refuses all its requests.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::workarounds;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::Csv;
use crate::text::printable;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::{labels, pods};

/// Rolls the CSV's Deployments if one has such a pod, and returns whether it did. This goes through
/// the CSV, because OLM undoes any change to a Deployment.
pub async fn restart_pods(cluster: &Cluster, csv: &Csv) -> Result<bool> {
    let Some(account) = find_restored_account(cluster, csv).await? else { return Ok(false) };
    let name = csv.name();
    tracing::info!("{} is restarted, because its pods are older than {account}", printable(name));
    let annotate = |csv: &mut Csv| {
        csv.annotations_mut().insert(labels::RESTARTED_FOR.into(), account.uid().into());
        Ok(())
    };
    cluster.edit(&cluster.api(), name, annotate).await?;
    workarounds::notice_change(cluster, name).await?;
    Ok(true)
}

async fn find_restored_account(cluster: &Cluster, csv: &Csv) -> Result<Option<LiveObject>> {
    let all_pods: Vec<Pod> = cluster.list().await?;
    for deployment in &csv.strategy().deployments {
        let name = deployment.service_account();
        let Some(account) = LiveObject::get(cluster, Kind::SERVICE_ACCOUNT, name).await? else {
            continue;
        };
        let is_stale = |pod: &Pod| {
            pods::belongs_to_deployment(pod, &deployment.name)
                && !pod.is_terminating()
                && pods::phase(pod) == "Running"
                && pod.creation_timestamp() < account.metadata.creation_timestamp
        };
        if all_pods.iter().any(is_stale) {
            return Ok(Some(account));
        }
    }
    Ok(None)
}
