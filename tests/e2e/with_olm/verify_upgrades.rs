//! What `verify` says when an operator that ran is upgraded or changed, and then fails.

use std::process::Command;

use serde_json::json;

use super::olm;
use super::subscription::Subscribed;
use super::verify::{ends_early, shell};
use crate::harness::{Namespace, eventually, eventually_ok, registry};
use crate::install::demo::{Demo, IMAGE};
use crate::support::{Ran, Run, Scratch};

/// A way to break the demo bundle, and what `verify` then says.
struct Fault {
    apply: fn(&Demo) -> &Demo,
    cause: &'static str,
    ends_the_wait: bool,
}

const POD_FAULTS: [Fault; 9] = [
    Fault { apply: with_missing_image, cause: "/missing:v1: not found", ends_the_wait: true },
    Fault {
        apply: |demo| demo.in_container("envFrom: [{secretRef: {name: absent}}]"),
        cause: r#"CreateContainerConfigError: secret "absent" not found"#,
        ends_the_wait: true,
    },
    Fault {
        apply: |demo| never_ready(demo).in_container(&shell("exit 3")),
        cause: "exited with code 3",
        ends_the_wait: true,
    },
    Fault {
        apply: |demo| {
            never_ready(demo)
                .in_container("resources: {limits: {memory: 24Mi}}")
                .in_container(&shell("x=x; while :; do x=$x$x; done"))
        },
        cause: "OOMKilled",
        ends_the_wait: true,
    },
    Fault {
        apply: |demo| {
            never_ready(demo)
                .in_container("livenessProbe: {tcpSocket: {port: 81}, periodSeconds: 1}")
                .in_pod("terminationGracePeriodSeconds: 1")
        },
        cause: "Liveness probe failed",
        ends_the_wait: true,
    },
    Fault {
        apply: |demo| demo.in_pod("hostNetwork: true"),
        cause: "violates PodSecurity",
        ends_the_wait: true,
    },
    Fault {
        apply: |demo| demo.in_pod("nodeSelector: {disk: none}"),
        cause: "Unschedulable",
        ends_the_wait: false,
    },
    Fault {
        apply: |demo| {
            demo.in_pod("volumes: [{name: v, secret: {secretName: absent}}]")
                .in_container("volumeMounts: [{name: v, mountPath: /v}]")
        },
        cause: "FailedMount",
        ends_the_wait: false,
    },
    Fault {
        apply: |demo| {
            demo.in_container("readinessProbe: {tcpSocket: {port: 81}, periodSeconds: 1}")
        },
        cause: "Readiness probe failed",
        ends_the_wait: false,
    },
];

fn with_missing_image(demo: &Demo) -> &Demo {
    demo.replace_everywhere(IMAGE, &format!("{}/missing:v1", registry()))
}

/// A container without a probe is ready for a moment, which is enough for the old pod to go.
fn never_ready(demo: &Demo) -> &Demo {
    demo.in_container("readinessProbe: {tcpSocket: {port: 81}, initialDelaySeconds: 600}")
}

/// Returns once OLM has made the CSV of the faulty version.
fn subscribe_and_upgrade(demo: &Demo, fault: &Fault) -> Subscribed {
    let first = Scratch::copy_of(demo.bundle.path());
    (fault.apply)(demo).replace_everywhere("0.1.0", "0.2.0");
    let chain = [(first.path(), "0.1.0"), (demo.bundle.path(), "0.2.0")];
    let subscribed = Subscribed::to_chain(&chain, &demo.name, "Automatic");
    eventually("the first version", || subscribed.namespace.find(&demo.csv("0.1.0")));
    eventually("the upgrade", || subscribed.namespace.find(&demo.csv("0.2.0")));
    subscribed
}

/// Runs the command at the end of the `help:` line.
fn follow_help(ran: &Ran) {
    let (_, command) = ran.stderr.rsplit_once("run: ").unwrap();
    Command::new("sh").args(["-c", command]).run().exits(0);
}

