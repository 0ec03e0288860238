//! Gathers the mirror sets that the options name: from files, and from the cluster.

use kube::api::{ApiResource, GroupVersionKind, ListParams};
use serde_json::{Value, json};

use crate::cluster::{Connection, list_all};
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

async fn in_cluster(connection: &Connection) -> Result<Vec<Value>> {
    let cluster = connection.open().await?;
    let mut is_served = false;
    let mut all = Vec::new();
    for kind in sets::KINDS {
        let gvk = GroupVersionKind::gvk(&kind.group, &kind.version, &kind.name);
        let resource = ApiResource::from_gvk_with_plural(&gvk, &kind.plural);
        let api = cluster.dynamic_api(&resource, None);
        let listed = match list_all(&api, ListParams::default()).await {
            Err(error) if error.status_code() == Some(404) => continue,
            listed => listed?,
        };
        is_served = true;
        for set in listed {
            all.push(serde_json::to_value(set)?);
        }
    }
    if !is_served {
        return Err(ErrorKind::Refused
            .because("the cluster serves neither ImageDigestMirrorSets nor ImageTagMirrorSets")
            .help("only OpenShift has them: check --context, or leave out --cluster-mirror-sets"));
    }
    Ok(all)
}
