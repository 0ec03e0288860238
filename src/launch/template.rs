//! The objects that unpack one bundle, as plain values. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::supplies::Supplies;
use crate::cluster::{self, InstallPlan, Kind};
use crate::error::ErrorKind;
use crate::pack::{self, PackOptions, marks};
use crate::source::Source;
use crate::text::short_hash;

/// Jobs are compared by this, since admission webhooks change the spec itself.
pub const SPEC_HASH: &str = "bundle-unpacker/spec-hash";
/// The digest of the bundle's tag when the Job was made. A pod cannot see what its node pulled.
pub const TAG_DIGEST: &str = "bundle-unpacker/tag-digest";
/// With `olm.managed`, this label is what OLM's network policies let out of the namespace.
const UNPACK_REF: &str = "operatorframework.io/bundle-unpack-ref";

pub const UNPACK_CONTAINER: &str = "unpack";
/// Pods after the first. Each also retries by itself, so these are for what a pod cannot mend.
const RETRIES: u32 = 3;
/// The user of our own image. A bundle image names none, which means root.
const NOBODY: u32 = 65532;
/// A quarter above the 256 MiB that the limits on a bundle are chosen to keep us within.
const MEMORY_LIMIT: &str = "320Mi";
const BUNDLE_MOUNT: &str = "/bundle";
const TOOL_MOUNT: &str = "/.bundle-unpacker";

/// How the bundle's files get into the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Our container pulls them from the registry.
    Registry,
    /// The node pulls the image and mounts it in our container.
    ImageVolume,
    /// The node pulls the image and runs our binary in it.
    InitContainer,
}

/// What the user chose for every Job.
#[derive(Clone, Debug)]
pub struct JobOptions {
    pub unpacker_image: String,
    pub form: Form,
    pub pack: PackOptions,
    pub node_selector: BTreeMap<String, String>,
    pub tolerations: Vec<Value>,
    pub priority_class: Option<String>,
    pub timeout: Duration,
    pub ttl: Duration,
}

/// The plan, as the owner of all that we make.
#[derive(Clone, Debug)]
pub struct Owner {
    pub plan: InstallPlan,
    /// Unknown in a dry run that has neither `-n` nor a cluster.
    pub namespace: Option<String>,
}

impl Owner {
    /// An object of the plan's, with the top-level fields of `body`.
    pub fn object(&self, kind: &Kind, name: &str, body: Value) -> Value {
        let metadata = json!({
            "name": name,
            "namespace": self.namespace,
            "labels": {marks::MANAGED_LABEL: "true", "app.kubernetes.io/managed-by": "bundle-unpacker"},
            "ownerReferences": [self.plan.owner_reference()],
        });
        let mut object =
            json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata});
        merge(&mut object, body);
        tidy(object)
    }
}

pub struct Template {
    pub owner: Owner,
    pub options: JobOptions,
    pub supplies: Supplies,
    /// OpenShift gives each pod a user from its namespace's range, and refuses any other.
    pub cluster_assigns_users: bool,
}

impl Template {
    /// The name of the bundle's ConfigMap, and of each object that serves to fill it.
    pub fn name(&self, image: &Source) -> String {
        cluster::configmap_name(&self.owner.plan.name, image)
    }

