//! What the bundle says is not dropped or changed on the way.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{demo, labels, render};
use crate::operators::{Operator, POD};

fn items(operator: &Operator) -> Vec<Value> {
    let list = render(&[operator], "-n ns -o json").exits(0).json();
    list["items"].as_array().unwrap().clone()
}

#[test]
fn a_custom_resource_stays_what_it_is_whatever_its_kind_is_named() {
    let spec = json!({"path": "a", "ports": [{"port": 1}], "selector": "all()"});
    for (api_version, kind) in [
        ("vault.example.com/v1", "Secret"),
        ("iam.example.com/v1", "ServiceAccount"),
        ("iam.example.com/v1", "Role"),
        ("iam.example.com/v1", "RoleBinding"),
        ("serving.knative.dev/v1", "Service"),
        ("iam.example.com/v1", "ClusterRole"),
        ("crd.projectcalico.org/v1", "NetworkPolicy"),
        ("queue.example.com/v1", "PriorityClass"),
    ] {
        let all = items(&demo().holding(api_version, kind, "demo", json!({"spec": spec})));
        let metadata = json!({"name": "demo", "namespace": "ns", "labels": labels()});
        let expected =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        assert!(all.contains(&expected), "{kind}");
        assert_eq!(all.len(), items(&demo()).len() + 1, "{kind}");
    }
}

#[test]
fn a_custom_resource_and_a_built_in_object_may_share_a_kind_and_a_name() {
    let operator = demo()
        .holding("v1", "Secret", "db", json!({"stringData": {"a": "b"}}))
        .holding("vault.example.com/v1", "Secret", "db", json!({"spec": {}}))
        .holding("rbac.authorization.k8s.io/v1", "ServiceAccount", "db", json!({}));
    let all = items(&operator);
    let named = all.iter().filter(|object| object["metadata"]["name"] == "db");
    let versions: Vec<&Value> = named.map(|object| &object["apiVersion"]).collect();
    assert_eq!(versions, ["v1", "v1", "vault.example.com/v1"]);
}

/// What the kubelet gives a container. A variable from a source has that source's JSON.
fn as_the_kubelet_expands(variables: &Value) -> BTreeMap<String, String> {
    let mut values = BTreeMap::<String, String>::new();
    for variable in variables.as_array().unwrap() {
        let source = variable.get("valueFrom").map(Value::to_string);
        let (mut value, mut rest) =
            (source.unwrap_or_default(), variable["value"].as_str().unwrap_or_default());
        while let Some(first) = rest.chars().next() {
            let reference = rest.strip_prefix("$(").and_then(|inside| inside.split_once(')'));
            if let Some((name, after)) = reference {
                value += values.get(name).unwrap_or(&format!("$({name})"));
                rest = after;
            } else {
                value.push(first);
                rest = rest.strip_prefix("$$").unwrap_or(&rest[1..]);
            }
        }
        values.insert(variable["name"].as_str().unwrap().into(), value);
    }
    values
}

fn rendered_variables(lists: &[Value]) -> Vec<Value> {
    let mut containers = Vec::new();
    for (index, env) in lists.iter().enumerate() {
        containers.push(json!({"name": format!("c{index}"), "image": "a.example/a:1", "env": env}));
    }
    let all = items(&demo().with(&format!("{POD}/containers"), containers.into()));
    let deployment = all.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    containers.iter().map(|container| container["env"].clone()).collect()
}

#[test]
fn a_reference_between_two_variables_of_one_name_keeps_the_first_value() {
    let variable = |name, value| json!({"name": name, "value": value});
    let env = json!([variable("A", "1"), variable("B", "$(A) $$(A)"), variable("A", "$(A):2")]);
    let expected = json!([variable("B", "1 $$(A)"), variable("A", "1:2")]);
    assert_eq!(rendered_variables(&[env]), [expected]);
}

#[test]
fn any_list_of_variables_expands_as_it_did() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["$(A)", "$(B)", "$(C)", "$$", "$", "(", ")", "A", "x"];
    let mut variable = || {
        let name = random.choice(["A", "B", "C"]).unwrap();
        if random.u8(..5) == 0 {
            let source = json!({"name": "a", "key": random.u8(..).to_string()});
            return json!({"name": name, "valueFrom": {"secretKeyRef": source}});
        }
        let value: String = (0..random.u8(1..4)).map(|_| random.choice(pieces).unwrap()).collect();
        json!({"name": name, "value": value})
    };
    let lists: Vec<Value> = (0..500).map(|_| (0..6).map(|_| variable()).collect()).collect();
    for (before, after) in lists.iter().zip(rendered_variables(&lists)) {
        let (expected, mut actual) =
            (as_the_kubelet_expands(before), as_the_kubelet_expands(&after));
        assert_eq!(actual.len(), after.as_array().unwrap().len(), "a name is repeated: {after}");
        actual.retain(|name, _| expected.contains_key(name));
        assert_eq!(actual, expected, "{before} became {after}");
    }
}

#[test]
fn a_default_for_an_optional_source_cannot_be_kept_and_is_refused() {
    let source = json!({"configMapKeyRef": {"name": "a", "key": "b", "optional": true}});
    let env = json!([{"name": "A", "value": "default"}, {"name": "A", "valueFrom": source}]);
    let operator = demo().with(&format!("{POD}/containers/0/env"), env);
    assert_eq!(render(&[&operator], "-n ns").exits(3).says("A is defined twice").stdout, "");
}
