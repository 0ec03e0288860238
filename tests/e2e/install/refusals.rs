//! What `install` finds before it writes anything.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::demo::{Demo, operator_group};
use super::ours;
use crate::harness::{Namespace, unique};
use crate::support::{self, Ran, Run, Scratch};

#[test]
fn a_cluster_without_olm_is_named_as_such() {
    // A real cluster would have to lose the CRDs that the other tests need.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
    });
    std::thread::spawn(move || {
        for mut stream in server.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
            let body = r#"{"details":{"name":"default"}}"#;
            write!(stream, "HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
    });
    let bundle = Scratch::demo();
    bundle.write("kubeconfig", kubeconfig.to_string());
    let mut install = support::unpacker();
    install.arg("install").arg(bundle.path()).env("KUBECONFIG", bundle.path().join("kubeconfig"));
    let refusal = install.run().exits(6).says("OLM is not installed");
    let Ran { stderr, .. } = refusal.says("namespace default does not exist");
    assert!(!stderr.contains("warning"), "{stderr}");
}

#[test]
#[ignore = "needs a cluster"]
fn every_problem_is_reported_at_once() {
    let (namespace, demo, absent) = (Namespace::new("lacking"), Demo::new(), Demo::new());
    demo.requiring(&absent)
        .in_spec("minKubeVersion: 9.0.0")
        .in_spec("nativeAPIs: [{group: '', version: v1, kind: Pod}, {group: a.io, version: v1, kind: A}]")
        .holding("monitoring.example.com/v1", "ServiceMonitor", json!({}))
        .holding("apps/v1", "DaemonSet", json!({}))
        .holding("rbac.authorization.k8s.io/v1beta1", "ClusterRole", json!({}))
        .without_mode("OwnNamespace");
    let dependencies = "dependencies:
  - {type: olm.gvk, value: {group: b.io, version: v1, kind: B}}
  - {type: olm.package, value: {packageName: helper, version: '>1.0.0'}}";
    demo.bundle.write("metadata/dependencies.yaml", dependencies);
    demo.install(&namespace, &["--install-mode=OwnNamespace", "--pull-secret=nope"])
        .arg("--allow=unsupported-kind")
        .run()
        .exits(6)
        .says("8 problems")
        .says(&format!("first install what provides {}.example.com", absent.name))
        .says("minKubeVersion 9.0.0")
        .says("requires A (a.io/v1)")
        .says("requires B (b.io/v1)")
        .says("holds a ServiceMonitor (monitoring.example.com/v1)")
        .says("kinds that OLM refuses: DaemonSet")
        .says("supports SingleNamespace, MultiNamespace, AllNamespaces")
        .says("no image pull secret nope")
        .says("the package helper is needed");
    assert_eq!(ours(&namespace), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_namespace_and_a_repeated_package_are_refused() {
    let (namespace, demo) = (Namespace { name: unique("absent") }, Demo::new());
    demo.install(&namespace, &[]).run().exits(6).says("pass --create-namespace");
    demo.install(&namespace, &[]).arg(demo.bundle.path()).run().exits(2).says("two sources");
}

#[test]
#[ignore = "needs a cluster"]
fn each_fault_of_an_operator_group_is_told_apart() {
    let (namespace, demo) = (Namespace::new("groups"), Demo::new());
    let refused = |flags: &[&str]| demo.install(&namespace, flags).arg("--no-wait").run().exits(6);
    refused(&["--install-mode=SingleNamespace=nowhere"]).says("namespace nowhere does not exist");
    refused(&["--namespace-selector=no=match"]).says("selects no namespace");

    operator_group(&namespace, "one", json!({}));
    refused(&["--install-mode=OwnNamespace"]).says("exists and selects all namespaces");
    demo.without_mode("AllNamespaces");
    refused(&[]).says("takes AllNamespaces").says("supports OwnNamespace, SingleNamespace, Multi");

    let own = json!({"targetNamespaces": [namespace.name], "serviceAccountName": "scoped"});
    operator_group(&namespace, "one", own);
    refused(&[]).says("names serviceaccount/scoped, which is missing");

    operator_group(&namespace, "two", json!({}));
    refused(&[]).says("several OperatorGroups: one, two");

    namespace.kubectl(["delete", "operatorgroups", "--all"]).run().exits(0);
    let list = demo.install(&namespace, &["--dry-run", "-o", "json"]).run().exits(0).json();
    assert_eq!(list["items"][0]["spec"]["targetNamespaces"], json!([namespace.name]));
    demo.without_mode("OwnNamespace");
    refused(&[]).says("name the namespaces with --install-mode");
}

#[test]
#[ignore = "needs a cluster"]
fn an_operator_that_a_subscription_manages_is_left_alone() {
    let (namespace, demo) = (Namespace::new("managed"), Demo::new());
    namespace.apply(&json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "Subscription",
        "metadata": {"name": "theirs"},
        "spec": {"name": demo.name, "source": "catalog", "sourceNamespace": "olm"},
    }));
    demo.install(&namespace, &[]).run().exits(6).says("subscription/theirs manages");
    demo.uninstall(&namespace, &[]).exits(6).says("subscription/theirs manages");
    assert_eq!(ours(&namespace), [] as [Value; 0]);
}
