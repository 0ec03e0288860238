//! Why a pod is not running, from its status and its events.

use std::fmt::{self, Display};

use self::TroubleKind::*;
use crate::k8s::{ContainerStatus, Event, Pod, StateDetails};
use crate::text::printable;

/// What registries and runtimes say of an image that no further attempt will get.
const HOPELESS_PULLS: [&str; 12] = [
    "not found",
    "manifest unknown",
    "name unknown",
    "unauthorized",
    "denied",
    "403 forbidden",
    "authorization failed",
    "authentication required",
    "no basic auth credentials",
    "no match for platform",
    "x509:",
    "http response to https client",
];
const SETUP_FAILURES: [&str; 3] = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"];

/// Why a pod is not running. It displays as one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// Empty if it is the whole pod's.
    pub container: String,
    /// The kubelet's word for it, such as `ErrImagePull`.
    pub reason: String,
    /// For a container that exited, its termination log.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TroubleKind {
    Unschedulable,
    /// The node turned the pod away, or evicted it.
    Stopped,
    ImagePull(String),
    /// A volume, the sandbox or a container cannot be set up, as when a Secret is missing.
    CannotStart,
    OutOfMemory,
    Exited(i64),
    ProbeFailing,
}

impl Trouble {
    /// `None` for a pod that is well, or on its way. `events` may hold other objects' too.
    pub fn of(pod: &Pod, events: &[Event]) -> Option<Self> {
        let status = &pod.status;
        if status.phase == "Failed" && !status.reason.is_empty() {
            return Some(Self::new(Stopped, "", &status.reason, &status.message));
        }
        if let Some(condition) = status.conditions.if_false("PodScheduled") {
            return Some(Self::new(Unschedulable, "", "Unschedulable", &condition.message));
        }
        let uid = &pod.metadata.uid;
        let latest = |wanted: &dyn Fn(&Event) -> bool| Event::latest(events, uid, wanted);
        pod.container_statuses().find_map(|it| of_container(it, events, uid)).or_else(|| {
            // A volume or a network that cannot be set up shows in events alone. The kubelet turns
            // to images only once those are there.
            let is_past = status.phase != "Pending"
                || status.conditions.if_true("PodReadyToStartContainers").is_some()
                || latest(&|event| matches!(&*event.reason, "Pulling" | "Pulled")).is_some();
            let setback = latest(&|it| !is_past && SETUP_FAILURES.contains(&&*it.reason))?;
            Some(Self::new(CannotStart, "", &setback.reason, &setback.message))
        })
    }

    fn new(kind: TroubleKind, container: &str, reason: &str, message: &str) -> Self {
        Self { kind, container: container.into(), reason: reason.into(), message: message.into() }
    }

    /// Whether the pod stays like this until somebody changes something.
    pub fn is_final(&self) -> bool {
        let Self { reason, message, .. } = self;
        match self.kind {
            ImagePull(_) => {
                matches!(reason.as_str(), "InvalidImageName" | "ErrImageNeverPull")
                    || HOPELESS_PULLS.iter().any(|words| message.to_lowercase().contains(words))
            }
            // The kubelet gives the same reason while its cache of Secrets is still filling.
            CannotStart => reason == "CreateContainerConfigError" && !message.contains("timed out"),
            _ => false,
        }
    }
}

impl Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, container, reason, message } = self;
        let (what, detail) = match kind {
            Unschedulable | Stopped | CannotStart => (reason.clone(), message.as_str()),
            ImagePull(it) => (format!("{reason}: cannot pull {it}"), pull_cause(it, message)),
            OutOfMemory => (format!("OOMKilled: container {container} ran out of memory"), ""),
            Exited(code) => (format!("container {container} exited with code {code}"), &**message),
            ProbeFailing => (format!("container {container} fails a probe"), &**message),
        };
        let colon = if detail.trim().is_empty() { "" } else { ": " };
        f.write_str(&printable(&format!("{what}{colon}{}", detail.trim())))
    }
}

