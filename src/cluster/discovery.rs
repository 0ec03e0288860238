//! Which kinds the cluster serves.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::client::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, Names, view};
use crate::names::{is_dns_label, is_dns_subdomain};

/// A cluster has dozens to hundreds, and each takes a connection.
const CONCURRENT_GROUPS: usize = 8;

/// The answers so far, by path.
#[derive(Clone, Debug, Default)]
pub struct Discovery(BTreeMap<String, Vec<Kind>>);

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<ApiResource>,
}

#[derive(Deserialize)]
struct ApiResource {
    name: String,
    kind: String,
    singular_name: String,
    short_names: Vec<String>,
    namespaced: bool,
}

#[derive(Deserialize)]
struct ApiGroupList {
    groups: Vec<ApiGroup>,
}

#[derive(Deserialize)]
struct ApiGroup {
    name: String,
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
struct GroupVersion {
    version: String,
}

impl Cluster {
    /// Of each kind in `group`, in any version.
    pub async fn names_in(&self, group: &str) -> Result<Vec<Names>> {
        let mut all = Vec::new();
        if !is_dns_subdomain(group) {
            return Ok(all);
        }
        let ApiGroup { versions, .. } = view(&self.read_path(&format!("/apis/{group}")).await?)?;
        for GroupVersion { version } in versions.iter().filter(|it| is_dns_label(&it.version)) {
            // An aggregated API that is down must not hold up its own repair.
            let path = format!("/apis/{group}/{version}");
            let resources = self.without_retries().resources(&path).await;
            all.extend(resources.into_iter().flatten().map(|it| {
                let ApiResource { name, kind, singular_name, short_names, .. } = it;
                Names { kind, plural: name, singular: singular_name, short_names }
            }));
        }
        Ok(all)
    }

    /// In every version that is served, but for aggregated APIs that are down.
    pub async fn all_kinds(&self) -> Result<Vec<Kind>> {
        let ApiGroupList { groups } = view(&self.read_path("/apis").await?)?;
        let versions = groups
            .iter()
            .flat_map(|group| group.versions.iter().map(|it| (&*group.name, &*it.version)));
        let impatient = &self.without_retries();
        let kinds = async |(group, version)| {
            let mut discovery = Discovery::default();
            if discovery.kinds(impatient, group, version).await.is_err()
                && !self.is_down(&format!("/apis/{group}/{version}")).await
            {
                discovery.kinds(self, group, version).await?;
            }
            Ok(discovery.into_kinds())
        };
        let all = stream::iter(versions.chain([("", "v1")])).map(kinds);
        all.buffered(CONCURRENT_GROUPS).try_concat().await
    }

    /// Without their subresources.
    async fn resources(&self, path: &str) -> Result<impl Iterator<Item = ApiResource> + use<>> {
        let ResourceList { resources } = view(&self.read_path(path).await?)?;
        Ok(resources.into_iter().filter(|it| !it.name.contains('/')))
    }
}

impl Discovery {
    /// Asks once for each group and version.
    pub async fn kinds(&mut self, of: &Cluster, group: &str, version: &str) -> Result<&[Kind]> {
        // Both come from a bundle, and become part of a path.
        let path = match group {
            _ if !is_dns_label(version) => return Ok(&[]),
            "" => format!("/api/{version}"),
            _ if is_dns_subdomain(group) => format!("/apis/{group}/{version}"),
            _ => return Ok(&[]),
        };
        if !self.0.contains_key(&path) {
            let kinds = of.resources(&path).await?.map(|it| Kind {
                group: group.to_owned().into(),
                version: version.to_owned().into(),
                name: it.kind.into(),
                plural: it.name.into(),
                namespaced: it.namespaced,
            });
            self.0.insert(path.clone(), kinds.collect());
        }
        Ok(self.0.get(&path).map_or(&[], Vec::as_slice))
    }

    /// Those of every group and version that was asked for.
    pub fn into_kinds(self) -> Vec<Kind> {
        self.0.into_values().flatten().collect()
    }
}
