//! `install` and `uninstall`, with an unmodified OLM doing the installing.

use serde_json::{Value, json};

use super::olm;
use crate::harness::{Namespace, kubectl, registry};
use crate::install::demo::{Demo, IMAGE, pull_secret};
use crate::support::{Run, Scratch, corpus};

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub fn setting(stem: &str) -> (Namespace, Demo) {
    olm::start();
    (Namespace::new(stem), Demo::new())
}

/// `KIND/NAME` of all in the cluster that mentions the operator or belongs to its namespace.
fn traces(namespace: &Namespace, demo: &Demo) -> Vec<String> {
    let kinds = "csv,installplans,operatorgroups,operatorconditions,operators,deployments,\
        replicasets,pods,services,secrets,configmaps,serviceaccounts,roles,rolebindings,\
        clusterroles,clusterrolebindings,priorityclasses,validatingwebhookconfigurations,crds";
    let all = kubectl(["get", kinds, "-A", "-o", "json"]).run().exits(0).json();
    let is_trace = |object: &&Value| {
        let (metadata, labels) = (&object["metadata"], &object["metadata"]["labels"]);
        let is_copy = labels.get("olm.copiedFrom").is_some_and(|from| *from != *namespace.name);
        let is_given = metadata["name"] == "default" || metadata["name"] == "kube-root-ca.crt";
        let is_here = metadata["namespace"] == *namespace.name && !is_copy && !is_given;
        let is_groups = labels["olm.owner.kind"] == "OperatorGroup"
            && labels["olm.owner.namespace"] == *namespace.name;
        is_here || is_groups || metadata.to_string().contains(&demo.name)
    };
    let traces = all["items"].as_array().unwrap().iter().filter(is_trace);
    traces
        .map(|object| format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', ""))
        .collect()
}

#[track_caller]
pub fn assert_only_the_crd_is_left(namespace: &Namespace, demo: &Demo) {
    assert_eq!(traces(namespace, demo), [format!("CustomResourceDefinition/{}", demo.crd())]);
}

pub fn deployment(namespace: &Namespace, demo: &Demo) -> Value {
    namespace.get(&format!("deployment/{}", demo.name))
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn the_demo_is_installed_changed_upgraded_and_uninstalled() {
    let (namespace, demo) = setting("loop");
    let name = &demo.name;
    let install = || demo.install(&namespace, &[]).run();
    let exists = |kind: &str| namespace.find(&format!("{kind}/{name}")).is_some();
    demo.holding(RBAC, "ClusterRole", json!({}))
        .holding(RBAC, "Role", json!({}))
        .holding("v1", "Secret", json!({}))
        .holding("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1}));
    let running = format!("{name}.v0.1.0 is running in {} and watches all", namespace.name);
    install().exits(0).prints(&running).prints(&format!("1/1 ready, {IMAGE}"));
    let greeting = demo.greet(&namespace);

    let before = deployment(&namespace, &demo);
    let again = install().exits(0).prints("unchanged");
    assert!(!again.stdout.contains("created") && !again.stdout.contains("configured"), "{again:?}");
    assert_eq!(deployment(&namespace, &demo), before);

    demo.replace_everywhere("hello", "goodbye")
        .replace_everywhere("verbs: [get, list, watch]", "verbs: [get, delete]")
        .in_container("env: [{name: BUILD, value: second}]")
        .drop_object("Role");
    install().exits(0).prints(&running);
    assert_eq!(namespace.get(&format!("configmap/{name}-settings"))["data"]["greeting"], "goodbye");
    assert!(deployment(&namespace, &demo).to_string().contains("second"));
    let account = format!("--as=system:serviceaccount:{}:{name}", namespace.name);
    let may = |verb| namespace.kubectl(["auth", "can-i", verb, &demo.crd(), &account]).run().stdout;
    assert_eq!([may("delete"), may("watch")], ["yes\n", "no\n"]);
    assert_eq!(["role", "clusterrole", "secret"].map(exists), [false, true, true]);

    let before = deployment(&namespace, &demo);
    demo.replace_everywhere("0.1.0", "0.2.0").drop_object("ClusterRole");
    install().exits(0).prints(&format!("{name}.v0.2.0 is running"));
    assert_eq!(namespace.get(&demo.csv("0.2.0"))["spec"]["replaces"], format!("{name}.v0.1.0"));
    assert_eq!(namespace.find(&demo.csv("0.1.0")), None);
    assert_eq!(deployment(&namespace, &demo)["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(["clusterrole", "priorityclass", "secret"].map(exists), [false, true, true]);
    namespace.unpacker(["verify", &format!("{name}.v0.1.0")]).run().exits(0).prints("v0.2.0 is");

    demo.replace_everywhere("0.2.0", "0.1.0");
    install().exits(6).says("is older than");

    demo.uninstall(&namespace, &[]).exits(0).says(&demo.crd());
    assert_only_the_crd_is_left(&namespace, &demo);
    namespace.get(&greeting);
    demo.uninstall(&namespace, &[]).exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn each_install_mode_and_a_selector_give_their_target_namespaces() {
    let (namespace, demo) = setting("modes");
    let (a, b, own) = (Namespace::new("a"), Namespace::new("b"), &namespace.name);
    kubectl(["label", "namespace", &a.name, &b.name, &format!("for={own}")]).run().exits(0);
    let both = format!("{},{}", a.name, b.name);
    for (flag, targets) in [
        ("--install-mode=AllNamespaces".to_owned(), ""),
        ("--install-mode=OwnNamespace".to_owned(), own),
        (format!("--install-mode=SingleNamespace={}", a.name), &a.name),
        (format!("--install-mode=MultiNamespace={both}"), &both),
        (format!("--namespace-selector=for in ({own}),!other"), &both),
    ] {
        let watches = format!("watches {}", targets.replace(',', ", "));
        demo.install(&namespace, &[&flag]).run().exits(0).prints(&watches);
        let template = deployment(&namespace, &demo)["spec"]["template"].take();
        assert_eq!(template["metadata"]["annotations"]["olm.targetNamespaces"], targets, "{flag}");
        demo.uninstall(&namespace, &[]).exits(0);
        assert_only_the_crd_is_left(&namespace, &demo);
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_broken_build_never_passes_for_the_last_and_can_be_undone_or_overtaken() {
    let (namespace, demo) = setting("broken");
    let missing = format!("{}/missing:v1", registry());
    let change = |versions: [&str; 2], images: [&str; 2]| {
        demo.replace_everywhere(versions[0], versions[1]).replace_everywhere(images[0], images[1]);
        demo.install_own(&namespace)
    };
    demo.install_own(&namespace).exits(0);
    change(["0.1.0", "0.2.0"], [IMAGE, &missing]).exits(7).says(&missing);
    change(["0.2.0", "0.1.0"], [&missing, IMAGE]).exits(0).prints("v0.1.0 is running");
    change(["0.1.0", "0.1.0"], [IMAGE, &missing]).exits(7).says(&missing);
    change(["0.1.0", "0.3.0"], [&missing, IMAGE]).exits(0).prints("v0.3.0 is running");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_upgrade_that_would_lose_data_leaves_the_old_version_running() {
    let (namespace, demo) = setting("unsafe");
    demo.install_own(&namespace).exits(0);
    let before = deployment(&namespace, &demo);
    let change = |old: [&str; 2], new: [&str; 2]| {
        demo.replace_everywhere(old[0], new[0]);
        demo.replace_everywhere(&format!("name: {}\n", old[1]), &format!("name: {}\n", new[1]));
        demo.replace_everywhere(
            &format!("version: {}\n", old[1]),
            &format!("version: {}\n", new[1]),
        );
        demo.install_own(&namespace)
    };
    change(["0.1.0", "v1"], ["0.2.0", "v2"]).exits(6).says("risk of data loss");
    change(["0.2.0", "v2"], ["0.1.0", "v1"]).exits(0).prints("v0.1.0 is running");
    assert_eq!(deployment(&namespace, &demo)["metadata"]["uid"], before["metadata"]["uid"]);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn more_sources_than_olm_keeps_plans_for_meet_each_others_needs() {
    olm::start();
    let (namespace, demos) = (Namespace::new("many"), [(); 7].map(|()| Demo::new()));
    let mut install = namespace.unpacker(["install", "--install-mode=OwnNamespace"]);
    for (demo, next) in demos.iter().zip(demos.iter().cycle().skip(1)) {
        install.arg(demo.requiring(next).bundle.path());
    }
    assert_eq!(install.run().exits(0).stdout.matches("is running").count(), demos.len());
    assert_eq!(install.run().exits(0).stdout.matches("v0.1.0 unchanged").count(), demos.len());

    let [first, .., last] = &demos;
    first.uninstall(&namespace, &["--delete-crds"]).exits(0).says("another operator uses it");
    namespace.unpacker(["verify", &last.name]).run().exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn what_two_namespaces_share_goes_with_the_last() {
    let ((first, demo), second) = (setting("first"), Namespace::new("second"));
    demo.holding(RBAC, "ClusterRole", json!({}));
    demo.install_own(&first).exits(0);
    let everywhere = demo.install(&second, &[]).run().exits(6);
    everywhere.says(&format!("in {} owns the CRD {} too", first.name, demo.crd()));
    demo.install_own(&second).exits(0);
    let greeting = demo.greet(&second);

    demo.uninstall(&first, &["--delete-crds"]).exits(0).says("another operator uses it");
    second.get(&greeting);
    second.get(&format!("clusterrole/{}", demo.name));
    demo.uninstall(&second, &["--delete-crds"]).exits(0);
    assert_eq!(traces(&second, &demo), [""; 0]);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn pull_secrets_reach_the_first_pod_and_a_webhook_leaves_nothing() {
    let ((namespace, demo), vault) = (setting("secrets"), Namespace::new("vault"));
    pull_secret(&namespace, "near");
    pull_secret(&vault, "far");
    demo.in_spec(&demo.webhook_definitions());
    let secrets = format!("--pull-secret=near,{}/far", vault.name);
    demo.install(&namespace, &["--install-mode=OwnNamespace", &secrets]).run().exits(0);

    let pods = namespace.list("pods", "");
    assert!(!pods.is_empty());
    for pod in pods {
        let [near, far] = &pod["spec"]["imagePullSecrets"].as_array().unwrap()[..] else {
            panic!("{pod}")
        };
        assert_eq!(near["name"], "near");
        let copy = namespace.get(&format!("secret/{}", far["name"].as_str().unwrap()));
        assert_eq!(copy["data"], vault.get("secret/far")["data"]);
    }
    demo.uninstall(&namespace, &[]).exits(0);
    namespace.delete("secret/near");
    assert_only_the_crd_is_left(&namespace, &demo);
}

#[test]
#[ignore = "needs a cluster, OLM_BIN and BUNDLE_CORPUS"]
fn a_split_bundle_gets_all_its_crds_and_its_missing_image_is_named() {
    olm::start();
    let namespace = Namespace::new("split");
    let relax = "pod-security.kubernetes.io/enforce-";
    kubectl(["label", "namespace", &namespace.name, relax]).run().exits(0);
    let bundle = Scratch::copy_of(&corpus("bundles/webcenter-elasticsearch-operator-1558c5c"));
    let missing = format!("{}/missing-operator:v1", registry());
    let csv = "manifests/elasticsearch-operator.clusterserviceversion.yaml";
    bundle.replace(csv, "quay.io/webcenter/elasticsearch-operator:0.0.17", &missing);
    bundle.replace(csv, "gcr.io/kubebuilder/kube-rbac-proxy:v0.13.0", &missing);

    let mut install = namespace.unpacker(["install", "--timeout=10m"]);
    install
        .arg(bundle.path())
        .run()
        .exits(7)
        .prints("-part-")
        .says(&format!("cannot pull {missing}"));
    let plan = namespace.list("installplans", "").remove(0);
    assert_eq!(plan["status"]["phase"], "Complete");
    let steps = plan["status"]["plan"].as_array().unwrap().iter().map(|step| &step["resource"]);
    let crds: Vec<_> = steps.filter(|step| step["kind"] == "CustomResourceDefinition").collect();
    assert_eq!(crds.len(), 20);
    let crds = crds.iter().map(|crd| format!("crd/{}", crd["name"].as_str().unwrap()));
    kubectl(["wait", "--for=condition=Established", "--timeout=0"]).args(crds).run().exits(0);

    let package = "elasticsearch-operator";
    namespace.unpacker(["verify", package]).run().exits(7).says(&format!("cannot pull {missing}"));
    namespace.unpacker(["uninstall", package, "--delete-crds"]).run().exits(0);
}
