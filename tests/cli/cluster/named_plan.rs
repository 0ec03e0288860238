//! `install --install-plan`, and what upgrades and `uninstall` then do to that plan.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::{CSV, demo, dependent, manifest_of, reason_of, renamed, with_reader};
use crate::pull::image::Image;
use crate::pull::signatures::signer::Signer;
use crate::support::{Ran, Run, Scratch};

pub const PLAN: &str = "ns/installplans/mine";

fn empty_plan() -> Value {
    json!({"spec": {"approval": "Automatic", "approved": true, "clusterServiceVersionNames": []}})
}

impl ApiServer {
    /// With the plan `mine`, which has no steps.
    pub fn with_plan() -> Self {
        let cluster = Self::start();
        cluster.put(PLAN, empty_plan());
        cluster
    }

    pub fn unpack_as(&self, name: &str, bundle: &Scratch, flags: &str) {
        let words = format!("unpack --encoding=compact --configmap={name} {flags}");
        self.unpacker(&words).arg(bundle.path()).run().exits(0);
        self.take_writes();
    }

    pub fn install_into_plan(&self, words: &str) -> Ran {
        let fixed = "install --no-wait --install-plan=mine --encoding=compact";
        self.unpacker(&format!("{fixed} {words}")).run()
    }

    fn steps(&self) -> Vec<Value> {
        self.get(PLAN)["status"]["plan"].as_array().cloned().unwrap_or_default()
    }

    pub fn configmaps_in_steps(&self) -> Vec<String> {
        let manifests: Vec<_> = self.steps().iter().map(manifest_of).collect();
        let names = manifests.iter().filter_map(|manifest| manifest["name"].as_str());
        names.map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn verifies(&self, package: &str) -> Ran {
        self.unpacker(&format!("verify {package} --timeout=20s")).run()
    }
}

fn path(bundle: &Scratch) -> String {
    bundle.path().display().to_string()
}

/// The plan owns the demo as `a`, and the package `other` as `b`.
fn with_two_bundles() -> ApiServer {
    let cluster = ApiServer::with_plan();
    cluster.unpack_as("a", &with_reader(Scratch::demo(), "get"), "--install-plan=mine");
    cluster.unpack_as("b", &renamed("other"), "--install-plan=mine");
    cluster
}

fn with_two_operators() -> ApiServer {
    let cluster = with_two_bundles();
    cluster.install_into_plan("").exits(0);
    cluster.carry_out_plans("ns");
    cluster
}

#[test]
fn the_bundles_that_the_plan_owns_get_their_steps_in_one_write_and_are_not_copied() {
    let cluster = with_two_bundles();
    cluster.unpack_as("unowned", &renamed("third"), "");
    let owners = cluster.get("ns/configmaps/a")["metadata"]["ownerReferences"].take();
    cluster.put("ns/configmaps/no-bundle", json!({"metadata": {"ownerReferences": owners}}));

    cluster.install_into_plan("").exits(0).prints("installplan/mine configured");
    cluster.assert_writes(&[
        "create ns/operatorgroups/bundle-unpacker",
        "update ns/installplans/mine",
        "create ns/configmaps/installed-demo-",
        "create ns/configmaps/installed-other-",
        "update status of ns/installplans/mine",
    ]);
    assert_eq!(cluster.configmaps_in_steps(), ["a", "b"]);
    let names = &cluster.get(PLAN)["spec"]["clusterServiceVersionNames"];
    assert_eq!(*names, json!(["demo.v0.1.0", "other.v0.1.0"]));
}

#[test]
fn running_it_again_changes_nothing_however_the_bundles_are_named() {
    let cluster = with_two_bundles();
    cluster.install_into_plan("").exits(0);
    cluster.take_writes();
    let (first, second) = (with_reader(Scratch::demo(), "get"), renamed("other"));
    let directories = format!("{} {}", path(&first), path(&second));
    for _ in ["Installing", "Complete"] {
        for sources in ["", "configmap:b configmap:ns/a", &directories] {
            cluster.install_into_plan(sources).exits(0).prints("other.v0.1.0 unchanged");
            cluster.assert_writes(&[]);
        }
        cluster.install(&first, "").exits(0).prints("demo.v0.1.0 unchanged");
        cluster.assert_writes(&[]);
        cluster.carry_out_plans("ns");
    }
}

#[test]
fn a_run_that_is_cut_off_anywhere_is_finished_by_the_next() {
    let third = renamed("third");
    let sources = format!("configmap:a configmap:b {}", path(&third));
    let whole = with_two_bundles();
    whole.install_into_plan(&sources).exits(0);
    for count in 0..whole.take_writes().len() {
        let cluster = with_two_bundles();
        cluster.cut_off_after(count);
        cluster.install_into_plan(&sources).exits(6);
        cluster.script(|_, _| None);
        cluster.install_into_plan(&sources).exits(0);
        assert_eq!(cluster.steps(), whole.steps(), "after {count}");
        assert_eq!(cluster.keys(""), whole.keys(""), "after {count}");
    }
}

#[test]
fn a_dry_run_shows_the_steps_and_writes_nothing() {
    let cluster = with_two_bundles();
    cluster.install_into_plan("--dry-run").exits(0).prints("installplan/mine configured (dry run)");
    let shown = cluster.install_into_plan("--dry-run -o=json").exits(0).json();
    cluster.assert_writes(&[]);
    cluster.install_into_plan("").exits(0);
    let plan = shown["items"].as_array().unwrap().last().unwrap();
    assert_eq!(plan["status"]["plan"], json!(cluster.steps()));
}

#[test]
fn a_plan_that_is_not_free_is_refused_before_any_write() {
    let step = json!({"resolving": "theirs.v1", "resource": {"kind": "Role", "name": "a"}});
    let owner = json!({"kind": "Subscription", "name": "theirs", "uid": "1"});
    let cases = [
        (json!({"status": {"plan": [step]}}), "InstallPlanInUse"),
        (json!({"status": {"bundleLookups": [{"path": "image"}]}}), "InstallPlanInUse"),
        (json!({"metadata": {"ownerReferences": [owner]}}), "InstallPlanInUse"),
        (
            json!({"metadata": {"annotations": {"bundle-unpacker/package": "demo"}}}),
            "InstallPlanInUse",
        ),
        (json!({"spec": {"approval": "Manual", "approved": false}}), "InstallPlanNotApproved"),
        (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), "InstallPlanNotFound"),
    ];
    let refused = |cluster: &ApiServer, reason: &str| {
        for sources in ["", "./tests/fixtures/demo"] {
            let ran = cluster.install_into_plan(&format!("--log-format=json {sources}")).exits(6);
            assert_eq!(reason_of(&ran), reason);
            cluster.assert_writes(&[]);
        }
    };
    for (fields, reason) in cases {
        let cluster = with_two_bundles();
        cluster.patch(PLAN, fields);
        refused(&cluster, reason);
    }
    refused(&ApiServer::start(), "InstallPlanNotFound");

