//! Deployments, their pods and the webhooks that they serve.

use serde_json::{Value, json};

use super::{assert_changes, changes, demo};
use crate::operators::{Operator, POD, set};

fn with_pod(fields: &[(&str, Value)]) -> Operator {
    fields
        .iter()
        .fold(demo(), |it, (pointer, value)| it.with(&format!("{POD}/{pointer}"), value.clone()))
}

fn privileges(old: &Operator, new: &Operator) -> Vec<String> {
    let all = changes(old, new).into_iter();
    all.filter_map(|line| Some(line.strip_prefix("pod-privilege-added: ")?.to_owned())).collect()
}

#[test]
fn each_way_to_the_node_is_a_privilege_and_giving_it_up_is_none() {
    for (pointer, value, expected) in [
        ("hostNetwork", json!(true), "gains the host's network"),
        ("hostPID", json!(true), "gains the host's processes"),
        ("hostIPC", json!(true), "gains the host's IPC"),
        (
            "containers/0/volumeMounts",
            json!([{"name": "v", "mountPropagation": "Bidirectional"}]),
            "gains mounts that reach the host",
        ),
        ("securityContext/seccompProfile", Value::Null, "runs without a seccomp profile"),
        (
            "containers/0/ports",
            json!([{"containerPort": 1, "hostPort": 80}]),
            "gains the host's port 80",
        ),
        ("containers/0/securityContext/privileged", json!(true), "gains privileged mode"),
        ("containers/0/securityContext/runAsUser", json!(0), "gains the user root"),
        (
            "containers/0/securityContext/capabilities/add",
            json!(["NET_RAW"]),
            "gains the capability NET_RAW",
        ),
        (
            "containers/0/securityContext/capabilities/drop",
            json!(["KILL"]),
            "runs without dropping the capability ALL",
        ),
        (
            "containers/0/securityContext/allowPrivilegeEscalation",
            Value::Null,
            "runs without allowPrivilegeEscalation: false",
        ),
    ] {
        let new = with_pod(&[(pointer, value)]);
        assert_eq!(privileges(&demo(), &new), [format!("{expected}, in operator")]);
        assert_changes(&new, &demo(), &["object-changed"]);
    }
}

#[test]
fn a_host_path_counts_by_how_it_is_mounted() {
    let mounted = |read_only: bool| {
        let mounts = json!([{"name": "v", "mountPath": "/v", "readOnly": read_only}]);
        with_pod(&[
            ("volumes", json!([{"name": "v", "hostPath": {"path": "/etc"}}])),
            ("containers/0/volumeMounts", mounts),
        ])
    };
    assert_eq!(
        privileges(&demo(), &mounted(true)),
        ["gains read-only access to the host's /etc, in operator"]
    );
    assert_eq!(
        privileges(&mounted(true), &mounted(false)),
        ["gains access to the host's /etc, in operator"]
    );
    assert_changes(&mounted(false), &mounted(true), &["object-changed"]);
    let part =
        mounted(false).with(&format!("{POD}/containers/0/volumeMounts/0/subPath"), json!("ssl"));
    assert_eq!(
        privileges(&part, &mounted(false)),
        ["gains access to the host's /etc, in operator"]
    );
    assert_changes(&mounted(false), &part, &["object-changed"]);
}

#[test]
fn sysctls_and_the_annotations_that_a_pod_takes_from_the_csv_count() {
    let setting = |names: &[&str]| {
        with_pod(&[(
            "securityContext/sysctls",
            names.iter().map(|name| json!({"name": name})).collect(),
        )])
    };
    assert_eq!(privileges(&setting(&["a"]), &setting(&["a", "b"])), ["gains the sysctls b"]);
    assert_changes(&setting(&["a", "b"]), &setting(&["a"]), &["object-changed"]);
    let annotations = json!({"container.apparmor.security.beta.kubernetes.io/operator": "unconfined", "openshift.io/required-scc": "privileged"});
    let expected = [
        "gains the AppArmor profile Unconfined, in operator",
        "gains the security context constraint privileged, in operator",
    ];
    assert_eq!(privileges(&demo(), &demo().with("/metadata/annotations", annotations)), expected);
}

#[test]
fn a_container_inherits_nothing_from_another_deployment() {
    let privileged = ("containers/0/securityContext/privileged", json!(true));
    let new = with_pod(&[privileged, ("containers/0/name", json!("manager"))]);
    let mut agent = new.csv.pointer("/spec/install/spec/deployments/0").unwrap().clone();
    agent["name"] = "agent".into();
    let old = demo().with("/spec/install/spec/deployments/-", agent);
    assert_eq!(privileges(&old, &new), ["gains privileged mode, in manager"]);
}

