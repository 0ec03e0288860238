//! Reads a Job, its pods and their events, and says how the unpacking stands. No I/O.

use super::template::COPY_CONTAINER;
use crate::cli::termination::TerminationMessage;
use crate::cluster::TroubleKind::*;
use crate::cluster::{Trouble, pull_cause};
use crate::error::ErrorKind::*;
use crate::error::{Error, ErrorKind};
use crate::k8s::{Event, Job, Pod};
use crate::text::printable;

/// With these events, the cluster's autoscaler or Karpenter says that a node is on its way.
const NODE_IS_COMING: [&str; 2] = ["TriggeredScaleUp", "Nominated"];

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
    Unpacked(TerminationMessage),
}

/// What is known of one Job at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub job: Job,
    pub pods: Vec<Pod>,
    /// Those of [`Self::subject`].
    pub events: Vec<Event>,
}

impl Snapshot {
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
        let conditions = &self.job.status.conditions;
        if conditions.if_true("Complete").is_some() {
            let pod = self.pods.iter().find(|pod| pod.status.phase == "Succeeded");
            let said = pod.and_then(Pod::termination_message).unwrap_or_default();
            return Verdict::Unpacked(TerminationMessage::parse(said));
        }
        if let Some(ending) = conditions.if_true("Failed") {
            let kind = if self.job.met_its_deadline() { Temporary } else { Unforeseen };
            let said = kind.because(printable(&format!("{}: {}", ending.reason, ending.message)));
            return Verdict::Failed(self.last_failure().unwrap_or(said));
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
        Some(self.explain(&Trouble::of(pod, &[])?))
    }

    fn pending(&self) -> String {
        format!("job.batch/{} is pending", self.job.name())
    }

    fn verdict_on(&self, pod: &Pod) -> Verdict {
        let Some(trouble) = Trouble::of(pod, &self.events) else {
            return Verdict::Working(match (&*pod.status.phase, &*pod.spec.node_name) {
                ("Pending", "") => self.pending(),
                ("Pending", node) => format!("starting on {}", printable(node)),
                _ => "unpacking".into(),
            });
        };
        let announced = |event: &Event| NODE_IS_COMING.contains(&event.reason.as_str());
        let node_is_coming = Event::latest(&self.events, &pod.metadata.uid, announced).is_some();
        let error = self.explain(&trouble);
        let is_mounting = self.job.mounted_image().is_some();
        match trouble.kind {
            Unschedulable if node_is_coming => Verdict::Working("waiting for a new node".into()),
            CannotStart if trouble.reason == "CreateContainerError" && is_mounting => {
                Verdict::NoImageVolumes(error)
            }
            _ if trouble.is_final() => Verdict::Failed(error),
            Unschedulable | ImagePull(_) | CannotStart => Verdict::Held(error),
            // The Job's failure policy has the word on a container that ended.
            _ => Verdict::Working("unpacking".into()),
        }
    }

    fn verdict_between_pods(&self) -> Verdict {
        let last_pod = self.newest_pod().map(|pod| &pod.metadata.creation_timestamp);
        let is_refusal =
            |it: &Event| it.reason == "FailedCreate" && Some(&it.last_timestamp) > last_pod;
        let Some(refusal) = Event::latest(&self.events, &self.job.metadata.uid, is_refusal) else {
            return Verdict::Working(match self.last_failure() {
                Some(it) if it.kind == Temporary => format!("to be tried again: {}", it.message),
                _ if self.pods.is_empty() => self.pending(),
                _ => "unpacking".into(),
            });
        };
        let said = printable(refusal.message.trim_start_matches("Error creating: "));
        // The pod's name differs with each refusal, which would make each look like news.
        let cause = said.split_once("\" is forbidden: ").map_or(&*said, |(_, cause)| cause);
        let error = Refused.because(format!("no pod can be made: {cause}"));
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
        let refused = |help| because(Refused).help(help);
        match &trouble.kind {
            Exited(code) => match ErrorKind::from_exit_code(*code) {
                Some(kind) if !trouble.message.is_empty() => {
                    TerminationMessage::parse(&trouble.message).into_error(kind)
                }
                kind => because(kind.unwrap_or(Unforeseen)),
            },
            ImagePull(image) => self.explain_pull(trouble, image),
            Unschedulable => {
                refused("check --node-selector and --toleration, or raise --pending-timeout")
            }
            CannotStart if trouble.reason.starts_with("Failed") => {
                refused("check the node, or raise --pending-timeout")
            }
            CannotStart if trouble.container == COPY_CONTAINER => {
                refused("the bundle's image cannot be run as a container: try another --pull-by")
            }
            CannotStart => refused("check that --unpacker-image names an image of bundle-unpacker"),
            OutOfMemory => because(TooLarge),
            Stopped | ProbeFailing => because(Temporary),
        }
    }

