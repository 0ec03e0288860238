//! Reads a Job, its pods and their events, and says how the unpacking stands. No I/O.

use serde::Deserialize;
use serde_json::Value;

use super::pod::{Condition, Event, Metadata, Pod, Trouble, pull_cause};
use super::template::UNPACK_CONTAINER;
use crate::error::{Error, ErrorKind};
use crate::text::{printable, printable_lines};

/// With these events, the cluster's autoscaler or Karpenter says that a node is on its way.
const NODE_IS_COMING: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub metadata: Metadata,
    spec: Value,
    status: JobStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Vec<Condition>,
}

impl Job {
    pub fn has_ended(&self) -> bool {
        self.condition("Complete").or(self.condition("Failed")).is_some()
    }

    pub fn met_its_deadline(&self) -> bool {
        self.condition("Failed").is_some_and(|ending| ending.reason == "DeadlineExceeded")
    }

    fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.r#type == name && it.status == "True")
    }

    /// The image that the pod mounts as a volume, if it does.
    pub fn mounted_image(&self) -> Option<&str> {
        let volumes = self.spec.pointer("/template/spec/volumes")?.as_array()?;
        volumes.iter().find_map(|volume| volume.pointer("/image/reference")?.as_str())
    }

    fn runs_in_the_bundle(&self, container: &str) -> bool {
        let containers = self.spec.pointer("/template/spec/containers").and_then(Value::as_array);
        let is_ours = |it: &&Value| it.get("name").is_some_and(|name| name == UNPACK_CONTAINER);
        let ours = containers.into_iter().flatten().find(is_ours);
        container == UNPACK_CONTAINER && ours.is_some_and(|ours| ours.get("command").is_some())
    }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    /// On its way. The words say how far.
    Working(String),
    /// Held up by something that may pass.
    Held(Error),
    /// The node or an admission rule does not take image volumes, though the API server does.
    NoImageVolumes(Error),
    /// Over, or never to start.
    Failed(Error),
    /// With the pod's termination log, which is empty if the pod is gone.
    Unpacked(String),
}

/// What is known of one Job at one moment.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub job: Job,
    pub pods: Vec<Pod>,
    /// Those of [`Self::subject`].
    pub events: Vec<Event>,
}

impl Sighting {
    /// The UID of the object whose events matter now.
    pub fn subject(&self) -> &str {
        &self.live_pod().map_or(&self.job.metadata, |pod| &pod.metadata).uid
    }

    pub fn live_pod(&self) -> Option<&Pod> {
        self.newest_pod().filter(|pod| !pod.has_ended())
    }

    fn newest_pod(&self) -> Option<&Pod> {
        self.pods.iter().max_by_key(|pod| (&pod.metadata.creation_timestamp, !pod.has_ended()))
    }

    pub fn verdict(&self) -> Verdict {
        if self.job.condition("Complete").is_some() {
            let pod = self.pods.iter().find(|pod| pod.status.phase == "Succeeded");
            let said = pod.and_then(Pod::termination_message).unwrap_or_default();
            return Verdict::Unpacked(said.to_owned());
        }
        if let Some(ending) = self.job.condition("Failed") {
            return Verdict::Failed(self.last_failure().unwrap_or_else(|| {
                let kind = if self.job.met_its_deadline() {
                    ErrorKind::Temporary
                } else {
                    ErrorKind::Unforeseen
                };
                let said = printable(&ending.message);
                kind.because(format!("{}: {said}", printable(&ending.reason)))
            }));
        }
        match self.live_pod() {
            Some(pod) => self.verdict_on(pod),
            None => self.verdict_between_pods(),
        }
    }

    /// Why the newest pod that failed did so.
    pub fn last_failure(&self) -> Option<Error> {
        let failed = self.pods.iter().filter(|pod| pod.status.phase == "Failed");
        let pod = failed.max_by_key(|pod| &pod.metadata.creation_timestamp)?;
        Some(self.explain(&pod.trouble(&[])?))
    }

    fn pending(&self) -> String {
        format!("job.batch/{} is pending", self.job.metadata.name)
    }

