//! A CRD's resources keep their values, its conversion stays on, and another's CRD stays another's.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CRD, CRD_FILE, CSV, demo};
use crate::support::{Run, Scratch};

const NEWER: &str = "ns/clusterserviceversions/demo.v0.2.0";

/// Each version is its name, `served`, `storage` or both or neither, and the fields of its `spec`.
fn crd(versions: &[(&str, &str, Value)]) -> Value {
    let versions = versions.iter().map(|(name, uses, fields)| {
        let spec = json!({"type": "object", "properties": fields});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let [served, storage] = ["served", "storage"].map(|word| uses.contains(word));
        json!({"name": name, "served": served, "storage": storage, "schema": schema})
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "greetings.demo.example.com"},
        "spec": {
            "group": "demo.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Greeting", "plural": "greetings"},
            "versions": versions.collect::<Value>(),
        },
    })
}

fn strings(names: &str) -> Value {
    names.split(' ').map(|name| (name, json!({"type": "string"}))).collect()
}

fn bundle(version: &str, versions: &[(&str, &str, Value)]) -> Scratch {
    let bundle = demo(version);
    bundle.write(CRD_FILE, crd(versions).to_string());
    bundle
}

/// With the resource `far/mine`.
fn installed(versions: &[(&str, &str, Value)], spec: Value) -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&bundle("0.1.0", versions), "ns");
    cluster.put("far/greetings/mine", json!({"spec": spec}));
    cluster
}

#[test]
fn a_field_that_holds_a_value_goes_only_with_the_users_word() {
    let cluster = installed(&[("v1", "served storage", strings("a b c"))], json!({"b": "hush"}));
    let keeping = |fields| bundle("0.2.0", &[("v1", "served storage", strings(fields))]);
    let ran = cluster.install(&keeping("a c"), "").exits(6).never_shows("hush");
    ran.says("1 existing resource would lose values: far/mine: spec.b").says("--allow data-loss");
    cluster.assert_writes(&[]);
    cluster.install(&keeping("b"), "--dry-run").exits(0);
    cluster.install(&keeping("a c"), "--allow data-loss").exits(0).says("far/mine: spec.b");
}

#[test]
fn a_value_that_equals_the_old_default_does_not_count() {
    let level = json!({"type": "integer", "default": 3});
    let fields = json!({"level": level, "mode": {"type": "string"}});
    let tuning = json!({"type": "object", "default": {"mode": "fast"}, "properties": fields});
    let switch = json!({"type": "object"});
    let old = [("v1", "served storage", json!({"level": level, "tuning": tuning, "on": switch}))];
    let new = bundle("0.2.0", &[("v1", "served storage", strings("other"))]);
    for (spec, code) in [
        (json!({"level": 3, "tuning": {"level": 3, "mode": "fast"}, "on": null}), 0),
        (json!({"level": 4}), 6),
        (json!({"tuning": {"level": 3, "mode": "slow"}}), 6),
        (json!({"on": {}}), 6),
    ] {
        installed(&old, spec).install(&new, "--dry-run").exits(code);
    }
}

#[test]
fn every_version_that_a_resource_passes_through_counts() {
    let [wide, narrow] = ["a b", "a"].map(strings);
    let v1 = |uses, fields: &Value| ("v1", uses, fields.clone());
    let v2 = |uses, fields: &Value| ("v2", uses, fields.clone());
    let alone = vec![v1("served storage", &wide)];
    let uneven = vec![v1("served", &narrow), v2("served storage", &wide)];
    for (old, new, code) in [
        (&alone, [v1("served", &wide), v2("served storage", &wide)], 0),
        (&alone, [v1("served storage", &wide), v2("", &narrow)], 0),
        (&alone, [v1("served", &wide), v2("served storage", &narrow)], 6),
        (&alone, [v1("served storage", &wide), v2("served", &narrow)], 6),
        (&uneven, [v1("served", &narrow), v2("served storage", &wide)], 0),
        (&uneven, [v1("served storage", &narrow), v2("served", &wide)], 6),
        (&uneven, [v1("served", &narrow), v2("storage", &wide)], 6),
    ] {
        let ran = installed(old, json!({"b": "b"})).install(&bundle("0.2.0", &new), "--dry-run");
        assert_eq!(ran.stderr.contains("far/mine: spec.b"), code == 6, "{new:?}: {ran:?}");
        ran.exits(code);
    }
}