    let cluster = with_two_bundles();
    cluster.put("ns/subscriptions/a", json!({"status": {"installPlanRef": {"name": "mine"}}}));
    refused(&cluster, "InstallPlanInUse");

    let cluster = with_two_bundles();
    let denial = json!({"code": 403, "message": "forbidden: User \"a\" may not"});
    cluster.reject("update status of ns/installplans/mine", denial);
    refused(&cluster, "Forbidden");
}

#[test]
fn our_own_steps_for_another_bundle_are_other_steps() {
    let (cluster, newer) = (with_two_operators(), demo("0.2.0"));
    cluster.install_into_plan("configmap:a").exits(6).says("other.v0.1.0, which is not among");
    let upgrade = cluster.install_into_plan(&format!("configmap:b {}", path(&newer)));
    upgrade.exits(6).says("has other steps, for demo.v0.1.0");
    cluster.assert_writes(&[]);
}

#[test]
fn steps_that_somebody_writes_during_the_run_stay() {
    let cluster = with_two_bundles();
    let theirs = json!([{"resolving": "theirs.v1", "resource": {"kind": "Role", "name": "a"}}]);
    let status = json!({"plan": theirs});
    cluster.script(move |write, objects| {
        if write.starts_with("create ns/configmaps/installed-other") {
            objects.get_mut(PLAN).unwrap()["status"] = status.clone();
        }
        None
    });
    cluster.install_into_plan("").exits(6).says("has other steps");
    assert_eq!(json!(cluster.steps()), theirs);
}

