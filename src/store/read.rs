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
        let Some(first) = configmaps.get(name).await? else { return Ok(None) };
        let count = if let (0, count) = first.part() { count } else { 0 };
        let names: Vec<_> = (1..count).map(|index| part_name(name, index)).collect();
        let later = try_join_all(names.iter().map(|name| configmaps.get(name))).await?;
        Ok(Some(Self { first, later: later.into_iter().map(Option::unwrap_or_default).collect() }))
    }

    /// Fails unless the parts make one whole bundle.
    pub fn files(&self) -> Result<Files> {
        pack::restore(&self.first, &self.later)
    }
}
