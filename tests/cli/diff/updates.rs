//! Updates that the API server refuses. `measured::breaking` compares them with a real one.

use serde_json::{Value, json};

use super::{assert_changes, changes_of, demo};
use crate::operators::POD;

#[test]
fn a_field_that_an_existing_object_cannot_change_is_breaking() {
    let service = |mut spec: Value| {
        spec["ports"] = json!([{"port": 80}]);
        demo().holding("v1", "Service", "it", json!({"spec": spec}))
    };
    let balancer = |class| service(json!({"type": "LoadBalancer", "loadBalancerClass": class}));
    let class = |policy| {
        let body = json!({"value": 1, "preemptionPolicy": policy});
        demo().holding("scheduling.k8s.io/v1", "PriorityClass", "it", body)
    };
    let selecting = json!({"clusterIP": "None", "selector": {"app": "a"}});
    for (old, new, field) in [
        (balancer("a.example.com/a"), balancer("a.example.com/b"), "spec.loadBalancerClass"),
        (service(json!({})), service(json!({"clusterIPs": ["None"]})), "spec.clusterIPs"),
        (service(json!({"clusterIP": "None"})), service(selecting), "spec.selector"),
        (class("Never"), class("PreemptLowerPriority"), "preemptionPolicy"),
    ] {
        assert_changes(&old, &new, &[&format!("immutable-field-changed: {field}")]);
    }
    let (headless, exposed) = (json!({"clusterIP": "None"}), json!({"type": "NodePort"}));
    let expected = ["immutable-field-changed: spec.type", "object-changed: spec.clusterIP"];
    assert_changes(&service(headless), &service(exposed), &expected);
}

#[test]
fn a_change_to_the_strategy_recreate_is_breaking() {
    let strategy = "/spec/install/spec/deployments/0/spec/strategy";
    let recreated = demo().with(strategy, json!({"type": "Recreate"}));
    assert_changes(&demo(), &recreated, &["strategy-changed", "object-changed"]);
    assert_changes(&recreated, &demo(), &["object-changed"]);
}

#[test]
fn only_an_error_that_the_old_version_lacks_is_breaking() {
    let broken = demo().with(&format!("{POD}/containers/0/imagePullPolicy"), json!("Sometimes"));
    let (sound, next, broken) = (demo().bundle(), broken.next().bundle(), broken.bundle());
    let changes = changes_of(sound.path(), broken.path());
    assert_eq!(changes[0]["code"], "error-added");
    assert!(changes[0]["message"].as_str().unwrap().contains("imagePullPolicy"), "{changes:?}");
    assert!(
        changes_of(broken.path(), next.path()).iter().all(|change| change["severity"] == "info")
    );
}
