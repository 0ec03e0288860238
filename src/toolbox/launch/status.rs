//! Works out how far the unpacking is, from a Job, its pods and their events. No I/O.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{Event, Pod};

use super::job_ext::{JobExt, PodExt, text};
use super::pod::COPY_CONTAINER;
use crate::cli::termination::TerminationMessage;
use crate::error::{Error, ErrorKind};
use crate::k8s::ObjectExt;
use crate::text::printable;
use crate::toolbox::cluster::{Diagnosis, DiagnosisKind, latest_event, pull_cause};

/// The reasons of the events in which the cluster autoscaler or Karpenter announces a new node.
const SCALE_UP_REASONS: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
/// The API server uses one of these words when an admission rule refuses a pod.
const ADMISSION_WORDS: [&str; 3] = ["forbidden", "denied", "invalid"];

#[derive(Clone, Debug)]
pub enum JobStatus {
    /// The Job is under way. The text says how far it is.
    Progressing(String),
    /// The pod cannot start, for a reason that may pass.
    Blocked(Error),
    /// The node or an admission rule refuses image volumes, though the API server accepts them.
    NoImageVolumes(Error),
    /// The Job has failed, or its pod will never start.
    Failed(Error),
    /// The Job is complete. The message is empty if its pod is gone.
    Unpacked(TerminationMessage),
}

/// What is known of one Job at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub job: Job,
    pub pods: Vec<Pod>,
    /// The events about [`Self::event_subject`].
    pub events: Vec<Event>,
}

impl Snapshot {
    /// The UID of the object whose events matter now: the active pod, or else the Job.
    pub fn event_subject(&self) -> &str {
        match self.active_pod() {
            Some(pod) => text(&pod.metadata.uid),
            None => text(&self.job.metadata.uid),
        }
    }

    pub fn active_pod(&self) -> Option<&Pod> {
        self.newest_pod().filter(|pod| !pod.is_finished())
    }

    /// Timestamps have only whole seconds. Of two pods of the same age, the unfinished one is newer.
    fn newest_pod(&self) -> Option<&Pod> {
        self.pods.iter().max_by_key(|pod| (&pod.metadata.creation_timestamp, !pod.is_finished()))
    }

    pub fn status(&self) -> JobStatus {
        if self.job.true_condition("Complete").is_some() {
            let pod = self.pods.iter().find(|pod| pod.phase() == "Succeeded");
            let message = pod.and_then(Pod::termination_message).unwrap_or_default();
            return JobStatus::Unpacked(TerminationMessage::parse(message));
        }
        if let Some(failed) = self.job.true_condition("Failed") {
            let error = self.last_failure().unwrap_or_else(|| self.explain_condition(failed));
            return JobStatus::Failed(error);
        }
        if let Some(pod) = self.active_pod() {
            return self.status_of_pod(pod);
        }
        match self.pod_refusal() {
            Some(refusal) => self.status_after_refusal(refusal),
            None => JobStatus::Progressing(self.progress_between_pods()),
        }
    }

    /// Why the newest of the failed pods failed.
    pub fn last_failure(&self) -> Option<Error> {
        let failed = self.pods.iter().filter(|pod| pod.phase() == "Failed");
        let pod = failed.max_by_key(|pod| &pod.metadata.creation_timestamp)?;
        Some(self.explain(&Diagnosis::of(pod, &[])?))
    }

    fn status_of_pod(&self, pod: &Pod) -> JobStatus {
        let Some(diagnosis) = Diagnosis::of(pod, &self.events) else {
            return JobStatus::Progressing(self.progress_of_pod(pod));
        };
        let error = self.explain(&diagnosis);
        match diagnosis.kind {
            DiagnosisKind::Unschedulable if self.is_scaling_up_for(pod) => {
                JobStatus::Progressing("waiting for a new node".into())
            }
            DiagnosisKind::CannotStart
                if diagnosis.reason == "CreateContainerError" && self.mounts_image() =>
            {
                JobStatus::NoImageVolumes(error)
            }
            _ if diagnosis.is_final() => JobStatus::Failed(error),
            DiagnosisKind::Unschedulable
            | DiagnosisKind::ImagePull(_)
            | DiagnosisKind::CannotStart => JobStatus::Blocked(error),
            // When a container has ended, the Job's failure policy decides what happens next.
            _ => JobStatus::Progressing("unpacking".into()),
        }
    }

    fn progress_of_pod(&self, pod: &Pod) -> String {
        if pod.phase() != "Pending" {
            return "unpacking".into();
        }
        match pod.node_name() {
            Some(node) => format!("starting on {}", printable(node)),
            None => self.pending(),
        }
    }

    fn progress_between_pods(&self) -> String {
        if self.pods.is_empty() {
            return self.pending();
        }
        match self.last_failure() {
            Some(error) if error.kind == ErrorKind::Temporary => {
                format!("to be tried again: {}", error.message)
            }
            _ => "unpacking".into(),
        }
    }

