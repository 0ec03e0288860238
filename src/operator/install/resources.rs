//! Reads custom resources in the versions that their CRD is about to stop serving.
//!
//! OLM does not look at those, so the dry run has not listed them. They may hold values that no
//! other version shows.

use super::wanted::Wanted;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Crd, Kind, view};

pub async fn list_in_retired_versions(cluster: &Cluster, object: &mut Wanted) -> Result<()> {
    let Some((live, found)) = &object.found else { return Ok(()) };
    if live.kind != Kind::CRD || object.verdict.is_none() {
        return Ok(());
    }
    let (old, new): (Crd, Crd) = (view(found)?, view(&object.manifest.json)?);
    for version in old.served_versions().filter(|version| !new.serves(version)) {
        // A conversion webhook that is down would use up the timeout.
        match cluster.without_retries().untyped(old.kind(version)).list().await {
            Ok(resources) => object.resources.push((version.clone(), resources)),
            // A version that is not listed is judged by its schema alone.
            Err(error) => tracing::debug!("{}", error.message),
        }
    }
    Ok(())
}
