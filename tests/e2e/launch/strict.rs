//! `launch` in a namespace with a LimitRange, a policy that demands a label, and a service mesh.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{ALL_KINDS, Plan};
use crate::harness::{
    Injector, Namespace, Sidecar, TEAM_LABEL, config_within_limits, eventually, host_address,
    registry,
};
use crate::support::{Ran, Run, Scratch};

impl Plan {
    fn strict(injector: Injector) -> Self {
        let namespace = Namespace::strict("launch", injector);
        namespace.install_plan("plan");
        Self(namespace)
    }

    /// With the flags that a strict namespace needs.
    fn launch_admitted(&self, arguments: &[&str]) -> Ran {
        let config = config_within_limits();
        self.launch(arguments).args([TEAM_LABEL, "--config"]).arg(config.path()).run()
    }

    fn is_left_with_no_pod(&self) {
        eventually("the pod to go", || self.0.list("jobs,pods", "").is_empty().then_some(()));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn each_refusal_names_the_flag_that_gets_past_it() {
    let (plan, bundle) = (Plan::strict(Injector::HonoursOptOut), Scratch::demo());
    let image = plan.push(&bundle);
    plan.launch(&[&image]).run().exits(6).says("the label team is required");
    plan.launch(&[&image, TEAM_LABEL]).run().exits(6).says("maximum cpu usage").says("--config");

    let login = json!({"auths": {registry(): {"username": "u", "password": "p"}}});
    bundle.write("auth.json", login.to_string());
    let note = "a,b=$(HOME) $$ \"c\"\n--force";
    let flags = [
        &image,
        &format!("--annotation=note={note}"),
        &format!("--auth-file={}/auth.json", bundle.path().display()),
        "--ca-file=./tests/fixtures/tls/ca.pem",
    ];
    plan.launch_admitted(&flags).exits(0).prints("created");
    plan.holds(&bundle);
    assert_eq!(plan.job()["status"]["succeeded"], 1);

    let mut objects = plan.0.list(&format!("{ALL_KINDS},events"), "team=operators");
    objects.retain(|object| object["metadata"]["annotations"]["note"] == note);
    let kinds: Vec<_> = objects.iter().map(|object| object["kind"].as_str().unwrap()).collect();
    let expected = "Job Pod ConfigMap ConfigMap Secret ServiceAccount Role RoleBinding Event";
    assert_eq!(kinds.join(" "), expected);

    // With the Job gone, only the ConfigMap can show that the labels differ.
    plan.0.kubectl(["delete", "jobs", "--all"]).run().exits(0);
    plan.launch_admitted(&[&image]).exits(0).prints("unchanged");
    plan.launch_admitted(&[&image, "--label=tier=2"]).exits(0).prints("configured");
    assert_eq!(plan.0.list("configmaps,jobs,roles", "tier=2").len(), 3);
}

#[test]
#[ignore = "needs a cluster"]
fn the_resources_reach_the_init_containers() {
    let (plan, bundle) = (Plan::strict(Injector::HonoursOptOut), Scratch::demo());
    plan.launch_admitted(&[&plan.push(&bundle), "--pull-by=init-container"]).exits(0);
    plan.holds(&bundle);
}

#[test]
#[ignore = "needs a cluster"]
fn a_config_that_the_api_server_refuses_leaves_the_old_job() {
    let (plan, bundle) = (Plan::strict(Injector::HonoursOptOut), Scratch::demo());
    let image = plan.push(&bundle);
    plan.launch_admitted(&[&image]).exits(0);
    bundle.write("pods.yaml", "volumeMounts: [{name: absent, mountPath: /a}]");
    let config = format!("--config={}/pods.yaml", bundle.path().display());
    let ran = plan.launch(&[&image, TEAM_LABEL, &config]).run();
    ran.exits(6).says("volumeMounts[0].name").says("the file that --config names");
    assert_eq!(plan.job()["status"]["succeeded"], 1);
}

fn goes_by_our_container_beside(sidecar: Sidecar) {
    let (plan, bundle) = (Plan::strict(Injector::Always(sidecar)), Scratch::demo());
    let image = format!("{}/{}:v1", registry(), plan.0.name);
    plan.launch_admitted(&[&image]).exits(5).says("404");
    plan.push(&bundle);
    plan.launch_admitted(&[&image]).exits(0).prints("created");
    plan.holds(&bundle);
    match sidecar {
        Sidecar::First | Sidecar::Last => plan.is_left_with_no_pod(),
        Sidecar::Native | Sidecar::Init => assert_eq!(plan.job()["status"]["succeeded"], 1),
        Sidecar::Failing | Sidecar::FailingInit => {}
    }
    let again = plan.launch_admitted(&[&image]).exits(0).prints("unchanged");
    assert!(!again.stderr.contains("pending"), "{again:?}");
}

#[test]
#[ignore = "needs a cluster"]
fn a_sidecar_that_never_ends_is_not_waited_for() {
    goes_by_our_container_beside(Sidecar::First);
    goes_by_our_container_beside(Sidecar::Last);
}

#[test]
#[ignore = "needs a cluster"]
fn the_exit_code_of_an_injected_container_is_not_taken_for_ours() {
    for sidecar in [Sidecar::Native, Sidecar::Init, Sidecar::Failing] {
        goes_by_our_container_beside(sidecar);
    }
    let plan = Plan::strict(Injector::Always(Sidecar::FailingInit));
    let ran = plan.launch_admitted(&[&plan.push(&Scratch::demo())]);
    ran.exits(6).says("the injected container mesh-proxy");
}

#[test]
#[ignore = "needs a cluster"]
fn a_later_launch_takes_the_result_of_a_job_that_a_sidecar_holds() {
    let plan = Plan::strict(Injector::HonoursOptOut);
    let flags = [&plan.push(&Scratch::demo()), "--label=sidecar.istio.io/inject=true", "--no-wait"];
    plan.launch_admitted(&flags).exits(0);
    eventually("our container to end", || {
        let pod = plan.0.list("pods", "").pop()?;
        pod["status"]["containerStatuses"][1]["state"].get("terminated").map(drop)
    });
    assert_eq!(plan.job()["status"]["succeeded"], Value::Null);
    plan.launch_admitted(&flags).exits(0).prints("configmap/").prints("unchanged");
    plan.is_left_with_no_pod();
}

#[test]
#[ignore = "needs a cluster"]
fn a_temporary_failure_beside_a_sidecar_is_tried_again() {
    let plan = Plan::strict(Injector::Always(Sidecar::Last));
    // A registry that accepts connections, and never answers.
    let silent = TcpListener::bind((host_address(), 0)).unwrap();
    let image = format!("{}/demo:v1", silent.local_addr().unwrap());
    let ran = plan.launch_admitted(&[&image, "--job-timeout=40s"]).exits(75);
    assert_eq!(ran.stderr.matches("to be tried again").count(), 3, "{ran:?}");
    plan.is_left_with_no_pod();
}