fn set_image(namespace: &Namespace, csv: &str, image: &str) {
    let path = "/spec/install/spec/deployments/0/spec/template/spec/containers/0/image";
    let patch = json!([{"op": "replace", "path": path, "value": image}]).to_string();
    namespace.kubectl(["patch", csv, "--type=json", "-p", &patch]).run().exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn each_fault_of_a_pod_decides_a_subscriptions_upgrade() {
    std::thread::scope(|scope| {
        for fault in &POD_FAULTS {
            scope.spawn(|| {
                let demo = Demo::new();
                let subscribed = subscribe_and_upgrade(&demo, fault);
                let namespace = &subscribed.namespace;
                eventually_ok("the cause in the listing", || {
                    let listed = namespace.unpacker(["verify", "-o", "json"]).run();
                    let report = listed.json()["operators"][0].take();
                    let cause = report["cause"].as_str().unwrap_or_default();
                    if cause.contains(fault.cause) { Ok(()) } else { Err(report) }
                });

                let mut verify = namespace.unpacker(["verify", &demo.name]);
                let ran = if fault.ends_the_wait {
                    ends_early(verify)
                } else {
                    verify.arg("--timeout=15s").run().exits(7)
                };
                let previous = format!("the previous version, {}.v0.1.0, still runs", demo.name);
                let ran = ran.says(fault.cause).says(&previous);
                assert!(!ran.stderr.contains("unpacking"), "{}", ran.stderr);
            });
        }
    });
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn the_advice_for_a_subscriptions_mistyped_image_finishes_the_upgrade() {
    let demo = Demo::new();
    let subscribed = subscribe_and_upgrade(&demo, &POD_FAULTS[0]);
    let verify = || subscribed.namespace.unpacker(["verify", &demo.name]);
    let ran = ends_early(verify()).says("correct its name with `kubectl edit csv");
    set_image(&subscribed.namespace, &demo.csv("0.2.0"), IMAGE);
    follow_help(&ran);
    verify().run().exits(0).prints(&format!("{}.v0.2.0 is running", demo.name));
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_csv_that_is_changed_in_place_is_judged_by_its_new_pod_and_missed_when_it_is_gone() {
    olm::start();
    let (namespace, demo) = (Namespace::new("changed"), Demo::new());
    demo.install_own(&namespace).exits(0);
    set_image(&namespace, &demo.csv("0.1.0"), &format!("{}/missing:v1", registry()));
    eventually("the new pod", || namespace.list("pods", "").get(1).cloned());
    ends_early(namespace.unpacker(["verify", &demo.name]))
        .says("is rolling out: 0 of 1 ready")
        .says("/missing:v1: not found")
        .says(&format!("the earlier pods of {}.v0.1.0 still run", demo.name));

    namespace.kubectl(["delete", "installplans,csv", "--all"]).run().exits(0);
    namespace.unpacker(["verify"]).run().exits(7).prints("records it as installed");
    demo.uninstall(&namespace, &[]).exits(0);
    namespace.unpacker(["verify"]).run().exits(0).says("there are no operators");
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_crd_that_is_never_established_is_explained_by_its_condition() {
    olm::start();
    let (namespace, demo) = (Namespace::new("crd"), Demo::new());
    let crd = "manifests/greetings.crd.yaml";
    let sound = demo.bundle.read(crd);
    let client = json!({"caBundle": "Cg==", "service": {"name": "a", "namespace": "a"}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
    let conversion = json!({"strategy": "Webhook", "webhook": webhook});
    demo.bundle.write(crd, format!("{sound}  conversion: {conversion}\n"));

    let cause = format!("InvalidCABundle in the CRD {}", demo.crd());
    ends_early(demo.install(&namespace, &["--install-mode=OwnNamespace"])).says(&cause);
    namespace.unpacker(["verify"]).run().exits(7).prints(&cause);
    demo.bundle.write(crd, sound);
    demo.install_own(&namespace).exits(0);
}

#[test]
#[ignore = "needs a cluster and OLM_BIN"]
fn a_user_who_may_not_read_configmaps_or_replica_sets_still_gets_a_report() {
    olm::start();
    let (namespace, demo) = (Namespace::new("reader"), Demo::new());
    demo.install_own(&namespace).exits(0);
    let resources = "--resource=pods,events,deployments,subscriptions,installplans,\
                     clusterserviceversions,operatorgroups";
    let role = ["create", "role", "reader", "--verb=list,watch", resources];
    namespace.kubectl(role).run().exits(0);
    let account = format!("--serviceaccount={}:default", namespace.name);
    namespace
        .kubectl(["create", "rolebinding", "reader", "--role=reader", &account])
        .run()
        .exits(0);

    let kubeconfig = namespace.kubeconfig_of("default");
    let verify =
        |words: &[&str]| namespace.unpacker(words).env("KUBECONFIG", kubeconfig.path()).run();
    verify(&["verify"]).exits(0).prints("Running").says("may not list ConfigMaps");
    verify(&["verify", &demo.name]).exits(0);
    verify(&["verify", "absent"]).exits(7).says("no package or CSV of that name");
}
