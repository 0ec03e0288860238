//! The mistakes that an API server finds, each of which `install` must find before it writes.

use serde_json::{Value, json};

use super::demo::Demo;
use super::ours;
use crate::harness::{Namespace, eventually, kubectl, unique};
use crate::support::{Run, Scratch};

const CRD_FILE: &str = "manifests/greetings.crd.yaml";
/// These would find most of the mistakes first.
const OFFLINE: &str = "--allow=invalid-name,invalid-crd,invalid-schema,invalid-deployment,invalid-rbac,invalid-webhook,invalid-object";

type Mistake = fn(&Demo) -> &Demo;

fn webhook(demo: &Demo, name: &str, more: &str) -> String {
    let server = format!("type: MutatingAdmissionWebhook, deploymentName: {}", demo.name);
    format!(
        "webhookdefinitions: [{{generateName: {name}, {server}, admissionReviewVersions: [v1], {more}}}]"
    )
}

#[test]
#[ignore = "needs a cluster"]
fn each_mistake_is_refused_before_the_namespace_is_made() {
    let mistakes: [(Mistake, &str); 13] = [
        (
            |demo| demo.replace_everywhere("matchLabels: {app:", "matchLabels: {apq:"),
            "does not match template",
        ),
        (
            |demo| demo.in_container("volumeMounts: [{name: v, mountPath: /v}]"),
            "volumeMounts[0].name: Not found",
        ),
        (|demo| demo.replace_everywhere("verbs: [get]", "verbs: []"), "refuses clusterrole/"),
        (|demo| demo.replace_everywhere("type: string", "description: a"), "type: Required value"),
        (
            |demo| demo.replace_everywhere("storage: true", "storage: false"),
            "marked as storage version",
        ),
        (|demo| demo.replace_everywhere(".v0.1.0", ".V0.1.0"), "refuses clusterserviceversion/"),
        (
            |demo| demo.holding("v1", "Service", json!({"spec": {"ports": [{"port": 70000}]}})),
            "70000",
        ),
        (
            |demo| demo.in_spec(&webhook(demo, "short", "sideEffects: None")),
            "at least three segments",
        ),
        (
            |demo| {
                demo.replace_everywhere("      serviceAccountName: ", "      serviceAccountName: x")
            },
            "nothing creates",
        ),
        (|demo| demo.in_pod("priorityClassName: absent"), "no PriorityClass with name absent"),
        (
            |demo| demo.in_spec(&webhook(demo, "a.b.io", "sideEffects: None, targetPort: 70000")),
            "70000",
        ),
        (
            |demo| {
                demo.in_spec(&webhook(demo, "a.b.io", "sideEffects: None"))
                    .replace_everywhere("deploymentName: ", "deploymentName: a.")
                    .replace_everywhere(
                        "deployments:\n        - name: ",
                        "deployments:\n        - name: a.",
                    )
            },
            "refuses service/a.",
        ),
        (
            |demo| {
                let twin = demo.bundle.read(CRD_FILE).replace("greetings", "hellos");
                demo.bundle.write("manifests/twin.yaml", twin);
                demo
            },
            "has the name Greeting, like greetings.",
        ),
    ];
    let (other, namespace) = (Namespace::new("mistakes"), Namespace { name: unique("absent") });
    for (mistake, words) in mistakes {
        mistake(&Demo::new())
            .install(&namespace, &["--create-namespace", "--no-wait", OFFLINE])
            .run()
            .exits(6)
            .says(words);
    }
    assert_eq!(other.find(&format!("namespace/{}", namespace.name)), None);
}

