//! Reads Kubernetes' side of an operator: its Deployments and their pods. No I/O.

use std::time::Duration;

use super::assessment::{Assessment, Crash, is_forbidden_for_good, patience};
use super::report;
use super::snapshot::Snapshot;
use crate::cluster::{Trouble, TroubleKind::*};
use crate::k8s::{Deployment, Event, ObjectExt, Pod};
use crate::olm::{Csv, labels};
use crate::text::count;
use crate::toolbox::operator::problem::{Problem, describe_pod};

/// A container without a readiness probe is ready at once, even one that is about to crash.
const PROBATION: Duration = Duration::from_secs(5);
/// For a pod that has already restarted or failed a liveness probe. By default, such a probe takes
/// half a minute to kill.
const LONG_PROBATION: Duration = Duration::from_secs(45);
/// How far a busy kubelet's word on a container may be behind.
const STATUS_LAG: Duration = Duration::from_secs(10);
/// Sound operators crash once or twice while what they need comes up.
const HOPELESS_RESTARTS: i64 = 3;

pub fn assess(it: &mut Assessment, snapshot: &Snapshot, csv: &Csv) {
    for wanted in &csv.strategy().deployments {
        let name = wanted.name.as_str();
        let is_it = |it: &&Deployment| it.name() == name && it.label(labels::OWNER) == csv.name();
        let Some(deployment) = snapshot.deployments.iter().find(is_it) else {
            if csv.has_succeeded() {
                it.unhealthy("Deployment", name, "missing", "");
            }
            continue;
        };
        let pods = pods_of(deployment, &snapshot.pods);
        let summary = summary(deployment, &pods);
        match shortfall(deployment, &summary) {
            None => it.healthy("Deployment", name, "available"),
            Some(state) => {
                let message = format!("{} of {} ready", summary.ready_replicas, summary.replicas);
                it.unhealthy("Deployment", name, state, &message);
                blame(it, deployment, &pods, &snapshot.events);
            }
        }
        it.report.deployments.push(summary);
        for pod in pods.into_iter().filter(|pod| pod.is_ready()) {
            put_on_probation(it, pod, &snapshot.events);
        }
    }
}

/// Whether each of the CSV's Deployments has a ready pod of that version.
pub fn runs(snapshot: &Snapshot, csv: &Csv) -> bool {
    let is_its = |pod: &&Pod| pod.variable("OPERATOR_CONDITION_NAME") == Some(csv.name());
    let pods =
        snapshot.pods.iter().filter(is_its).filter(|it| it.is_ready() && !it.is_terminating());
    csv.strategy()
        .deployments
        .iter()
        .all(|it| pods.clone().any(|pod| pod.belongs_to_deployment(&it.name)))
}

/// The pods of the Deployment's present template, oldest first. OLM puts the CSV's annotations on
/// the template, so they tell one version's pods from another's.
fn pods_of<'a>(deployment: &Deployment, pods: &'a [Pod]) -> Vec<&'a Pod> {
    let annotations = &deployment.spec.template.metadata.annotations;
    let is_current = |pod: &&Pod| {
        pod.belongs_to_deployment(deployment.name())
            && !pod.is_terminating()
            && annotations.iter().all(|(key, value)| pod.annotation(key) == value)
    };
    let mut pods: Vec<_> = pods.iter().filter(is_current).collect();
    pods.sort_by_key(|pod| pod.metadata.creation_timestamp.as_str());
    pods
}

fn summary(deployment: &Deployment, pods: &[&Pod]) -> report::Deployment {
    let containers = &deployment.spec.template.spec.containers;
    let place = |it: &&Pod| report::Pod { name: it.name().into(), node: it.spec.node_name.clone() };
    report::Deployment {
        name: deployment.name().into(),
        replicas: deployment.spec.replicas,
        ready_replicas: pods.iter().filter(|pod| pod.is_ready()).count() as i64,
        images: containers.iter().map(|container| container.image.clone()).collect(),
        pods: pods.iter().filter(|pod| pod.status.phase != "Failed").map(place).collect(),
    }
}

/// `Available` alone would not do: in a rollout, the old version's pods keep it true.
fn shortfall(deployment: &Deployment, summary: &report::Deployment) -> Option<&'static str> {
    let report::Deployment { replicas, ready_replicas, .. } = *summary;
    let status = &deployment.status;
    let is_rolled_out = status.observed_generation >= deployment.metadata.generation
        && status.updated_replicas >= status.replicas;
    // Some operators keep a standby unready until it is elected, and allow for it in their strategy.
    let has_pod = replicas == 0 || ready_replicas > 0;
    match deployment.status.conditions.if_true("Available") {
        Some(_) if is_rolled_out && has_pod => None,
        Some(_) if !is_rolled_out => Some("rolling out"),
        // The Deployment's status is a moment behind its pods.
        _ if ready_replicas >= replicas => Some("becoming available"),
        _ => Some("unavailable"),
    }
}

