//! What `unpack` writes to a real API server, and when it writes nothing.

mod admission;
mod refusals;
mod split;

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;
use crate::support::{Ran, Run, fixture};

const DEMO: &str = "tests/fixtures/demo";
const BUNDLE: &str = "configmap/bundle";

/// Unpacks into the ConfigMap `bundle`.
fn unpack(namespace: &Namespace, source: impl AsRef<Path>, flags: &[&str]) -> Ran {
    namespace.unpacker(["unpack", "--configmap", "bundle"]).arg(source.as_ref()).args(flags).run()
}

/// The ConfigMaps of a namespace, less the one that Kubernetes puts in each.
fn configmaps(namespace: &Namespace) -> Vec<Value> {
    let mut all = namespace.list("configmaps", "");
    all.retain(|configmap| configmap["metadata"]["name"] != "kube-root-ca.crt");
    all
}

fn owners(configmap: &Value) -> Vec<&str> {
    let references = configmap["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    references.map(|owner| owner["name"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs a cluster"]
fn the_configmap_is_in_olms_form_and_the_plan_owns_it() {
    let namespace = Namespace::new("unpack");
    let plan = namespace.install_plan("plan");
    let image = push_bundle(&fixture("demo"), &namespace.name);
    let ran = namespace.unpacker(["unpack", &image, "--install-plan", "plan"]).run().exits(0);

    let configmap = namespace.get(ran.stdout.strip_suffix(" created\n").unwrap());
    assert_stores(&configmap, &fixture("demo"));
    let metadata = &configmap["metadata"];
    let owner = json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "InstallPlan",
        "name": "plan",
        "uid": plan["metadata"]["uid"],
        "controller": false,
        "blockOwnerDeletion": false,
    });
    assert_eq!(metadata["ownerReferences"], json!([owner]));
    assert_eq!(metadata["labels"]["olm.managed"], "true");
    let annotations = metadata["annotations"].as_object().unwrap();
    assert_eq!(annotations["olm.sourceImage"], image);
    assert_eq!(annotations["olm.contentEncoding"], "gzip+base64");
    assert_eq!(annotations["operators.operatorframework.io.bundle.package.v1"], "demo");
    let digest = crane(["digest", &image]).run().exits(0).stdout;
    assert!(annotations.values().any(|value| value == digest.trim()), "{annotations:#?}");
}

