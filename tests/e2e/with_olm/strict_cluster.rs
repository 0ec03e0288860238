//! The main job all the way: from a private registry, in a strict namespace, to operators that
//! `install` and `uninstall` manage.

use serde_json::{Value, json};

use super::install::{RBAC, deployment};
use super::olm;
use crate::harness::{
    Injector, KeyPair, Namespace, Sidecar, TEAM_LABEL, config_within_limits, unpacker_image,
};
use crate::install::demo::Demo;
use crate::registries::{PASSWORD, PrivateRegistry};
use crate::support::Run;

fn push_signed(registry: &PrivateRegistry, key: &KeyPair, demo: &Demo, name: &str) -> String {
    let image = registry.push(demo.bundle.path(), name);
    let docker = tempfile::tempdir().unwrap();
    std::fs::copy(registry.auth_file(), docker.path().join("config.json")).unwrap();
    let mut sign = key.command("sign", &image, false);
    sign.env("DOCKER_CONFIG", docker.path()).env("SSL_CERT_FILE", registry.ca_file());
    sign.run().exits(0);
    image
}

fn stored_bundles(namespace: &Namespace) -> Vec<Value> {
    let mut configmaps = namespace.list("configmaps", "olm.managed");
    configmaps
        .retain(|configmap| configmap["metadata"]["annotations"]["olm.sourceImage"].is_string());
    configmaps
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs a cluster, cosign and OLM_BIN"]
fn two_signed_bundles_are_launched_installed_upgraded_and_uninstalled() {
    olm::start();
    let namespace = Namespace::strict("strict", Injector::Always(Sidecar::First));
    let (registry, key, config) =
        (PrivateRegistry::start(), KeyPair::new(), config_within_limits());
    let (first, second) = (Demo::new(), Demo::new());
    first.holding(RBAC, "ClusterRole", json!({}));
    second.requiring(&first);
    namespace.apply(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "login"},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": registry.docker_config().to_string()},
    }));
    let pulling = |command: &str| {
        let mut command = namespace.unpacker([command, &key.flag(), "--pull-secret=login"]);
        command.args([TEAM_LABEL, "--timeout=8m", "--ca-file"]).arg(registry.ca_file());
        command
    };
    let verify = |demo: &Demo| namespace.unpacker(["verify", &demo.name]).run();

    namespace.install_plan("plan");
    let images = [(&first, "first"), (&second, "second")]
        .map(|(demo, name)| push_signed(&registry, &key, demo, name));
    let mut launch = pulling("launch");
    launch.args(["--install-plan=plan", "--unpacker-image", &unpacker_image(), "--config"]);
    launch.arg(config.path()).args(&images).run().exits(0).never_shows(PASSWORD);
    let stored = stored_bundles(&namespace);
    assert_eq!(stored.len(), 2);
    for configmap in &stored {
        let annotations = &configmap["metadata"]["annotations"];
        assert_eq!(annotations["bundle-unpacker/verified-key"], key.fingerprint());
    }

    // This has neither the login nor the CA, so it cannot pull.
    let install = |flags: &[&str]| {
        let words = ["install", "--install-plan=plan", "--install-mode=OwnNamespace"];
        namespace.unpacker(words).args(flags).run()
    };
    install(&[]).exits(6).says("the label team is required").says("--label");
    let installed = install(&[TEAM_LABEL]).exits(0).says("unless OLM is exempt");
    assert_eq!(installed.stdout.matches("v0.1.0 is running").count(), 2);
    let plans = namespace.list("installplans", "");
    assert_eq!(names(&plans), ["plan"]);
    assert_eq!(install(&[TEAM_LABEL]).exits(0).stdout.matches("v0.1.0 unchanged").count(), 2);
    assert_eq!(namespace.list("installplans", ""), plans);
    assert_eq!(stored_bundles(&namespace), stored);

    let untouched = deployment(&namespace, &second);
    first.replace_everywhere("0.1.0", "0.2.0");
    let newer = push_signed(&registry, &key, &first, "newer");
    pulling("install").arg(newer).run().exits(0).prints("v0.2.0 is running");
    assert_eq!(namespace.find(&first.csv("0.1.0")), None);
    verify(&second).exits(0);
    assert_eq!(deployment(&namespace, &second)["spec"], untouched["spec"]);

    first.replace_everywhere("hello", "goodbye");
    let change = |flag: &str| first.install(&namespace, &[TEAM_LABEL, flag]).run();
    change("--pull-secret=login").exits(0).says("is changed in place");
    // With another selector, the operator would be gone before OLM met the policy.
    first.replace_everywhere("abels: {", "abels: {tier: a, ");
    change("--allow=outage").exits(6).says("would be removed first");

    second.uninstall(&namespace, &["--delete-crds"]).exits(0);
    verify(&first).exits(0).prints("v0.2.0 is running");
    first.uninstall(&namespace, &["--delete-crds"]).exits(0);
    assert_eq!(
        names(&namespace.list("csv,deployments,operatorgroups", "!olm.copiedFrom")),
        [""; 0]
    );
    for object in [format!("clusterrole/{}", first.name), format!("crd/{}", first.crd())] {
        assert_eq!(namespace.find(&object), None);
    }
    assert_eq!(names(&namespace.list("installplans", "")), ["plan"]);
    assert_eq!(namespace.get("installplan/plan").get("status"), None);
    assert_eq!(stored_bundles(&namespace), stored);
}
