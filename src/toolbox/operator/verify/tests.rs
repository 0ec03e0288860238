//! The moments that are too brief, or too rare, to be produced on a cluster.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::assessment::Assessment;
use super::lookup::{Lookup, OperatorQuery};
use super::operator;
use super::snapshot::{JobPods, Snapshot};
use super::tracker::Tracker;
use crate::olm::{InstallPlan, Property};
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

const SHORT: Option<Duration> = Some(Duration::from_secs(10));
const LONG: Option<Duration> = Some(Duration::from_secs(30));

/// The cause, and how long it must last to end the wait.
fn outcome(assessment: &Assessment) -> (&str, Option<Duration>) {
    (assessment.report.cause.as_deref().unwrap_or_default(), assessment.time_until_final())
}

fn missing_image() -> Value {
    let state = json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}});
    json!({"containerStatuses": [{"image": "i", "state": state}]})
}

fn unschedulable() -> Value {
    json!({"conditions": [{"type": "PodScheduled", "status": "False"}]})
}

/// An operator whose CSV is in `phase`, and whose one pod has this status.
fn with_pod(phase: &str, status: Value) -> Snapshot {
    let mut snapshot = running(0, 0);
    snapshot.csvs[0].status.phase = phase.into();
    snapshot.pods[0].status = serde_json::from_value(status).unwrap();
    snapshot
}

fn our_plan(fingerprint: &str, status: Value) -> Vec<InstallPlan> {
    let annotations = json!({labels::PACKAGE: "demo", labels::FINGERPRINT: fingerprint});
    let spec = json!({"clusterServiceVersionNames": ["v1"]});
    one(json!({"metadata": {"annotations": annotations}, "spec": spec, "status": status}))
}

