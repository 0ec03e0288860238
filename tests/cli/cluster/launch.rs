use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api_server::ApiServer;
use crate::support::{Ran, Run, Scratch};

const IMAGE: &str = "registry.example/demo:v1";

fn with_a_plan() -> ApiServer {
    let cluster = ApiServer::start();
    cluster.put("ns/installplans/plan", json!({}));
    cluster
}

fn launch(cluster: &ApiServer, flags: &str) -> Ran {
    let common = "--install-plan plan --unpacker-image registry.example/unpacker:v1";
    cluster.unpacker(&format!("launch {IMAGE} {common} {flags}")).run()
}

/// Launches a Job, and gives it the condition `ending` if that is not empty.
fn after_a_launch(ending: &str) -> ApiServer {
    let cluster = with_a_plan();
    launch(&cluster, "--no-wait").exits(0);
    let key = &cluster.keys("ns/jobs/")[0];
    let mut job = cluster.get(key);
    job["status"] = json!({"conditions": [{"type": ending, "status": "True"}]});
    cluster.put(key, job);
    cluster.take_writes();
    cluster
}

fn job_writes(cluster: &ApiServer) -> Vec<String> {
    let writes = cluster.take_writes();
    writes.iter().filter_map(|write| Some(write.split_once(" ns/jobs/")?.0.into())).collect()
}

fn the_job(cluster: &ApiServer) -> Value {
    cluster.get(&cluster.keys("ns/jobs/")[0])
}

#[test]
fn a_job_gets_its_rights_before_it_starts() {
    let cluster = with_a_plan();
    launch(&cluster, "--no-wait").exits(0);
    cluster.assert_writes(&[
        "create ns/serviceaccounts/",
        "create ns/roles/",
        "create ns/rolebindings/",
        "create ns/jobs/",
        "create ns/events/plan-",
    ]);
}

#[test]
fn a_running_job_is_joined_and_any_other_that_left_no_bundle_is_replaced() {
    let replaced = vec!["delete", "create"];
    for (ending, flags, words, writes) in [
        ("", "", "unchanged", vec![]),
        ("", "--priority-class high", "settings have changed", replaced.clone()),
        ("Failed", "", "the last attempt failed", replaced.clone()),
        ("Complete", "", "the ConfigMap is gone", replaced),
    ] {
        let cluster = after_a_launch(ending);
        let Ran { stdout, stderr, .. } = launch(&cluster, &format!("--no-wait {flags}")).exits(0);
        assert!((stdout + &stderr).contains(words), "{stderr}");
        assert_eq!(job_writes(&cluster), writes, "{ending} {flags}");
    }
}

#[test]
fn a_finished_job_is_run_again_if_nothing_tells_whether_its_tag_has_moved() {
    let cluster = after_a_launch("Complete");
    let name = the_job(&cluster)["metadata"]["name"].as_str().unwrap().to_owned();
    let unpack = format!("unpack ./tests/fixtures/demo --install-plan plan --configmap {name}");
    cluster.unpacker(&format!("{unpack} --source-image {IMAGE}")).run().exits(0);
    launch(&cluster, "--no-wait").exits(0).says("only a Job can tell");
    assert_eq!(job_writes(&cluster), ["delete", "create"]);
}

#[test]
fn a_job_may_read_its_plan_if_whoever_launches_it_may() {
    let reads_plan = |cluster: &ApiServer| {
        let uid = cluster.get("ns/installplans/plan")["metadata"]["uid"].take();
        launch(cluster, &format!("--no-wait --install-plan-uid {}", uid.as_str().unwrap()))
            .exits(0);
        cluster.get(&cluster.keys("ns/roles/")[0]).to_string().contains("installplans")
    };
    let cluster = with_a_plan();
    assert!(reads_plan(&cluster));
    cluster.forbid_reading("ns/installplans/");
    assert!(!reads_plan(&cluster));
}

