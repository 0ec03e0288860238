//! Sends requests to the API server, each under the one retry policy.

use std::time::Instant;

use bytes::Bytes;
use http::response::Parts;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout;

use super::client::Cluster;
use super::old_refusal::Operation;
use super::old_secret_refusal as secret_refusal;
use crate::error::{ErrorKind, Result};
use crate::retry::STALL_TIMEOUT;

/// `None` means that the object is not there.
type Reply<T> = Result<Option<T>>;
/// A request as kube's builders give it.
pub type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Cluster {
    /// Reads a path that is no object, such as `/version`. Null if there is nothing there.
    pub async fn read_path(&self, path: &str) -> Result<Value> {
        let operation = Operation::get(path);
        let reply = self.retry(&operation, || self.json(get(path), &operation)).await?;
        Ok(reply.unwrap_or_default())
    }

    /// Whether the API server says that the aggregated API at `path` does not answer it.
    pub(super) async fn is_down(&self, path: &str) -> bool {
        let reply = self.send(get(path), &Operation::get(path)).await;
        matches!(reply, Ok(Err((head, _))) if head.status == http::StatusCode::SERVICE_UNAVAILABLE)
    }

    pub(super) async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        operation: &Operation<'_>,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        if !self.retries {
            return attempt().await;
        }
        self.deadline.retry(&format!("cannot {operation} at {}", self.endpoint), attempt).await
    }

    /// One attempt.
    pub(super) async fn json(&self, request: Request, what: &Operation<'_>) -> Reply<Value> {
        self.bytes(request, what).await?.as_deref().map(parsed).transpose()
    }

    pub(super) async fn bytes(&self, request: Request, what: &Operation<'_>) -> Reply<Bytes> {
        let Some(body) = self.stream(request, what).await? else { return Ok(None) };
        self.read(body, what).await.map(Some)
    }

    /// A long reply on a slow link may take its time, so long as it keeps coming.
    pub(super) async fn read(&self, mut body: Body, what: &Operation<'_>) -> Result<Bytes> {
        let mut whole = Vec::new();
        let stalled = |_| what.stalled(&self.endpoint.to_string());
        while let Some(frame) = timeout(STALL_TIMEOUT, body.frame()).await.map_err(stalled)? {
            let frame =
                frame.map_err(|error| what.unreachable(&self.endpoint.to_string(), &error))?;
            whole.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(whole.into())
    }

    pub(super) async fn stream(&self, request: Request, what: &Operation<'_>) -> Reply<Body> {
        match self.send(request, what).await? {
            Ok(body) => Ok(Some(body)),
            Err((head, body)) => what.refused(&head, &body).map_or(Ok(None), Err),
        }
    }

    /// The body of a success, or the whole of any other answer.
    pub(super) async fn send(
        &self,
        request: Request,
        what: &Operation<'_>,
    ) -> Result<Result<Body, (Parts, Bytes)>> {
        let request = request
            .map_err(|error| ErrorKind::Refused.because(format!("cannot {what}: {error}")))?;
        let query = if request.uri().to_string().contains("dryRun=") { "?dryRun=All" } else { "" };
        let line = format!("{} {}{}{query}", request.method(), self.endpoint, request.uri().path());
        let carries_a_secret = secret_refusal::carries_a_secret(what, request.body());
        let started = Instant::now();
        let reply = timeout(STALL_TIMEOUT, self.client.send(request.map(Into::into))).await;
        let reply = reply.map_err(|_| what.stalled(&self.endpoint.to_string()))?;
        let (head, body) =
            reply.map_err(|it| what.unreachable(&self.endpoint.to_string(), &it))?.into_parts();
        tracing::debug!("{line} {} in {:.0?}", head.status, started.elapsed());
        if head.status.is_success() {
            return Ok(Ok(body));
        }
        let mut refusal = self.read(body, what).await?;
        if carries_a_secret || secret_refusal::quotes_a_gzipped_file(&refusal) {
            refusal = secret_refusal::without_values(what, &refusal);
        }
        Ok(Err((head, refusal)))
    }
}

pub(super) fn parsed(reply: &[u8]) -> Result<Value> {
    serde_json::from_slice(reply).map_err(|error| {
        ErrorKind::Refused.because(format!("cannot read the API server's reply: {error}"))
    })
}

fn get(path: &str) -> Request {
    http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest)
}
