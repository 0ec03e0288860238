use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CSV, demo, first_step, foreign_csv, reason_of};
use crate::operators::POD;
use crate::support::{Run, Scratch};

fn the_plan(cluster: &ApiServer) -> Value {
    cluster.get(&cluster.keys("ns/installplans/")[0])
}

#[test]
fn the_inventory_comes_before_the_plan_and_the_steps_after_the_configmap() {
    let cluster = ApiServer::start();
    cluster.install(&Scratch::demo(), "-n new --create-namespace").exits(0);
    cluster.assert_writes(&[
        "create /namespaces/new",
        "create new/operatorgroups/bundle-unpacker",
        "create new/configmaps/installed-demo-",
        "create new/installplans/demo-v0-1-0-",
        "create new/configmaps/demo-v0-1-0-",
        "update status of new/installplans/demo-v0-1-0-",
    ]);
}

#[test]
fn an_install_that_is_cut_off_anywhere_is_finished_by_the_next() {
    for count in 0..5 {
        let cluster = ApiServer::start();
        cluster.cut_off_after(count);
        cluster.install(&Scratch::demo(), "").exits(6);
        cluster.script(|_, _| None);
        cluster.install(&Scratch::demo(), "").exits(0);

        let name = first_step(&the_plan(&cluster))["name"].as_str().unwrap().to_owned();
        let (plan, configmap) =
            (format!("ns/installplans/{name}"), format!("ns/configmaps/{name}"));
        let owners = &cluster.get(&configmap)["metadata"]["ownerReferences"];
        assert_eq!(owners[0]["uid"], cluster.get(&plan)["metadata"]["uid"], "after {count}");
        assert_eq!(cluster.keys("ns/").len(), 4, "after {count}");
    }
}

#[test]
fn a_dry_run_and_the_installed_bundle_write_nothing() {
    let cluster = ApiServer::start();
    cluster.install(&Scratch::demo(), "--dry-run").exits(0).prints("installplan/demo-v0-1-0-");
    cluster.assert_writes(&[]);
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.install(&Scratch::demo(), "").exits(0).prints("demo.v0.1.0 unchanged");
    cluster.assert_writes(&[]);
}

#[test]
fn an_upgrade_leaves_the_old_operator_for_olm_to_replace() {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.install(&demo("0.2.0"), "").exits(0);
    cluster.assert_writes(&[
        "delete ns/installplans/demo-v0-1-0-",
        "update ns/configmaps/installed-demo-",
        "create ns/installplans/demo-v0-2-0-",
        "create ns/configmaps/demo-v0-2-0-",
        "update status of ns/installplans/demo-v0-2-0-",
    ]);
    assert_eq!(first_step(&the_plan(&cluster))["replaces"], "demo.v0.1.0");
}

#[test]
fn what_only_the_old_version_had_goes_once_the_new_one_runs() {
    let (cluster, old) = (ApiServer::start(), Scratch::demo());
    old.write(
        "manifests/old.yaml",
        "apiVersion: v1\nkind: Service\nmetadata: {name: old}\nspec: {clusterIP: None}",
    );
    cluster.put("ns/operatorgroups/all", json!({"status": {"namespaces": [""]}}));
    cluster.have_installed(&old, "ns");
    cluster.have_installed(&demo("0.2.0"), "ns");
    cluster.remove(CSV);
    let key = "ns/clusterserviceversions/demo.v0.2.0";
    let (running, mut failed) = (cluster.get(key), cluster.get(key));
    failed["status"] = json!({"phase": "Failed", "reason": "UnsupportedOperatorGroup"});
    cluster.put(key, failed);
    let wait = || cluster.unpacker("install").arg(demo("0.2.0").path()).run();
    wait().exits(7);
    cluster.assert_writes(&[]);

    cluster.put(key, running);
    wait().exits(0).prints("service/old deleted");
    assert_eq!(cluster.keys("ns/service"), ["ns/serviceaccounts/demo"]);
    let inventory = cluster.get(&cluster.keys("ns/configmaps/installed-")[0])["data"].to_string();
    assert!(inventory.contains("demo.v0.2.0") && !inventory.contains("v0.1.0"), "{inventory}");
}

