use serde_json::json;

use super::api_server::ApiServer;
use crate::support::{Ran, Run, Scratch};

pub const FIRST: &str = "ns/configmaps/demo";
pub const SPLIT: &str = "--encoding=plain --split --max-size=4000";

pub fn unpack(cluster: &ApiServer, bundle: &Scratch, flags: &str) -> Ran {
    cluster.unpacker(&format!("unpack --configmap demo {flags}")).arg(bundle.path()).run()
}

/// It takes `parts` ConfigMaps under [`SPLIT`], and each holds the `letter`.
pub fn in_parts(parts: usize, letter: &str) -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "does nothing", letter);
    for name in (1..parts).map(|index| format!("crd-{index}")) {
        let object = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"filler": letter.repeat(2500)}},
        });
        bundle.write(&format!("manifests/{name}.json"), object.to_string());
    }
    bundle
}

fn large() -> Scratch {
    in_parts(3, "a")
}

#[test]
fn the_same_bundle_is_written_once() {
    let cluster = ApiServer::start();
    unpack(&cluster, &Scratch::demo(), "--dry-run").exits(0);
    unpack(&cluster, &Scratch::demo(), "").exits(0).prints("configmap/demo created");
    unpack(&cluster, &Scratch::demo(), "").exits(0).prints("configmap/demo unchanged");
    cluster.assert_writes(&["create ns/configmaps/demo"]);
}

#[test]
fn what_others_have_added_stays_and_a_deleted_plan_gives_way_to_its_namesake() {
    let cluster = ApiServer::start();
    let owner = |kind, uid| json!({"apiVersion": "v1", "kind": kind, "name": "plan", "uid": uid});
    let owners = [owner("CatalogSource", "catalog"), owner("InstallPlan", "deleted")];
    let theirs = json!({"theirs": "kept"});
    let metadata = json!({"labels": theirs, "annotations": theirs, "ownerReferences": owners});
    cluster.put(FIRST, json!({"metadata": metadata}));
    cluster.put("ns/installplans/plan", json!({"metadata": {"uid": "new"}}));
    unpack(&cluster, &Scratch::demo(), "--install-plan plan").exits(0).prints("demo configured");

    let metadata = &cluster.get(FIRST)["metadata"];
    assert_eq!([&metadata["labels"]["theirs"], &metadata["annotations"]["theirs"]], ["kept"; 2]);
    let uids = metadata["ownerReferences"].as_array().unwrap().iter().map(|owner| &owner["uid"]);
    assert_eq!(uids.collect::<Vec<_>>(), ["catalog", "new"]);
}

#[test]
fn other_content_under_any_parts_name_stops_the_first_write() {
    let cluster = ApiServer::start();
    cluster.put("ns/configmaps/demo-part-3", json!({"data": {"theirs": "precious"}}));
    unpack(&cluster, &large(), SPLIT).exits(6).says("has content that is not a bundle");
    cluster.assert_writes(&[]);
    unpack(&cluster, &large(), &format!("{SPLIT} --force")).exits(0).prints("part-3 configured");
}

#[test]
fn content_that_arrives_just_before_our_write_is_not_overwritten() {
    let cluster = ApiServer::start();
    cluster.script(|_, objects| {
        objects.insert(FIRST.into(), json!({"data": {"theirs": "precious"}}));
        None
    });
    unpack(&cluster, &Scratch::demo(), "").exits(6).says("has content that is not a bundle");
    cluster.assert_writes(&[]);
}

#[test]
fn the_first_part_comes_after_those_that_it_counts_and_changes_before_they_go() {
    let cluster = ApiServer::start();
    unpack(&cluster, &large(), SPLIT).exits(0);
    unpack(&cluster, &Scratch::demo(), "").exits(0);
    cluster.assert_writes(&[
        "create ns/configmaps/demo-part-2",
        "create ns/configmaps/demo-part-3",
        "create ns/configmaps/demo",
        "update ns/configmaps/demo",
        "delete ns/configmaps/demo-part-2",
        "delete ns/configmaps/demo-part-3",
        "update ns/configmaps/demo",
    ]);
}

#[test]
fn a_part_that_may_not_be_deleted_is_emptied() {
    let cluster = ApiServer::start();
    unpack(&cluster, &large(), SPLIT).exits(0);
    cluster.script(|write, _| write.starts_with("delete").then_some(403));
    unpack(&cluster, &Scratch::demo(), "").exits(0).says("it is emptied");
    let part = cluster.get("ns/configmaps/demo-part-2");
    assert!(part.is_object() && part.get("data").is_none(), "{part}");
}

#[test]
fn what_would_stop_an_install_is_told_once_whether_or_not_the_bundle_is_stored() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    bundle.write("manifests/service.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: a}\n");
    for (flags, code, times) in
        [("--max-size=100", 4, 1), ("", 0, 1), ("--allow=invalid-object", 0, 0)]
    {
        let ran = unpack(&cluster, &bundle, flags).exits(code);
        assert_eq!(ran.stderr.matches("warning[invalid-object]").count(), times, "{flags}");
    }
}

#[test]
fn a_bundle_of_one_part_asks_for_no_other_though_it_may_be_split() {
    let cluster = ApiServer::start();
    unpack(&cluster, &Scratch::demo(), "").exits(0);
    unpack(&cluster, &in_parts(1, "a"), SPLIT).exits(0).prints("demo configured");
    // The first run, which found no first part, has asked for a second.
    assert_eq!(cluster.server.asked("demo-part-").len(), 1);
}

#[test]
fn a_part_that_a_finalizer_holds_is_not_said_to_be_deleted() {
    let cluster = ApiServer::start();
    unpack(&cluster, &large(), SPLIT).exits(0);
    cluster.patch(&format!("{FIRST}-part-2"), json!({"metadata": {"finalizers": ["a/b"]}}));
    let ran = unpack(&cluster, &Scratch::demo(), SPLIT).exits(0);
    ran.says("part-2 is no longer needed, and goes once")
        .says("part-3 is no longer needed, and is deleted");
}
