//! A bundle that is stored in the cluster already, by us or by opm.

use super::Fetched;
use crate::cluster::{self, Cluster};
use crate::error::{ErrorKind, Result};
use crate::pack::{self, Restored};

pub async fn fetch(cluster: &Cluster, namespace: Option<&str>, name: &str) -> Result<Fetched> {
    let namespace = namespace.unwrap_or(&cluster.namespace);
    let Some((first, later)) = cluster::read_parts(cluster, namespace, name).await? else {
        return Err(ErrorKind::Unavailable
            .because(format!("configmap/{name} does not exist in {namespace}"))
            .help(format!(
                "list the stored bundles with: kubectl get configmaps -n {namespace} -l olm.managed"
            )));
    };
    let Restored { files, origin } =
        tokio::task::spawn_blocking(move || pack::restore(&first, &later)).await??;
    Ok(Fetched { files, image: origin.image, digest: origin.digest })
}
