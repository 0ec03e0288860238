//! Works out how far the unpacking is, from a Job, its pods and their events. No I/O.

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{Event, Pod};

use super::causes::{self, diagnose, explain, explain_condition};
use super::job_ext::{JobExt, PodExt};
use super::pod::BUNDLE_VOLUME;
use crate::cli::termination::TerminationMessage;
use crate::cluster::{QUOTA_NOT_READY, reason_of_refusal};
use crate::error::{Error, ErrorKind};
use crate::k8s::ObjectExt;
use crate::reason::Reason;
use crate::text::printable;
use crate::toolbox::cluster::{DiagnosisKind, latest_event, text};

/// The reasons of the events in which the cluster autoscaler or Karpenter announces a new node.
const SCALE_UP_REASONS: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
/// The API server uses one of these words when an admission rule refuses a pod.
const ADMISSION_WORDS: [&str; 3] = ["forbidden", "denied", "invalid"];
/// A webhook may be down, or the API server may not have seen the new account yet.
const PASSING_WORDS: [&str; 2] = ["failed calling webhook", "error looking up service account"];
/// The API server uses one of these when a pod's resources do not suit a LimitRange. The last is
/// for a request above the range's default limit.
const LIMIT_RANGE_WORDS: [&str; 4] = [
    " usage per Container",
    " usage per Pod",
    " limit to request ratio per ",
    "resources.requests: Invalid",
];

