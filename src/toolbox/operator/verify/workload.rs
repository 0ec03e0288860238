//! Assesses Kubernetes' side of an operator: its Deployments and their pods. No I/O.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::apps::v1::{Deployment, DeploymentCondition};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::assessment::{Assessment, CrashedContainer, Timeout, is_permanently_forbidden};
use super::report::{DeploymentSummary, PodSummary};
use super::snapshot::Snapshot;
use crate::cluster::reason_of_refusal;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::text::count;
use crate::toolbox::cluster::{Diagnosis, DiagnosisKind, container_statuses, latest_event};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::labels;
use crate::toolbox::operator::pods;
use crate::toolbox::operator::problem::{Problem, describe_hint};

/// A container without a readiness probe is ready at once, even if it is about to crash.
const MIN_UPTIME: Duration = Duration::from_secs(5);
/// For a pod that has restarted or has failed a liveness probe. By default, such a probe takes half
/// a minute to kill the container.
const MIN_UPTIME_IF_UNSTABLE: Duration = Duration::from_secs(45);
/// A busy kubelet may report a container's status this late.
const STATUS_LAG: Duration = Duration::from_secs(10);
/// Healthy operators crash once or twice while their dependencies start. We give up at this count.
const MAX_RESTARTS: i32 = 3;

pub fn assess(assessment: &mut Assessment, snapshot: &Snapshot, csv: &Csv) {
    for description in &csv.strategy().deployments {
        let name = &description.name;
        let found = snapshot.deployments.iter().find(|deployment| {
            deployment.name() == name && deployment.label(labels::OWNER) == csv.name()
        });
        if let Some(deployment) = found {
            assess_deployment(assessment, snapshot, deployment);
        } else if csv.has_succeeded() {
            assessment.add_unhealthy("Deployment", name, "missing", "");
        }
    }
}

fn assess_deployment(assessment: &mut Assessment, snapshot: &Snapshot, deployment: &Deployment) {
    let current = current_pods(deployment, &snapshot.pods);
    let summary = summarize(deployment, &current);
    if let Some(state) = unhealthy_state(deployment, &summary) {
        let message = format!("{} of {} ready", summary.ready_replicas, summary.replicas);
        assessment.add_unhealthy("Deployment", deployment.name(), state, &message);
        if !assessment.has_cause() {
            diagnose_deployment(assessment, deployment, &current, &snapshot.events);
        }
    } else {
        assessment.add_healthy("Deployment", deployment.name(), "available");
    }
    assessment.report.deployments.push(summary);

    for pod in current {
        if pods::is_ready(pod) {
            require_uptime(assessment, pod, &snapshot.events);
        }
    }
}

/// Whether each of the CSV's Deployments has a ready pod of that version.
pub fn has_ready_pods(snapshot: &Snapshot, csv: &Csv) -> bool {
    csv.strategy().deployments.iter().all(|deployment| {
        snapshot.pods.iter().any(|pod| {
            pods::belongs_to_deployment(pod, &deployment.name)
                && pods::env_value(pod, "OPERATOR_CONDITION_NAME") == Some(csv.name())
                && pods::is_ready(pod)
                && !pod.is_terminating()
        })
    })
}

/// The pods of the Deployment's current template, oldest first. OLM copies the CSV's annotations to
/// the template, so they distinguish one version's pods from another's.
fn current_pods<'a>(deployment: &Deployment, all: &'a [Pod]) -> Vec<&'a Pod> {
    let template = deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
    let annotations =
        template.and_then(|metadata| metadata.annotations.clone()).unwrap_or_default();
    let mut current = Vec::new();
    for pod in all {
        if pods::belongs_to_deployment(pod, deployment.name())
            && !pod.is_terminating()
            && annotations.iter().all(|(key, value)| pod.annotation(key) == value)
        {
            current.push(pod);
        }
    }
    current.sort_by_key(|pod| &pod.metadata.creation_timestamp);
    current
}

