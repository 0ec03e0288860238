//! Two operators in one namespace, with an unmodified OLM and the garbage collector at work.

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::install::{RBAC, setting};
use super::upgrade::ready_pod;
use crate::harness::{Feed, Namespace, kubectl};
use crate::install::demo::{Demo, operator_group};
use crate::support::Run;

/// Gives the bundle a ClusterRole and a ConfigMap that are named like the namespace.
fn with_common_objects<'a>(demo: &'a Demo, namespace: &Namespace, verb: &str) -> &'a Demo {
    let metadata = json!({"name": namespace.name});
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
    demo.holding(RBAC, "ClusterRole", json!({"metadata": metadata, "rules": rules})).holding(
        "v1",
        "ConfigMap",
        json!({"metadata": metadata}),
    )
}

fn common_objects(namespace: &Namespace) -> [Option<Value>; 2] {
    let uid = |kind| {
        Some(namespace.find(&format!("{kind}/{}", namespace.name))?["metadata"]["uid"].take())
    };
    ["clusterrole", "configmap"].map(uid)
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_namesake_is_refused_and_an_identical_object_is_shared() {
    let (namespace, first) = setting("namesake");
    with_common_objects(&first, &namespace, "get").install_own(&namespace).exits(0);
    let (pod, common) = (ready_pod(&namespace, &first), common_objects(&namespace));
    let refused = |change: &dyn Fn(&Demo)| {
        let second = Demo::new();
        change(&second);
        second.install_own(&namespace).exits(6).says(&format!("package {}", first.name));
    };
    let renamed = |it: &Demo, text: &str| {
        it.replace_everywhere(&text.replace("NAME", &it.name), &text.replace("NAME", &first.name));
    };
    let crd = first.bundle.read("manifests/greetings.crd.yaml");
    refused(&|other| renamed(other, "NAME.v0.1.0"));
    refused(&|other| renamed(other, "- name: NAME\n"));
    refused(&|other| _ = with_common_objects(other, &namespace, "delete"));
    refused(&|other| {
        _ = other.bundle.write("manifests/theirs.yaml", crd.replace("message:", "other:"))
    });

    let (second, subscribed) = (Demo::new(), Demo::new());
    second.bundle.write("manifests/theirs.yaml", &crd);
    with_common_objects(&second, &namespace, "get").install_own(&namespace).exits(0);
    let _catalog = Catalog::of(&namespace, &subscribed);
    namespace.unpacker(["verify", &subscribed.name]).run().exits(0);
    second.uninstall(&namespace, &["--delete-crds"]).exits(0);
    namespace.unpacker(["verify", &first.name]).run().exits(0);
    assert_eq!((ready_pod(&namespace, &first), common_objects(&namespace)), (pod, common));
    first.uninstall(&namespace, &[]).exits(0);
    assert_eq!(common_objects(&namespace), [None, None]);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn what_a_subscribed_operator_has_too_stays_whichever_came_first() {
    for ours_first in [true, false] {
        let ((namespace, ours), theirs) = (setting("shared"), Demo::new());
        operator_group(&namespace, "group", json!({"targetNamespaces": [namespace.name]}));
        let install =
            || drop(with_common_objects(&ours, &namespace, "get").install_own(&namespace).exits(0));
        ours_first.then(install);
        let _catalog = Catalog::of(&namespace, with_common_objects(&theirs, &namespace, "get"));
        namespace.unpacker(["verify", &theirs.name]).run().exits(0);
        (!ours_first).then(install);

        let common = common_objects(&namespace);
        namespace.kubectl(["delete", "installplans", "--all"]).run().exits(0);
        ours.uninstall(&namespace, &[]).exits(0);
        assert!(common.iter().all(Option::is_some) && common_objects(&namespace) == common);
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_edited_inventory_deletes_nothing_and_a_dependent_is_warned_of() {
    let ((namespace, demo), dependent, victim) =
        (setting("edited"), Demo::new(), Namespace::new("victim"));
    let needs =
        format!("{{type: olm.package, value: {{packageName: {}, version: '>=0.1.0'}}}}", demo.name);
    dependent.bundle.write("metadata/dependencies.yaml", format!("dependencies: [{needs}]"));
    dependent.bundle.write(
        "metadata/properties.yaml",
        "properties: [{type: olm.maxOpenShiftVersion, value: '4.18'}]",
    );
    demo.install(&namespace, &["--install-mode=OwnNamespace"])
        .arg(dependent.bundle.path())
        .run()
        .exits(0);
    let annotations = namespace.get(&dependent.csv("0.1.0"))["metadata"]["annotations"].to_string();
    assert!(
        annotations.contains("olm.maxOpenShiftVersion")
            && annotations.contains("olm.package.required")
    );
    let subscribed = Demo::new();
    let _catalog = Catalog::of(&namespace, &subscribed);
    namespace.unpacker(["verify", &subscribed.name]).run().exits(0);

    kubectl(["create", "clusterrole", &victim.name, "--verb=get", "--resource=pods"])
        .run()
        .exits(0);
    let mut inventories = namespace.list("configmaps", "bundle-unpacker/record");
    inventories.retain(|inventory| {
        inventory["metadata"]["annotations"]["bundle-unpacker/package"] == *demo.name
    });
    let mut listed: Vec<Value> =
        serde_json::from_str(inventories[0]["data"]["objects.json"].as_str().unwrap()).unwrap();
    listed.extend(
        ["Namespace", "ClusterRole"]
            .map(|kind| json!({"group": "", "version": "v1", "kind": kind, "name": victim.name})),
    );
    inventories[0]["data"]["objects.json"] = json!(listed).to_string().into();
    namespace.kubectl(["replace", "-f", "-"]).feed(&inventories[0]).run().exits(0);

    let ran = demo.uninstall(&namespace, &["--delete-crds"]).exits(0);
    ran.says(&format!("namespace/{} stays", victim.name)).says(&format!("requires {}", demo.name));
    namespace.get(&format!("crd/{}", demo.crd()));
    assert_eq!(namespace.get(&format!("namespace/{}", victim.name))["status"]["phase"], "Active");
    namespace.delete(&format!("clusterrole/{}", victim.name));
}
