//! A healthy operator stays up, and success means that the CSV which was asked for runs.

use serde_json::json;

use super::api_server::ApiServer;
use super::{CRD, CRD_FILE, CSV, PROPERTIES, demo, first_step};
use crate::support::{Run, Scratch, fixture};

const NEWER: &str = "ns/clusterserviceversions/demo.v0.2.0";

fn installed() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster
}

/// As OLM leaves it while 0.2.0 cannot start.
fn half_upgraded() -> ApiServer {
    let cluster = installed();
    cluster.have_installed(&demo("0.2.0"), "ns");
    cluster.patch(CSV, json!({"status": {"phase": "Replacing"}}));
    cluster
        .patch(NEWER, json!({"status": {"phase": "Failed", "reason": "UnsupportedOperatorGroup"}}));
    cluster
}

fn replaces(cluster: &ApiServer) -> String {
    let plan = cluster.get(&cluster.keys("ns/installplans/")[0]);
    first_step(&plan)["replaces"].as_str().unwrap().into()
}

/// The demo with a comment, CRLF, UTF-16, another order of keys, other file names, and the fields
/// that generators add.
fn resaved() -> Scratch {
    let bundle = Scratch::demo();
    bundle.replace(
        Scratch::DEMO_CSV,
        "{type: OwnNamespace, supported: true}",
        "{supported: yes, type: 'OwnNamespace'} # mine",
    );
    let generated =
        "status: {}\nmetadata:\n  namespace: placeholder\n  creationTimestamp: null\n  name";
    bundle.replace(Scratch::DEMO_CSV, "metadata:\n  name", generated);
    bundle.replace(Scratch::DEMO_CSV, "\n", "\r\n");
    let utf16 = format!("\u{feff}{}", bundle.read(CRD_FILE))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    std::fs::remove_file(bundle.write("manifests/a.yaml", utf16).path().join(CRD_FILE)).unwrap();
    bundle
}

#[test]
fn the_same_meaning_in_other_bytes_changes_nothing() {
    let cluster = installed();
    cluster.install(&resaved(), "--encoding=plain").exits(0).prints("demo.v0.1.0 unchanged");
    cluster.assert_writes(&[]);
}

/// The file was written by the first release and OLM, and must never be regenerated.
#[test]
fn what_the_first_release_installed_is_kept_upgraded_and_uninstalled() {
    let start = || {
        let (cluster, text) =
            (ApiServer::start(), std::fs::read(fixture("format-1/installed.json")));
        let objects: serde_json::Map<_, _> = serde_json::from_slice(&text.unwrap()).unwrap();
        for (key, object) in objects {
            cluster.put(&key, object);
        }
        cluster
    };
    let cluster = start();
    cluster.install(&resaved(), "").exits(0).prints("demo.v0.1.0 unchanged");
    cluster.remove(&cluster.keys("ns/installplans/")[0]);
    cluster.remove(&cluster.keys("ns/configmaps/demo-v0")[0]);
    cluster.install(&Scratch::demo(), "").exits(0).prints("demo.v0.1.0 unchanged");
    cluster.assert_writes(&[]);
    cluster.install(&demo("0.2.0"), "").exits(0).says("replaces demo.v0.1.0");

    // The garbage collector deletes the stored bundle with its plan.
    let cluster = start();
    cluster.install(&demo("0.2.0"), "").exits(0);
    cluster.remove(&cluster.keys("ns/configmaps/demo-v0-1")[0]);
    cluster.install(&resaved(), "").exits(0).says("demo.v0.1.0 is applied again");

    let cluster = start();
    cluster.unpacker("uninstall demo --delete-crds").run().exits(0);
    assert_eq!(cluster.keys(""), ["/namespaces/ns"]);
}

#[test]
fn the_next_version_takes_the_place_of_an_unfinished_one_and_not_of_the_one_that_runs() {
    let cluster = half_upgraded();
    let ran = cluster.install(&demo("0.2.1"), "--dry-run").exits(0);
    ran.says("demo.v0.2.0 would be removed first")
        .says("demo.v0.1.0 would be removed once demo.v0.2.1 runs");
    cluster.install(&demo("0.2.1"), "").exits(0);
    assert_eq!(cluster.keys("ns/clusterserviceversions/"), [CSV]);
    assert_eq!(replaces(&cluster), "demo.v0.1.0");
    for key in ["ns/deployments/demo", "ns/configmaps/demo-settings"] {
        assert!(
            cluster.get(key)["metadata"]["ownerReferences"].to_string().contains("demo.v0.1.0")
        );
    }
}

