//! `diff` and `render` beside what OLM itself does with the same bundles.

use std::collections::BTreeSet;

use serde_json::json;

use super::install::{RBAC, setting};
use super::subscription::Subscribed;
use crate::harness::{Feed, Namespace, eventually, eventually_ok, kubectl};
use crate::install::demo::Demo;
use crate::render::render;
use crate::support::Run;

fn awaiting_approval(namespace: &Namespace) -> String {
    eventually("a plan that awaits approval", || {
        let mut plans = namespace.list("installplans", "").into_iter();
        let plan = plans
            .find(|plan| plan["spec"]["approved"] == false && plan["status"]["plan"].is_array())?;
        plan["metadata"]["name"].as_str().map(Into::into)
    })
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_subscriptions_plan_gives_the_changes_between_its_two_bundles() {
    let (old, new) = (Demo::new(), Demo::new());
    new.replace_everywhere(&new.name, &old.name);
    for demo in [&old, &new] {
        let (metadata, rules) = (
            json!({"name": old.name}),
            json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
        );
        demo.holding(
            "v1",
            "Service",
            json!({"metadata": metadata, "spec": {"ports": [{"port": 80}]}}),
        )
        .holding("v1", "Secret", json!({"metadata": metadata, "stringData": {"a": "b"}}))
        .holding(RBAC, "ClusterRole", json!({"metadata": metadata, "rules": rules}));
    }
    new.replace_everywhere("0.1.0", "0.2.0")
        .replace_everywhere("verbs: [get]", "verbs: [get, delete]")
        .replace_everywhere("message:", "text:")
        .in_spec(&format!("replaces: {}.v0.1.0", old.name))
        .drop_object("Secret");
    let bundles = [(old.bundle.path(), "0.1.0"), (new.bundle.path(), "0.2.0")];
    let subscribed = Subscribed::to_chain(&bundles, &old.name, "Manual");
    let namespace = &subscribed.namespace;
    let diff = |plan: &str| namespace.unpacker(["diff", "-o=json", "--install-plan", plan]).run();

    let first = awaiting_approval(namespace);
    diff(&first).exits(0).prints("gains get on namespaces").prints("api-added");
    let approval = r#"--patch={"spec": {"approved": true}}"#;
    namespace.kubectl(["patch", "installplan", &first, "--type=merge", approval]).run().exits(0);
    let changes = diff(&awaiting_approval(namespace)).exits(0).prints("spec.message is removed");
    let offline =
        namespace.unpacker(["diff", "-o=json"]).args(bundles.map(|pair| pair.0)).run().exits(0);
    assert_eq!(changes.json(), offline.json());
    diff(&first).exits(6).says("does not await approval");
}

/// The lines of `kubectl auth can-i --list`, for the demo's account in each of these namespaces.
fn rights(home: &Namespace, demo: &Demo, places: [&Namespace; 3]) -> [BTreeSet<String>; 3] {
    let account = format!("--as=system:serviceaccount:{}:{}", home.name, demo.name);
    places.map(|place| {
        let table = place.kubectl(["auth", "can-i", "--list", &account]).run().exits(0).stdout;
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    })
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_rendered_operator_has_the_rights_of_an_installed_one_but_for_olms_own() {
    let [watched, other] = ["watched", "other"].map(Namespace::new);
    let single = format!("SingleNamespace={}", watched.name);
    for mode in ["OwnNamespace", &single, "AllNamespaces"] {
        let ((home, demo), mode) = (setting("rights"), format!("--install-mode={mode}"));
        let rights = || rights(&home, &demo, [&home, &watched, &other]);
        let nothing = rights();
        let manifests = render(&home, demo.bundle.path(), &[&mode]);
        kubectl(["apply", "--server-side", "-f", "-"]).feed(&manifests).run().exits(0);
        let rendered = rights();
        assert!(rendered[0].iter().any(|key| key.starts_with(&demo.crd())), "{rendered:?}");
        kubectl(["delete", "-f", "-"]).feed(&manifests).run().exits(0);
        assert_eq!(rights(), nothing);

        demo.install(&home, &[&mode]).run().exits(0);
        // OLM copies the Roles into the other namespaces only after the install.
        eventually_ok("the same rights", || {
            let mut installed = rights();
            for all in installed.iter_mut() {
                all.retain(|key| !key.starts_with("operatorconditions."));
            }
            (installed == rendered).then_some(()).ok_or((installed, &rendered))
        });
        demo.uninstall(&home, &[]).exits(0);
    }
}
