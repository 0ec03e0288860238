//! The first of the library's four steps.

use std::sync::Arc;
use std::time::Duration;

use super::address::Source;
use super::loader::Loader;
use crate::bundle::Files;
use crate::cluster::{Cluster, ClusterOptions, Connection};
use crate::error::Result;
use crate::oci::registry::PullOptions;
use crate::retry::{DEFAULT_TIMEOUT, Deadline};

/// Fetches the files of any [`Source`].
///
/// It can be kept for the life of a program: each fetch has its own timeout, and reads the
/// credentials and certificates anew, so it sees those that were rotated.
#[derive(Clone)]
#[must_use]
pub struct Fetcher {
    options: PullOptions,
    client: Option<kube::Client>,
    timeout: Duration,
    /// If this is set, every fetch uses it, and the other fields do not count.
    shared_loader: Option<Arc<Loader>>,
}

impl Fetcher {
    /// Does no I/O. A fault in `options` is an error of each fetch.
    pub fn new(options: PullOptions) -> Self {
        Self { options, client: None, timeout: DEFAULT_TIMEOUT, shared_loader: None }
    }

    /// For a command, whose fetches share one deadline, and their connections, logins and catalogs.
    #[cfg(feature = "cli")]
    pub(crate) fn sharing(loader: &Arc<Loader>) -> Self {
        Self { shared_loader: Some(Arc::clone(loader)), ..Self::new(PullOptions::default()) }
    }

    /// Reads pull Secrets and `configmap:` sources with this client, and by default in its
    /// namespace. Without one, it finds the cluster as kubectl does, if it needs a cluster at all.
    pub fn client(self, client: kube::Client) -> Self {
        Self { client: Some(client), ..self }
    }

    /// How long a fetch may take, with its retries. The default is five minutes, and
    /// `Duration::MAX` sets no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Reads a bundle into memory. An image is checked against its digests.
    pub async fn fetch(&self, source: &Source) -> Result<Files> {
        if let Some(loader) = &self.shared_loader {
            return loader.load(source).await;
        }
        let deadline = Deadline::after(self.timeout);
        let connection = match &self.client {
            Some(client) => {
                Connection::to(Cluster::of_client(client, client.default_namespace(), deadline))
            }
            None => Connection::new(ClusterOptions::default(), deadline),
        };
        let loader = Loader::new(self.options.clone(), connection, deadline)?;
        deadline.enforce(&format!("cannot fetch {source}"), loader.load(source)).await
    }
}
