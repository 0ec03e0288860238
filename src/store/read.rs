//! Reads a stored bundle, ours or opm's.

use std::iter::once;

use futures_util::future::try_join_all;

use crate::bundle::Files;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::pack::{self, ConfigMap, Packed, part_name};

pub struct StoredBundle {
    pub first: ConfigMap,
    /// Whatever stands under the names of the other parts that the first counts, else empty ones.
    pub later: Vec<ConfigMap>,
}

impl StoredBundle {
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Self>> {
        let configmaps = cluster.old_api::<ConfigMap>().within(Some(namespace));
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

    /// Whether writing `packed` in its place would leave each object in the part where it is.
    pub fn is_divided_like(&self, packed: &Packed) -> bool {
        let (stored, wanted) =
            (once(&self.first).chain(&self.later), packed.configmaps("", None, None));
        wanted.len() == self.later.len() + 1
            && (self.later.is_empty() || stored.zip(&wanted).all(|(a, b)| a.has_the_values_of(b)))
    }

    /// Fails unless the parts make one whole bundle.
    pub fn files(&self) -> Result<Files> {
        pack::restore(&self.first, &self.later)
    }
}
