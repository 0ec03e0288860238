//! Compares the operator's Deployments and its images.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{Change, Changes, Code};
use super::json::{differences, without};
use super::pair::Pair;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::k8s::{Json, PodSpecExt};
use crate::olm::Csv;

struct Deployment<'a> {
    /// The image of each container, by the container's name.
    images: BTreeMap<&'a str, &'a str>,
    /// The Deployment's entry in the CSV. Unlike k8s-openapi's type, it has even the newest fields.
    json: Value,
}

pub fn compare(bundles: Pair<&Bundle>, all: &mut Vec<Change>) -> Result<()> {
    for (name, pair) in bundles.try_map(deployments_by_name)?.by_key() {
        let changes = &mut Changes::of("Deployment", name, all);
        let Some(new) = pair.new else {
            changes.add(Code::ObjectRemoved, "is removed");
            continue;
        };
        compare_images(pair.old.as_ref(), &new, changes);
        match pair.old {
            Some(old) => compare_fields(Pair { old: old.json, new: new.json }, changes),
            None => changes.add(Code::ObjectAdded, "is new"),
        }
    }
    Ok(())
}

fn deployments_by_name(bundle: &Bundle) -> Result<BTreeMap<&str, Deployment<'_>>> {
    let csv_json = bundle.decoded_csv()?;
    let jsons = csv_json.items("spec/install/spec/deployments");

    let mut deployments = BTreeMap::new();
    for (description, json) in bundle.csv.strategy().deployments.iter().zip(jsons) {
        let mut images = BTreeMap::new();
        if let Some(pod) = description.pod_spec() {
            for container in pod.all_containers() {
                images.insert(
                    container.name.as_str(),
                    container.image.as_deref().unwrap_or_default(),
                );
            }
        }
        deployments.insert(description.name.as_str(), Deployment { images, json: json.clone() });
    }
    Ok(deployments)
}

fn compare_images(old: Option<&Deployment<'_>>, new: &Deployment<'_>, changes: &mut Changes<'_>) {
    for (container, image) in &new.images {
        let message = match old.and_then(|old| old.images.get(container)) {
            Some(old_image) if old_image == image => continue,
            Some(old_image) => format!("{container} runs {image} in place of {old_image}"),
            None => format!("the new container {container} runs {image}"),
        };
        changes.add(Code::ImageChanged, message);
    }
}

fn compare_fields(deployments: Pair<Value>, changes: &mut Changes<'_>) {
    let selectors = deployments.as_ref().map(|deployment| deployment.at("spec/selector"));
    if !differences(selectors).is_empty() {
        let message = "spec.selector changes, which an existing Deployment does not allow";
        changes.add(Code::ImmutableFieldChanged, message);
    }

    let other_fields = deployments.map(without_selector_and_images);
    for mut difference in differences(other_fields.as_ref()) {
        // Most changes are in the pod, so its path is left out.
        difference.path = difference.path.trim_start_matches("spec.template.spec.").into();
        changes.add(Code::ObjectChanged, difference.with_values());
    }
}

/// Changes to those have codes of their own.
fn without_selector_and_images(deployment: Value) -> Value {
    let mut deployment = without(deployment, &["spec/selector"]);
    for list in ["/spec/template/spec/initContainers", "/spec/template/spec/containers"] {
        if let Some(Value::Array(containers)) = deployment.pointer_mut(list) {
            for container in containers {
                remove_images(container);
            }
        }
    }
    deployment
}

fn remove_images(container: &mut Value) {
    if let Some(image) = container.get_mut("image") {
        *image = Value::Null;
    }
    let Some(Value::Array(variables)) = container.get_mut("env") else { return };
    for variable in variables {
        if variable.text("name").starts_with("RELATED_IMAGE")
            && let Some(image) = variable.get_mut("value")
        {
            *image = Value::Null;
        }
    }
}

/// Compares the images that the CSVs name, but that no Deployment runs.
pub fn compare_related_images(csvs: Pair<&Csv>, changes: &mut Changes<'_>) {
    let pods = csvs.old.pod_specs().chain(csvs.new.pod_specs());
    let containers = pods.flat_map(PodSpecExt::all_containers);
    let running: BTreeSet<&str> =
        containers.filter_map(|container| container.image.as_deref()).collect();

    let Pair { old, new } = csvs.map(|csv| &csv.images() - &running);
    for image in new.difference(&old) {
        changes.add(Code::RelatedImageChanged, format!("now names the image {image}"));
    }
    for image in old.difference(&new) {
        changes.add(Code::RelatedImageChanged, format!("no longer names the image {image}"));
    }
}