#[test]
fn a_crd_with_two_versions_breaks_without_its_conversion_webhook() {
    let converted = |it: Operator| {
        let mut webhook = it.webhook("ConversionWebhook");
        webhook["conversionCRDs"] = json!([it.crd["metadata"]["name"]]);
        it.with("/spec/webhookdefinitions", json!([webhook]))
    };
    let two = demo().with_crd("/spec/versions/-", json!({"name": "v2", "served": true}));
    let expected = ["conversion-removed: no webhook converts between v1, v2", "webhook-changed"];
    assert_changes(&converted(two.clone()), &two, &expected);
    assert_changes(&converted(demo()), &demo(), &expected[1..]);
}

#[test]
fn a_webhook_configuration_among_the_objects_is_a_privilege() {
    let (api, kind) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");
    let holding = |name| demo().holding(api, kind, "w", json!({"webhooks": [{"name": name}]}));
    assert_changes(&demo(), &holding("a"), &["webhook-added"]);
    assert_changes(&holding("a"), &holding("b"), &["webhook-widened"; 2]);
}

#[test]
fn a_renamed_container_gains_nothing_and_a_new_one_is_held_to_the_others() {
    let privileged = ("containers/0/securityContext/privileged", json!(true));
    let renamed = with_pod(&[privileged.clone(), ("containers/0/name", json!("manager"))]);
    assert_changes(
        &with_pod(&[privileged]),
        &renamed,
        &["image-changed", "object-changed", "object-changed"],
    );
    let sidecar = with_pod(&[("initContainers", json!([{"name": "init", "image": "a"}]))]);
    let expected = [
        "runs without allowPrivilegeEscalation: false, in init",
        "runs without dropping the capability ALL, in init",
    ];
    assert_eq!(privileges(&demo(), &sidecar), expected);
}

#[test]
fn a_deployment_is_compared_by_meaning() {
    let selector = "/spec/install/spec/deployments/0/spec/selector/matchLabels/tier";
    assert_changes(&demo(), &demo().with(selector, json!("a")), &["immutable-field-changed"]);
    let image = with_pod(&[("containers/0/image", json!("b"))])
        .with("/spec/relatedImages", json!([{"image": "c"}]));
    assert_changes(
        &demo(),
        &image,
        &[
            "image-changed: operator runs b in place of",
            "related-image-changed: now names the image c",
        ],
    );
    let [a, b] = ["A", "B"].map(|name| json!({"name": name, "value": "1"}));
    let container = |env, cpu, args| {
        let resources = json!({"limits": {"cpu": cpu}});
        with_pod(&[
            ("containers/0/env", env),
            ("containers/0/resources", resources),
            ("containers/0/args", args),
        ])
    };
    let old = container(json!([a, b]), json!(1), json!(["x", "y"]));
    assert_changes(&old, &container(json!([a, b]), json!("1000m"), json!(["x", "y"])), &[]);
    let expected = [
        r#"object-changed: containers[operator].args changes from ["x","y"] to ["y","x"]"#,
        "object-changed: containers[operator].env[B] is removed",
    ];
    assert_eq!(changes(&old, &container(json!([a]), json!(1), json!(["y", "x"]))), expected);
    assert_changes(&demo(), &with_pod(&[("hostNetwork", json!(false))]), &[]);
}

#[test]
fn a_list_has_an_order_unless_kubernetes_ignores_it() {
    let named = |name| json!({"name": name});
    let from = |name| json!({"secretRef": named(name)});
    let swapped = |list, [a, b]: [Value; 2]| {
        changes(&with_pod(&[(list, json!([a, b]))]), &with_pod(&[(list, json!([b, a]))]))
    };
    for (list, items, expected) in [
        ("containers/0/env", ["A", "B"].map(named), "containers[operator].env is in another order"),
        ("containers/0/envFrom", ["a", "b"].map(from), "containers[operator].envFrom changes"),
        ("initContainers", ["a", "b"].map(named), "initContainers is in another order"),
    ] {
        assert_eq!(swapped(list, items), [format!("object-changed: {expected}")]);
    }
    assert_eq!(swapped("volumes", ["a", "b"].map(named)), [""; 0]);

    let [old, new] = [["A", "B", "C"], ["B", "A", "D"]]
        .map(|names| with_pod(&[("containers/0/env", json!(names.map(named)))]));
    assert_changes(&old, &new, &["object-changed"; 3]);
}

