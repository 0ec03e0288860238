//! The order of the writes that change or take over an operator, and what survives a kill.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CSV, demo, foreign_csv, reason_of, with_reader};
use crate::support::Scratch;

const FINGERPRINT: &str = "bundle-unpacker/fingerprint";
const SUBSCRIPTION: &str = "ns/subscriptions/theirs";

fn installed() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster
}

fn rebuilt() -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace(Scratch::DEMO_CSV, "does nothing", "rests");
    bundle
}

/// The settings on the package's one plan.
fn planned_settings(cluster: &ApiServer) -> Value {
    let [key] = &cluster.keys("ns/installplans/")[..] else { panic!("there is not one plan") };
    let annotation = cluster.get(key)["metadata"]["annotations"]["bundle-unpacker/settings"].take();
    serde_json::from_str(annotation.as_str().unwrap_or("null")).unwrap()
}

#[test]
fn the_csv_is_marked_first_and_is_changed_only_after_the_plan() {
    let cluster = installed();
    let annotations = cluster.get(CSV)["metadata"]["annotations"].take();
    cluster.complete_plans_at_once();
    cluster.install(&rebuilt(), "").exits(0).prints("demo.v0.1.0 configured");

    let mut writes = cluster.take_writes();
    writes.retain(|write| write.contains("/clusterserviceversions/") || write.contains("plans/"));
    let verbs: Vec<_> = writes.iter().map(|write| write.rsplit_once('/').unwrap().0).collect();
    let expected = [
        "update ns/clusterserviceversions",
        "delete ns/installplans",
        "create ns/installplans",
        "update status of ns/installplans",
        "update ns/clusterserviceversions",
        "update status of ns/clusterserviceversions",
        "update ns/clusterserviceversions",
    ];
    assert_eq!(verbs, expected);
    let csv = cluster.get(CSV);
    assert!(csv["spec"]["description"].as_str().unwrap().contains("rests"));
    assert_eq!(csv["metadata"]["annotations"], annotations);
    assert_eq!(csv["status"]["phase"], "Pending");
}

#[test]
fn a_plan_that_fails_leaves_the_spec_as_it_was() {
    let cluster = installed();
    let spec = cluster.get(CSV)["spec"].take();
    cluster.mutate(|object| {
        if object["kind"] == "InstallPlan" && object["status"]["phase"] == "Installing" {
            object["status"]["phase"] = "Failed".into();
        }
    });
    let ran = cluster.install(&rebuilt(), "--log-format=json").exits(7);
    assert_eq!(reason_of(&ran), "InstallPlanFailed");
    assert_eq!(cluster.get(CSV)["spec"], spec);
    assert_eq!(cluster.get(CSV)["metadata"]["labels"][FINGERPRINT], "changing");
}

#[test]
fn remembered_settings_outlast_a_kill_even_while_there_is_no_csv() {
    for count in 0.. {
        let cluster = ApiServer::start();
        cluster.install(&Scratch::demo(), "--encoding=compact --relocate a.io=b.io").exits(0);
        cluster.carry_out_plans("ns");
        cluster.patch(CSV, json!({"status": {"phase": "Failed"}}));
        cluster.cut_off_after(count);
        let is_done = cluster.install(&demo("0.2.0"), "").code == Some(0);
        cluster.script(|_, _| None);
        cluster.install(&demo("0.2.0"), "").exits(0);
        let settings = planned_settings(&cluster);
        assert_eq!(settings, json!({"relocations": ["a.io=b.io"]}), "after {count} writes");
        if is_done {
            break;
        }
    }
}

#[test]
fn a_subscriptions_settings_outlast_a_kill_after_any_write() {
    let config = json!({"env": [{"name": "LEVEL", "value": "debug"}]});
    for version in [None, Some("0.0.9"), Some("0.1.0")] {
        for count in 0.. {
            let cluster = ApiServer::start();
            cluster.put(SUBSCRIPTION, json!({"spec": {"name": "demo", "config": config}}));
            if let Some(version) = version {
                let key = format!("ns/clusterserviceversions/demo.v{version}");
                cluster.put(&key, foreign_csv("demo", version));
            }
            cluster.complete_plans_at_once();
            cluster.cut_off_after(count);
            let is_done = cluster.install(&Scratch::demo(), "--take-ownership").code == Some(0);
            cluster.script(|_, _| None);
            cluster.install(&Scratch::demo(), "--take-ownership").exits(0);

            assert_eq!(planned_settings(&cluster)["config"], config, "{version:?} after {count}");
            assert!(cluster.get(SUBSCRIPTION).is_null());
            let deleted_csv = |write: &String| write.starts_with("delete ns/clusterservice");
            assert!(!cluster.take_writes().iter().any(deleted_csv));
            if is_done {
                break;
            }
        }
    }
}

