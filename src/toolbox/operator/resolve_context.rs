//! Tells the dependency resolver which operators and APIs the cluster already has.

use std::collections::BTreeSet;

use super::live::LiveObject;
use super::operators::list_original_csvs;
use crate::catalog::ResolveContext;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::api_kind::Gvk;
use crate::olm::labels::MANAGED;
use crate::olm::{ApiKind, Csv, Operator};

pub async fn resolve_context(cluster: &Cluster) -> Result<ResolveContext> {
    let csvs = match list_original_csvs(cluster).await {
        // If we may not list CSVs or OLM is missing, the install itself reports that later.
        Err(error) if error.is_forbidden() || error.status_code() == Some(404) => Vec::new(),
        result => result?,
    };
    Ok(ResolveContext {
        installed: operators_serving(&csvs, &cluster.namespace),
        served: apis_not_from_olm(cluster).await?,
        ..ResolveContext::default()
    })
}

/// The operators that run in the namespace or watch it, except those that are about to be removed.
pub fn operators_serving(csvs: &[Csv], namespace: &str) -> Vec<Operator> {
    let mut operators = Vec::new();
    for csv in csvs {
        if csv.serves(namespace) && !csv.is_terminating() && !csv.is_being_replaced() {
            let package = csv.package().unwrap_or_default();
            operators.push(Operator::of_csv(csv, &package, csv.properties().properties));
        }
    }
    operators
}

/// The APIs that came with Kubernetes, Helm or the like. A CRD that OLM installed does not count,
/// because it remains after its operator is gone.
async fn apis_not_from_olm(cluster: &Cluster) -> Result<BTreeSet<Gvk>> {
    let olm_crds = LiveObject::list(cluster, Kind::CRD, None, MANAGED).await?;
    let olm_crd_names: BTreeSet<&str> = olm_crds.iter().map(LiveObject::name).collect();

    let mut apis = BTreeSet::new();
    for kind in cluster.all_kinds().await? {
        let api = ApiKind::served_as(&kind);
        if !olm_crd_names.contains(api.crd_name().as_str()) {
            apis.insert(Gvk::of(&api));
        }
    }
    Ok(apis)
}