fn converting(version: &str) -> Scratch {
    let versions = [("v1", "served", strings("a")), ("v2", "served storage", strings("b"))];
    let bundle = bundle(version, &versions);
    let webhook = json!({
        "type": "ConversionWebhook",
        "generateName": "convert.example.com",
        "deploymentName": "demo",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "conversionCRDs": ["greetings.demo.example.com"],
    });
    bundle.replace(
        Scratch::DEMO_CSV,
        "  install:",
        &format!("  webhookdefinitions: [{webhook}]\n  install:"),
    );
    for mode in ["Own", "Single", "Multi"] {
        let supported = |answer| format!("{mode}Namespace, supported: {answer}");
        bundle.replace(Scratch::DEMO_CSV, &supported(true), &supported(false));
    }
    bundle
}

/// As OLM sets it.
fn conversion() -> Value {
    let service = json!({"namespace": "ns", "name": "demo-service"});
    json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": service, "caBundle": "Y2E="}}})
}

fn installed_converting() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&converting("0.1.0"), "ns");
    cluster.patch(CRD, json!({"spec": {"conversion": conversion()}}));
    cluster
}

/// Does what OLM does when a CSV with no successor is deleted.
fn turn_conversion_off_like_olm(cluster: &ApiServer) {
    cluster.script(|write, objects| {
        let deleted = objects.get(write.strip_prefix("delete ")?)?;
        if deleted["spec"]["webhookdefinitions"][0]["conversionCRDs"][0].is_string() {
            objects.get_mut(CRD)?["spec"]["conversion"] = json!({"strategy": "None"});
        }
        None
    });
}

#[test]
fn conversion_outlasts_an_upgrade_the_way_back_and_a_change_in_place() {
    let cluster = installed_converting();
    turn_conversion_off_like_olm(&cluster);
    cluster.have_installed(&converting("0.2.0"), "ns");
    assert_eq!(cluster.get(CRD)["spec"]["conversion"], conversion());

    cluster.patch(CSV, json!({"status": {"phase": "Replacing"}}));
    cluster.patch(NEWER, json!({"status": {"phase": "Failed"}}));
    cluster.have_installed(&converting("0.1.0"), "ns");
    assert_eq!(cluster.keys("ns/clusterserviceversions/"), [CSV]);
    assert_eq!(cluster.get(CRD)["spec"]["conversion"], conversion());

    let rebuilt = converting("0.1.0");
    cluster.complete_plans_at_once();
    cluster.have_installed(rebuilt.replace(Scratch::DEMO_CSV, "does nothing", "rests"), "ns");
    assert_eq!(cluster.get(CRD)["spec"]["conversion"], conversion());
}

#[test]
fn a_csv_that_was_about_to_be_withdrawn_is_not_kept() {
    let cluster = installed_converting();
    cluster.have_installed(&converting("0.2.0"), "ns");
    cluster.patch(CSV, json!({"status": {"phase": "Replacing"}}));
    cluster.patch(NEWER, json!({"status": {"phase": "Installing"}}));
    cluster.script(|write, _| (write == format!("delete {NEWER}")).then_some(403));
    cluster.install(&converting("0.1.0"), "").exits(6);
    cluster.script(|_, _| None);
    cluster.install(&converting("0.2.0"), "").exits(0).prints("demo.v0.2.0 deleted");
}

#[test]
fn uninstall_turns_conversion_off_only_after_the_operator_is_gone() {
    let cluster = installed_converting();
    turn_conversion_off_like_olm(&cluster);
    cluster.unpacker("uninstall demo").run().exits(0);
    let writes = cluster.take_writes();
    let position = |write: &str| writes.iter().position(|made| made == write).expect(write);
    assert!(position("delete ns/deployments/demo") < position(&format!("update {CRD}")));
    assert_eq!(cluster.get(CRD)["spec"]["conversion"]["strategy"], "None");
}

