//! `render`: the objects, their names and their order.

mod directory;
mod meaning;
mod peer;
mod serving;
mod settings;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::catalog::sources::serve;
use crate::cluster::dependent;
use crate::operators::{CLUSTER_PERMISSIONS, Operator, POD, rule};
use crate::support::{Ran, Run, Scratch, fixture, unpacker};

fn demo() -> Operator {
    Operator::new("demo")
}

fn render(operators: &[&Operator], flags: &str) -> Ran {
    let bundles = operators.iter().map(|operator| operator.bundle()).collect::<Vec<_>>();
    unpacker()
        .arg("render")
        .args(bundles.iter().map(Scratch::path))
        .args(flags.split_whitespace())
        .run()
}

/// Those of the demo in the namespace `ns`.
fn labels() -> Value {
    json!({"bundle-unpacker/rendered-package": "demo", "bundle-unpacker/rendered-namespace": "ns"})
}

/// `KIND [NAMESPACE/]NAME`.
fn identity(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let path = format!("{}/{}", text("/metadata/namespace"), text("/metadata/name"));
    format!("{} {}", text("/kind"), path.trim_start_matches('/'))
}

/// By identity.
#[track_caller]
fn objects(operator: &Operator, flags: &str) -> BTreeMap<String, Value> {
    let list = render(&[operator], &format!("-o json {flags}")).exits(0).json();
    let items = list["items"].as_array().unwrap();
    let all = items.iter().map(|item| (identity(item), item.clone())).collect::<BTreeMap<_, _>>();
    assert_eq!(all.len(), items.len(), "an object comes twice");
    all
}

#[test]
fn the_demo_is_rendered_with_no_cluster_in_an_order_that_applies() {
    let ran = unpacker()
        .arg("render")
        .arg(fixture("demo"))
        .args(["-n", "ns", "--create-namespace"])
        .run()
        .exits(0);
    assert_eq!(ran.stderr, "");
    insta::assert_snapshot!("demo", ran.stdout);
    render(&[&demo()], "").exits(2).says("--namespace");
}

#[test]
fn permissions_are_granted_in_its_own_namespace_and_in_each_that_it_watches() {
    for (mode, watched, places) in [
        ("OwnNamespace", "ns", "ns"),
        ("SingleNamespace=a", "a", "a ns"),
        ("MultiNamespace=ns,b,a", "a,b,ns", "a b ns"),
    ] {
        let all = objects(&demo(), &format!("-n ns --install-mode {mode}"));
        let bindings =
            all.values().filter(|object| object["kind"] == "RoleBinding").collect::<Vec<_>>();
        assert_eq!(
            bindings
                .iter()
                .map(|binding| binding["metadata"]["namespace"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" "),
            places
        );
        assert!(bindings.iter().all(|binding| binding["subjects"]
            == json!([{"kind": "ServiceAccount", "name": "demo", "namespace": "ns"}])));
        assert_eq!(all["Role ns/demo.demo.ns"]["rules"], json!([rule("", "configmaps", "get")]));
        assert_eq!(all["ClusterRole demo.demo.ns"]["rules"], json!([rule("", "nodes", "get")]));
        assert_eq!(
            all["Deployment ns/demo"]["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"],
            watched
        );
    }
}

#[test]
fn the_mode_is_the_widest_that_all_support_and_one_that_is_lacking_is_wrong_usage() {
    let only = |mode| {
        Operator::new("other")
            .with("/spec/installModes", json!([{"type": mode, "supported": true}]))
    };
    render(&[&demo(), &only("OwnNamespace")], "-n ns")
        .exits(0)
        .never_shows("olm.targetNamespaces: \"\"");
    render(&[&only("SingleNamespace")], "-n ns").exits(2).says("--install-mode");
    render(&[&only("OwnNamespace")], "-n ns --install-mode AllNamespaces")
        .exits(2)
        .says("supports OwnNamespace");
    render(&[&demo()], "-n ns --install-mode SingleNamespace=../A")
        .exits(2)
        .says("cannot use the name");
}

#[test]
fn names_outlast_an_upgrade_and_two_namespaces_share_only_what_is_the_same() {
    let old = demo()
        .with("/spec/webhookdefinitions", json!([demo().webhook("MutatingAdmissionWebhook")]));
    let new = old.next().with(&format!("{CLUSTER_PERMISSIONS}/0/rules/-"), rule("", "pods", "get"));
    let within = |it, namespace: &str| {
        objects(
            it,
            &format!(
                "-n {namespace} --cert-provider cert-manager --install-mode SingleNamespace=w"
            ),
        )
    };
    let (here, upgraded, there) = (within(&old, "a"), within(&new, "a"), within(&old, "b"));
    assert!(here.keys().eq(upgraded.keys()));
    assert_eq!(
        here.keys().filter(|key| here[*key] != upgraded[*key]).collect::<Vec<_>>(),
        ["ClusterRole demo.demo.a"]
    );
    let is_same = |key: &str| {
        let [of_a, of_b] = [&here[key], &there[key]].map(Value::to_string);
        of_a.replace(r#"namespace":"a"#, r#"namespace":"b"#) == of_b
    };
    let shared = here.keys().filter(|key| there.contains_key(*key)).collect::<Vec<_>>();
    assert!(
        shared.iter().all(|key| key.contains(" greetings.demo.example.com") && is_same(key)),
        "{shared:?}"
    );
}

#[test]
fn the_order_of_the_sources_does_not_count_and_two_contents_for_one_object_are_refused() {
    let sharing = |package, value| {
        Operator::new(package).holding("v1", "ConfigMap", "shared", json!({"data": {"a": value}}))
    };
    let (a, b) = (sharing("a", "1"), sharing("b", "1"));
    let forth = render(&[&a, &b], "-n ns").exits(0).stdout;
    assert_eq!(forth, render(&[&b, &a], "-n ns").exits(0).stdout);
    assert_eq!(forth.matches("name: shared").count(), 1);
    render(&[&a, &sharing("b", "2")], "-n ns").exits(2).says("ConfigMap shared");
    render(&[&a, &a.next()], "-n ns").exits(2).says("two sources hold the package a");
}

#[test]
fn what_olm_would_drop_and_server_side_apply_would_refuse_is_left_out() {
    let env = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    let metadata = json!({"namespace": "elsewhere", "uid": "1", "creationTimestamp": null});
    let account = json!({"metadata": metadata, "AutomountServiceAccountToken": false, "spec": {}, "status": {}});
    let operator = demo()
        .with(&format!("{POD}/containers/0/env"), env)
        .with(&format!("{POD}/madeUp"), json!(1));
    let all = objects(&operator.holding("core/v1", "ServiceAccount", "demo", account), "-n ns");
    let expected = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "demo", "namespace": "ns", "labels": labels()}, "automountServiceAccountToken": false});
    assert_eq!(all["ServiceAccount ns/demo"], expected);
    let pod = &all["Deployment ns/demo"]["spec"]["template"]["spec"];
    assert_eq!(
        (pod.get("madeUp"), &pod["containers"][0]["env"]),
        (None, &json!([{"name": "A", "value": "2"}]))
    );
}

