//! `install --take-ownership` takes a running operator over in one step.

use serde_json::{Value, json};

use super::availability::Availability;
use super::catalog::{Catalog, subscription_to};
use super::configured::variables;
use super::in_place::{missing_image, uids};
use super::install::{RBAC, setting};
use super::upgrade::ready_pod;
use crate::harness::{Namespace, eventually};
use crate::install::demo::{Demo, IMAGE, cut_off, operator_group};
use crate::support::{Run, Scratch};

const NAME: &str = "theirs";

/// A Subscription with a variable, which runs 0.1.0 and needs approval for anything further.
fn subscribe(namespace: &Namespace, demo: &Demo, newer: Option<&Scratch>) -> Catalog {
    operator_group(namespace, "own", json!({"targetNamespaces": [namespace.name]}));
    let mut bundles = vec![(demo.bundle.path(), "0.1.0")];
    bundles.extend(newer.map(|bundle| (bundle.path(), "0.2.0")));
    let catalog = Catalog::subscribe(namespace, NAME, &bundles, &demo.name, "Manual");
    let config = json!({"config": {"env": [{"name": "LEVEL", "value": "debug"}]}});
    let patch = json!({"spec": config}).to_string();
    namespace.kubectl(["patch", "subscription", NAME, "--type=merge", "-p", &patch]).run().exits(0);
    approve_next_plan(namespace);
    wait_for_settings(namespace, demo);
    catalog
}

fn approve_next_plan(namespace: &Namespace) {
    let plan = eventually("a plan to approve", || {
        let mut plans = namespace.list("installplans", "").into_iter();
        plans.find(|plan| plan["status"]["phase"] == "RequiresApproval")
    });
    let name = plan["metadata"]["name"].as_str().unwrap();
    let patch = r#"{"spec":{"approved":true}}"#;
    namespace.kubectl(["patch", "installplan", name, "--type=merge", "-p", patch]).run().exits(0);
}

