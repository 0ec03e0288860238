//! Whatever is installed over it, a healthy operator keeps its pod until a new one runs.

use std::process::Stdio;

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::install::{assert_only_the_crd_is_left, deployment, setting};
use crate::harness::{Namespace, eventually, kubectl, registry};
use crate::install::demo::{Demo, IMAGE, pull_secret};
use crate::support::{Run, Scratch};

/// The UID of the demo's one pod that is ready.
#[track_caller]
pub fn ready_pod(namespace: &Namespace, demo: &Demo) -> Value {
    let mut pods = namespace.list("pods", &format!("app={}", demo.name));
    pods.retain(|pod| {
        pod["status"]["containerStatuses"][0]["ready"] == true
            && pod["metadata"]["deletionTimestamp"].is_null()
    });
    <[Value; 1]>::try_from(pods).unwrap()[0]["metadata"]["uid"].take()
}

/// As version 0.1.0 of the operator would.
pub fn say_upgradeable(namespace: &Namespace, demo: &Demo, status: &str) {
    let condition = json!({"type": "Upgradeable", "status": status, "reason": "Busy", "message": "migrating", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let patch = json!({"spec": {"conditions": [condition]}}).to_string();
    let object = format!("operatorcondition/{}.v0.1.0", demo.name);
    namespace.kubectl(["patch", &object, "--type=merge", "-p", &patch]).run().exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn neither_other_bytes_nor_a_broken_rebuild_touch_it() {
    let (namespace, demo) = setting("rebuild");
    pull_secret(&namespace, "login");
    let install =
        || demo.install(&namespace, &["--install-mode=OwnNamespace", "--pull-secret=login"]).run();
    demo.replace_everywhere("displayName: Demo", "displayName: !!binary RGVtbw==");
    install().exits(0);
    assert_eq!(namespace.get(&demo.csv("0.1.0"))["spec"]["displayName"], "Demo");
    assert!(deployment(&namespace, &demo).to_string().contains(r#"[{"name":"login"}]"#));
    let pod = ready_pod(&namespace, &demo);

    demo.replace_everywhere("\n", " # a comment\r\n");
    install().exits(0).prints("v0.1.0 unchanged");
    demo.replace_everywhere("matchLabels: {app:", "matchLabels: {apq:");
    demo.replace_everywhere("- serviceAccountName: ", "- serviceAccountName: x");
    install().exits(3).says("invalid-deployment");
    let mut unchecked =
        demo.install(&namespace, &["--pull-secret=login", "--allow=invalid-deployment"]);
    unchecked
        .run()
        .exits(6)
        .says("does not match template")
        .says("no longer brings serviceaccount/");
    assert_eq!(ready_pod(&namespace, &demo), pod);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn it_outlasts_every_upgrade_while_it_says_that_it_is_not_upgradeable() {
    let (namespace, demo) = setting("held");
    demo.install_own(&namespace).exits(0);
    let pod = ready_pod(&namespace, &demo);
    say_upgradeable(&namespace, &demo, "False");
    demo.replace_everywhere("hello", "goodbye").install_own(&namespace).exits(6).says("migrating");
    for [old, new] in [["0.1.0", "0.2.0"], ["0.2.0", "0.2.1"]] {
        let ran = demo.replace_everywhere(old, new).install(&namespace, &["--timeout=30s"]).run();
        ran.exits(7).says("holds back upgrades").says("v0.1.0, still runs");
        assert_eq!(ready_pod(&namespace, &demo), pod);
    }
    say_upgradeable(&namespace, &demo, "True");
    demo.install_own(&namespace).exits(0).prints("v0.2.1 is running");
    demo.uninstall(&namespace, &[]).exits(0);
    assert_only_the_crd_is_left(&namespace, &demo);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_failed_upgrade_stops_no_subscription_and_is_undone_without_a_restart() {
    let ((namespace, demo), subscribed) = (setting("undone"), Demo::new());
    demo.install_own(&namespace).exits(0);
    let (pod, missing) = (ready_pod(&namespace, &demo), format!("{}/missing:v1", registry()));
    demo.replace_everywhere("0.1.0", "0.2.0").replace_everywhere(IMAGE, &missing);
    demo.install_own(&namespace).exits(7).says("v0.1.0, still runs");
    let _catalog = Catalog::of(&namespace, &subscribed);
    namespace.unpacker(["verify", &subscribed.name]).run().exits(0);

    demo.replace_everywhere("0.2.0", "0.1.0").replace_everywhere(&missing, IMAGE);
    demo.install_own(&namespace).exits(0).prints("v0.1.0 is running");
    assert_eq!(ready_pod(&namespace, &demo), pod);
    namespace.get(&format!("configmap/{}-settings", demo.name));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_plan_that_is_deleted_during_a_retry_is_no_success() {
    let (namespace, demo) = setting("deleted");
    demo.install_own(&namespace).exits(0);
    // It refuses what OLM writes, and not a dry run.
    let rule = json!({"apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["customresourcedefinitions"], "resourceNames": [demo.crd()]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "request.dryRun"}]});
    let binding = json!({"policyName": demo.name, "validationActions": ["Deny"]});
    for (kind, spec) in
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        let (api, metadata) = ("admissionregistration.k8s.io/v1", json!({"name": demo.name}));
        namespace
            .apply(&json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}));
    }
    let touch = ["annotate", "--overwrite", "crd", &demo.crd()];
    eventually("the policy", || {
        kubectl(touch).arg(format!("a={}", fastrand::u32(..))).run().code.filter(|code| *code != 0)
    });

    let mut install = demo.replace_everywhere("0.1.0", "0.2.0").install(&namespace, &[]);
    let install = install.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("a retry", || {
        namespace.list("installplans", "").pop()?["status"].get("message").cloned()
    });
    namespace.kubectl(["delete", "installplans", "--all"]).run().exits(0);
    let end = install.wait_with_output().unwrap();
    kubectl(["delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", &demo.name])
        .run()
        .exits(0);
    let said = String::from_utf8_lossy(&end.stderr);
    assert!(
        end.status.code() == Some(7)
            && said.contains("was deleted before")
            && said.contains("still runs"),
        "{said}"
    );
    namespace.unpacker(["verify", &demo.name]).run().exits(0).prints("v0.1.0 is running");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_crd_may_move_out_of_the_first_part_and_a_downgrade_keeps_the_group() {
    let (namespace, demo) = setting("moved");
    demo.install_own(&namespace).exits(0);
    let uid = deployment(&namespace, &demo)["metadata"]["uid"].take();
    let limit = format!("--max-size={}", demo.bundle.read(Scratch::DEMO_CSV).len() + 200);
    let mut upgrade = demo
        .replace_everywhere("0.1.0", "0.2.0")
        .install(&namespace, &["--encoding=plain", &limit]);
    upgrade.run().exits(0).prints("-part-2 created").prints("v0.2.0 is running");

    let mut back =
        demo.replace_everywhere("0.2.0", "0.1.0").install(&namespace, &["--allow-downgrade"]);
    back.run()
        .exits(0)
        .prints(&format!("v0.1.0 is running in {0} and watches {0}", namespace.name));
    assert_eq!(deployment(&namespace, &demo)["metadata"]["uid"], uid);
    demo.uninstall(&namespace, &[]).exits(0);
    assert_only_the_crd_is_left(&namespace, &demo);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_upgrade_that_another_has_raced_is_finished_by_running_it_again() {
    let (namespace, demo) = setting("raced");
    demo.install_own(&namespace).exits(0);
    let (pod, missing) = (ready_pod(&namespace, &demo), format!("{}/missing:v1", registry()));
    demo.replace_everywhere("0.1.0", "0.3.0").replace_everywhere(IMAGE, &missing);
    demo.install(&namespace, &["--no-wait"]).run().exits(0);
    // As a second install would have left it, which looked before the first one wrote.
    let mut rival = eventually("the new CSV", || namespace.find(&demo.csv("0.3.0")));
    let annotations = rival["metadata"]["annotations"].take();
    rival["metadata"] =
        json!({"name": format!("{}.v0.2.0", demo.name), "annotations": annotations});
    rival["spec"]["version"] = "0.2.0".into();
    namespace.apply(&rival);
    let verify = || namespace.unpacker(["verify", &demo.name]).run();
    verify().exits(7).says("was installed beside it");

    demo.install_own(&namespace).exits(7).prints("v0.2.0 deleted").says("cannot pull");
    assert_eq!(ready_pod(&namespace, &demo), pod);
    demo.replace_everywhere(&missing, IMAGE).install_own(&namespace).exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_operator_is_not_replaced_by_a_user_who_cannot_see_whether_it_is_upgradeable() {
    let (namespace, demo) = setting("unseen");
    namespace.apply(&demo.bundle.read(Scratch::DEMO_CSV));
    let olms = ["clusterserviceversions", "installplans", "operatorgroups", "subscriptions"];
    let rules = json!([
        {"apiGroups": ["", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]},
        {"apiGroups": ["operators.coreos.com"], "resources": olms, "verbs": ["get", "list"]},
    ]);
    let (api, name) = ("rbac.authorization.k8s.io/v1", &demo.name);
    let role = json!({"apiVersion": api, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    namespace.apply(&role);
    let account = format!("--serviceaccount={}:default", namespace.name);
    let bind = ["create", "clusterrolebinding", name, "--clusterrole", name, &account];
    namespace.kubectl(bind).run().exits(0);
    let kubeconfig = namespace.kubeconfig_of("default");
    let ran = demo.install(&namespace, &["--dry-run"]).env("KUBECONFIG", kubeconfig.path()).run();
    namespace.kubectl(["delete", "clusterrole,clusterrolebinding", name]).run().exits(0);
    ran.exits(6).says("operatorconditions");
}
