//! Builds the Job that unpacks one bundle. `pod` builds its pod, and `rbac` its permissions. No I/O.
//!
//! Users' clusters hold Jobs with a hash of the spec's JSON. Any change to that JSON, even an empty
//! list for a missing one, makes the next launch replace those Jobs.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::{
    Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement,
    PodFailurePolicyOnPodConditionsPattern, PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use super::logins::Logins;
use super::options::{JobOptions, PullMethod};
use super::plan::Plan;
use super::pull_config::PullConfig;
use super::signatures::Signatures;
use crate::error::ErrorKind;
use crate::source::Source;
use crate::text::short_hash;
use crate::toolbox::olm::labels::{MANAGED, SOURCE_IMAGE, UNPACK_REF};

/// Jobs are compared by this annotation, since admission webhooks change the spec itself.
pub const SPEC_HASH: &str = "bundle-unpacker/spec-hash";
/// The digest of the bundle's tag when the Job was created. A pod cannot see what its node pulled.
pub const TAG_DIGEST: &str = "bundle-unpacker/tag-digest";
/// The number of pods after the first. Each pod also retries by itself, so these are only for what
/// a pod cannot fix.
pub const BACKOFF_LIMIT: u8 = 3;

/// Another pod would fail in the same way.
const PERMANENT_FAILURES: [ErrorKind; 5] = [
    ErrorKind::Usage,
    ErrorKind::Invalid,
    ErrorKind::TooLarge,
    ErrorKind::Unavailable,
    ErrorKind::Refused,
];

/// Everything that the Jobs of one launch are built from.
pub struct Template {
    pub plan: Plan,
    pub options: JobOptions,
    pub pull_config: PullConfig,
    pub logins: Logins,
    pub signatures: Signatures,
    /// Whether the user may read the plan, since RBAC lets nobody grant what they lack. A Job that
    /// may not read its plan never takes over a ConfigMap from an earlier plan of that name.
    pub may_read_plan: bool,
    /// OpenShift gives each pod a user from its namespace's range, and refuses any other.
    pub cluster_assigns_users: bool,
    /// False where OLM's NetworkPolicy would block the pull of a pod with the label `olm.managed`.
    pub labels_pod_as_managed: bool,
}

impl Template {
    /// The name of the bundle's ConfigMap, and also of its Job, ServiceAccount, Role and binding.
    pub fn name(&self, image: &Source) -> String {
        image.configmap_name(Some(&self.plan.owner.name))
    }

    /// The hash is the same whichever method `--pull-by node` chooses.
    pub fn spec_hash(&self, image: &Source) -> String {
        // Going through a `Value` sorts the keys.
        let spec = json!(self.job_spec(image, self.options.method));
        short_hash(&spec.to_string(), 16)
    }

    pub fn job(&self, image: &Source, method: PullMethod, tag_digest: Option<&str>) -> Job {
        let name = self.name(image);
        let mut job = Job {
            metadata: self.plan.child_metadata(&name),
            spec: Some(self.job_spec(image, method)),
            status: None,
        };
        job.labels_mut().insert(UNPACK_REF.into(), name);

        let annotations = job.annotations_mut();
        annotations.insert(SPEC_HASH.into(), self.spec_hash(image));
        annotations.insert(SOURCE_IMAGE.into(), image.to_string());
        if let Some(digest) = tag_digest {
            annotations.insert(TAG_DIGEST.into(), digest.into());
        }
        job
    }

    fn job_spec(&self, image: &Source, method: PullMethod) -> JobSpec {
        let mut labels = BTreeMap::from([(UNPACK_REF.to_owned(), self.name(image))]);
        if self.labels_pod_as_managed {
            labels.insert(MANAGED.into(), "true".into());
        }
        JobSpec {
            backoff_limit: Some(BACKOFF_LIMIT.into()),
            // The command line accepts only times that fit.
            active_deadline_seconds: self.options.timeout.as_secs().try_into().ok(),
            ttl_seconds_after_finished: self.options.ttl.as_secs().try_into().ok(),
            pod_failure_policy: Some(pod_failure_policy()),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels: Some(labels), ..ObjectMeta::default() }),
                spec: Some(self.pod_spec(image, method)),
            },
            ..JobSpec::default()
        }
    }
}

fn pod_failure_policy() -> PodFailurePolicy {
    let ignore_disruptions = PodFailurePolicyRule {
        action: "Ignore".into(),
        on_pod_conditions: Some(vec![PodFailurePolicyOnPodConditionsPattern {
            type_: "DisruptionTarget".into(),
            status: "True".into(),
        }]),
        on_exit_codes: None,
    };
    PodFailurePolicy {
        rules: vec![
            ignore_disruptions,
            exit_code_rule("FailJob", &PERMANENT_FAILURES),
            exit_code_rule("Count", &[ErrorKind::Temporary]),
        ],
    }
}

fn exit_code_rule(action: &str, kinds: &[ErrorKind]) -> PodFailurePolicyRule {
    PodFailurePolicyRule {
        action: action.into(),
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            operator: "In".into(),
            values: kinds.iter().map(|kind| kind.exit_code().into()).collect(),
            container_name: None,
        }),
        on_pod_conditions: None,
    }
}
