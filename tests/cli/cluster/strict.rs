//! `unpack` in a cluster with policies and quotas, and the reasons that it gives for a failure.

use serde_json::{Value, json};

use super::api_server::ApiServer;
use super::store::{FIRST, SPLIT, in_parts, unpack};
use crate::support::{Ran, Run, Scratch, unpacker};

const EXTRA: &str = "--label team=a,example.com/tier=1 --annotation note=b,c=d";

fn assert_has_the_extras(configmap: &Value) {
    let metadata = &configmap["metadata"];
    let labels = json!({"team": "a", "example.com/tier": "1", "olm.managed": "true"});
    assert_eq!(metadata["labels"], labels);
    assert_eq!(metadata["annotations"]["note"], "b,c=d");
}

#[test]
fn each_part_gets_the_labels_and_annotations() {
    let cluster = ApiServer::start();
    unpack(&cluster, &in_parts(3, "a"), SPLIT).exits(0);
    // The parts that are replaced have no labels yet, and no write of them may lack one.
    cluster.mutate(|object| {
        if object["kind"] == "ConfigMap" && object["metadata"]["labels"]["team"] != "a" {
            object["data"]["lacks-the-label"] = "".into();
        }
    });
    let flags = format!("{SPLIT} {EXTRA}");
    unpack(&cluster, &in_parts(3, "b"), &flags).exits(0);

    let keys = cluster.keys(FIRST);
    assert_eq!(keys.len(), 3);
    for key in keys {
        assert_has_the_extras(&cluster.get(&key));
    }
    unpack(&cluster, &in_parts(3, "b"), &flags).exits(0).prints("configmap/demo unchanged");
    unpack(&cluster, &in_parts(3, "b"), SPLIT).exits(0).prints("configmap/demo unchanged");
}

#[test]
fn a_printed_configmap_gets_them_too() {
    let words = format!("unpack tests/fixtures/demo -o json {EXTRA}");
    assert_has_the_extras(&unpacker().args(words.split(' ')).run().exits(0).json());
}

#[test]
fn a_label_that_is_invalid_or_has_a_meaning_is_a_usage_error() {
    let cases = [
        ("--label team", "KEY=VALUE"),
        ("--label a/b/c=d", "its key must be"),
        ("--label team=-", "its value must be"),
        ("--label team=a --label team=b", "two different values"),
        ("--label olm.managed=false", "sets it"),
        ("--annotation olm.contentEncoding=none", "sets it"),
        ("--annotation bundle-unpacker/verified-key=sha256:0", "sets it"),
    ];
    let cluster = ApiServer::start();
    for (flags, words) in cases {
        unpack(&cluster, &Scratch::demo(), flags).exits(2).says(words);
    }
    cluster.assert_writes(&[]);
}

fn reason_of(ran: &Ran) -> Value {
    let last: Value = serde_json::from_str(ran.stderr.lines().last().unwrap()).unwrap();
    last["reason"].clone()
}

#[test]
fn each_refusal_of_the_cluster_has_its_reason() {
    let rbac = r#"configmaps is forbidden: User "u" cannot create resource "configmaps""#;
    let cases = [
        (401, "Unauthorized", 6, "ClusterUnauthorized"),
        (403, rbac, 6, "Forbidden"),
        (403, "configmaps \"demo\" is forbidden: exceeded quota: q", 6, "QuotaExceeded"),
        (400, "admission webhook \"w\" denied the request: no team", 6, "AdmissionDenied"),
        (422, "ValidatingAdmissionPolicy 'p' denied request: no team", 6, "AdmissionDenied"),
        (403, "is forbidden: status unknown for quota: q", 75, "TemporaryFailure"),
        (503, "not now", 75, "ClusterUnavailable"),
    ];
    for (code, message, exit_code, reason) in cases {
        let cluster = ApiServer::start();
        cluster.reject("", json!({"code": code, "message": message}));
        let log = tempfile::NamedTempFile::new().unwrap();
        let flags = "--log-format json --timeout 2s --termination-log";
        let ran = unpack(&cluster, &Scratch::demo(), &format!("{flags} {}", log.path().display()));
        assert_eq!(reason_of(&ran.exits(exit_code)), reason, "{message}");
        let message = std::fs::read_to_string(log.path()).unwrap();
        assert!(message.ends_with(&format!("\nreason: {reason}")), "{message}");
    }
}

#[test]
fn the_reason_outlasts_a_message_that_is_cut() {
    let bundle = Scratch::demo();
    for index in 0..90 {
        bundle.write(&format!("manifests/broken-{index}.yaml"), "a: [");
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = unpacker();
    command.arg("unpack").arg(bundle.path()).arg("--termination-log").arg(log.path());
    command.run().exits(3);
    let message = std::fs::read_to_string(log.path()).unwrap();
    assert_eq!(message.len(), 4096);
    assert!(message.ends_with("\nreason: InvalidBundle"), "{message}");
}
