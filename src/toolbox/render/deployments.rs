//! The operator's Deployments.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::certificates::secret_name;
use super::install::Install;
use super::variables;
use crate::error::Result;
use crate::k8s::{Json, Manifest, ObjectExt, merge};
use crate::olm::labels::{OPERATOR_NAMESPACE, TARGET_NAMESPACES};
use crate::text::printable;
use crate::toolbox::bundle::drop_nulls;
use crate::toolbox::olm::generated;

const CONTAINERS: [&str; 2] = ["initContainers", "containers"];

pub fn deployments(install: &Install<'_>) -> Result<Vec<Manifest>> {
    let Install { csv, json, namespace, targets, .. } = install;
    // An operator reads what to watch from these, through the downward API.
    let mut annotations = csv.annotations().clone();
    annotations.insert(TARGET_NAMESPACES.into(), Vec::from_iter(targets.0.clone()).join(","));
    annotations.insert(OPERATOR_NAMESPACE.into(), (*namespace).into());
    let template = json!({"metadata": {"annotations": annotations}});

    let mut all = generated::deployments(csv, json, namespace, secret_name);
    let described = json.items("spec/install/spec/deployments");
    for (Manifest { json, .. }, described) in all.iter_mut().zip(described) {
        merge(json, json!({"spec": {"revisionHistoryLimit": 1, "template": template}}));
        drop_nulls(json);
        if let Some(pod) = json.pointer_mut("/spec/template/spec") {
            drop_displaced_volumes(pod, described.at("spec/template/spec"));
            drop_repeated_keys(pod).map_err(|error| error.context(printable(csv.name())))?;
        }
    }
    Ok(all)
}

/// A volume whose only mount gave way to the certificate names a Secret that nobody makes.
fn drop_displaced_volumes(pod: &mut Value, before: &Value) {
    let mounted = |pod: &Value| {
        let containers = CONTAINERS.iter().flat_map(|list| pod.items(list));
        let mounts = containers.flat_map(|it| it.items("volumeMounts"));
        BTreeSet::from_iter(mounts.map(|it| it.text("name").to_owned()))
    };
    let displaced = &mounted(before) - &mounted(pod);
    if let Some(volumes) = list(pod, "volumes") {
        volumes.retain(|it| !displaced.contains(it.text("name")));
    }
}

/// Server-side apply refuses a list with two entries for one key. A container gets the last.
fn drop_repeated_keys(pod: &mut Value) -> Result<()> {
    let name = |it: &Value| it.text("name").to_owned();
    let port = |it: &Value| {
        format!("{}{}", it.at("containerPort"), it.text("protocol").replace("TCP", ""))
    };
    keep_last(pod, "imagePullSecrets", name);
    for field in CONTAINERS {
        for container in list(pod, field).into_iter().flatten() {
            if let Some(env) = list(container, "env") {
                variables::make_unique(env)?;
            }
            keep_last(container, "ports", port);
        }
    }
    Ok(())
}

fn keep_last(parent: &mut Value, field: &str, key: fn(&Value) -> String) {
    let Some(items) = list(parent, field) else { return };
    let mut seen = BTreeSet::new();
    items.reverse();
    items.retain(|it| seen.insert(key(it)));
    items.reverse();
}

fn list<'a>(parent: &'a mut Value, field: &str) -> Option<&'a mut Vec<Value>> {
    parent.get_mut(field)?.as_array_mut()
}
