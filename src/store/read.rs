//! Reads a stored bundle, whether we or opm wrote it.

use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use crate::bundle::Files;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::pack::{self, ConfigMapExt, part_name};

pub struct StoredBundle {
    pub first: ConfigMap,
    /// The later parts that the first one names. An empty ConfigMap stands for one that is missing.
    pub later: Vec<ConfigMap>,
}

impl StoredBundle {
    /// Gives `None` if there is no ConfigMap `name`.
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Self>> {
        let api = cluster.api_in::<ConfigMap>(namespace);
        let mut latest = api.get_opt(name).await?;
        while let Some(first) = latest {
            let later = read_later_parts(&api, &first).await?;
            if later.is_empty() {
                return Ok(Some(Self { first, later }));
            }
            // A writer changes the first part before it touches a later one. So if the first part
            // is still the same, the parts that we have read belong together.
            latest = api.get_opt(name).await?;
            let version = first.resource_version();
            if latest.as_ref().is_some_and(|latest| latest.resource_version() == version) {
                return Ok(Some(Self { first, later }));
            }
        }
        Ok(None)
    }

    /// Fails unless the parts make one whole bundle.
    pub fn files(&self) -> Result<Files> {
        pack::restore(&self.first, &self.later)
    }
}

async fn read_later_parts(api: &Api<ConfigMap>, first: &ConfigMap) -> Result<Vec<ConfigMap>> {
    let reads = first.later_slots().into_iter().map(|place| async move {
        let part = api.get_opt(&part_name(first.name(), place.slot)).await?;
        Ok(part.unwrap_or_default())
    });
    try_join_all(reads).await
}