    fn verdict_on(&self, pod: &Pod) -> Verdict {
        let Some(trouble) = pod.trouble(&self.events) else {
            return Verdict::Working(match (pod.status.phase.as_str(), &pod.spec.node_name) {
                ("Pending", None) => self.pending(),
                ("Pending", Some(node)) => format!("starting on {}", printable(node)),
                _ => "unpacking".into(),
            });
        };
        let announced = |event: &Event| NODE_IS_COMING.contains(&event.reason.as_str());
        let node_is_coming = Event::latest(&self.events, &pod.metadata.uid, announced).is_some();
        let error = self.explain(&trouble);
        match &trouble {
            Trouble::Unschedulable { .. } if node_is_coming => {
                Verdict::Working("waiting for a new node".into())
            }
            Trouble::CannotStart { reason, .. }
                if reason == "CreateContainerError" && self.job.mounted_image().is_some() =>
            {
                Verdict::NoImageVolumes(error)
            }
            _ if trouble.is_final() => Verdict::Failed(error),
            Trouble::Unschedulable { .. }
            | Trouble::ImagePull { .. }
            | Trouble::CannotStart { .. } => Verdict::Held(error),
            // The Job's failure policy has the word on a container that ended.
            _ => Verdict::Working("unpacking".into()),
        }
    }

    fn verdict_between_pods(&self) -> Verdict {
        let last_pod = self.newest_pod().map(|pod| &pod.metadata.creation_timestamp);
        let is_refusal = |event: &Event| {
            event.reason == "FailedCreate"
                && (last_pod.is_none() || event.last_timestamp.as_ref() > last_pod)
        };
        let Some(refusal) = Event::latest(&self.events, &self.job.metadata.uid, is_refusal) else {
            return Verdict::Working(match self.last_failure() {
                Some(error) if error.kind == ErrorKind::Temporary => {
                    format!("to be tried again: {}", error.message)
                }
                _ if self.pods.is_empty() => self.pending(),
                _ => "unpacking".into(),
            });
        };
        let said = printable(refusal.message.trim_start_matches("Error creating: "));
        // The pod's name differs with each refusal, which would make each look like news.
        let cause = said.split_once("\" is forbidden: ").map_or(&*said, |(_, cause)| cause);
        let error = ErrorKind::Refused.because(format!("no pod can be made: {cause}"));
        let is_rule = ["forbidden", "denied", "invalid"].iter().any(|word| said.contains(word));
        if said.contains("exceeded quota") {
            Verdict::Held(error.help("raise the namespace's ResourceQuota, or lower --parallel"))
        } else if !is_rule || said.contains("service account") {
            // The API server may not have seen the new account yet, or a webhook may be down.
            Verdict::Held(error)
        } else if said.contains("volume") && self.job.mounted_image().is_some() {
            Verdict::NoImageVolumes(error)
        } else {
            Verdict::Failed(error.help("change the flags or the admission rule that this names"))
        }
    }

    fn explain(&self, trouble: &Trouble) -> Error {
        let because = |kind: ErrorKind| kind.because(trouble.to_string());
        match trouble {
            Trouble::Exited { code, message, .. } => match ErrorKind::from_exit_code(*code) {
                Some(kind) if !message.is_empty() => retell(kind, message),
                kind => because(kind.unwrap_or(ErrorKind::Unforeseen)),
            },
            Trouble::ImagePull { container, image, message, .. } => {
                // A volume's image has no status of its own, and fails in the container's name.
                let mounted = self.job.mounted_image().filter(|it| message.contains(it));
                let bundle = mounted.or(self.job.runs_in_the_bundle(container).then_some(image));
                let (kind, which, help) = match bundle {
                    Some(_) => (ErrorKind::Unavailable, "bundle", "check the reference"),
                    None => (ErrorKind::Refused, "unpacker", "check --unpacker-image"),
                };
                let kind = if trouble.is_final() { kind } else { ErrorKind::Temporary };
                let image = bundle.unwrap_or(image);
                kind.because(format!(
                    "the node cannot pull the {which} image {}: {}",
                    printable(image),
                    printable(pull_cause(image, message))
                ))
                .help(format!("{help}, and pass --pull-secret if its registry needs a login"))
            }
            Trouble::Unschedulable { .. } => because(ErrorKind::Refused)
                .help("check --node-selector and --toleration, or raise --pending-timeout"),
            Trouble::CannotStart { reason, .. } if reason.starts_with("Failed") => {
                because(ErrorKind::Refused).help("check the node, or raise --pending-timeout")
            }
            Trouble::CannotStart { .. } => because(ErrorKind::Refused)
                .help("check that --unpacker-image names an image of bundle-unpacker"),
            Trouble::OutOfMemory { .. } => because(ErrorKind::TooLarge),
            Trouble::Stopped { .. } | Trouble::ProbeFailing { .. } => because(ErrorKind::Temporary),
        }
    }
}

