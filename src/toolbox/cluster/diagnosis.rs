//! Why a pod is not running, from its status and its events.

use std::fmt::{self, Display};

use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Event, Pod, PodCondition,
    PodStatus,
};

use super::pull_failure::{SIGNATURE_REJECTED, may_pass, pull_cause, reason_of_pull};
use crate::text::printable;

/// The kubelet's reasons for a container that waits for its image.
const PULL_STATES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
    SIGNATURE_REJECTED,
];
/// The reasons of the events about a volume or a network that cannot be set up.
const SETUP_FAILURES: [&str; 3] = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"];

/// Why a pod is not running. It displays as one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub kind: DiagnosisKind,
    /// The container's name, which is empty if the cause is the whole pod's.
    pub container: String,
    /// The kubelet's word for the cause, such as `ErrImagePull`.
    pub reason: String,
    /// For a container that exited, this is its termination message.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiagnosisKind {
    Unschedulable,
    /// The node turned the pod away, or evicted it.
    Stopped,
    /// This image cannot be pulled.
    ImagePull(String),
    /// A volume, the sandbox or a container cannot be set up, as when a Secret is missing.
    CannotStart,
    OutOfMemory,
    Exited(i32),
    ProbeFailing,
}

impl Diagnosis {
    /// Gives `None` for a pod that is healthy or still starting. `events` may be about any objects.
    pub fn of(pod: &Pod, events: &[Event]) -> Option<Self> {
        let status = pod.status.as_ref()?;
        if text(&status.phase) == "Failed" && !text(&status.reason).is_empty() {
            return Some(Self::new(DiagnosisKind::Stopped, &status.reason, &status.message));
        }
        if let Some(condition) = condition(status, "PodScheduled", "False") {
            let reason = Some("Unschedulable".to_owned());
            return Some(Self::new(DiagnosisKind::Unschedulable, &reason, &condition.message));
        }
        let events = PodEvents { all: events, pod_uid: text(&pod.metadata.uid) };
        for container in container_statuses(pod) {
            if let Some(diagnosis) = diagnose_container(container, events) {
                return Some(Self { container: container.name.clone(), ..diagnosis });
            }
        }
        diagnose_setup(status, events)
    }

    fn new(kind: DiagnosisKind, reason: &Option<String>, message: &Option<String>) -> Self {
        Self {
            kind,
            container: String::new(),
            reason: text(reason).to_owned(),
            message: text(message).to_owned(),
        }
    }

    /// Whether the pod stays like this until somebody changes something.
    pub fn is_final(&self) -> bool {
        match &self.kind {
            DiagnosisKind::ImagePull(image) => {
                !may_pass(reason_of_pull(&self.reason, image, &self.message))
            }
            // The kubelet gives the same reason while its cache of Secrets is still filling.
            DiagnosisKind::CannotStart => {
                self.reason == "CreateContainerConfigError" && !self.message.contains("timed out")
            }
            _ => false,
        }
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, container, reason, message } = self;
        let mut line = match kind {
            DiagnosisKind::ImagePull(image) => format!("{reason}: cannot pull {image}"),
            DiagnosisKind::OutOfMemory => {
                format!("OOMKilled: container {container} ran out of memory")
            }
            DiagnosisKind::Exited(code) => format!("container {container} exited with code {code}"),
            DiagnosisKind::ProbeFailing => format!("container {container} fails a probe"),
            DiagnosisKind::Unschedulable | DiagnosisKind::Stopped | DiagnosisKind::CannotStart => {
                reason.clone()
            }
        };
        let detail = match kind {
            DiagnosisKind::ImagePull(image) => pull_cause(image, message),
            DiagnosisKind::OutOfMemory => "",
            _ => message,
        };
        if !detail.trim().is_empty() {
            line += &format!(": {}", detail.trim());
        }
        f.write_str(&printable(&line))
    }
}

/// The statuses of the init containers, and then of the other containers.
pub fn container_statuses(pod: &Pod) -> Vec<&ContainerStatus> {
    let Some(status) = &pod.status else { return Vec::new() };
    let init_containers = status.init_container_statuses.as_deref().unwrap_or_default();
    let containers = status.container_statuses.as_deref().unwrap_or_default();
    init_containers.iter().chain(containers).collect()
}

