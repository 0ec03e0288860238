//! What an upgrade would change, as `diff --install-plan` and `install` tell it beforehand.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CRD, CRD_FILE, demo, with_reader};
use crate::operators::Operator;
use crate::support::{Ran, Run, Scratch};

const LOST: &str = "v1: spec.message is removed";
const GAINED: &str = "gains delete on namespaces";

fn installed() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&with_reader(Scratch::demo(), "get"), "ns");
    cluster
}

fn worse() -> Scratch {
    let bundle = demo("0.2.0");
    bundle.replace(Scratch::DEMO_CSV, "verbs: [get]", "verbs: [get, delete]");
    bundle.replace(CRD_FILE, "message:", "text:");
    bundle
}

/// Has `install` write the plan, and takes its approval back. Gives its name.
fn awaiting(cluster: &ApiServer, bundle: &Scratch) -> String {
    let (earlier, key) = (cluster.keys("ns/installplans/"), "ns/installplans/demo-v0-2-0");
    let earlier = earlier.iter().map(|key| (key, cluster.get(key))).collect::<Vec<_>>();
    cluster.install(bundle, "").exits(0);
    for (key, plan) in earlier {
        cluster.put(key, plan);
    }
    let key = cluster.keys(key).remove(0);
    cluster
        .patch(&key, json!({"spec": {"approved": false}, "status": {"phase": "RequiresApproval"}}));
    cluster.take_writes();
    key.rsplit('/').next().unwrap().into()
}

fn diff(cluster: &ApiServer, plan: &str) -> Ran {
    cluster.unpacker(&format!("diff -o json --install-plan {plan}")).run()
}

/// `code subject`, for each change.
fn summary(ran: &Ran) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["code"], it["subject"]).replace('"', "");
    ran.json()["changes"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_plan_is_compared_with_what_runs_and_nothing_is_written() {
    let cluster = installed();
    let plan = awaiting(&cluster, &worse());
    let ran = diff(&cluster, &plan).exits(0).prints(LOST).prints(GAINED);
    let expected = [
        "field-removed customresourcedefinition/greetings.demo.example.com",
        "permission-added serviceaccount/demo",
        "upgrade-edge clusterserviceversion/demo.v0.2.0",
        "field-added customresourcedefinition/greetings.demo.example.com",
        "object-removed clusterrole/reader",
    ];
    assert_eq!(summary(&ran), expected);
    cluster.unpacker(&format!("diff --install-plan {plan} --fail-on breaking")).run().exits(8);
    cluster.assert_writes(&[]);
}

#[test]
fn an_edit_that_the_plan_would_undo_is_a_change() {
    let cluster = installed();
    let plan = awaiting(&cluster, &with_reader(demo("0.2.0"), "get"));
    assert_eq!(summary(&diff(&cluster, &plan)), ["upgrade-edge clusterserviceversion/demo.v0.2.0"]);
    cluster.patch("ns/configmaps/demo-settings", json!({"data": {"mine": "kept?"}}));
    diff(&cluster, &plan).exits(0).prints("data.mine is removed");
}

#[test]
fn a_version_that_resources_were_once_stored_in_may_not_go() {
    let cluster = installed();
    let plan = awaiting(&cluster, &with_reader(demo("0.2.0"), "get"));
    let mut versions = cluster.get(CRD)["spec"]["versions"].take();
    let retired = json!({"name": "v1alpha1", "served": false, "storage": false});
    versions.as_array_mut().unwrap().push(retired);
    cluster.patch(CRD, json!({"spec": {"versions": versions}}));
    let gate = format!("diff --install-plan {plan} --fail-on breaking");
    cluster.unpacker(&gate).run().exits(0).prints("v1alpha1, which was not served, is removed");

    cluster.patch(CRD, json!({"status": {"storedVersions": ["v1alpha1", "v1"]}}));
    cluster.unpacker(&gate).run().exits(8).prints("is among the CRD's storedVersions");
}

#[test]
fn a_crd_that_cannot_be_read_is_no_clean_report() {
    let cluster = installed();
    let plan = awaiting(&cluster, &worse());
    cluster.forbid_reading("ns/configmaps/demo-settings");
    diff(&cluster, &plan).exits(0).says("configmap/demo-settings counts as new");
    cluster.forbid_reading(CRD);
    assert_eq!(diff(&cluster, &plan).exits(6).stdout, "");
}

#[test]
fn manifests_that_stand_in_the_plan_are_read_there() {
    let (cluster, new) = (ApiServer::start(), Operator::new("demo"));
    let step = |json: &Value| {
        let (group, version) = json["apiVersion"].as_str().unwrap().split_once('/').unwrap();
        let (kind, name) = (&json["kind"], &json["metadata"]["name"]);
        let resource = json!({"group": group, "version": version, "kind": kind, "name": name, "manifest": json.to_string()});
        json!({"resolving": "demo.v1.0.0", "resource": resource})
    };
    let status = json!({"phase": "RequiresApproval", "plan": [step(&new.csv), step(&new.crd)]});
    cluster.put("ns/installplans/first", json!({"status": status}));
    diff(&cluster, "first")
        .exits(0)
        .prints("gains get on nodes")
        .prints("is new, with Greeting in v1");
}

#[test]
fn only_a_plan_that_awaits_approval_and_has_steps_is_compared() {
    let cluster = ApiServer::start();
    cluster.put(
        "ns/installplans/done",
        json!({"spec": {"approved": true}, "status": {"phase": "Complete"}}),
    );
    cluster.put("ns/installplans/early", json!({"status": {"phase": "RequiresApproval"}}));
    diff(&cluster, "absent").exits(6).says("does not exist in ns");
    diff(&cluster, "done").exits(6).says("does not await approval: its phase is Complete");
    diff(&cluster, "early").exits(75).says("has no steps yet");
}

#[test]
fn install_warns_of_what_breaks_and_what_is_gained_in_an_upgrade_only() {
    let first = ApiServer::start().install(&worse(), "").exits(0);
    assert!(!first.stderr.contains("privilege["), "{first:?}");
    for flags in ["--dry-run", "-q"] {
        let ran = installed().install(&worse(), flags).exits(0).says(LOST).says(GAINED);
        let ran = ran.says("breaking[field-removed]").says("privilege[permission-added]");
        assert!(!ran.stderr.contains("info["), "{ran:?}");
    }
}

#[test]
fn the_objects_of_a_dry_run_come_with_a_warning_that_they_install_nothing() {
    let ran = ApiServer::start().install(&Scratch::demo(), "--dry-run -o yaml").exits(0);
    ran.prints("kind: InstallPlan").says("installs nothing").says("render");
}
