//! What the rules cover, however they are written and wherever they stand.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{assert_changes, changes, demo};
use crate::operators::{CLUSTER_PERMISSIONS, Operator, PERMISSIONS, POD, rule};
use crate::support::{Run, unpacker};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn allowed(rules: impl Into<Value>) -> Operator {
    demo()
        .with(PERMISSIONS, json!([]))
        .with(&format!("{CLUSTER_PERMISSIONS}/0/rules"), rules.into())
}

fn gains(old: &Operator, new: &Operator) -> Vec<String> {
    let all = changes(old, new).into_iter();
    all.filter_map(|line| Some(line.strip_prefix("permission-added: ")?.to_owned())).collect()
}

fn named(mut rule: Value, name: &str) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

#[test]
fn a_wildcard_covers_what_the_api_server_lets_it_cover() {
    let url = |path| json!({"nonResourceURLs": [path], "verbs": ["get"]});
    for (wide, narrow, gained) in [
        (rule("", "pods", "*"), rule("", "pods", "get list"), "* on pods cluster-wide"),
        (
            rule("apps", "*", "get"),
            rule("apps", "deployments/scale", "get"),
            "get on all resources of apps cluster-wide",
        ),
        (
            rule("*", "*/scale", "get"),
            rule("apps", "deployments/scale", "get"),
            "get on *.*/scale cluster-wide",
        ),
        (
            rule("", "secrets", "get"),
            named(rule("", "secrets", "get"), "a"),
            "get on secrets cluster-wide",
        ),
        (url("/metrics*"), url("/metrics/a"), "get on the URL /metrics*"),
    ] {
        let (wide, narrow) = (allowed([wide]), allowed([narrow]));
        assert_changes(&narrow, &wide, &[&format!("permission-added: gains {gained}")]);
        assert_changes(&wide, &narrow, &[&format!("permission-removed: loses {gained}")]);
    }
    for (old, new) in [
        (rule("", "pods/*", "get"), rule("", "pods/log", "get")),
        (rule("", "pods", "get"), rule("", "pods/log", "get")),
        (named(rule("", "secrets", "get"), "*"), named(rule("", "secrets", "get"), "a")),
        (rule("*", "*", "*"), url("/metrics")),
    ] {
        assert_eq!(gains(&allowed([old]), &allowed([new])).len(), 1);
    }
}