/// The newest of the `events` that is about the object with this UID and that `matches`.
pub fn latest_event<'a>(
    events: &'a [Event],
    uid: &str,
    matches: impl Fn(&Event) -> bool,
) -> Option<&'a Event> {
    events
        .iter()
        .filter(|event| text(&event.involved_object.uid) == uid && matches(event))
        .max_by_key(|event| &event.last_timestamp)
}

#[derive(Clone, Copy)]
struct PodEvents<'a> {
    all: &'a [Event],
    pod_uid: &'a str,
}

impl<'a> PodEvents<'a> {
    fn latest(self, matches: impl Fn(&Event) -> bool) -> Option<&'a Event> {
        latest_event(self.all, self.pod_uid, matches)
    }

    fn latest_with_reason(self, reasons: &[&str]) -> Option<&'a Event> {
        self.latest(|event| reasons.contains(&text(&event.reason)))
    }
}

/// A volume or a network that cannot be set up shows only in events. Those events no longer count
/// once the kubelet has turned to the images.
fn diagnose_setup(status: &PodStatus, events: PodEvents<'_>) -> Option<Diagnosis> {
    let is_set_up = text(&status.phase) != "Pending"
        || condition(status, "PodReadyToStartContainers", "True").is_some()
        || events.latest_with_reason(&["Pulling", "Pulled"]).is_some();
    if is_set_up {
        return None;
    }
    let event = events.latest_with_reason(&SETUP_FAILURES)?;
    Some(Diagnosis::new(DiagnosisKind::CannotStart, &event.reason, &event.message))
}

fn diagnose_container(container: &ContainerStatus, events: PodEvents<'_>) -> Option<Diagnosis> {
    if let Some(state) = &container.state {
        if let Some(waiting) = &state.waiting {
            return diagnose_waiting(container, waiting, events);
        }
        if let Some(terminated) = &state.terminated {
            return (terminated.exit_code != 0).then(|| diagnose_exit(terminated, events));
        }
    }
    if container.ready {
        return None;
    }
    failing_probe(events).or_else(|| diagnose_last_run(container, events))
}

fn diagnose_waiting(
    container: &ContainerStatus,
    waiting: &ContainerStateWaiting,
    events: PodEvents<'_>,
) -> Option<Diagnosis> {
    match text(&waiting.reason) {
        "" | "ContainerCreating" | "PodInitializing" => None,
        "CrashLoopBackOff" => diagnose_last_run(container, events),
        reason if PULL_STATES.contains(&reason) => {
            // Before Kubernetes 1.32, a back-off's message leaves out the cause.
            let failed = format!("Failed to pull image \"{}\"", container.image);
            let event = events.latest(|event| text(&event.message).starts_with(&failed));
            let cause = event.map_or(&waiting.message, |event| &event.message);
            let kind = DiagnosisKind::ImagePull(container.image.clone());
            Some(Diagnosis::new(kind, &waiting.reason, cause))
        }
        _ => Some(Diagnosis::new(DiagnosisKind::CannotStart, &waiting.reason, &waiting.message)),
    }
}

fn diagnose_last_run(container: &ContainerStatus, events: PodEvents<'_>) -> Option<Diagnosis> {
    let terminated = container.last_state.as_ref()?.terminated.as_ref()?;
    Some(diagnose_exit(terminated, events))
}

fn diagnose_exit(terminated: &ContainerStateTerminated, events: PodEvents<'_>) -> Diagnosis {
    // A container that was killed for failing its liveness probe shows only the signal's exit code.
    let killed_for_probe = events
        .latest(|event| text(&event.reason) == "Killing" && text(&event.message).contains("probe"));
    if killed_for_probe.is_some()
        && let Some(diagnosis) = failing_probe(events)
    {
        return diagnosis;
    }
    let kind = match text(&terminated.reason) {
        "OOMKilled" => DiagnosisKind::OutOfMemory,
        "StartError" | "ContainerCannotRun" => DiagnosisKind::CannotStart,
        _ => DiagnosisKind::Exited(terminated.exit_code),
    };
    Diagnosis::new(kind, &terminated.reason, &terminated.message)
}

