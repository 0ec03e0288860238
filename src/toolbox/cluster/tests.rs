//! A watch on an API server that goes silent, on a clock that is paused.

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::runtime::watcher;
use serde_json::json;

use super::watch;
use crate::cluster::tests::{NEVER, at_once, cluster, page};
use crate::retry::STALL_TIMEOUT;

#[tokio::test(start_paused = true)]
async fn a_watch_that_goes_silent_is_resumed_without_another_list() {
    let cluster = cluster(|queries| match queries {
        [_] => page("a", ""),
        [_, _] => vec![(NEVER, String::new())],
        [.., last] => {
            assert!(last.contains("watch=true") && last.contains("resourceVersion=1"), "{last}");
            let object = json!({"metadata": {"name": "b", "resourceVersion": "2"}});
            at_once(format!("{}\n", json!({"type": "ADDED", "object": object})))
        }
        [] => unreachable!(),
    });
    let snapshots = watch(cluster.api::<ConfigMap>(), watcher::Config::default()).take(2);
    let names = snapshots.map(|all| all.unwrap().iter().map(ResourceExt::name_any).collect());
    let names: Vec<Vec<String>> =
        tokio::time::timeout(STALL_TIMEOUT * 2, names.collect()).await.unwrap();
    assert_eq!(names, [vec!["a"], vec!["a", "b"]]);
}
