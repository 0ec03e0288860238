//! Each way in which a cluster says no has its own message.

use std::process::Command;

use serde_json::json;
use tempfile::NamedTempFile;

use super::{BUNDLE, DEMO, owners, unpack};
use crate::harness::*;
use crate::support::{Run, Scratch};

/// Lets the default service account do what `rule` says, and waits until that holds.
fn grant(namespace: &Namespace, rule: &str) {
    let name = unique("rule");
    let head = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role";
    let role = namespace.apply(&format!("{head}\nmetadata: {{name: {name}}}\nrules: [{rule}]"));
    let account = format!("{}:default", namespace.name);
    let bind = ["create", "rolebinding", &name, "--role", &name, "--serviceaccount", &account];
    namespace.kubectl(bind).run().exits(0);

    let first = |field: &str| role["rules"][0][field][0].as_str().unwrap_or_default();
    let object = format!("{}/{}", first("resources"), first("resourceNames"));
    let user = format!("--as=system:serviceaccount:{account}");
    let ask = ["auth", "can-i", first("verbs"), object.trim_end_matches('/'), &user];
    eventually("the rule to hold", || (namespace.kubectl(ask).run().code == Some(0)).then_some(()));
}

fn unpack_as(login: &NamedTempFile, namespace: &Namespace) -> Command {
    let mut command = namespace.unpacker(["unpack", DEMO, "--configmap", "bundle"]);
    command.arg("--kubeconfig").arg(login.path());
    command
}

#[test]
#[ignore = "needs a cluster"]
fn the_rules_that_denials_name_are_all_that_is_needed() {
    let namespace = Namespace::new("denied");
    namespace.install_plan("plan");
    let login = namespace.kubeconfig_of("default");
    let mut denied = Vec::new();
    // The first creates the ConfigMap, and the second updates it.
    for encoding in ["gzip", "plain"] {
        loop {
            let flags = ["--install-plan", "plan", "--encoding", encoding];
            let ran = unpack_as(&login, &namespace).args(flags).run();
            if ran.code == Some(0) {
                break;
            }
            let stderr = ran.exits(6).stderr;
            let rule = stderr[stderr.find("{apiGroups").expect(&stderr)..].lines().next().unwrap();
            assert!(!denied.iter().any(|seen| seen == rule), "granted, and still denied: {stderr}");
            grant(&namespace, rule);
            denied.push(rule.to_owned());
        }
    }
    denied.sort();
    assert_eq!(
        denied,
        [
            r#"{apiGroups: [""], resources: ["configmaps"], verbs: ["create"]}"#,
            r#"{apiGroups: [""], resources: ["configmaps"], verbs: ["get"], resourceNames: ["bundle"]}"#,
            r#"{apiGroups: [""], resources: ["configmaps"], verbs: ["update"], resourceNames: ["bundle"]}"#,
            r#"{apiGroups: ["operators.coreos.com"], resources: ["installplans"], verbs: ["get"], resourceNames: ["plan"]}"#,
        ]
    );
}

#[test]
#[ignore = "needs a cluster"]
fn the_rule_for_spare_parts_is_enough_to_replace_a_split_bundle() {
    let (namespace, old, new) =
        (Namespace::new("spares"), bundle_in_parts(6, 1), bundle_in_parts(6, 2));
    unpack(&namespace, old.path(), &SMALL_PARTS).exits(0);
    let configmaps = "apiGroups: [''], resources: [configmaps]";
    let names = "resourceNames: [bundle, bundle-part-2, bundle-part-3]";
    grant(&namespace, &format!("{{{configmaps}, verbs: [create]}}"));
    grant(&namespace, &format!("{{{configmaps}, verbs: [get, update], {names}}}"));
    let login = namespace.kubeconfig_of("default");
    let replace = || {
        let mut command = namespace.unpacker(["unpack", "--configmap=bundle"]);
        command.arg("--kubeconfig").arg(login.path()).arg(new.path()).args(SMALL_PARTS).run()
    };

    let stderr = replace().exits(6).stderr;
    assert!(read_back(&namespace, "bundle").unwrap() == manifests_of(old.path()));
    grant(&namespace, stderr[stderr.find("{apiGroups").expect(&stderr)..].lines().next().unwrap());
    replace().exits(0);
    assert!(read_back(&namespace, "bundle").unwrap() == manifests_of(new.path()));
}

#[test]
#[ignore = "needs a cluster"]
fn a_given_uid_needs_no_access_to_the_plan() {
    let namespace = Namespace::new("uid");
    let uid = namespace.install_plan("plan")["metadata"]["uid"].take();
    grant(&namespace, "{apiGroups: [''], resources: [configmaps], verbs: [get, create]}");
    let flags = ["--install-plan", "plan", "--install-plan-uid", uid.as_str().unwrap()];
    unpack_as(&namespace.kubeconfig_of("default"), &namespace).args(flags).run().exits(0);
    let configmap = namespace.get(BUNDLE);
    assert_eq!(owners(&configmap), ["plan"]);
    assert_eq!(configmap["metadata"]["ownerReferences"][0]["uid"], uid);
}