fn failing_probe(events: PodEvents<'_>) -> Option<Diagnosis> {
    let event = events.latest_with_reason(&["Unhealthy"])?;
    Some(Diagnosis::new(DiagnosisKind::ProbeFailing, &event.reason, &event.message))
}

fn condition<'a>(pod: &'a PodStatus, type_: &str, status: &str) -> Option<&'a PodCondition> {
    let conditions = pod.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == type_ && condition.status == status)
}

/// Kubernetes leaves an empty string out, so a missing field means the same.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn diagnose(status: Value, events: &[(&str, &str)]) -> Option<Diagnosis> {
        let event = |(reason, message): &(&str, &str)| json!({"involvedObject": {"uid": "u"}, "reason": reason, "message": message});
        let events: Vec<Event> =
            serde_json::from_value(events.iter().map(event).collect()).unwrap();
        Diagnosis::of(
            &serde_json::from_value(json!({"metadata": {"uid": "u"}, "status": status})).unwrap(),
            &events,
        )
    }

    fn with_container(state: Value, last_state: Value) -> Value {
        let container = json!({"name": "c", "image": "i", "state": state, "lastState": last_state});
        json!({"phase": "Pending", "containerStatuses": [container]})
    }

    fn waiting(reason: &str) -> Value {
        with_container(json!({"waiting": {"reason": reason, "message": "said"}}), json!({}))
    }

    #[test]
    fn a_back_off_takes_its_cause_from_the_events() {
        let pull = |cause| diagnose(waiting("ImagePullBackOff"), &[("Failed", cause)]).unwrap();
        assert!(pull("Failed to pull image \"i\": i: not found").is_final());
        assert!(pull("Failed to pull image \"i\": SignatureValidationFailed: no").is_final());
        assert!(pull("Failed to pull image \"i\": it is rejected by policy").is_final());
        assert!(!pull("Failed to pull image \"i\": i/o timeout").is_final());
        assert!(!pull("Failed to pull image \"another\": not found").is_final());
    }

    #[test]
    fn a_failed_pull_is_told_without_its_wrappers() {
        let layers = r#"Back-off pulling image "r/i:1": ErrImagePull: rpc error: code = NotFound desc = failed to pull and unpack image "r/i:1": failed to resolve reference "r/i:1": "#;
        assert_eq!(pull_cause("r/i:1", &format!("{layers}r/i:1: not found")), "not found");
        let refused = r#"failed to do request: Head "https://r/v2/i/manifests/1": no route"#;
        assert_eq!(pull_cause("r/i:1", &format!("{layers}{refused}")), refused);
        assert_eq!(pull_cause("another", layers), layers);
    }

    #[test]
    fn a_crash_loop_tells_how_the_last_run_ended() {
        let looping = |ended: Value, events| {
            let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            let status = with_container(state, json!({"terminated": ended}));
            diagnose(status, events).unwrap().to_string()
        };
        let crash = json!({"exitCode": 3, "message": "a\nb"});
        assert_eq!(looping(crash, &[]), r"container c exited with code 3: a\nb");
        let too_big = json!({"exitCode": 137, "reason": "OOMKilled"});
        assert_eq!(looping(too_big, &[]), "OOMKilled: container c ran out of memory");
        let killed = [("Unhealthy", "404"), ("Killing", "Container c failed liveness probe")];
        assert_eq!(looping(json!({"exitCode": 137}), &killed), "container c fails a probe: 404");
    }

    #[test]
    fn a_failed_mount_counts_only_until_the_pod_is_past_it() {
        let creating = || waiting("ContainerCreating");
        assert_eq!(diagnose(creating(), &[]), None);
        let failed = ("FailedMount", "no secret");
        assert_eq!(diagnose(creating(), &[failed]).unwrap().to_string(), "FailedMount: no secret");
        assert_eq!(diagnose(creating(), &[failed, ("Pulling", "")]), None);
    }

    #[test]
    fn an_eviction_outranks_the_exit_code_that_it_caused() {
        let mut status = with_container(json!({"terminated": {"exitCode": 137}}), json!({}));
        status["phase"] = "Failed".into();
        status["reason"] = "Evicted".into();
        assert_eq!(diagnose(status, &[]).unwrap().to_string(), "Evicted");
    }
}
