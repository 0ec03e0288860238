//! Each way in which an operator fails to come up, produced for real.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::olm;
use super::subscription::Subscribed;
use crate::harness::{Namespace, eventually, eventually_ok, kubectl, registry};
use crate::install::demo::{Demo, IMAGE, operator_group};
use crate::support::{Ran, Run, Scratch};

fn setting() -> (Namespace, Demo) {
    olm::start();
    (Namespace::new("verify"), Demo::new())
}

/// The error alone, without the changes that were shown on the way.
#[track_caller]
fn verdict(ran: Ran) -> Ran {
    let mut ran = ran.exits(7);
    ran.stderr = ran.stderr.split_off(ran.stderr.find("error: ").unwrap());
    ran
}

/// For a final failure. Its wait has no limit, so only ending early lets the test pass.
#[track_caller]
pub fn ends_early(mut command: Command) -> Ran {
    let mut command =
        command.arg("--timeout=0").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let status = eventually("the wait to end", || command.try_wait().unwrap());
    let stderr = std::io::read_to_string(command.stderr.take().unwrap()).unwrap();
    verdict(Ran { code: status.code(), stdout: String::new(), stderr })
}

#[track_caller]
fn install_fails(change: impl FnOnce(&Demo) -> &Demo) -> Ran {
    let (namespace, demo) = setting();
    ends_early(change(&demo).install(&namespace, &["--install-mode=OwnNamespace"]))
}

/// For a bundle that `install` would refuse, and OLM takes from a catalog.
#[track_caller]
fn subscription_fails(change: impl FnOnce(&Demo) -> &Demo) -> Ran {
    let demo = Demo::new();
    let subscribed =
        Subscribed::to_chain(&[(change(&demo).bundle.path(), "0.1.0")], &demo.name, "Automatic");
    ends_early(subscribed.namespace.unpacker(["verify", "test"]))
}

/// For a failure that may pass, and so is named when the time is up.
#[track_caller]
fn lingers(cause: &str, change: impl FnOnce(&Demo) -> &Demo) -> Ran {
    let (namespace, demo) = setting();
    let mut install = change(&demo).install(&namespace, &["--install-mode=OwnNamespace"]);
    install.arg("--timeout=15s");
    eventually_ok(cause, || {
        let ran = install.run();
        let is_named = ran.stderr.split_once("error: ").is_some_and(|(_, it)| it.contains(cause));
        if is_named { Ok(verdict(ran)) } else { Err(ran) }
    })
}

/// Makes the bundle's CSV by hand, with no plan and so with none of its RBAC or CRDs.
fn apply_csv(namespace: &Namespace, demo: &Demo) -> Command {
    namespace.apply(&demo.bundle.read(Scratch::DEMO_CSV));
    namespace.unpacker(["verify", &format!("{}.v0.1.0", demo.name)])
}

fn own(namespace: &Namespace) -> Value {
    json!({"targetNamespaces": [namespace.name]})
}