/// The keys of the logins that each Job is given, by its image.
fn logins_of_jobs(cluster: &ApiServer) -> Value {
    let mut logins = json!({});
    for job in cluster.keys("ns/jobs/").iter().map(|key| cluster.get(key)) {
        let name = job["spec"]["template"]["spec"]["imagePullSecrets"][0]["name"].as_str().unwrap();
        let secret = cluster.get(&format!("ns/secrets/{name}"));
        let config = BASE64_STANDARD.decode(secret["data"][".dockerconfigjson"].as_str().unwrap());
        let config: Value = serde_json::from_slice(&config.unwrap()).unwrap();
        let image = job["metadata"]["annotations"]["olm.sourceImage"].as_str().unwrap();
        logins[image] = config["auths"].as_object().unwrap().keys().cloned().collect();
    }
    logins
}

#[test]
fn the_login_for_our_own_image_is_copied_too() {
    let (cluster, files) = (with_a_plan(), Scratch::demo());
    let login = json!({"username": "u", "password": "hunter2"});
    files.write(
        "auth.json",
        json!({"auths": {"tools.example": login, "bank.example": login}}).to_string(),
    );
    let flags =
        "--install-plan=plan --unpacker-image=tools.example/unpacker:1 --no-wait --auth-file";
    let mut command = cluster.unpacker(&format!("launch {IMAGE} {flags}"));
    command.arg(files.path().join("auth.json")).run().exits(0);
    assert_eq!(logins_of_jobs(&cluster), json!({IMAGE: ["tools.example"]}));
}

#[test]
fn each_job_gets_only_the_logins_for_its_image_and_its_mirrors() {
    let files = Scratch::demo();
    let mut config = json!({"auths": {}});
    for key in ["registry.example", "registry.example/team", "*.mirror.example", "bank.example"] {
        config["auths"][key] = json!({"username": "u", "password": "hunter2"});
    }
    files.write("auth.json", config.to_string());
    let data = json!({".dockerconfigjson": BASE64_STANDARD.encode(config.to_string())});
    let other = "registry.example/team/other:v1";
    let from_file = format!("--auth-file {}/auth.json", files.path().display());
    for source in [from_file.as_str(), "--pull-secret elsewhere/all"] {
        let cluster = with_a_plan();
        cluster.put("elsewhere/secrets/all", json!({"data": data}));
        let flags = format!("--no-wait {source} --mirror registry.example/team=a.mirror.example/b");
        launch(&cluster, &format!("{other} {flags}")).exits(0);
        // A launch of fewer images takes nothing from the other Job.
        launch(&cluster, &flags).exits(0).prints("unchanged");
        let of_other = ["*.mirror.example", "registry.example", "registry.example/team"];
        assert_eq!(logins_of_jobs(&cluster), json!({IMAGE: ["registry.example"], other: of_other}));
    }
}

#[test]
fn nothing_is_handed_to_a_plan_that_is_gone_or_going() {
    let cluster = with_a_plan();
    launch(&cluster, "--install-plan-uid earlier").exits(6).says("does not have the UID earlier");
    let going = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    cluster.put("ns/installplans/plan", going);
    launch(&cluster, "").exits(6).says("is being deleted");
    cluster.assert_writes(&[]);
}

#[test]
fn a_pod_that_is_held_up_ends_the_wait_with_its_cause_and_keeps_its_job() {
    let cluster = after_a_launch("");
    let uid = &the_job(&cluster)["metadata"]["uid"];
    let cause = json!({"type": "PodScheduled", "status": "False", "message": "no node is free"});
    let pod = json!({
        "metadata": {"labels": {"batch.kubernetes.io/controller-uid": uid}},
        "status": {"phase": "Pending", "conditions": [cause]},
    });
    cluster.put("ns/pods/a", pod);
    launch(&cluster, "--pending-timeout 1ms").exits(6).says("no node is free");
    assert_eq!(job_writes(&cluster), [""; 0]);
}

