use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CRD, foreign_csv};
use crate::support::{Ran, Run, Scratch};

const SETTINGS: &str = "ns/configmaps/demo-settings";
const DELETE_CSV: &str = "delete ns/clusterserviceversions/";
const SHARED_ROLE: &str = "/clusterroles/reader";

fn installed() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster
}

fn uninstall(cluster: &ApiServer, flags: &str) -> Ran {
    cluster.unpacker(&format!("uninstall demo {flags}")).run()
}

fn owned_by(csvs: &[&str]) -> Value {
    let owners = csvs.iter().map(|name| json!({"kind": "ClusterServiceVersion", "name": name}));
    let labels = json!({"olm.managed": "true"});
    json!({"metadata": {"labels": labels, "ownerReferences": owners.collect::<Vec<_>>()}})
}

#[test]
fn the_plan_goes_first_the_crd_while_the_operator_runs_and_the_inventory_last() {
    let cluster = installed();
    uninstall(&cluster, "--delete-crds").exits(0);
    cluster.assert_writes(&[
        "delete ns/installplans/demo-v0-1-0-",
        &format!("delete {CRD}"),
        "delete ns/clusterserviceversions/demo.v0.1.0",
        &format!("delete {SETTINGS}"),
        "delete ns/configmaps/demo-v0-1-0-",
        "delete ns/serviceaccounts/demo",
        "delete /clusterroles/demo.v0.1.0-",
        "delete /clusterrolebindings/demo.v0.1.0-",
        "delete ns/roles/demo.v0.1.0-",
        "delete ns/rolebindings/demo.v0.1.0-",
        "delete ns/deployments/demo",
        "delete ns/operatorgroups/bundle-unpacker",
        "delete ns/configmaps/installed-demo-",
    ]);
}

#[test]
fn a_dry_run_names_what_the_real_one_deletes() {
    let cluster = installed();
    let dry_run = uninstall(&cluster, "--dry-run").exits(0).stdout;
    cluster.assert_writes(&[]);
    assert_eq!(dry_run.replace(" (dry run)", ""), uninstall(&cluster, "").exits(0).stdout);
}

#[test]
fn an_uninstall_that_is_cut_off_anywhere_is_finished_by_the_next() {
    for count in 0..12 {
        let cluster = installed();
        cluster.cut_off_after(count);
        uninstall(&cluster, "").exits(6);
        cluster.script(|_, _| None);
        uninstall(&cluster, "").exits(0).says("the CRDs stay");
        assert_eq!(cluster.keys(""), [CRD, "/namespaces/ns"], "after {count}");
    }
}

/// Has `object` come under `key` as the first write that begins with `moment` arrives.
fn meanwhile(cluster: &ApiServer, moment: &'static str, key: &'static str, mut object: Value) {
    let (namespace, name) = (key.split('/').next(), key.rsplit('/').next());
    object["metadata"]["name"] = name.into();
    object["metadata"]["namespace"] = namespace.into();
    object["metadata"]["uid"] = "newcomer".into();
    let mut object = Some(object);
    cluster.script(move |write, objects| {
        objects.extend(
            object.take_if(|_| write.starts_with(moment)).map(|object| (key.into(), object)),
        );
        None
    });
}

#[test]
fn what_olm_makes_in_the_meantime_goes_too() {
    let cluster = installed();
    meanwhile(&cluster, DELETE_CSV, "ns/services/late", owned_by(&["demo.v0.1.0"]));
    uninstall(&cluster, "").exits(0).prints("service/late deleted");
    assert_eq!(cluster.keys("ns/"), [""; 0]);
}

#[test]
fn what_another_operator_claims_during_a_wait_stays() {
    let (cluster, account) = (installed(), "ns/serviceaccounts/demo");
    let mut shared = cluster.get(account);
    shared["metadata"]["ownerReferences"] =
        owned_by(&["other"])["metadata"]["ownerReferences"].take();
    cluster.script(move |_, objects| objects.insert(account.into(), shared.clone()).and(None));
    uninstall(&cluster, "--delete-crds").exits(0);
    assert_eq!(cluster.keys("ns/"), [account]);

    let cluster = installed();
    meanwhile(&cluster, DELETE_CSV, "ns/subscriptions/a", json!({"spec": {"name": "other"}}));
    uninstall(&cluster, "").exits(0);
    assert_eq!(cluster.keys("ns/"), ["ns/operatorgroups/bundle-unpacker", "ns/subscriptions/a"]);
}

