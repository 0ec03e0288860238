//! Talks to the API server: connecting, reading, writing and watching, with every refusal explained.

mod connect;
mod objects;
mod plan;
mod refusal;
mod store;
mod watch;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::Request;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

pub use self::connect::ClusterOptions;
pub use self::objects::{Change, Objects};
pub use self::plan::InstallPlan;
use self::refusal::Action;
pub use self::store::{Look, Target, configmap_name, read_parts, store, store_after};
use crate::error::{ErrorKind, Result};
pub use crate::k8s::Kind;
use crate::retry::{Deadline, STALL_TIMEOUT};

/// A cluster that is reached on first use, so that work which needs none asks for none.
#[derive(Clone)]
pub struct Connection {
    options: ClusterOptions,
    deadline: Deadline,
    cluster: Arc<OnceCell<Cluster>>,
}

impl Connection {
    pub fn new(options: ClusterOptions, deadline: Deadline) -> Self {
        Self { options, deadline, cluster: Arc::default() }
    }

    pub async fn open(&self) -> Result<&Cluster> {
        self.cluster.get_or_try_init(|| connect::connect(&self.options, self.deadline)).await
    }
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// The host and port, for messages.
    endpoint: String,
    /// From `-n`, else the context, else the pod.
    pub namespace: String,
    pub deadline: Deadline,
}

impl Cluster {
    /// The objects of `kind` in the chosen namespace, or in the cluster if the kind has none.
    /// `T` is any type that reads them: a k8s-openapi one, a struct of a few fields, or a `Value`.
    pub fn objects<T>(&self, kind: Kind) -> Objects<T> {
        self.objects_in(kind, Some(&self.namespace))
    }

    /// With no namespace, the objects of all of them.
    pub fn objects_in<T>(&self, kind: Kind, namespace: Option<&str>) -> Objects<T> {
        let namespace = namespace.filter(|_| kind.namespaced).map(str::to_owned);
        Objects::new(self.clone(), kind, namespace)
    }

    /// Reads a path that is no object, such as `/version`, discovery or a pod's log.
    pub async fn read_path(&self, path: &str) -> Result<Option<Bytes>> {
        let action = Action::on_path(path);
        let read = || self.exchange(Request::get(path).body(Vec::new()), &action);
        self.retry(&action, read).await
    }

    async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        action: &Action<'_>,
        attempt: impl FnMut() -> F,
    ) -> Result<T> {
        self.deadline.retry(&format!("cannot {action} at {}", self.endpoint), attempt).await
    }

    /// One attempt. `None` means that the object is not there.
    async fn exchange(
        &self,
        request: http::Result<Request<Vec<u8>>>,
        action: &Action<'_>,
    ) -> Result<Option<Bytes>> {
        let exchange = async {
            let Some(body) = self.open_reply(request, action).await? else { return Ok(None) };
            body.collect_bytes()
                .await
                .map(Some)
                .map_err(|error| action.unreachable(&self.endpoint, &error))
        };
        let stalled = |_| {
            ErrorKind::Temporary
                .because(format!("cannot {action}: {} does not answer", self.endpoint))
        };
        tokio::time::timeout(STALL_TIMEOUT, exchange).await.map_err(stalled)?
    }

    async fn open_reply(
        &self,
        request: http::Result<Request<Vec<u8>>>,
        action: &Action<'_>,
    ) -> Result<Option<kube::client::Body>> {
        let request = request
            .map_err(|error| ErrorKind::Usage.because(format!("cannot {action}: {error}")))?;
        let (method, uri, started) =
            (request.method().clone(), request.uri().clone(), Instant::now());
        let unreachable = |error: kube::Error| action.unreachable(&self.endpoint, &error);
        let (head, body) =
            self.client.send(request.map(Into::into)).await.map_err(unreachable)?.into_parts();
        tracing::debug!(
            "{method} {}{} {} in {:.0?}",
            self.endpoint,
            uri.path(),
            head.status,
            started.elapsed()
        );
        if head.status.is_success() {
            return Ok(Some(body));
        }
        action
            .refused(&head, &body.collect_bytes().await.map_err(unreachable)?)
            .map_or(Ok(None), Err)
    }
}

fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    serde_json::from_slice(reply).map_err(|error| {
        ErrorKind::Refused.because(format!("cannot read the API server's reply: {error}"))
    })
}
