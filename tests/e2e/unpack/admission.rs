//! A real mutating webhook between `unpack` and etcd.

use serde_json::{Value, json};

use super::{BUNDLE, DEMO, configmaps, unpack};
use crate::harness::*;
use crate::support::{Run, fixture};

/// Removes what the name of the ConfigMap's plan says, and always adds a label.
fn mutate(request: Value) -> Value {
    let metadata = &request["object"]["metadata"];
    let owners = metadata["ownerReferences"].as_array().cloned().unwrap_or_default();
    let path = match owners.last().and_then(|owner| owner["name"].as_str()) {
        Some("key") => Some("/binaryData/settings.configmap.yaml"),
        Some("annotations") => Some("/metadata/annotations"),
        Some("label") => Some("/metadata/labels/olm.managed"),
        Some("owner") => Some("/metadata/ownerReferences"),
        _ => None,
    };
    let mut patch = vec![json!({"op": "add", "path": "/metadata/labels/seen", "value": "yes"})];
    patch.extend(path.map(|path| json!({"op": "remove", "path": path})));
    patch_response(&patch)
}

/// It sees only this namespace's bundles, and is deleted with the namespace.
fn register_webhook(namespace: &Namespace) {
    let rule = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["configmaps"],
        "operations": ["CREATE", "UPDATE"],
    });
    let selector = json!({"matchLabels": {"olm.managed": "true"}});
    namespace.register_mutating_webhook(rule, selector, mutate);
    let metadata = json!({"name": "probe", "labels": {"olm.managed": "true"}});
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    eventually("the webhook to be called", || {
        let create = ["create", "--dry-run=server", "-o=json", "-f=-"];
        namespace.kubectl(create).feed(&probe).run().stdout.find("seen")
    });
}

#[test]
#[ignore = "needs a cluster"]
fn what_a_webhook_removes_is_named_and_the_earlier_state_stays() {
    let namespace = Namespace::new("admission");
    register_webhook(&namespace);
    for (plan, words) in [
        ("key", "removes the key settings.configmap.yaml"),
        ("annotations", "removes the annotation"),
        ("label", "removes the label olm.managed"),
        ("owner", "removes the owner installplan/owner"),
    ] {
        namespace.install_plan(plan);
        unpack(&namespace, DEMO, &["--install-plan", plan]).exits(6).says(words);
        assert!(configmaps(&namespace).is_empty());

        unpack(&namespace, DEMO, &[]).exits(0).prints("created");
        let before = namespace.get(BUNDLE);
        assert_eq!(before["metadata"]["labels"]["seen"], "yes");
        assert_stores(&before, &fixture("demo"));
        unpack(&namespace, DEMO, &["--install-plan", plan]).exits(6).says(words);
        assert_eq!(namespace.get(BUNDLE), before);
        namespace.delete(BUNDLE);
    }
}
