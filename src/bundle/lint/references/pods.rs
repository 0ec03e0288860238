//! The ConfigMaps, Secrets and claims that a pod needs in order to start.

use std::collections::{BTreeMap, BTreeSet};

use super::provided::Provided;
use crate::bundle::lint::field::Field;
use crate::olm::generated::CERTIFICATES;

/// Each mount searches the items of its volume, so a longer list is not searched.
const MAX_SEARCHED_ITEMS: usize = 100;

pub fn check(deployment: Field<'_>, provided: &Provided<'_>) {
    if deployment.path("spec/replicas").integer() == Some(0) {
        return;
    }
    let pod = deployment.path("spec/template/spec");
    for container in pod.get("initContainers").items().chain(pod.get("containers").items()) {
        check_environment(container, provided);
    }
    check_pull_secrets(pod, provided);

    let is_server = provided.servers.contains(deployment.get("name").text());
    let mounted = mounted_volumes(pod, is_server);
    let mut volumes = BTreeMap::new();
    for volume in pod.get("volumes").items() {
        if mounted.contains(volume.get("name").text()) {
            check_volume(volume, provided);
            volumes.insert(volume.get("name").text(), volume);
        }
    }
    for container in pod.get("initContainers").items().chain(pod.get("containers").items()) {
        for mount in container.get("volumeMounts").items() {
            if let Some(&volume) = volumes.get(mount.get("name").text()) {
                check_sub_path(mount.get("subPath"), volume, provided);
            }
        }
    }
}

/// For a path that the volume lacks, the kubelet mounts an empty folder.
fn check_sub_path(sub_path: Field<'_>, volume: Field<'_>, provided: &Provided<'_>) {
    let wanted = first_component(sub_path.text());
    // The kubelet keeps the files in a folder `..data`.
    if wanted.is_empty() || wanted.starts_with("..") {
        return;
    }
    for (kind, source, name_key) in [
        ("ConfigMap", volume.get("configMap"), "name"),
        ("Secret", volume.get("secret"), "secretName"),
    ] {
        let items = source.get("items");
        let is_missing = if items.has_content() {
            !items.has_more_than(MAX_SEARCHED_ITEMS)
                && items.items().all(|item| first_component(item.get("path").text()) != wanted)
        } else {
            !source.get("optional").is_true()
                && provided.lacks_key(kind, source.get(name_key).text(), wanted)
        };
        if is_missing {
            sub_path.with_remedy("name one of its keys, or the path of one of its items").report(
                format_args!(
                    "the {kind}'s volume has no {wanted:.253}, so an empty folder is mounted"
                ),
            );
        }
    }
}

fn first_component(path: &str) -> &str {
    path.split('/').find(|part| !matches!(*part, "" | ".")).unwrap_or_default()
}

/// `owner` is a pod or a ServiceAccount.
pub fn check_pull_secrets(owner: Field<'_>, provided: &Provided<'_>) {
    let remedy = "tell your users to create it, or remove it if the images are public";
    for secret in owner.get("imagePullSecrets").with_remedy(remedy).items() {
        provided.check_exists("Secret", secret.get("name"));
    }
}

/// Checks a reference to an object and to some of its keys, which is met if it is optional.
pub fn check_source(
    kind: &'static str,
    source: Field<'_>,
    name_key: &'static str,
    provided: &Provided<'_>,
) {
    let name = source.get(name_key);
    if source.get("optional").is_true() || !provided.check_exists(kind, name) {
        return;
    }
    provided.check_key(kind, name.text(), source.get("key"));
    for item in source.get("items").items() {
        provided.check_key(kind, name.text(), item.get("key"));
    }
}

fn check_environment(container: Field<'_>, provided: &Provided<'_>) {
    for variable in container.get("env").items() {
        let reference = variable.path("valueFrom/configMapKeyRef");
        check_source("ConfigMap", reference, "name", provided);
        let key = reference.get("key");
        if provided.is_binary_key(reference.get("name").text(), key.text()) {
            key.with_remedy("move the key to `data`, or mount the ConfigMap as a volume").report(
                format_args!(
                    "a variable cannot read {:.253}, which is in `binaryData`",
                    key.text()
                ),
            );
        }
        check_source("Secret", variable.path("valueFrom/secretKeyRef"), "name", provided);
    }
    for source in container.get("envFrom").items() {
        check_source("ConfigMap", source.get("configMapRef"), "name", provided);
        check_source("Secret", source.get("secretRef"), "name", provided);
    }
}

fn check_volume(volume: Field<'_>, provided: &Provided<'_>) {
    check_source("ConfigMap", volume.get("configMap"), "name", provided);
    check_source("Secret", volume.get("secret"), "secretName", provided);
    check_source("Secret", volume.path("csi/nodePublishSecretRef"), "name", provided);
    for source in volume.path("projected/sources").items() {
        check_source("ConfigMap", source.get("configMap"), "name", provided);
        check_source("Secret", source.get("secret"), "name", provided);
    }
    let claim = volume.path("persistentVolumeClaim/claimName");
    let remedy =
        "OLM installs no claim, so tell your users to create it, or use an ephemeral volume";
    provided.check_exists("PersistentVolumeClaim", claim.with_remedy(remedy));
}

/// The kubelet ignores a volume that no container mounts. In a pod that serves a webhook, OLM
/// replaces the volumes that have the names of its certificates, and the mounts at their paths.
fn mounted_volumes(pod: Field<'_>, is_server: bool) -> BTreeSet<&str> {
    let certificates: &[(&str, &str)] = if is_server { &CERTIFICATES } else { &[] };
    let mut mounted = BTreeSet::new();
    for (list, gets_certificates) in [("initContainers", false), ("containers", true)] {
        for container in pod.get(list).items() {
            for mount in
                container.get("volumeMounts").items().chain(container.get("volumeDevices").items())
            {
                let (name, path) = (mount.get("name").text(), mount.get("mountPath").text());
                let is_replaced = certificates.iter().any(|&(own_name, own_path)| {
                    name == own_name || (gets_certificates && path == own_path)
                });
                if !is_replaced {
                    mounted.insert(name);
                }
            }
        }
    }
    mounted
}