/// The kubelet and the runtime wrap the cause in up to six layers, most of which repeat the image.
pub fn pull_cause<'a>(image: &str, message: &'a str) -> &'a str {
    let (quoted, bare) = (format!(" \"{image}\": "), format!("{image}: "));
    let unwrap = |text: &&'a str| {
        let is_words = |head: &str| !head.contains(':');
        let wrapped = text.split_once(&quoted).filter(|(head, _)| is_words(head));
        let wrapped = wrapped.or_else(|| text.strip_prefix("rpc error: ")?.split_once(" desc = "));
        let inner = wrapped.map(|(_, inner)| inner);
        inner.or_else(|| text.strip_prefix("ErrImagePull: ")).or_else(|| text.strip_prefix(&bare))
    };
    std::iter::successors(Some(message), unwrap).last().unwrap_or(message)
}

/// `uid` is the pod's.
fn of_container(container: &ContainerStatus, events: &[Event], uid: &str) -> Option<Trouble> {
    let latest = |wanted: &dyn Fn(&Event) -> bool| Event::latest(events, uid, wanted);
    let ContainerStatus { name, image, state, last_state, .. } = container;
    let probe = || {
        let event = latest(&|event| event.reason == "Unhealthy")?;
        Some(Trouble::new(ProbeFailing, name, &event.reason, &event.message))
    };
    let ending = |StateDetails { reason, message, exit_code, .. }: &StateDetails| {
        let kind = match reason.as_str() {
            "OOMKilled" => OutOfMemory,
            "StartError" | "ContainerCannotRun" => CannotStart,
            _ => Exited(*exit_code),
        };
        // A container that a liveness probe had killed shows only the signal's exit code.
        let killed = latest(&|event| event.reason == "Killing" && event.message.contains("probe"));
        killed.and_then(|_| probe()).unwrap_or_else(|| Trouble::new(kind, name, reason, message))
    };
    match (&state.waiting, &state.terminated) {
        (Some(StateDetails { reason, message, .. }), _) => match reason.as_str() {
            "" | "ContainerCreating" | "PodInitializing" => None,
            "CrashLoopBackOff" => last_state.terminated.as_ref().map(ending),
            "ErrImagePull"
            | "ImagePullBackOff"
            | "InvalidImageName"
            | "ErrImageNeverPull"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => {
                // Before Kubernetes 1.32, a back-off's message leaves out the cause.
                let failed = format!("Failed to pull image \"{image}\"");
                let event = latest(&|event| event.message.starts_with(&failed));
                let cause = event.map_or(message, |event| &event.message);
                Some(Trouble::new(ImagePull(image.clone()), name, reason, cause))
            }
            _ => Some(Trouble::new(CannotStart, name, reason, message)),
        },
        (_, Some(ended)) => (ended.exit_code != 0).then(|| ending(ended)),
        _ if container.ready => None,
        _ => probe().or_else(|| last_state.terminated.as_ref().map(ending)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::view;

    fn trouble(status: Value, events: &[(&str, &str)]) -> Option<Trouble> {
        let event = |(reason, message): &(&str, &str)| json!({"involvedObject": {"uid": "u"}, "reason": reason, "message": message});
        let events: Vec<Event> = view(&events.iter().map(event).collect()).unwrap();
        Trouble::of(&view(&json!({"metadata": {"uid": "u"}, "status": status})).unwrap(), &events)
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
        let pull = |cause| trouble(waiting("ImagePullBackOff"), &[("Failed", cause)]).unwrap();
        assert!(pull("Failed to pull image \"i\": i: not found").is_final());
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
            trouble(status, events).unwrap().to_string()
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
        assert_eq!(trouble(creating(), &[]), None);
        let failed = ("FailedMount", "no secret");
        assert_eq!(trouble(creating(), &[failed]).unwrap().to_string(), "FailedMount: no secret");
        assert_eq!(trouble(creating(), &[failed, ("Pulling", "")]), None);
    }

    #[test]
    fn an_eviction_outranks_the_exit_code_that_it_caused() {
        let mut status = with_container(json!({"terminated": {"exitCode": 137}}), json!({}));
        status["phase"] = "Failed".into();
        status["reason"] = "Evicted".into();
        assert_eq!(trouble(status, &[]).unwrap().to_string(), "Evicted");
    }
}
