//! A bundle with the same CSV name changes the operator while it runs.

use std::process::Stdio;

use serde_json::{Value, json};

use super::availability::Availability;
use super::install::{RBAC, assert_only_the_crd_is_left, deployment, setting};
use super::olm;
use super::upgrade::ready_pod;
use crate::harness::{Namespace, crane, eventually, kubectl, registry};
use crate::install::demo::{Demo, IMAGE, cut_off, operator_group};
use crate::support::{Run, Scratch, fixture};

pub fn container(namespace: &Namespace, demo: &Demo) -> Value {
    deployment(namespace, demo)["spec"]["template"]["spec"]["containers"][0].take()
}

/// The UIDs of the CSV, the Deployment and the ServiceAccount.
pub fn uids(namespace: &Namespace, demo: &Demo) -> [Value; 3] {
    let name = &demo.name;
    [demo.csv("0.1.0"), format!("deployment/{name}"), format!("serviceaccount/{name}")]
        .map(|object| namespace.get(&object)["metadata"]["uid"].take())
}

pub fn missing_image() -> String {
    format!("{}/missing:v1", registry())
}

/// Whether the operator in `home` may do this to its resources in `target`.
fn may(home: &Namespace, demo: &Demo, verb: &str, target: &Namespace) -> bool {
    let account = format!("--as=system:serviceaccount:{}:{}", home.name, demo.name);
    target.kubectl(["auth", "can-i", verb, &demo.crd(), &account]).run().stdout == "yes\n"
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_variable_an_image_and_resources_roll_the_pods_and_a_crd_restarts_nothing() {
    let (namespace, demo) = setting("rolled");
    demo.install_own(&namespace).exits(0);
    let (availability, before) = (Availability::watch(&namespace, &demo), uids(&namespace, &demo));
    let settings = format!("configmap/{}-settings", demo.name);
    let tune = ["patch", &settings, "-p", r#"{"data":{"greeting":"tuned"}}"#];
    namespace.kubectl(tune).run().exits(0);

    let pod = ready_pod(&namespace, &demo);
    let field = "                message:\n";
    demo.replace_everywhere(field, &format!("                colour: {{type: string}}\n{field}"));
    demo.install_own(&namespace).exits(0).says("is changed in place");
    assert!(namespace.get(&format!("crd/{}", demo.crd())).to_string().contains("colour"));
    assert_eq!(ready_pod(&namespace, &demo), pod);
    assert_eq!(namespace.list("replicasets", "").len(), 1);

    // The API server refuses the last three as they are written, and OLM would have mended them.
    let image = format!("{}/{}:v2", registry(), demo.name);
    crane(["copy", &format!("{}/pause:3.10", registry()), &image]).run().exits(0);
    demo.replace_everywhere(IMAGE, &image)
        .in_container("env: [{name: BUILD, value: second}]")
        .in_container("resources: {limits: {cpu: 0.5}}")
        .in_spec("icon: [{}]")
        .replace_everywhere("  displayName: Demo\n", "");
    demo.install_own(&namespace).exits(0).prints(&format!("1/1 ready, {image}"));
    let changed = container(&namespace, &demo);
    assert_eq!(changed["env"][0]["value"], "second");
    assert_eq!(changed["resources"]["limits"]["cpu"], "500m");
    assert_ne!(ready_pod(&namespace, &demo), pod);
    assert_eq!(uids(&namespace, &demo), before);
    assert_eq!(namespace.get(&settings)["data"]["greeting"], "tuned");
    demo.install_own(&namespace).exits(0).prints("v0.1.0 unchanged");

    demo.replace_everywhere(
        &format!("        - name: {}\n", demo.name),
        "        - name: renamed\n",
    );
    demo.install_own(&namespace).exits(0).prints(&format!("deployment/{} deleted", demo.name));
    availability.assert_no_outage();
    demo.uninstall(&namespace, &[]).exits(0);
    assert_only_the_crd_is_left(&namespace, &demo);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_new_rule_comes_before_the_new_pods_and_a_dropped_one_goes_after_them() {
    let ((home, demo), other) = (setting("rules"), Namespace::new("watched"));
    let both = format!("MultiNamespace={},{}", home.name, other.name);
    for mode in ["AllNamespaces", &both] {
        let install = || demo.install(&home, &["--install-mode", mode]);
        let rights = || ["watch", "delete"].map(|verb| may(&home, &demo, verb, &other));
        install().run().exits(0);
        eventually("the operator's rights", || (rights() == [true, false]).then_some(()));
        let availability = Availability::watch(&home, &demo);

        // The new pod cannot start, so the old one still needs its rules.
        demo.replace_everywhere("[get, list, watch]", "[get, list, delete]");
        demo.replace_everywhere(IMAGE, &missing_image());
        install().arg("--no-wait").run().exits(0);
        assert_eq!(rights(), [true, true], "{mode}");
        install().run().exits(7);
        assert_eq!(rights(), [true, true], "{mode}");
        demo.replace_everywhere(&missing_image(), IMAGE);
        install().run().exits(0);
        assert_eq!(rights(), [false, true], "{mode}");

        // OLM would make no copy of these rules, because the old ones cover them.
        demo.replace_everywhere("[get, list, delete]", "[get, list]");
        let mut change = install().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while change.try_wait().unwrap().is_none() {
            assert!(may(&home, &demo, "list", &other), "{mode}");
        }
        assert!(change.wait().unwrap().success());
        assert_eq!(rights(), [false, false], "{mode}");

        availability.assert_no_outage();
        demo.uninstall(&home, &[]).exits(0);
        assert_only_the_crd_is_left(&home, &demo);
        demo.replace_everywhere("[get, list]", "[get, list, watch]");
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_rule_that_a_shipped_role_drops_goes_after_the_old_pods_too() {
    let (namespace, demo) = setting("shipped");
    let role =
        |verb| json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]});
    let live_role = || namespace.get(&format!("role/{}", demo.name));
    demo.holding(RBAC, "Role", role("get")).install_own(&namespace).exits(0);
    let availability = Availability::watch(&namespace, &demo);

    demo.holding(RBAC, "Role", role("list")).replace_everywhere(IMAGE, &missing_image());
    let report = demo.install(&namespace, &["-o", "json"]).run().exits(7).json();
    assert_eq!(live_role()["rules"], json!([role("list")["rules"][0], role("get")["rules"][0]]));
    let change_of = |kind: &str| {
        let mut objects = report["objects"].as_array().unwrap().iter();
        &objects.find(|object| object["kind"] == kind && object["name"] == *demo.name).unwrap()["change"]
    };
    assert_eq!(["Role", "ServiceAccount"].map(change_of), ["configured", "unchanged"]);
    assert_eq!(report["operators"][0]["previous"]["running"], true);

    demo.replace_everywhere(&missing_image(), IMAGE).install_own(&namespace).exits(0);
    assert_eq!(live_role()["rules"], role("list")["rules"]);
    availability.assert_no_outage();
    demo.uninstall(&namespace, &[]).exits(0);
    assert_only_the_crd_is_left(&namespace, &demo);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_image_that_cannot_be_pulled_leaves_the_old_pod_to_go_back_or_on_from() {
    let (namespace, demo) = setting("mistyped");
    demo.install_own(&namespace).exits(0);
    let (pod, missing) = (ready_pod(&namespace, &demo), missing_image());
    let availability = Availability::watch(&namespace, &demo);
    let break_it = || {
        let ran = demo.replace_everywhere(IMAGE, &missing).install_own(&namespace);
        ran.exits(7).says(&format!("cannot pull {missing}"));
        assert_eq!(ready_pod(&namespace, &demo), pod);
        demo.replace_everywhere(&missing, IMAGE);
    };

    break_it();
    demo.install_own(&namespace).exits(0).prints(&format!("1/1 ready, {IMAGE}"));
    assert_eq!(ready_pod(&namespace, &demo), pod);

    // OLM itself would not replace a CSV that has not succeeded.
    break_it();
    demo.replace_everywhere("0.1.0", "0.2.0");
    demo.install_own(&namespace).exits(0).prints("v0.2.0 is running");
    availability.assert_no_outage();
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_new_selector_is_refused_unless_the_outage_is_allowed() {
    let (namespace, demo) = setting("selector");
    demo.install_own(&namespace).exits(0);
    for (version, tier) in [("0.1.0", "a"), ("0.2.0", "b")] {
        let availability = Availability::watch(&namespace, &demo);
        demo.replace_everywhere("0.1.0", version);
        demo.replace_everywhere("abels: {", &format!("abels: {{{tier}: x, "));
        demo.install_own(&namespace).exits(6).says("spec.selector").says("--allow outage");
        availability.assert_no_outage();

        let availability = Availability::watch(&namespace, &demo);
        demo.install(&namespace, &["--allow=outage"]).run().exits(0).says("must go first");
        assert_eq!(deployment(&namespace, &demo)["spec"]["selector"]["matchLabels"][tier], "x");
        availability.assert_outage();
    }

    // The flag permits an outage, and does not ask for one.
    let availability = Availability::watch(&namespace, &demo);
    demo.in_container("env: [{name: A, value: b}]");
    demo.install(&namespace, &["--allow=outage"]).run().exits(0).says("is changed in place");
    availability.assert_no_outage();
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_change_that_is_cut_off_after_any_write_is_finished_or_undone_by_the_next_run() {
    let (namespace, demo) = setting("killed");
    demo.in_container("env: [{name: BUILD, value: build-0}]");
    demo.holding("v1", "ConfigMap", json!({"data": {"build": "build-0"}}));
    demo.install_own(&namespace).exits(0);
    let (availability, before) = (Availability::watch(&namespace, &demo), uids(&namespace, &demo));

    let mut installed = "build-0".to_owned();
    for writes in 1.. {
        let next = format!("build-{writes}");
        demo.replace_everywhere(&installed, &next);
        let was_cut = cut_off(&mut demo.install(&namespace, &["--no-wait"]), writes);
        if writes % 2 == 0 {
            demo.replace_everywhere(&next, &installed);
        } else {
            installed = next;
        }
        demo.install_own(&namespace).exits(0);
        assert_eq!(container(&namespace, &demo)["env"][0]["value"], installed);
        assert_eq!(namespace.get(&format!("configmap/{}", demo.name))["data"]["build"], installed);
        if !was_cut {
            break;
        }
    }
    assert_eq!(uids(&namespace, &demo), before);
    availability.assert_no_outage();
    demo.uninstall(&namespace, &[]).exits(0);
    assert_only_the_crd_is_left(&namespace, &demo);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_deleted_object_comes_back_and_an_edited_one_stays() {
    let (namespace, demo) = setting("restored");
    demo.holding(RBAC, "ClusterRole", json!({})).holding("v1", "Secret", json!({}));
    demo.install_own(&namespace).exits(0);
    let (availability, pod) =
        (Availability::watch(&namespace, &demo), ready_pod(&namespace, &demo));
    let (name, plan) = (&demo.name, namespace.list("installplans", "").remove(0));
    let secret = format!("secret/{name}");
    namespace.kubectl(["patch", &secret, "-p", r#"{"data":{"a":"Yg=="}}"#]).run().exits(0);

    for object in [
        format!("configmap/{name}-settings"),
        format!("clusterrole/{name}"),
        format!("customresourcedefinition/{}", demo.crd()),
        format!("configmap/{}", plan["metadata"]["name"].as_str().unwrap()),
    ] {
        namespace.delete(&object);
        demo.install_own(&namespace).exits(0).prints(&format!("{object} created"));
        namespace.get(&object);
    }
    namespace.delete("operatorgroup/bundle-unpacker");
    let ran = demo.install(&namespace, &[]).run().exits(0);
    ran.prints(&format!("and watches {}", namespace.name));
    assert_eq!(namespace.get(&secret)["data"]["a"], "Yg==");
    assert_eq!(ready_pod(&namespace, &demo), pod);

    // The pod's token is good only for the account that it started with.
    namespace.delete(&format!("serviceaccount/{name}"));
    demo.install_own(&namespace).exits(0).says("is restarted");
    assert_ne!(ready_pod(&namespace, &demo), pod);
    availability.assert_no_outage();
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_webhook_restarts_nothing_by_itself_and_leaves_nothing_when_it_is_dropped() {
    let (namespace, demo) = setting("hooked");
    let field = demo.webhook_definitions();
    demo.in_spec(&field).install_own(&namespace).exits(0);
    let (availability, pod) =
        (Availability::watch(&namespace, &demo), ready_pod(&namespace, &demo));
    demo.replace_everywhere("hello", "goodbye").install_own(&namespace).exits(0);
    assert_eq!(ready_pod(&namespace, &demo), pod);

    demo.replace_everywhere(&field, "").install_own(&namespace).exits(0);
    let kinds = "services,secrets,clusterrolebindings,validatingwebhookconfigurations";
    let left = namespace.list(kinds, &format!("olm.owner={}.v0.1.0", demo.name));
    assert_eq!(left.len(), 1, "only the binding of the cluster permissions stays: {left:#?}");
    availability.assert_no_outage();
}

/// The file holds what release 0.2.0 wrote for this bundle, and must never be regenerated.
#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_operator_that_the_second_release_installed_is_changed_in_place() {
    olm::start();
    let demo = Demo { name: "former".into(), bundle: Scratch::demo() };
    demo.replace_everywhere("demo", &demo.name);
    let namespace = Namespace { name: "former".into() };
    kubectl(["create", "namespace", &namespace.name]).run().exits(0);
    operator_group(&namespace, "own", json!({"targetNamespaces": [namespace.name]}));

    let written = std::fs::read(fixture("format-2/planned.json")).unwrap();
    let [inventory, plan, mut bundle]: [Value; 3] = serde_json::from_slice(&written).unwrap();
    namespace.apply(&inventory);
    let stored = namespace.apply(&plan)["metadata"].take();
    bundle["metadata"]["ownerReferences"][0]["uid"] = stored["uid"].clone();
    namespace.apply(&bundle);
    let status = json!({"status": plan["status"]}).to_string();
    let plan = format!("installplan/{}", stored["name"].as_str().unwrap());
    let start = ["patch", &plan, "--subresource=status", "--type=merge", "-p", &status];
    namespace.kubectl(start).run().exits(0);
    namespace.unpacker(["verify", &demo.name]).run().exits(0);

    let (availability, before) = (Availability::watch(&namespace, &demo), uids(&namespace, &demo));
    let pod = ready_pod(&namespace, &demo);
    demo.install_own(&namespace).exits(0).prints("v0.1.0 unchanged");
    demo.replace_everywhere("hello", "goodbye").install_own(&namespace).exits(0);
    assert_eq!(ready_pod(&namespace, &demo), pod);
    demo.in_container("env: [{name: BUILD, value: second}]").install_own(&namespace).exits(0);
    assert_eq!(container(&namespace, &demo)["env"][0]["value"], "second");
    assert_eq!(uids(&namespace, &demo), before);
    availability.assert_no_outage();
    demo.uninstall(&namespace, &[]).exits(0);
    assert_eq!(
        namespace.list("csv,deployments,roles,configmaps", "olm.managed,!olm.copiedFrom").len(),
        0
    );
}
