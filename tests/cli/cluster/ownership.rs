//! What is another's stays another's.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CRD, CRD_FILE, CSV, demo, foreign_csv, renamed, with_reader};
use crate::support::{Run, Scratch};

const READER: &str = "/clusterroles/reader";

fn beside_the_demo() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&with_reader(Scratch::demo(), "get"), "ns");
    cluster
}

fn planned(cluster: &ApiServer, package: &str) -> String {
    cluster.get(&cluster.keys(&format!("ns/installplans/{package}"))[0])["status"].to_string()
}

/// As anybody may who can edit ConfigMaps.
fn add_to_inventory(cluster: &ApiServer, objects: &[(&str, &str)]) {
    let key = &cluster.keys("ns/configmaps/installed-demo")[0];
    let text = cluster.get(key)["data"]["objects.json"].take();
    let mut listed: Vec<Value> = serde_json::from_str(text.as_str().unwrap()).unwrap();
    listed.extend(
        objects
            .iter()
            .map(|(kind, name)| json!({"group": "", "version": "v1", "kind": kind, "name": name})),
    );
    cluster.patch(key, json!({"data": {"objects.json": json!(listed).to_string()}}));
}

#[test]
fn a_name_that_a_neighbour_has_is_refused_and_the_neighbour_named() {
    let changed = |file, old, new| {
        let other = renamed("other");
        other.replace(file, old, new);
        other
    };
    let with_crd = renamed("other");
    with_crd.write(
        "manifests/theirs.yaml",
        Scratch::demo().read(CRD_FILE).replace("Namespaced", "Cluster"),
    );
    let cases = [
        (changed(Scratch::DEMO_CSV, "other.v0.1.0", "demo.v0.1.0"), "has that name for its CSV"),
        (
            changed(Scratch::DEMO_CSV, "- name: other\n", "- name: demo\n"),
            "a Deployment named demo",
        ),
        (with_reader(renamed("other"), "delete"), "would overwrite clusterrole/reader"),
        (with_crd, "would overwrite customresourcedefinition/greetings.demo.example.com"),
    ];
    for (other, words) in cases {
        let cluster = beside_the_demo();
        cluster.install(&other, "").exits(6).says(words).says("package demo");
        cluster.assert_writes(&[]);

        let (cluster, demo) = (ApiServer::start(), with_reader(Scratch::demo(), "get"));
        cluster.install(&other, &demo.path().display().to_string()).exits(6);
        cluster.assert_writes(&[]);
    }
}

#[test]
fn the_flag_takes_over_an_object_but_not_an_operator() {
    let cluster = beside_the_demo();
    let other = with_reader(renamed("other"), "delete");
    cluster.install(&other, "--take-ownership").exits(0).says("takes clusterrole/reader over");
    assert!(planned(&cluster, "other").contains("reader"));
    other.replace(Scratch::DEMO_CSV, "- name: other\n", "- name: demo\n");
    cluster.install(&other, "--take-ownership").exits(6).says("a Deployment named demo");
}

#[test]
fn what_was_made_without_olm_is_not_overwritten() {
    let helm = json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "theirs"}}});
    for key in ["ns/deployments/demo", "ns/configmaps/demo-settings", READER] {
        let cluster = ApiServer::start();
        cluster.put(key, helm.clone());
        cluster
            .install(&with_reader(Scratch::demo(), "get"), "")
            .exits(6)
            .says("the Helm release theirs");
        cluster.assert_writes(&[]);
    }
}

#[test]
fn an_identical_object_is_shared_and_goes_with_its_last_user() {
    for [first, last] in [["demo", "other"], ["other", "demo"]] {
        let (cluster, other) = (beside_the_demo(), with_reader(renamed("other"), "get"));
        other.replace("manifests/settings.configmap.yaml", "other-settings", "demo-settings");
        cluster.have_installed(&other, "ns");
        let uninstall = |package| cluster.unpacker(&format!("uninstall {package}")).run().exits(0);
        uninstall(first).says(&format!("reader stays, as another operator uses it: {last}.v0.1.0"));
        // As the garbage collector does, which would delete it if no owner were left.
        let settings = "ns/configmaps/demo-settings";
        let mut owners = cluster.get(settings)["metadata"]["ownerReferences"].take();
        owners.as_array_mut().unwrap().retain(|owner| owner["name"] == format!("{last}.v0.1.0"));
        assert_ne!(owners, json!([]));
        cluster.patch(settings, json!({"metadata": {"ownerReferences": owners}}));
        uninstall(last).prints("clusterrole/reader deleted").prints("demo-settings deleted");
    }
}

