//! Reads Kubernetes' side of an operator: its Deployments and their pods. No I/O.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::assessment::{Assessment, Crash, patience};
use super::report;
use super::scene::Scene;
use crate::json::Fields;
use crate::launch::pod::{Event, Pod, Trouble};
use crate::operator::{Problem, csv};
use crate::text::count;

/// A container without a readiness probe is ready at once, even one that is about to crash.
const PROBATION: Duration = Duration::from_secs(5);
/// For a pod that has already restarted or failed a liveness probe. By default, such a probe takes
/// half a minute to kill.
const LONG_PROBATION: Duration = Duration::from_secs(45);
/// How far a busy kubelet's word on a container may be behind.
const STATUS_LAG: Duration = Duration::from_secs(10);
/// Sound operators crash once or twice while what they need comes up.
const HOPELESS_RESTARTS: u64 = 3;

pub fn assess(it: &mut Assessment, scene: &Scene, csv: &Value) {
    for wanted in csv.items(csv::DEPLOYMENTS) {
        let name = wanted.text("/name");
        let is_it = |found: &&Value| found.name() == name && found.label("olm.owner") == csv.name();
        let Some(deployment) = scene.deployments.iter().find(is_it) else {
            if csv::has_succeeded(csv) {
                it.unhealthy("Deployment", name, "missing", "");
            }
            continue;
        };
        let pods = pods_of(deployment, &scene.pods);
        let summary = summary(deployment, &pods);
        match shortfall(deployment, &summary, &pods) {
            None => it.healthy("Deployment", deployment, "available"),
            Some((state, message)) => {
                it.unhealthy("Deployment", name, state, &message);
                blame(it, deployment, &pods, &scene.events);
            }
        }
        it.report.deployments.push(summary);
        for pod in pods.into_iter().filter(|pod| is_ready(pod)) {
            put_on_probation(it, pod, &scene.events);
        }
    }
}

/// The pods of the Deployment's present template, oldest first. OLM puts the CSV's annotations on
/// the template, so they tell one version's pods from another's.
fn pods_of<'a>(deployment: &Value, pods: &'a [Value]) -> Vec<&'a Value> {
    let annotations = deployment.pointer("/spec/template/metadata/annotations");
    let annotations = annotations.and_then(Value::as_object);
    let is_current = |pod: &&Value| {
        is_pod_of(pod, deployment.name())
            && !pod.is_terminating()
            && annotations.into_iter().flatten().all(|(key, it)| pod.annotation(key) == it.text(""))
    };
    let mut pods: Vec<_> = pods.iter().filter(is_current).collect();
    pods.sort_by_key(|pod| pod.text("/metadata/creationTimestamp"));
    pods
}

pub fn is_pod_of(pod: &Value, deployment: &str) -> bool {
    let replica_set = format!("{deployment}-{}", pod.label("pod-template-hash"));
    pod.owners().iter().any(|owner| owner.text("/name") == replica_set)
}

fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready", "True").is_some()
}

fn summary(deployment: &Value, pods: &[&Value]) -> report::Deployment {
    let containers = deployment.items("/spec/template/spec/containers");
    let place = |pod: &&Value| report::Pod {
        name: pod.name().into(),
        node: pod.text("/spec/nodeName").into(),
    };
    report::Deployment {
        name: deployment.name().into(),
        replicas: deployment.number("/spec/replicas"),
        ready_replicas: pods.iter().filter(|pod| is_ready(pod)).count() as u64,
        images: containers.iter().map(|container| container.text("/image").into()).collect(),
        pods: pods.iter().filter(|pod| pod.phase() != "Failed").map(place).collect(),
    }
}

/// `Available` alone would not do: in a rollout, the old version's pods keep it true.
fn shortfall(
    deployment: &Value,
    summary: &report::Deployment,
    pods: &[&Value],
) -> Option<(&'static str, String)> {
    let report::Deployment { replicas, ready_replicas, .. } = *summary;
    let status = |field| deployment.number(&format!("/status/{field}"));
    let is_rolled_out = status("observedGeneration") >= deployment.number("/metadata/generation")
        && status("updatedReplicas") >= status("replicas");
    // Some operators keep a standby unready until it is elected, and allow for it in their strategy.
    let has_pod = replicas == 0 || pods.iter().any(|pod| is_ready(pod));
    let state = match deployment.condition("Available", "True") {
        Some(_) if is_rolled_out && has_pod => return None,
        Some(_) if !is_rolled_out => "rolling out",
        _ => "unavailable",
    };
    Some((state, format!("{ready_replicas} of {replicas} ready")))
}

