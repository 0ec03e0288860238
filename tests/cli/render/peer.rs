//! Beside what OLM v1 renders from two published bundles.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::identity;
use crate::support::{Run, Scratch, corpus, files_in, unpacker};

/// The peer's files are read by way of `unpack`, which gives each as JSON.
fn objects_in(folder: &Path) -> Vec<Value> {
    let bundle = Scratch::demo();
    for (path, content) in files_in(folder) {
        bundle.write(&format!("manifests/peer-{}", path.display()), content);
    }
    let mut unpack = unpacker();
    let stored = unpack
        .args(["unpack", "-o", "json", "--encoding=compact"])
        .arg(bundle.path())
        .run()
        .exits(0)
        .json();
    let values = stored["binaryData"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| key.starts_with("peer-"));
    values
        .map(|(_, it)| {
            serde_json::from_slice(&crate::corpus::gunzip_stored(it.as_str().unwrap())).unwrap()
        })
        .collect()
}

/// Without what Go writes for a field that is not set, and with the lists that have no order sorted.
fn plain(json: &Value) -> Value {
    match json {
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| {
                let mut value = plain(value);
                if let (Some(items), "volumes" | "volumeMounts") = (value.as_array_mut(), &**key) {
                    items.sort_by_key(Value::to_string);
                }
                (key, value)
            });
            members.filter(|(_, it)| !it.is_null() && *it != json!({})).collect()
        }
        scalar => scalar.clone(),
    }
}

/// Each rule that is granted, with where and to whom; and all other objects, by their identity.
fn meaning(objects: &[Value]) -> (BTreeSet<String>, BTreeMap<String, Value>) {
    let mut others =
        objects.iter().map(|object| (identity(object), plain(object))).collect::<BTreeMap<_, _>>();
    let mut grants = BTreeSet::new();
    for binding in objects.iter().filter(|object| object.get("roleRef").is_some()) {
        let namespace = &binding["metadata"]["namespace"];
        let role = json!({"kind": binding["roleRef"]["kind"], "metadata": {"name": binding["roleRef"]["name"], "namespace": namespace}});
        others.remove(&identity(binding));
        let rules = others.remove(&identity(&role)).unwrap()["rules"].take();
        grants.extend(
            rules
                .as_array()
                .unwrap()
                .iter()
                .map(|rule| json!([namespace, binding["subjects"], rule]).to_string()),
        );
    }
    let others = others.into_iter().map(|(identity, mut object)| {
        object.as_object_mut().unwrap().remove("status");
        match object.get("webhooks").cloned() {
            Some(webhooks) => (webhooks[0]["name"].to_string(), webhooks),
            None => (identity, object),
        }
    });
    (grants, others.collect())
}

#[test]
#[ignore = "needs BUNDLE_CORPUS"]
fn ours_mean_the_same_but_for_the_peers_gaps() {
    for (bundle, folder, flags) in [
        ("argocd-operator.v0.6.0", "all-namespaces", "-n argocd-system"),
        ("argocd-operator.v0.6.0", "own-namespace", "-n argocd-system --install-mode OwnNamespace"),
        (
            "argocd-operator.v0.6.0",
            "single-namespace",
            "-n argocd-system --install-mode SingleNamespace=argocd-watch",
        ),
        (
            "webhook-operator.v0.0.5",
            "all-webhook-types",
            "-n webhook-system --cert-provider openshift",
        ),
    ] {
        let root = corpus("rendered").join(bundle);
        let mut render = unpacker();
        let list = render
            .args(["render", "-o", "json"])
            .arg(root.join("bundle"))
            .args(flags.split(' '))
            .run()
            .exits(0)
            .json();
        let (mut grants, mut ours) = meaning(list["items"].as_array().unwrap());
        let (expected_grants, mut expected) = meaning(&objects_in(&root.join(folder)));
        if folder == "single-namespace" {
            // OLM itself grants the permissions in the operator's own namespace too.
            grants.retain(|grant| !grant.starts_with(r#"["argocd-system""#));
        }
        assert_eq!(grants, expected_grants, "{folder}");

        ours.retain(|_, it| !it["metadata"]["labels"].to_string().contains("aggregate-to-"));
        for (name, object) in ours.iter_mut().chain(&mut expected) {
            // The peer was given no certificate provider, and puts its properties on the pod.
            let mut drop = |pointer: &str| object.pointer_mut(pointer).map(Value::take);
            drop("/metadata/annotations/service.beta.openshift.io~1inject-cabundle");
            drop("/metadata/annotations/service.beta.openshift.io~1serving-cert-secret-name");
            drop("/spec/template/metadata/annotations/olm.properties");
            // We add labels to prune by, and spell out a default.
            drop("/metadata/labels/bundle-unpacker~1rendered-package");
            drop("/metadata/labels/bundle-unpacker~1rendered-namespace");
            drop("/spec/strategy");
            if name.starts_with("Deployment webhook-system") {
                drop("/spec/template/spec/volumes");
                drop("/spec/template/spec/containers/0/volumeMounts");
            }
            *object = plain(object);
        }
        assert_eq!(
            ours.keys().collect::<Vec<_>>(),
            expected.keys().collect::<Vec<_>>(),
            "{folder}"
        );
        for (name, object) in &ours {
            assert!(
                *object == expected[name],
                "{folder}: {name}\n{object:.3000}\n{:.3000}",
                expected[name]
            );
        }
    }
}