/// The verdict of an authoriser that is written another way, on every request of a small world.
#[test]
fn something_is_gained_exactly_if_a_request_is_newly_allowed() {
    const WORDS: [(&str, &[&str]); 4] = [
        ("apiGroups", &["", "apps", "*"]),
        ("resources", &["a", "a/s", "*/s", "*"]),
        ("verbs", &["get", "*"]),
        ("resourceNames", &["n"]),
    ];
    let allowed_by = |rules: &[Value]| {
        let mut all = BTreeSet::new();
        for number in 0..48 {
            let (group, resource) =
                (["", "apps", "x"][number % 3], ["a", "a/s", "x/s", "x"][number / 3 % 4]);
            let (verb, name) = (["get", "x"][number / 12 % 2], ["n", "x"][number / 24]);
            let allows = |rule: &Value| {
                let has =
                    |key: &str, word: &str| rule[key].as_array().unwrap().contains(&json!(word));
                let matches = |key, word| has(key, word) || has(key, "*");
                matches("apiGroups", group)
                    && matches("verbs", verb)
                    && (matches("resources", resource)
                        || resource.ends_with("/s") && has("resources", "*/s"))
                    && (rule["resourceNames"] == json!([]) || has("resourceNames", name))
            };
            all.extend(rules.iter().any(allows).then_some(number));
        }
        all
    };
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(16), BTreeSet::new());
    for _ in 0..80 {
        let [old, new] = [4, 1].map(|count| {
            let mut list =
                |words: &[&str]| words.iter().copied().filter(|_| random.bool()).collect::<Value>();
            (0..count)
                .map(|_| Value::from_iter(WORDS.map(|(key, words)| (key, list(words)))))
                .collect::<Vec<_>>()
        });
        let is_gained = !allowed_by(&new).is_subset(&allowed_by(&old));
        assert_eq!(
            !gains(&allowed(old.clone()), &allowed(new.clone())).is_empty(),
            is_gained,
            "{old:?} {new:?}"
        );
        outcomes.insert(is_gained);
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn the_whole_cluster_covers_a_namespace_and_not_the_reverse() {
    let global = allowed([rule("", "configmaps nodes", "get")]);
    assert_eq!(gains(&demo(), &global), ["gains get on configmaps cluster-wide"]);
    assert_eq!(
        gains(&global, &demo()),
        ["gains get, list, watch on namespaces cluster-wide, if it watches all namespaces"]
    );
}

fn supporting(operator: &Operator, mode: &str) -> Operator {
    operator.clone().with("/spec/installModes", json!([{"type": mode, "supported": true}]))
}

#[test]
fn the_install_modes_that_both_versions_have_decide_how_far_permissions_reach() {
    let global = allowed([rule("", "configmaps nodes", "get")]);
    assert_eq!(gains(&demo(), &supporting(&global, "AllNamespaces")), [""; 0]);

    let [own, all] = ["OwnNamespace", "AllNamespaces"].map(|mode| supporting(&demo(), mode));
    assert_eq!(gains(&own, &all)[0], "gains get on configmaps cluster-wide");
    assert_eq!(gains(&own, &demo()), [""; 0]);

    let subjects = json!([{"kind": "ServiceAccount", "name": "demo"}]);
    let binding = json!({"roleRef": {"kind": "Role", "name": "r"}, "subjects": subjects});
    let shipped = demo()
        .with(PERMISSIONS, json!([]))
        .holding(RBAC, "Role", "r", json!({"rules": [rule("", "configmaps", "get")]}))
        .holding(RBAC, "RoleBinding", "r", binding);
    assert_eq!(gains(&shipped, &own), [""; 0]);
    let single = supporting(&demo(), "SingleNamespace");
    assert_eq!(gains(&shipped, &single), ["gains get on configmaps in the watched namespaces"]);
}

#[test]
fn olm_grants_more_to_the_pod_that_serves_a_webhook() {
    let serving = |operator: Operator| {
        let webhook = operator.webhook("ValidatingAdmissionWebhook");
        operator.with("/spec/webhookdefinitions", json!([webhook]))
    };
    let expected = [
        "gains create on tokenreviews.authentication.k8s.io cluster-wide",
        "gains create on subjectaccessreviews.authorization.k8s.io cluster-wide",
        "gains get, list, watch on configmaps named extension-apiserver-authentication in kube-system",
        "gains get on the secrets that OLM makes for it",
    ];
    assert_eq!(gains(&demo(), &serving(demo())), expected);
    let almighty = allowed([rule("*", "*", "*")]);
    assert_eq!(gains(&almighty, &serving(almighty.clone())), [""; 0]);
}

/// Each pod is the name of a Deployment, its account, and the resources that it may get.
fn with_pods(pods: &[[&str; 3]]) -> Operator {
    let mut operator = demo().with(PERMISSIONS, json!([])).with(CLUSTER_PERMISSIONS, json!([]));
    let template = operator.csv["spec"]["install"]["spec"]["deployments"][0].clone();
    operator = operator.with("/spec/install/spec/deployments", json!([]));
    for [name, account, resources] in pods {
        let permission =
            json!({"serviceAccountName": account, "rules": [rule("", resources, "get")]});
        operator = operator.with(&format!("{CLUSTER_PERMISSIONS}/-"), permission);
        if !name.is_empty() {
            let mut deployment = template.clone();
            deployment["name"] = json!(name);
            deployment["spec"]["template"]["spec"]["serviceAccountName"] = json!(account);
            operator = operator.with("/spec/install/spec/deployments/-", deployment);
        }
    }
    operator
}

#[test]
fn each_pod_is_held_to_its_own_predecessor_whatever_is_renamed() {
    for [strong, weak] in [["main", "web"], ["y", "x"], ["", ""]] {
        let names = if strong.is_empty() { ["", ""] } else { ["main", "web"] };
        let old = with_pods(&[[names[0], "a", "pods secrets"], [names[1], "b", "pods"]]);
        let new = |resources| with_pods(&[[strong, "d", "pods secrets"], [weak, "c", resources]]);
        assert_eq!(gains(&old, &new("pods")), [""; 0]);
        let gained = gains(&old, &new("pods secrets"));
        assert!(
            gained.len() == 1 && gained[0].ends_with("get on secrets cluster-wide"),
            "{gained:?}"
        );
    }
}

#[test]
fn a_new_prefix_does_not_hide_that_two_exchange_their_permissions() {
    for [main, web, new_main, new_web] in [["main", "web", "x-main", "x-web"], [""; 4]] {
        let old = with_pods(&[[main, "a", "pods secrets"], [web, "b", "pods"]]);
        let new = with_pods(&[[new_main, "x-a", "pods"], [new_web, "x-b", "pods secrets"]]);
        assert_eq!(gains(&old, &new).len(), 1);
    }
}

#[test]
fn the_default_account_is_nobodys_new_name() {
    let [named, shared] = ["a", "default"].map(|account| with_pods(&[["main", account, "pods"]]));
    assert_eq!(gains(&named, &shared)[0], "gains get on pods cluster-wide");
    assert_eq!(gains(&shared, &named), [""; 0]);
}

fn bound_to(operator: Operator, role: &str, subject: Value) -> Operator {
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [subject]});
    operator.holding(RBAC, "ClusterRoleBinding", role, binding)
}

