//! `diff`: each kind of change, and what is no change.

mod apis;
mod permissions;
mod published;
mod random_edits;
mod report;
mod schemas;
mod updates;
mod workloads;

use std::path::Path;

use serde_json::{Value, json};

use crate::operators::{Operator, rule};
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

/// The lines about these come with each webhook and API service, and have a test of their own.
const GRANTED_TO_SERVERS: [&str; 4] = [
    "tokenreviews",
    "subjectaccessreviews",
    "extension-apiserver-authentication",
    "the secrets that OLM makes",
];

/// Each of `expected` begins one change, in order, and there is no other.
#[track_caller]
fn assert_changes(old: &Operator, new: &Operator, expected: &[&str]) {
    let mut found = changes(old, new);
    found.retain(|line| !GRANTED_TO_SERVERS.iter().any(|words| line.contains(words)));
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

#[test]
fn the_rest_of_the_csv_is_compared_by_its_paths_but_for_the_records_of_an_install() {
    let annotated = |key: &str| demo().with("/metadata/annotations", json!({key: "b"}));
    let expected = r#"csv-changed: metadata.annotations.a is now "b", on the pods too"#;
    assert_eq!(changes(&demo(), &annotated("a")), [expected]);
    assert_changes(&demo(), &annotated("bundle-unpacker/package"), &[]);
    assert_changes(&demo(), &annotated("bundle-unpacker.example.com/a"), &["csv-changed"]);
    assert_changes(&demo(), &annotated("olm.targetNamespaces"), &[]);
    let expected = "csv-changed: metadata.annotations.alm-examples is added";
    let examples = json!([{"kind": "Secret", "stringData": {"a": "hush"}}]).to_string();
    let with_secret = demo().with("/metadata/annotations", json!({"alm-examples": examples}));
    assert_changes(&demo(), &with_secret, &[expected]);
    let renamed = demo().next().with("/spec/displayName", json!("Other"));
    assert_changes(&demo(), &renamed, &["upgrade-edge", "csv-changed: spec.displayName changes"]);
}

#[test]
fn a_property_is_compared_like_the_annotation_that_it_becomes() {
    let new = Scratch::demo();
    new.write(
        "metadata/properties.yaml",
        "properties: [{type: olm.maxOpenShiftVersion, value: '4.9'}]",
    );
    let found = changes_of(&fixture("demo"), new.path());
    assert_eq!(found.len(), 1);
    assert_eq!(found[0]["message"], r#"now has the property olm.maxOpenShiftVersion "4.9""#);
}

#[test]
fn a_default_is_one_only_in_its_place() {
    let service = |port| demo().holding("v1", "Service", "it", json!({"spec": {"ports": [port]}}));
    assert_changes(
        &service(json!({"port": 1})),
        &service(json!({"port": 1, "protocol": "TCP"})),
        &[],
    );
    let settings = |data| demo().holding("v1", "ConfigMap", "it", json!({"data": data}));
    let expected =
        ["object-changed: data.protocol is added", "object-changed: data.value is added"];
    assert_changes(
        &settings(json!({})),
        &settings(json!({"protocol": "TCP", "value": ""})),
        &expected,
    );
}

#[test]
fn an_objects_owners_are_compared() {
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "a", "uid": "1"});
    let [old, new] = [json!({}), json!({"metadata": {"ownerReferences": [owner]}})]
        .map(|body| demo().holding("v1", "ConfigMap", "it", body));
    assert_changes(&old, &new, &["object-changed: metadata.ownerReferences is added"]);
}

#[test]
fn a_custom_resource_of_the_kind_role_is_compared_by_its_paths() {
    let role = |body| demo().holding("iam.example.com/v1", "Role", "it", body);
    let [old, new] = ["a", "b"].map(|value| role(json!({"rules": [{"allow": value}]})));
    assert_changes(&old, &new, &["object-changed: rules changes"]);
    let [old, new] = ["a", "b"].map(|value| role(json!({"spec": {"allow": value}})));
    assert_changes(&old, &new, &["object-changed: spec.allow changes"]);
}

#[test]
fn a_cluster_role_that_stops_aggregating_is_breaking() {
    let role = |body| demo().holding("rbac.authorization.k8s.io/v1", "ClusterRole", "it", body);
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]});
    let old = role(json!({"aggregationRule": selectors}));
    let found = changes(&old, &role(json!({"rules": [rule("", "pods", "get")]})));
    assert!(found[0].starts_with("aggregation-removed") && found[0].ends_with("--force-conflicts"));
}
