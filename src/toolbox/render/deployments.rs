//! The operator's Deployments. Their specs stay JSON, so that the newest fields of a pod survive.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde_json::{Value, json};

use super::certificates::secret_name;
use super::operator::Operator;
use super::variables;
use crate::error::Result;
use crate::k8s::{Json, ObjectExt};
use crate::olm::labels::{OPERATOR_NAMESPACE, TARGET_NAMESPACES};
use crate::text::printable;
use crate::toolbox::bundle::drop_nulls;
use crate::toolbox::json::merge;
use crate::toolbox::olm::generated;

/// The fields of a pod's spec that list containers.
const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub fn deployments(operator: &Operator<'_>) -> Result<Vec<Value>> {
    let Operator { csv, csv_json, namespace, .. } = operator;
    let template = json!({"metadata": {"annotations": pod_annotations(operator)}});
    let manifests = generated::deployments(csv, csv_json, namespace, secret_name);
    let descriptions = csv_json.items("spec/install/spec/deployments");

    let mut deployments = Vec::new();
    for (manifest, description) in manifests.into_iter().zip(descriptions) {
        let mut deployment = manifest.json;
        merge(&mut deployment, json!({"spec": {"revisionHistoryLimit": 1, "template": template}}));
        if let Some(annotations) = operator.config.and_then(|config| config.annotations.as_ref())
            && !annotations.is_empty()
        {
            merge(&mut deployment, json!({"metadata": {"annotations": annotations}}));
        }
        drop_nulls(&mut deployment);
        if let Some(pod_spec) = deployment.pointer_mut("/spec/template/spec") {
            drop_unmounted_volumes(pod_spec, description.at("spec/template/spec"));
            drop_repeated_keys(pod_spec).map_err(|error| error.context(printable(csv.name())))?;
        }
        deployments.push(deployment);
    }
    Ok(deployments)
}

/// An operator learns what to watch from these annotations, through the downward API.
fn pod_annotations(operator: &Operator<'_>) -> BTreeMap<String, String> {
    let targets: Vec<&str> = operator.targets.0.iter().map(String::as_str).collect();
    let mut annotations = operator.csv.annotations().clone();
    annotations.insert(TARGET_NAMESPACES.into(), targets.join(","));
    annotations.insert(OPERATOR_NAMESPACE.into(), operator.namespace.into());
    annotations
}

/// Drops each volume whose only mount was replaced by the certificate's. Such a volume names a
/// Secret that nobody creates.
fn drop_unmounted_volumes(pod_spec: &mut Value, original: &Value) {
    let unmounted = &mounted_volumes(original) - &mounted_volumes(pod_spec);
    if let Some(volumes) = list_mut(pod_spec, "volumes") {
        volumes.retain(|volume| !unmounted.contains(volume.text("name")));
    }
}

fn mounted_volumes(pod_spec: &Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for container in CONTAINER_LISTS.iter().flat_map(|field| pod_spec.items(field)) {
        for mount in container.items("volumeMounts") {
            names.insert(mount.text("name").to_owned());
        }
    }
    names
}

/// Server-side apply refuses a list that has two entries with one key. We keep the last, which is
/// the one that a container would get.
fn drop_repeated_keys(pod_spec: &mut Value) -> Result<()> {
    if let Some(secrets) = list_mut(pod_spec, "imagePullSecrets") {
        keep_last_of_each_key(secrets, |secret| secret.text("name").to_owned());
    }
    for field in CONTAINER_LISTS {
        let Some(containers) = list_mut(pod_spec, field) else { continue };
        for container in containers {
            if let Some(env) = list_mut(container, "env") {
                variables::make_unique(env)?;
            }
            if let Some(ports) = list_mut(container, "ports") {
                keep_last_of_each_key(ports, port_key);
            }
        }
    }
    Ok(())
}

fn port_key(port: &Value) -> String {
    let protocol = match port.text("protocol") {
        "" => "TCP",
        protocol => protocol,
    };
    format!("{}/{protocol}", port.at("containerPort"))
}

fn keep_last_of_each_key(items: &mut Vec<Value>, key: fn(&Value) -> String) {
    let mut seen = BTreeSet::new();
    items.reverse();
    items.retain(|item| seen.insert(key(item)));
    items.reverse();
}

fn list_mut<'a>(parent: &'a mut Value, field: &str) -> Option<&'a mut Vec<Value>> {
    parent.get_mut(field)?.as_array_mut()
}