pub const ADMISSION_HELP: &str = "meet the admission rule with --label, --annotation, --config or other flags, or change the rule";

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
    /// Our container has stored the bundle.
    Unpacked,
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

    /// Timestamps have only whole seconds. Of two pods of the same age, the unfinished one is
    /// newer.
    fn newest_pod(&self) -> Option<&Pod> {
        self.pods.iter().max_by_key(|pod| (&pod.metadata.creation_timestamp, !pod.is_finished()))
    }

    pub fn status(&self) -> JobStatus {
        // An injected container may keep the Job from completing, or make it fail.
        let has_unpacked = self.pods.iter().any(Pod::has_unpacked);
        if self.job.true_condition("Complete").is_some()
            || (has_unpacked && (self.job.is_finished() || self.is_held_by_sidecar()))
        {
            return JobStatus::Unpacked;
        }
        if let Some(failed) = self.job.true_condition("Failed") {
            return JobStatus::Failed(self.cause_of(failed));
        }
        if let Some(pod) = self.active_pod() {
            return self.status_of_pod(pod);
        }
        match self.pod_refusal() {
            Some(refusal) => self.status_after_refusal(refusal),
            None => JobStatus::Progressing(self.progress_between_pods()),
        }
    }

    /// Whether our container has ended, and a sidecar keeps the Job from ending in the same way.
    pub fn is_held_by_sidecar(&self) -> bool {
        let holds_the_job = |pod: &Pod| match pod.phase() {
            "Succeeded" => false,
            "Failed" => pod.has_unpacked(),
            // The Job replaces a pod that is being deleted.
            _ => pod.end_of_unpack().is_some() && !pod.is_terminating(),
        };
        !self.job.is_finished()
            && self.pods.iter().any(|pod| pod.has_plain_sidecar() && holds_the_job(pod))
    }

    /// What `unpack` has said in the pod that succeeded, or else in the last one. It is empty if
    /// the pods are gone.
    pub fn termination_message(&self) -> TerminationMessage {
        let ended = self.pods.iter().filter(|pod| pod.end_of_unpack().is_some());
        let pod = ended.max_by_key(|pod| (pod.has_unpacked(), &pod.metadata.creation_timestamp));
        let end = pod.and_then(Pod::end_of_unpack);
        TerminationMessage::parse(end.map_or("", |end| text(&end.message)))
    }

    /// Why the newest of the failed pods failed.
    pub fn last_failure(&self) -> Option<Error> {
        self.failures().next()
    }

    /// The newest comes first.
    fn failures(&self) -> impl Iterator<Item = Error> {
        let mut failed: Vec<_> = self.pods.iter().filter(|pod| pod.phase() == "Failed").collect();
        failed.sort_by_key(|pod| &pod.metadata.creation_timestamp);
        failed.into_iter().rev().filter_map(|pod| Some(explain(&self.job, &diagnose(pod, &[])?)))
    }

    fn cause_of(&self, failed: &JobCondition) -> Error {
        // A pod that the Job's deadline has stopped knows only of the signal.
        let is_cut_short =
            |error: &Error| self.job.exceeded_deadline() && error.reason == Reason::Interrupted;
        let cause = self.failures().find(|error| !is_cut_short(error));
        cause.unwrap_or_else(|| explain_condition(&self.job, failed))
    }

    fn status_of_pod(&self, pod: &Pod) -> JobStatus {
        let Some(diagnosis) = diagnose(pod, &self.events) else {
            return JobStatus::Progressing(self.progress_of_pod(pod));
        };
        let error = explain(&self.job, &diagnosis);
        match diagnosis.kind {
            _ if self.is_held_by_sidecar() || diagnosis.is_final() => JobStatus::Failed(error),
            _ if causes::is_of_injected_container(&diagnosis) => JobStatus::Blocked(error),
            DiagnosisKind::Unschedulable if self.is_scaling_up_for(pod) => {
                JobStatus::Progressing("waiting for a new node".into())
            }
            DiagnosisKind::CannotStart
                if diagnosis.reason == "CreateContainerError" && self.mounts_image() =>
            {
                JobStatus::NoImageVolumes(error.reason(Reason::ImageVolumeUnsupported))
            }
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
        let error = |kind: ErrorKind| kind.because(format!("no pod can be made: {cause}"));
        let refused = |reason| error(ErrorKind::Refused).reason(reason);
        let has_any = |words: &[&str]| words.iter().any(|word| message.contains(word));

        if message.contains(QUOTA_NOT_READY) {
            JobStatus::Blocked(error(ErrorKind::Temporary).help("launch again in a moment"))
        } else if message.contains("exceeded quota") {
            JobStatus::Blocked(refused(Reason::QuotaExceeded).help(
                "raise the namespace's ResourceQuota, or lower --parallel or the resources in --config",
            ))
        } else if message.contains("failed quota") {
            let help = "give the pod the resources that the quota counts, with --config FILE";
            JobStatus::Failed(refused(Reason::QuotaExceeded).help(help))
        } else if let Some(reason) = reason_of_refusal(&message) {
            JobStatus::Failed(refused(reason))
        } else if has_any(&LIMIT_RANGE_WORDS) {
            let help =
                "give the pod resources that the namespace's LimitRange allows, with --config FILE";
            JobStatus::Failed(refused(Reason::LimitRangeViolated).help(help))
        } else if !has_any(&ADMISSION_WORDS) || has_any(&PASSING_WORDS) {
            JobStatus::Blocked(refused(Reason::ClusterRefused))
        } else if self.mounts_image() && blames_image_volume(&message) {
            JobStatus::NoImageVolumes(refused(Reason::ImageVolumeUnsupported))
        } else {
            JobStatus::Failed(refused(Reason::AdmissionDenied).help(ADMISSION_HELP))
        }
    }
}

