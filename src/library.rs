//! The two steps that do I/O, for a program that embeds us.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::bundle::Files;
use crate::cluster::{Cluster, ClusterOptions, Connection, Endpoint};
use crate::error::Result;
use crate::k8s::Stored;
use crate::names;
use crate::oci::registry::PullOptions;
use crate::pack::Packed;
use crate::retry::Deadline;
use crate::source::{Loader, Source};
use crate::store::{self, Target};

/// As for the command.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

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
}

impl Fetcher {
    /// Does no I/O. A fault in `options` is an error of each fetch.
    pub fn new(options: PullOptions) -> Self {
        Self { options, client: None, timeout: DEFAULT_TIMEOUT }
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
        let deadline = Deadline::after(self.timeout);
        let connection = match &self.client {
            Some(client) => Connection::to(cluster(client, client.default_namespace(), deadline)),
            None => Connection::new(ClusterOptions::default(), deadline),
        };
        let loader = Loader::new(self.options.clone(), connection, deadline)?;
        deadline.enforce(&format!("cannot fetch {source}"), loader.load(source)).await
    }
}

/// Writes packed bundles into the ConfigMaps of one namespace.
///
/// The client must be allowed to `get`, `create` and `update` them. A part of a split bundle that
/// is no longer needed is deleted, or emptied if the client may not delete it. To give a stored
/// bundle its first or a new InstallPlan as the owner, it must also be allowed to `get` that plan.
#[derive(Clone)]
#[must_use]
pub struct Store {
    client: kube::Client,
    namespace: String,
    target: Target,
    timeout: Duration,
}

impl Store {
    /// Does no I/O.
    pub fn new(client: kube::Client, namespace: impl Into<String>) -> Self {
        let (namespace, target) = (namespace.into(), Target::default());
        Self { client, namespace, target, timeout: DEFAULT_TIMEOUT }
    }

    /// Sets the owner to add to each ConfigMap, so that Kubernetes deletes them together. It must
    /// be in the same namespace, or in none.
    pub fn owner(self, owner: OwnerReference) -> Self {
        Self { target: Target { owner: Some(owner), ..self.target }, ..self }
    }

    /// Whether to replace content that is not a bundle, is another package's or another owner's,
    /// or has keys that someone added. By default that is refused.
    pub fn force(self, force: bool) -> Self {
        Self { target: Target { force, ..self.target }, ..self }
    }

    /// Whether the API server is only to check each write, and keep none.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { target: Target { dry_run, ..self.target }, ..self }
    }

    /// How long a write may take, with its retries. The default is five minutes, and
    /// `Duration::MAX` sets no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Creates or updates the ConfigMap `name` and any later parts. It writes nothing where the
    /// same bundle is stored already, and keeps the labels, annotations and owners of others.
    pub async fn write(&self, name: &str, packed: &Packed) -> Result<Vec<Stored>> {
        let namespace = names::checked(&self.namespace, names::namespace)?;
        let cluster = cluster(&self.client, &namespace, Deadline::after(self.timeout));
        let target =
            Target { name: names::checked(name, names::object_name)?, ..self.target.clone() };
        store::write(&cluster, packed, &target, None).await
    }
}

fn cluster(client: &kube::Client, namespace: &str, deadline: Deadline) -> Cluster {
    // A client does not tell where it points.
    let endpoint = Endpoint { address: "the client's address".into(), proxy: None };
    Cluster::new(client.clone(), endpoint, namespace.into(), deadline)
}