fn blame(it: &mut Assessment, deployment: &Value, pods: &[&Value], events: &[Value]) {
    if it.report.cause.is_some() {
        return;
    }
    if let Some(failure) = deployment.condition("ReplicaFailure", "True") {
        let message = failure.text("/message");
        // A quota frees up and an account appears, but a policy stays.
        let is_final = message.contains("violates PodSecurity") || message.contains("is invalid");
        let help = "change the pod in the CSV, or the namespace's rule that refuses it";
        let problem = Problem::new(format!("its pod is rejected: {message}"), help);
        return it.blame(problem, patience::SHORT.filter(|_| is_final));
    }
    let events: Vec<Event> = events.iter().filter_map(|it| Event::deserialize(it).ok()).collect();
    let trouble_of = |pod: &Value| Pod::deserialize(pod).ok()?.trouble(&events);
    let waiting = pods.iter().filter(|pod| !is_ready(pod)).map(|pod| (*pod, trouble_of(pod)));
    let Some((pod, trouble)) = waiting.max_by_key(|(_, trouble)| trouble.is_some()) else { return };

    let containers = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let containers = || containers.iter().flat_map(|path| pod.items(path));
    let restarts = containers().map(|it| it.number("/restartCount")).max().unwrap_or_default();
    let state = if pod.phase() == "Running" { "not ready" } else { pod.phase() };
    // A container's own state swings between the failure and the back-off, and the event stays.
    let back_offs =
        [("Back-off restarting", "CrashLoopBackOff"), ("Back-off pulling", "ImagePullBackOff")];
    let back_off = back_offs.into_iter().find(|(words, _)| {
        let says_so = |event: &Event| event.message.starts_with(words);
        Event::latest(&events, pod.text("/metadata/uid"), says_so).is_some()
    });
    let mut notes = Vec::from_iter(back_off.map(|(_, name)| name.to_owned()));
    notes.extend((restarts > 0).then(|| count(restarts as usize, "restart")));
    it.unhealthy("Pod", pod.name(), state, &notes.join(", "));

    let Some(trouble) = trouble else { return };
    let is_overdue = deployment.condition("Progressing", "False").is_some();
    let is_final = trouble.is_final() || restarts >= HOPELESS_RESTARTS || is_overdue;
    it.blame(
        Problem::new(trouble.to_string(), help(&trouble, pod)),
        patience::SHORT.filter(|_| is_final),
    );
    if let Trouble::Exited { container, .. } | Trouble::OutOfMemory { container, .. } = trouble {
        it.crash = Some(Crash { pod: pod.name().into(), container });
    }
}

fn help(trouble: &Trouble, pod: &Value) -> String {
    let pod = format!("{} -n {}", pod.name(), pod.namespace());
    match trouble {
        Trouble::ImagePull { .. } => {
            "push the image or correct its name; for a private one, install with --pull-secret"
                .into()
        }
        Trouble::Unschedulable { .. } => {
            "add a node that fits, or change the requests and selectors in the CSV".into()
        }
        Trouble::OutOfMemory { .. } => "raise the container's memory limit in the CSV".into(),
        Trouble::Exited { container, .. } => {
            format!("read the whole log with: kubectl logs {pod} -c {container}")
        }
        _ => format!("see more with: kubectl describe pod {pod}"),
    }
}

fn put_on_probation(it: &mut Assessment, pod: &Value, events: &[Value]) {
    let failed_probe = events.iter().find(|event| {
        event.text("/involvedObject/uid") == pod.text("/metadata/uid")
            && event.text("/message").starts_with("Liveness probe")
    });
    for container in pod.items("/status/containerStatuses") {
        let doubt = match (failed_probe, container.number("/restartCount") as usize) {
            (Some(event), _) => Some(event.text("/message").to_owned()),
            (None, 0) => None,
            (None, restarts) => Some(count(restarts, "restart")),
        };
        let probation = if doubt.is_some() { LONG_PROBATION } else { PROBATION };
        let start = container.text("/state/running/startedAt");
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