#[test]
#[ignore = "needs a cluster"]
fn no_token_and_a_wrong_token_are_told_apart() {
    let namespace = Namespace::new("token");
    unpack_as(&kubeconfig_for(json!({})), &namespace).run().exits(6).says("no token");
    let wrong = kubeconfig_for(json!({"token": "expired-long-ago"}));
    let ran = unpack_as(&wrong, &namespace).arg("-v").run().exits(6).says("401");
    assert!(!ran.stderr.contains("expired-long-ago"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_namespace_is_named() {
    for target in ["--configmap", "--install-plan"] {
        let ran = unpacker(["unpack", DEMO, target, "any", "-n", "nowhere"]).run();
        ran.exits(6).says("the namespace nowhere does not exist");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_exceeded_quota_is_named() {
    let namespace = Namespace::new("quota");
    namespace.kubectl(["create", "quota", "none", "--hard=configmaps=0"]).run().exits(0);
    eventually("the quota to be counted", || {
        namespace.get("quota/none").pointer("/status/used").cloned()
    });
    unpack(&namespace, DEMO, &[]).exits(6).says("exceeded quota").says("ResourceQuota");
}

#[test]
#[ignore = "needs a cluster"]
fn a_bundle_that_outgrows_the_quota_leaves_the_old_one() {
    let (namespace, old, new) =
        (Namespace::new("grow"), bundle_in_parts(1, 0), bundle_in_parts(6, 1));
    unpack(&namespace, old.path(), &SMALL_PARTS).exits(0);
    eventually("the CA's ConfigMap", || namespace.find("configmap/kube-root-ca.crt"));
    namespace.kubectl(["create", "quota", "few", "--hard=configmaps=3"]).run().exits(0);
    eventually("the quota to be counted", || {
        namespace.get("quota/few").pointer("/status/used").cloned()
    });
    for flag in ["--dry-run", "--force"] {
        let flags = [&SMALL_PARTS[..], &[flag]].concat();
        unpack(&namespace, new.path(), &flags).exits(6).says("exceeded quota");
        assert!(read_back(&namespace, "bundle").unwrap() == manifests_of(old.path()));
        assert_eq!(namespace.list("configmaps", "olm.managed").len(), 1);
    }
}

/// Its values stay under 1 MiB, and its keys take it to the edge of what etcd holds.
#[test]
#[ignore = "needs a cluster"]
fn the_largest_bundle_of_long_names_that_passes_is_stored() {
    let (namespace, bundle) = (Namespace::new("etcd"), Scratch::demo());
    let fill = |bytes: usize| {
        for index in 0..4000 {
            let object = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s{index}}}}}");
            bundle.write(&format!("manifests/{index:0195}.yaml"), format!("---\n{object:bytes$}"));
        }
        unpack(&namespace, bundle.path(), &["--encoding=plain"])
    };
    fill(177).exits(4).says("etcd takes");
    fill(176).exits(0).prints("created");
    fill(175).exits(0).prints("configured");
}

#[test]
#[ignore = "needs a cluster"]
fn an_immutable_configmap_is_named() {
    let namespace = Namespace::new("immutable");
    let metadata = json!({"name": "bundle"});
    namespace.apply(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true}),
    );
    unpack(&namespace, DEMO, &[]).exits(6).says("immutable");
}

mod alone {
    use super::*;

    /// While it lives, the API server answers for InstallPlans as if their CRD were absent.
    struct Unserved;

    impl Unserved {
        fn start() -> Self {
            serve_install_plans(false);
            Self
        }
    }

    impl Drop for Unserved {
        fn drop(&mut self) {
            serve_install_plans(true);
        }
    }

    fn serve_install_plans(served: bool) {
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]);
        let crd = "crd/installplans.operators.coreos.com";
        kubectl(["patch", crd, "--type=json", "-p", &patch.to_string()]).run().exits(0);
        eventually("the API server to follow the CRD", || {
            let ran =
                kubectl(["get", "--raw", "/apis/operators.coreos.com/v1alpha1/installplans"]).run();
            ((ran.code == Some(0)) == served).then_some(())
        });
    }

    #[test]
    #[ignore = "needs a cluster"]
    fn missing_olm_crds_are_named() {
        let (namespace, _unserved) = (Namespace::new("no-crds"), Unserved::start());
        unpack(&namespace, DEMO, &["--install-plan", "plan"]).exits(6).says("install OLM");
    }
}
