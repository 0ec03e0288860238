//! The Deployments that OLM generates from a CSV.
//!
//! A Deployment's spec is passed on as JSON, because k8s-openapi's type would drop the fields that
//! are newer than its version of Kubernetes.

use k8s_openapi::api::core::v1::{KeyToPath, SecretVolumeSource, Volume, VolumeMount};
use serde_json::{Value, json};

use crate::k8s::{Json, Kind};
use crate::olm::Csv;
use crate::olm::generated::CERTIFICATES;
use crate::toolbox::json::merge;
use crate::toolbox::manifest::Manifest;

/// For each of [`CERTIFICATES`], the file name of the certificate and its key, without the
/// extension.
const FILE_STEMS: [&str; 2] = ["apiserver", "tls"];

/// `csv_json` is the whole of `csv`. `secret_name` gives the name of the Secret with the
/// certificate of a Deployment that serves a webhook or an API.
pub fn deployments(
    csv: &Csv,
    csv_json: &Value,
    namespace: &str,
    secret_name: fn(&str) -> String,
) -> Vec<Manifest> {
    let servers = csv.servers();
    let mut deployments = Vec::new();
    for description in csv_json.items("spec/install/spec/deployments") {
        let name = description.text("name");
        let mut spec = description.at("spec").clone();
        if servers.contains(name)
            && let Some(pod_spec) = spec.pointer_mut("/template/spec")
        {
            mount_certificates(pod_spec, &secret_name(name));
        }
        let body = json!({"metadata": {"labels": description.get("label")}, "spec": spec});
        deployments.push(Manifest::new(Kind::DEPLOYMENT, namespace, name, body));
    }
    deployments
}

/// Each certificate volume replaces any volume of the same name, and is mounted in every container.
fn mount_certificates(pod_spec: &mut Value, secret: &str) {
    for ((name, path), stem) in CERTIFICATES.into_iter().zip(FILE_STEMS) {
        let volume = certificate_volume(name, secret, stem);
        replace_in_list(pod_spec, "volumes", "name", json!(volume));

        let Some(Value::Array(containers)) = pod_spec.get_mut("containers") else { continue };
        let mount =
            VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() };
        for container in containers {
            if !keeps_own_mount(container, &mount) {
                replace_in_list(container, "volumeMounts", "mountPath", json!(mount));
            }
        }
    }
}

fn certificate_volume(name: &str, secret: &str, file_stem: &str) -> Volume {
    let file = |extension: &str| KeyToPath {
        key: format!("tls.{extension}"),
        path: format!("{file_stem}.{extension}"),
        mode: None,
    };
    Volume {
        name: name.into(),
        secret: Some(SecretVolumeSource {
            secret_name: Some(secret.into()),
            items: Some(vec![file("crt"), file("key")]),
            ..SecretVolumeSource::default()
        }),
        ..Volume::default()
    }
}

/// OLM looks for the first mount with the same name or the same path. It leaves the container alone
/// if that mount has the same name.
fn keeps_own_mount(container: &Value, wanted: &VolumeMount) -> bool {
    for mount in container.items("volumeMounts") {
        if mount.text("name") == wanted.name {
            return true;
        }
        if mount.text("mountPath") == wanted.mount_path {
            return false;
        }
    }
    false
}

/// Appends `item` to the list `field` of `parent`, and removes the items that have the same `key`.
fn replace_in_list(parent: &mut Value, field: &str, key: &str, item: Value) {
    let mut items = parent.items(field).to_vec();
    items.retain(|other| other.get(key) != item.get(key));
    items.push(item);
    merge(parent, json!({field: items}));
}
