//! The layer between kube's `Api` and the connection. It gives every request the same retries,
//! the same limit on stalls and the same explanation of a failure.
//!
//! kube has a retry layer too, but that one knows nothing of the run's deadline.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use kube::client::{Body, Client};
use kube::core::Status;
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::client::Endpoint;
use super::operation::{Collection, Operation, Verb, has_parameter};
use super::{protobuf, refusal, secret_refusal, unreachable};
use crate::error::{Error, Result};
use crate::retry::{Deadline, STALL_TIMEOUT};

/// kube's watcher opens a watch again as soon as it ends, so a server that ends each watch at once
/// would be asked in a tight loop.
const PAUSE_AFTER_WATCH: Duration = Duration::from_millis(200);

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub struct Policy {
    pub client: Client,
    pub endpoint: Endpoint,
    /// With `None`, each request is made once.
    pub retry_until: Option<Deadline>,
    pub collection: Option<Collection>,
}

impl Policy {
    pub async fn send(&self, request: Request<Body>) -> Result<Reply, BoxError> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await?);
        let operation = Operation::of(&request, self.collection.as_ref());
        match self.send_with_retries(&request, &operation).await {
            Ok(reply) => Ok(reply),
            // A write's 404 may be about an object that it refers to, which only its status names.
            Err(error) if matches!(operation.verb, Verb::Create | Verb::Update) => {
                Err(error.into())
            }
            Err(error) => Err(for_kube(error)),
        }
    }

    async fn send_with_retries(
        &self,
        request: &Request<Bytes>,
        operation: &Operation<'_>,
    ) -> Result<Reply> {
        let Some(deadline) = self.retry_until else {
            return self.send_once(request, operation).await;
        };
        let attempt = || async {
            match self.send_once(request, operation).await {
                // The same request would fail again. Its sender must first read the object anew.
                Err(error) if error.is_stale_read() => Ok(Err(error)),
                result => result.map(Ok),
            }
        };
        deadline.retry(&format!("cannot {operation} at {}", self.endpoint), attempt).await?
    }

    async fn send_once(
        &self,
        request: &Request<Bytes>,
        operation: &Operation<'_>,
    ) -> Result<Reply> {
        let started = Instant::now();
        let sending = self.client.send(request.clone().map(Body::from));
        let (head, body) = self.unless_stalled(sending, operation).await?.into_parts();
        tracing::debug!("{} {} in {:.0?}", self.describe(request), head.status, started.elapsed());

        if head.status.is_success() && operation.verb == Verb::Watch {
            return Ok(Response::from_parts(head, with_pause_at_end(body)));
        }
        let body = self.read(body, operation).await?;
        if head.status.is_success() {
            return Ok(Response::from_parts(head, Body::from(body).boxed_unsync()));
        }
        let mut status = parse_status(&body);
        if secret_refusal::may_quote_a_secret(operation, request.body(), &body) {
            status = secret_refusal::without_values(operation, status);
        }
        Err(refusal::explain(operation, &head, status))
    }

    /// A long reply on a slow link may take its time, as long as it keeps coming.
    async fn read(&self, mut body: Body, operation: &Operation<'_>) -> Result<Vec<u8>> {
        let mut whole = Vec::new();
        loop {
            let next_frame = async { body.frame().await.transpose() };
            let Some(frame) = self.unless_stalled(next_frame, operation).await? else {
                return Ok(whole);
            };
            if let Some(data) = frame.data_ref() {
                whole.extend_from_slice(data);
            }
        }
    }

    async fn unless_stalled<T>(
        &self,
        work: impl Future<Output = kube::Result<T>>,
        operation: &Operation<'_>,
    ) -> Result<T> {
        match timeout(STALL_TIMEOUT, work).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(unreachable::explain(operation, &self.endpoint, &error)),
            Err(_) => Err(unreachable::stalled(operation, &self.endpoint)),
        }
    }

    /// The request as the verbose log shows it.
    fn describe(&self, request: &Request<Bytes>) -> String {
        let query = if has_parameter(request, "dryRun=All") { "?dryRun=All" } else { "" };
        format!("{} {}{}{query}", request.method(), self.endpoint, request.uri().path())
    }
}

/// Gives an empty status for a body that is none, such as a proxy's error page.
fn parse_status(body: &[u8]) -> Status {
    match protobuf::message_in(body) {
        Some(message) => protobuf::decode_status(message).unwrap_or_default(),
        None => serde_json::from_slice(body).unwrap_or_default(),
    }
}

fn with_pause_at_end(events: Body) -> UnsyncBoxBody<Bytes, kube::Error> {
    let pause = stream::once(async { sleep(PAUSE_AFTER_WATCH).await }).filter_map(async |()| None);
    StreamBody::new(BodyStream::new(events).chain(pause)).boxed_unsync()
}

/// `Api::get_opt` recognises a missing object only as kube's own error. Any other error of ours
/// passes through kube as it is.
fn for_kube(error: Error) -> BoxError {
    if !error.is_not_found() {
        return error.into();
    }
    let status = Status::failure(&error.message, "NotFound").with_code(404);
    kube::Error::Api(status.boxed()).into()
}