    fn pending(&self) -> String {
        format!("job.batch/{} is pending", self.job.name())
    }

    fn mounts_image(&self) -> bool {
        self.job.mounted_image().is_some()
    }

    fn is_scaling_up_for(&self, pod: &Pod) -> bool {
        let announces_node = |event: &Event| SCALE_UP_REASONS.contains(&text(&event.reason));
        latest_event(&self.events, text(&pod.metadata.uid), announces_node).is_some()
    }

    /// The event that says why the Job cannot create a pod, unless it has created one since.
    fn pod_refusal(&self) -> Option<&Event> {
        let last_pod_created = self.newest_pod().map(|pod| &pod.metadata.creation_timestamp);
        latest_event(&self.events, text(&self.job.metadata.uid), |event| {
            text(&event.reason) == "FailedCreate"
                && last_pod_created.is_none_or(|created| event.last_timestamp > *created)
        })
    }

    fn status_after_refusal(&self, refusal: &Event) -> JobStatus {
        let message = printable(text(&refusal.message).trim_start_matches("Error creating: "));
        // The pod's name differs in each refusal, which would make each one look like a new cause.
        let cause = message.split_once("\" is forbidden: ").map_or(&*message, |(_, cause)| cause);
        let error = ErrorKind::Refused.because(format!("no pod can be made: {cause}"));

        let is_admission_rule = ADMISSION_WORDS.iter().any(|word| message.contains(word));
        if message.contains("exceeded quota") {
            let help = "raise the namespace's ResourceQuota, or lower --parallel";
            JobStatus::Blocked(error.help(help))
        } else if !is_admission_rule || message.contains("service account") {
            // A webhook may be down, or the API server may not have seen the new account yet.
            JobStatus::Blocked(error)
        } else if message.contains("volume") && self.mounts_image() {
            JobStatus::NoImageVolumes(error)
        } else {
            JobStatus::Failed(error.help("change the flags or the admission rule that this names"))
        }
    }

    fn explain_condition(&self, failed: &JobCondition) -> Error {
        let kind =
            if self.job.exceeded_deadline() { ErrorKind::Temporary } else { ErrorKind::Unforeseen };
        kind.because(printable(&format!("{}: {}", text(&failed.reason), text(&failed.message))))
    }

    fn explain(&self, diagnosis: &Diagnosis) -> Error {
        let refused = |help| ErrorKind::Refused.because(diagnosis.to_string()).help(help);
        match &diagnosis.kind {
            DiagnosisKind::Exited(code) => explain_exit(diagnosis, *code),
            DiagnosisKind::ImagePull(image) => self.explain_pull(diagnosis, image),
            DiagnosisKind::Unschedulable => {
                refused("check --node-selector and --toleration, or raise --pending-timeout")
            }
            // These are `FailedMount` and the other events about the pod's setup.
            DiagnosisKind::CannotStart if diagnosis.reason.starts_with("Failed") => {
                refused("check the node, or raise --pending-timeout")
            }
            DiagnosisKind::CannotStart if diagnosis.container == COPY_CONTAINER => {
                refused("the bundle's image cannot be run as a container: try another --pull-by")
            }
            DiagnosisKind::CannotStart => {
                refused("check that --unpacker-image names an image of bundle-unpacker")
            }
            DiagnosisKind::OutOfMemory => ErrorKind::TooLarge.because(diagnosis.to_string()),
            DiagnosisKind::Stopped | DiagnosisKind::ProbeFailing => {
                ErrorKind::Temporary.because(diagnosis.to_string())
            }
        }
    }

    fn explain_pull(&self, diagnosis: &Diagnosis, container_image: &str) -> Error {
        // An image volume has no status of its own, so its failure shows in the container's.
        let bundle_image = match self.job.mounted_image() {
            Some(mounted) if diagnosis.message.contains(mounted) => Some(mounted),
            _ if diagnosis.container == COPY_CONTAINER => Some(container_image),
            _ => None,
        };
        let (final_kind, role, advice) = match bundle_image {
            Some(_) => (ErrorKind::Unavailable, "bundle", "check the reference"),
            None => (ErrorKind::Refused, "unpacker", "check --unpacker-image"),
        };

        let image = bundle_image.unwrap_or(container_image);
        let cause = pull_cause(image, &diagnosis.message);
        let kind = if diagnosis.is_final() { final_kind } else { ErrorKind::Temporary };
        kind.because(printable(&format!("the node cannot pull the {role} image {image}: {cause}")))
            .help(format!("{advice}, and pass --pull-secret if its registry needs credentials"))
    }
}