#[test]
fn a_pod_that_gets_its_accounts_token_gains_a_privilege() {
    let without = with_pod(&[("automountServiceAccountToken", json!(false))]);
    let expected = "runs without automountServiceAccountToken: false, in operator";
    assert_eq!(privileges(&without, &demo()), [expected]);
}

fn hooked(pointer: &str, value: Value) -> Operator {
    let mut webhook = demo().webhook("ValidatingAdmissionWebhook");
    set(&mut webhook, pointer, value);
    demo().with("/spec/webhookdefinitions", json!([webhook]))
}

#[test]
fn a_webhook_that_sees_or_blocks_more_is_a_privilege() {
    let term =
        |values| json!({"matchExpressions": [{"key": "a", "operator": "In", "values": values}]});
    for (pointer, narrow, wide) in [
        ("/rules/0/operations", json!(["CREATE"]), json!(["*"])),
        ("/rules/0/resources", json!(["greetings"]), json!(["greetings/*"])),
        ("/rules/0/resources", json!(["*"]), json!(["*", "greetings/status"])),
        ("/rules/0/apiVersions", json!(["v1"]), json!(["v2", "v1"])),
        ("/rules/0/scope", json!("Namespaced"), Value::Null),
        ("/failurePolicy", json!("Ignore"), Value::Null),
        ("/matchPolicy", json!("Exact"), json!("Equivalent")),
        ("/objectSelector", json!({"matchLabels": {"a": "b"}}), Value::Null),
        ("/objectSelector", term(json!(["b"])), term(json!(["b", "c"]))),
    ] {
        let (narrow, wide) = (hooked(pointer, narrow), hooked(pointer, wide));
        assert_changes(&narrow, &wide, &["webhook-widened"]);
        assert_changes(&wide, &narrow, &["webhook-changed"]);
    }
}

#[test]
fn a_new_webhook_is_one_unless_it_is_an_old_one_renamed() {
    let old = hooked("/failurePolicy", json!("Fail"));
    let expected = "webhook-added: a new validating webhook, with failurePolicy Fail, for CREATE of greetings.demo.example.com (v1)";
    assert_changes(&demo(), &old, &[expected]);
    assert_changes(&old, &hooked("/containerPort", json!(443)), &[]);
    assert_changes(
        &old,
        &hooked("/generateName", json!("a.b.c")),
        &["webhook-changed: takes the place of", "webhook-changed"],
    );
    assert_changes(
        &old,
        &hooked("/type", json!("MutatingAdmissionWebhook")),
        &["webhook-added", "webhook-changed"],
    );
}

#[test]
fn privileged_mode_includes_each_capability() {
    let context = |value| with_pod(&[("containers/0/securityContext", value)]);
    let old = context(json!({"privileged": true}));
    let new = context(json!({"capabilities": {"add": ["NET_ADMIN"]}}));
    assert_eq!(privileges(&old, &new), [""; 0]);
}

#[test]
fn a_shipped_workload_may_gain_by_any_change_to_its_pods_but_for_an_image() {
    let agent = |image: &str, on_host: bool| {
        let pod = json!({"hostPID": on_host, "containers": [{"name": "a", "image": image}]});
        demo().holding("apps/v1", "DaemonSet", "it", json!({"spec": {"template": {"spec": pod}}}))
    };
    assert_changes(&demo(), &agent("a", false), &["pod-privilege-added: is new"]);
    assert_changes(&agent("a", false), &agent("a", true), &["pod-privilege-added: its pods"]);
    assert_changes(&agent("a", false), &agent("b", false), &["object-changed"]);
}

#[test]
fn a_pod_that_reads_another_accounts_token_gains_its_rights() {
    let with_token = |operator: Operator, account: &str| {
        let metadata = json!({"annotations": {"kubernetes.io/service-account.name": account}});
        let body = json!({"type": "kubernetes.io/service-account-token", "metadata": metadata});
        operator.holding("v1", "Secret", "token", body)
    };
    let reading = with_pod(&[("containers/0/envFrom", json!([{"secretRef": {"name": "token"}}]))]);
    let mounting = with_pod(&[
        ("volumes", json!([{"name": "v", "secret": {"secretName": "token"}}])),
        ("containers/0/volumeMounts", json!([{"name": "v", "mountPath": "/v"}])),
    ]);
    let gains = |old: &Operator, new: &Operator, account| {
        let found = changes(&with_token(old.clone(), account), &with_token(new.clone(), account));
        found.iter().any(|line| line.starts_with("permission-added: now reads a token"))
    };
    assert!(gains(&demo(), &reading, "other") && gains(&demo(), &mounting, "other"));
    assert!(!gains(&demo(), &mounting, "demo") && !gains(&reading, &mounting, "other"));
}