#[test]
fn an_operator_that_does_not_run_is_removed_before_its_upgrade_but_for_the_crd() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    cluster.have_installed(&bundle, "ns");
    cluster.patch(CSV, json!({"status": {"phase": "Failed"}}));
    cluster.install(bundle.replace(Scratch::DEMO_CSV, "0.1.0", "0.2.0"), "").exits(0);
    let writes = cluster.take_writes();
    assert!(writes[0].starts_with("delete ns/installplans/"), "{writes:#?}");
    assert_eq!(writes[1], format!("delete {CSV}"));
    assert!(writes.is_sorted_by_key(|write| !write.starts_with("delete")), "{writes:#?}");
    assert_eq!(cluster.keys("/clusterrole"), [""; 0]);
    assert_eq!(cluster.keys("/customresourcedefinitions/").len(), 1);
}

#[test]
fn each_refusal_comes_before_the_first_write() {
    let mut owner = foreign_csv("other", "1.0.0");
    owner["spec"]["customresourcedefinitions"] =
        json!({"owned": [{"name": "greetings.demo.example.com"}]});
    let group = |spec| ("ns/operatorgroups/theirs", json!({"spec": spec}));
    let going = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    let cases = [
        (vec![], "-n absent", "the namespace absent does not exist", "NamespaceNotFound"),
        (
            vec![("/namespaces/ns", going)],
            "",
            "the namespace ns is being deleted",
            "NamespaceNotFound",
        ),
        (
            vec![],
            "--install-mode SingleNamespace=a",
            "the target namespace a does not exist",
            "NamespaceNotFound",
        ),
        (
            vec![],
            "--namespace-selector a=b",
            "label the namespaces to watch",
            "OperatorGroupUnsuitable",
        ),
        (
            vec![],
            "--pull-secret absent",
            "there is no image pull secret absent",
            "RequirementsNotMet",
        ),
        (
            vec![group(json!({})), ("ns/operatorgroups/b", json!({}))],
            "",
            "several OperatorGroups",
            "OperatorGroupUnsuitable",
        ),
        (
            vec![group(json!({}))],
            "--install-mode OwnNamespace",
            "but you ask for",
            "OperatorGroupUnsuitable",
        ),
        (
            vec![group(json!({"serviceAccountName": "a"}))],
            "",
            "serviceaccount/a, which is missing",
            "OperatorGroupUnsuitable",
        ),
        (
            vec![("ns/subscriptions/a", json!({"spec": {"name": "demo"}}))],
            "",
            "manages demo",
            "ManagedBySubscription",
        ),
        (
            vec![(CSV, foreign_csv("demo", "0.1.0"))],
            "",
            "installed by other means",
            "InstalledByOtherMeans",
        ),
        (
            vec![("ns/clusterserviceversions/a", foreign_csv("demo", "9.0.0"))],
            "--take-ownership",
            "is older than",
            "DowngradeRefused",
        ),
        (
            vec![("ns/clusterserviceversions/a", owner.clone())],
            "",
            "and so does a",
            "OperatorConflict",
        ),
        (
            vec![("far/clusterserviceversions/a", owner)],
            "",
            "a in far owns the CRD",
            "OperatorConflict",
        ),
    ];
    for (objects, flags, words, reason) in cases {
        let cluster = ApiServer::start();
        // These fill the first page of the list.
        for name in ["a", "b"] {
            cluster.put(&format!("early/clusterserviceversions/{name}"), json!({}));
        }
        for (key, object) in objects {
            cluster.put(key, object);
        }
        let ran = cluster.install(&Scratch::demo(), &format!("--log-format=json {flags}"));
        assert_eq!(reason_of(&ran.exits(6).says(words)), reason, "{words}");
        cluster.assert_writes(&[]);
    }
}