    fn explain_pull(&self, trouble: &Trouble, image: &str) -> Error {
        // A volume's image has no status of its own, and fails in the container's name.
        let mounted = self.job.mounted_image().filter(|it| trouble.message.contains(it));
        let runs_in_it = trouble.container == COPY_CONTAINER;
        let (kind, which, image, help) = match mounted.or(runs_in_it.then_some(image)) {
            Some(bundle) => (Unavailable, "bundle", bundle, "check the reference"),
            None => (Refused, "unpacker", image, "check --unpacker-image"),
        };
        let cause = pull_cause(image, &trouble.message);
        let what = format!("the node cannot pull the {which} image {image}: {cause}");
        let error = if trouble.is_final() { kind } else { Temporary }.because(printable(&what));
        error.help(format!("{help}, and pass --pull-secret if its registry needs credentials"))
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::view;

    pub fn snapshot(ending: Option<(&str, &str)>, pods: &[Value], events: &[Value]) -> Snapshot {
        let conditions = Vec::from_iter(ending.map(|(name, reason)| {
            json!({"type": name, "status": "True", "reason": reason, "message": "over"})
        }));
        let volumes = json!([{"image": {"reference": "example.com/bundle:v1"}}]);
        let job = json!({
            "metadata": {"uid": "job"},
            "spec": {"template": {"spec": {"volumes": volumes}}},
            "status": {"conditions": conditions},
        });
        Snapshot {
            job: view(&job).unwrap(),
            pods: view(&json!(pods)).unwrap(),
            events: view(&json!(events)).unwrap(),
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
        snapshot(None, &[pod], &[]).verdict()
    }

    pub fn event(uid: &str, at: &str, reason: &str, message: &str) -> Value {
        json!({"involvedObject": {"uid": uid}, "lastTimestamp": at, "reason": reason, "message": message})
    }

    #[track_caller]
    fn failure(verdict: Verdict) -> Error {
        let Verdict::Failed(error) = verdict else { panic!("{verdict:?}") };
        error
    }

    #[test]
    fn a_failed_job_ends_as_its_last_pod_did() {
        let pods = [exited("2", 3, "invalid\nhelp: fix it\na.yaml:1\x1b"), exited("1", 75, "busy")];
        let error = failure(snapshot(Some(("Failed", "PodFailurePolicy")), &pods, &[]).verdict());
        assert_eq!(error.kind, ErrorKind::Invalid);
        assert_eq!(error.to_string(), "invalid\na.yaml:1\\u{1b}\nhelp: fix it");
    }

    #[test]
    fn a_job_past_its_deadline_may_be_tried_again() {
        let error = failure(snapshot(Some(("Failed", "DeadlineExceeded")), &[], &[]).verdict());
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
        assert!(matches!(snapshot(None, &[], &[refusal]).verdict(), Verdict::NoImageVolumes(_)));
    }

    #[test]
    fn a_refusal_counts_until_a_pod_is_made() {
        let quota = [event("job", "2", "FailedCreate", r#"pods "a" is forbidden: exceeded quota"#)];
        let after = |created| snapshot(None, &[exited(created, 75, "busy")], &quota).verdict();
        let cause = "no pod can be made: exceeded quota";
        assert!(matches!(after("1"), Verdict::Held(error) if error.message == cause));
        assert!(matches!(after("3"), Verdict::Working(words) if words.contains("busy")));
    }

    #[test]
    fn an_unschedulable_pod_is_not_held_while_a_node_is_coming() {
        let conditions = json!([{"type": "PodScheduled", "status": "False"}]);
        let pods = [json!({"metadata": {"uid": "pod"}, "status": {"conditions": conditions}})];
        assert!(matches!(snapshot(None, &pods, &[]).verdict(), Verdict::Held(_)));
        let scaling = [event("pod", "1", "TriggeredScaleUp", "")];
        assert!(matches!(snapshot(None, &pods, &scaling).verdict(), Verdict::Working(_)));
    }
}
