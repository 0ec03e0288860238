//! The few fields of a Pod and an Event that tell why a pod is not running.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Deserialize;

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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub annotations: BTreeMap<String, String>,
    /// RFC 3339 in UTC, so that text order is time order.
    pub creation_timestamp: String,
    pub deletion_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    ready: bool,
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Details>,
    terminated: Option<Details>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    reason: String,
    message: String,
    exit_code: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    involved_object: Subject,
    pub reason: String,
    pub message: String,
    pub last_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Subject {
    uid: String,
}

impl Event {
    /// The newest of `events` that is about the object with this UID and is `wanted`.
    pub fn latest<'a>(
        events: &'a [Self],
        uid: &str,
        wanted: impl Fn(&Self) -> bool,
    ) -> Option<&'a Self> {
        let about = events.iter().filter(|event| event.involved_object.uid == uid);
        about.filter(|event| wanted(event)).max_by_key(|event| &event.last_timestamp)
    }
}

/// Why a pod is not running. It displays as one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Unschedulable {
        message: String,
    },
    /// The node turned the pod away, or evicted it.
    Stopped {
        reason: String,
        message: String,
    },
    ImagePull {
        container: String,
        image: String,
        reason: String,
        message: String,
    },
    /// A volume, the sandbox or a container cannot be set up, as when a Secret is missing.
    CannotStart {
        reason: String,
        message: String,
    },
    OutOfMemory {
        container: String,
        restarts: u32,
    },
    /// `message` is the container's termination log.
    Exited {
        container: String,
        code: i32,
        message: String,
        restarts: u32,
    },
    ProbeFailing {
        container: String,
        message: String,
    },
}

impl Trouble {
    /// Whether the pod stays like this until somebody changes something.
    pub fn is_final(&self) -> bool {
        match self {
            Self::ImagePull { reason, message, .. } => {
                let message = message.to_lowercase();
                matches!(reason.as_str(), "InvalidImageName" | "ErrImageNeverPull")
                    || HOPELESS_PULLS.iter().any(|words| message.contains(words))
            }
            // The kubelet gives the same reason while its cache of Secrets is still filling.
            Self::CannotStart { reason, message } => {
                reason == "CreateContainerConfigError" && !message.contains("timed out")
            }
            _ => false,
        }
    }
}

