//! Gathers the mirror sets that the options name, from files and from the cluster.

use kube::api::{ApiResource, GroupVersionKind, ListParams};

use crate::cluster::{Connection, list_all};
use crate::error::{ErrorKind, Result};
use crate::oci::mirrors::sets::{self, MirrorSet, MirrorSetKind};
use crate::oci::registry::PullOptions;

pub async fn gather(options: &PullOptions, connection: &Connection) -> Result<Vec<MirrorSet>> {
    let mut all = sets::read(&options.mirror_sets)?;
    if options.cluster_mirror_sets {
        all.extend(list_in_cluster(connection).await?);
    }
    Ok(all)
}

async fn list_in_cluster(connection: &Connection) -> Result<Vec<MirrorSet>> {
    let cluster = connection.open().await?;
    let mut is_any_kind_served = false;
    let mut all = Vec::new();
    for MirrorSetKind { group, version, kind, plural } in sets::KINDS {
        let gvk = GroupVersionKind::gvk(group, version, kind);
        let api = cluster.dynamic_api(&ApiResource::from_gvk_with_plural(&gvk, plural), None);
        let objects = match list_all(&api, ListParams::default()).await {
            Err(error) if error.status_code() == Some(404) => continue,
            result => result?,
        };
        is_any_kind_served = true;
        for object in objects {
            all.push(MirrorSet::of(&serde_json::to_value(object)?));
        }
    }

    if !is_any_kind_served {
        return Err(ErrorKind::Refused
            .because("the cluster serves neither ImageDigestMirrorSets nor ImageTagMirrorSets")
            .help("only OpenShift has them: check --context, or leave out --cluster-mirror-sets"));
    }
    Ok(all)
}
