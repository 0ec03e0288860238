//! What the bundles' tags point at now.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::OnceCell;

use crate::cluster::Connection;
use crate::oci::registry::PullOptions;
use crate::retry::Deadline;
use crate::source::{Loader, Source};

/// Often only the cluster can reach the registry, and finding that out must not take long.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

/// Resolves all the tags together when the first is needed, so that a registry which is out of
/// reach costs one wait.
pub struct Tags<'a> {
    images: &'a [Source],
    pull: PullOptions,
    cluster: Connection,
    digests: OnceCell<HashMap<String, String>>,
}

impl<'a> Tags<'a> {
    pub fn new(images: &'a [Source], pull: PullOptions, cluster: Connection) -> Self {
        // Nothing is pulled here, and a key may have come through a pipe.
        let pull = PullOptions { verify_keys: Vec::new(), signature_policy: None, ..pull };
        Self { images, pull, cluster, digests: OnceCell::new() }
    }

    /// `None` for an image that is named by its digest, or whose registry does not tell us.
    pub async fn digest_of(&self, image: &Source) -> Option<&str> {
        let digests = self.digests.get_or_init(|| self.resolve_all()).await;
        digests.get(&image.identity()).map(String::as_str)
    }

    async fn resolve_all(&self) -> HashMap<String, String> {
        let deadline = Deadline::after(RESOLVE_TIMEOUT);
        let Ok(loader) = &Loader::new(self.pull.clone(), self.cluster.clone(), deadline) else {
            return HashMap::new();
        };
        let tagged = self.images.iter().filter(|image| image.digest().is_none());
        let digests = tagged.map(|image| async move {
            let digest = loader.resolve(image.reference()?).await;
            let digest = digest.inspect_err(|error| tracing::debug!("{image}: {}", error.message));
            Some((image.identity(), digest.ok()?))
        });
        join_all(digests).await.into_iter().flatten().collect()
    }
}