#[test]
fn uninstall_leaves_conversion_on_for_another_install() {
    let cluster = installed_converting();
    let mut other = cluster.get(CSV);
    other["metadata"]["uid"].take();
    cluster.put("far/clusterserviceversions/demo.v0.1.0", other);
    turn_conversion_off_like_olm(&cluster);
    cluster.unpacker("uninstall demo").run().exits(0);
    assert_eq!(cluster.get(CRD)["spec"]["conversion"], conversion());
}

#[test]
fn a_webhook_is_not_dropped_from_under_the_resources() {
    let cluster = installed_converting();
    cluster.put("far/greetings/mine", json!({"spec": {"b": "b"}}));
    let unconverted = demo("0.2.0");
    unconverted.write(CRD_FILE, converting("0.2.0").read(CRD_FILE));
    cluster.install(&unconverted, "").exits(6).says("keep the conversion webhook");
    cluster.assert_writes(&[]);
}

#[test]
fn resources_that_cannot_be_read_are_judged_by_the_schemas() {
    let cluster = installed_converting();
    let hub = |fields| [("v1", "served", strings("a")), ("v2", "storage", strings(fields))];
    cluster.patch(CRD, json!({"spec": {"versions": crd(&hub("b c"))["spec"]["versions"]}}));
    let upgrade = |fields| {
        let bundle = converting("0.2.0");
        cluster.install(bundle.write(CRD_FILE, crd(&hub(fields)).to_string()), "--dry-run")
    };
    upgrade("b").exits(0);
    cluster.put("far/greetings/mine", json!({"spec": {"a": "a"}}));
    upgrade("b").exits(6).says("it drops spec.c, and its resources cannot be read as v2");
    upgrade("b c d").exits(0);
}

#[test]
fn a_crd_that_another_made_is_not_overwritten_or_deleted() {
    let alongside = |csv: &str| json!({"operatorframework.io/installed-alongside-1": csv});
    let mut adopted = alongside("ns/demo.v0.0.1");
    adopted["meta.helm.sh/release-name"] = "theirs".into();
    for (annotations, owner) in [
        (json!({}), "whoever made it without OLM"),
        (adopted, "the Helm release theirs"),
        (alongside("ns/other.v1.0.0"), "belongs to"),
    ] {
        let (cluster, versions) = (ApiServer::start(), [("v1", "served storage", strings("a"))]);
        cluster.put(CRD, crd(&versions));
        cluster.patch(CRD, json!({"metadata": {"annotations": annotations}}));
        let theirs = cluster.get(CRD);
        let wider = bundle("0.2.0", &[("v1", "served storage", strings("a b"))]);
        cluster.install(&wider, "").exits(6).says(owner).says("--take-ownership");
        cluster.assert_writes(&[]);

        cluster.have_installed(&bundle("0.1.0", &versions), "ns");
        cluster.install(&wider, "").exits(6).says(owner);
        cluster.unpacker("uninstall demo --delete-crds").run().exits(0).says("example.com stays");
        assert_eq!(cluster.get(CRD), theirs);

        cluster.install(&wider, "--take-ownership --encoding=compact").exits(0);
        cluster.carry_out_plans("ns");
        cluster.unpacker("uninstall demo --delete-crds").run().exits(0);
        assert!(cluster.get(CRD).is_null());
    }
}

#[test]
fn a_webhook_of_the_csv_is_a_change_to_anothers_crd() {
    let (cluster, bundle) = (ApiServer::start(), converting("0.1.0"));
    cluster.put(CRD, serde_json::from_str(&bundle.read(CRD_FILE)).unwrap());
    cluster.install(&bundle, "").exits(6).says("--take-ownership");
}

#[test]
fn the_crd_that_an_uninstall_left_is_still_the_packages() {
    let cluster = installed(&[("v1", "served storage", strings("a"))], json!({}));
    cluster.unpacker("uninstall demo").run().exits(0);
    let wider = bundle("0.2.0", &[("v1", "served storage", strings("a b"))]);
    cluster.install(&wider, "-n other --create-namespace").exits(0);
}
