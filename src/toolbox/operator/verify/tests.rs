//! The moments that are too brief, or too rare, to be produced on a cluster.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::assessment::Assessment;
use super::lookup::{Lookup, OperatorQuery};
use super::operator;
use super::snapshot::Snapshot;
use super::tracker::Tracker;
use crate::olm::Property;
use crate::toolbox::operator::labels;

fn csv(name: &str, replaces: &str, phase: &str) -> Value {
    let properties = json!({"properties": [
        {"type": Property::PACKAGE, "value": {"packageName": "demo"}},
        {"type": labels::FINGERPRINT_PROPERTY, "value": "old"},
    ]});
    let annotations = json!({"operatorframework.io/properties": properties.to_string()});
    json!({
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"replaces": replaces},
        "status": {"phase": phase},
    })
}

fn subscription(state: &str, current: &str, conditions: Value) -> Value {
    let plan = json!({"name": "plan"});
    json!({
        "spec": {"name": "demo", "startingCSV": "v1"},
        "status": {"state": state, "currentCSV": current, "conditions": conditions, "installPlanRef": plan},
    })
}

fn one<T: serde::de::DeserializeOwned>(object: Value) -> Vec<T> {
    vec![serde_json::from_value(object).unwrap()]
}

fn snapshot(csvs: &[Value]) -> Snapshot {
    let groups = one(json!({"status": {"namespaces": [""]}}));
    Snapshot { csvs: serde_json::from_value(json!(csvs)).unwrap(), groups, ..Snapshot::default() }
}

fn assess(name: &str, snapshot: &Snapshot) -> Assessment {
    operator::assess(snapshot, Lookup::new(OperatorQuery::named(name)).find(snapshot))
}

#[test]
fn a_csv_from_an_earlier_build_is_not_the_one_that_the_plan_brings() {
    let with_plan = |fingerprint| {
        let annotations = json!({labels::PACKAGE: "demo", labels::FINGERPRINT: fingerprint});
        let plan =
            json!({"metadata": {"annotations": annotations}, "status": {"phase": "Complete"}});
        assess("demo", &Snapshot { plans: one(plan), ..snapshot(&[csv("v1", "", "Succeeded")]) })
    };
    assert!(with_plan("old").report.running);
    assert!(!with_plan("new").report.running);
}

#[test]
fn a_csv_that_is_being_deleted_does_not_run() {
    let mut going = csv("v1", "", "Succeeded");
    going["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    assert!(!assess("v1", &snapshot(&[going])).report.running);
}

#[test]
fn a_chain_of_csvs_without_a_package_is_followed_after_its_start_is_gone() {
    let bare = |name, replaces, phase| {
        let mut csv = csv(name, replaces, phase);
        csv["metadata"]["annotations"].take();
        csv
    };
    let mut lookup = Lookup::new(OperatorQuery::named("v1"));
    let mut look = |csvs: &[Value]| {
        let snapshot = snapshot(csvs);
        let report = operator::assess(&snapshot, lookup.find(&snapshot)).report;
        (report.csv.unwrap(), report.running)
    };
    let upgrading = [bare("v2", "v1", "Succeeded"), bare("v1", "", "Replacing")];
    assert_eq!(look(&upgrading), ("v2".into(), false));
    let upgraded = [bare("v3", "v2", "Succeeded"), bare("other", "", "Failed")];
    assert_eq!(look(&upgraded), ("v3".into(), true));
}

#[test]
fn a_subscription_is_followed_to_its_last_csv_by_conditions_that_hold() {
    let runs = |state, current, status| {
        let conditions = ["BundleUnpacking", "BundleUnpackFailed", "ResolutionFailed"]
            .map(|r#type| json!({"type": r#type, "status": status}));
        let subscriptions = one(subscription(state, current, json!(conditions)));
        let snapshot = Snapshot { subscriptions, ..snapshot(&[csv("v3", "v2", "Succeeded")]) };
        assess("v1", &snapshot).report.running
    };
    assert!(runs("AtLatestKnown", "v3", "False"));
    assert!(!runs("AtLatestKnown", "v3", "True"));
    assert!(!runs("UpgradePending", "v4", "False"));
}

#[test]
fn a_plan_that_awaits_approval_is_a_failure_only_if_nothing_runs() {
    let with_csvs = |csvs: &[Value]| {
        let subscriptions = one(subscription("UpgradePending", "v2", json!([])));
        let plans =
            one(json!({"metadata": {"name": "plan"}, "status": {"phase": "RequiresApproval"}}));
        assess("demo", &Snapshot { subscriptions, plans, ..snapshot(csvs) })
    };
    assert_eq!(with_csvs(&[]).report.cause.unwrap(), "the plan waits for approval");
    let upgrade = with_csvs(&[csv("v1", "", "Succeeded")]);
    assert!(upgrade.report.running && upgrade.report.warnings[0].contains("approval"));
}

#[test]
fn with_no_cause_the_last_states_are_given() {
    let waiting = assess("demo", &snapshot(&[csv("v1", "", "InstallReady")]));
    assert_eq!(waiting.time_until_final(), None);
    let message = waiting.report.failure().unwrap().message;
    assert!(message.ends_with("last states seen:\n  clusterserviceversion/v1 is InstallReady"));
}

#[test]
fn an_older_csv_on_its_way_out_is_waited_for() {
    let retiring =
        assess("demo", &snapshot(&[csv("v1", "", "Replacing"), csv("v2", "v1", "Succeeded")]));
    assert_eq!((retiring.report.running, retiring.time_until_final()), (false, None));
}

/// An operator whose one container has been up for `seconds`.
fn running(seconds: u64, restarts: u32) -> Snapshot {
    let mut csv = csv("v1", "", "Succeeded");
    csv["spec"]["install"] = json!({"spec": {"deployments": [{"name": "d"}]}});
    let deployment = json!({
        "metadata": {"name": "d", "labels": {"olm.owner": "v1"}},
        "spec": {"replicas": 1},
        "status": {"conditions": [{"type": "Available", "status": "True"}]},
    });
    let start = humantime::format_rfc3339_seconds(SystemTime::now() - Duration::from_secs(seconds));
    let state = json!({"running": {"startedAt": start.to_string()}});
    let pod = json!({
        "metadata": {"labels": {"pod-template-hash": "h"}, "ownerReferences": [{"name": "d-h"}]},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"restartCount": restarts, "state": state}],
        },
    });
    Snapshot { deployments: one(deployment), pods: one(pod), ..snapshot(&[csv]) }
}