#[test]
#[ignore = "needs a cluster"]
fn names_follow_from_the_plan_and_the_source_at_any_length() {
    let namespace = Namespace::new("names");
    let plans = ["a", "b"].map(|last| format!("{}{last}", "long.plan-".repeat(25)));
    let images = ["a", "b"].map(|last| format!("{}/{}{last}", namespace.name, "long_".repeat(30)));
    let images = images.map(|name| push_bundle(&fixture("demo"), &name));
    for plan in &plans {
        namespace.install_plan(plan);
        for outcome in ["created", "unchanged"] {
            let mut command = namespace.unpacker(["unpack", "--install-plan", plan]);
            let ran = command.args(&images).run().exits(0);
            assert_eq!(ran.stdout.matches(outcome).count(), 2, "{ran:?}");
        }
    }
    assert_eq!(configmaps(&namespace).len(), 4);
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_or_terminating_plan_leaves_nothing_behind() {
    let namespace = Namespace::new("no-plan");
    let flags = ["--install-plan", "plan"];
    unpack(&namespace, DEMO, &flags).exits(6).says("plan").says("does not exist");

    namespace.install_plan("plan");
    let hold = |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}}).to_string();
        namespace
            .kubectl(["patch", "installplan/plan", "--type=merge", "-p", &patch])
            .run()
            .exits(0)
    };
    hold(json!(["example.com/hold"]));
    namespace.kubectl(["delete", "installplan/plan", "--wait=false"]).run().exits(0);
    unpack(&namespace, DEMO, &flags).exits(6).says("being deleted");
    hold(json!([]));
    assert!(configmaps(&namespace).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn a_late_run_leaves_the_bundle_of_its_plans_namesake() {
    let (namespace, late) = (Namespace::new("late"), demo_with_crds(1, 100, 0));
    let uid = namespace.install_plan("plan")["metadata"]["uid"].take();
    namespace.delete("installplan/plan");
    namespace.install_plan("plan");
    unpack(&namespace, DEMO, &["--install-plan=plan"]).exits(0);
    let before = namespace.get(BUNDLE);

    let flags = ["--install-plan=plan", "--install-plan-uid", uid.as_str().unwrap(), "--force"];
    unpack(&namespace, late.path(), &flags).exits(6).says("does not have the UID");
    assert_eq!(namespace.get(BUNDLE), before);
}

#[test]
#[ignore = "needs a cluster"]
fn a_moved_tag_replaces_the_content_and_the_same_content_is_not_written() {
    let namespace = Namespace::new("moved");
    let (old, new) = (demo_with_crds(2, 100, 1), demo_with_crds(1, 100, 2));
    let image = push_bundle(old.path(), &namespace.name);
    unpack(&namespace, &image, &[]).exits(0).prints("configmap/bundle created");
    assert_eq!(owners(&namespace.get(BUNDLE)), [""; 0]);

    // The API server hides a write that changes nothing, so the requests are the evidence.
    let again = unpack(&namespace, &image, &["-v"]).exits(0).prints("configmap/bundle unchanged");
    assert!(
        again.stderr.contains("/configmaps/bundle 200") && !again.stderr.lines().any(is_a_write),
        "{again:?}"
    );

    push_bundle(new.path(), &namespace.name);
    unpack(&namespace, &image, &[]).exits(0).prints("configmap/bundle configured");
    assert_stores(&namespace.get(BUNDLE), new.path());
}

#[test]
#[ignore = "needs a cluster"]
fn an_update_keeps_all_that_others_put_into_the_metadata() {
    let namespace = Namespace::new("metadata");
    let kept = |configmap: &Value| {
        let fields = ["generateName", "uid", "creationTimestamp", "ownerReferences", "finalizers"];
        let [label, annotation] =
            ["labels", "annotations"].map(|field| &configmap["metadata"][field]["a"]);
        json!([fields.map(|field| &configmap["metadata"][field]), label, annotation])
    };
    let configmap =
        |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    namespace.apply(&configmap(json!({"name": "owner"})));
    let owner = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "owner",
        "uid": namespace.get("configmap/owner")["metadata"]["uid"],
        "controller": true,
    });
    namespace.apply(&configmap(json!({
        "name": "bundle",
        "generateName": "b-",
        "labels": {"a": ""},
        "annotations": {"a": "é\n"},
        "ownerReferences": [owner],
        "finalizers": ["orphan"],
    })));
    let before = kept(&namespace.get(BUNDLE));
    unpack(&namespace, DEMO, &[]).exits(0).prints("configured");
    assert_eq!(kept(&namespace.get(BUNDLE)), before);

    namespace.kubectl(["patch", BUNDLE, "-p", r#"{"immutable": true}"#]).run().exits(0);
    namespace.kubectl(["label", BUNDLE, "olm.managed-"]).run().exits(0);
    unpack(&namespace, DEMO, &[]).exits(0).prints("configured");
    assert_eq!(namespace.get(BUNDLE)["immutable"], true);
    let managers = ["get", BUNDLE, "-o", "jsonpath={.metadata.managedFields[*].manager}"];
    namespace.kubectl(managers).run().exits(0).prints("kubectl-patch").prints("bundle-unpacker");
}

#[test]
#[ignore = "needs a cluster"]
fn content_that_was_changed_by_hand_is_put_back() {
    let namespace = Namespace::new("edited");
    unpack(&namespace, DEMO, &["--encoding", "plain"]).exits(0);
    let patch = json!({"data": {"settings.configmap.yaml": "edited"}}).to_string();
    namespace.kubectl(["patch", BUNDLE, "-p", &patch]).run().exits(0);
    unpack(&namespace, DEMO, &["--encoding", "plain"]).exits(0).prints("configured");
    assert_stores(&namespace.get(BUNDLE), &fixture("demo"));
}

#[test]
#[ignore = "needs a cluster"]
fn another_encoding_leaves_nothing_of_the_last() {
    let namespace = Namespace::new("encodings");
    for (encoding, unused) in [("gzip", "data"), ("plain", "binaryData"), ("gzip", "data")] {
        unpack(&namespace, DEMO, &["--encoding", encoding]).exits(0);
        let configmap = namespace.get(BUNDLE);
        assert_stores(&configmap, &fixture("demo"));
        assert_eq!(configmap.get(unused), None);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_empty_configmap_is_filled_and_keeps_what_others_put_on_it() {
    let namespace = Namespace::new("fill");
    let uid = namespace.install_plan("first")["metadata"]["uid"].take();
    namespace.install_plan("second");
    let api_version = "operators.coreos.com/v1alpha1";
    namespace.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
        "name": "bundle",
        "labels": {"team": "blue"},
        "annotations": {"example.com/note": "keep"},
        "ownerReferences": [{"apiVersion": api_version, "kind": "InstallPlan", "name": "first", "uid": uid}],
    }}));

    for outcome in ["configured", "unchanged"] {
        unpack(&namespace, DEMO, &["--install-plan", "second"]).exits(0).prints(outcome);
    }
    let configmap = namespace.get(BUNDLE);
    assert_stores(&configmap, &fixture("demo"));
    assert_eq!(owners(&configmap), ["first", "second"]);
    assert_eq!(configmap["metadata"]["labels"]["team"], "blue");
    assert_eq!(configmap["metadata"]["annotations"]["example.com/note"], "keep");
}

