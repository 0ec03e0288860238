//! What `verify` makes of states that OLM leaves. `with_olm::` produces them for real.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CSV, foreign_csv, renamed};
use crate::support::{Ran, Run, Scratch};

fn verify(cluster: &ApiServer, words: &str) -> Ran {
    cluster.unpacker(&format!("verify --timeout=2s {words}")).run()
}

/// `subscription/to-PACKAGE`, with a condition that holds and perhaps an operator that runs.
fn subscribe(cluster: &ApiServer, package: &str, condition: &str, runs: bool) {
    let csv = format!("{package}.v1");
    let mut status = json!({"conditions": [{"type": condition, "status": "True", "message": "BackoffLimitExceeded"}]});
    if runs {
        cluster.put(&format!("ns/clusterserviceversions/{csv}"), foreign_csv(package, "1.0.0"));
        (status["state"], status["installedCSV"]) = ("AtLatestKnown".into(), csv.into());
    }
    let spec = json!({"name": package, "sourceNamespace": "olm"});
    cluster.put(&format!("ns/subscriptions/to-{package}"), json!({"spec": spec, "status": status}));
}

fn unpack_pod(cluster: &ApiServer, image: &str, status: Value) {
    let spec = json!({"initContainers": [{"name": "pull", "image": image}]});
    cluster.put(
        "olm/pods/abc",
        json!({"metadata": {"labels": {"job-name": "a"}}, "spec": spec, "status": status}),
    );
}

fn refused(package: &str) -> Value {
    let message =
        format!("not a valid bundle\nhelp: fix it\npackage: {package}\nmanifests/a.yaml:3: bad");
    let state = json!({"terminated": {"exitCode": 3, "message": message}});
    json!({"phase": "Failed", "containerStatuses": [{"name": "extract", "state": state}]})
}

#[test]
fn a_bundle_that_cannot_be_unpacked_or_pulled_is_followed_to_its_pod() {
    let cluster = ApiServer::start();
    subscribe(&cluster, "demo", "BundleUnpackFailed", false);
    unpack_pod(&cluster, "r.example.com/b:1", refused("demo"));
    let ran = verify(&cluster, "to-demo")
        .exits(7)
        .says("pod/abc is Failed: it unpacks r.example.com/b:1 in olm");
    assert!(
        !ran.says("not a valid bundle; manifests/a.yaml:3: bad")
            .says("help: fix it")
            .stderr
            .contains("Backoff")
    );

    subscribe(&cluster, "demo", "BundleUnpacking", false);
    let state = json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}});
    let container = json!({"name": "pull", "image": "r.example.com/b:1", "state": state});
    unpack_pod(
        &cluster,
        "r.example.com/b:1",
        json!({"phase": "Pending", "initContainerStatuses": [container]}),
    );
    verify(&cluster, "demo").exits(7).says("cannot pull r.example.com/b:1: not found");

    let pull = |image| json!({"initContainers": [{"name": "pull", "image": image}]});
    let (job, done) = (json!({"labels": {"job-name": "c"}}), json!({"phase": "Succeeded"}));
    let another = json!({"metadata": job, "spec": pull("r.example.com/c:1"), "status": done});
    cluster.put("olm/pods/another", another);
    verify(&cluster, "demo").exits(7).says("cannot pull r.example.com/b:1");

    let spec = pull("r.example.com/b:2");
    let metadata =
        json!({"labels": {"job-name": "b"}, "creationTimestamp": "2026-01-01T00:00:00Z"});
    cluster.put("olm/pods/corrected", json!({"metadata": metadata, "spec": spec}));
    assert!(!verify(&cluster, "demo").exits(7).stderr.contains("cannot pull"));
}

#[test]
fn a_failed_unpack_is_the_failure_only_of_its_own_package() {
    let cluster = ApiServer::start();
    subscribe(&cluster, "demo", "BundleUnpackFailed", true);
    subscribe(&cluster, "other", "BundleUnpackFailed", true);
    unpack_pod(&cluster, "r.example.com/b:2", refused("other"));
    verify(&cluster, "demo").exits(0).says("cannot unpack a bundle of subscription/to-other");
    verify(&cluster, "other").exits(7).says("the previous version, other.v1, still runs");

    // Once the pod is gone, a Subscription that has nothing yet is the likelier one.
    cluster.remove("olm/pods/abc");
    subscribe(&cluster, "other", "BundleUnpackFailed", false);
    verify(&cluster, "demo").exits(0).says("subscription/to-other");
}