#[test]
fn a_young_container_has_to_stay_up_and_one_that_restarted_for_longer() {
    let after = |seconds, snapshot: Snapshot| {
        let (mut tracker, now) = (Tracker::new(OperatorQuery::named("demo")), Instant::now());
        tracker.update(&snapshot, now, &mut BTreeSet::new());
        tracker.update(&snapshot, now + Duration::from_secs(seconds), &mut BTreeSet::new());
        (tracker.is_done, tracker.finish().report.running)
    };
    assert_eq!(after(0, running(3600, 9)), (true, true));
    assert_eq!(after(0, running(0, 0)), (false, true));
    assert_eq!(after(5, running(0, 0)), (true, true));
    assert_eq!(after(5, running(0, 1)), (false, false));
    assert_eq!(after(45, running(0, 1)), (true, true));
}

#[test]
fn unmet_requirements_end_the_wait_only_where_olm_cannot_be_behind() {
    let is_final = |past: &str| {
        let mut csv = csv("v1", "", "Pending");
        csv["status"]["reason"] = "RequirementsNotMet".into();
        csv["status"]["requirementStatus"] =
            json!([{"kind": "K", "name": "n", "status": "NotPresent"}]);
        csv["status"]["conditions"] = json!([{"phase": past}]);
        let assessment = assess("demo", &snapshot(&[csv]));
        assert_eq!(assessment.report.cause.as_deref(), Some("K n: NotPresent"));
        assessment.time_until_final().is_some()
    };
    assert!(!is_final("Pending"));
    assert!(is_final("InstallReady"));
}

#[test]
fn no_line_is_shown_twice_and_none_contradicts_itself() {
    let (mut tracker, mut shown) = (Tracker::new(OperatorQuery::named("demo")), BTreeSet::new());
    let mut behind = running(0, 0);
    behind.deployments[0].status = Default::default();
    let mut look = |snapshot| tracker.update(snapshot, Instant::now(), &mut shown);
    let (first, ready) = (look(&behind), running(0, 0));
    assert_eq!(first[1], "waiting: deployment/d is becoming available: 1 of 1 ready");
    assert_eq!(look(&ready), ["deployment/d is available"]);
    assert_eq!([look(&behind), look(&ready)].concat(), [""; 0]);
}

#[test]
fn a_refusal_that_cannot_pass_ends_the_wait_and_a_quota_does_not() {
    for (message, is_final) in
        [("a is forbidden: User cannot", true), ("a is forbidden: exceeded quota", false)]
    {
        let status = json!({"phase": "Installing", "message": message, "plan": [{}]});
        let plan =
            json!({"metadata": {"annotations": {labels::PACKAGE: "demo"}}, "status": status});
        let of_a_step = Snapshot { plans: one(plan), ..snapshot(&[]) };
        let mut of_a_pod = running(0, 0);
        let conditions = json!([{"type": "ReplicaFailure", "status": "True", "message": message}]);
        of_a_pod.deployments[0].status =
            serde_json::from_value(json!({"conditions": conditions})).unwrap();
        for snapshot in [of_a_step, of_a_pod] {
            assert_eq!(
                assess("demo", &snapshot).time_until_final().is_some(),
                is_final,
                "{message}"
            );
        }
    }
}

#[test]
fn the_previous_version_runs_while_a_pod_of_its_own_is_ready() {
    for (version, runs) in [("v1", true), ("v2", false)] {
        let mut snapshot = running(0, 0);
        snapshot.csvs[0].status.phase = "Replacing".into();
        snapshot.csvs.extend(one(csv("v2", "v1", "Installing")));
        let env = json!([{"name": "OPERATOR_CONDITION_NAME", "value": version}]);
        snapshot.pods[0].spec =
            serde_json::from_value(json!({"containers": [{"env": env}]})).unwrap();
        let previous = assess("demo", &snapshot).report.previous.unwrap();
        assert_eq!((previous.csv.as_str(), previous.running), ("v1", runs));
    }
}

#[test]
fn a_rival_upgrade_and_a_vanished_one_are_causes() {
    let raced = [csv("v1", "", "Replacing"), csv("v2", "v1", "Pending"), csv("v3", "v1", "Failed")];
    let report = assess("demo", &snapshot(&raced)).report;
    assert_eq!(
        report.cause.unwrap(),
        "v3 was installed beside it, and only one of the two can run"
    );

    let stranded = assess("demo", &snapshot(&raced[..1]));
    assert_eq!(stranded.time_until_final(), Some(Duration::from_secs(10)));
    assert!(stranded.report.cause.unwrap().starts_with("its successor is gone"));
    assert!(stranded.report.previous.is_none());
}