/// Pod Security names each volume that it refuses, and one from `--config` may be the only one.
fn blames_image_volume(message: &str) -> bool {
    let names_volumes = message.contains("volume \"") || message.contains("volumes \"");
    if names_volumes {
        message.contains(&format!("\"{BUNDLE_VOLUME}\""))
    } else {
        message.contains("volume")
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
        let volumes = json!([{"name": "bundle", "image": {"reference": "example.com/bundle:v1"}}]);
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
    fn the_signal_that_a_jobs_deadline_sends_is_not_the_cause() {
        let reason = |pods| {
            failure(snapshot(Some(("Failed", "DeadlineExceeded")), pods, &[]).status()).reason
        };
        let stopped = exited("2", 75, "stopped by SIGTERM\nreason: Interrupted");
        let pods = [stopped, exited("1", 75, "busy\nreason: RateLimited")];
        assert_eq!(reason(&pods), Reason::RateLimited);
        assert_eq!(reason(&pods[..1]), Reason::DeadlineExceeded);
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
    fn each_refusal_of_a_pod_has_its_reason_and_only_some_may_pass() {
        for (cause, reason, may_pass) in [
            ("status unknown for quota: q, resources: pods", Reason::TemporaryFailure, true),
            ("exceeded quota: q, requested: pods=1", Reason::QuotaExceeded, true),
            ("failed quota: q: must specify limits.cpu", Reason::QuotaExceeded, false),
            ("minimum memory usage per Pod is 1Gi", Reason::LimitRangeViolated, false),
            (
                "cpu max limit to request ratio per Container is 2",
                Reason::LimitRangeViolated,
                false,
            ),
            ("ValidatingAdmissionPolicy 'p' denied request", Reason::AdmissionDenied, false),
            ("denied request: name another service account", Reason::AdmissionDenied, false),
            ("error looking up service account a/b: not found", Reason::ClusterRefused, true),
        ] {
            let message = format!("Error creating: pods \"a\" is forbidden: {cause}");
            let seen = match snapshot(None, &[], &[event("job", "1", "FailedCreate", &message)])
                .status()
            {
                JobStatus::Blocked(error) => (error.reason, true),
                status => (failure(status).reason, false),
            };
            assert_eq!(seen, (reason, may_pass), "{cause}");
        }
    }

    #[test]
    fn only_the_refusal_of_our_own_volume_rules_out_image_volumes() {
        assert!(blames_image_volume(r#"volume "bundle" uses restricted volume type "unknown""#));
        assert!(blames_image_volume("image volumes are not allowed to be used"));
        assert!(!blames_image_volume(r#"volume "mine" uses restricted volume type "hostPath""#));
    }

    #[test]
    fn a_pod_that_ran_out_of_time_points_to_the_flag_that_gives_it_more() {
        let message = "no answer\nhelp: try again later, or raise --timeout";
        let pods = [exited("1", 75, message)];
        let error = snapshot(None, &pods, &[]).last_failure().unwrap();
        assert!(error.help.unwrap().contains("--job-timeout"));
    }

    #[test]
    fn a_pull_by_the_node_fails_with_its_exact_reason() {
        let rejected = "SignatureValidationFailed: Source image rejected";
        for (state, cause, reason) in [
            ("ErrImagePull", "not found", Reason::ImageNotFound),
            ("ErrImagePull", "401 Unauthorized", Reason::RegistryUnauthorized),
            ("ErrImagePull", "x509: unknown authority", Reason::UntrustedCertificate),
            ("SignatureValidationFailed", "invalid signature", Reason::SignatureInvalid),
            ("SignatureValidationFailed", "but no signature exists", Reason::SignatureMissing),
            ("ImagePullBackOff", rejected, Reason::SignatureInvalid),
        ] {
            let error = failure(waiting(state, &format!("example.com/bundle:v1: {cause}")));
            assert_eq!((error.kind, error.reason), (ErrorKind::Unavailable, reason), "{cause}");
        }
        let ours = failure(waiting("SignatureValidationFailed", "example.com/unpacker:v1"));
        assert_eq!(ours.reason, Reason::UnpackerImageUnavailable);
    }

    #[test]
    fn the_troubles_of_a_sidecar_are_not_ours() {
        let beside = |ours: Value| {
            let mut pod = pod("1", "Pending", ours);
            let broken = json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}});
            let containers = pod["status"]["containerStatuses"].as_array_mut().unwrap();
            containers.insert(0, json!({"name": "proxy", "state": broken}));
            let probes = [("Unhealthy", "503"), ("Killing", "proxy failed liveness probe")];
            snapshot(None, &[pod], &probes.map(|(why, text)| event("pod", "1", why, text))).status()
        };
        assert!(matches!(beside(json!({"running": {}})), JobStatus::Progressing(_)));
        assert!(matches!(beside(json!({"terminated": {"exitCode": 0}})), JobStatus::Unpacked));
        let ended = json!({"exitCode": 5, "message": "unsigned\nreason: SignatureMissing"});
        assert_eq!(failure(beside(json!({"terminated": ended}))).reason, Reason::SignatureMissing);
        let killed = json!({"exitCode": 137, "reason": "OOMKilled"});
        assert_eq!(failure(beside(json!({"terminated": killed}))).reason, Reason::OutOfMemory);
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