impl Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, detail) = match self {
            Self::Unschedulable { message } => ("Unschedulable".to_owned(), message.as_str()),
            Self::Stopped { reason, message } | Self::CannotStart { reason, message } => {
                (reason.clone(), message.as_str())
            }
            Self::ImagePull { image, reason, message, .. } => {
                (format!("{reason}: cannot pull {image}"), pull_cause(image, message))
            }
            Self::OutOfMemory { container, .. } => {
                (format!("OOMKilled: container {container} ran out of memory"), "")
            }
            Self::Exited { container, code, message, .. } => {
                (format!("container {container} exited with code {code}"), message.as_str())
            }
            Self::ProbeFailing { container, message } => {
                (format!("container {container} fails a probe"), message.as_str())
            }
        };
        f.write_str(&printable(&what))?;
        match detail.trim() {
            "" => Ok(()),
            detail => write!(f, ": {}", printable(detail)),
        }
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

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// What the first container that is no init container left in its termination log.
    pub fn termination_message(&self) -> Option<&str> {
        Some(&self.status.container_statuses.first()?.state.terminated.as_ref()?.message)
    }

    /// `None` for a pod that is well, or on its way. `events` may hold other objects' too.
    pub fn trouble(&self, events: &[Event]) -> Option<Trouble> {
        let PodStatus { phase, reason, message, conditions, .. } = &self.status;
        if phase == "Failed" && !reason.is_empty() {
            return Some(Trouble::Stopped { reason: reason.clone(), message: message.clone() });
        }
        let unscheduled = |it: &&Condition| it.r#type == "PodScheduled" && it.status == "False";
        if let Some(condition) = conditions.iter().find(unscheduled) {
            return Some(Trouble::Unschedulable { message: condition.message.clone() });
        }
        let status = &self.status;
        let mut containers =
            status.init_container_statuses.iter().chain(&status.container_statuses);
        containers
            .find_map(|container| self.trouble_of(container, events))
            .or_else(|| self.trouble_before_containers(events))
    }

    fn trouble_of(&self, container: &Container, events: &[Event]) -> Option<Trouble> {
        let Container { name, image, state, last_state, .. } = container;
        let latest = |wanted: &dyn Fn(&Event) -> bool| {
            Event::latest(events, &self.metadata.uid, wanted).map(|event| event.message.clone())
        };
        let probe = || {
            let message = latest(&|event| event.reason == "Unhealthy")?;
            Some(Trouble::ProbeFailing { container: name.clone(), message })
        };
        // A container that a liveness probe had killed shows only the signal's exit code.
        let ending = |ended: &Details| {
            let killed =
                latest(&|event| event.reason == "Killing" && event.message.contains("probe"));
            killed.and_then(|_| probe()).unwrap_or_else(|| container.ending(ended))
        };
        match (&state.waiting, &state.terminated) {
            (Some(Details { reason, message, .. }), _) => match reason.as_str() {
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
                    let cause = latest(&|event| event.message.starts_with(&failed));
                    Some(Trouble::ImagePull {
                        container: name.clone(),
                        image: image.clone(),
                        reason: reason.clone(),
                        message: cause.unwrap_or_else(|| message.clone()),
                    })
                }
                _ => {
                    Some(Trouble::CannotStart { reason: reason.clone(), message: message.clone() })
                }
            },
            (_, Some(ended)) => (ended.exit_code != 0).then(|| ending(ended)),
            _ if container.ready => None,
            _ => probe().or_else(|| last_state.terminated.as_ref().map(ending)),
        }
    }

    /// A volume or a network that cannot be set up shows in events alone.
    fn trouble_before_containers(&self, events: &[Event]) -> Option<Trouble> {
        const SETBACKS: [&str; 3] = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"];
        let has_sandbox =
            |it: &Condition| it.r#type == "PodReadyToStartContainers" && it.status == "True";
        if self.status.phase != "Pending" || self.status.conditions.iter().any(has_sandbox) {
            return None;
        }
        // The kubelet turns to images only once the volumes and the sandbox are there.
        let is_past = |event: &Event| matches!(event.reason.as_str(), "Pulling" | "Pulled");
        if Event::latest(events, &self.metadata.uid, is_past).is_some() {
            return None;
        }
        let Event { reason, message, .. } =
            Event::latest(events, &self.metadata.uid, |event| SETBACKS.contains(&&*event.reason))?;
        Some(Trouble::CannotStart { reason: reason.clone(), message: message.clone() })
    }
}

impl Container {
    fn ending(&self, Details { reason, message, exit_code }: &Details) -> Trouble {
        let (container, restarts, message) =
            (self.name.clone(), self.restart_count, message.clone());
        match reason.as_str() {
            "OOMKilled" => Trouble::OutOfMemory { container, restarts },
            "StartError" | "ContainerCannotRun" => {
                Trouble::CannotStart { reason: reason.clone(), message }
            }
            _ => Trouble::Exited { container, code: *exit_code, message, restarts },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn trouble(status: Value, events: &[(&str, &str)]) -> Option<Trouble> {
        let event = |(reason, message): &(&str, &str)| {
            let event =
                json!({"involvedObject": {"uid": "u"}, "reason": reason, "message": message});
            serde_json::from_value(event).unwrap()
        };
        let pod = json!({"metadata": {"uid": "u"}, "status": status});
        let events: Vec<Event> = events.iter().map(event).collect();
        serde_json::from_value::<Pod>(pod).unwrap().trouble(&events)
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
            trouble(with_container(state, json!({"terminated": ended})), events)
                .unwrap()
                .to_string()
        };
        assert_eq!(
            looping(json!({"exitCode": 3, "message": "a\nb"}), &[]),
            r"container c exited with code 3: a\nb"
        );
        assert_eq!(
            looping(json!({"exitCode": 137, "reason": "OOMKilled"}), &[]),
            "OOMKilled: container c ran out of memory"
        );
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