#[test]
fn olms_narrow_network_policy_is_stepped_out_of_or_refused_by_name() {
    let policy = |selector: Value, egress: Value| json!({"spec": {"podSelector": selector, "policyTypes": ["Egress"], "egress": egress}});
    let (narrow, open) = (json!([{"ports": [{"port": 6443}]}]), json!([{}]));
    let label = |egress: &Value, others: Option<Value>, flags: &str| {
        let (cluster, key) = (with_a_plan(), "ns/networkpolicies/a-unpack-bundles");
        cluster.put(key, policy(json!({"matchLabels": {"olm.managed": "true"}}), egress.clone()));
        cluster.patch(key, json!({"metadata": {"labels": {"olm.managed": "true"}}}));
        if let Some(it) = others {
            cluster.put("ns/networkpolicies/all", policy(json!({}), it));
        }
        let ran = launch(&cluster, &format!("--no-wait {flags}"));
        if ran.code != Some(0) {
            ran.exits(6).says("networkpolicy/a-unpack-bundles").says("OLM 0.32 to 0.40");
            cluster.assert_writes(&[]);
            return "refused".into();
        }
        the_job(&cluster)["spec"]["template"]["metadata"]["labels"]["olm.managed"].take()
    };
    assert_eq!(label(&open, None, ""), "true");
    assert_eq!(label(&narrow, None, ""), Value::Null);
    assert_eq!(label(&narrow, Some(open.clone()), ""), "true");
    assert_eq!(label(&narrow, Some(json!([])), ""), "refused");
    assert_eq!(label(&narrow, Some(json!([])), "--pull-by init-container"), "true");
}

fn the_event(cluster: &ApiServer) -> Value {
    cluster.get(&cluster.keys("ns/events/")[0])
}

#[test]
fn a_bundle_that_needs_no_job_is_reported_with_its_warnings() {
    let (cluster, bundle) = (with_a_plan(), Scratch::demo());
    bundle.replace("manifests/greetings.crd.yaml", "k8s.io/v1", "k8s.io/v1beta1");
    let image = format!("{IMAGE}@sha256:{}", "a".repeat(64));
    let words = format!("launch {image} --install-plan plan --unpacker-image {IMAGE}");
    let objects = cluster.unpacker(&format!("{words} --dry-run -o json")).run().exits(0).json();
    let name = objects["items"][0]["metadata"]["name"].as_str().unwrap();
    let unpack = format!("unpack --install-plan plan --configmap {name} --source-image {image}");
    cluster.unpacker(&unpack).arg(bundle.path()).run().exits(0);

    let report = cluster.unpacker(&format!("{words} -o json")).run().exits(0).says("[v1beta1-crd]");
    let mut report = report.json();
    let findings = report["bundles"][0]["findings"].as_array_mut().unwrap();
    findings.retain(|finding| finding["code"] == "v1beta1-crd");
    findings[0]["message"] = "(string)".into();
    insta::assert_snapshot!(format!("{report:#}"));
    let event = the_event(&cluster);
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "Unpacked"]);
    assert!(event["message"].as_str().unwrap().contains("v1beta1-crd"), "{event}");
}

#[test]
fn a_refusal_has_its_reason_in_the_report_and_in_the_event() {
    let cluster = with_a_plan();
    let denial = json!({"code": 400, "message": "admission webhook \"w\" denied the request"});
    cluster.reject("create ns/jobs/", denial);
    let report = launch(&cluster, "-o json").exits(6).says("--label").json();
    assert_eq!(report["bundles"][0]["outcome"], "failed");
    assert_eq!(report["bundles"][0]["error"]["reason"], "AdmissionDenied");
    assert_eq!(the_event(&cluster)["reason"], "AdmissionDenied");
}

#[test]
fn an_image_that_gets_no_job_has_its_reason_in_the_event() {
    let (cluster, files) = (with_a_plan(), Scratch::demo());
    files.write("policy.json", r#"{"default": [{"type": "reject"}]}"#);
    launch(&cluster, &format!("--signature-policy {}/policy.json", files.path().display()))
        .exits(5);
    cluster.assert_writes(&["create ns/events/"]);
    assert_eq!(the_event(&cluster)["reason"], "RejectedByPolicy");
}
