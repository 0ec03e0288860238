//! Slow and silent API servers, on a clock that is paused.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use serde_json::{Value, json};

use super::Cluster;
use crate::error::ErrorKind;
use crate::k8s::Kind;
use crate::retry::{Deadline, STALL_TIMEOUT};

const NEVER: Duration = Duration::from_secs(1 << 20);

/// Each part of a reply, after its pause.
type Parts = Vec<(Duration, String)>;

/// `script` gets the queries so far, of which it answers the last.
fn cluster(script: fn(&[String]) -> Parts) -> Cluster {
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
    Cluster::new(kube::Client::new(service, "ns"), "it".into(), "ns".into(), deadline)
}

fn page(item: usize, next: &str) -> Parts {
    vec![(Duration::ZERO, json!({"metadata": {"continue": next}, "items": [item]}).to_string())]
}

#[tokio::test(start_paused = true)]
async fn a_reply_may_take_long_but_may_not_stall() {
    let slow = cluster(|_| "[1,2]".chars().map(|it| (STALL_TIMEOUT * 2 / 3, it.into())).collect());
    assert_eq!(slow.without_retries().read_path("/a").await.unwrap(), json!([1, 2]));
    let stalled = cluster(|_| vec![(Duration::ZERO, "[".into()), (NEVER, "]".into())]);
    let error = stalled.without_retries().read_path("/a").await.unwrap_err();
    assert!(error.kind == ErrorKind::Temporary && error.message.ends_with("does not answer"));
}

#[tokio::test(start_paused = true)]
async fn a_list_is_read_page_by_page() {
    let cluster = cluster(|queries| match queries.last().unwrap().trim_start_matches('&') {
        "limit=500" => page(1, "more"),
        "limit=500&continue=more" => page(2, ""),
        other => panic!("{other}"),
    });
    assert_eq!(cluster.untyped(Kind::CONFIG_MAP).list().await.unwrap(), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_goes_silent_is_opened_again() {
    let cluster = cluster(|queries| match queries.last().unwrap().contains("watch=true") {
        true => vec![(NEVER, String::new())],
        false => page(queries.len(), ""),
    });
    let lists = cluster.untyped(Kind::CONFIG_MAP).watch().take(2).map(Result::unwrap).collect();
    let lists: Vec<Vec<Value>> = tokio::time::timeout(STALL_TIMEOUT * 2, lists).await.unwrap();
    assert_eq!(lists, [[1], [3]]);
}
