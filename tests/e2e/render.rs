//! What `render` prints runs the operator, with no OLM.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Feed, Namespace, eventually, kubectl, registry};
use crate::install::demo::{Demo, IMAGE};
use crate::support::Run;

const APPLY: [&str; 4] = ["apply", "--server-side", "-f", "-"];

pub fn render(namespace: &Namespace, bundle: &Path, flags: &[&str]) -> String {
    namespace.unpacker(["render"]).arg(bundle).args(flags).run().exits(0).stdout
}

/// The Deployments, once each has replaced all its pods.
#[track_caller]
fn rolled_out(namespace: &Namespace) -> Vec<Value> {
    namespace.kubectl(["rollout", "status", "deployment", "--timeout=4m"]).run().exits(0);
    let all = namespace.list("deployments", "");
    let is_ready = |it: &Value| it["status"]["readyReplicas"] == it["spec"]["replicas"];
    assert!(!all.is_empty() && all.iter().all(is_ready), "{all:?}");
    all
}

fn delete(manifests: &str) {
    kubectl(["delete", "--ignore-not-found", "-f", "-"]).feed(manifests).run().exits(0);
}

#[test]
#[ignore = "needs a cluster"]
fn the_demo_runs_in_two_namespaces_and_the_next_version_upgrades_one() {
    let (namespaces, demo) = (["one", "two"].map(Namespace::new), Demo::new());
    let apply = |namespace| {
        let manifests = render(namespace, demo.bundle.path(), &["--install-mode=OwnNamespace"]);
        kubectl(APPLY).feed(&manifests).run().exits(0);
        (manifests, rolled_out(namespace).remove(0))
    };
    let may = |namespace: &Namespace, verb| {
        let account = format!("--as=system:serviceaccount:{}:{}", namespace.name, demo.name);
        kubectl(["auth", "can-i", verb, "namespaces", &account]).run().code == Some(0)
    };
    let [(_, before), (other, _)] = namespaces.each_ref().map(apply);
    demo.greet(&namespaces[0]);

    demo.replace_everywhere("0.1.0", "0.2.0").replace_everywhere("verbs: [get]", "verbs: [list]");
    demo.in_container("env: [{name: BUILD, value: second}]");
    let (manifests, after) = apply(&namespaces[0]);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["metadata"]["generation"], 2);
    let rights =
        namespaces.each_ref().map(|namespace| [may(namespace, "get"), may(namespace, "list")]);
    assert_eq!(rights, [[false, true], [true, false]]);
    for it in &[manifests, other] {
        delete(it);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn kustomize_changes_the_image_and_the_change_outlasts_an_upgrade() {
    let (namespace, demo) = (Namespace::new("kustomize"), Demo::new());
    let folder = tempfile::tempdir().unwrap();
    let flag = format!("--output-dir={}", folder.path().display());
    demo.replace_everywhere(IMAGE, &format!("{}/missing:v1", registry()));
    render(&namespace, demo.bundle.path(), &[&flag]);
    let path = folder.path().join("kustomization.yaml");
    let image = json!({"name": format!("{}/missing", registry()), "newName": format!("{}/pause", registry()), "newTag": "3.10"});
    let edited = format!("{}images: [{image}]\n", std::fs::read_to_string(&path).unwrap());
    std::fs::write(path, edited).unwrap();

    demo.replace_everywhere("0.1.0", "0.2.0").holding("v1", "Secret", json!({}));
    render(&namespace, demo.bundle.path(), &[&flag]);
    kubectl(["apply", "--server-side", "-k"]).arg(folder.path()).run().exits(0);
    rolled_out(&namespace);
    namespace.get(&format!("secret/{}", demo.name));
    kubectl(["delete", "-k"]).arg(folder.path()).run().exits(0);
}

/// Their CRDs and webhooks have fixed names.
mod alone {
    use super::*;
    use crate::support::corpus;

    /// With the pause image in each container, which answers no probe and takes no argument.
    fn paused(mut list: Value) -> Value {
        let items = list["items"].as_array_mut().unwrap().iter_mut();
        let pods = items.filter_map(|item| item.pointer_mut("/spec/template/spec/containers"));
        for container in pods.flat_map(|containers| containers.as_array_mut().unwrap()) {
            container["image"] = format!("{}/pause:3.10", registry()).into();
            // A pod may refuse root, which is the pause image's own user.
            container["securityContext"]["runAsUser"] = 65532.into();
            for key in ["command", "args", "livenessProbe", "readinessProbe", "resources"] {
                container.as_object_mut().unwrap().remove(key);
            }
        }
        list
    }

    /// Makes each Secret that a Service asks OpenShift for, with no certificate in it.
    fn issue_secrets(namespace: &Namespace) {
        for service in namespace.list("services", "") {
            let name = &service["metadata"]["annotations"]["service.beta.openshift.io/serving-cert-secret-name"];
            if !name.is_null() {
                let data = json!({"tls.crt": "", "tls.key": ""});
                namespace.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}));
            }
        }
    }

    #[test]
    #[ignore = "needs a cluster and BUNDLE_CORPUS"]
    fn published_operators_come_up_and_are_upgraded() {
        for (package, versions) in [
            ("keda", ["2.6.1", "2.7.1"]),
            ("rabbitmq-cluster-operator", ["2.18.0", "2.22.3"]),
            ("bpfman-operator", ["0.5.6", "0.6.0"]),
        ] {
            let namespace = Namespace::new("published");
            let unrestricted = "pod-security.kubernetes.io/enforce-";
            kubectl(["label", "namespace", &namespace.name, unrestricted]).run().exits(0);
            let [old, new] = versions.map(|version| {
                let bundle = corpus(&format!("upgrades/{package}-{version}"));
                let list = render(&namespace, &bundle, &["-o=json", "--cert-provider=openshift"]);
                let list = paused(serde_json::from_str(&list).unwrap()).to_string();
                if (package, version) == ("bpfman-operator", "0.6.0") {
                    // `diff` reports this CRD's new scope as breaking.
                    kubectl(APPLY).feed(&list).run().exits(1).says("spec.scope");
                    kubectl(["delete", "crd/bpfapplications.bpfman.io"]).run().exits(0);
                }
                kubectl(APPLY).feed(&list).run().exits(0);
                issue_secrets(&namespace);
                (list, rolled_out(&namespace))
            });
            assert_eq!([old.1.len(), new.1.len()], [1, 1], "{package}");
            assert_eq!(old.1[0]["metadata"]["uid"], new.1[0]["metadata"]["uid"], "{package}");
            assert_ne!(old.1[0]["spec"]["template"], new.1[0]["spec"]["template"], "{package}");
            for it in &[new.0, old.0] {
                delete(it);
            }
        }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn each_apply_works_and_a_prune_takes_only_what_this_install_has_dropped() {
    let ([namespace, other], demo) = (["again", "other"].map(Namespace::new), Demo::new());
    let selectors =
        json!([{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]);
    let role = json!({"metadata": {"name": demo.name}, "aggregationRule": {"clusterRoleSelectors": selectors}, "rules": []});
    demo.holding("rbac.authorization.k8s.io/v1", "ClusterRole", role);
    demo.holding("v1", "Secret", json!({"metadata": {"name": "dropped"}}));
    demo.in_pod("volumes: [{name: bare}]");
    // Gives the manifests, and the lines about what was pruned.
    let apply = |namespace: &Namespace| {
        let manifests = render(namespace, demo.bundle.path(), &["--create-namespace"]);
        kubectl(APPLY).feed(&manifests).run().exits(0);
        let selector = format!(
            "bundle-unpacker/rendered-package={},bundle-unpacker/rendered-namespace={}",
            demo.name, namespace.name
        );
        let printed = kubectl(["apply", "-f-", "--prune", "-l", &selector])
            .feed(&manifests)
            .run()
            .exits(0)
            .stdout;
        (manifests, printed.lines().filter(|line| line.ends_with("pruned")).collect::<String>())
    };
    let (kept, _) = apply(&other);
    assert_eq!(apply(&namespace).1, "");
    eventually("the aggregated rules", || {
        namespace.get(&format!("clusterrole/{}", demo.name))["rules"].get(0).cloned()
    });

    demo.insert("replicas: 1", 12, "strategy: {type: Recreate}").drop_object("Secret");
    demo.replace_everywhere("{name: bare}", "{name: bare, configMap: {name: kube-root-ca.crt}}");
    demo.replace_everywhere(
        &format!("  serviceAccountName: {}", demo.name),
        "  enableServiceLinks: false",
    );
    let (manifests, pruned) = apply(&namespace);
    assert_eq!(pruned, "secret/dropped pruned");
    let deployment = namespace.get(&format!("deployment/{}", demo.name));
    assert_eq!(deployment["spec"]["template"]["spec"]["serviceAccountName"], "default");
    other.get("secret/dropped");
    for manifests in [manifests, kept] {
        kubectl(["delete", "--ignore-not-found", "--wait=false", "-f", "-"])
            .feed(manifests)
            .run()
            .exits(0);
    }
}
