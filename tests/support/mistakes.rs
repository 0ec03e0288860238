//! A sound bundle, and the many mistakes that `tests/fixtures/mistakes.txt` makes in it.

use serde_json::{Value, json};

use super::{Scratch, fixture};

/// Where the names that a line may start its path with lead.
const PLACES: [(&str, &str); 9] = [
    ("container", "pod/containers/0"),
    ("pod", "deployment/spec/template/spec"),
    ("deployment", "strategy/deployments/0"),
    ("rule", "strategy/permissions/0/rules/0"),
    ("strategy", "csv/spec/install/spec"),
    ("webhook", "csv/spec/webhookdefinitions/0"),
    ("field", "schema/properties/spec"),
    ("schema", "version/schema/openAPIV3Schema"),
    ("version", "crd/spec/versions/0"),
];

pub struct Mistake {
    pub line: String,
    /// Of its one finding, or `none`.
    pub code: String,
    /// Whether the API server refuses it.
    pub is_refused: bool,
    pub bundle: Scratch,
}

pub fn all() -> impl Iterator<Item = Mistake> {
    let text = std::fs::read_to_string(fixture("mistakes.txt")).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(str::to_owned).collect::<Vec<_>>().into_iter().map(|line| {
        let (verdict, edits) = line.split_once(' ').unwrap();
        let mut files = sound();
        for edit in edits.split(" ; ") {
            apply(&mut files, edit);
        }
        let bundle = Scratch::demo();
        std::fs::remove_dir_all(bundle.path().join("manifests")).unwrap();
        for (name, json) in files.as_object().unwrap() {
            let folder = if json.get("kind").is_some() { "manifests" } else { "metadata" };
            bundle.write(&format!("{folder}/{name}.yaml"), format!("{json:#}"));
        }
        let (code, is_refused) = (verdict.trim_end_matches('!').into(), verdict.ends_with('!'));
        Mistake { code, is_refused, bundle, line }
    })
}

/// `PATH JSON` sets a field or adds an item, and `PATH` alone removes a field.
fn apply(files: &mut Value, edit: &str) {
    let (path, json) = edit.trim().split_once(' ').unwrap_or((edit.trim(), ""));
    let path =
        PLACES.iter().fold(path.to_owned(), |path, (name, place)| match path.strip_prefix(name) {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{place}{rest}"),
            _ => path,
        });
    let path = format!("/{path}");
    let (parent, key) = path.rsplit_once('/').unwrap();
    let json = json.replace("LONG", &"x".repeat(64));
    let value = (!json.is_empty()).then(|| serde_json::from_str::<Value>(&json).expect(edit));
    match (files.pointer_mut(parent).expect(edit), value) {
        (Value::Array(items), Some(value)) => items.push(value),
        (map, Some(value)) => map[key] = value,
        (map, None) => drop(map.as_object_mut().unwrap().remove(key).expect(edit)),
    }
}

/// Its files, by name.
fn sound() -> Value {
    let object = |api_version: &str, kind: &str, name: &str, mut fields: Value| {
        let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        fields.as_object_mut().unwrap().extend(head.as_object().unwrap().clone());
        fields
    };
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let pod = json!({
        "serviceAccountName": "demo",
        "containers": [{"name": "main", "image": "registry.test/demo:v1", "args": ["--port=443"], "ports": [{"name": "web", "containerPort": 80}]}],
        "volumes": [{"name": "data", "emptyDir": {}}],
    });
    let labels = json!({"app": "demo"});
    let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let strategy = json!({
        "deployments": [{"name": "demo", "spec": deployment}],
        "permissions": [{"serviceAccountName": "demo", "rules": rules}],
    });
    let webhook = json!({
        "type": "ValidatingAdmissionWebhook",
        "generateName": "check.lint.test",
        "deploymentName": "demo",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "rules": [{"apiGroups": ["lint.test"], "apiVersions": ["v1"], "resources": ["things"], "operations": ["CREATE"]}],
    });
    let csv = json!({"spec": {
        "displayName": "Demo",
        "version": "1.0.0",
        "installModes": [{"type": "AllNamespaces", "supported": true}],
        "customresourcedefinitions": {"owned": [{"name": "things.lint.test", "version": "v1", "kind": "Thing"}]},
        "install": {"strategy": "deployment", "spec": strategy},
        "webhookdefinitions": [webhook],
    }});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object"}}});
    let crd = json!({"spec": {
        "group": "lint.test",
        "scope": "Namespaced",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
    }});
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": "other", "namespace": "other"}],
    });
    let rbac = "rbac.authorization.k8s.io/v1";
    json!({
        "csv": object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "demo.v1.0.0", csv),
        "crd": object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "things.lint.test", crd),
        "role": object(rbac, "Role", "a:role", json!({"rules": rules})),
        "binding": object(rbac, "ClusterRoleBinding", "binding", binding),
        "service": object("v1", "Service", "web", json!({"spec": {"ports": [{"name": "a", "port": 80}]}})),
        "configmap": object("v1", "ConfigMap", "settings", json!({})),
        "account": object("v1", "ServiceAccount", "extra", json!({})),
        "policy": object("networking.k8s.io/v1", "NetworkPolicy", "policy", json!({"spec": {}})),
        "secret": object("v1", "Secret", "secret", json!({})),
        "budget": object("policy/v1", "PodDisruptionBudget", "budget", json!({"spec": {"minAvailable": 1}})),
        "priority": object("scheduling.k8s.io/v1", "PriorityClass", "high", json!({"value": 1})),
        "dependencies": {"dependencies": []},
        "properties": {"properties": []},
    })
}