    /// The Job's account, Role and binding. `was_split` says that there may be parts to delete.
    pub fn access(&self, image: &Source, was_split: bool) -> [(Kind, Value); 3] {
        let name = self.name(image);
        let rule = |resource: &str, verbs: &[&str], names: Vec<String>| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs, "resourceNames": names});
        // RBAC cannot restrict `create` to a name.
        let mut rules = vec![
            rule("configmaps", &["create"], Vec::new()),
            rule("configmaps", &["get", "update"], vec![name.clone()]),
        ];
        if self.options.pack.split || was_split {
            let parts = (1..pack::MAX_PARTS).map(|index| pack::part_name(&name, index));
            rules.push(rule("configmaps", &["get", "update", "delete"], parts.collect()));
        }
        if self.options.form == Form::Registry && !self.supplies.pull_secrets.is_empty() {
            rules.push(rule("secrets", &["get"], self.supplies.pull_secrets.clone()));
        }
        let binding = json!({
            "roleRef": {"apiGroup": Kind::ROLE.group, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.owner.namespace}],
        });
        [
            (Kind::SERVICE_ACCOUNT, json!({"automountServiceAccountToken": false})),
            (Kind::ROLE, json!({"rules": rules})),
            (Kind::ROLE_BINDING, binding),
        ]
        .map(|(kind, body)| {
            let object = self.owner.object(&kind, &name, body);
            (kind, object)
        })
    }

    /// The same whichever form `--pull-by node` settles on.
    pub fn spec_hash(&self, image: &Source) -> String {
        short_hash(&tidy(self.job_spec(image, self.options.form)).to_string(), 16)
    }

    pub fn job(&self, image: &Source, form: Form, tag_digest: Option<&str>) -> Value {
        let name = self.name(image);
        let annotations = json!({
            SPEC_HASH: self.spec_hash(image),
            TAG_DIGEST: tag_digest,
            marks::SOURCE_IMAGE: image.to_string(),
        });
        let metadata = json!({"labels": {UNPACK_REF: name}, "annotations": annotations});
        let body = json!({"metadata": metadata, "spec": self.job_spec(image, form)});
        self.owner.object(&Kind::JOB, &name, body)
    }

    fn job_spec(&self, image: &Source, form: Form) -> Value {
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
                "metadata": {"labels": {marks::MANAGED_LABEL: "true", UNPACK_REF: self.name(image)}},
                "spec": self.pod_spec(image, form),
            },
        })
    }

    fn pod_spec(&self, image: &Source, form: Form) -> Value {
        let Self { options, supplies, .. } = self;
        let mut node_selector = options.node_selector.clone();
        node_selector.entry("kubernetes.io/os".into()).or_insert("linux".into());
        let pull_secrets: Vec<Value> =
            supplies.pull_secrets.iter().map(|name| json!({"name": name})).collect();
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
        let own_part = match form {
            Form::Registry => self.pulling_itself(image),
            Form::ImageVolume => self.mounting_the_image(image),
            Form::InitContainer => self.running_in_the_image(image),
        };
        merge(&mut spec, own_part);
        spec
    }

    fn pulling_itself(&self, image: &Source) -> Value {
        let Supplies { flags, environment, settings, .. } = &self.supplies;
        let mut arguments = self.arguments(image, &format!("docker://{image}"));
        arguments.extend(flags.iter().cloned());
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
        let source = json!({"reference": image.to_string(), "pullPolicy": pull_policy(image)});
        json!({"containers": [self.container(own)], "volumes": [{"name": "bundle", "image": source}]})
    }

    fn running_in_the_image(&self, image: &Source) -> Value {
        let tool = format!("{TOOL_MOUNT}/bundle-unpacker");
        let copy = json!({
            "name": "copy-self",
            "args": ["copy-self", tool],
            "volumeMounts": [{"name": "tool", "mountPath": TOOL_MOUNT}],
        });
        // The bundle image's own variables must not choose where our token goes.
        let blanked = ["KUBECONFIG", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
        let mut environment = Vec::from(blanked.map(|name| json!({"name": name, "value": ""})));
        environment.push(json!({"name": "HOME", "value": TOOL_MOUNT}));
        let unpack = json!({
            "image": image.to_string(),
            "imagePullPolicy": pull_policy(image),
            "command": [tool],
            "args": self.arguments_for_files(image, "/"),
            "env": environment,
            "volumeMounts": [{"name": "tool", "mountPath": TOOL_MOUNT, "readOnly": true}],
        });
        json!({
            "securityContext": {"runAsUser": (!self.cluster_assigns_users).then_some(NOBODY)},
            "initContainers": [self.container(copy)],
            "containers": [self.container(unpack)],
            "volumes": [{"name": "tool", "emptyDir": {}}],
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
        arguments.push(format!("--source-image={image}"));
        arguments
    }

    fn arguments(&self, image: &Source, source: &str) -> Vec<String> {
        let InstallPlan { name, uid } = &self.owner.plan;
        let PackOptions { encoding, max_size, split } = self.options.pack;
        // The deadline removes a pod and its message, so every attempt and the pauses fit before it.
        let per_attempt = (self.options.timeout / (RETRIES + 2)).as_secs().max(1);
        let mut arguments = vec![
            "unpack".into(),
            source.into(),
            format!("--install-plan={name}"),
            format!("--install-plan-uid={uid}"),
            format!("--configmap={}", self.name(image)),
            format!("--timeout={per_attempt}s"),
        ];
        arguments.extend(encoding.map(|encoding| format!("--encoding={encoding}")));
        let is_lowered = max_size < pack::MAX_CONFIGMAP_BYTES;
        arguments.extend(is_lowered.then(|| format!("--max-size={max_size}")));
        arguments.extend(split.then(|| "--split".into()));
        arguments
    }
}

/// A tag may have moved since the node last saw it.
fn pull_policy(image: &Source) -> &'static str {
    if image.digest().is_some() { "IfNotPresent" } else { "Always" }
}

/// Lays `over` on `base`: maps key by key, and all else whole.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

/// Leaves out nulls and empty lists, as the API server does.
fn tidy(value: Value) -> Value {
    let is_said = |value: &Value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Array(items) => items.into_iter().map(tidy).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| is_said(value))
            .map(|(key, value)| (key, tidy(value)))
            .collect(),
        other => other,
    }
}