fn summarize(deployment: &Deployment, current: &[&Pod]) -> DeploymentSummary {
    let mut summary =
        DeploymentSummary { name: deployment.name().into(), ..DeploymentSummary::default() };
    if let Some(spec) = &deployment.spec {
        summary.replicas = spec.replicas.unwrap_or_default();
        if let Some(pod_spec) = &spec.template.spec {
            for container in &pod_spec.containers {
                summary.images.push(container.image.clone().unwrap_or_default());
            }
        }
    }
    for pod in current {
        if pods::is_ready(pod) {
            summary.ready_replicas += 1;
        }
        if pods::phase(pod) != "Failed" {
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
            summary
                .pods
                .push(PodSummary { name: pod.name().into(), node: node.unwrap_or_default() });
        }
    }
    summary
}

/// The condition `Available` is not enough: in a rollout, the old version's pods keep it true.
fn unhealthy_state(deployment: &Deployment, summary: &DeploymentSummary) -> Option<&'static str> {
    if condition(deployment, "Available", "True").is_some() {
        if !is_rolled_out(deployment) {
            return Some("rolling out");
        }
        // Some operators keep a standby unready until it is elected, and their strategy allows
        // that.
        if summary.replicas == 0 || summary.ready_replicas > 0 {
            return None;
        }
    }
    // The Deployment's status is a moment behind its pods.
    if summary.ready_replicas >= summary.replicas {
        Some("becoming available")
    } else {
        Some("unavailable")
    }
}

fn is_rolled_out(deployment: &Deployment) -> bool {
    let Some(status) = &deployment.status else { return false };
    status.observed_generation.unwrap_or(0) >= deployment.metadata.generation.unwrap_or(0)
        && status.updated_replicas.unwrap_or(0) >= status.replicas.unwrap_or(0)
}

fn condition<'a>(
    deployment: &'a Deployment,
    type_: &str,
    status: &str,
) -> Option<&'a DeploymentCondition> {
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == type_ && condition.status == status)
}

fn diagnose_deployment(
    assessment: &mut Assessment,
    deployment: &Deployment,
    current: &[&Pod],
    events: &[Event],
) {
    if let Some(failure) = condition(deployment, "ReplicaFailure", "True") {
        let message = failure.message.as_deref().unwrap_or_default();
        let is_permanent = is_permanently_forbidden(message) || message.contains("is invalid");
        let reason = if let Some(reason) = reason_of_refusal(message) {
            reason
        } else if is_permanently_forbidden(message) {
            Reason::AdmissionDenied
        } else {
            Reason::OperatorNotRunning
        };
        let problem = Problem::new(
            format!("its pod is rejected: {message}"),
            "change the pod in the CSV, or the namespace's rule that refuses it",
        )
        .reason(reason);
        assessment.set_cause(problem, if is_permanent { Timeout::Short } else { Timeout::Never });
        return;
    }

    // Report the newest unready pod, and prefer one that has a diagnosis.
    let unready = current.iter().filter(|pod| !pods::is_ready(pod));
    let diagnosed = unready.map(|pod| (*pod, Diagnosis::of(pod, events)));
    let Some((pod, diagnosis)) = diagnosed.max_by_key(|(_, diagnosis)| diagnosis.is_some()) else {
        return;
    };
    let statuses = container_statuses(pod);
    let restarts = statuses.iter().map(|status| status.restart_count).max().unwrap_or(0);
    record_unready_pod(assessment, pod, restarts, events);

    let Some(diagnosis) = diagnosis else { return };
    let is_overdue = condition(deployment, "Progressing", "False").is_some();
    let is_permanent = diagnosis.is_final() || restarts >= MAX_RESTARTS || is_overdue;
    let problem = Problem::new(diagnosis.to_string(), help_for(&diagnosis, pod))
        .reason(reason_for(&diagnosis));
    assessment.set_cause(problem, if is_permanent { Timeout::Short } else { Timeout::Never });
    if matches!(diagnosis.kind, DiagnosisKind::Exited(_) | DiagnosisKind::OutOfMemory) {
        let container = diagnosis.container;
        assessment.crashed = Some(CrashedContainer { pod: pod.name().into(), container });
    }
}

