//! Tests with slow and silent API servers, on a clock that is paused.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::client::Endpoint;
use super::{Cluster, list_all};
use crate::error::{Error, ErrorKind};
use crate::retry::{Deadline, STALL_TIMEOUT};

pub const NEVER: Duration = Duration::from_secs(1 << 20);

/// The parts of a reply, each with the pause before it.
pub type Parts = Vec<(Duration, String)>;

/// `script` is given the queries of all requests so far, and answers the last request.
pub fn cluster(script: fn(&[String]) -> Parts) -> Cluster {
    let queries = Arc::new(Mutex::new(Vec::new()));
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let mut queries = queries.lock().unwrap();
        queries.push(request.uri().query().unwrap_or_default().to_owned());
        let frames = stream::iter(script(&queries)).then(|(pause, part)| async move {
            tokio::time::sleep(pause).await;
            Ok::<_, Infallible>(Frame::data(Bytes::from(part)))
        });
        std::future::ready(Ok::<_, Infallible>(http::Response::new(StreamBody::new(frames))))
    });
    let deadline = Deadline::after(STALL_TIMEOUT * 20);
    let endpoint = Endpoint { address: "server".into(), proxy: None };
    Cluster::new(kube::Client::new(service, "ns"), endpoint, "ns".into(), deadline)
}

pub fn at_once(body: String) -> Parts {
    vec![(Duration::ZERO, body)]
}

pub fn page(name: &str, next: &str) -> Parts {
    let metadata = json!({"continue": next, "resourceVersion": "1"});
    at_once(json!({"metadata": metadata, "items": [{"metadata": {"name": name}}]}).to_string())
}

async fn get_once(cluster: &Cluster) -> Result<Value, Error> {
    let request = http::Request::get("/a").body(Vec::new()).unwrap();
    Ok(cluster.without_retries().client_with_policy(None).request(request).await?)
}

#[tokio::test(start_paused = true)]
async fn a_reply_may_take_long_but_may_not_stall() {
    let slow =
        cluster(|_| "[1,2]".chars().map(|part| (STALL_TIMEOUT * 2 / 3, part.into())).collect());
    assert_eq!(get_once(&slow).await.unwrap(), json!([1, 2]));
    let stalled = cluster(|_| vec![(Duration::ZERO, "[".into()), (NEVER, "]".into())]);
    let error = get_once(&stalled).await.unwrap_err();
    assert!(error.kind == ErrorKind::Temporary && error.message.ends_with("does not answer"));
}

#[tokio::test(start_paused = true)]
async fn a_list_is_read_page_by_page() {
    let cluster = cluster(|queries| match queries.last().unwrap().trim_start_matches('&') {
        "limit=500" => page("1", "more"),
        "limit=500&continue=more" => page("2", ""),
        other => panic!("{other}"),
    });
    let listed = list_all(&cluster.api::<ConfigMap>(), ListParams::default()).await.unwrap();
    assert_eq!(listed.iter().map(ResourceExt::name_any).collect::<Vec<_>>(), ["1", "2"]);
}