#[test]
#[ignore = "needs a cluster"]
fn content_that_is_no_bundle_is_replaced_only_by_force() {
    let namespace = Namespace::new("force");
    namespace.kubectl(["create", "configmap", "bundle", "--from-literal=a=b"]).run().exits(0);
    let before = namespace.get(BUNDLE);
    unpack(&namespace, DEMO, &[]).exits(6).says("--force");
    assert_eq!(namespace.get(BUNDLE), before);

    unpack(&namespace, DEMO, &["--force"]).exits(0).prints("configured");
    let after = namespace.get(BUNDLE);
    assert_stores(&after, &fixture("demo"));
    assert_eq!(after.get("data"), None);
}

#[test]
#[ignore = "needs a cluster"]
fn a_dry_run_and_a_bad_bundle_write_nothing() {
    let (namespace, bundle) = (Namespace::new("dry"), demo_with_crds(1, 100, 0));
    unpack(&namespace, bundle.path(), &["--dry-run"]).exits(0).prints("dry run");
    unpack(&namespace, bundle.path(), &["--max-size", "1000"]).exits(4);
    bundle.write("manifests/broken.yaml", "a: [");
    unpack(&namespace, bundle.path(), &[]).exits(3);
    assert!(configmaps(&namespace).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn the_size_limit_is_the_api_servers_to_the_byte() {
    let (namespace, bundle) = (Namespace::new("limit"), demo_with_crds(0, 0, 0));
    let spare = (1 << 20) - manifests_of(bundle.path()).values().map(Vec::len).sum::<usize>();
    let settings = bundle.read("manifests/settings.configmap.yaml");
    let pad = |bytes| {
        bundle.write("manifests/settings.configmap.yaml", settings.clone() + &"#".repeat(bytes))
    };

    unpack(&namespace, pad(spare).path(), &["--encoding", "plain"]).exits(0).says("warning");
    unpack(&namespace, pad(spare + 1).path(), &["--encoding", "plain"]).exits(4);
    let one_more = json!({"data": {"more": "x"}}).to_string();
    namespace.kubectl(["patch", BUNDLE, "-p", &one_more]).run().exits(1).says("1048576");
}

#[test]
#[ignore = "needs a cluster"]
fn the_environment_can_give_all_that_a_job_needs() {
    let namespace = Namespace::new("variables");
    namespace.install_plan("plan");
    let log = tempfile::NamedTempFile::new().unwrap();
    unpacker(["unpack"])
        .env("BUNDLE_UNPACKER_SOURCE", push_bundle(&fixture("demo"), &namespace.name))
        .env("BUNDLE_UNPACKER_NAMESPACE", &namespace.name)
        .env("BUNDLE_UNPACKER_INSTALL_PLAN", "plan")
        .env("BUNDLE_UNPACKER_CONFIGMAP", "bundle")
        .env("BUNDLE_UNPACKER_TERMINATION_LOG", log.path())
        .run()
        .exits(0);
    assert_eq!(owners(&namespace.get(BUNDLE)), ["plan"]);
    assert!(std::fs::read_to_string(log).unwrap().contains("configmap/bundle created"));
}

#[test]
#[ignore = "needs a cluster"]
fn the_printed_configmap_is_the_one_that_would_be_written() {
    let namespace = Namespace::new("printed");
    let printed = namespace.unpacker(["unpack", DEMO]).run().exits(0).stdout;
    assert!(configmaps(&namespace).is_empty());
    let name = namespace.apply(&printed)["metadata"]["name"].take();
    let write = ["unpack", DEMO, "--configmap", name.as_str().unwrap()];
    namespace.unpacker(write).run().exits(0).prints("unchanged");
}
