//! Three real upgrades, and the small pairs of the corpus.

use serde_json::Value;

use super::changes_of;
use crate::support::corpus;

/// Gives `subject: message` for each change of a code.
fn upgrade(package: &str, versions: [&str; 2]) -> impl Fn(&str) -> Vec<String> {
    let [old, new] = versions.map(|version| corpus(&format!("upgrades/{package}-{version}")));
    let all = changes_of(&old, &new);
    let line = |it: &Value| {
        format!("{}: {}", it["subject"].as_str().unwrap(), it["message"].as_str().unwrap())
    };
    move |code| all.iter().filter(|change| change["code"] == code).map(line).collect()
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn rabbitmq_may_now_delete_roles_and_has_two_webhooks() {
    let changes = upgrade("rabbitmq-cluster-operator", ["2.18.0", "2.22.3"]);
    let gain = |rule| {
        format!(
            "serviceaccount/rabbitmq-cluster-operator: gains delete on {rule}.rbac.authorization.k8s.io cluster-wide"
        )
    };
    assert_eq!(changes("permission-added")[..2], ["rolebindings", "roles"].map(gain));
    assert_eq!(changes("webhook-added").len(), 2);
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn keda_gains_leases_and_loses_a_field() {
    let changes = upgrade("keda", ["2.6.1", "2.7.1"]);
    assert_eq!(
        changes("permission-added"),
        ["serviceaccount/keda-olm-operator: gains * on leases.coordination.k8s.io cluster-wide"]
    );
    let loss = |rule| {
        format!(
            "customresourcedefinition/{rule}.keda.sh: v1alpha1: spec.triggers[].fallback is removed"
        )
    };
    assert_eq!(changes("field-removed"), ["scaledjobs", "scaledobjects"].map(loss));
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn bpfman_drops_fifteen_crds_and_may_now_write_roles() {
    let changes = upgrade("bpfman-operator", ["0.5.6", "0.6.0"]);
    assert_eq!(changes("crd-removed").len(), 15);
    assert!(
        changes("permission-added")[0]
            .contains("on clusterrolebindings.rbac.authorization.k8s.io cluster-wide")
    );
}

/// Each folder is named `SEVERITY--NAME`, where `any` is some change and `harmless` only `info`.
#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn each_small_pair_has_the_severity_in_its_name() {
    let (mut count, mut wrong) = (0, Vec::new());
    for entry in std::fs::read_dir(corpus("upgrade-cases")).unwrap() {
        let folder = entry.unwrap().path();
        let name = folder.file_name().unwrap().to_str().unwrap();
        let mut changes = changes_of(&folder.join("old"), &folder.join("new"));
        // These two come with every pair of versions.
        changes.retain(|change| !change["code"].as_str().unwrap().ends_with("upgrade-edge"));
        let is_right = match name.split_once("--").unwrap().0 {
            "any" => !changes.is_empty(),
            "harmless" => changes.iter().all(|change| change["severity"] == "info"),
            severity => changes.iter().any(|change| change["severity"] == severity),
        };
        if !is_right {
            wrong.push(format!("{name}: {changes:?}"));
        }
        count += 1;
    }
    assert!(count > 0 && wrong.is_empty(), "{wrong:#?}");
}