fn wait_for_settings(namespace: &Namespace, demo: &Demo) {
    eventually("a ready pod with the Subscription's variable", || {
        let pods = namespace.list("pods", &format!("app={}", demo.name));
        let [pod] = &pods[..] else { return None };
        let csv = namespace.get(&demo.csv("0.1.0"));
        (pod["spec"].to_string().contains("LEVEL") && csv["status"]["phase"] == "Succeeded")
            .then_some(())
    });
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn after_a_subscriptions_upgrade_has_failed_one_command_goes_back_or_on() {
    for version in ["0.1.0", "0.2.0"] {
        let (namespace, demo) = setting("failed");
        demo.holding(RBAC, "ClusterRole", json!({}));
        demo.replace_everywhere("0.1.0", "0.2.0").replace_everywhere(IMAGE, &missing_image());
        let broken = Scratch::copy_of(demo.bundle.path());
        demo.replace_everywhere("0.2.0", "0.1.0").replace_everywhere(&missing_image(), IMAGE);
        let _catalog = subscribe(&namespace, &demo, Some(&broken));
        let availability = Availability::watch(&namespace, &demo);
        approve_next_plan(&namespace);
        eventually("the broken pod", || {
            let pods = Value::from(namespace.list("pods", &format!("app={}", demo.name)));
            pods.to_string().contains(&missing_image()).then_some(())
        });

        demo.replace_everywhere("0.1.0", version).drop_object("ClusterRole");
        let refusal = demo.install(&namespace, &[]).run().exits(6);
        let refusal = refusal.says("(1) delete subscription/theirs").says("keep its spec.config");
        assert_eq!(refusal.stderr.matches("help: ").count(), 1, "{refusal:?}");
        let ran = demo.install(&namespace, &["--take-ownership"]).run().exits(0);
        ran.prints("subscription/theirs deleted").prints(&format!("v{version} is running"));
        assert_eq!(variables(&namespace, &demo), ["LEVEL=debug"]);
        assert_eq!(namespace.find(&format!("clusterrole/{}", demo.name)), None);

        demo.replace_everywhere(version, "0.3.0").install(&namespace, &[]).run().exits(0);
        assert_eq!(variables(&namespace, &demo), ["LEVEL=debug"]);
        availability.assert_no_outage();
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_takeover_may_be_cut_off_after_any_write_and_keeps_the_settings() {
    let (namespace, demo) = setting("cut-over");
    let _catalog = subscribe(&namespace, &demo, None);
    let (availability, before) = (Availability::watch(&namespace, &demo), uids(&namespace, &demo));
    demo.uninstall(&namespace, &[]).exits(6).says("--take-ownership");
    let (account, settings) =
        (format!("serviceaccount/{}", demo.name), format!("configmap/{}-settings", demo.name));
    for (object, patch) in [
        (&account, json!({"imagePullSecrets": [{"name": "login"}]})),
        (&settings, json!({"data": {"greeting": "tuned"}})),
    ] {
        namespace.kubectl(["patch", object, "-p", &patch.to_string()]).run().exits(0);
    }

    let pod = ready_pod(&namespace, &demo);

    // Each run gets one write further than the last.
    for writes in 1.. {
        let flags = ["--take-ownership", "--no-wait"];
        if !cut_off(&mut demo.install(&namespace, &flags), writes) {
            break;
        }
        assert_eq!(variables(&namespace, &demo), ["LEVEL=debug"], "after {writes} writes");
    }
    demo.install(&namespace, &[]).run().exits(0).prints("v0.1.0 unchanged");
    assert_eq!(variables(&namespace, &demo), ["LEVEL=debug"]);
    assert_eq!(namespace.list("subscriptions", "").len(), 0);
    assert_eq!((uids(&namespace, &demo), ready_pod(&namespace, &demo)), (before, pod));
    assert_eq!(namespace.get(&account)["imagePullSecrets"][0]["name"], "login");
    assert_eq!(namespace.get(&settings)["data"]["greeting"], "tuned");
    availability.assert_no_outage();
    demo.uninstall(&namespace, &[]).exits(0);
    for kind in ["deployment", "serviceaccount"] {
        assert_eq!(namespace.find(&format!("{kind}/{}", demo.name)), None);
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_subscription_that_never_installed_anything_still_gives_its_settings() {
    let (namespace, demo) = setting("stillborn");
    let config = json!({"env": [{"name": "LEVEL", "value": "debug"}]});
    subscription_to(&namespace, NAME, json!({"name": demo.name, "config": config}));
    let flags = ["--take-ownership", "--install-mode=OwnNamespace"];
    demo.install(&namespace, &flags).run().exits(0).prints("subscription/theirs deleted");
    assert_eq!(variables(&namespace, &demo), ["LEVEL=debug"]);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_operator_that_was_applied_by_hand_is_adopted_or_upgraded() {
    for version in ["0.1.0", "0.3.0"] {
        let (namespace, demo) = setting("by-hand");
        operator_group(&namespace, "own", json!({"targetNamespaces": [namespace.name]}));
        let (name, account) = (&demo.name, format!("{}:{}", namespace.name, demo.name));
        namespace.kubectl(["create", "serviceaccount", name]).run().exits(0);
        let bind = ["create", "clusterrolebinding", name, "--clusterrole=cluster-admin"];
        namespace.kubectl(bind).args(["--serviceaccount", &account]).run().exits(0);
        for file in ["manifests/greetings.crd.yaml", Scratch::DEMO_CSV] {
            let mut apply = namespace.kubectl(["apply", "-f"]);
            apply.arg(demo.bundle.path().join(file)).run().exits(0);
            let managed = ["label", "crd", &demo.crd(), "olm.managed=true", "--overwrite"];
            namespace.kubectl(managed).run().exits(0);
        }
        namespace.unpacker(["verify", &format!("{name}.v0.1.0")]).run().exits(0);
        let availability = Availability::watch(&namespace, &demo);
        let pod = ready_pod(&namespace, &demo);

        demo.replace_everywhere("0.1.0", version);
        let refusal = demo.install(&namespace, &[]).run().exits(6).says("by other means");
        assert!(!refusal.says("--take-ownership").stderr.contains("kubectl delete"));
        assert_eq!(ready_pod(&namespace, &demo), pod);
        demo.install(&namespace, &["--take-ownership"]).run().exits(0);
        demo.install(&namespace, &[]).run().exits(0).prints(&format!("v{version} unchanged"));
        availability.assert_no_outage();

        demo.uninstall(&namespace, &[]).exits(0);
        assert_eq!(namespace.list("csv,deployments,pods", "!olm.copiedFrom").len(), 0);
        namespace.delete(&format!("clusterrolebinding/{name}"));
    }
}