#[test]
fn a_failed_upgrade_leaves_one_provider_and_going_back_restores_the_old_csv() {
    let cluster = half_upgraded();
    let properties =
        || cluster.get(CSV)["metadata"]["annotations"][PROPERTIES].as_str().unwrap().to_owned();
    let before = properties();
    cluster
        .unpacker("install")
        .arg(demo("0.2.0").path())
        .run()
        .exits(7)
        .says("previous version, demo.v0.1.0");
    assert!(before.contains(r#""olm.package""#) && !properties().contains(r#""olm."#));

    cluster.install(&Scratch::demo(), "").exits(0).says("upgrade to demo.v0.2.0 is withdrawn");
    assert_eq!(cluster.keys("ns/clusterserviceversions/"), [CSV]);
    assert_eq!((properties(), &cluster.get(CSV)["status"]["phase"]), (before, &json!("Pending")));
    assert!(cluster.get("ns/deployments/demo").is_object());
}

#[test]
fn going_back_may_be_cut_off_anywhere() {
    for count in 0.. {
        let cluster = half_upgraded();
        cluster.cut_off_after(count);
        let is_done = cluster.install(&Scratch::demo(), "").code == Some(0);
        cluster.script(|_, _| None);
        cluster.install(&Scratch::demo(), "").exits(0);
        assert_eq!(cluster.get(CSV)["status"]["phase"], "Pending", "after {count}");
        assert_eq!(cluster.keys("ns/installplans/demo-v0-1-0").len(), 1);
        if is_done {
            break;
        }
    }
}

#[test]
fn an_operator_that_must_not_be_upgraded_is_not_changed() {
    let (cluster, bundle) = (installed(), Scratch::demo());
    let condition = json!({"type": "Upgradeable", "status": "False", "message": "migrating"});
    cluster.put("ns/operatorconditions/demo.v0.1.0", json!({"spec": {"conditions": [condition]}}));
    bundle.replace(Scratch::DEMO_CSV, "does nothing", "rests");
    cluster.install(&bundle, "").exits(6).says("Upgradeable=False: migrating");
    cluster.assert_writes(&[]);
    let overrides = json!([{"type": "Upgradeable", "status": "True"}]);
    cluster.patch("ns/operatorconditions/demo.v0.1.0", json!({"spec": {"overrides": overrides}}));
    cluster.complete_plans_at_once();
    cluster.install(&bundle, "").exits(0);
}

#[test]
fn the_old_csv_is_no_success_when_our_plan_is_deleted() {
    let cluster = installed();
    let (install, mut plans) = (demo("0.2.0"), Vec::new());
    // The second source keeps the run going while the first one's plan goes.
    cluster.script(move |write, objects| {
        plans.extend(write.strip_prefix("update status of ").map(str::to_owned));
        objects.retain(|key, _| plans.len() < 2 || *key != plans[0]);
        None
    });
    let other = super::renamed("other");
    let ran = cluster.unpacker("install --timeout=3s").arg(install.path()).arg(other.path()).run();
    ran.exits(7).says("the InstallPlan of demo.v0.2.0 was deleted");
    assert_eq!(cluster.keys("/clusterroles/demo.v0.1.0").len(), 1);
}

#[test]
fn a_crd_that_moves_to_a_later_part_no_longer_names_the_old_csv() {
    let cluster = installed();
    cluster
        .install(&demo("0.2.0"), "--encoding=plain --max-size=2200")
        .exits(0)
        .prints("-part-2 created");
    assert!(!cluster.get(CRD)["metadata"].to_string().contains("installed-alongside"));
}

#[test]
fn a_pull_secret_leaves_yaml_that_go_may_read_differently_as_it_was_typed() {
    let (cluster, bundle) = (ApiServer::start(), Scratch::demo());
    let data = json!({".dockerconfigjson": "e30="});
    cluster
        .put("ns/secrets/login", json!({"type": "kubernetes.io/dockerconfigjson", "data": data}));
    bundle.replace(Scratch::DEMO_CSV, "displayName: Demo", "displayName: !!binary RGVtbw==");
    cluster.install(&bundle, "--pull-secret login --encoding=plain").exits(0);
    let stored = cluster.get(&cluster.keys("ns/configmaps/demo-v0")[0])["data"].take();
    let added = format!("\"imagePullSecrets\": [{{\"name\":\"login\"}}]\n{:16}", "");
    let text = stored["demo.clusterserviceversion.yaml"].as_str().unwrap();
    assert!(
        text.contains(&added) && text.replace(&added, "") == bundle.read(Scratch::DEMO_CSV),
        "{text}"
    );
}

#[test]
fn a_downgrade_keeps_the_group_and_the_running_operator() {
    let cluster = ApiServer::start();
    cluster.put("ns/operatorgroups/own", json!({"spec": {"targetNamespaces": ["ns"]}}));
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster.have_installed(&demo("0.2.0"), "ns");
    cluster.remove(CSV);
    cluster.install(&Scratch::demo(), "").exits(6).says("--allow-downgrade");
    cluster
        .install(&Scratch::demo(), "--allow-downgrade --dry-run")
        .exits(0)
        .says("would watch ns");
    cluster.install(&Scratch::demo(), "--allow-downgrade").exits(0);
    assert_eq!(replaces(&cluster), "demo.v0.2.0");
    assert_eq!(cluster.get(NEWER)["spec"].get("replaces"), None);
    assert_eq!(cluster.keys("ns/operatorgroups/"), ["ns/operatorgroups/own"]);
}

#[test]
fn what_the_new_pods_need_is_not_taken_away() {
    let (container, pod) = (format!("\n{:20}image:", ""), format!("\n{:16}containers:", ""));
    let key = "{name: demo-settings, key: a}";
    let uses = [
        (&container, "envFrom: [{configMapRef: {name: demo-settings}}]".into(), 6),
        (&container, format!("env: [{{name: A, valueFrom: {{configMapKeyRef: {key}}}}}]"), 6),
        (&pod, "volumes: [{name: v, configMap: {name: demo-settings}}]".into(), 6),
        (
            &pod,
            "volumes: [{name: v, projected: {sources: [{configMap: {name: demo-settings}}]}}]"
                .into(),
            6,
        ),
        (&pod, "volumes: [{name: v, configMap: {name: demo-settings, optional: true}}]".into(), 0),
        (&pod, "volumes: [{name: unmounted, configMap: {name: demo-settings}}]".into(), 0),
        (&pod, "volumes: [{name: v, secret: {secretName: demo-settings}}]".into(), 0),
    ];
    let cluster = installed();
    for version in ["0.1.0", "0.2.0"] {
        for (place, field, code) in &uses {
            let (bundle, indent) = (demo(version), place.trim_end_matches(|it: char| it != ' '));
            bundle.replace(Scratch::DEMO_CSV, place, &format!("{indent}{field}{place}"));
            let mount = format!("\n{:20}volumeMounts: [{{name: v, mountPath: /v}}]", "");
            if field.contains("{name: v,") {
                bundle.replace(Scratch::DEMO_CSV, &container, &(mount + &container));
            }
            cluster.install(&bundle, "--dry-run").exits(0);
            bundle.replace("manifests/settings.configmap.yaml", "demo-settings", "renamed");
            let ran = cluster.install(&bundle, "--dry-run").exits(*code);
            assert_eq!(ran.stderr.contains("no longer brings configmap/demo-settings"), *code == 6);
        }
        let bundle = demo(version);
        bundle.replace(Scratch::DEMO_CSV, "- serviceAccountName: demo", "- serviceAccountName: b");
        cluster.install(&bundle, "").exits(6).says("no longer brings serviceaccount/demo");
    }
    cluster.assert_writes(&[]);
}

#[test]
fn a_pull_secret_that_goes_is_a_warning() {
    let (cluster, bundle) = (ApiServer::start(), demo("0.2.0"));
    let data = json!({".dockerconfigjson": "e30="});
    cluster
        .put("far/secrets/login", json!({"type": "kubernetes.io/dockerconfigjson", "data": data}));
    cluster.install(&Scratch::demo(), "--encoding=compact --pull-secret far/login").exits(0);
    cluster.carry_out_plans("ns");
    let copy = cluster.get(&cluster.keys("ns/secrets/")[0])["metadata"]["name"].take();
    let place = format!("\n{:16}containers:", "");
    let naming = format!("\n{:16}imagePullSecrets: [{{name: {copy}}}]{place}", "");
    bundle.replace(Scratch::DEMO_CSV, &place, &naming);
    cluster.install(&bundle, "--dry-run").exits(0).says("no longer brings secret/login-");
    let ran = cluster.install(&bundle, "--dry-run --pull-secret far/login").exits(0);
    assert!(!ran.stderr.contains("no longer brings"), "{ran:?}");
}

#[test]
fn an_earlier_release_of_the_same_version_is_a_downgrade() {
    let released = |release: &str| {
        let (bundle, field) = (Scratch::demo(), format!("  release: '{release}'\n  installModes"));
        bundle.replace(Scratch::DEMO_CSV, "  installModes", &field);
        bundle.replace(Scratch::DEMO_CSV, "demo.v0.1.0", &format!("demo-v0.1.0-{release}"));
        bundle
    };
    let cluster = ApiServer::start();
    cluster.have_installed(&released("3"), "ns");
    // The second time, as an OLM leaves it that does not know the field.
    for release in [json!("3"), json!(null)] {
        let csv = "ns/clusterserviceversions/demo-v0.1.0-3";
        cluster.patch(csv, json!({"spec": {"release": release}}));
        for older in [released("1"), Scratch::demo()] {
            cluster.install(&older, "").exits(6).says("release 3").says("--allow-downgrade");
            cluster.install(&older, "--dry-run --allow-downgrade").exits(0);
        }
        cluster.install(&released("10"), "--dry-run").exits(0);
    }
    let [third, first] = ["3", "1"].map(released);
    let diff = cluster.unpacker("diff").arg(third.path()).arg(first.path()).run();
    diff.exits(0).prints("is older than demo-v0.1.0-3");
}
