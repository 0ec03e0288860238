//! Webhooks, APIServices and their certificates.

use serde_json::{Value, json};

use super::{demo, objects, render};
use crate::operators::{Operator, POD};

const CERT_MANAGER: &str = "-n ns --cert-provider cert-manager";
const CONFIGURATION: &str =
    "ValidatingWebhookConfiguration validatingadmissionwebhook.example.com.demo.ns";

fn hooked() -> Operator {
    demo().with("/spec/webhookdefinitions", json!([demo().webhook("ValidatingAdmissionWebhook")]))
}

fn serving_an_api() -> Operator {
    let api = |kind: &str| json!({"group": "a.example.com", "version": "v1", "kind": kind, "name": kind.to_lowercase(), "deploymentName": "demo", "containerPort": 8443});
    demo().with("/spec/apiservicedefinitions", json!({"owned": [api("As"), api("Bs")]}))
}

#[test]
fn without_a_provider_it_names_the_flag() {
    for operator in [hooked(), serving_an_api()] {
        assert_eq!(render(&[&operator], "-n ns").exits(2).says("--cert-provider").stdout, "");
    }
}

#[test]
fn cert_manager_issues_what_the_pod_mounts_for_the_service_that_the_webhook_calls() {
    let all = objects(&hooked(), CERT_MANAGER);
    let (certificate, configuration) =
        (&all["Certificate ns/demo-service-cert"]["spec"], &all[CONFIGURATION]);
    assert!(all.contains_key(&format!(
        "Issuer ns/{}",
        certificate["issuerRef"]["name"].as_str().unwrap()
    )));
    assert_eq!(certificate["dnsNames"][1], "demo-service.ns.svc");
    assert_eq!(
        configuration["metadata"]["annotations"],
        json!({"cert-manager.io/inject-ca-from": "ns/demo-service-cert"})
    );
    assert_eq!(
        configuration["webhooks"][0]["clientConfig"]["service"],
        json!({"name": "demo-service", "namespace": "ns", "port": 443})
    );
    assert_eq!(
        all["Service ns/demo-service"]["spec"],
        json!({"ports": [{"name": "443", "port": 443, "targetPort": 443}], "selector": {"app": "demo"}})
    );
    let volumes =
        all["Deployment ns/demo"]["spec"]["template"]["spec"]["volumes"].as_array().unwrap();
    assert_eq!(
        volumes.iter().map(|volume| &volume["secret"]["secretName"]).collect::<Vec<_>>(),
        [&certificate["secretName"]; 2]
    );
}

#[test]
fn openshift_is_asked_by_annotations_and_a_webhook_keeps_to_the_watched_namespaces() {
    let all =
        objects(&hooked(), "-n ns --cert-provider openshift --install-mode SingleNamespace=a");
    assert!(all.keys().all(|key| !key.starts_with("Certificate") && !key.starts_with("Issuer")));
    let annotations = |name: &str| &all[name]["metadata"]["annotations"];
    assert_eq!(
        annotations("Service ns/demo-service")["service.beta.openshift.io/serving-cert-secret-name"],
        "demo-service-cert"
    );
    assert_eq!(annotations(CONFIGURATION)["service.beta.openshift.io/inject-cabundle"], "true");
    assert_eq!(
        all[CONFIGURATION]["webhooks"][0]["namespaceSelector"]["matchExpressions"][0]["values"],
        json!(["a"])
    );
}

