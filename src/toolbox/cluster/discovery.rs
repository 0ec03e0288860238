//! Finds out which kinds the cluster serves, and which version of Kubernetes it runs.
//!
//! This uses the discovery calls of kube's `Client`. kube's own `Discovery` fails as a whole when
//! one aggregated API is down, and does not keep short names.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::k8s::Kind;
use crate::names::{is_dns_label, is_dns_subdomain};

/// A cluster has dozens to hundreds of API groups, and each request takes a connection.
const CONCURRENT_REQUESTS: usize = 8;

/// Asks for the kinds of each API version once, when they are first needed.
pub struct Discovery<'a> {
    cluster: &'a Cluster,
    /// Keyed by group and version.
    answers: BTreeMap<(String, String), Vec<Kind>>,
}

impl<'a> Discovery<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, answers: BTreeMap::new() }
    }

    /// Empty if the cluster does not serve that API version.
    pub async fn kinds(&mut self, group: &str, version: &str) -> Result<&[Kind]> {
        let key = (group.to_owned(), version.to_owned());
        if !self.answers.contains_key(&key) {
            self.answers.insert(key.clone(), self.cluster.kinds_in(group, version).await?);
        }
        Ok(self.answers.get(&key).map_or(&[], Vec::as_slice))
    }

    pub async fn serves(&mut self, kind: &Kind) -> Result<bool> {
        Ok(self.kinds(&kind.group, &kind.version).await?.contains(kind))
    }

    /// The kinds of every API version that was asked for.
    pub fn into_kinds(self) -> Vec<Kind> {
        self.answers.into_values().flatten().collect()
    }
}

impl Cluster {
    /// A client for the paths that are no objects, such as discovery and `/version`.
    pub fn client(&self) -> kube::Client {
        self.client_with_policy(None)
    }

    /// A version such as `v1.34.1-eks-1`. Empty if the server does not say.
    pub async fn kubernetes_version(&self) -> Result<String> {
        Ok(default_if_not_found(self.client().apiserver_version().await)?.git_version)
    }

    /// All API groups except the core group.
    pub async fn api_groups(&self) -> Result<Vec<APIGroup>> {
        Ok(default_if_not_found(self.client().list_api_groups().await)?.groups)
    }

    /// The resources in every version of `group` that answers at the first attempt. An aggregated
    /// API that is down must not delay the install that would repair it.
    pub async fn resources_of_group(&self, group: &APIGroup) -> Vec<APIResource> {
        let cluster = self.without_retries();
        let mut resources = Vec::new();
        for version in &group.versions {
            if let Ok(found) = cluster.resources_in(&group.name, &version.version).await {
                resources.extend(found);
            }
        }
        resources
    }

    /// Every kind in every served version, except those of aggregated APIs that are down.
    pub async fn all_kinds(&self) -> Result<Vec<Kind>> {
        let groups = self.api_groups().await?;
        let mut api_versions = Vec::new();
        for group in &groups {
            for version in &group.versions {
                api_versions.push((group.name.as_str(), version.version.as_str()));
            }
        }
        api_versions.push(("", "v1"));

        stream::iter(api_versions)
            .map(|(group, version)| self.kinds_unless_down(group, version))
            .buffered(CONCURRENT_REQUESTS)
            .try_concat()
            .await
    }

    async fn kinds_unless_down(&self, group: &str, version: &str) -> Result<Vec<Kind>> {
        match self.without_retries().kinds_in(group, version).await {
            Ok(kinds) => Ok(kinds),
            // The API server answers this for an aggregated API that it cannot reach.
            Err(error) if error.status_code() == Some(StatusCode::SERVICE_UNAVAILABLE.as_u16()) => {
                Ok(Vec::new())
            }
            Err(_) => self.kinds_in(group, version).await,
        }
    }

    async fn kinds_in(&self, group: &str, version: &str) -> Result<Vec<Kind>> {
        let mut kinds = Vec::new();
        for resource in self.resources_in(group, version).await? {
            kinds.push(Kind {
                group: group.to_owned().into(),
                version: version.to_owned().into(),
                name: resource.kind.into(),
                plural: resource.name.into(),
                namespaced: resource.namespaced,
            });
        }
        Ok(kinds)
    }

    /// Leaves out subresources, such as `pods/log`.
    async fn resources_in(&self, group: &str, version: &str) -> Result<Vec<APIResource>> {
        // The group and the version may come from a bundle, and become part of a URL.
        if !is_dns_label(version) || !(group.is_empty() || is_dns_subdomain(group)) {
            return Ok(Vec::new());
        }
        let list = if group.is_empty() {
            self.client().list_core_api_resources(version).await
        } else {
            self.client().list_api_group_resources(&format!("{group}/{version}")).await
        };
        let mut resources = default_if_not_found(list)?.resources;
        resources.retain(|resource| !resource.name.contains('/'));
        Ok(resources)
    }
}

fn default_if_not_found<T: Default>(result: kube::Result<T>) -> Result<T> {
    match result.map_err(Error::from) {
        Err(error) if error.is_not_found() => Ok(T::default()),
        result => result,
    }
}
