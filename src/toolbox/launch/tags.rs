//! Asks the registries which digests the bundles' tags point at.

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

/// Resolves all the tags together when the first is needed, so that we wait only once for a
/// registry that cannot be reached.
pub struct TagResolver<'a> {
    images: &'a [Source],
    pull: PullOptions,
    connection: Connection,
    /// Keyed by [`Source::identity`].
    digests: OnceCell<HashMap<String, String>>,
}

impl<'a> TagResolver<'a> {
    pub fn new(images: &'a [Source], pull: PullOptions, connection: Connection) -> Self {
        // Resolving needs no keys, and a key that came through a pipe cannot be read a second time.
        let pull = PullOptions { verify_keys: Vec::new(), signature_policy: None, ..pull };
        Self { images, pull, connection, digests: OnceCell::new() }
    }

    /// Returns `None` for an image that is named by its digest, or whose registry does not answer.
    pub async fn digest_of(&self, image: &Source) -> Option<&str> {
        let digests = self.digests.get_or_init(|| self.resolve_all()).await;
        digests.get(&image.identity()).map(String::as_str)
    }

    async fn resolve_all(&self) -> HashMap<String, String> {
        let deadline = Deadline::after(RESOLVE_TIMEOUT);
        let Ok(loader) = Loader::new(self.pull.clone(), self.connection.clone(), deadline) else {
            return HashMap::new();
        };
        let tagged = self.images.iter().filter(|image| image.digest().is_none());
        let resolved = join_all(tagged.map(|image| resolve(&loader, image))).await;
        resolved.into_iter().flatten().collect()
    }
}

/// Returns the image's identity and its digest.
async fn resolve(loader: &Loader, image: &Source) -> Option<(String, String)> {
    match loader.resolve(image.reference()?).await {
        Ok(digest) => Some((image.identity(), digest)),
        Err(error) => {
            tracing::debug!("{image}: {}", error.message);
            None
        }
    }
}
