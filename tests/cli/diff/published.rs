//! Three real upgrades.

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
