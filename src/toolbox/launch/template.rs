//! The objects that unpack one bundle, as plain values. No I/O.

use serde_json::{Value, json};

use super::logins::Logins;
use super::options::{JobOptions, PullMethod};
use super::plan::{Plan, tidy};
use super::pull_config::PullConfig;
use super::signatures::Signatures;
use super::token;
use crate::cli::copy_bundle;
use crate::error::ErrorKind;
use crate::k8s::{Kind, Manifest, literal, merge};
use crate::olm::labels::{MANAGED, SOURCE_IMAGE, UNPACK_REF};
use crate::pack::{self, PackOptions};
use crate::source::Source;
use crate::store::Owner;
use crate::text::short_hash;

/// Jobs are compared by this, since admission webhooks change the spec itself.
pub const SPEC_HASH: &str = "bundle-unpacker/spec-hash";
/// The digest of the bundle's tag when the Job was made. A pod cannot see what its node pulled.
pub const TAG_DIGEST: &str = "bundle-unpacker/tag-digest";

const UNPACK_CONTAINER: &str = "unpack";
/// The only container that is made from the bundle's image.
pub const COPY_CONTAINER: &str = "copy-bundle";
/// Pods after the first. Each also retries by itself, so these are for what a pod cannot fix.
const RETRIES: u32 = 3;
/// The user of our own image. A bundle image names none, which means root.
const NOBODY: u32 = 65532;
/// A quarter above the 256 MiB that the limits on a bundle are chosen to keep us within.
const MEMORY_LIMIT: &str = "320Mi";
const BUNDLE_MOUNT: &str = "/bundle";
/// These two are in the bundle's image too, where they must hide none of its folders.
const TOOL_MOUNT: &str = "/.bundle-unpacker";
const COPY_MOUNT: &str = "/.bundle-unpacker-copy";
/// Twice the largest bundle, since each of its files takes whole blocks.
const COPY_SIZE_LIMIT: &str = "128Mi";

pub struct Template {
    pub plan: Plan,
    pub options: JobOptions,
    pub pull_config: PullConfig,
    pub logins: Logins,
    pub signatures: Signatures,
    /// RBAC lets nobody grant what they lack. A Job that may not read its plan never takes a
    /// ConfigMap from an earlier plan of that name.
    pub may_read_plan: bool,
    /// OpenShift gives each pod a user from its namespace's range, and refuses any other.
    pub cluster_assigns_users: bool,
    /// False where OLM's network policy would cut off a pod with the label `olm.managed`.
    pub labels_pod_as_managed: bool,
}

impl Template {
    /// The name of the bundle's ConfigMap, and of each object that serves to fill it.
    pub fn name(&self, image: &Source) -> String {
        image.configmap_name(Some(&self.plan.owner.name))
    }

