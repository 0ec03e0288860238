//! What `install`, `verify` and `uninstall` do with OLM's CRDs alone, and no OLM running.

mod data_loss;
pub mod demo;
mod dry_run;
mod refusals;

use std::process::Stdio;

use serde_json::{Value, json};

use self::demo::{Demo, cut_off, operator_group, pull_secret};
use crate::harness::{Namespace, eventually, stored_files, unique};
use crate::support::{Run, Scratch};

const NO_WAIT: &[&str] = &["--no-wait"];

/// All that we have put in the namespace.
fn ours(namespace: &Namespace) -> Vec<Value> {
    let mut all = namespace.list("installplans,operatorgroups,configmaps,secrets", "");
    all.retain(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    all
}

#[track_caller]
fn only(namespace: &Namespace, kind: &str) -> Value {
    let [object] = <[Value; 1]>::try_from(namespace.list(kind, "")).unwrap();
    object
}

/// Stands in for OLM.
fn patch_status(namespace: &Namespace, object: &str, status: Value) {
    let mut patch = namespace.kubectl(["patch", object, "--subresource=status", "--type=merge"]);
    patch.arg("-p").arg(json!({"status": status}).to_string()).run().exits(0);
}

/// Asserts that each step's ConfigMap is the plan's and holds a CSV of the name that it resolves.
/// Gives the ConfigMaps' names.
#[track_caller]
fn assert_plan_is_ready(namespace: &Namespace) -> Vec<String> {
    let plan = only(namespace, "installplans");
    assert_eq!(plan["status"]["phase"], "Installing");
    let mut names = Vec::new();
    for step in plan["status"]["plan"].as_array().unwrap() {
        let resource = &step["resource"];
        let reference: Value =
            serde_json::from_str(resource["manifest"].as_str().unwrap()).unwrap();
        let name = reference["name"].as_str().unwrap().to_owned();
        let configmap = namespace.get(&format!("configmap/{name}"));
        assert_eq!(configmap["metadata"]["ownerReferences"][0]["uid"], plan["metadata"]["uid"]);
        let files = stored_files(&configmap);
        let holds = |kind: &str, name: &Value| {
            let mut texts = files.values().map(|file| String::from_utf8_lossy(file));
            texts.any(|text| text.contains(kind) && text.contains(name.as_str().unwrap()))
        };
        assert!(holds("ClusterServiceVersion", &step["resolving"]), "{step}");
        if resource["kind"] == "CustomResourceDefinition" {
            assert!(holds("CustomResourceDefinition", &resource["name"]), "{step}");
        }
        names.extend((!names.contains(&name)).then_some(name));
    }
    names
}

#[test]
#[ignore = "needs a cluster"]
fn the_plan_points_at_its_configmap_and_the_same_bundle_changes_nothing() {
    let (namespace, demo) = (Namespace::new("plan"), Demo::new());
    demo.install(&namespace, NO_WAIT)
        .run()
        .exits(0)
        .prints("operatorgroup/bundle-unpacker created");
    assert_eq!(assert_plan_is_ready(&namespace).len(), 1);
    assert_eq!(only(&namespace, "operatorgroups")["spec"].get("targetNamespaces"), None);

    let before = ours(&namespace);
    demo.install(&namespace, NO_WAIT).run().exits(0).prints("unchanged");
    assert_eq!(ours(&namespace), before);
}

#[test]
#[ignore = "needs a cluster"]
fn a_bundle_too_large_for_one_configmap_is_split() {
    let (namespace, demo) = (Namespace::new("split"), Demo::new());
    let crd = demo.bundle.read("manifests/greetings.crd.yaml");
    for kind in ["First", "Second", "Third"] {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(600_000).collect();
        let schema = format!("openAPIV3Schema:\n          description: x{noise}");
        let crd = crd.replace("greeting", &kind.to_lowercase()).replace("Greeting", kind);
        let crd = crd.replace("openAPIV3Schema:", &schema);
        demo.bundle.write(&format!("manifests/{kind}.yaml"), crd);
    }
    demo.install(&namespace, NO_WAIT).run().exits(0);
    assert_eq!(assert_plan_is_ready(&namespace).len(), 3);
    assert!(only(&namespace, "installplans").to_string().len() < 20_000);

    demo.uninstall(&namespace, &[]).exits(0);
    assert_eq!(ours(&namespace), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_failed_plan_and_a_changed_bundle_each_get_a_new_plan() {
    let (namespace, demo) = (Namespace::new("again"), Demo::new());
    let install = || {
        demo.install(&namespace, NO_WAIT).run().exits(0);
        assert_plan_is_ready(&namespace);
        only(&namespace, "installplans")["metadata"].take()
    };
    let first = install();

    let plan = first["name"].as_str().unwrap();
    patch_status(&namespace, &format!("installplan/{plan}"), json!({"phase": "Failed"}));
    assert_ne!(install()["uid"], first["uid"]);

    demo.replace_everywhere("hello", "goodbye");
    assert_ne!(install()["name"], first["name"]);
    assert_eq!(namespace.find(&format!("configmap/{plan}")), None);
}

#[test]
#[ignore = "needs a cluster"]
fn a_run_cut_off_after_any_write_finishes_when_repeated() {
    let (namespace, demo) = (Namespace::new("cut"), Demo::new());
    for writes in 1.. {
        cut_off(&mut demo.install(&namespace, NO_WAIT), writes);
        demo.uninstall(&namespace, &[]).exits(0);
        assert_eq!(ours(&namespace), [] as [Value; 0], "after {writes} writes");

        let was_cut = cut_off(&mut demo.install(&namespace, NO_WAIT), writes);
        demo.install(&namespace, NO_WAIT).run().exits(0);
        assert_plan_is_ready(&namespace);

        cut_off(&mut namespace.unpacker(["uninstall", &demo.name]), writes);
        demo.uninstall(&namespace, &[]).exits(0);
        assert_eq!(ours(&namespace), [] as [Value; 0], "after {writes} writes");
        if !was_cut {
            assert!(writes > 5, "only {writes} writes were seen");
            break;
        }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_dry_run_prints_the_objects_without_secrets_and_writes_nothing() {
    let (vault, demo) = (Namespace::new("vault"), Demo::new());
    pull_secret(&vault, "login");
    let namespace = Namespace { name: unique("dry") };
    let secret = format!("--pull-secret={}/login", vault.name);
    let flags = ["--create-namespace", &secret, "--dry-run", "-o"];
    let list = demo.install(&namespace, &flags).arg("json").run().exits(0).json();
    let items = list["items"].as_array().unwrap();
    assert_eq!(
        items.iter().map(|item| item["kind"].as_str().unwrap()).collect::<Vec<_>>(),
        ["Namespace", "OperatorGroup", "Secret", "ConfigMap", "InstallPlan", "ConfigMap"]
    );
    assert_eq!(items[2].get("data"), None);
    assert_eq!(items[4]["status"]["plan"].as_array().unwrap().len(), 8);
    demo.install(&namespace, &flags).arg("yaml").run().exits(0).prints("kind: InstallPlan");
    assert_eq!(vault.find(&format!("namespace/{}", namespace.name)), None);

    demo.install(&namespace, &["--create-namespace", "--no-wait"]).run().exits(0);
    let before = ours(&namespace);
    demo.uninstall(&namespace, &["--dry-run"]).exits(0).prints("bundle-unpacker deleted (dry run)");
    assert_eq!(ours(&namespace), before);
}

#[test]
#[ignore = "needs a cluster"]
fn uninstall_takes_our_group_with_the_last_operator_and_leaves_anothers() {
    let (namespace, first, second) = (Namespace::new("group"), Demo::new(), Demo::new());
    first.requiring(&second);
    first.install(&namespace, NO_WAIT).arg(second.bundle.path()).run().exits(0);
    first.uninstall(&namespace, &[]).exits(0);
    assert_eq!(namespace.list("operatorgroups,installplans", "").len(), 2);
    second.uninstall(&namespace, &[]).exits(0);
    assert_eq!(ours(&namespace), [] as [Value; 0]);
    second.uninstall(&namespace, &[]).exits(0).says("is not installed");

    operator_group(&namespace, "theirs", json!({}));
    second.install(&namespace, NO_WAIT).run().exits(0).says("not reconciled operatorgroup/theirs");
    second.uninstall(&namespace, &[]).exits(0);
    assert_eq!(only(&namespace, "operatorgroups")["metadata"]["name"], "theirs");
}

#[test]
#[ignore = "needs a cluster"]
fn uninstall_leaves_an_object_that_was_there_before() {
    let (namespace, demo) = (Namespace::new("before"), Demo::new());
    namespace.kubectl(["create", "serviceaccount", &demo.name]).run().exits(0);
    demo.install(&namespace, NO_WAIT).run().exits(0);
    demo.uninstall(&namespace, &[]).exits(0);
    namespace.get(&format!("serviceaccount/{}", demo.name));
}

#[test]
#[ignore = "needs a cluster"]
fn a_csv_that_olm_has_stopped_checking_is_marked_as_unchecked() {
    let (namespace, demo) = (Namespace::new("remind"), Demo::new());
    let mut install =
        demo.install(&namespace, &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the plan", || namespace.list("installplans", "").pop());
    namespace.apply(&demo.bundle.read(Scratch::DEMO_CSV));
    let status = json!({"phase": "Pending", "reason": "RequirementsNotMet"});
    patch_status(&namespace, &demo.csv("0.1.0"), status);
    eventually("the reminder", || {
        (namespace.get(&demo.csv("0.1.0"))["status"]["reason"] == "RequirementsUnknown")
            .then_some(())
    });
    install.kill().unwrap();
    install.wait().unwrap();
}

#[test]
#[ignore = "needs a cluster"]
fn verify_says_that_olm_does_nothing_or_that_nothing_is_installed() {
    let (namespace, demo) = (Namespace::new("idle"), Demo::new());
    let verify = || namespace.unpacker(["verify", &demo.name, "--timeout=10s", "-o", "json"]).run();
    verify().exits(7).says("no package or CSV of that name");
    demo.install(&namespace, NO_WAIT).run().exits(0);
    let report = verify().exits(7).says("check that OLM's olm-operator is running").json();
    assert_eq!(report["running"], false);
    assert_eq!(report["states"][0]["kind"], "InstallPlan");
}

#[test]
#[ignore = "needs a cluster"]
fn crds_that_cannot_be_deleted_are_explained() {
    let (namespace, demo) = (Namespace::new("held"), Demo::new());
    demo.uninstall(&namespace, &["--delete-crds"]).exits(0).says("no CRD is deleted");

    demo.install(&namespace, NO_WAIT).run().exits(0);
    namespace.apply(&demo.bundle.read("manifests/greetings.crd.yaml"));
    let established = ["wait", "--for=condition=Established", "--timeout=4m", "crd", &demo.crd()];
    eventually("the CRD", || namespace.kubectl(established).run().code.filter(|&code| code == 0));
    let hold = |finalizers: &[&str]| {
        namespace.apply(&json!({
            "apiVersion": format!("{}.example.com/v1", demo.name),
            "kind": "Greeting",
            "metadata": {"name": "held", "finalizers": finalizers},
        }));
    };
    hold(&["example.com/hold"]);
    let ran = demo.uninstall(&namespace, &["--delete-crds", "--timeout=15s"]);
    hold(&[]);
    ran.exits(75).says(&format!("kubectl get {} -A", demo.crd()));
}

#[test]
#[ignore = "needs a cluster"]
fn verify_names_a_missing_namespace() {
    let absent = Namespace { name: unique("absent") };
    absent.unpacker(["verify", "demo"]).run().exits(7).says("the namespace does not exist");
}
