//! `install` remembers an operator's settings, and does not drop edits to its CSV unasked.

use serde_json::{Value, json};

use super::availability::Availability;
use super::in_place::container;
use super::install::{deployment, setting};
use crate::harness::{Namespace, crane, registry};
use crate::install::demo::{Demo, IMAGE};
use crate::support::Run;

/// Writes a file for `--config`, and gives the flag.
pub fn config_flag(folder: &tempfile::TempDir, config: &impl ToString) -> String {
    let path = folder.path().join("config.yaml");
    std::fs::write(&path, config.to_string()).unwrap();
    format!("--config={}", path.display())
}

/// The container's variables as `NAME=VALUE`, without the one that OLM adds.
pub fn variables(namespace: &Namespace, demo: &Demo) -> Vec<String> {
    let env = container(namespace, demo)["env"].take();
    let own = env.as_array().unwrap().iter().filter(|one| one["name"] != "OPERATOR_CONDITION_NAME");
    own.map(|one| format!("{}={}", one["name"], one["value"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn settings_last_through_upgrades_until_they_are_given_again() {
    let ((namespace, demo), folder) = (setting("settings"), tempfile::tempdir().unwrap());
    let mirror = format!("{}/{}", registry(), demo.name);
    let mirrored = format!("{mirror}/pause:3.10");
    crane(["copy", &format!("{}/pause:3.10", registry()), &mirrored]).run().exits(0);
    demo.install_own(&namespace).exits(0);
    let availability = Availability::watch(&namespace, &demo);
    let install = |flags: &[&str]| demo.install(&namespace, flags).run();
    let pod_annotations =
        || deployment(&namespace, &demo)["spec"]["template"]["metadata"]["annotations"].take();
    let assert_runs_with = |env: &[&str], image: &str| {
        assert_eq!(variables(&namespace, &demo), env);
        assert_eq!(container(&namespace, &demo)["image"], image);
    };

    let config = json!({"env": [{"name": "LEVEL", "value": "hush"}], "annotations": {"team": "a"}});
    let relocation = format!("--relocate=registry.k8s.io={mirror}");
    install(&[&config_flag(&folder, &config), &relocation]).exits(0);
    assert_runs_with(&["LEVEL=hush"], &mirrored);
    assert_eq!(pod_annotations()["team"], "a");
    install(&[]).exits(0).prints("v0.1.0 unchanged");

    // OLM deletes old plans, and people delete CSVs.
    namespace.kubectl(["delete", "installplans", "--all"]).run().exits(0);
    demo.replace_everywhere("0.1.0", "0.2.0");
    let preview = install(&["--dry-run"]).exits(0).says("env: LEVEL").says(&mirror);
    assert!(!preview.stderr.contains("hush"), "{preview:?}");
    install(&[]).exits(0).prints("v0.2.0 is running");
    assert_runs_with(&["LEVEL=hush"], &mirrored);

    install(&["--relocate="]).exits(0);
    assert_runs_with(&["LEVEL=hush"], IMAGE);
    availability.assert_no_outage();
    namespace.delete(&demo.csv("0.2.0"));
    install(&[]).exits(0);
    assert_runs_with(&["LEVEL=hush"], IMAGE);

    install(&[&config_flag(&folder, &"")]).exits(0);
    assert_runs_with(&[], IMAGE);
    assert_eq!(pod_annotations()["team"], Value::Null);
    install(&[]).exits(0).prints("v0.2.0 unchanged");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_edit_to_the_csv_stops_a_change_until_it_is_a_setting_or_is_given_up() {
    let ((namespace, demo), folder) = (setting("edited"), tempfile::tempdir().unwrap());
    demo.in_container("env: [{name: A, value: '1'}]").in_container("stdin: false");
    demo.install_own(&namespace).exits(0);
    let availability = Availability::watch(&namespace, &demo);
    let install = |flags: &[&str]| demo.install(&namespace, flags).run();
    let edit = |version: &str, field: &str, value: Value| {
        let path = format!("/spec/install/spec/deployments/0/spec/{field}");
        let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
        namespace
            .kubectl(["patch", &demo.csv(version), "--type=json", "-p", &patch])
            .run()
            .exits(0);
    };

    let variable = json!({"name": "LEVEL", "value": "hush"});
    edit("0.1.0", "template/spec/containers/0/env/-", variable.clone());
    install(&[]).exits(0).prints("v0.1.0 unchanged").says("env[LEVEL]");
    demo.replace_everywhere("'1'", "'2'");
    install(&[]).exits(6).says("containers[operator].env[LEVEL]\n").says("--config");
    demo.replace_everywhere("0.1.0", "0.2.0");
    let refusal = install(&[]).exits(6).says("containers[operator].env[LEVEL]\n");
    assert!(!refusal.stderr.contains("env[A]") && !refusal.stderr.contains("hush"), "{refusal:?}");
    install(&[&config_flag(&folder, &json!({"env": [variable]}))]).exits(0);
    assert_eq!(variables(&namespace, &demo), ["A=2", "LEVEL=hush"]);

    // With its plan goes the bundle to compare with.
    edit("0.2.0", "replicas", 2.into());
    namespace.kubectl(["annotate", &demo.csv("0.2.0"), "note=mine"]).run().exits(0);
    namespace.kubectl(["delete", "installplans", "--all"]).run().exits(0);
    demo.replace_everywhere("hello", "goodbye");
    install(&[]).exits(6).says("metadata.annotations.note, spec.install.spec.deployments");
    install(&["--take-ownership"]).exits(0).prints("1/1 ready");
    demo.replace_everywhere("0.2.0", "0.3.0");
    install(&[]).exits(0);
    availability.assert_no_outage();
}