#[test]
fn a_subscription_with_a_setting_that_would_be_lost_is_not_taken_over() {
    let cluster = ApiServer::start();
    let config = json!({"env": [], "priorityClassName": "high"});
    cluster.put(SUBSCRIPTION, json!({"spec": {"name": "demo", "config": config}}));
    let ran = cluster.install(&Scratch::demo(), "--take-ownership");
    ran.exits(6).says("cannot keep spec.config.priorityClassName of subscription/theirs");
    cluster.assert_writes(&[]);
}

#[test]
fn only_what_somebody_else_has_written_to_the_csv_is_an_edit() {
    let entry = |manager: &str, time: u8, fields: Value| {
        let time = format!("2027-01-0{time}T00:00:00Z");
        json!({"manager": manager, "operation": "Update", "time": time, "fieldsV1": fields})
    };
    let whole = json!({"f:spec": {"f:displayName": {}, "f:install": {"f:strategy": {}}}});
    let name = json!({"f:spec": {"f:displayName": {}}});
    let label = json!({"f:metadata": {"f:labels": {"f:team": {}}}});
    for (later, is_edit) in [
        (entry("kubectl-edit", 2, name.clone()), true),
        (entry("kubectl", 2, whole.clone()), true),
        (entry("olm", 2, name), false),
        (entry("kubectl-label", 2, label), false),
    ] {
        let cluster = installed();
        let metadata = json!({"managedFields": [later, entry("velero", 1, whole.clone())]});
        cluster.patch(CSV, json!({"metadata": metadata, "spec": {"displayName": "Mine"}}));
        let ran = cluster.install(&demo("0.2.0"), "--log-format=json");
        if is_edit {
            assert_eq!(reason_of(&ran.exits(6).says(": spec.displayName")), "CsvEdited");
            cluster.install(&demo("0.2.0"), "--take-ownership").exits(0).says("this drops");
        } else {
            ran.exits(0);
        }
    }
}

#[test]
fn a_removed_list_is_an_edit_too() {
    let cluster = installed();
    let spec = json!({"install": {"spec": {"clusterPermissions": null}}});
    cluster.patch(CSV, json!({"metadata": {"generation": 2}, "spec": spec}));
    cluster.install(&demo("0.2.0"), "").exits(6).says("spec.install.spec.clusterPermissions");
}

#[test]
fn records_that_a_bundle_brings_do_not_count() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    let settings = json!({"relocations": ["registry.k8s.io=elsewhere.example.com"]}).to_string();
    let annotations = json!({"bundle-unpacker/settings": settings});
    let records =
        format!("  labels: {{{FINGERPRINT}: other}}\nspec:\n  annotations: {annotations}");
    bundle.replace(Scratch::DEMO_CSV, "\nspec:", &format!("\n{records}"));
    cluster.have_installed(&bundle, "ns");
    cluster.remove(&cluster.keys("ns/installplans/")[0]);
    cluster.install(&bundle, "").exits(0).prints("demo.v0.1.0 unchanged");
    cluster.install(&demo("0.2.0"), "").exits(0);
    assert_eq!(planned_settings(&cluster), Value::Null);
}

fn step_status(cluster: &ApiServer, name: &str) -> Value {
    let mut steps = cluster.get(&cluster.keys("ns/installplans/")[0])["status"]["plan"].take();
    let mut steps = steps.as_array_mut().unwrap().iter_mut();
    steps.find(|step| step["resource"]["name"] == name).unwrap()["status"].take()
}

