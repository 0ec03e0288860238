//! Asks the cluster which kinds it serves.

use std::collections::BTreeMap;

use serde_json::Value;

use super::steps::Step;
use crate::cluster::{Cluster, Kind};
use crate::error::Result;
use crate::json::Fields;
use crate::names::{is_dns_label, is_dns_subdomain};

/// Asks once for each group and version.
pub struct Discovery<'a> {
    cluster: &'a Cluster,
    known: BTreeMap<String, Vec<Kind>>,
}

impl<'a> Discovery<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, known: BTreeMap::new() }
    }

    pub async fn kinds(&mut self, group: &str, version: &str) -> Result<&[Kind]> {
        // Both come from a bundle, and become part of a path.
        let path = match group {
            "" if is_dns_label(version) => format!("/api/{version}"),
            _ if is_dns_subdomain(group) && is_dns_label(version) => {
                format!("/apis/{group}/{version}")
            }
            _ => return Ok(&[]),
        };
        if !self.known.contains_key(&path) {
            let list = read_json(self.cluster, &path).await?;
            let kinds = list.items("/resources").iter().map(|resource| Kind {
                group: group.to_owned().into(),
                version: version.to_owned().into(),
                name: resource.text("/kind").to_owned().into(),
                plural: resource.text("/name").to_owned().into(),
                namespaced: resource.get("namespaced") == Some(&Value::Bool(true)),
            });
            let kinds = kinds.filter(|kind| !kind.plural.contains('/')).collect();
            self.known.insert(path.clone(), kinds);
        }
        Ok(self.known.get(&path).map_or(&[], Vec::as_slice))
    }

    /// Where the object of a step lives, or `None` if the cluster has no such place.
    pub async fn kind_of(&mut self, step: &Step) -> Result<Option<Kind>> {
        if let Some(kind) = step.built_in_kind() {
            return Ok(Some(kind));
        }
        Ok(self.kinds(&step.group, &step.version).await?.iter().find(|it| step.is(it)).cloned())
    }

    /// Such as `v1.34.1-eks-1`.
    pub async fn version(&self) -> Result<String> {
        Ok(read_json(self.cluster, "/version").await?.text("/gitVersion").to_owned())
    }
}

async fn read_json(cluster: &Cluster, path: &str) -> Result<Value> {
    let reply = cluster.read_path(path).await?;
    Ok(reply.map(|reply| serde_json::from_slice(&reply)).transpose()?.unwrap_or_default())
}