fn record_unready_pod(assessment: &mut Assessment, pod: &Pod, restarts: i32, events: &[Event]) {
    let mut notes = Vec::new();
    // A container's own state alternates between the failure and the back-off, but the event stays.
    if latest_message(events, pod, "Back-off restarting").is_some() {
        notes.push("CrashLoopBackOff".to_owned());
    } else if latest_message(events, pod, "Back-off pulling").is_some() {
        notes.push("ImagePullBackOff".to_owned());
    }
    if restarts > 0 {
        notes.push(count(restarts as usize, "restart"));
    }
    let state = match pods::phase(pod) {
        "Running" => "not ready",
        phase => phase,
    };
    assessment.add_unhealthy("Pod", pod.name(), state, &notes.join(", "));
}

/// The newest message of the pod's events that starts with `prefix`.
fn latest_message<'a>(events: &'a [Event], pod: &Pod, prefix: &str) -> Option<&'a str> {
    let uid = pod.metadata.uid.as_deref().unwrap_or_default();
    let has_prefix =
        |event: &Event| event.message.as_ref().is_some_and(|message| message.starts_with(prefix));
    latest_event(events, uid, has_prefix)?.message.as_deref()
}

fn reason_for(diagnosis: &Diagnosis) -> Reason {
    match diagnosis.kind {
        DiagnosisKind::ImagePull(_) => Reason::OperatorImageUnavailable,
        DiagnosisKind::Unschedulable => Reason::OperatorUnschedulable,
        DiagnosisKind::OutOfMemory | DiagnosisKind::Exited(_) => Reason::OperatorCrashed,
        _ => Reason::OperatorNotRunning,
    }
}

fn help_for(diagnosis: &Diagnosis, pod: &Pod) -> String {
    match diagnosis.kind {
        DiagnosisKind::ImagePull(_) => {
            "push the image or correct its name; for a private one, install with --pull-secret"
                .into()
        }
        DiagnosisKind::Unschedulable => {
            "add a node that fits, or change the requests and selectors in the CSV".into()
        }
        DiagnosisKind::OutOfMemory => "raise the container's memory limit in the CSV".into(),
        DiagnosisKind::Exited(_) => pods::logs_hint(pod, &diagnosis.container),
        _ => describe_hint(pod),
    }
}

/// Records how much longer the containers of a ready pod must keep running.
fn require_uptime(assessment: &mut Assessment, pod: &Pod, events: &[Event]) {
    let Some(status) = &pod.status else { return };
    let failed_probe = latest_message(events, pod, "Liveness probe");
    for container in status.container_statuses.iter().flatten() {
        let instability = match failed_probe {
            Some(message) => Some(message.to_owned()),
            None if container.restart_count > 0 => {
                Some(count(container.restart_count as usize, "restart"))
            }
            None => None,
        };
        let min_uptime = if instability.is_some() { MIN_UPTIME_IF_UNSTABLE } else { MIN_UPTIME };
        let started_at = started_at(container);
        let uptime = started_at.and_then(|time| SystemTime::from(time.0).elapsed().ok());
        let certain_uptime = uptime.unwrap_or_default().saturating_sub(STATUS_LAG);
        let remaining = min_uptime.saturating_sub(certain_uptime);

        assessment.required_uptime = assessment.required_uptime.max(remaining);
        if started_at > assessment.last_start.as_ref() {
            assessment.last_start = started_at.cloned();
        }
        if let Some(reason) = instability
            && !remaining.is_zero()
        {
            assessment.instability = Some(Problem::new(
                format!("pod/{} has not stayed up for long: {reason}", pod.name()),
                "verify it again, with a longer --timeout",
            ));
        }
    }
}

fn started_at(container: &ContainerStatus) -> Option<&Time> {
    container.state.as_ref()?.running.as_ref()?.started_at.as_ref()
}
