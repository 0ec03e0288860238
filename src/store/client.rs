//! [`Store`], the library's way to write packed bundles to ConfigMaps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use tokio::sync::Mutex;

use super::snapshot::FirstPart;
use super::target::Target;
use super::write::write;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::Stored;
use crate::names;
use crate::pack::Packed;
use crate::retry::{DEFAULT_TIMEOUT, Deadline};

/// Writes packed bundles into the ConfigMaps of one namespace.
///
/// The client must be allowed to `get`, `create` and `update` them. A part of a split bundle that
/// is no longer needed is deleted, or emptied if the client may not delete it. To give a stored
/// bundle its first or a new InstallPlan as the owner, it must also be allowed to `get` that plan.
#[derive(Clone)]
#[must_use]
pub struct Store {
    cluster: Cluster,
    /// The time for each write. With `None`, all writes share the cluster's deadline.
    timeout: Option<Duration>,
    /// The settings that all writes share. Each write fills in its own name.
    target: Target,
    /// By name, the ConfigMaps that were read before their bundles were ready.
    read_ahead: Arc<Mutex<BTreeMap<String, FirstPart>>>,
}

impl Store {
    /// Does no I/O.
    pub fn new(client: kube::Client, namespace: impl Into<String>) -> Self {
        let deadline = Deadline::after(DEFAULT_TIMEOUT);
        let cluster = Cluster::of_client(&client, &namespace.into(), deadline);
        Self::in_cluster(cluster).timeout(DEFAULT_TIMEOUT)
    }

    /// For a command, whose writes share the deadline of its run.
    pub(crate) fn in_cluster(cluster: Cluster) -> Self {
        Self { cluster, timeout: None, target: Target::default(), read_ahead: Arc::default() }
    }

    /// Sets the owner to add to each ConfigMap, so that Kubernetes deletes them together. It must
    /// be in the same namespace, or in none.
    pub fn owner(mut self, owner: OwnerReference) -> Self {
        self.target.owner = Some(owner);
        self
    }

    /// Adds a label to each ConfigMap. A write fails if the label is invalid, or if its key is one
    /// that Kubernetes, OLM or this crate sets.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.target.extra_metadata.labels.insert(key.into(), value.into());
        self
    }

    /// Adds an annotation to each ConfigMap, with the same rules as [`Store::label`].
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.target.extra_metadata.annotations.insert(key.into(), value.into());
        self
    }

    /// Whether to replace content that is not a bundle, is another package's or another owner's,
    /// or has keys that someone added. By default that is refused.
    pub fn force(mut self, force: bool) -> Self {
        self.target.force = force;
        self
    }

    /// Whether the API server is only to check each write, and keep none.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.target.dry_run = dry_run;
        self
    }

    /// How long a write may take, with its retries. The default is five minutes, and
    /// `Duration::MAX` sets no limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Creates or updates the ConfigMap `name` and any later parts. It writes nothing where the
    /// same bundle is stored already, and keeps the labels, annotations and owners of others.
    pub async fn write(&self, name: &str, packed: &Packed) -> Result<Vec<Stored>> {
        let first = self.read_ahead.lock().await.remove(name);
        write(&self.cluster()?, packed, &self.target(name)?, first).await
    }

    fn cluster(&self) -> Result<Cluster> {
        let mut cluster = self.cluster.clone();
        names::checked(&cluster.namespace, names::namespace)?;
        if let Some(timeout) = self.timeout {
            cluster.deadline = Deadline::after(timeout);
        }
        Ok(cluster)
    }

    fn target(&self, name: &str) -> Result<Target> {
        self.target.extra_metadata.check()?;
        Ok(Target { name: names::checked(name, names::object_name)?, ..self.target.clone() })
    }
}

#[cfg(feature = "cli")]
impl Store {
    pub(crate) fn extra_metadata(mut self, extra: crate::k8s::ExtraMetadata) -> Self {
        self.target.extra_metadata = extra;
        self
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.cluster.namespace
    }

    /// Makes a write fail where it would create the ConfigMap.
    pub(crate) fn must_exist(mut self) -> Self {
        self.target.must_exist = true;
        self
    }

    /// Reads the ConfigMap `name` while its bundle is still being fetched, so that the write has
    /// one request less to wait for. The caller confirms the owner at the same time.
    pub(crate) async fn read_ahead(&self, name: &str) -> Result<()> {
        let first = FirstPart::read(&self.cluster()?, name).await?;
        self.read_ahead.lock().await.insert(name.to_owned(), first);
        Ok(())
    }

    /// Fails if [`Store::write`] would refuse what it finds. This only reads.
    pub(crate) async fn check(&self, name: &str, packed: &Packed) -> Result<()> {
        let first = self.read_ahead.lock().await.get(name).cloned();
        super::write::check(&self.cluster()?, packed, &self.target(name)?, first).await
    }
}