/// If `unpack` has failed, this is its own error.
fn explain_exit(diagnosis: &Diagnosis, exit_code: i32) -> Error {
    match ErrorKind::from_exit_code(exit_code) {
        Some(kind) if !diagnosis.message.is_empty() => {
            TerminationMessage::parse(&diagnosis.message).into_error(kind)
        }
        Some(kind) => kind.because(diagnosis.to_string()),
        None => ErrorKind::Unforeseen.because(diagnosis.to_string()),
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn snapshot(ending: Option<(&str, &str)>, pods: &[Value], events: &[Value]) -> Snapshot {
        let conditions = ending.map(|(name, reason)| {
            json!([{"type": name, "status": "True", "reason": reason, "message": "over"}])
        });
        let volumes = json!([{"image": {"reference": "example.com/bundle:v1"}}]);
        let job = json!({
            "metadata": {"uid": "job"},
            "spec": {"template": {"spec": {"volumes": volumes}}},
            "status": {"conditions": conditions},
        });
        Snapshot {
            job: serde_json::from_value(job).unwrap(),
            pods: serde_json::from_value(json!(pods)).unwrap(),
            events: serde_json::from_value(json!(events)).unwrap(),
        }
    }

    fn time(second: &str) -> String {
        format!("2025-01-01T00:00:0{second}Z")
    }

    fn pod(created: &str, phase: &str, state: Value) -> Value {
        json!({
            "metadata": {"uid": "pod", "creationTimestamp": time(created)},
            "status": {"phase": phase, "containerStatuses": [{"name": "unpack", "state": state}]},
        })
    }

    fn exited(created: &str, code: i32, message: &str) -> Value {
        pod(created, "Failed", json!({"terminated": {"exitCode": code, "message": message}}))
    }

    fn waiting(reason: &str, message: &str) -> JobStatus {
        let pod = pod("1", "Pending", json!({"waiting": {"reason": reason, "message": message}}));
        snapshot(None, &[pod], &[]).status()
    }

    pub fn event(uid: &str, at: &str, reason: &str, message: &str) -> Value {
        json!({"involvedObject": {"uid": uid}, "lastTimestamp": time(at), "reason": reason, "message": message})
    }

    #[track_caller]
    fn failure(status: JobStatus) -> Error {
        let JobStatus::Failed(error) = status else { panic!("{status:?}") };
        error
    }

    #[test]
    fn a_failed_job_ends_as_its_last_pod_did() {
        let pods = [exited("2", 3, "invalid\nhelp: fix it\na.yaml:1\x1b"), exited("1", 75, "busy")];
        let error = failure(snapshot(Some(("Failed", "PodFailurePolicy")), &pods, &[]).status());
        assert_eq!(error.kind, ErrorKind::Invalid);
        assert_eq!(error.to_string(), "invalid\na.yaml:1\\u{1b}\nhelp: fix it");
    }

    #[test]
    fn a_job_past_its_deadline_may_be_tried_again() {
        let error = failure(snapshot(Some(("Failed", "DeadlineExceeded")), &[], &[]).status());
        assert_eq!(error.kind, ErrorKind::Temporary);
    }

    #[test]
    fn an_image_volume_is_told_from_the_unpacker_image() {
        let kind = |message| failure(waiting("ErrImagePull", message)).kind;
        assert_eq!(kind("example.com/bundle:v1: not found"), ErrorKind::Unavailable);
        assert_eq!(kind("example.com/unpacker:v1: not found"), ErrorKind::Refused);
        assert!(matches!(waiting("ErrImagePull", "i/o timeout"), JobStatus::Blocked(_)));
    }

    #[test]
    fn a_runtime_or_a_rule_without_image_volumes_is_recognised() {
        assert!(matches!(waiting("CreateContainerError", "mkdir"), JobStatus::NoImageVolumes(_)));
        let refusal = event("job", "1", "FailedCreate", "forbidden: restricted volume types");
        assert!(matches!(snapshot(None, &[], &[refusal]).status(), JobStatus::NoImageVolumes(_)));
    }

    #[test]
    fn a_refusal_counts_until_a_pod_is_made() {
        let quota = [event("job", "2", "FailedCreate", r#"pods "a" is forbidden: exceeded quota"#)];
        let after = |created| snapshot(None, &[exited(created, 75, "busy")], &quota).status();
        let cause = "no pod can be made: exceeded quota";
        assert!(matches!(after("1"), JobStatus::Blocked(error) if error.message == cause));
        assert!(matches!(after("3"), JobStatus::Progressing(words) if words.contains("busy")));
    }

    #[test]
    fn an_unschedulable_pod_is_not_held_while_a_node_is_coming() {
        let conditions = json!([{"type": "PodScheduled", "status": "False"}]);
        let pods = [json!({"metadata": {"uid": "pod"}, "status": {"conditions": conditions}})];
        assert!(matches!(snapshot(None, &pods, &[]).status(), JobStatus::Blocked(_)));
        let scaling = [event("pod", "1", "TriggeredScaleUp", "")];
        assert!(matches!(snapshot(None, &pods, &scaling).status(), JobStatus::Progressing(_)));
    }
}
