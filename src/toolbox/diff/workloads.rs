//! Knows the kinds that run pods. OLM installs none of them, but `render` passes them on.
//!
//! Their pods' accounts and settings are not worked out, so any change to a pod may be a gain.

/// The path of the pod in an object of this kind, with a dot after each key.
fn pod_path(kind: &str) -> Option<&'static str> {
    match kind {
        "Pod" => Some(""),
        "CronJob" => Some("spec.jobTemplate.spec.template."),
        "DaemonSet"
        | "Deployment"
        | "DeploymentConfig"
        | "Job"
        | "ReplicaSet"
        | "ReplicationController"
        | "StatefulSet" => Some("spec.template."),
        _ => None,
    }
}

pub fn runs_pods(kind: &str) -> bool {
    pod_path(kind).is_some()
}

/// Whether a difference at `path` changes the object's pods in more than an image.
pub fn changes_pods(kind: &str, path: &str) -> bool {
    let Some(pod) = pod_path(kind) else { return false };
    match path.strip_prefix(pod) {
        Some(in_pod) => !is_image(in_pod),
        None => pod.starts_with(&format!("{path}.")),
    }
}

fn is_image(path: &str) -> bool {
    path.split_once('[').is_some_and(|(list, rest)| {
        matches!(list, "spec.containers" | "spec.initContainers")
            && rest.split_once(']').is_some_and(|(_, field)| field == ".image")
    })
}
