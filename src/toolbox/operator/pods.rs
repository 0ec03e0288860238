//! Questions about an operator's pods. No I/O.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, Volume};
use kube::ResourceExt;

use crate::k8s::{Kind, ObjectExt, PodSpecExt};
use crate::olm::Step;
use crate::toolbox::object_ext::MetadataExt;

/// A Deployment puts this label on its pods, and appends the value to its ReplicaSet's name.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

pub fn is_ready(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    let conditions = status.conditions.as_deref().unwrap_or_default();
    conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn belongs_to_deployment(pod: &Pod, deployment: &str) -> bool {
    let replica_set = format!("{deployment}-{}", pod.label(POD_TEMPLATE_HASH));
    pod.owner_references().iter().any(|owner| owner.name == replica_set)
}

/// The value of an environment variable in the first container that sets it.
pub fn env_value<'a>(pod: &'a Pod, name: &str) -> Option<&'a str> {
    for container in &pod.spec.as_ref()?.containers {
        if let Some(variable) =
            container.env.iter().flatten().find(|variable| variable.name == name)
        {
            return variable.value.as_deref();
        }
    }
    None
}

/// The advice for a container that has exited.
pub fn logs_hint(pod: &Pod, container: &str) -> String {
    let namespace = pod.namespace_name();
    format!("read the whole log with: kubectl logs {} -n {namespace} -c {container}", pod.name())
}

pub fn pull_secrets(spec: &PodSpec) -> Vec<Step> {
    let references = spec.image_pull_secrets.iter().flatten();
    references.map(|reference| Step::new(&Kind::SECRET, &reference.name)).collect()
}

/// The objects that the pod names and cannot start without, apart from its ServiceAccount.
pub fn required_objects(spec: &PodSpec) -> Vec<Step> {
    let mut required = RequiredObjects::default();
    if let Some(class) = &spec.priority_class_name {
        required.add(Kind::PRIORITY_CLASS, class, None);
    }
    for container in spec.all_containers() {
        required.add_environment(container);
    }
    for volume in spec.volumes.iter().flatten() {
        // The kubelet does not set up a volume that no container mounts.
        if is_mounted(volume, spec) {
            required.add_volume(volume);
        }
    }
    required.0
}

fn is_mounted(volume: &Volume, spec: &PodSpec) -> bool {
    spec.all_containers().any(|container| {
        container.volume_mounts.iter().flatten().any(|mount| mount.name == volume.name)
    })
}

#[derive(Default)]
struct RequiredObjects(Vec<Step>);

impl RequiredObjects {
    fn add(&mut self, kind: Kind, name: &str, optional: Option<bool>) {
        if !name.is_empty() && optional != Some(true) {
            self.0.push(Step::new(&kind, name));
        }
    }

    fn add_environment(&mut self, container: &Container) {
        for variable in container.env.iter().flatten() {
            let Some(source) = &variable.value_from else { continue };
            if let Some(configmap) = &source.config_map_key_ref {
                self.add(Kind::CONFIG_MAP, &configmap.name, configmap.optional);
            }
            if let Some(secret) = &source.secret_key_ref {
                self.add(Kind::SECRET, &secret.name, secret.optional);
            }
        }
        for source in container.env_from.iter().flatten() {
            if let Some(configmap) = &source.config_map_ref {
                self.add(Kind::CONFIG_MAP, &configmap.name, configmap.optional);
            }
            if let Some(secret) = &source.secret_ref {
                self.add(Kind::SECRET, &secret.name, secret.optional);
            }
        }
    }

    fn add_volume(&mut self, volume: &Volume) {
        if let Some(configmap) = &volume.config_map {
            self.add(Kind::CONFIG_MAP, &configmap.name, configmap.optional);
        }
        if let Some(secret) = &volume.secret
            && let Some(name) = &secret.secret_name
        {
            self.add(Kind::SECRET, name, secret.optional);
        }
        let Some(projected) = &volume.projected else { return };
        for source in projected.sources.iter().flatten() {
            if let Some(configmap) = &source.config_map {
                self.add(Kind::CONFIG_MAP, &configmap.name, configmap.optional);
            }
            if let Some(secret) = &source.secret {
                self.add(Kind::SECRET, &secret.name, secret.optional);
            }
        }
    }
}