#[test]
fn an_api_service_comes_once_with_the_bindings_that_delegate_to_the_api_server() {
    let all = objects(&serving_an_api(), CERT_MANAGER);
    let api = &all["APIService v1.a.example.com"];
    assert_eq!(
        api["spec"]["service"],
        json!({"name": "demo-service", "namespace": "ns", "port": 8443})
    );
    assert_eq!(
        api["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "ns/demo-service-cert"
    );
    assert_eq!(
        all["ClusterRoleBinding demo-auth-delegator.demo.ns"]["roleRef"]["name"],
        "system:auth-delegator"
    );
    assert_eq!(
        all["RoleBinding kube-system/demo-auth-reader.demo.ns"]["roleRef"]["name"],
        "extension-apiserver-authentication-reader"
    );
    assert_eq!(all["ClusterRole bs.a.example.com-admin"]["rules"][0]["resources"], json!(["bs"]));
}

#[test]
fn a_conversion_webhook_replaces_what_the_crd_says() {
    let mut webhook = demo().webhook("ConversionWebhook");
    webhook["conversionCRDs"] = json!(["greetings.demo.example.com"]);
    let stale = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://old.example.com"}, "conversionReviewVersions": ["v1"]}});
    let operator = demo()
        .with("/spec/webhookdefinitions", json!([webhook]))
        .with_crd("/spec/conversion", stale);
    let operator =
        operator.with("/spec/installModes", json!([{"type": "AllNamespaces", "supported": true}]));
    let crd =
        &objects(&operator, CERT_MANAGER)["CustomResourceDefinition greetings.demo.example.com"];
    let service = json!({"name": "demo-service", "namespace": "ns", "path": "/", "port": 443});
    assert_eq!(crd["spec"]["conversion"]["webhook"]["clientConfig"], json!({"service": service}));
    assert_eq!(
        crd["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "ns/demo-service-cert"
    );
}

#[test]
fn the_bundles_own_service_keeps_its_ports_and_its_own_certificate_gives_way() {
    let mount = json!([{"name": "cert", "mountPath": "/tmp/k8s-webhook-server/serving-certs"}]);
    let volume = json!([{"name": "cert", "secret": {"secretName": "made-by-nobody"}}]);
    let spec = json!({"spec": {"selector": {"old": "a"}, "ports": [{"port": 8080}]}});
    let operator = hooked()
        .with(&format!("{POD}/volumes"), volume)
        .with(&format!("{POD}/containers/0/volumeMounts"), mount);
    let all = objects(&operator.holding("v1", "Service", "demo-service", spec), CERT_MANAGER);
    let service = &all["Service ns/demo-service"]["spec"];
    let names = |list: &Value| {
        list.as_array().unwrap().iter().map(|item| item["name"].clone()).collect::<Value>()
    };
    assert_eq!(
        (names(&service["ports"]), &service["selector"]),
        (json!(["8080", "443"]), &json!({"app": "demo"}))
    );
    let pod = &all["Deployment ns/demo"]["spec"]["template"]["spec"];
    for list in [&pod["volumes"], &pod["containers"][0]["volumeMounts"]] {
        assert_eq!(names(list), json!(["apiservice-cert", "webhook-cert"]));
    }
}

#[test]
fn a_container_that_mounts_the_certificate_itself_keeps_its_path() {
    let own = json!({"name": "webhook-cert", "mountPath": "/certs"});
    let operator = hooked().with(&format!("{POD}/containers/0/volumeMounts"), json!([own]));
    let all = objects(&operator, "-n ns --cert-provider openshift");
    let mounts =
        &all["Deployment ns/demo"]["spec"]["template"]["spec"]["containers"][0]["volumeMounts"];
    let other =
        json!({"name": "apiservice-cert", "mountPath": "/apiserver.local.config/certificates"});
    assert_eq!(*mounts, json!([own, other]));
}

#[test]
fn a_crd_follows_the_service_that_it_converts_through_or_is_warned_of() {
    let service = json!({"name": "converter", "namespace": "system"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    let mut second = demo().crd["spec"]["versions"][0].take();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    let operator = demo()
        .with_crd("/spec/versions/-", second)
        .with_crd("/spec/conversion", json!({"strategy": "Webhook", "webhook": webhook}));
    render(&[&operator], "-n ns")
        .exits(0)
        .says("nothing in the bundle creates the Service converter");

    let operator =
        operator.holding("v1", "Service", "converter", json!({"spec": {"ports": [{"port": 443}]}}));
    render(&[&operator], "-n ns").exits(0).says("in place of system");
    let crd = &objects(&operator, "-n ns")["CustomResourceDefinition greetings.demo.example.com"];
    assert_eq!(crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["namespace"], "ns");
}
