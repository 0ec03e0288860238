//! Pods, and the Jobs and Deployments that make them.

use serde::Deserialize;
use serde_json::Value;

use super::kind::{Kind, resource};
use super::object::{Conditions, Object};

pub type Pod = Object<PodSpec, PodStatus>;
pub type Job = Object<JobSpec, JobStatus>;
pub type Deployment = Object<DeploymentSpec, DeploymentStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct PodSpec {
    pub node_name: String,
    pub service_account_name: String,
    /// The older name of that field.
    service_account: String,
    pub priority_class_name: String,
    pub image_pull_secrets: Vec<Value>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub volumes: Vec<Volume>,
}

impl PodSpec {
    /// The ServiceAccount that the pod runs as.
    pub fn account(&self) -> &str {
        let named = [&self.service_account_name, &self.service_account];
        named.into_iter().find(|it| !it.is_empty()).map_or("default", String::as_str)
    }

    /// The objects that it names, and without which such a pod does not start.
    pub fn needs(&self) -> Vec<(Kind, String)> {
        let containers = self.init_containers.iter().chain(&self.containers);
        let mounts = Vec::from_iter(containers.clone().flat_map(|it| &it.volume_mounts));
        let variables = containers.flat_map(|container| {
            let single = container.env.iter().map(|it| &it.value_from);
            let single = single.map(|it| [&it.config_map_key_ref, &it.secret_key_ref]);
            single.chain(container.env_from.iter().map(|it| [&it.config_map_ref, &it.secret_ref]))
        });
        let is_mounted = |volume: &&Volume| mounts.iter().any(|it| it.name == volume.name);
        let files = self.volumes.iter().filter(is_mounted).flat_map(|volume| {
            let projected = volume.projected.sources.iter().map(|it| [&it.config_map, &it.secret]);
            projected.chain([[&volume.config_map, &volume.secret]])
        });
        let data = variables.chain(files).flat_map(|pair| DATA_KINDS.into_iter().zip(pair));
        let data = data.filter(|(_, it)| !it.optional);
        let mut all = vec![
            (Kind::SERVICE_ACCOUNT, self.account().to_owned()),
            (Kind::PRIORITY_CLASS, self.priority_class_name.clone()),
        ];
        all.extend(data.map(|(kind, it)| (kind, it.name.clone() + &it.secret_name)));
        all.retain(|(_, name)| !name.is_empty());
        all
    }

    pub fn pull_secrets(&self) -> impl Iterator<Item = &str> {
        self.image_pull_secrets.iter().filter_map(|it| it.get("name")?.as_str())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Vec<EnvVar>,
    env_from: Vec<EnvFromSource>,
    volume_mounts: Vec<VolumeMount>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct VolumeMount {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct EnvVar {
    pub name: String,
    pub value: String,
    value_from: EnvVarSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct EnvVarSource {
    config_map_key_ref: DataRef,
    secret_key_ref: DataRef,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct EnvFromSource {
    config_map_ref: DataRef,
    secret_ref: DataRef,
}

const DATA_KINDS: [Kind; 2] = [Kind::CONFIG_MAP, Kind::SECRET];

/// Names a ConfigMap or a Secret.
#[derive(Clone, Debug, Default, Deserialize)]
struct DataRef {
    name: String,
    /// A Secret's volume has this instead.
    secret_name: String,
    optional: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Volume {
    name: String,
    image: Option<ImageVolume>,
    config_map: DataRef,
    secret: DataRef,
    projected: Projected,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Projected {
    sources: Vec<Projection>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Projection {
    config_map: DataRef,
    secret: DataRef,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ImageVolume {
    reference: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub conditions: Conditions,
    init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub restart_count: i64,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ContainerState {
    pub waiting: Option<StateDetails>,
    pub running: Option<StateDetails>,
    pub terminated: Option<StateDetails>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct StateDetails {
    pub reason: String,
    pub message: String,
    pub started_at: String,
    pub exit_code: i64,
}

resource!(Pod, Kind::POD);

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.if_true("Ready").is_some()
    }

    /// Init containers first.
    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    /// What the first container that is no init container left in its termination log.
    pub fn termination_message(&self) -> Option<&str> {
        Some(&self.status.container_statuses.first()?.state.terminated.as_ref()?.message)
    }

    /// The value of the variable `name` in the first container that sets it.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let mut all = self.spec.containers.iter().flat_map(|container| &container.env);
        all.find(|it| it.name == name).map(|it| it.value.as_str())
    }

    pub fn belongs_to_deployment(&self, name: &str) -> bool {
        let replica_set = format!("{name}-{}", self.label("pod-template-hash"));
        self.metadata.owner_references.iter().any(|owner| owner.name == replica_set)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct JobSpec {
    pub template: Object<PodSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct JobStatus {
    pub conditions: Conditions,
}

resource!(Job, Kind::JOB);

impl Job {
    pub fn has_ended(&self) -> bool {
        ["Complete", "Failed"].iter().any(|ending| self.status.conditions.if_true(ending).is_some())
    }

    pub fn met_its_deadline(&self) -> bool {
        self.status.conditions.if_true("Failed").is_some_and(|it| it.reason == "DeadlineExceeded")
    }

    /// The image that the pod mounts as a volume, if it does.
    pub fn mounted_image(&self) -> Option<&str> {
        self.spec.template.spec.volumes.iter().find_map(|it| Some(&*it.image.as_ref()?.reference))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct DeploymentSpec {
    pub replicas: i64,
    pub template: Object<PodSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct DeploymentStatus {
    pub observed_generation: i64,
    pub replicas: i64,
    pub updated_replicas: i64,
    pub conditions: Conditions,
}

resource!(Deployment, Kind::DEPLOYMENT);

/// For a container's argument or variable, in which Kubernetes would expand `$(NAME)`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}
