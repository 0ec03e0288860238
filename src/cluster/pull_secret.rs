//! Image pull Secrets.

use k8s_openapi::api::core::v1::Secret;

use super::client::Cluster;
use crate::error::{ErrorKind, Result};
use crate::names::NamespacedName;

/// The key of the auth file in a Secret of the type `kubernetes.io/dockerconfigjson`.
pub const DOCKER_CONFIG_KEY: &str = ".dockerconfigjson";
/// The same for the older type `kubernetes.io/dockercfg`.
const DOCKERCFG_KEY: &str = ".dockercfg";

/// This has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct PullSecret {
    pub namespace: String,
    pub name: String,
    pub found: Option<Secret>,
}

impl PullSecret {
    pub async fn read(cluster: &Cluster, wanted: &NamespacedName) -> Result<Self> {
        let namespace = wanted.namespace.as_ref().unwrap_or(&cluster.namespace).clone();
        let found = cluster.api_in(&namespace).get_opt(&wanted.name).await?;
        Ok(Self { namespace, name: wanted.name.clone(), found })
    }

    /// Gives what `parse` makes of the auth file in the Secret.
    pub fn auth_file<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let Self { namespace, name, found } = self;
        let Some(secret) = found else {
            return Err(ErrorKind::Refused
                .because(format!("secret/{name} in {namespace} does not exist"))
                .help("check --pull-secret"));
        };
        let unusable = |cause: &str| {
            ErrorKind::Refused
                .because(format!("cannot use the Secret {name}: {cause}"))
                .help("make it with kubectl create secret docker-registry")
        };
        let value = |key| secret.data.as_ref()?.get(key);
        match value(DOCKER_CONFIG_KEY).or_else(|| value(DOCKERCFG_KEY)) {
            Some(file) => parse(&file.0).map_err(|error| unusable(&error.message)),
            None => Err(unusable("it has neither .dockerconfigjson nor .dockercfg")),
        }
    }
}