#[test]
#[ignore = "needs a cluster"]
fn what_olm_fills_in_is_no_mistake() {
    let (namespace, demo) = (Namespace::new("sound"), Demo::new());
    demo.in_spec(&webhook(&demo, "a.example.com", "sideEffects: None"))
        .in_container(
            "volumeMounts: [{name: cert, mountPath: /tmp/k8s-webhook-server/serving-certs}]",
        )
        .in_container("resources: {limits: {cpu: 0.5}}")
        .holding("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1}))
        .in_pod(&format!("priorityClassName: {}", demo.name))
        .replace_everywhere("  displayName: Demo\n", "");
    assert_eq!(
        demo.install(&namespace, &["--dry-run", "-q", "--allow=blank-field"]).run().exits(0).stderr,
        ""
    );
}

#[test]
#[ignore = "needs a cluster"]
fn the_namespaces_own_rules_count() {
    let (namespace, demo) = (Namespace::new("rules"), Demo::new());
    namespace.kubectl(["create", "quota", "few", "--hard=configmaps=3"]).run().exits(0);
    eventually("the quota to be counted", || {
        (namespace.get("quota/few")["status"]["used"]["configmaps"] == "1").then_some(())
    });
    let ran = demo.in_pod("hostNetwork: true").install(&namespace, &[]).run().exits(6);
    ran.says("2 problems").says("violates PodSecurity").says("3 more configmaps");
    assert_eq!(ours(&namespace), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_crd_is_held_to_its_stored_versions_and_its_resources() {
    let (namespace, demo) = (Namespace::new("stored"), Demo::new());
    namespace.apply(&demo.bundle.read(CRD_FILE));
    let established = ["wait", "--for=condition=Established", "--timeout=4m", "crd", &demo.crd()];
    eventually("the CRD", || namespace.kubectl(established).run().code.filter(|&code| code == 0));
    demo.greet(&namespace);
    let install = || demo.install(&namespace, &["--dry-run", "--take-ownership"]).run();
    install().exits(0);

    demo.replace_everywhere("type: string", "{type: string, enum: [bye]}");
    install().exits(6).says("/mine: spec.message must be one of");
    demo.bundle.replace(CRD_FILE, "name: v1", "name: v2").replace(
        Scratch::DEMO_CSV,
        "version: v1",
        "version: v2",
    );
    install().exits(6).says("drops v1 from the CRD");

    let versions = ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": {"type": "object"}}}));
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": namespace.name, "name": "absent"}}});
    let patch = json!({"spec": {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}});
    namespace
        .kubectl(["patch", "crd", &demo.crd(), "--type=merge", "-p", &patch.to_string()])
        .run()
        .exits(0);
    eventually("the refusal", || {
        install().stderr.contains("get the conversion webhook running").then_some(())
    });
    let none = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}).to_string();
    namespace.kubectl(["patch", "crd", &demo.crd(), "--type=merge", "-p", &none]).run().exits(0);
}

#[test]
#[ignore = "needs a cluster"]
fn an_object_is_the_same_though_the_api_server_has_filled_in_its_defaults() {
    let (namespace, demo) = (Namespace::new("same"), Demo::new());
    demo.holding("v1", "Service", json!({"spec": {"ports": [{"port": 80}]}}));
    namespace.apply(&demo.bundle.read("manifests/Service.yaml"));
    demo.install(&namespace, &["--dry-run"]).run().exits(0);
    demo.holding("v1", "Service", json!({"spec": {"ports": [{"port": 81}]}}));
    demo.install(&namespace, &["--dry-run"]).run().exits(6).says("would overwrite service/");
}

#[test]
#[ignore = "needs a cluster"]
fn a_crd_whose_short_name_is_taken_in_another_version_is_refused() {
    let (namespace, demo) = (Namespace::new("names"), Demo::new());
    demo.replace_everywhere("plural: greetings", "plural: greetings\n    shortNames: [hi]");
    let older = demo.bundle.read(CRD_FILE).replace("name: v1", "name: v2");
    let older = older.replace("greeting", "hello").replace("Greeting", "Hello");
    let older = demo.bundle.write("older.yaml", older).path().join("older.yaml");
    kubectl(["create", "-f"]).arg(&older).run().exits(0);
    let install = || demo.install(&namespace, &["--dry-run"]).run();
    let refusal = eventually("a refusal", || Some(install()).filter(|ran| ran.code != Some(0)));
    refusal.exits(6).says("has the name hi, like hellos.");
    demo.replace_everywhere("[hi]", "[gr]");
    install().exits(0);
    kubectl(["delete", "--wait=false", "-f"]).arg(&older).run().exits(0);
}
