//! Gathers the mirror sets that the options name: from files, and from the cluster.

use serde_json::{Value, json};

use crate::cluster::{Connection, Discovery};
use crate::error::{ErrorKind, Result};
use crate::oci::mirrors::sets;
use crate::oci::registry::PullOptions;

/// Each has only what decides a pull, since `launch` hands them to its Jobs.
pub async fn mirror_sets(options: &PullOptions, cluster: &Connection) -> Result<Vec<Value>> {
    let mut all = sets::read(&options.mirror_sets)?;
    if options.cluster_mirror_sets {
        all.extend(in_cluster(cluster).await?);
    }
    let brief = |set: Value| {
        let name = set.pointer("/metadata/name");
        json!({"kind": set.get("kind"), "metadata": {"name": name}, "spec": set.get("spec")})
    };
    Ok(all.into_iter().map(brief).collect())
}

async fn in_cluster(cluster: &Connection) -> Result<Vec<Value>> {
    let (cluster, mut discovery, mut lists) = (cluster.open().await?, Discovery::default(), vec![]);
    for kind in sets::KINDS {
        if discovery.kinds(cluster, &kind.group, &kind.version).await?.contains(&kind) {
            lists.push(cluster.untyped(kind).list().await?);
        }
    }
    if lists.is_empty() {
        return Err(ErrorKind::Refused
            .because("the cluster serves neither ImageDigestMirrorSets nor ImageTagMirrorSets")
            .help("only OpenShift has them: check --context, or leave out --cluster-mirror-sets"));
    }
    Ok(lists.concat())
}
