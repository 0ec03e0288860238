//! Reads back the bundle that was stored for a plan.

use tokio::task::spawn_blocking;

use crate::bundle::{Bundle, Rules};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::store::StoredBundle;

/// `name` is that of the first ConfigMap. Gives `None` if the bundle is gone or damaged.
pub async fn read_stored_bundle(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Option<Bundle>> {
    let Some(stored) = StoredBundle::read(cluster, namespace, name).await? else {
        return Ok(None);
    };
    let parse = move || stored.files().ok()?.check_without_lint(Rules::Standard).ok()?.bundle;
    Ok(spawn_blocking(parse).await?)
}
