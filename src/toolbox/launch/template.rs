//! Builds the Job that unpacks one bundle. `pod` builds its pod, and `rbac` its permissions. No
//! I/O.
//!
//! Users' clusters hold Jobs with a hash of the spec's JSON. Any change to that JSON, even an empty
//! list for a missing one, makes the next launch replace those Jobs. What is no reason to run a
//! Job again is therefore added after the hash is taken.

use std::collections::BTreeMap;

use k8s_openapi::api::batch::v1::{
    Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement,
    PodFailurePolicyOnPodConditionsPattern, PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use super::logins::Logins;
use super::options::{JobOptions, PullMethod};
use super::plan::Plan;
use super::pull_config::PullConfig;
use super::signatures::Signatures;
use crate::cli::log::{JSON_FLAG, LogFormat};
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

/// A service mesh's sidecar never ends, so a Job that has one never completes.
const ISTIO_OPT_OUT_LABEL: (&str, &str) = ("sidecar.istio.io/inject", "false");
const LINKERD_OPT_OUT_ANNOTATION: (&str, &str) = ("linkerd.io/inject", "disabled");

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
        let mut spec = self.job_spec(image, method);
        opt_out_of_meshes(spec.template.metadata.get_or_insert_default());
        if self.options.log_format == LogFormat::Json {
            log_as_json(spec.template.spec.get_or_insert_default());
        }

        let metadata = self.plan.child_metadata(&name);
        let mut job = Job { metadata, spec: Some(spec), status: None };
        self.options.config.annotate(&mut job.metadata);
        job.labels_mut().insert(UNPACK_REF.into(), name);

        let annotations = job.annotations_mut();
        annotations.insert(SPEC_HASH.into(), self.spec_hash(image));
        annotations.insert(SOURCE_IMAGE.into(), image.to_string());
        if let Some(digest) = tag_digest {
            annotations.insert(TAG_DIGEST.into(), digest.into());
        }
        job
    }

    /// The labels that a pod has besides OLM's two.
    pub fn other_pod_labels(&self) -> BTreeMap<String, String> {
        let mut metadata = ObjectMeta::default();
        self.plan.extra_metadata.add_to(&mut metadata);
        opt_out_of_meshes(&mut metadata);
        metadata.labels.unwrap_or_default()
    }

    fn job_spec(&self, image: &Source, method: PullMethod) -> JobSpec {
        let mut labels = BTreeMap::from([(UNPACK_REF.to_owned(), self.name(image))]);
        if self.labels_pod_as_managed {
            labels.insert(MANAGED.into(), "true".into());
        }
        let mut metadata = ObjectMeta { labels: Some(labels), ..ObjectMeta::default() };
        self.plan.extra_metadata.add_to(&mut metadata);
        self.options.config.annotate(&mut metadata);
        JobSpec {
            backoff_limit: Some(BACKOFF_LIMIT.into()),
            // The command line accepts only times that fit.
            active_deadline_seconds: self.options.timeout.as_secs().try_into().ok(),
            ttl_seconds_after_finished: self.options.ttl.as_secs().try_into().ok(),
            pod_failure_policy: Some(pod_failure_policy()),
            template: PodTemplateSpec {
                metadata: Some(metadata),
                spec: Some(self.pod_spec(image, method)),
            },
            ..JobSpec::default()
        }
    }
}

/// A value that the user has given stays.
fn opt_out_of_meshes(pod: &mut ObjectMeta) {
    let (key, value) = ISTIO_OPT_OUT_LABEL;
    pod.labels.get_or_insert_default().entry(key.into()).or_insert(value.into());
    let (key, value) = LINKERD_OPT_OUT_ANNOTATION;
    pod.annotations.get_or_insert_default().entry(key.into()).or_insert(value.into());
}

fn log_as_json(pod: &mut PodSpec) {
    for container in pod.init_containers.iter_mut().flatten().chain(&mut pod.containers) {
        container.args.get_or_insert_default().push(JSON_FLAG.into());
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