#[test]
fn an_aliased_field_stays_where_it_is_known() {
    let bundle = Scratch::demo();
    bundle.replace(
        Scratch::DEMO_CSV,
        "  runAsNonRoot: true",
        "  <<: &both {runAsNonRoot: true, readOnlyRootFilesystem: true}",
    );
    bundle.replace(Scratch::DEMO_CSV, "allowPrivilegeEscalation: false", "<<: *both");
    let ran = unpacker().args(["render", "-n", "ns"]).arg(bundle.path()).run().exits(0);
    assert_eq!(
        ["readOnlyRootFilesystem", "runAsNonRoot"].map(|field| ran.stdout.matches(field).count()),
        [1, 2]
    );
}

#[test]
fn a_bundle_that_would_not_install_is_refused() {
    let selector = "/spec/install/spec/deployments/0/spec/selector/matchLabels/app";
    let broken = demo().with(selector, json!("other"));
    assert_eq!(render(&[&broken], "-n ns").exits(3).says("invalid-deployment").stdout, "");
    render(&[&broken], "-n ns --allow invalid-deployment").exits(0);
}

#[test]
fn a_csv_that_olm_would_take_for_a_copy_runs_in_the_namespace_that_is_asked_for() {
    let copy = demo().with("/metadata/annotations", json!({"olm.operatorNamespace": "other"}));
    let template = &objects(&copy, "-n ns")["Deployment ns/demo"]["spec"]["template"];
    assert_eq!(template["metadata"]["annotations"]["olm.operatorNamespace"], "ns");
}

#[test]
fn a_package_comes_with_its_dependencies() {
    let [provider, needy] = [Scratch::demo(), dependent("<0.2.0")].map(|bundle| serve(&bundle));
    let catalog = Catalog::of(&format!(
        "demo s 0.1.0; image {}\nother s 0.1.0; needs demo <0.2.0; image {}",
        provider.image(),
        needy.image()
    ));
    let deployments = |flags: &[&str]| {
        let hosts = format!("--plain-http={},{}", provider.host, needy.host);
        let words = ["render", "package:other", "-n=ns", "-o=json", &catalog.flag(), &hosts];
        let ran = unpacker().args(words).args(flags).run().exits(0);
        let mut all =
            ran.json()["items"].as_array().unwrap().iter().map(identity).collect::<Vec<_>>();
        all.retain(|key| key.starts_with("Deployment"));
        (all.join(", "), ran.stderr.contains("which no source provides"))
    };
    assert_eq!(deployments(&[]), ("Deployment ns/other".into(), true));
    let both = "Deployment ns/demo, Deployment ns/other".into();
    assert_eq!(deployments(&["--with-dependencies"]), (both, false));
}

#[test]
fn what_only_olm_provides_draws_a_warning() {
    let allowed = |rule| demo().with(&format!("{CLUSTER_PERMISSIONS}/0/rules/-"), rule);
    let with_env = |it: Value| demo().with(&format!("{POD}/containers/0/env"), json!([it]));
    let reading = |key| {
        with_env(
            json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}}}),
        )
    };
    let required =
        json!([{"name": "greetings.other.example.com", "version": "v1", "kind": "Greeting"}]);
    let dependent = demo().with("/spec/customresourcedefinitions/required", required);
    for (operator, words) in [
        (
            &allowed(rule("operators.coreos.com", "operatorconditions/status", "get")),
            "has permissions on operatorconditions",
        ),
        (
            &with_env(json!({"name": "A", "value": "$(OPERATOR_CONDITION_NAME)"})),
            "only OLM makes an OperatorCondition",
        ),
        (&reading("olm.operatorGroup"), "annotation olm.operatorGroup"),
        (&dependent, "requires API Greeting (other.example.com/v1), which no source provides"),
    ] {
        render(&[operator], "-n ns").exits(0).says(words);
    }
    for quiet in [
        &[&allowed(rule("*", "*", "*"))][..],
        &[&reading("olm.targetNamespaces")],
        &[&dependent, &Operator::new("other")],
    ] {
        assert_eq!(render(quiet, "-n ns").exits(0).stderr, "");
    }
}