/// The error that `unpack` ended with, from its termination log.
fn retell(kind: ErrorKind, log: &str) -> Error {
    let log = printable_lines(log.trim_end());
    let mut lines: Vec<&str> = log.lines().collect();
    let help = lines.iter().position(|line| line.starts_with("help: ")).map(|at| lines.remove(at));
    let error = kind.because(lines.join("\n"));
    match help {
        Some(help) => error.help(help.trim_start_matches("help: ")),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sighting(ending: Option<(&str, &str)>, pods: &[Value], events: &[Value]) -> Sighting {
        let conditions = Vec::from_iter(ending.map(|(name, reason)| {
            json!({"type": name, "status": "True", "reason": reason, "message": "over"})
        }));
        let volumes = json!([{"image": {"reference": "example.com/bundle:v1"}}]);
        let job = json!({
            "metadata": {"uid": "job"},
            "spec": {"template": {"spec": {"volumes": volumes}}},
            "status": {"conditions": conditions},
        });
        Sighting {
            job: serde_json::from_value(job).unwrap(),
            pods: serde_json::from_value(json!(pods)).unwrap(),
            events: serde_json::from_value(json!(events)).unwrap(),
        }
    }

    fn pod(created: &str, phase: &str, state: Value) -> Value {
        json!({
            "metadata": {"uid": "pod", "creationTimestamp": created},
            "status": {"phase": phase, "containerStatuses": [{"name": "unpack", "state": state}]},
        })
    }

    fn exited(created: &str, code: i32, message: &str) -> Value {
        pod(created, "Failed", json!({"terminated": {"exitCode": code, "message": message}}))
    }

    fn waiting(reason: &str, message: &str) -> Verdict {
        let pod = pod("1", "Pending", json!({"waiting": {"reason": reason, "message": message}}));
        sighting(None, &[pod], &[]).verdict()
    }

    fn event(uid: &str, at: &str, reason: &str, message: &str) -> Value {
        json!({"involvedObject": {"uid": uid}, "lastTimestamp": at, "reason": reason, "message": message})
    }

    #[track_caller]
    fn failure(verdict: Verdict) -> Error {
        let Verdict::Failed(error) = verdict else { panic!("{verdict:?}") };
        error
    }

    #[test]
    fn a_failed_job_ends_as_its_last_pod_did() {
        let pods =
            [exited("2", 3, "invalid\nhelp: mend it\na.yaml:1\x1b"), exited("1", 75, "busy")];
        let error = failure(sighting(Some(("Failed", "PodFailurePolicy")), &pods, &[]).verdict());
        assert_eq!(error.kind, ErrorKind::Invalid);
        assert_eq!(error.to_string(), "invalid\na.yaml:1\\u{1b}\nhelp: mend it");
    }

    #[test]
    fn a_job_past_its_deadline_may_be_tried_again() {
        let error = failure(sighting(Some(("Failed", "DeadlineExceeded")), &[], &[]).verdict());
        assert_eq!(error.kind, ErrorKind::Temporary);
    }

    #[test]
    fn an_image_volume_is_told_from_the_unpacker_image() {
        let kind = |message| failure(waiting("ErrImagePull", message)).kind;
        assert_eq!(kind("example.com/bundle:v1: not found"), ErrorKind::Unavailable);
        assert_eq!(kind("example.com/unpacker:v1: not found"), ErrorKind::Refused);
        assert!(matches!(waiting("ErrImagePull", "i/o timeout"), Verdict::Held(_)));
    }

    #[test]
    fn a_runtime_or_a_rule_without_image_volumes_is_recognised() {
        assert!(matches!(waiting("CreateContainerError", "mkdir"), Verdict::NoImageVolumes(_)));
        let refusal = event("job", "1", "FailedCreate", "forbidden: restricted volume types");
        assert!(matches!(sighting(None, &[], &[refusal]).verdict(), Verdict::NoImageVolumes(_)));
    }

    #[test]
    fn a_refusal_counts_until_a_pod_is_made() {
        let quota = [event("job", "2", "FailedCreate", r#"pods "a" is forbidden: exceeded quota"#)];
        let after = |created| sighting(None, &[exited(created, 75, "busy")], &quota).verdict();
        let cause = "no pod can be made: exceeded quota";
        assert!(matches!(after("1"), Verdict::Held(error) if error.message == cause));
        assert!(matches!(after("3"), Verdict::Working(words) if words.contains("busy")));
    }

    #[test]
    fn an_unschedulable_pod_is_not_held_while_a_node_is_coming() {
        let conditions = json!([{"type": "PodScheduled", "status": "False"}]);
        let pods = [json!({"metadata": {"uid": "pod"}, "status": {"conditions": conditions}})];
        assert!(matches!(sighting(None, &pods, &[]).verdict(), Verdict::Held(_)));
        let scaling = [event("pod", "1", "TriggeredScaleUp", "")];
        assert!(matches!(sighting(None, &pods, &scaling).verdict(), Verdict::Working(_)));
    }
}