#[test]
fn a_shared_object_that_an_upgrade_drops_gets_its_other_user_as_an_owner_first() {
    let (cluster, other, file) =
        (beside_the_demo(), renamed("other"), "manifests/settings.configmap.yaml");
    cluster.have_installed(other.replace(file, "other-settings", "demo-settings"), "ns");
    other.replace(file, "demo-settings", "other-settings").replace(
        Scratch::DEMO_CSV,
        "0.1.0",
        "0.2.0",
    );
    cluster.install(&other, "").exits(0);
    assert!(
        cluster.get("ns/configmaps/demo-settings")["metadata"].to_string().contains("demo.v0.1.0")
    );
}

#[test]
fn a_borrowed_object_that_has_gone_is_made_by_the_next_install() {
    let (cluster, settings) = (ApiServer::start(), "ns/configmaps/demo-settings");
    cluster.put(settings, json!({"data": {"greeting": "hello"}}));
    cluster.have_installed(&Scratch::demo(), "ns");
    assert!(!planned(&cluster, "demo").contains("demo-settings"));
    cluster.install(&Scratch::demo(), "").exits(0).prints("demo.v0.1.0 unchanged");
    cluster.remove(settings);
    cluster.have_installed(&Scratch::demo(), "ns");
    assert_eq!(cluster.get(settings)["data"]["greeting"], "hello");
}

#[test]
fn the_objects_of_an_operator_that_olm_installed_by_other_means_are_upgraded_with_it() {
    let cluster = ApiServer::start();
    cluster.put(CSV, foreign_csv("demo", "0.1.0"));
    cluster.put(READER, json!({"metadata": {"labels": {"olm.managed": "true"}}}));
    let bundle = with_reader(demo("0.2.0"), "get");
    let refusal = cluster.install(&bundle, "").exits(6).says("adopt demo.v0.1.0");
    assert!(!refusal.stderr.contains("reader"), "{refusal:?}");
    cluster.install(&bundle, "--take-ownership").exits(0);
    assert!(planned(&cluster, "demo").contains("reader"));
}

#[test]
fn another_install_of_the_package_has_no_claim_on_what_it_never_had() {
    let cluster = ApiServer::start();
    for (namespace, bundle) in [("far", Scratch::demo()), ("ns", with_reader(demo("0.2.0"), "get"))]
    {
        cluster.put(
            &format!("{namespace}/operatorgroups/own"),
            json!({"spec": {"targetNamespaces": [namespace]}}),
        );
        cluster.have_installed(&bundle, namespace);
        let csv = &cluster.keys(&format!("{namespace}/clusterserviceversions/"))[0];
        cluster
            .patch(csv, json!({"metadata": {"annotations": {"olm.targetNamespaces": namespace}}}));
    }
    cluster.unpacker("uninstall demo").run().exits(0).prints("clusterrole/reader deleted");
}

#[test]
fn a_neighbours_identical_crd_is_neither_touched_nor_claimed_to_be_provided() {
    let (cluster, other) = (beside_the_demo(), renamed("other"));
    other.write("manifests/theirs.yaml", Scratch::demo().read(CRD_FILE));
    cluster.have_installed(&other, "ns");
    assert!(!planned(&cluster, "other").contains("demo.example.com"));
    cluster.unpacker("uninstall other --delete-crds").run().exits(0);
    assert_eq!(cluster.keys("/customresourcedefinitions/"), [CRD]);
}

