//! Assesses Kubernetes' side of an operator: its Deployments and their pods. No I/O.

use std::time::{Duration, SystemTime};

use k8s_openapi::api::apps::v1::{Deployment, DeploymentCondition};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::advice::Manager;
use super::assessment::{Assessment, is_permanently_forbidden};
use super::cause::{Cause, CrashedContainer, Depth, Timeout};
use super::report::{DeploymentSummary, PodSummary};
use super::rollout::{current_pods, deployment_of};
use super::snapshot::Snapshot;
use crate::cluster::reason_of_refusal;
use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::reason::Reason;
use crate::text::count;
use crate::toolbox::cluster::{Diagnosis, DiagnosisKind, container_statuses, latest_event};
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

pub fn assess(assessment: &mut Assessment, snapshot: &Snapshot, csv: &Csv, manager: Manager<'_>) {
    for description in &csv.strategy().deployments {
        let name = &description.name;
        if let Some(deployment) = deployment_of(snapshot, csv, name) {
            assess_deployment(assessment, snapshot, deployment, csv, manager);
        } else if csv.has_succeeded() {
            assessment.add_unhealthy("Deployment", name, "missing", "");
        }
    }
}

fn assess_deployment(
    assessment: &mut Assessment,
    snapshot: &Snapshot,
    deployment: &Deployment,
    csv: &Csv,
    manager: Manager<'_>,
) {
    let current = current_pods(snapshot, deployment);
    let summary = summarize(deployment, &current);
    if let Some(state) = unhealthy_state(deployment, &summary) {
        let message = format!("{} of {} ready", summary.ready_replicas, summary.replicas);
        assessment.add_unhealthy("Deployment", deployment.name(), state, &message);
        diagnose_deployment(assessment, deployment, &current, &snapshot.events, csv, manager);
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
    csv: &Csv,
    manager: Manager<'_>,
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
            format!(
                "change the rule that refuses it, or {}",
                manager.change_csv("change the pod", csv)
            ),
        )
        .reason(reason);
        let timeout = if is_permanent { Timeout::Short } else { Timeout::Never };
        assessment.add_cause(Depth::Workload, problem, timeout);
    }

    // Report the newest unready pod, and prefer one that has a diagnosis, above all a final one.
    let unready = current.iter().filter(|pod| !pods::is_ready(pod));
    let diagnosed = unready.map(|pod| (*pod, Diagnosis::of(pod, events)));
    let worst = diagnosed.max_by_key(|(_, diagnosis)| diagnosis.as_ref().map(Diagnosis::is_final));
    let Some((pod, diagnosis)) = worst else { return };
    let statuses = container_statuses(pod);
    let restarts = statuses.iter().map(|status| status.restart_count).max().unwrap_or(0);
    record_unready_pod(assessment, pod, restarts, events);

    let Some(diagnosis) = diagnosis else { return };
    let is_overdue = condition(deployment, "Progressing", "False").is_some();
    let is_permanent = diagnosis.is_final() || restarts >= MAX_RESTARTS || is_overdue;
    let problem = Problem::new(diagnosis.to_string(), help_for(&diagnosis, pod, csv, manager))
        .reason(reason_for(&diagnosis));
    let timeout = if is_permanent { Timeout::Short } else { Timeout::Never };
    let mut cause = Cause::new(Depth::Workload, problem, timeout);
    if matches!(diagnosis.kind, DiagnosisKind::Exited(_) | DiagnosisKind::OutOfMemory) {
        let container = diagnosis.container;
        cause.crashed = Some(CrashedContainer { pod: pod.name().into(), container });
    }
    assessment.add(cause);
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

fn help_for(diagnosis: &Diagnosis, pod: &Pod, csv: &Csv, manager: Manager<'_>) -> String {
    match diagnosis.kind {
        DiagnosisKind::ImagePull(_) => manager.provide_image(pod, csv),
        DiagnosisKind::Unschedulable => {
            let change = "set resources, nodeSelector or tolerations";
            format!("add a node that fits, or {}", manager.configure(change, csv))
        }
        DiagnosisKind::OutOfMemory => manager.configure("raise the memory limit", csv),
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