#[test]
fn a_plan_must_own_one_version_of_each_package() {
    let cluster = ApiServer::with_plan();
    cluster.install_into_plan("").exits(6).says("owns no bundle");
    cluster.unpack_as("a", &Scratch::demo(), "--install-plan=mine");
    cluster.unpack_as("b", &demo("0.2.0"), "--install-plan=mine");
    cluster.install_into_plan("").exits(2).says("configmap:a and configmap:b");
    cluster.patch(PLAN, json!({"spec": {"clusterServiceVersionNames": ["absent.v1"]}}));
    cluster.install_into_plan("configmap:b").exits(0).says("names absent.v1");
}

#[test]
fn a_configmap_gets_the_plan_as_an_owner_only_if_it_could_otherwise_go() {
    let cluster = ApiServer::with_plan();
    cluster.put("ns/installplans/earlier", empty_plan());
    cluster.unpack_as("a", &Scratch::demo(), "--install-plan=earlier");
    cluster.unpack_as("b", &renamed("other"), "");
    cluster.patch("ns/configmaps/b", json!({"metadata": {"labels": null}}));
    cluster.install_into_plan("configmap:a configmap:b").exits(0);

    let (a, b) = (cluster.get("ns/configmaps/a"), cluster.get("ns/configmaps/b"));
    assert_eq!(a["metadata"]["ownerReferences"][0]["name"], "earlier");
    assert_eq!(a["metadata"]["ownerReferences"][1]["name"], "mine");
    assert_eq!(b["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(b["metadata"]["labels"]["olm.managed"], "true");
    cluster.take_writes();
    cluster.install_into_plan("").exits(0);
    cluster.assert_writes(&[]);
}

#[test]
fn any_other_source_is_stored_for_the_plan() {
    let (cluster, other) = (ApiServer::with_plan(), with_reader(renamed("other"), "get"));
    cluster.put("/namespaces/far", json!({}));
    cluster.unpack_as("a", &Scratch::demo(), "-n far");
    cluster.install_into_plan(&format!("configmap:far/a {}", path(&other))).exits(0);
    assert_eq!(cluster.keys("ns/installplans/"), [PLAN]);
    assert_eq!(cluster.configmaps_in_steps().len(), 2);
    for name in cluster.configmaps_in_steps() {
        let configmap = cluster.get(&format!("ns/configmaps/{name}"));
        assert_eq!(configmap["metadata"]["ownerReferences"][0]["name"], "mine");
    }
    cluster.carry_out_plans("ns");
    cluster.install_into_plan("").exits(0);
    cluster.assert_writes(&[]);

    // OLM loads the ConfigMap of every step whenever it works on the plan.
    let lost = format!("ns/configmaps/{}", cluster.configmaps_in_steps()[0]);
    cluster.remove(&lost);
    cluster.install_into_plan(&format!("configmap:far/a {}", path(&other))).exits(0);
    assert!(!cluster.get(&lost).is_null());
}

#[test]
fn each_step_of_a_split_bundle_points_at_the_part_that_has_its_object() {
    let (cluster, bundle) = (ApiServer::with_plan(), Scratch::demo());
    for name in ["a", "b", "c"] {
        let crd = bundle.read(super::CRD_FILE);
        let crd = crd.replace("greeting", name).replace("Greeting", &name.to_uppercase());
        bundle.write(&format!("manifests/{name}.yaml"), crd + &"#".repeat(10_000));
    }
    let words =
        "unpack --install-plan=mine --configmap=big --split --encoding=plain --max-size=16000";
    cluster.unpacker(words).arg(bundle.path()).run().exits(0);
    cluster.install_into_plan("").exits(0);
    assert_eq!(cluster.configmaps_in_steps(), ["big", "big-part-2", "big-part-3"]);
    for step in cluster.steps().iter().take(4) {
        let name = manifest_of(step)["name"].as_str().unwrap().to_owned();
        let data = cluster.get(&format!("ns/configmaps/{name}"))["data"].to_string();
        assert!(data.contains(&format!("name: {}", step["resource"]["name"].as_str().unwrap())));
        assert_eq!(step["resolving"], name.replace("big", "demo.v0.1.0"));
    }
    cluster.unpacker("uninstall demo").run().exits(0);
    assert_eq!(cluster.steps(), [Value::Null; 0]);
}

#[test]
fn a_configmap_that_olm_would_read_otherwise_is_not_used_where_it_stands() {
    let cluster = ApiServer::with_plan();
    let words = "unpack ./tests/fixtures/demo --encoding=plain --configmap=opms";
    cluster.unpacker(words).run().exits(0);
    let two = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n\
        apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n";
    let annotations =
        json!({"bundle-unpacker/content-hash": null, "bundle-unpacker/format-version": null});
    let fields = json!({"metadata": {"annotations": annotations}, "data": {"two.yaml": two}});
    cluster.patch("ns/configmaps/opms", fields);
    cluster.install_into_plan("configmap:opms").exits(6).says("would not read two.yaml");

    cluster.unpacker("unpack configmap:opms -n ns --configmap new").run().exits(0);
    cluster.install_into_plan("configmap:new").exits(0);
}

#[test]
fn pull_secrets_reach_the_csv_and_not_the_stored_bundle() {
    let cluster = ApiServer::with_plan();
    let data = json!({".dockerconfigjson": "e30="});
    cluster
        .put("ns/secrets/login", json!({"type": "kubernetes.io/dockerconfigjson", "data": data}));
    cluster.unpack_as("a", &Scratch::demo(), "--install-plan=mine");
    let stored = cluster.get("ns/configmaps/a");
    cluster.install_into_plan("--pull-secret=login").exits(0);
    cluster.carry_out_plans("ns");

    assert!(cluster.get(CSV).to_string().contains(r#""imagePullSecrets":[{"name":"login"}]"#));
    assert_eq!(cluster.get("ns/configmaps/a"), stored);
    cluster.install_into_plan("--pull-secret=login").exits(0).prints("unchanged");
    cluster.assert_writes(&[]);
    cluster.unpacker("uninstall demo").run().exits(0);
    assert_eq!(cluster.steps(), [Value::Null; 0]);
}

#[test]
fn dependencies_join_the_plan_and_a_second_run_accepts_their_steps() {
    let (cluster, bundle) = (ApiServer::with_plan(), dependent(">=0.1.0"));
    let registry = Image::demo().serve();
    let catalog = Scratch::demo();
    let package =
        json!({"type": "olm.package", "value": {"packageName": "demo", "version": "0.1.0"}});
    let blobs = [
        json!({"schema": "olm.package", "name": "demo", "defaultChannel": "a"}),
        json!({"schema": "olm.channel", "package": "demo", "name": "a", "entries": [{"name": "demo.v0.1.0"}]}),
        json!({"schema": "olm.bundle", "package": "demo", "name": "demo.v0.1.0", "image": registry.image(), "properties": [package]}),
    ];
    catalog.write("catalog/all.json", blobs.map(|blob| blob.to_string()).join("\n"));
    let words = format!(
        "{} --with-dependencies --catalog={}/catalog --plain-http={}",
        path(&bundle),
        path(&catalog),
        registry.host
    );
    cluster.install_into_plan(&words).exits(0);
    assert_eq!(cluster.configmaps_in_steps().len(), 2);
    cluster.carry_out_plans("ns");
    cluster.install_into_plan(&words).exits(0).prints("demo.v0.1.0 unchanged");
    cluster.assert_writes(&[]);
}

#[test]
fn an_upgrade_of_one_takes_only_its_steps_out_of_the_plan() {
    let cluster = with_two_operators();
    let mut others = cluster.steps();
    others.retain(|step| step["resolving"] == "other.v0.1.0");
    cluster.install(&demo("0.2.0"), "").exits(0).says("replaces demo.v0.1.0");
    cluster.assert_writes(&[
        "update status of ns/installplans/mine",
        "update ns/configmaps/installed-demo-",
        "create ns/installplans/demo-v0-2-0-",
        "create ns/configmaps/demo-v0-2-0-",
        "update status of ns/installplans/demo-v0-2-0-",
    ]);
    assert_eq!(cluster.steps(), others);
    cluster.verifies("other").exits(0);
}

#[test]
fn a_named_plan_takes_over_from_a_plan_of_our_own() {
    for (version, replaces) in [("0.1.0", ""), ("0.2.0", "demo.v0.1.0")] {
        let cluster = ApiServer::with_plan();
        cluster.have_installed(&Scratch::demo(), "ns");
        let running = cluster.get(CSV);
        cluster.unpack_as("a", &demo(version), "--install-plan=mine");
        cluster.install_into_plan("").exits(0);
        assert_eq!(cluster.keys("ns/installplans/"), [PLAN]);
        assert_eq!(manifest_of(&cluster.steps()[0])["replaces"], replaces);
        assert_eq!(cluster.get(CSV), running);
    }
}

#[test]
fn uninstalling_each_leaves_the_plan_and_its_bundles_ready_for_another_install() {
    let cluster = with_two_operators();
    cluster.unpacker("uninstall demo --dry-run").run().prints("mine configured (dry run)");
    cluster.assert_writes(&[]);
    cluster.unpacker("uninstall demo").run().exits(0).prints("reader deleted").says("it stays");
    assert_eq!(cluster.configmaps_in_steps(), ["b"]);
    let listed = cluster.unpacker("verify -A -o=json").run().exits(0).json();
    assert_eq!(listed["operators"].as_array().unwrap().len(), 1);
    cluster.unpacker("uninstall demo").run().exits(0).says("is not installed");

    cluster.install_into_plan("").exits(0).prints("other.v0.1.0 unchanged");
    cluster.carry_out_plans("ns");
    for package in ["other", "demo"] {
        cluster.verifies(package).exits(0);
        cluster.unpacker(&format!("uninstall {package}")).run().exits(0);
    }
    assert_eq!(cluster.keys("ns/"), ["ns/configmaps/a", "ns/configmaps/b", PLAN]);
    assert_eq!(cluster.get(PLAN)["status"], Value::Null);
}

#[test]
fn a_step_that_fails_counts_only_for_the_packages_that_it_holds_up() {
    let cluster = with_two_operators();
    let mut steps = cluster.steps();
    steps.last_mut().unwrap()["status"] = "Unknown".into();
    cluster.patch(PLAN, json!({"status": {"phase": "Failed", "message": "no", "plan": steps}}));
    cluster.verifies("demo").exits(0);
    assert_eq!(cluster.verifies("other -o=json").exits(7).json()["reason"], "InstallPlanFailed");

    cluster.install_into_plan("").exits(0).prints("demo.v0.1.0 unchanged");
    let status = cluster.get(PLAN)["status"].take();
    assert_eq!((&status["phase"], &status["message"]), (&json!("Installing"), &Value::Null));
    for step in cluster.steps() {
        // The account exists, and is left as it is.
        let is_repeated =
            step["resolving"] == "other.v0.1.0" && step["resource"]["kind"] != "ServiceAccount";
        assert_eq!(step["status"] == "Unknown", is_repeated);
    }
}

#[test]
fn our_finished_plans_make_room_so_that_olm_does_not_delete_the_users() {
    // The user's plan has steps, has not had any yet, or loses its last ones in this very run.
    for installed in ["configmap:a configmap:b", "", "configmap:a"] {
        let cluster = with_two_bundles();
        if !installed.is_empty() {
            cluster.install_into_plan(installed).exits(0);
            cluster.carry_out_plans("ns");
        }
        for name in ["aa", "bb", "cc", "dd"] {
            cluster.have_installed(&renamed(name), "ns");
        }
        let oldest =
            cluster.keys("ns/installplans/aa").remove(0).replace("ns/installplans", "installplan");

        // An upgrade takes the place of its own earlier plan.
        let changed = with_reader(renamed("bb"), "get");
        let shown = cluster.install(&changed, "--dry-run --take-ownership").exits(0);
        assert!(!shown.stderr.contains("five plans"), "{}", shown.stderr);

        cluster
            .install(&demo("0.2.0"), "--dry-run")
            .exits(0)
            .says(&format!("{oldest} would be removed"));
        cluster.assert_writes(&[]);
        cluster.install(&demo("0.2.0"), "").exits(0).prints(&format!("{oldest} deleted"));
        let plans = cluster.keys("ns/installplans/");
        assert!(plans.len() == 5 && plans.contains(&PLAN.to_owned()), "{plans:?}");
    }
}

#[test]
fn a_users_plan_that_cannot_be_spared_is_named() {
    let cluster = ApiServer::with_plan();
    let owner = json!({"kind": "Subscription", "name": "theirs", "uid": "1"});
    for name in ["a", "b", "c", "d"] {
        cluster.put(
            &format!("ns/installplans/{name}"),
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
    }
    for flags in ["--dry-run", ""] {
        cluster.install(&Scratch::demo(), flags).exits(0).says("may delete installplan/mine");
    }
}

#[test]
fn steps_take_the_place_of_the_lookups_once_each_has_its_bundle() {
    let (cluster, registry) = (ApiServer::with_plan(), Image::demo().serve());
    // This equal copy comes from no image, and must not be the one that is chosen.
    cluster.unpack_as("a", &Scratch::demo(), "--install-plan=mine");
    let words = format!(
        "unpack {} --plain-http={} --install-plan=mine --configmap=b --encoding=compact",
        registry.image(),
        registry.host
    );
    cluster.unpacker(&words).run().exits(0);
    cluster.take_writes();
    let annotations = cluster.get("ns/configmaps/b")["metadata"]["annotations"].take();
    let digest = annotations["bundle-unpacker/source-digest"].as_str().unwrap();

    let mut lookups = vec![
        json!({"path": registry.image()}),
        json!({"path": format!("mirror.example/demo@{digest}")}),
        json!({"identifier": "demo.v0.1.0"}),
        json!({"path": "a.example/absent:v1", "identifier": "demo.v0.1.0"}),
    ];
    cluster.patch(PLAN, json!({"status": {"bundleLookups": lookups}}));
    cluster.install_into_plan("").exits(6).says("came from: a.example/absent:v1\n");
    cluster.assert_writes(&[]);

    lookups.pop();
    cluster.patch(PLAN, json!({"status": {"bundleLookups": lookups}}));
    cluster.install_into_plan("").exits(0);
    let writes = cluster.take_writes();
    assert_eq!(writes.iter().filter(|write| write.starts_with("update status")).count(), 1);
    assert_eq!(cluster.configmaps_in_steps(), ["b"]);
    assert_eq!(cluster.get(PLAN)["status"]["bundleLookups"], Value::Null);
}

#[test]
fn an_object_whose_step_cannot_hold_its_mark_is_uninstalled_too() {
    const READER: &str = "/clusterroles/reader";
    let bundle = Scratch::demo();
    let in_doubt = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n\
        metadata:\n  name: reader\n  labels:\n    a: !local b\n";
    bundle.write("manifests/reader.yaml", in_doubt);
    for keeps_plan in [true, false] {
        let cluster = ApiServer::with_plan();
        cluster.unpack_as("a", &bundle, "--install-plan=mine");
        cluster.install_into_plan("").exits(0);
        cluster.carry_out_plans("ns");
        // The mock reads no YAML, and has taken this for an object that OLM generates.
        cluster.remove(READER);
        cluster.put(READER, json!({"metadata": {"labels": {"olm.managed": "true"}}}));
        if !keeps_plan {
            cluster.unpacker("install --install-plan=mine --timeout=20s").run().exits(0);
            cluster.remove(PLAN);
        }
        cluster.unpacker("uninstall demo").run().exits(0).prints("clusterrole/reader deleted");
    }
}

#[test]
fn a_key_refuses_the_plans_configmaps_and_points_to_launch() {
    let (cluster, signer) = (with_two_bundles(), Signer::new());
    let advice = "give the key or the policy to launch";
    cluster.install_into_plan(&format!("configmap:a {}", signer.flag())).exits(5).says(advice);
    let mut install = cluster.unpacker("install --install-plan=mine --no-wait");
    install.env("BUNDLE_UNPACKER_VERIFY_KEY", signer.file.path()).run().exits(5).says(advice);
    cluster.assert_writes(&[]);
}

#[test]
fn a_missing_permission_for_an_object_of_ours_is_not_blamed_on_the_object() {
    let cluster = with_two_bundles();
    let message = "forbidden: User \"a\" cannot create resource \"operatorgroups\"";
    cluster.reject(
        "create ns/operatorgroups/bundle-unpacker",
        json!({"code": 403, "message": message}),
    );
    cluster.install_into_plan("").exits(6).says("let that user create operatorgroups");
    cluster.assert_writes(&[]);
}
