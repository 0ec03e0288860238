//! Reads the credentials in image pull Secrets.

use futures_util::future::try_join_all;

use crate::cluster::{Connection, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::names::NamespacedName;
use crate::oci::credentials::{self, AuthEntry};

pub async fn read_secrets(
    cluster: Connection,
    names: Vec<NamespacedName>,
) -> Result<Vec<AuthEntry>> {
    let reads = names.iter().map(|name| read_secret_or_warn(&cluster, name));
    Ok(try_join_all(reads).await?.concat())
}

/// As for the kubelet, a Secret that is missing or unreadable does not keep the rest from being tried.
async fn read_secret_or_warn(
    cluster: &Connection,
    name: &NamespacedName,
) -> Result<Vec<AuthEntry>> {
    match read_secret(cluster, name).await {
        Err(error) if error.kind == ErrorKind::Refused => {
            error.warn();
            Ok(vec![AuthEntry::unreadable(format!("the Secret {}", name.name), error)])
        }
        result => result,
    }
}

async fn read_secret(cluster: &Connection, name: &NamespacedName) -> Result<Vec<AuthEntry>> {
    let secret = PullSecret::read(cluster.open().await?, name).await?;
    let origin = format!("the Secret {}/{}", secret.namespace, secret.name);
    if secret.found.is_none() {
        tracing::warn!("{origin} does not exist");
        return Ok(vec![AuthEntry::unusable(origin, "it does not exist")]);
    }
    credentials::parse(&secret.auth_file(credentials::without_helpers)?, &origin)
}
