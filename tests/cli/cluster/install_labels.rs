//! `install --label` and `--annotation`.

use serde_json::json;

use super::api_server::ApiServer;
use super::{demo, reason_of};
use crate::support::Scratch;

/// Checks every object that has been written since the last call.
#[track_caller]
fn assert_written_for(cluster: &ApiServer, team: &str, count: usize) {
    let writes = cluster.take_writes();
    let keys = writes.iter().filter(|write| !write.starts_with("delete"));
    let keys: Vec<_> = keys.filter_map(|write| write.rsplit(' ').next()).collect();
    assert_eq!(keys.len(), count, "{writes:#?}");
    for key in keys {
        let metadata = &cluster.get(key)["metadata"];
        assert_eq!(metadata["labels"]["team"], team, "{key}");
        assert_eq!(metadata["annotations"]["a.example/by"], team, "{key}");
    }
}

#[test]
fn they_reach_all_that_an_install_and_an_upgrade_write() {
    let cluster = ApiServer::start();
    let data = json!({".dockerconfigjson": "e30="});
    cluster.put("far/secrets/a", json!({"type": "kubernetes.io/dockerconfigjson", "data": data}));
    let flags = |team: &str| {
        let fixed = "-n new --create-namespace --pull-secret=far/a --encoding=compact";
        format!("{fixed} --label=team={team} --annotation=a.example/by={team}")
    };
    let shown = cluster.install(&Scratch::demo(), &(flags("a") + " --dry-run -o=json")).exits(0);
    for object in shown.json()["items"].as_array().unwrap() {
        assert_eq!(object["metadata"]["labels"]["team"], "a", "{}", object["kind"]);
    }
    cluster.install(&Scratch::demo(), &flags("a")).exits(0);
    assert_written_for(&cluster, "a", 7);
    cluster.carry_out_plans("new");
    cluster.install(&demo("0.2.0"), &flags("b")).exits(0);
    assert_written_for(&cluster, "b", 5);
}

#[test]
fn they_reach_the_configmap_that_is_stored_for_a_named_plan() {
    let cluster = ApiServer::with_plan();
    cluster.install_into_plan("./tests/fixtures/demo --label=team=a").exits(0);
    let stored = cluster.get(&format!("ns/configmaps/{}", cluster.configmaps_in_steps()[0]));
    assert_eq!(stored["metadata"]["labels"]["team"], "a");
}

#[test]
fn a_policy_that_refuses_our_own_object_is_answered_with_the_flags() {
    let cluster = ApiServer::start();
    let denial =
        json!({"code": 422, "message": "ValidatingAdmissionPolicy 'a' denied request: no team"});
    cluster.reject("create ns/installplans/", denial);
    let ran = cluster.install(&Scratch::demo(), "--log-format=json").exits(6).says("--label");
    assert_eq!(reason_of(&ran), "AdmissionDenied");
    cluster.install(&Scratch::demo(), "--label=olm.managed=false").exits(2);
    cluster.assert_writes(&[]);
}