#[test]
fn a_shipped_account_is_renamed_together_with_its_binding() {
    let [old, new] = ["a", "b"].map(|name| {
        let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": "demo"});
        bound_to(demo().holding("v1", "ServiceAccount", name, json!({})), "edit", subject)
    });
    assert_eq!(gains(&old, &new), [""; 0]);
}

#[test]
fn an_account_has_what_its_groups_and_its_wider_roles_have() {
    let account = json!({"kind": "ServiceAccount", "name": "demo", "namespace": "a"});
    let user = json!({"kind": "User", "name": "system:serviceaccount:a:demo"});
    let group = |name| json!({"kind": "Group", "name": name});
    for (wide, narrow) in [
        (("view", group("system:serviceaccounts:a")), ("view", user.clone())),
        (("view", group("system:authenticated")), ("view", group("system:serviceaccounts"))),
        (("edit", user), ("view", account.clone())),
        (("cluster-admin", account.clone()), ("other", account)),
    ] {
        let [wide, narrow] = [wide, narrow].map(|(role, subject)| bound_to(demo(), role, subject));
        assert_eq!(gains(&wide, &narrow), [""; 0]);
        assert_eq!(gains(&narrow, &wide).len(), 1);
    }
}

#[test]
fn a_rule_that_gives_nobody_more_is_still_a_change() {
    let (old, new) = (allowed([rule("", "*", "get")]), allowed([rule("", "* pods", "get")]));
    assert_changes(&old, &new, &["object-changed: its rules in the CSV change"]);
    let label = json!({"rbac.authorization.k8s.io/aggregate-to-edit": "true"});
    let editor = |verbs| {
        let rules = [rule("demo.example.com", "greetings", verbs)];
        demo().holding(
            RBAC,
            "ClusterRole",
            "r",
            json!({"metadata": {"labels": label}, "rules": rules}),
        )
    };
    assert_changes(&editor("get"), &editor("get create"), &["object-changed: its rules change"]);
}

#[test]
fn a_role_under_two_api_versions_is_written_twice() {
    let role = |operator: Operator, version: &str, resources| {
        let api_version = format!("rbac.authorization.k8s.io/{version}");
        operator.holding(&api_version, "Role", "r", json!({"rules": [rule("", resources, "get")]}))
    };
    let old = role(demo(), "v1", "pods");
    let later = role(old.clone(), "v1beta1", "pods secrets");
    assert_eq!(gains(&old, &later), ["gains get on secrets in its own namespace"]);
    let earlier = role(role(demo(), "v1beta1", "secrets"), "v1", "pods");
    assert_changes(&old, &earlier, &["permission-added: has a new manifest"]);
    assert_changes(&earlier, &earlier, &[]);
}

#[test]
fn a_renamed_account_gains_nothing_and_another_account_gains_all() {
    let renamed = demo().with(&format!("{POD}/serviceAccountName"), json!("manager"));
    let renamed = [PERMISSIONS, CLUSTER_PERMISSIONS].iter().fold(renamed, |it, list| {
        it.with(&format!("{list}/0/serviceAccountName"), json!("manager"))
    });
    assert_changes(&demo(), &renamed, &["object-changed"; 3]);
    let agent = json!({"serviceAccountName": "agent", "rules": [rule("", "nodes secrets", "get")]});
    let two = demo().with(&format!("{CLUSTER_PERMISSIONS}/-"), agent);
    assert_eq!(
        gains(&demo(), &two),
        ["gains get on secrets cluster-wide", "gains get on nodes cluster-wide"]
    );
    let switched = two.clone().with(&format!("{POD}/serviceAccountName"), json!("agent"));
    let gained = ["now runs as agent, and so gains get on secrets cluster-wide"];
    assert_eq!(gains(&two, &switched), gained);
    assert_eq!(
        gains(&two, &switched.with("/spec/install/spec/deployments/0/name", json!("new"))),
        gained
    );
}