fn blame(it: &mut Assessment, deployment: &Deployment, pods: &[&Pod], events: &[Event]) {
    if it.report.cause.is_some() {
        return;
    }
    if let Some(failure) = deployment.status.conditions.if_true("ReplicaFailure") {
        let message = failure.message.as_str();
        let is_final = is_forbidden_for_good(message) || message.contains("is invalid");
        let help = "change the pod in the CSV, or the namespace's rule that refuses it";
        let problem = Problem::new(format!("its pod is rejected: {message}"), help);
        return it.blame(problem, patience::SHORT.filter(|_| is_final));
    }
    let waiting = pods.iter().filter(|it| !it.is_ready()).map(|it| (*it, Trouble::of(it, events)));
    let Some((pod, trouble)) = waiting.max_by_key(|(_, trouble)| trouble.is_some()) else { return };

    let restarts = pod.container_statuses().map(|it| it.restart_count).max().unwrap_or_default();
    let state = if pod.status.phase == "Running" { "not ready" } else { pod.status.phase.as_str() };
    // A container's own state swings between the failure and the back-off, and the event stays.
    let back_offs =
        [("Back-off restarting", "CrashLoopBackOff"), ("Back-off pulling", "ImagePullBackOff")];
    let back_off = back_offs.into_iter().find(|(words, _)| {
        let says_so = |event: &Event| event.message.starts_with(words);
        Event::latest(events, pod.metadata.uid.as_str(), says_so).is_some()
    });
    let mut notes = Vec::from_iter(back_off.map(|(_, name)| name.to_owned()));
    notes.extend((restarts > 0).then(|| count(restarts as usize, "restart")));
    it.unhealthy("Pod", pod.name(), state, &notes.join(", "));

    let Some(trouble) = trouble else { return };
    let is_overdue = deployment.status.conditions.if_false("Progressing").is_some();
    let is_final = trouble.is_final() || restarts >= HOPELESS_RESTARTS || is_overdue;
    let problem = Problem::new(trouble.to_string(), help(&trouble, pod));
    it.blame(problem, patience::SHORT.filter(|_| is_final));
    if matches!(trouble.kind, Exited(_) | OutOfMemory) {
        it.crash = Some(Crash { pod: pod.name().into(), container: trouble.container });
    }
}

fn help(trouble: &Trouble, pod: &Pod) -> String {
    let place = format!("{} -n {}", pod.name(), pod.namespace_name());
    let (logs, container) = ("read the whole log with: kubectl logs", &trouble.container);
    String::from(match trouble.kind {
        ImagePull(_) => {
            "push the image or correct its name; for a private one, install with --pull-secret"
        }
        Unschedulable => "add a node that fits, or change the requests and selectors in the CSV",
        OutOfMemory => "raise the container's memory limit in the CSV",
        Exited(_) => return format!("{logs} {place} -c {container}"),
        _ => return describe_pod(pod),
    })
}

fn put_on_probation(it: &mut Assessment, pod: &Pod, events: &[Event]) {
    let is_liveness = |event: &Event| event.message.starts_with("Liveness probe");
    let failed_probe = Event::latest(events, &pod.metadata.uid, is_liveness);
    for container in &pod.status.container_statuses {
        let doubt = match (failed_probe, container.restart_count as usize) {
            (Some(event), _) => Some(event.message.to_owned()),
            (None, 0) => None,
            (None, restarts) => Some(count(restarts, "restart")),
        };
        let probation = if doubt.is_some() { LONG_PROBATION } else { PROBATION };
        let start = container.state.running.as_ref().map_or("", |it| &it.started_at);
        let age = humantime::parse_rfc3339(start).ok().and_then(|start| start.elapsed().ok());
        let left = probation.saturating_sub(age.unwrap_or_default().saturating_sub(STATUS_LAG));
        it.probation = it.probation.max(left);
        it.last_start = it.last_start.as_str().max(start).to_owned();
        if let Some(doubt) = doubt.filter(|_| !left.is_zero()) {
            let what = format!("pod/{} has not stayed up for long: {doubt}", pod.name());
            it.doubt = Some(Problem::new(what, "verify it again, with a longer --timeout"));
        }
    }
}