#[test]
fn an_edited_inventory_deletes_nothing_that_is_not_ours() {
    let cluster = beside_the_demo();
    cluster.have_installed(&renamed("other"), "ns");
    // The same hand can remove all that speaks for the neighbour in ConfigMaps.
    cluster.remove(&cluster.keys("ns/configmaps/installed-other")[0]);
    cluster.remove(&cluster.keys("ns/installplans/other")[0]);
    let managed = json!({"metadata": {"labels": {"olm.managed": "true"}}});
    let victims =
        ["/clusterroles/admin", "ns/secrets/precious", "/customresourcedefinitions/a.b.io"];
    for key in &victims {
        cluster.put(key, managed.clone());
    }
    let others =
        || cluster.keys("").into_iter().filter(|key| key.contains("other")).collect::<Vec<_>>();
    let before = others();
    let listed = [
        ("Namespace", "ns"),
        ("ClusterRole", "admin"),
        ("BundleSecret", "precious"),
        ("CustomResourceDefinition", "a.b.io"),
        ("CustomResourceDefinition", "greetings.other.example.com"),
        ("ClusterServiceVersion", "other.v0.1.0"),
        ("ConfigMap", "other-settings"),
    ];
    add_to_inventory(&cluster, &listed);
    let says = "clusterrole/admin stays, as nothing on it shows";
    cluster.have_installed(&demo("0.2.0"), "ns");
    cluster.remove(CSV);
    cluster
        .unpacker("install")
        .arg(demo("0.2.0").path())
        .run()
        .exits(0)
        .says(says)
        .prints("reader deleted");

    add_to_inventory(&cluster, &listed);
    let ran = cluster.unpacker("uninstall demo --delete-crds").run().exits(0);
    ran.says(says).says("namespace/ns stays");
    assert!(victims.iter().chain(&["/namespaces/ns"]).all(|key| cluster.get(key).is_object()));
    assert_eq!(others(), before);
}

#[test]
fn what_a_subscribed_operator_has_too_stays() {
    let by_its_plan = |cluster: &ApiServer| {
        let step = json!({"resolving": "theirs.v1", "resource": {"kind": "ClusterRole", "name": "reader"}});
        cluster.put("far/installplans/theirs", json!({"status": {"plan": [step]}}));
    };
    let by_olms_update = |cluster: &ApiServer| {
        cluster.put(
            READER,
            json!({"metadata": {"labels": {"olm.managed": "true", "olm.owner": "theirs.v1"}}}),
        );
    };
    for shows in [by_its_plan, by_olms_update] {
        let cluster = beside_the_demo();
        cluster.put("far/clusterserviceversions/theirs.v1", foreign_csv("theirs", "1.0.0"));
        shows(&cluster);
        cluster.unpacker("uninstall demo").run().exits(0).says("uses it: theirs.v1 in far");
        assert_eq!(cluster.keys("/clusterrole"), [READER]);
    }
}

#[test]
fn an_unmarked_object_of_the_first_release_goes_only_if_its_plan_has_vouched_for_it() {
    for has_plan in [true, false] {
        let cluster = beside_the_demo();
        let plan = &cluster.keys("ns/installplans/")[0];
        cluster.patch(READER, json!({"metadata": {"annotations": null}}));
        cluster.patch(
            plan,
            json!({"metadata": {"annotations": {"bundle-unpacker/marks-objects": null}}}),
        );
        if !has_plan {
            cluster.remove(plan);
        }
        cluster.install(&with_reader(demo("0.2.0"), "list"), "--dry-run").exits(0);
        // The first run deletes the plan, and gets no further.
        cluster.script(|write, _| write.starts_with("delete ns/clusterservice").then_some(403));
        cluster.unpacker("uninstall demo").run().exits(6);
        cluster.script(|_, _| None);
        cluster.unpacker("uninstall demo").run().exits(0);
        assert_eq!(cluster.get(READER).is_null(), has_plan);
    }
}

#[test]
fn an_object_that_olm_makes_again_and_again_is_told_of_once() {
    let cluster = beside_the_demo();
    let keys = [cluster.keys("ns/roles/").remove(0), cluster.keys("ns/rolebindings/").remove(0)];
    let (objects, mut rounds) = (keys.clone().map(|key| cluster.get(&key)), 0..8);
    // Each comes back as the other goes.
    cluster.script(move |write, all| {
        let other = usize::from(write.contains("ns/roles/"));
        if write.starts_with("delete ns/role")
            && let Some(round) = rounds.next()
        {
            let mut again = objects[other].clone();
            again["metadata"]["uid"] = format!("again-{round}").into();
            all.insert(keys[other].clone(), again);
        }
        None
    });
    let told = cluster.unpacker("uninstall demo").run().exits(0).stdout;
    assert!(
        cluster.take_writes().iter().filter(|write| write.starts_with("delete ns/roles/")).count()
            > 1
    );
    assert_eq!(told.lines().filter(|line| line.starts_with("role/")).count(), 1, "{told}");
}

#[test]
fn the_plan_tells_where_to_look_when_the_inventory_is_gone() {
    let cluster = beside_the_demo();
    cluster.remove(&cluster.keys("ns/configmaps/installed-demo")[0]);
    cluster.unpacker("uninstall demo").run().exits(0).prints("clusterrole/reader deleted");
    assert_eq!(cluster.keys("/"), [CRD, "/namespaces/ns"]);
}