#[test]
fn a_pod_gains_what_a_binding_or_the_cluster_gives_its_new_account() {
    let switched =
        |it: &Operator| it.clone().with(&format!("{POD}/serviceAccountName"), json!("agent"));
    let subject = json!({"kind": "ServiceAccount", "name": "agent", "namespace": "demo"});
    let shipped = demo().holding("v1", "ServiceAccount", "agent", json!({}));
    for (old, gained) in [
        (
            bound_to(shipped, "admin", subject),
            "demo/agent, and so gains all that clusterrole/admin allows, cluster-wide",
        ),
        (demo(), "agent, and so gains whatever the cluster grants that account"),
    ] {
        assert_eq!(gains(&old, &switched(&old)), [format!("now runs as {gained}")]);
    }
}

#[test]
fn a_role_gains_by_what_it_aggregates() {
    let aggregating = |labels: Value| {
        let rule = json!({"clusterRoleSelectors": [{"matchLabels": labels}]});
        demo().holding(RBAC, "ClusterRole", "all", json!({"aggregationRule": rule}))
    };
    let (narrow, wide) = (aggregating(json!({"a": "1", "b": "2"})), aggregating(json!({"a": "1"})));
    assert_eq!(gains(&narrow, &wide), ["gains the rules of the ClusterRoles with a in (1)"]);
    assert_changes(&wide, &narrow, &["object-changed"]);
    let mut built_in = wide.clone();
    built_in.others[0]["metadata"]["name"] = "view".into();
    let overwrites = "is now shipped, and overwrites any role of this name in the cluster";
    assert_eq!(
        gains(&demo(), &built_in),
        [overwrites, "gains the rules of the ClusterRoles with a in (1)"]
    );
    let role = json!({"metadata": {"labels": {"a": "1"}}, "rules": [rule("", "secrets", "get")]});
    let with_role =
        |it: &Operator, name| it.clone().holding(RBAC, "ClusterRole", name, role.clone());
    assert_eq!(gains(&wide, &with_role(&wide, "more")), ["gains get on secrets cluster-wide"]);
    assert_changes(&narrow, &with_role(&narrow, "more"), &["object-added"]);
    assert_eq!(
        gains(&demo(), &with_role(&demo(), "view")),
        [overwrites, "gains get on secrets cluster-wide"]
    );
}

#[test]
fn a_binding_cannot_be_pointed_at_another_role() {
    let bound = |name| {
        demo().holding(RBAC, "RoleBinding", "b", json!({"roleRef": {"kind": "Role", "name": name}}))
    };
    assert_changes(&bound("a"), &bound("b"), &["immutable-field-changed: roleRef.name"]);
}

#[test]
fn the_roles_and_bindings_that_the_bundle_brings_count_too() {
    let bound = |it: Operator, kind, role: &str| {
        let subjects = json!([{"kind": "ServiceAccount", "name": "demo"}]);
        it.holding(
            RBAC,
            kind,
            "b",
            json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects}),
        )
    };
    let role = |labels: Value, resources| {
        demo().holding(
            RBAC,
            "ClusterRole",
            "r",
            json!({"metadata": {"labels": labels}, "rules": [rule("", resources, "get")]}),
        )
    };
    let loose = role(json!({}), "nodes pods");
    assert_eq!(
        gains(&demo(), &bound(demo(), "ClusterRoleBinding", "cluster-admin")),
        ["gains all that clusterrole/cluster-admin allows, cluster-wide"]
    );
    assert_eq!(
        gains(&demo(), &bound(loose.clone(), "RoleBinding", "r")),
        ["gains get on pods in its own namespace"]
    );
    assert_changes(&demo(), &loose, &["object-added"]);
    assert_eq!(gains(&role(json!({}), "nodes"), &loose), ["gains get on pods cluster-wide"]);
    let aggregated =
        role(json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"}), "secrets");
    assert_eq!(gains(&demo(), &aggregated), ["gains get on secrets cluster-wide"]);
}

#[test]
fn rules_that_multiply_past_the_limit_are_refused() {
    let words = (0..1000).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    let (old, new) = (demo().bundle(), allowed([rule(&words, &words, &words)]).bundle());
    unpacker()
        .arg("diff")
        .args([old.path(), new.path()])
        .run()
        .exits(4)
        .says("200,000 combinations");
}