#[test]
fn what_was_there_before_the_install_stays() {
    let cluster = ApiServer::start();
    cluster.put(SETTINGS, json!({"data": {"greeting": "hello"}}));
    cluster.put("ns/operatorgroups/theirs", json!({}));
    cluster.have_installed(&Scratch::demo(), "ns");
    uninstall(&cluster, "").exits(0);
    assert_eq!(cluster.keys("ns/"), [SETTINGS, "ns/operatorgroups/theirs"]);
}

#[test]
fn what_another_operator_uses_stays() {
    let (cluster, mut other) = (installed(), foreign_csv("other", "1.0.0"));
    other["spec"]["customresourcedefinitions"] =
        json!({"required": [{"name": "greetings.demo.example.com"}]});
    cluster.put("ns/clusterserviceversions/other", other);
    cluster.put("ns/serviceaccounts/demo", owned_by(&["demo.v0.1.0", "other"]));
    cluster.put("ns/services/others", owned_by(&["other"]));
    uninstall(&cluster, "--delete-crds").exits(0).says("stays, as another operator uses it");
    let left = [
        CRD,
        "/namespaces/ns",
        "ns/clusterserviceversions/other",
        "ns/operatorgroups/bundle-unpacker",
        "ns/serviceaccounts/demo",
        "ns/services/others",
    ];
    assert_eq!(cluster.keys(""), left);
}

#[test]
fn a_cluster_role_stays_until_the_last_install_that_lists_it_goes() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    let role =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}";
    bundle.write("manifests/reader.yaml", format!("---\n{role}"));
    cluster.have_installed(&bundle, "ns");
    let key = "ns/clusterserviceversions/demo.v0.1.0";
    let mut csv = cluster.get(key);
    csv["metadata"]["annotations"]["olm.targetNamespaces"] = "ns".into();
    cluster.put(key, csv);
    cluster.put("far/operatorgroups/own", json!({"spec": {"targetNamespaces": ["far"]}}));
    cluster.have_installed(&bundle, "far");

    // Only its inventory speaks for an install whose CSV OLM has not made yet.
    cluster.remove("far/clusterserviceversions/demo.v0.1.0");
    uninstall(&cluster, "").exits(0);
    assert_eq!(cluster.keys(SHARED_ROLE), [SHARED_ROLE]);
    uninstall(&cluster, "-n far").exits(0);
    assert_eq!(cluster.keys("/clusterrole"), [""; 0]);
}

#[test]
fn a_cluster_role_stays_while_other_means_run_the_package_elsewhere() {
    let cluster = installed();
    cluster.put("far/clusterserviceversions/a", foreign_csv("demo", "0.1.0"));
    let key = &cluster.keys("/clusterroles/")[0];
    cluster.put(key, json!({}));
    uninstall(&cluster, "").exits(0);
    assert_eq!(cluster.keys("/clusterrole"), [key.as_str()]);
}

#[test]
fn an_object_that_takes_the_place_of_ours_is_not_deleted_in_its_name() {
    let cluster = installed();
    meanwhile(&cluster, "delete ns/configmaps/demo-settings", SETTINGS, owned_by(&["other"]));
    uninstall(&cluster, "").exits(0);
    assert_eq!(cluster.keys("ns/"), [SETTINGS]);
}

#[test]
fn an_operator_that_is_not_ours_to_remove_is_left_alone() {
    let subscribed = installed();
    subscribed.put("ns/subscriptions/a", json!({"spec": {"name": "demo"}}));
    let foreign = ApiServer::start();
    foreign.put("ns/clusterserviceversions/a", foreign_csv("demo", "0.1.0"));
    for (cluster, words) in [(subscribed, "manages demo"), (foreign, "by other means")] {
        uninstall(&cluster, "--delete-crds").exits(6).says(words);
        cluster.assert_writes(&[]);
    }
}

#[test]
fn a_name_that_is_no_installed_package_deletes_nothing() {
    let cluster = installed();
    cluster.unpacker("uninstall demo.v0.1.0").run().exits(6).says("name its package: demo");
    cluster.unpacker("uninstall other --delete-crds").run().exits(0).says("is not installed");
    cluster.assert_writes(&[]);
    let last = cluster.server.requests().pop().unwrap().path;
    assert!(last.contains("/namespaces/ns/installplans"), "it went on to ask for {last}");
}
