//! The APIs that an operator claims, and where it sends their resources.

use serde_json::{Value, json};

use super::{assert_changes, changes, demo};
use crate::operators::Operator;

const OWNED: &str = "/spec/customresourcedefinitions/owned";

fn owning(operator: Operator, crd: &str) -> Operator {
    operator.with(&format!("{OWNED}/-"), json!({"name": crd, "version": "v1", "kind": "Greeting"}))
}

fn shipping(mut operator: Operator, group: &str) -> Operator {
    let name = json!(format!("greetings.{group}"));
    let other = demo().with_crd("/metadata/name", name).with_crd("/spec/group", json!(group));
    operator.others.push(other.crd);
    operator
}

#[test]
fn to_own_an_api_is_a_privilege_unless_the_api_is_new() {
    let crd = "greetings.other.example.com";
    let shipped = shipping(demo(), "other.example.com");
    let expected = "api-claimed: is now owned although the bundle does not ship it";
    assert_changes(&demo(), &owning(demo(), crd), &[expected]);
    assert_changes(&shipped, &owning(shipped.clone(), crd), &["api-claimed: is now owned, so"]);
    assert_changes(&demo(), &owning(shipped, crd), &["api-added"]);
}

#[test]
fn to_replace_an_api_of_kubernetes_or_olm_is_a_privilege() {
    let expected = ["api-claimed: belongs to others", "api-added"];
    assert_changes(&demo(), &shipping(demo(), "operators.coreos.com"), &expected);
    assert_changes(&demo(), &shipping(demo(), "cluster.x-k8s.io"), &expected[1..]);
    let api = json!({"group": "apps", "version": "v1", "kind": "A", "name": "as", "deploymentName": "demo"});
    let serving = demo().with("/spec/apiservicedefinitions", json!({"owned": [api]}));
    assert_changes(&demo(), &serving, &expected);
}

fn converting(client: Value) -> Operator {
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    demo().with_crd("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}))
}

#[test]
fn a_conversion_by_somebody_else_is_a_privilege() {
    let service =
        |namespace, name| converting(json!({"service": {"namespace": namespace, "name": name}}));
    let own = json!({"spec": {"selector": {"app": "demo"}}});
    let with_own = |operator: Operator| operator.holding("v1", "Service", "own", own.clone());
    let with_webhook = |operator: Operator| {
        let mut webhook = operator.webhook("ConversionWebhook");
        webhook["conversionCRDs"] = json!([operator.crd["metadata"]["name"]]);
        operator.with("/spec/webhookdefinitions", json!([webhook]))
    };
    let url = converting(json!({"url": "https://a.example.com/"}));
    for (old, new, is_redirected) in [
        (demo(), url.clone(), true),
        (Operator { crd: Value::Null, ..demo() }, url.clone(), true),
        (with_webhook(url.clone()), url.clone(), true),
        (url.clone(), url.with_crd("/spec/names/shortNames", json!(["gr"])), false),
        (service("a", "b"), service("a", "c"), true),
        (with_own(service("a", "own")), with_own(service("b", "own")), true),
        (demo(), with_own(service("a", "own")), false),
        (service("a", "b"), with_webhook(service("c", "d")), false),
    ] {
        let found = changes(&old, &new);
        let has_line = found.iter().any(|line| line.starts_with("conversion-redirected"));
        assert_eq!(has_line, is_redirected, "{found:?}");
    }
}
