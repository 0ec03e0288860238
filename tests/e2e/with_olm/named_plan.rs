//! `install --install-plan`, with an unmodified OLM carrying out the user's plan.

use serde_json::{Value, json};

use super::install::{RBAC, deployment, setting};
use crate::harness::{Namespace, SMALL_PARTS, kubectl};
use crate::install::demo::{Demo, cut_off, operator_group, pull_secret};
use crate::support::{Ran, Run};

fn unpack(namespace: &Namespace, demo: &Demo, plan: &str, flags: &[&str]) -> Ran {
    let mut command = namespace.unpacker(["unpack", "--install-plan", plan]);
    command.arg(demo.bundle.path()).args(flags).run().exits(0)
}

fn install(namespace: &Namespace, plan: &str, flags: &[&str]) -> std::process::Command {
    let mut command = namespace.unpacker(["install", "--install-mode=OwnNamespace"]);
    command.args(["--install-plan", plan]).args(flags);
    command
}

fn stored_bundles(namespace: &Namespace) -> Vec<Value> {
    let mut configmaps = namespace.list("configmaps", "olm.managed");
    configmaps
        .retain(|configmap| configmap["metadata"]["ownerReferences"][0]["kind"] == "InstallPlan");
    configmaps
}

/// Adds CRDs that take a ConfigMap for each two under [`SMALL_PARTS`], and gives their names.
fn add_large_crds(demo: &Demo) -> Vec<String> {
    let mut names = Vec::new();
    for index in 0..4 {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(10_000).collect();
        let crd = demo.bundle.read("manifests/greetings.crd.yaml");
        let crd = crd.replace(".example.com", &format!("{index}.example.com"));
        let described = format!("{crd}                  description: x{noise}\n");
        demo.bundle.write(&format!("manifests/extra-{index}.crd.yaml"), described);
        names.push(format!("crd/greetings.{}{index}.example.com", demo.name));
    }
    names
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_split_bundle_runs_from_where_it_stands_and_is_upgraded_through_a_second_plan() {
    let (namespace, demo) = setting("named");
    let crds = add_large_crds(&demo);
    demo.holding(RBAC, "ClusterRole", json!({}))
        .holding("v1", "ServiceAccount", json!({}))
        .holding("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1}));
    let exists = |kind: &str| namespace.find(&format!("{kind}/{}", demo.name)).is_some();
    pull_secret(&namespace, "login");
    let flags = ["--pull-secret=login"];

    namespace.install_plan("first");
    unpack(&namespace, &demo, "first", &SMALL_PARTS).prints("-part-2");
    let stored = stored_bundles(&namespace);
    install(&namespace, "first", &flags).run().exits(0).prints("v0.1.0 is running");
    assert_eq!(stored_bundles(&namespace), stored);
    kubectl(["get"]).args(&crds).run().exits(0);
    assert_eq!(namespace.list("pods", "")[0]["spec"]["imagePullSecrets"][0]["name"], "login");

    let (plans, before) = (namespace.list("installplans", ""), deployment(&namespace, &demo));
    assert_eq!(plans.len(), 1);
    install(&namespace, "first", &flags).run().exits(0).prints("v0.1.0 unchanged");
    assert_eq!(namespace.list("installplans", ""), plans);

    demo.replace_everywhere("0.1.0", "0.2.0").drop_object("ClusterRole");
    namespace.install_plan("second");
    unpack(&namespace, &demo, "second", &SMALL_PARTS);
    install(&namespace, "second", &flags).run().exits(0).prints("v0.2.0 is running");
    assert_eq!(deployment(&namespace, &demo)["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(["clusterrole", "priorityclass"].map(exists), [false, true]);
    assert_eq!(namespace.get("installplan/first").get("status"), None);

    // As OLM does with the oldest of more than five.
    namespace.delete("installplan/second");
    namespace.unpacker(["verify", &demo.name]).run().exits(0);
    demo.uninstall(&namespace, &["--delete-crds"]).exits(0);
    assert_eq!(["serviceaccount", "priorityclass", "deployment"].map(exists), [false; 3]);
    assert_eq!(crds.iter().find_map(|crd| namespace.find(crd)), None);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_run_that_is_killed_after_any_write_finishes_when_repeated_and_a_bundle_can_join_later() {
    let ((namespace, first), second) = (setting("named-cut"), Demo::new());
    namespace.install_plan("mine");
    unpack(&namespace, &first, "mine", &[]);
    for writes in 1.. {
        let was_cut = cut_off(&mut install(&namespace, "mine", &["--no-wait"]), writes);
        install(&namespace, "mine", &[]).run().exits(0).prints("is running");
        if !was_cut {
            break;
        }
        first.uninstall(&namespace, &[]).exits(0);
    }

    let before = deployment(&namespace, &first);
    unpack(&namespace, &second, "mine", &[]);
    let both = install(&namespace, "mine", &[]).run().exits(0);
    assert_eq!(both.stdout.matches("is running").count(), 2);
    assert_eq!(deployment(&namespace, &first), before);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_operator_whose_plan_was_written_by_hand_is_verified_and_not_uninstalled() {
    let (namespace, demo) = setting("by-hand");
    let package = format!("package-{}", demo.name);
    demo.bundle.replace("metadata/annotations.yaml", &demo.name, &package);
    operator_group(&namespace, "theirs", json!({"targetNamespaces": [namespace.name]}));
    namespace.install_plan("theirs");
    unpack(&namespace, &demo, "theirs", &["--configmap=bundle"]);

    let inspected = namespace.unpacker(["inspect", "configmap:bundle", "-o=json"]).run().json();
    let reference = json!({
        "kind": "ConfigMap",
        "name": "bundle",
        "namespace": namespace.name,
        "catalogSourceName": "none",
        "catalogSourceNamespace": namespace.name,
    });
    let mut steps = Vec::new();
    for mut resource in inspected["steps"].as_array().unwrap().clone() {
        resource["manifest"] = reference.to_string().into();
        resource["sourceName"] = "none".into();
        resource["sourceNamespace"] = namespace.name.as_str().into();
        steps.push(
            json!({"resolving": inspected["name"], "status": "Unknown", "resource": resource}),
        );
    }
    let status = json!({"status": {"phase": "Installing", "catalogSources": [], "plan": steps}});
    let patch = ["patch", "installplan/theirs", "--subresource=status", "--type=merge", "-p"];
    namespace.kubectl(patch).arg(status.to_string()).run().exits(0);

    namespace.unpacker(["verify", &package]).run().exits(0).prints("v0.1.0 is running");
    namespace.unpacker(["uninstall", &package]).run().exits(6).says("is not ours");
    install(&namespace, "theirs", &[]).run().exits(6).says("has other steps");
    namespace.get(&demo.csv("0.1.0"));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_plan_with_a_lookup_runs_and_an_object_with_unusual_yaml_is_uninstalled() {
    let (namespace, demo) = setting("named-lookup");
    let role = format!("clusterrole/{}", demo.name);
    let in_doubt = format!(
        "apiVersion: {RBAC}\nkind: ClusterRole\nmetadata:\n  name: {}\n  labels:\n    a: !local b\n",
        demo.name
    );
    demo.bundle.write("manifests/role.yaml", in_doubt);
    namespace.install_plan("mine");
    let image = "registry.invalid/bundle:v1";
    let lookup = json!({"path": image, "identifier": "", "replaces": "", "catalogSourceRef": {}});
    let status = json!({"phase": "Planning", "catalogSources": [], "bundleLookups": [lookup]});
    let patch = ["patch", "installplan/mine", "--subresource=status", "--type=merge", "-p"];
    namespace.kubectl(patch).arg(json!({"status": status}).to_string()).run().exits(0);

    unpack(&namespace, &demo, "mine", &["--source-image", image]);
    install(&namespace, "mine", &[]).run().exits(0).prints("is running");
    assert_eq!(namespace.get("installplan/mine")["status"].get("bundleLookups"), None);

    namespace.delete("installplan/mine");
    demo.uninstall(&namespace, &[]).exits(0).prints(&format!("{role} deleted"));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn the_users_plan_outlasts_more_plans_of_ours_than_olm_keeps() {
    let ((namespace, demo), others) = (setting("named-many"), [(); 6].map(|()| Demo::new()));
    namespace.install_plan("a-plan");
    unpack(&namespace, &demo, "a-plan", &["--configmap=bundle"]);
    install(&namespace, "a-plan", &["--no-wait"]).run().exits(0);
    let paths = others.iter().map(|other| other.bundle.path());
    namespace.unpacker(["install"]).args(paths).run().exits(0);

    assert_eq!(namespace.list("installplans", "").len(), 5);
    namespace.get("installplan/a-plan");
    namespace.get("configmap/bundle");
}
