//! An operator whose plan somebody wrote by hand, so that its CSV names no package.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::named_plan::PLAN;
use super::{CSV, reason_of};
use crate::support::{Run, Scratch};

/// The demo under the package name `greeter`, with steps that OLM has yet to carry out.
fn with_steps_by_hand() -> ApiServer {
    let (cluster, bundle) = (ApiServer::with_plan(), Scratch::demo());
    bundle.replace("metadata/annotations.yaml", "demo", "greeter");
    cluster.unpack_as("bundle", &bundle, "--install-plan=mine");
    let reference = json!({
        "kind": "ConfigMap",
        "name": "bundle",
        "namespace": "ns",
        "catalogSourceName": "none",
        "catalogSourceNamespace": "ns",
    });
    let inspected = cluster.unpacker("inspect configmap:bundle -n ns -o=json").run().json();
    let mut steps = Vec::new();
    for mut resource in inspected["steps"].as_array().unwrap().clone() {
        resource["manifest"] = reference.to_string().into();
        steps.push(json!({"resolving": "demo.v0.1.0", "status": "Unknown", "resource": resource}));
    }
    cluster.patch(PLAN, json!({"status": {"phase": "Installing", "plan": steps}}));
    cluster.put("ns/operatorgroups/theirs", json!({"status": {"namespaces": [""]}}));
    cluster
}

#[track_caller]
fn assert_is_not_ours(cluster: &ApiServer, package: &str) {
    let ran = cluster.unpacker(&format!("uninstall {package} --log-format=json")).run();
    assert_eq!(reason_of(&ran.exits(6).says("is not ours")), "InstalledByOtherMeans");
    cluster.assert_writes(&[]);
}

fn verify(cluster: &ApiServer, words: &str, code: i32) -> Value {
    cluster.unpacker(&format!("verify -o=json {words}")).run().exits(code).json()
}

#[test]
fn the_configmap_of_the_plan_tells_the_package() {
    let cluster = with_steps_by_hand();
    assert_eq!(verify(&cluster, "greeter --timeout=2s", 7)["states"][0]["name"], "mine");
    assert_is_not_ours(&cluster, "greeter");

    cluster.carry_out_plans("ns");
    let report = verify(&cluster, "greeter", 0);
    assert_eq!((&report["package"], &report["csv"]), (&json!("greeter"), &json!("demo.v0.1.0")));
    assert_eq!(verify(&cluster, "", 0)["operators"][0]["name"], "greeter");
    assert_eq!(verify(&cluster, "demo", 7)["reason"], "OperatorNotFound");
    assert_is_not_ours(&cluster, "greeter");
    cluster.unpacker("uninstall other").run().exits(0).says("is not installed");

    cluster.remove(CSV);
    cluster.unpacker("uninstall greeter").run().exits(0).says("is not installed");
}

#[test]
fn without_the_plan_the_name_of_the_csv_tells() {
    let cluster = with_steps_by_hand();
    cluster.carry_out_plans("ns");
    cluster.remove(PLAN);
    assert_eq!(verify(&cluster, "demo", 0)["csv"], "demo.v0.1.0");
    assert_is_not_ours(&cluster, "demo");
}
