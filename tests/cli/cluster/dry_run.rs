//! What `install` makes of the API server's answers to its dry runs, and of the cluster's OLM.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CRD, CRD_FILE, demo, foreign_csv};
use crate::support::Scratch;

fn status(code: u16, message: &str) -> Value {
    json!({"code": code, "message": message})
}

#[test]
fn every_rejection_is_told_and_not_even_the_namespace_is_made() {
    let cluster = ApiServer::start();
    cluster.reject("create default/deployments/", status(422, "Deployment is invalid: selector"));
    cluster.reject("create /customresourcedefinitions/", status(422, "CRD is invalid: type"));
    cluster.reject("create default/configmaps/", status(403, "a rule of the stand-in namespace"));
    let ran = cluster.install(&Scratch::demo(), "-n new --create-namespace").exits(6);
    ran.says("2 problems").says("invalid: selector").says(&format!("correct it in {CRD_FILE}"));
    cluster.assert_writes(&[]);
}

#[test]
fn a_rebuild_that_would_be_refused_leaves_the_operator_alone() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    cluster.have_installed(&bundle, "ns");
    bundle.replace(Scratch::DEMO_CSV, "{app: demo}", "{app: other}");
    // The Deployment goes before it is made again, so only its creation counts.
    cluster
        .reject("update ns/deployments/", status(422, "Deployment is invalid: field is immutable"));
    for changed in [&bundle, &demo("0.2.0")] {
        let refusal = cluster.install(changed, "--log-format=json").exits(6).says("--allow outage");
        assert_eq!(super::reason_of(&refusal), "OutageRefused");
        let allowed = cluster.install(changed, "--dry-run --allow=outage").exits(0);
        allowed.says("deployment/demo would be removed first");
    }
    cluster.reject("create ns/deployments/", status(422, "Deployment is invalid: selector"));
    cluster.install(&bundle, "--allow=outage").exits(6).says("refuses deployment/demo");
    cluster.assert_writes(&[]);
}

#[test]
fn what_a_dry_run_cannot_tell_is_a_warning() {
    let denied = status(403, "User \"a\" cannot create resource \"roles\"");
    let cases = [
        ("create ns/roles/", denied.clone(), 0),
        ("create ns/configmaps/demo-settings", status(500, "failed calling webhook"), 0),
        ("create ns/pods/", status(403, "admission webhook denied the request"), 0),
        ("create ns/pods/", status(403, "pod is forbidden: violates PodSecurity"), 6),
        ("create ns/installplans/", denied, 6),
    ];
    for (write, status, code) in cases {
        let cluster = ApiServer::start();
        cluster.reject(write, status);
        let ran = cluster.install(&Scratch::demo(), "--dry-run").exits(code);
        ran.says(if code == 0 { "could not be checked" } else { "the API server refuses" });
    }
}

#[test]
fn a_quota_must_have_room_for_all_that_is_new() {
    let cluster = ApiServer::start();
    let quota = |hard: &str, used: &str| {
        let status = json!({"hard": {"configmaps": hard}, "used": {"configmaps": used}});
        cluster.put("ns/resourcequotas/few", json!({"status": status}));
    };
    quota("2", "0");
    cluster.install(&Scratch::demo(), "").exits(6).says("it takes 3 more configmaps");
    quota("3", "0");
    cluster.have_installed(&Scratch::demo(), "ns");
    quota("3", "3");
    cluster.install(&demo("0.2.0"), "--dry-run").exits(0);
}

#[test]
fn a_crd_keeps_what_is_stored_and_what_others_need() {
    let (cluster, bundle) = (ApiServer::start(), demo("0.2.0"));
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.put("far/greetings/long", json!({"spec": {"message": "hello"}}));
    bundle.replace(CRD_FILE, "type: string", "{type: string, maxLength: 4}");
    cluster
        .install(&bundle, "")
        .exits(6)
        .says("far/long: spec.message must have at most 4 characters");

    cluster.patch(CRD, json!({"status": {"storedVersions": ["v1"]}}));
    let mut user = foreign_csv("user", "1.0.0");
    user["spec"]["customresourcedefinitions"] =
        json!({"required": [{"name": "greetings.demo.example.com", "version": "v1"}]});
    cluster.put("far/clusterserviceversions/user", user);
    bundle.replace(CRD_FILE, "name: v1", "name: v2").replace(
        Scratch::DEMO_CSV,
        "version: v1",
        "version: v2",
    );
    cluster
        .install(&bundle, "")
        .exits(6)
        .says("which is a stored version")
        .says("which user in far");
    cluster.assert_writes(&[]);
}

#[test]
fn an_olm_that_would_not_find_our_steps_is_refused_by_name() {
    let server = |version: &str| json!({"spec": {"version": version}});
    let subscriptions = |field: &str| {
        let spec = json!({"properties": {"config": {"properties": {field: {}}}}});
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
        json!({"spec": {"versions": [{"name": "v1alpha1", "schema": schema}]}})
    };
    let crd = "/customresourcedefinitions/subscriptions.operators.coreos.com";
    for (key, object, words) in [
        ("olm/clusterserviceversions/packageserver", server("0.26.0"), Some("OLM is 0.26.0")),
        ("olm/clusterserviceversions/packageserver", server("0.27.0"), None),
        ("olm/clusterserviceversions/packageserver", server("0.0.0-dev"), None),
        ("openshift-olm/clusterserviceversions/packageserver", server("0.19.0"), None),
        (crd, subscriptions("env"), Some("OLM is 0.26 or older")),
        (crd, subscriptions("annotations"), None),
    ] {
        let cluster = ApiServer::start();
        cluster.put(key, object);
        let ran = cluster.install(&Scratch::demo(), "").exits(words.map_or(0, |_| 6));
        ran.says(words.unwrap_or_default());
        assert_eq!(cluster.take_writes().is_empty(), words.is_some());
    }
}