#[test]
fn each_form_of_a_dependency_is_checked_and_an_empty_one_is_refused() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    let needing = |entry: &str| {
        bundle.write("metadata/dependencies.yaml", format!("dependencies: [{entry}]"));
        cluster.install(&bundle, "--dry-run --quiet")
    };
    needing("{type: olm.gvk, value: {group: a.io, version: v1, kind: A}}").exits(6).says("a.io/v1");
    needing("{type: olm.package, value: {packageName: a}}").exits(0).says("package a is needed");
    needing("{type: olm.gvk}, {type: olm.package}").exits(3).says("invalid-dependency");
    let constraint = |value: &str| needing(&format!("{{type: olm.constraint, value: {value}}}"));
    constraint("{gvk: {group: a.io, version: v1, kind: A}}").exits(6).says("a.io/v1");
    constraint("{package: {packageName: a, versionRange: 1.x}}").exits(0).says("a is needed");
    constraint("{cel: {rule: 'false'}}").exits(0).says("requires CEL rule false");
    let resolving = "--with-dependencies --catalog=./tests/fixtures/catalog --dry-run";
    cluster.install(&bundle, resolving).exits(3).says("--allow cel-constraint");
    cluster.install(&bundle, &format!("{resolving} --allow cel-constraint")).exits(0);
}

#[test]
fn the_group_gets_the_widest_mode_that_is_supported() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    bundle.replace(
        Scratch::DEMO_CSV,
        "AllNamespaces, supported: true",
        "AllNamespaces, supported: false",
    );
    let refused = cluster.install(&bundle, "--install-mode AllNamespaces --pull-secret absent");
    refused.exits(6).says("2 problems").says("which takes AllNamespaces");
    cluster.install(&bundle, "").exits(0);
    let group = cluster.get("ns/operatorgroups/bundle-unpacker");
    assert_eq!(group["spec"], json!({"targetNamespaces": ["ns"]}));
}

#[test]
fn a_pull_secret_of_another_namespace_is_copied_and_never_printed() {
    let cluster = ApiServer::start();
    let data = json!({".dockerconfigjson": "eyJhdXRocyI6e319"});
    cluster.put("far/secrets/a", json!({"type": "kubernetes.io/dockerconfigjson", "data": data}));
    let dry_run = cluster.install(&Scratch::demo(), "--pull-secret far/a --dry-run -o yaml");
    assert!(!dry_run.exits(0).prints("kind: Secret").stdout.contains("eyJhdXRocyI6e319"));
    cluster.install(&Scratch::demo(), "--pull-secret far/a").exits(0);
    assert_eq!(cluster.get(&cluster.keys("ns/secrets/")[0])["data"], data);

    let data = json!({".dockerconfigjson": "e30="});
    let mut copy = cluster.get(&cluster.keys("ns/secrets/")[0]);
    copy["data"]["removed"] = "YQ==".into();
    cluster.put(&cluster.keys("ns/secrets/")[0], copy);
    cluster.put("far/secrets/a", json!({"type": "kubernetes.io/dockerconfigjson", "data": data}));
    cluster.install(&Scratch::demo(), "--pull-secret far/a").exits(0);
    assert_eq!(cluster.get(&cluster.keys("ns/secrets/")[0])["data"], data);
    cluster.unpacker("uninstall demo").run().exits(0);
    assert_eq!(cluster.keys("ns/"), [""; 0]);
    assert_eq!(cluster.keys("far/"), ["far/secrets/a"]);
}

#[test]
fn settings_reach_the_csv_that_olm_gets() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    bundle.write("config.yaml", "nodeSelector: {pool: operators}");
    let config = bundle.path().join("config.yaml");
    let flags = format!("--relocate registry.k8s.io=m.example --config {}", config.display());
    cluster.install(&bundle, &format!("--encoding=compact {flags}")).exits(0);
    cluster.carry_out_plans("ns");
    let csv = cluster.get(CSV);
    let pod = csv.pointer(POD).unwrap();
    assert_eq!(pod["nodeSelector"], json!({"pool": "operators"}));
    assert_eq!(pod["containers"][0]["image"], "m.example/pause:3.10");
}
