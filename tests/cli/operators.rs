//! Small bundles whose CSV and objects a test changes as JSON.

use serde_json::{Value, json};

use crate::support::Scratch;

pub const POD: &str = "/spec/install/spec/deployments/0/spec/template/spec";
pub const PERMISSIONS: &str = "/spec/install/spec/permissions";
pub const CLUSTER_PERMISSIONS: &str = "/spec/install/spec/clusterPermissions";
pub const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

#[derive(Clone)]
pub struct Operator {
    pub package: String,
    pub csv: Value,
    pub crd: Value,
    pub others: Vec<Value>,
}

impl Operator {
    /// One Deployment, one account and one CRD, all named after the package.
    pub fn new(package: &str) -> Self {
        let group = format!("{package}.example.com");
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("greetings.{group}")},
            "spec": {
                "group": group,
                "names": {"kind": "Greeting", "plural": "greetings"},
                "scope": "Namespaced",
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
            },
        });
        let restraints =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let pod = json!({
            "serviceAccountName": package,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": "operator", "image": "registry.k8s.io/pause:3.10", "securityContext": restraints}],
        });
        let labels = json!({"app": package});
        let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
        let csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": format!("{package}.v1.0.0")},
            "spec": {
                "displayName": "Demo",
                "version": "1.0.0",
                "installModes": modes.map(|mode| json!({"type": mode, "supported": true})),
                "customresourcedefinitions": {"owned": [{"name": crd["metadata"]["name"], "version": "v1", "kind": "Greeting"}]},
                "install": {"strategy": "deployment", "spec": {
                    "permissions": [{"serviceAccountName": package, "rules": [rule("", "configmaps", "get")]}],
                    "clusterPermissions": [{"serviceAccountName": package, "rules": [rule("", "nodes", "get")]}],
                    "deployments": [{"name": package, "spec": deployment}],
                }},
            },
        });
        Self { package: package.into(), csv, crd, others: Vec::new() }
    }

    /// Sets the CSV's field at `pointer`, whose parent exists. `-` appends to a list.
    #[track_caller]
    pub fn with(mut self, pointer: &str, value: Value) -> Self {
        set(&mut self.csv, pointer, value);
        self
    }

    #[track_caller]
    pub fn with_crd(mut self, pointer: &str, value: Value) -> Self {
        set(&mut self.crd, pointer, value);
        self
    }

    pub fn holding(mut self, api_version: &str, kind: &str, name: &str, mut body: Value) -> Self {
        (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
        body["metadata"]["name"] = name.into();
        self.others.push(body);
        self
    }

    /// The version 2.0.0, which replaces this one.
    pub fn next(&self) -> Self {
        let name = json!(format!("{}.v2.0.0", self.package));
        let next = self.clone().with("/spec/replaces", self.csv["metadata"]["name"].clone());
        next.with("/metadata/name", name).with("/spec/version", json!("2.0.0"))
    }

    /// A webhook for its own CRD, with the least that OLM asks for.
    pub fn webhook(&self, r#type: &str) -> Value {
        let rule = json!({"apiGroups": [self.crd["spec"]["group"]], "apiVersions": ["v1"], "resources": ["greetings"], "operations": ["CREATE"]});
        json!({
            "type": r#type,
            "generateName": format!("{}.example.com", r#type.to_lowercase()),
            "deploymentName": self.package,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule],
        })
    }

    pub fn bundle(&self) -> Scratch {
        let bundle = Scratch::demo();
        std::fs::remove_dir_all(bundle.path().join("manifests")).unwrap();
        bundle.replace("metadata/annotations.yaml", "demo", &self.package);
        let objects = [&self.csv, &self.crd].into_iter().chain(&self.others);
        for (index, object) in objects.filter(|object| !object.is_null()).enumerate() {
            bundle.write(&format!("manifests/{index}.json"), object.to_string());
        }
        bundle
    }
}

/// Each argument has spaces between its words.
pub fn rule(groups: &str, resources: &str, verbs: &str) -> Value {
    let [groups, resources, verbs] =
        [groups, resources, verbs].map(|words| words.split(' ').collect::<Vec<_>>());
    json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
}

#[track_caller]
pub fn set(json: &mut Value, pointer: &str, value: Value) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match json.pointer_mut(parent).unwrap_or_else(|| panic!("no {parent}")) {
        Value::Array(items) if key == "-" => items.push(value),
        Value::Array(items) => items[key.parse::<usize>().unwrap()] = value,
        parent => parent[key] = value,
    }
}
