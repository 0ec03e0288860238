//! Reads a stored bundle, ours or opm's.

use futures_util::future::try_join_all;

use crate::bundle::Files;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::pack::{self, ConfigMap, part_name};

pub struct StoredBundle {
    pub first: ConfigMap,
    /// Whatever stands under the names of the other parts that the first counts, else empty ones.
    pub later: Vec<ConfigMap>,
}

impl StoredBundle {
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Self>> {
        let configmaps = cluster.api::<ConfigMap>().within(Some(namespace));
        let mut seen = configmaps.get(name).await?;
        while let Some(first) = seen {
            let names = Vec::from_iter(first.slots().into_iter().map(|slot| part_name(name, slot)));
            let later = try_join_all(names.iter().map(|name| configmaps.get(name))).await?;
            let version = |it: &ConfigMap| it.metadata.resource_version.clone();
            // A writer changes the first part before it touches any that this one counts.
            seen = if later.is_empty() { None } else { configmaps.get(name).await? };
            if later.is_empty() || seen.as_ref().map(version) == Some(version(&first)) {
                let later = later.into_iter().map(Option::unwrap_or_default).collect();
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
