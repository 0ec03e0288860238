//! What a cluster already has of all that bundles may require.

use std::collections::BTreeSet;

use super::operators::original_csvs;
use crate::catalog::ResolveContext;
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, ObjectExt};
use crate::olm::labels::MANAGED;
use crate::olm::{ApiKind, Csv, Gvk, Operator};

pub async fn present(cluster: &Cluster) -> Result<ResolveContext> {
    // Without OLM or the right to ask, the install itself says what is missing.
    let csvs = ErrorKind::Refused.tolerated(original_csvs(cluster).within(None).list().await)?;
    let installed = at_hand(&csvs.unwrap_or_default(), &cluster.namespace);
    let served = served_without_olm(cluster).await?;
    Ok(ResolveContext { installed, served, ..ResolveContext::default() })
}

/// Those that run in the namespace or watch it, and are there to stay.
pub fn at_hand(csvs: &[Csv], namespace: &str) -> Vec<Operator> {
    let serves = |csv: &&Csv| {
        csv.namespace_name() == namespace || csv.targets().is_some_and(|it| it.includes(namespace))
    };
    let staying =
        csvs.iter().filter(serves).filter(|it| !it.is_terminating() && !it.is_being_replaced());
    let operator = |csv: &Csv| {
        Operator::of_csv(csv, &csv.package().unwrap_or_default(), csv.properties().properties)
    };
    staying.map(operator).collect()
}

/// The APIs that came with Kubernetes, Helm or the like. A CRD of OLM's does not count, since it
/// outlives the operator that gave it a meaning.
async fn served_without_olm(cluster: &Cluster) -> Result<BTreeSet<Gvk>> {
    let of_olm = cluster.metadata(Kind::CRD).labelled(MANAGED).list().await?;
    let of_olm = BTreeSet::from_iter(of_olm.iter().map(|crd| crd.name()));
    let mut kinds = cluster.all_kinds().await?;
    kinds.retain(|it| !of_olm.contains(format!("{}.{}", it.plural, it.group).as_str()));
    Ok(kinds.iter().map(|kind| Gvk::of(&ApiKind::served_as(kind))).collect())
}
