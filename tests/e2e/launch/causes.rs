//! Each way for a Job to fail, with its exit code and its cause.

use std::net::TcpListener;

use serde_json::json;

use super::Plan;
use crate::harness::{crane, eventually, host_address, push_bundle, registry, unpacker_image};
use crate::support::{Run, Scratch, fixture};

#[test]
#[ignore = "needs a cluster"]
fn a_missing_image_and_an_invalid_bundle_cost_one_pod_each() {
    let (plan, invalid) = (Plan::new(), Scratch::demo());
    invalid.write("manifests/broken.yaml", "kind: Service\nmetadata: [\n");
    let images = [
        format!("{}/{}-late:v1", registry(), plan.0.name),
        plan.push(&invalid),
        push_bundle(&fixture("demo"), &format!("{}-good", plan.0.name)),
    ];
    let ran = plan.launch(&[]).args(&images).run().exits(5);
    ran.says("404").says("manifests/broken.yaml").says("2 of 3 bundles").prints("created");
    assert_eq!(plan.0.list("pods", "").len(), 3);
    assert!(plan.events().contains("Warning"), "{}", plan.events());

    push_bundle(&fixture("demo"), &format!("{}-late", plan.0.name));
    plan.launch(&[]).args(&images).run().exits(3).says("the last attempt failed");
    assert_eq!(plan.bundles().len(), 2);
}

#[test]
#[ignore = "needs a cluster"]
fn a_temporary_failure_gets_more_pods_in_a_job_that_admission_has_changed() {
    let plan = Plan::new();
    // A registry that accepts connections, and never answers.
    let silent = TcpListener::bind((host_address(), 0)).unwrap();
    let host = silent.local_addr().unwrap().to_string();
    let flags = [&format!("{host}/demo:v1"), "--job-timeout=10s"];
    // The short deadline keeps each attempt short, but must not end the Job on a loaded machine.
    let printed = plan.launch(&flags).arg("--dry-run").run().exits(0).stdout;
    plan.0.apply(&printed.replace("activeDeadlineSeconds: 10", "activeDeadlineSeconds: 600"));
    let changed = plan.job_uid();
    plan.launch(&flags).run().exits(75).says("to be tried again").says(&host);
    assert_eq!((plan.job_uid(), plan.0.list("pods", "").len()), (changed, 4));
}

#[test]
#[ignore = "needs a cluster"]
fn a_deadline_keeps_the_cause_of_the_wait() {
    let plan = Plan::new();
    let flags = [&plan.push(&Scratch::demo()), "--node-selector=pool=none", "--pending-timeout=0"];
    let ran = plan.launch(&flags).arg("--job-timeout=30s").run();
    ran.exits(6).says("until the Job's deadline: Unschedulable");
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_unpacker_image_ends_the_wait_and_a_later_launch_starts_afresh() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    let late = format!("{}/{}-unpacker:v1", registry(), plan.0.name);
    let launch = || plan.launch(&[&image, "--unpacker-image", &late, "--pending-timeout=0"]).run();
    launch().exits(6).says("cannot pull the unpacker image").says("not found");
    crane(["copy", &unpacker_image(), &late]).run().exits(0);
    launch().exits(0);
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_with_no_node_is_explained() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    let ran = plan.launch(&[&image, "--node-selector=pool=none", "--pending-timeout=1s"]).run();
    ran.exits(6).says("Unschedulable").says("didn't match Pod's node affinity/selector");
}

#[test]
#[ignore = "needs a cluster"]
fn a_pod_that_is_not_admitted_is_explained() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    plan.launch(&[&image, "--priority-class=absent"]).run().exits(6).says("no PriorityClass");

    let spec = json!({"hard": {"pods": "0"}});
    plan.0.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec}));
    eventually("the quota", || plan.0.get("quota/none")["status"].get("used").map(drop));
    plan.launch(&[&image, "--pending-timeout=1s"]).run().exits(6).says("exceeded quota: none");
}

#[test]
#[ignore = "needs a cluster"]
fn a_plan_that_goes_ends_the_wait() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    let launch =
        || plan.launch(&[&image, "--node-selector=pool=none", "--pending-timeout=0"]).run();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(launch);
        eventually("the pod", || plan.0.list("pods", "").pop());
        plan.leaves_nothing();
        waiting.join().unwrap().exits(6).says("installplan/plan");
    });
    launch().exits(6).says("does not exist");
}

#[test]
#[ignore = "needs a cluster"]
fn a_wrong_uid_touches_nothing_and_a_missing_secret_is_named() {
    let plan = Plan::new();
    let image = plan.push(&Scratch::demo());
    let launch = |flag| plan.launch(&[&image, "--no-wait", flag]).run();
    launch("--pull-secret=absent").exits(0).says("secret/absent does not exist");
    let job = plan.job_uid();
    launch("--install-plan-uid=stale").exits(6).says("does not have the UID stale");
    assert_eq!(plan.job_uid(), job);
}
