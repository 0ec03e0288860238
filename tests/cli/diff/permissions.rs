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
    assert_changes(&demo(), &global, &["permission-added: gains get on configmaps cluster-wide"]);
    assert_changes(&global, &demo(), &["permission-removed: loses get on configmaps cluster-wide"]);
    let only_all = |it: Operator| {
        it.with("/spec/installModes", json!([{"type": "AllNamespaces", "supported": true}]))
    };
    assert_changes(&only_all(demo()), &only_all(global), &[]);
}

#[test]
fn a_renamed_account_gains_nothing_and_another_account_gains_all() {
    let renamed = demo().with(&format!("{POD}/serviceAccountName"), json!("manager"));
    let renamed = [PERMISSIONS, CLUSTER_PERMISSIONS].iter().fold(renamed, |it, list| {
        it.with(&format!("{list}/0/serviceAccountName"), json!("manager"))
    });
    assert_changes(&demo(), &renamed, &["object-changed: serviceAccountName changes from"]);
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
    let subjects = json!([{"kind": "ServiceAccount", "name": "agent", "namespace": "demo"}]);
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": "admin"}, "subjects": subjects});
    let bound = demo().holding(RBAC, "ClusterRoleBinding", "b", binding);
    for (old, gained) in [
        (bound, "all that clusterrole/admin allows, cluster-wide"),
        (demo(), "whatever the cluster grants that account"),
    ] {
        assert_eq!(
            gains(&old, &switched(&old)),
            [format!("now runs as agent, and so gains {gained}")]
        );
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
    let role = json!({"metadata": {"labels": {"a": "1"}}, "rules": [rule("", "secrets", "get")]});
    let with_role =
        |it: &Operator, name| it.clone().holding(RBAC, "ClusterRole", name, role.clone());
    assert_eq!(gains(&wide, &with_role(&wide, "more")), ["gains get on secrets cluster-wide"]);
    assert_changes(&narrow, &with_role(&narrow, "more"), &["object-added"]);
    assert_eq!(gains(&demo(), &with_role(&demo(), "view")), ["gains get on secrets cluster-wide"]);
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
