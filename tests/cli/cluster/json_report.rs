//! `install -o json` and `uninstall -o json`.

use serde_json::{Value, json};

use super::CSV;
use super::api_server::ApiServer;
use crate::support::{Run, Scratch};

/// The lines that the command prints without `-o json`.
fn as_lines(report: &Value) -> String {
    let mut lines = String::new();
    for object in report["objects"].as_array().unwrap() {
        let [kind, name, change] =
            ["kind", "name", "change"].map(|key| object[key].as_str().unwrap());
        lines += &format!("{}/{name} {change}\n", kind.to_lowercase());
    }
    lines
}

fn installed() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.have_installed(&Scratch::demo(), "ns");
    cluster
}

#[test]
fn an_install_reports_the_objects_of_its_lines() {
    let install = |flags: &str| {
        let flags = format!("-n new --create-namespace {flags}");
        ApiServer::start().install(&Scratch::demo(), &flags).exits(0)
    };
    let report = install("-o json").json();
    assert_eq!(as_lines(&report), install("").stdout);
    let created =
        json!({"kind": "Namespace", "name": "new", "namespace": null, "change": "created"});
    assert_eq!(report["objects"][0], created);
    assert_eq!(report["objects"][1]["namespace"], "new");
    assert_eq!(report["operators"], json!([]));

    assert_eq!(install("-o json --log-format json").stdout.lines().count(), 1);
    install("-o yaml").prints("kind: Namespace").prints("operators: []");
    assert_eq!(install("-o json --dry-run").json()["kind"], "List");
}

#[test]
fn an_install_has_the_report_of_verify_whether_or_not_the_operator_runs() {
    let (cluster, bundle) = (installed(), Scratch::demo());
    let install = || cluster.unpacker("install -o json --timeout 3s").arg(bundle.path()).run();
    let report = install().exits(0).json();
    let mut verified = cluster.unpacker("verify demo -o json").run().exits(0).json();
    verified["name"] = report["operators"][0]["name"].clone();
    assert_eq!(report["operators"], json!([verified]));
    assert!(as_lines(&report).contains("clusterserviceversion/demo.v0.1.0 unchanged"));

    cluster.patch(CSV, json!({"status": {"phase": "Installing"}}));
    assert_eq!(install().exits(7).json()["operators"][0]["running"], false);
}

#[test]
fn a_run_that_fails_reports_what_it_has_written() {
    let cluster = ApiServer::start();
    cluster.cut_off_after(1);
    let report = cluster.install(&Scratch::demo(), "-o json").exits(6).json();
    assert_eq!(as_lines(&report), "operatorgroup/bundle-unpacker created\n");
    assert_eq!(report["operators"], json!([]));

    let cluster = installed();
    cluster.cut_off_after(1);
    let report = cluster.unpacker("uninstall demo -o json").run().exits(6).json();
    assert_eq!(report["objects"].as_array().unwrap().len(), 1);
    assert_eq!(report["objects"][0]["kind"], "InstallPlan");
}

#[test]
fn a_refusal_prints_no_report() {
    let ran = ApiServer::start().install(&Scratch::demo(), "-n absent -o json");
    assert_eq!(ran.exits(6).stdout, "");
}

#[test]
fn an_uninstall_reports_what_it_deletes_and_whether_that_was_a_dry_run() {
    let cluster = installed();
    let uninstall = |flags| cluster.unpacker(&format!("uninstall demo {flags}")).run().exits(0);
    let lines = uninstall("--dry-run").stdout.replace(" (dry run)", "");
    let dry_run = uninstall("--dry-run -o json").json();
    assert_eq!((as_lines(&dry_run), &dry_run["dryRun"]), (lines, &json!(true)));
    cluster.assert_writes(&[]);

    let expected = json!({"dryRun": false, "objects": dry_run["objects"]});
    assert_eq!(uninstall("-o json").json(), expected);
    assert_eq!(uninstall("-o json").json(), json!({"dryRun": false, "objects": []}));
}