pub fn shell(script: &str) -> String {
    format!("command: {}", json!(["/bin/busybox", "sh", "-c", script]))
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_failed_step_is_named() {
    subscription_fails(|demo| {
        demo.holding("v1", "Service", json!({"spec": {"ports": [{"port": 70000}]}}))
    })
    .says("the step for Service")
    .says("70000");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_forbidden_step_ends_the_wait_and_the_next_install_makes_it() {
    let (namespace, demo) = setting();
    namespace.kubectl(["create", "serviceaccount", "scoped"]).run().exits(0);
    let annotations = json!({"kubernetes.io/service-account.name": "scoped"});
    namespace.apply(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "scoped", "annotations": annotations},
        "type": "kubernetes.io/service-account-token",
    }));
    operator_group(
        &namespace,
        "one",
        json!({"targetNamespaces": [namespace.name], "serviceAccountName": "scoped"}),
    );
    ends_early(demo.install(&namespace, &[])).says("is Installing").says("is forbidden");
    let account = format!("--serviceaccount={}:scoped", namespace.name);
    kubectl([
        "create",
        "clusterrolebinding",
        &namespace.name,
        "--clusterrole=cluster-admin",
        &account,
    ])
    .run()
    .exits(0);
    demo.install(&namespace, &[]).run().exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn what_olm_stumbles_on_in_silence_is_named() {
    let hook = |name: &str, deployment: &str| {
        let fields =
            "type: ValidatingAdmissionWebhook, admissionReviewVersions: [v1], sideEffects: None";
        format!("{{generateName: {name}.example.com, deploymentName: {deployment}, {fields}}}")
    };
    subscription_fails(|demo| {
        demo.in_spec(&format!("webhookdefinitions: [{0}, {0}]", hook("a", &demo.name)))
    })
    .says("two webhooks named a.example.com");
    subscription_fails(|demo| {
        demo.in_spec(&format!("webhookdefinitions: [{}]", hook("a", "absent")))
    })
    .says("the Deployment absent");
    subscription_fails(|demo| {
        demo.insert(".v0.1.0", 2, "annotations: {olm.operatorNamespace: far}")
    })
    .says("takes it for a copy");
    subscription_fails(|demo| {
        demo.replace_everywhere("      serviceAccountName: ", "      serviceAccountName: x")
    })
    .says("error looking up service account");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_bundle_that_cannot_be_pulled_or_unpacked_is_followed_to_its_pod() {
    subscription_fails(|demo| demo.replace_everywhere("  version: 0.1.0", "  version: one"))
        .says("it exited with code 3")
        .says(Scratch::DEMO_CSV);
    let subscribed = Subscribed::to_chain(&[(Path::new("absent"), "0.1.0")], "demo", "Automatic");
    ends_early(subscribed.namespace.unpacker(["verify", "demo"]))
        .says("cannot pull")
        .says("not found");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_manifest_that_does_not_parse_fails_its_unpack_and_is_a_warning_to_a_neighbour() {
    let ((namespace, demo), broken) = (setting(), Demo::new());
    operator_group(&namespace, "group", own(&namespace));
    let _catalog = Catalog::of(&namespace, &demo);
    let verify = |demo: &Demo| namespace.unpacker(["verify", &demo.name]);
    verify(&demo).run().exits(0);

    broken.bundle.write("manifests/lost.yaml", "kind: [");
    let _catalog = Catalog::of(&namespace, &broken);
    ends_early(verify(&broken)).says("it exited with code 3").says("manifests/lost.yaml:1");
    verify(&demo).run().exits(0).says(&format!("a bundle of subscription/to-{}", broken.name));
    namespace
        .unpacker(["verify"])
        .run()
        .exits(7)
        .says("1 of 2 operators")
        .prints("exited with code 3");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn unmet_requirements_name_the_crd_and_the_rule() {
    let (namespace, demo) = setting();
    operator_group(&namespace, "group", own(&namespace));
    namespace.kubectl(["create", "serviceaccount", &demo.name]).run().exits(0);
    ends_early(apply_csv(&namespace, &demo))
        .says("is Pending")
        .says(&format!("CustomResourceDefinition {}: CRD is not present", demo.crd()))
        .says(r#"cluster rule:{"verbs":["get"],"apiGroups":[""],"resources":["namespaces"]}"#);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn each_fault_of_an_operator_group_is_told_apart() {
    let (namespace, demo) = setting();
    let verify = || ends_early(apply_csv(&namespace, &demo));
    demo.without_mode("OwnNamespace");
    verify().says("has no OperatorGroup");

    let mut scoped = own(&namespace);
    scoped["serviceAccountName"] = "scoped".into();
    operator_group(&namespace, "one", scoped);
    verify().says("names serviceaccount/scoped, which is missing");

    operator_group(&namespace, "one", own(&namespace));
    verify().says("is Failed").says("supports SingleNamespace, MultiNamespace, AllNamespaces");

    operator_group(&namespace, "two", own(&namespace));
    verify().says("several OperatorGroups: one, two");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_missing_image_gives_the_whole_chain() {
    let (namespace, demo) = setting();
    let missing = format!("{}/missing:v1", registry());
    demo.replace_everywhere(IMAGE, &missing);
    ends_early(demo.install(&namespace, &["--install-mode=OwnNamespace"]))
        .says(&format!("  clusterserviceversion/{}.v0.1.0 is Installing", demo.name))
        .says(&format!("→ deployment/{} is unavailable", demo.name))
        .says("is Pending")
        .says("ImagePullBackOff")
        .says(&format!("cannot pull {missing}"))
        .says("not found");

    let report = namespace.unpacker(["verify", &demo.name, "-o", "json"]).run().exits(7).json();
    let kinds: Vec<_> =
        report["states"].as_array().unwrap().iter().map(|state| &state["kind"]).collect();
    assert_eq!(kinds, ["InstallPlan", "ClusterServiceVersion", "Deployment", "Pod"]);
    assert!(report["cause"].as_str().unwrap().contains(&missing), "{report}");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_rejected_pod_names_the_policy() {
    subscription_fails(|demo| demo.in_pod("hostNetwork: true"))
        .says("rejected")
        .says("PodSecurity");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_rejected_deployment_names_the_field() {
    subscription_fails(|demo| demo.replace_everywhere("replicas: 1", "replicas: -1"))
        .says("spec.replicas: Invalid value");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_unschedulable_pod_has_the_schedulers_reason() {
    lingers("Unschedulable", |demo| demo.in_pod("nodeSelector: {disk: none}")).says("selector");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_crash_loop_comes_with_its_last_lines_even_if_the_pod_was_ready_first() {
    install_fails(|demo| {
        demo.in_container(&shell("echo starting; sleep 2; echo no config; exit 3"))
    })
    .says("CrashLoopBackOff")
    .says("exited with code 3")
    .says("| starting\n    | no config");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn an_out_of_memory_kill_is_no_plain_crash() {
    install_fails(|demo| {
        demo.in_container("resources: {limits: {memory: 24Mi}}")
            .in_container(&shell("x=x; while :; do x=$x$x; done"))
    })
    .says("OOMKilled")
    .says("memory limit");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_missing_secret_is_named_in_the_environment_and_in_a_volume() {
    install_fails(|demo| demo.in_container("envFrom: [{secretRef: {name: absent}}]"))
        .says(r#"CreateContainerConfigError: secret "absent" not found"#);
    lingers(r#"secret "absent" not found"#, |demo| {
        demo.in_pod("volumes: [{name: v, secret: {secretName: absent}}]")
            .in_container("volumeMounts: [{name: v, mountPath: /v}]")
    })
    .says("FailedMount");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_failing_probe_is_named() {
    let probe = |kind| format!("{kind}: {{tcpSocket: {{port: 81}}, periodSeconds: 1}}");
    lingers("fails a probe", |demo| demo.in_container(&probe("readinessProbe")))
        .says("Readiness probe failed");
    install_fails(|demo| {
        demo.in_container(&probe("livenessProbe")).in_pod("terminationGracePeriodSeconds: 1")
    })
    .says("Liveness probe failed");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_copy_points_at_the_namespace_where_the_operator_runs() {
    let ((namespace, demo), watched) = (setting(), Namespace::new("watched"));
    let mode = format!("--install-mode=SingleNamespace={}", watched.name);
    demo.install(&namespace, &[&mode]).run().exits(0);
    eventually("the copy", || watched.find(&demo.csv("0.1.0")));
    watched.unpacker(["verify", &demo.name]).run().exits(7).says(&format!("-n {}", namespace.name));

    kubectl(["delete", "installplans", "--all", "-n", &namespace.name]).run().exits(0);
    let report = namespace.unpacker(["verify", &demo.name, "-o", "json"]).run().exits(0).json();
    assert_eq!(report["targetNamespaces"], json!([watched.name]));
    assert_eq!(report["deployments"][0]["images"], json!([IMAGE]));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_subscription_is_followed_from_its_starting_csv_to_the_last() {
    let demo = Demo::new();
    let versions = ["0.1.0", "0.2.0", "0.3.0"];
    let bundles = versions.map(|version| {
        let bundle = Scratch::copy_of(demo.bundle.path());
        bundle.replace(Scratch::DEMO_CSV, "0.1.0", version);
        bundle
    });
    let chain: Vec<_> = bundles.iter().map(Scratch::path).zip(versions).collect();
    let subscribed = Subscribed::to_chain(&chain, &demo.name, "Automatic");
    // OLM's resolver reads the properties of every CSV in the namespace, and must cope with ours.
    let neighbour = Demo::new();
    neighbour.install(&subscribed.namespace, &["--no-wait"]).run().exits(0);
    for name in [format!("{}.v0.1.0", demo.name), demo.name.clone()] {
        let ran = subscribed.namespace.unpacker(["verify", &name, "--timeout=10m"]).run();
        ran.exits(0).prints(&format!("{}.v0.3.0 is running", demo.name));
    }
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_plan_that_needs_approval_says_so() {
    let demo = Demo::new();
    let subscribed = Subscribed::to_chain(&[(demo.bundle.path(), "0.1.0")], &demo.name, "Manual");
    ends_early(subscribed.namespace.unpacker(["verify", &demo.name]))
        .says("is RequiresApproval")
        .says("kubectl patch installplan");
}