#[test]
fn no_state_of_a_subscription_hides_or_outranks_what_is_below_it() {
    let types =
        ["BundleUnpacking", "BundleUnpackFailed", "ResolutionFailed", "CatalogSourcesUnhealthy"];
    for (pod, expected) in [
        (missing_image(), ("ErrImagePull: cannot pull i: not found", SHORT)),
        (unschedulable(), ("Unschedulable", None)),
        (json!({"phase": "Pending"}), ("", None)),
    ] {
        for state in ["AtLatestKnown", "UpgradePending", "UpgradeAvailable", "UpgradeFailed"] {
            // Each bit says whether one of the conditions holds.
            for bits in 0..1 << types.len() {
                let mut conditions = Vec::new();
                for (index, r#type) in types.iter().enumerate() {
                    let status = if bits >> index & 1 == 1 { "True" } else { "False" };
                    let reason = "ConstraintsNotSatisfiable";
                    conditions.push(json!({"type": r#type, "status": status, "reason": reason}));
                }
                let subscriptions = one(subscription(state, "v1", json!(conditions)));
                let snapshot = Snapshot { subscriptions, ..with_pod("Installing", pod.clone()) };
                let assessment = assess("demo", &snapshot);
                assert_eq!(outcome(&assessment), expected, "{state} {conditions:?}");
                assert_eq!(assessment.report.states[0].kind, "Subscription");
                assert!(!assessment.report.short_cause().contains("subscription/"));
            }
        }
    }
}

#[test]
fn a_pod_decides_unless_olm_has_yet_to_act_or_has_failed_before_it() {
    let complete = json!({"phase": "Complete"});
    let busy = json!({"phase": "Installing", "plan": [{"status": "Created"}]});
    let quota = json!({"phase": "Installing", "message": "quota", "plan": [{"status": "Created"}]});
    let failed = json!({"phase": "Failed", "message": "no"});
    let pull = "ErrImagePull: cannot pull i: not found";
    for (plan, phase, pod, expected) in [
        (&complete, "Installing", missing_image(), (pull, SHORT)),
        (&complete, "Succeeded", missing_image(), (pull, SHORT)),
        (&complete, "Failed", missing_image(), (pull, SHORT)),
        (&complete, "Failed", unschedulable(), ("Unschedulable", None)),
        (&complete, "Failed", json!({}), ("OLM gave up: ", SHORT)),
        (&complete, "Pending", missing_image(), (pull, None)),
        (&complete, "InstallReady", missing_image(), (pull, None)),
        (&busy, "Installing", missing_image(), (pull, None)),
        (&quota, "Installing", missing_image(), ("quota", None)),
        (&failed, "Installing", missing_image(), ("no", Some(Duration::from_secs(2)))),
    ] {
        let snapshot = Snapshot { plans: our_plan("old", plan.clone()), ..with_pod(phase, pod) };
        assert_eq!(outcome(&assess("demo", &snapshot)), expected, "{plan} {phase}");
    }
}

#[test]
fn an_upgrade_that_waits_for_a_failing_version_is_explained_by_that_versions_pod() {
    let mut snapshot = with_pod("Installing", missing_image());
    snapshot.csvs.extend(one(csv("v2", "v1", "Pending")));
    let expected = ("ErrImagePull: cannot pull i: not found", SHORT);
    assert_eq!(outcome(&assess("demo", &snapshot)), expected);
}

#[test]
fn a_subscription_without_a_group_or_without_its_csv_has_a_cause() {
    let subscriptions = one(json!({"spec": {"name": "demo"}}));
    let no_group = assess("demo", &Snapshot { subscriptions, ..Snapshot::default() });
    assert_eq!(outcome(&no_group), ("the namespace has no OperatorGroup", SHORT));

    let subscriptions = one(subscription("UpgradePending", "v1", json!([])));
    let plans = one(json!({"metadata": {"name": "plan"}, "status": {"phase": "Complete"}}));
    let no_csv = assess("demo", &Snapshot { subscriptions, plans, ..snapshot(&[]) });
    assert_eq!(outcome(&no_csv), ("the CSV of installplan/plan is gone", SHORT));
}

#[test]
fn an_operator_runs_if_olm_only_claims_to_unpack_since_it_failed_to_resolve() {
    let conditions = ["BundleUnpacking", "ResolutionFailed"]
        .map(|r#type| json!({"type": r#type, "status": "True"}));
    for (phase, runs) in [("Succeeded", true), ("Pending", false)] {
        let spec = json!({"initContainers": [{"name": "pull", "image": "b:1"}]});
        let pods = one(json!({"spec": spec, "status": {"phase": phase}}));
        let snapshot = Snapshot {
            subscriptions: one(subscription("AtLatestKnown", "v1", json!(conditions))),
            catalog_namespaces: [(String::new(), JobPods { pods, events: Vec::new() })].into(),
            ..running(3600, 0)
        };
        assert_eq!(assess("demo", &snapshot).report.running, runs);
    }
}

#[test]
fn a_crd_is_explained_by_the_condition_that_holds_it_back() {
    let condition = |r#type, reason| json!({"type": r#type, "status": "False", "reason": reason});
    let unmet = ("CustomResourceDefinition c: NotPresent", None);
    for (conditions, expected) in [
        (json!([]), unmet),
        (json!([condition("Established", "Installing")]), unmet),
        (json!([condition("Established", "Bad")]), ("Bad in the CRD c: ", SHORT)),
        (
            json!([condition("Established", "NotAccepted"), condition("NamesAccepted", "Taken")]),
            ("Taken in the CRD c: ", SHORT),
        ),
    ] {
        let mut csv = csv("v1", "", "Pending");
        csv["status"]["reason"] = "RequirementsNotMet".into();
        csv["status"]["requirementStatus"] =
            json!([{"kind": "CustomResourceDefinition", "name": "c", "status": "NotPresent"}]);
        let crd_conditions = [("c".into(), serde_json::from_value(conditions).unwrap())].into();
        let snapshot = Snapshot { crd_conditions, ..snapshot(&[csv]) };
        assert_eq!(outcome(&assess("demo", &snapshot)), expected);
    }
}

#[test]
fn a_crd_that_fails_a_plans_step_is_deeper_than_the_step() {
    let resource = json!({"kind": "CustomResourceDefinition", "name": "c"});
    let conditions = json!([{"type": "NamesAccepted", "status": "False", "reason": "Taken"}]);
    for phase in ["Installing", "Failed"] {
        let status = json!({"phase": phase, "message": "no", "plan": [{"resource": resource}]});
        let snapshot = Snapshot {
            plans: our_plan("new", status),
            crd_conditions: [("c".into(), serde_json::from_value(conditions.clone()).unwrap())]
                .into(),
            ..snapshot(&[])
        };
        assert_eq!(outcome(&assess("demo", &snapshot)), ("Taken in the CRD c: ", SHORT));
    }
}

#[test]
fn a_change_in_place_is_waited_for_by_install_and_reported_by_verify() {
    let interrupted = "a change by `install` was interrupted, or is still under way";
    let failure = ("no", Some(Duration::from_secs(2)));
    let deleted =
        ("the InstallPlan of v1 was deleted before it had finished", Some(Duration::from_secs(10)));
    for label in [labels::CHANGING, labels::ADOPTED] {
        for (plans, for_install, for_verify) in [
            (Vec::new(), deleted, (interrupted, LONG)),
            (our_plan("old", json!({"phase": "Complete"})), ("", None), (interrupted, LONG)),
            (our_plan("new", json!({"phase": "Complete"})), ("", None), (interrupted, LONG)),
            (our_plan("new", json!({"phase": "Failed", "message": "no"})), failure, failure),
        ] {
            // The pod is from before the change, which may be the one that mends it.
            let mut snapshot = Snapshot { plans, ..with_pod("Installing", missing_image()) };
            snapshot.csvs[0].labels_mut().insert(labels::FINGERPRINT.into(), label.into());
            let mut exact = Lookup::new(OperatorQuery::exact("demo", "v1", "new"));
            assert_eq!(outcome(&operator::assess(&snapshot, exact.find(&snapshot))), for_install);
            assert_eq!(outcome(&assess("demo", &snapshot)), for_verify);
        }
    }

    let plans = our_plan("new", json!({"phase": "Complete"}));
    let mut changed = Snapshot { plans, ..running(3600, 0) };
    changed.csvs[0].labels_mut().insert(labels::FINGERPRINT.into(), "new".into());
    assert!(assess("demo", &changed).report.running);
}
