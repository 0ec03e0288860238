//! `diff`: each kind of change, and what is no change.

mod permissions;
mod published;
mod report;
mod schemas;
mod updates;
mod workloads;

use std::path::Path;

use serde_json::{Value, json};

use crate::operators::Operator;
use crate::support::{Run, Scratch, fixture, unpacker};

fn changes_of(old: &Path, new: &Path) -> Vec<Value> {
    let ran = unpacker().args(["diff", "-o", "json"]).args([old, new]).run().exits(0);
    ran.json()["changes"].as_array().unwrap().clone()
}

/// `code: message`, for each. Most tests write only as much of an object as they compare, so the
/// errors that `validate` finds in it are left out.
fn changes(old: &Operator, new: &Operator) -> Vec<String> {
    let line = |it: Value| {
        format!("{}: {}", it["code"].as_str().unwrap(), it["message"].as_str().unwrap())
    };
    let mut changes = changes_of(old.bundle().path(), new.bundle().path());
    changes.retain(|change| change["code"] != "error-added");
    changes.into_iter().map(line).collect()
}

/// Each of `expected` begins one change, in order, and there is no other.
#[track_caller]
fn assert_changes(old: &Operator, new: &Operator, expected: &[&str]) {
    let found = changes(old, new);
    let agree =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| a.starts_with(b));
    assert!(agree, "expected {expected:#?}, found {found:#?}");
}

fn demo() -> Operator {
    Operator::new("demo")
}

#[test]
fn another_spelling_of_the_same_bundle_is_no_change() {
    let other = Scratch::demo();
    other.replace(Scratch::DEMO_CSV, "[get, list, watch]", "[watch, get]\n            - {verbs: [list], resources: [greetings], apiGroups: [demo.example.com]}");
    other.replace(Scratch::DEMO_CSV, "replicas: 1", "Replicas: 1.0\n            strategy: {}");
    other.replace("manifests/greetings.crd.yaml", "type: object", "Type: 'object' # a remark");
    let files = ["manifests/greetings.crd.yaml", "manifests/settings.configmap.yaml"];
    other.write(
        "manifests/all.yml",
        files.map(|file| other.read(file)).join("---\n").replace('\n', "\r\n"),
    );
    for it in &files {
        std::fs::remove_file(other.path().join(it)).unwrap();
    }
    assert_eq!(changes_of(&fixture("demo"), other.path()), [] as [Value; 0]);
}

#[test]
fn it_says_whether_the_new_version_follows_the_old() {
    let (old, apart) = (demo(), demo().next().with("/spec/replaces", Value::Null));
    assert_changes(&old, &old.next(), &["upgrade-edge: replaces demo.v1.0.0"]);
    assert_changes(&old, &apart, &["no-upgrade-edge: neither"]);
    assert_changes(&apart, &old, &["no-upgrade-edge: is older than"]);
    assert_changes(
        &old,
        &apart.clone().with("/spec/skips", json!(["demo.v1.0.0"])),
        &["upgrade-edge: skips"],
    );
    let ranged =
        |range| apart.clone().with("/metadata/annotations", json!({"olm.skipRange": range}));
    assert_changes(&old, &ranged("<2.0.0"), &["upgrade-edge: skips demo.v1.0.0, which is in"]);
    assert_changes(&old, &ranged("<1.0.0"), &["no-upgrade-edge"]);
    assert_changes(&old, &Operator { package: "other".into(), ..demo() }, &["package-changed"]);
}

#[test]
fn install_modes_requirements_and_served_apis_are_compared() {
    let api = json!([{"group": "a.example.com", "version": "v1", "kind": "A", "name": "as", "deploymentName": "demo"}]);
    let more = demo()
        .with("/spec/apiservicedefinitions", json!({"owned": api}))
        .with("/spec/minKubeVersion", json!("1.30.0"));
    let more = more.with(
        "/spec/customresourcedefinitions/required",
        json!([{"name": "bs.b.example.com", "version": "v1", "kind": "B"}]),
    );
    let less = demo().with("/spec/installModes/0/supported", json!(false));
    assert_changes(
        &less,
        &more,
        &[
            "min-kube-version-changed: now needs Kubernetes 1.30.0",
            "dependency-added: now requires API B (b.example.com/v1)",
            "install-mode-added: now supports OwnNamespace",
            "api-added: now serves the API A (a.example.com/v1)",
        ],
    );
    assert_changes(
        &more,
        &less,
        &[
            "api-service-removed",
            "install-mode-removed",
            "min-kube-version-changed",
            "dependency-removed",
        ],
    );
}

#[test]
fn other_objects_are_compared_by_their_paths_and_a_secret_stays_one() {
    let secret = |body| demo().holding("v1", "Secret", "login", body);
    let old = secret(json!({"data": {"password": "aHVzaA=="}}));
    assert_changes(&old, &secret(json!({"stringData": {"password": "hush"}})), &[]);
    assert_eq!(
        changes(&old, &secret(json!({"stringData": {"password": "psst"}}))),
        ["object-changed: data.password changes"]
    );
    assert_changes(&demo(), &old, &["object-added"]);
    assert_changes(&old, &demo(), &["object-removed"]);
}

#[test]
fn a_change_that_the_api_server_refuses_is_breaking() {
    let settings = |value| json!({"immutable": true, "data": {"a": value}});
    let service = |address| json!({"spec": {"ports": [{"port": 80}], "clusterIP": address}});
    for (kind, old, new, expected) in [
        ("ConfigMap", settings("b"), settings("c"), "immutable-field-changed: data.a changes"),
        ("Service", service(""), service("None"), "immutable-field-changed: spec.clusterIP"),
        ("Service", service("None"), service(""), "object-changed"),
    ] {
        let [old, new] = [old, new].map(|body| demo().holding("v1", kind, "it", body));
        assert_changes(&old, &new, &[expected]);
    }
}
