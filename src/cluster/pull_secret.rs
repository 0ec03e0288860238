//! Image pull Secrets.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::client::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::Secret;
use crate::names::NamespacedName;

/// Each type of Secret that the kubelet takes, and the key of its auth file.
pub const DOCKER_CONFIG: (&str, &str) = ("kubernetes.io/dockerconfigjson", ".dockerconfigjson");
const OLD_DOCKER_CONFIG: (&str, &str) = ("kubernetes.io/dockercfg", ".dockercfg");

#[derive(Clone)]
pub struct PullSecret {
    pub namespace: String,
    pub name: String,
    pub found: Option<Secret>,
}

impl PullSecret {
    pub async fn read(cluster: &Cluster, wanted: &NamespacedName) -> Result<Self> {
        let namespace = wanted.namespace.as_ref().unwrap_or(&cluster.namespace).clone();
        let found = cluster.api().within(Some(&namespace)).get(&wanted.name).await?;
        Ok(Self { namespace, name: wanted.name.clone(), found })
    }

    /// The Secret, if the kubelet would pull with it.
    pub fn usable_by_kubelet(&self) -> Option<&Secret> {
        let types = [DOCKER_CONFIG.0, OLD_DOCKER_CONFIG.0];
        self.found.as_ref().filter(|it| types.contains(&&*it.r#type))
    }

    /// What `parse` makes of the auth file in it.
    pub fn auth_file<T>(&self, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let Self { namespace, name, found } = self;
        let Secret { data, .. } = found.as_ref().ok_or_else(|| {
            let what = format!("secret/{name} in {namespace} does not exist");
            ErrorKind::Refused.because(what).help("check --pull-secret")
        })?;
        let encoded = data.get(DOCKER_CONFIG.1).or(data.get(OLD_DOCKER_CONFIG.1));
        let parsed = match encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()) {
            Some(json) => parse(&json).map_err(|error| error.message),
            None => Err("it has neither .dockerconfigjson nor .dockercfg".into()),
        };
        parsed.map_err(|why| {
            ErrorKind::Refused
                .because(format!("cannot use the Secret {name}: {why}"))
                .help("make it with kubectl create secret docker-registry")
        })
    }
}