    /// The Job's account, Role and binding. `was_split` says that there may be parts to delete.
    pub fn access(&self, image: &Source, was_split: bool) -> [Manifest; 3] {
        let name = self.name(image);
        let rule = |kind: &str, verbs: &[&str], names: Vec<String>| json!({"apiGroups": [""], "resources": [kind], "verbs": verbs, "resourceNames": names});
        // RBAC cannot restrict `create` to a name.
        let mut rules = vec![
            rule("configmaps", &["create"], Vec::new()),
            rule("configmaps", &["get", "update"], vec![name.clone()]),
        ];
        if self.options.pack.split || was_split {
            let parts = (1..pack::MAX_SLOTS).map(|index| pack::part_name(&name, index));
            rules.push(rule("configmaps", &["get", "update", "delete"], parts.collect()));
        }
        if self.may_read_plan {
            let Kind { group, plural, .. } = Kind::INSTALL_PLAN;
            let mut reading = rule(&plural, &["get"], vec![self.plan.owner.name.clone()]);
            merge(&mut reading, json!({"apiGroups": [group]}));
            rules.push(reading);
        }
        let pull_secrets = self.logins.secrets_for(image);
        if self.options.method == PullMethod::Registry && !pull_secrets.is_empty() {
            rules.push(rule("secrets", &["get"], pull_secrets.to_vec()));
        }
        let binding = json!({
            "roleRef": {"apiGroup": Kind::ROLE.group, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.plan.namespace}],
        });
        [
            (Kind::SERVICE_ACCOUNT, json!({"automountServiceAccountToken": false})),
            (Kind::ROLE, json!({"rules": rules})),
            (Kind::ROLE_BINDING, binding),
        ]
        .map(|(kind, body)| self.plan.object(kind, &name, body))
    }

    /// The same whichever method `--pull-by node` settles on.
    pub fn spec_hash(&self, image: &Source) -> String {
        short_hash(&tidy(self.job_spec(image, self.options.method)).to_string(), 16)
    }

    pub fn job(&self, image: &Source, method: PullMethod, tag_digest: Option<&str>) -> Manifest {
        let name = self.name(image);
        let annotations = json!({
            SPEC_HASH: self.spec_hash(image),
            TAG_DIGEST: tag_digest,
            SOURCE_IMAGE: image.to_string(),
        });
        let metadata = json!({"labels": {UNPACK_REF: name}, "annotations": annotations});
        let body = json!({"metadata": metadata, "spec": self.job_spec(image, method)});
        self.plan.object(Kind::JOB, &name, body)
    }

    fn job_spec(&self, image: &Source, method: PullMethod) -> Value {
        use ErrorKind::{Invalid, Refused, Temporary, TooLarge, Unavailable, Usage};
        let on_exit = |action: &str, kinds: &[ErrorKind]| {
            let codes: Vec<u8> = kinds.iter().map(|kind| kind.exit_code()).collect();
            json!({"action": action, "onExitCodes": {"operator": "In", "values": codes}})
        };
        let disrupted = json!([{"type": "DisruptionTarget", "status": "True"}]);
        json!({
            "backoffLimit": RETRIES,
            "activeDeadlineSeconds": self.options.timeout.as_secs(),
            "ttlSecondsAfterFinished": self.options.ttl.as_secs(),
            "podFailurePolicy": {"rules": [
                {"action": "Ignore", "onPodConditions": disrupted},
                on_exit("FailJob", &[Usage, Invalid, TooLarge, Unavailable, Refused]),
                on_exit("Count", &[Temporary]),
            ]},
            "template": {
                "metadata": {"labels": {MANAGED: self.labels_pod_as_managed.then_some("true"), UNPACK_REF: self.name(image)}},
                "spec": self.pod_spec(image, method),
            },
        })
    }

    fn pod_spec(&self, image: &Source, method: PullMethod) -> Value {
        let Self { options, logins, .. } = self;
        let mut node_selector = options.node_selector.clone();
        node_selector.entry("kubernetes.io/os".into()).or_insert("linux".into());
        let pull_secrets: Vec<Value> =
            logins.secrets_for(image).iter().map(|name| json!({"name": name})).collect();
        let mut spec = json!({
            "restartPolicy": "Never",
            "serviceAccountName": self.name(image),
            "automountServiceAccountToken": true,
            "enableServiceLinks": false,
            "imagePullSecrets": pull_secrets,
            "nodeSelector": node_selector,
            "tolerations": options.tolerations,
            "priorityClassName": options.priority_class,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        });
        let own_part = match method {
            PullMethod::Registry => self.pulling_itself(image),
            PullMethod::ImageVolume => self.mounting_the_image(image),
            PullMethod::InitContainer => self.copying_from_the_image(image),
        };
        merge(&mut spec, own_part);
        spec
    }

    fn pulling_itself(&self, image: &Source) -> Value {
        let PullConfig { flags, environment, settings, .. } = &self.pull_config;
        let mut arguments = self.arguments(image, &format!("docker://{image}"));
        arguments.extend(flags.iter().map(|flag| literal(flag)));
        for name in self.logins.secrets_for(image) {
            arguments.push(format!("--pull-secret={name}"));
        }
        let (volume, mount) = settings.clone().unzip();
        let own =
            json!({"args": arguments, "env": environment, "volumeMounts": Vec::from_iter(mount)});
        json!({"containers": [self.container(own)], "volumes": Vec::from_iter(volume)})
    }

    fn mounting_the_image(&self, image: &Source) -> Value {
        let own = json!({
            "args": self.arguments_for_files(image, BUNDLE_MOUNT),
            "volumeMounts": [{"name": "bundle", "mountPath": BUNDLE_MOUNT, "readOnly": true}],
        });
        let source =
            json!({"reference": self.pulled(image), "pullPolicy": self.pull_policy(image)});
        json!({"containers": [self.container(own)], "volumes": [{"name": "bundle", "image": source}]})
    }

    /// The bundle's image decides what its container's variables and files are, and so perhaps what
    /// runs there. That container therefore gets no token, and has ended before ours starts.
    fn copying_from_the_image(&self, image: &Source) -> Value {
        let tool = format!("{TOOL_MOUNT}/bundle-unpacker");
        let copy_self = json!({
            "name": "copy-self",
            "args": ["copy-self", tool],
            "volumeMounts": [{"name": "tool", "mountPath": TOOL_MOUNT}],
        });
        let copy_bundle = json!({
            "name": COPY_CONTAINER,
            "image": self.pulled(image),
            "imagePullPolicy": self.pull_policy(image),
            "command": [tool],
            "args": [copy_bundle::NAME, "/", COPY_MOUNT],
            "volumeMounts": [
                {"name": "tool", "mountPath": TOOL_MOUNT, "readOnly": true},
                {"name": "bundle", "mountPath": COPY_MOUNT},
            ],
        });
        let unpack = json!({
            "args": self.arguments_for_files(image, BUNDLE_MOUNT),
            "volumeMounts": [
                {"name": "bundle", "mountPath": BUNDLE_MOUNT, "readOnly": true},
                token::mount(),
            ],
        });
        json!({
            "automountServiceAccountToken": false,
            "securityContext": {"runAsUser": (!self.cluster_assigns_users).then_some(NOBODY)},
            "initContainers": [self.container(copy_self), self.container(copy_bundle)],
            "containers": [self.container(unpack)],
            "volumes": [
                {"name": "tool", "emptyDir": {}},
                {"name": "bundle", "emptyDir": {"sizeLimit": COPY_SIZE_LIMIT}},
                {"name": token::VOLUME, "projected": token::projection()},
            ],
        })
    }

    fn container(&self, own: Value) -> Value {
        let mut container = json!({
            "name": UNPACK_CONTAINER,
            "image": self.options.unpacker_image,
            "resources": {
                "requests": {"cpu": "10m", "memory": "50Mi"},
                "limits": {"cpu": "1", "memory": MEMORY_LIMIT},
            },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        merge(&mut container, own);
        container
    }

    fn arguments_for_files(&self, image: &Source, directory: &str) -> Vec<String> {
        let mut arguments = self.arguments(image, &format!("dir:{directory}"));
        arguments.push(format!("--source-image={}", self.pulled(image)));
        let keys = self.signatures.pin(image).into_iter().flat_map(|it| &it.keys);
        arguments.extend(keys.map(|key| format!("--source-verified-key={key}")));
        arguments
    }

    fn arguments(&self, image: &Source, source: &str) -> Vec<String> {
        let Owner { name, uid } = &self.plan.owner;
        let PackOptions { encoding, max_size, split } = self.options.pack;
        // The deadline removes a pod and its message, so every attempt and the pauses fit before it.
        let per_attempt = (self.options.timeout / (RETRIES + 2)).as_secs().max(1);
        let mut arguments = vec![
            "unpack".into(),
            source.into(),
            format!("--install-plan={name}"),
            format!("--install-plan-uid={}", literal(uid)),
            format!("--configmap={}", self.name(image)),
            format!("--timeout={per_attempt}s"),
        ];
        if let Some(listing) = &image.listing {
            arguments.push(format!("--source-package={}", literal(&listing.request())));
            arguments.push(format!("--source-catalog={}", literal(&listing.catalog)));
        }
        arguments.extend(encoding.map(|encoding| format!("--encoding={encoding}")));
        let is_lowered = max_size < pack::MAX_CONFIGMAP_BYTES;
        arguments.extend(is_lowered.then(|| format!("--max-size={max_size}")));
        arguments.extend(split.then(|| "--split".into()));
        arguments
    }

    /// What the node is to pull.
    fn pulled(&self, image: &Source) -> String {
        match self.signatures.pin(image).filter(|_| image.digest().is_none()) {
            Some(verified) => format!("{image}@{}", verified.digest),
            None => image.to_string(),
        }
    }

    /// A tag may have moved since the node last saw it.
    fn pull_policy(&self, image: &Source) -> &'static str {
        if self.signatures.is_fixed(image) { "IfNotPresent" } else { "Always" }
    }
}