#[test]
fn a_manifest_that_0_2_0_skipped_is_a_warning() {
    let cluster = ApiServer::start();
    let annotations = json!({"bundle-unpacker/skipped": "manifests/broken.yaml:1:7: unclosed"});
    cluster.put("ns/configmaps/bundle", json!({"metadata": {"annotations": annotations}}));
    subscribe(&cluster, "demo", "None", true);
    let manifest = json!({"kind": "ConfigMap", "name": "bundle", "namespace": "ns"}).to_string();
    let step = json!({"resource": {"kind": "ClusterServiceVersion", "name": "demo.v1", "manifest": manifest}});
    cluster.put("ns/installplans/a", json!({"status": {"phase": "Complete", "plan": [step]}}));
    let report = verify(&cluster, "demo -o json")
        .exits(0)
        .says("OLM skipped: manifests/broken.yaml:1")
        .json();
    assert_eq!(report["warnings"].as_array().unwrap().len(), 1);
}

#[test]
fn with_no_name_every_operator_is_listed() {
    let cluster = ApiServer::start();
    assert_eq!(verify(&cluster, "").exits(0).says("there are no operators").stdout, "");
    cluster.have_installed(&Scratch::demo(), "ns");
    let table = "NAME   CSV           STATUS    CAUSE\ndemo   demo.v0.1.0   Running\n";
    assert_eq!(verify(&cluster, "").exits(0).stdout, table);

    cluster.install(&renamed("other"), "-n far --create-namespace").exits(0);
    verify(&cluster, "-A")
        .exits(7)
        .prints("far         other   <none>        NotRunning   OLM has not");
    let list = verify(&cluster, "-A -o json").exits(7).says("not running: 1 of 2 operators").json();
    assert_eq!([&list["operators"][0]["running"], &list["operators"][1]["running"]], [false, true]);
    verify(&cluster, "-n absent").exits(6).says("does not exist");
}

#[test]
fn a_csv_that_olm_will_never_run_is_refused_by_install_and_explained_by_verify() {
    let hook =
        |name: &str, deployment: &str| json!({"generateName": name, "deploymentName": deployment});
    let hooks = |all: Value| json!({"spec": {"webhookdefinitions": all}});
    let mut converter = hook("a", "demo");
    converter["type"] = "ConversionWebhook".into();
    for (change, words) in [
        (hooks(json!([hook("a", "demo"), hook("a", "demo")])), "two webhooks named a"),
        (hooks(json!([hook("a", "absent")])), "the Deployment absent, which it does not have"),
        (hooks(json!([converter])), "AllNamespaces must be its only install mode"),
        (
            json!({"metadata": {"annotations": {"olm.operatorNamespace": "far"}}}),
            "takes it for a copy",
        ),
    ] {
        let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
        cluster.have_installed(&bundle, "ns");
        cluster.patch(CSV, change);
        bundle.write(Scratch::DEMO_CSV, cluster.get(CSV).to_string());
        cluster.install(&bundle, "").exits(3).says(words);
        cluster
            .install(&bundle, "--allow=invalid-webhook,marked-as-copy,invalid-object")
            .exits(6)
            .says(words);
        cluster.patch(CSV, json!({"status": {"phase": "Pending"}}));
        verify(&cluster, "").exits(7).prints(words);
    }
}

#[test]
fn quiet_leaves_only_the_result() {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    verify(&cluster, "demo").exits(0).says("is Succeeded");
    assert_eq!(verify(&cluster, "demo -q").exits(0).prints("is running").stderr, "");
}

#[test]
fn a_recorded_operator_that_is_gone_is_a_failure_until_it_is_uninstalled() {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.remove(CSV);
    for plan in cluster.keys("ns/installplans/") {
        cluster.remove(&plan);
    }
    for words in ["", "-A"] {
        verify(&cluster, words)
            .exits(7)
            .prints("demo   <none>   NotRunning   configmap/installed-");
    }
    for name in ["demo", "demo.v0.1.0"] {
        let words = format!("{name} -o json");
        let report = verify(&cluster, &words).exits(7).says("records it as installed").json();
        assert_eq!([&report["package"], &report["reason"]], ["demo", "OperatorNotFound"]);
    }
    cluster.unpacker("uninstall demo").run().exits(0);
    verify(&cluster, "").exits(0).says("there are no operators");
}
