//! Reads the credentials in image pull Secrets.

use futures_util::future::try_join_all;

use crate::cluster::{Connection, PullSecret};
use crate::error::{Error, ErrorKind, Result};
use crate::names::NamespacedName;
use crate::oci::credentials::{self, AuthEntry};

pub async fn read_secrets(
    cluster: Connection,
    names: Vec<NamespacedName>,
) -> Result<Vec<AuthEntry>> {
    let reads = names.iter().map(|name| read_secret(&cluster, name));
    Ok(try_join_all(reads).await?.concat())
}

/// As for the kubelet, a Secret that is missing, forbidden or malformed does not keep the rest from
/// being tried. Nor does the lack of a cluster, since the image may be public.
async fn read_secret(connection: &Connection, name: &NamespacedName) -> Result<Vec<AuthEntry>> {
    let pass_over = |error: Error| {
        error.warn();
        vec![AuthEntry::unreadable(format!("the Secret {}", name.name), error)]
    };
    let cluster = match connection.open().await {
        Err(error) if error.kind == ErrorKind::Refused => return Ok(pass_over(error)),
        result => result?,
    };
    let secret = match PullSecret::read(cluster, name).await {
        Err(error) if error.is_forbidden() => return Ok(pass_over(error)),
        result => result?,
    };

    let origin = format!("the Secret {}/{}", secret.namespace, secret.name);
    if secret.found.is_none() {
        tracing::warn!("{origin} does not exist");
        return Ok(vec![AuthEntry::unusable(origin, "it does not exist")]);
    }
    match secret.auth_file(credentials::without_helpers) {
        Ok(file) => credentials::parse(&file, &origin),
        Err(error) => Ok(pass_over(error)),
    }
}
