//! An API server whose refusal of a Secret quotes its values.

use serde_json::json;

use super::api_server::ApiServer;
use crate::support::{Run, Scratch};

fn with_a_secret() -> Scratch {
    let bundle = Scratch::demo();
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"},
        "stringData": {"password": "hunter2"},
    });
    bundle.write("manifests/db.json", secret.to_string());
    bundle
}

#[test]
fn a_refusal_of_a_secret_names_its_cause_and_no_value() {
    let denial = "admission webhook \"scan.example.com\" denied the request: hunter2 is weak";
    let cause =
        json!({"reason": "FieldValueInvalid", "field": "data[hunter2]", "message": "hunter2"});
    let invalid = "Secret \"db\" is invalid: data[hunter2]: Invalid value: \"hunter2\"";
    let outage = "failed calling webhook \"scan.example.com\": it choked on hunter2";
    for (code, message, words) in [
        (400, denial, "webhook scan.example.com, denied the request"),
        (422, invalid, "data has an invalid value"),
        (500, outage, "secret/db could not be checked"),
    ] {
        let (cluster, bundle) = (ApiServer::start(), with_a_secret());
        let status = json!({"code": code, "message": message, "details": {"causes": [cause]}});
        cluster.reject("create ns/secrets/db", status);
        for command in ["validate --server", "validate --server -o json", "install --dry-run"] {
            let mut command = cluster.unpacker(&format!("{command} -v"));
            let ran = command.arg(bundle.path()).run().never_shows("hunter2");
            assert!(format!("{}{}", ran.stdout, ran.stderr).contains(words), "{ran:?}");
        }
    }
}

#[test]
fn a_refusal_of_a_configmap_that_holds_a_secret_shows_no_value() {
    let (cluster, bundle) = (ApiServer::start(), with_a_secret());
    let message = "admission webhook \"scan.example.com\" denied the request: found hunter2";
    cluster.reject("create ns/configmaps/", json!({"code": 400, "message": message}));
    let ran = cluster.unpacker("unpack --configmap a --encoding plain").arg(bundle.path()).run();
    ran.exits(6).says("scan.example.com").never_shows("hunter2");
}

#[test]
fn a_refusal_that_quotes_a_compressed_file_is_withheld() {
    let (cluster, bundle) = (ApiServer::start(), with_a_secret());
    let printed = cluster.unpacker("unpack -o json").arg(bundle.path()).run().exits(0).json();
    let value = printed["binaryData"]["db.json"].as_str().unwrap();
    let message = format!("admission webhook \"scan.example.com\" denied the request: {value}");
    cluster.reject("create ns/configmaps/", json!({"code": 400, "message": message}));
    let ran = cluster.unpacker("unpack --configmap a").arg(bundle.path()).run();
    ran.exits(6).says("scan.example.com").never_shows(value);
}

#[test]
fn a_missing_permission_on_secrets_is_still_spelled_out() {
    let (cluster, bundle) = (ApiServer::start(), with_a_secret());
    let message =
        "secrets is forbidden: User \"a\" cannot create resource \"secrets\" in API group";
    cluster.reject("create ns/secrets/db", json!({"code": 403, "message": message}));
    cluster.unpacker("validate --server").arg(bundle.path()).run().exits(0).prints(message);
}

#[test]
fn what_olm_repeats_of_such_a_refusal_shows_no_value() {
    let cluster = ApiServer::start();
    cluster.have_installed(&with_a_secret(), "ns");
    let message = "error updating secret: db: admission webhook denied the request: hunter2";
    let status = json!({"status": {"phase": "Failed", "message": message}});
    cluster.patch(&cluster.keys("ns/installplans/")[0], status);
    cluster.remove(super::CSV);
    let ran = cluster.unpacker("verify demo -v").run();
    ran.exits(7).never_shows("hunter2").says("refuses secret/db");
}
