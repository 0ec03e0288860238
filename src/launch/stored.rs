//! What an earlier Job has stored, and what its tag points at now.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::template::Template;
use crate::cluster::{self, Cluster, Connection};
use crate::error::Result;
use crate::pack::{self, ConfigMap, Encoding, PackOptions, marks};
use crate::retry::Deadline;
use crate::source::{Fetcher, PullOptions, Source};

/// Often only the cluster can reach the registry, and finding that out must not take long.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Stored {
    /// Whole, owned by this plan, and in a form that the flags allow.
    pub is_usable: bool,
    pub is_split: bool,
    pub digest: Option<String>,
}

impl Stored {
    pub async fn look_up(cluster: &Cluster, template: &Template, name: &str) -> Result<Self> {
        let parts = cluster::read_parts(cluster, &cluster.namespace, name).await?;
        let Some((first, later)) = parts else { return Ok(Self::default()) };
        let suits = |part: &ConfigMap| {
            let mut owners = part.metadata.owner_references.iter().flatten();
            owners.any(|owner| owner.uid == template.owner.plan.uid)
                && is_allowed_by(part, template.options.pack)
        };
        let all_suit = suits(&first) && later.iter().flatten().all(suits);
        let (is_split, digest) =
            (!later.is_empty(), first.annotation(marks::SOURCE_DIGEST).map(str::to_owned));
        let is_usable =
            all_suit && spawn_blocking(move || pack::restore(&first, &later).is_ok()).await?;
        Ok(Self { is_usable, is_split, digest })
    }
}

fn is_allowed_by(part: &ConfigMap, options: PackOptions) -> bool {
    let decoded_len = |base64: &String| base64.trim_end_matches('=').len() * 3 / 4;
    let sizes =
        part.data.values().map(String::len).chain(part.binary_data.values().map(decoded_len));
    let is_plain = part.annotation(marks::CONTENT_ENCODING).is_none();
    is_plain == (options.encoding == Some(Encoding::Plain))
        && (options.split || part.part().1 == 1)
        && sizes.sum::<usize>() <= options.max_size
}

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
        Self { images, pull, cluster, digests: OnceCell::new() }
    }

    /// `None` for an image that is named by its digest, or whose registry does not tell us.
    pub async fn digest_of(&self, image: &Source) -> Option<&str> {
        let digests = self.digests.get_or_init(|| self.resolve_all()).await;
        digests.get(&image.identity()).map(String::as_str)
    }

    async fn resolve_all(&self) -> HashMap<String, String> {
        let deadline = Deadline::after(RESOLVE_TIMEOUT);
        let Ok(fetcher) = &Fetcher::new(self.pull.clone(), self.cluster.clone(), deadline) else {
            return HashMap::new();
        };
        let tagged = self.images.iter().filter(|image| image.digest().is_none());
        let digests = tagged.map(|image| async move {
            let digest = fetcher.resolve(image).await;
            let digest = digest.inspect_err(|error| tracing::debug!("{}", error.message));
            Some((image.identity(), digest.ok()?))
        });
        join_all(digests).await.into_iter().flatten().collect()
    }
}