#[test]
fn an_object_that_the_bundle_has_not_changed_is_left_alone_even_after_a_kill() {
    for count in 0.. {
        let cluster = installed();
        cluster.complete_plans_at_once();
        cluster.cut_off_after(count);
        let is_done = cluster.install(&rebuilt(), "").code == Some(0);
        cluster.script(|_, _| None);
        cluster.install(&rebuilt(), "").exits(0);
        assert_eq!(step_status(&cluster, "demo-settings"), "Present", "after {count} writes");

        let changed = rebuilt();
        changed.replace("manifests/settings.configmap.yaml", "hello", "goodbye");
        for bundle in [changed, rebuilt()] {
            cluster.install(&bundle, "").exits(0);
            assert_eq!(step_status(&cluster, "demo-settings"), "Unknown");
        }
        if is_done {
            break;
        }
    }
}

#[test]
fn a_shipped_role_keeps_its_old_rules_in_the_plan() {
    let cluster = ApiServer::start();
    cluster.have_installed(&with_reader(Scratch::demo(), "get"), "ns");
    cluster.complete_plans_at_once();
    cluster.install(&with_reader(Scratch::demo(), "list"), "").exits(0);
    let steps = cluster.get(&cluster.keys("ns/installplans/")[0])["status"]["plan"].take();
    let step = steps.as_array().unwrap().iter().find(|step| step["resource"]["name"] == "reader");
    let rules = super::manifest_of(step.unwrap())["rules"].take();
    assert_eq!([&rules[0]["verbs"], &rules[1]["verbs"]], [&json!(["list"]), &json!(["get"])]);
}

#[test]
fn a_password_is_not_put_where_other_namespaces_can_read_it() {
    let subscribed = |value: &str| {
        let cluster = ApiServer::start();
        let config = json!({"env": [{"name": "HTTPS_PROXY", "value": value}]});
        cluster.put(SUBSCRIPTION, json!({"spec": {"name": "demo", "config": config}}));
        cluster
    };
    let cluster = subscribed("http://me:hush@proxy.example.com");
    let refusal = cluster.install(&Scratch::demo(), "--take-ownership").exits(6);
    assert!(!refusal.says("the password in HTTPS_PROXY").stderr.contains("hush"));
    cluster.assert_writes(&[]);
    cluster.install(&Scratch::demo(), "--take-ownership --install-mode=OwnNamespace").exits(0);

    let cluster = subscribed("http://proxy.example.com");
    let ran = cluster.install(&Scratch::demo(), "--take-ownership");
    ran.exits(0).says("where others can read HTTPS_PROXY");
}

#[test]
fn settings_that_went_with_the_csv_and_the_plan_are_missed() {
    let cluster = ApiServer::start();
    cluster.install(&Scratch::demo(), "--relocate registry.k8s.io=b.io").exits(0);
    cluster.remove(&cluster.keys("ns/installplans/")[0]);
    cluster.install(&Scratch::demo(), "").exits(0).says("the settings of demo were deleted");
}

#[test]
fn a_pending_plan_that_another_subscription_shares_loses_our_steps() {
    let (cluster, key) = (ApiServer::start(), "ns/installplans/shared");
    let status = json!({"currentCSV": "demo.v0.2.0", "installPlanRef": {"name": "shared"}});
    cluster.put(SUBSCRIPTION, json!({"spec": {"name": "demo"}, "status": status}));
    let owners = ["theirs", "other"].map(|name| json!({"kind": "Subscription", "name": name}));
    let steps = ["demo.v0.2.0", "other.v1"].map(|csv| json!({"resolving": csv}));
    let status = json!({"phase": "RequiresApproval", "plan": steps});
    cluster.put(key, json!({"metadata": {"ownerReferences": owners}, "status": status}));
    cluster.install(&Scratch::demo(), "--take-ownership").exits(0);
    assert_eq!(cluster.get(key)["status"]["plan"], json!([{"resolving": "other.v1"}]));
}

#[test]
fn going_back_from_a_failed_upgrade_goes_back_to_the_old_settings() {
    let cluster = installed();
    cluster.install(&demo("0.2.0"), "--encoding=compact --relocate a.io=typo.io").exits(0);
    cluster.carry_out_plans("ns");
    cluster.patch(CSV, json!({"status": {"phase": "Replacing"}}));
    cluster.patch("ns/clusterserviceversions/demo.v0.2.0", json!({"status": {"phase": "Failed"}}));
    cluster.install(&demo("0.2.1"), "--dry-run").exits(0).says("--relocate a.io=typo.io");
    cluster.install(&Scratch::demo(), "").exits(0).says("demo.v0.1.0 is applied again");
    assert_eq!(planned_settings(&cluster), Value::Null);
}
