//! `alpha bundle extract` against a real API server, with the rights that OLM gives its Job,
//! and the `with-opm` image.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Namespace, assert_stores, eventually, variable};
use crate::support::{Run, Scratch, corpus, fixture};

const IMAGE: &str = "registry.example/demo:v1";

/// What OLM prepares for its unpack Job: an empty ConfigMap, and an account that may only fill it.
struct Prepared {
    namespace: Namespace,
    kubeconfig: tempfile::NamedTempFile,
}

impl Prepared {
    fn new() -> Self {
        let namespace = Namespace::new("opm");
        let uid = namespace.install_plan("owner")["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "InstallPlan", "name": "owner", "uid": uid});
        let metadata = json!({"name": "bundle", "labels": {"olm.managed": "true", "a": "b"}, "ownerReferences": [owner]});
        namespace.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));

        let kubectl = |line: &str| namespace.kubectl(line.split(' ')).run();
        let account = format!("{}:default", namespace.name);
        kubectl("create role fill --verb=create,get,update --resource=configmaps --resource-name=bundle").exits(0);
        kubectl(&format!("create rolebinding fill --role=fill --serviceaccount={account}"))
            .exits(0);
        let can_fill =
            format!("auth can-i update configmap/bundle --as=system:serviceaccount:{account}");
        eventually("the Role", || (kubectl(&can_fill).code == Some(0)).then_some(()));

        let kubeconfig = namespace.kubeconfig_of("default");
        Self { namespace, kubeconfig }
    }

    fn extract(&self, bundle: &Path, flags: &[&str]) -> Command {
        let mut command = self.namespace.unpacker(["alpha", "bundle", "extract", "-c", "bundle"]);
        command.env_remove("KUBECONFIG").env("CONTAINER_IMAGE", IMAGE);
        command.arg("-k").arg(self.kubeconfig.path()).arg("-m").arg(bundle).args(flags);
        command
    }

    fn stored(&self) -> Value {
        self.namespace.get("configmap/bundle")
    }
}

#[test]
#[ignore = "needs a cluster"]
fn it_fills_olms_configmap_and_keeps_its_owner_and_labels() {
    let (prepared, demo) = (Prepared::new(), fixture("demo"));
    let before = prepared.stored();
    for (flags, field) in [(&[][..], "data"), (&["-z"], "binaryData"), (&["-z=false"], "data")] {
        prepared.extract(&demo, flags).run().exits(0).prints("configmap/bundle configured");
        let stored = prepared.stored();
        assert!(stored[field].is_object(), "{flags:?}");
        assert_stores(&stored, &demo);
        assert_eq!(stored["metadata"]["annotations"]["olm.sourceImage"], IMAGE);
        for kept in ["labels", "ownerReferences"] {
            assert_eq!(stored["metadata"][kept], before["metadata"][kept]);
        }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn like_opm_it_creates_nothing_and_replaces_any_content() {
    let (prepared, demo) = (Prepared::new(), fixture("demo"));
    prepared
        .namespace
        .kubectl(["patch", "configmap/bundle", "-p", r#"{"data": {"a": "b"}}"#])
        .run()
        .exits(0);
    prepared.extract(&demo, &["-z"]).run().exits(0);
    assert_eq!(prepared.stored()["data"], Value::Null);
    prepared.namespace.delete("configmap/bundle");
    prepared.extract(&demo, &["-z"]).run().exits(6).says("configmap/bundle does not exist");
}

#[test]
#[ignore = "needs a cluster"]
fn the_manifests_are_where_olms_helper_put_them_whatever_the_annotations_say() {
    let prepared = Prepared::new();
    for path in ["deploy/olm/", "../elsewhere"] {
        let bundle = Scratch::demo();
        bundle.replace("metadata/annotations.yaml", "manifests/", path);
        prepared.extract(bundle.path(), &["-z"]).run().exits(0);
        let stored = prepared.stored();
        assert_stores(&stored, bundle.path());
        let key = "operators.operatorframework.io.bundle.manifests.v1";
        assert_eq!(stored["metadata"]["annotations"][key], path);
    }
}

#[test]
#[ignore = "needs a cluster and BUNDLE_CORPUS"]
fn a_datalimit_past_the_api_servers_still_gets_a_form_that_fits() {
    let (prepared, bundle) = (Prepared::new(), corpus("bundles/kubeblocks-1.0.1-pr"));
    prepared.extract(&bundle, &["-z", "-l", "9999999"]).run().exits(0).says("compact");
}

#[test]
#[ignore = "needs a cluster"]
fn the_image_with_opm_answers_extract_itself_and_hands_on_the_rest() {
    let namespace = Namespace::new("with-opm");
    let run = |name: &str, mut container: Value| {
        container["name"] = "opm".into();
        container["image"] = variable("WITH_OPM_IMAGE").into();
        container["securityContext"] = json!({
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        let pod = json!({"restartPolicy": "Never", "containers": [container]});
        let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
        let metadata = json!({"name": name});
        namespace.apply(
            &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}),
        );
        let end = namespace.wait_for_job(name);
        assert!(end.succeeded, "{end:?}");
        namespace.kubectl(["logs", &format!("job/{name}")]).run().exits(0)
    };
    // The first two are how OLM calls it, and the third is by opm's own entrypoint.
    run("extract", json!({"command": ["opm", "alpha", "bundle", "extract", "--help"]}))
        .prints("--configmapname");
    run("serve", json!({"command": ["/bin/opm", "serve", "/catalog"]}))
        .prints("upstream opm was given: serve /catalog");
    run("version", json!({"args": ["version"]})).prints("upstream opm was given: version");
}
