//! Compares the operator's Deployments.
//!
//! They are read as JSON, which has even the fields that are newer than k8s-openapi's types.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{Change, Changes, Code};
use super::json::differences;
use super::pair::{Pair, with_repeats_numbered};
use super::rest::Rest;
use super::shapes;
use crate::k8s::Json;
use crate::olm::Csv;

const CONTAINER_LISTS: [&str; 2] =
    ["spec/template/spec/initContainers", "spec/template/spec/containers"];

/// `lists` holds the entries of each CSV's `deployments`.
pub fn compare(lists: Pair<Value>, all: &mut Vec<Change>) {
    let by_name = lists.as_ref().map(|list| {
        with_repeats_numbered(list.items("").iter().map(|entry| (entry.text("name"), entry)))
    });
    for ((name, _), pair) in by_name.by_key() {
        let changes = &mut Changes::of("Deployment", name, all);
        let Some(new) = pair.new else {
            changes.add(Code::ObjectRemoved, "is removed");
            continue;
        };
        let reported = compare_images(pair.old, new, changes);
        match pair.old {
            Some(old) => compare_fields(Pair { old, new }.map(Value::clone), &reported, changes),
            None => changes.add(Code::ObjectAdded, "is new"),
        }
    }
}

fn images_by_container(deployment: &Value) -> BTreeMap<&str, &str> {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| deployment.items(list));
    containers.map(|container| (container.text("name"), container.text("image"))).collect()
}

/// Returns the names of the containers that it has reported.
fn compare_images(old: Option<&Value>, new: &Value, changes: &mut Changes<'_>) -> BTreeSet<String> {
    let old_images = old.map(images_by_container).unwrap_or_default();
    let mut reported = BTreeSet::new();
    for (container, image) in images_by_container(new) {
        let message = match old_images.get(container) {
            Some(old_image) if *old_image == image => continue,
            Some(old_image) => format!("{container} runs {image} in place of {old_image}"),
            None => format!("the new container {container} runs {image}"),
        };
        changes.add(Code::ImageChanged, message);
        reported.insert(container.to_owned());
    }
    reported
}

/// `new_images` names the containers whose image has been reported.
fn compare_fields(
    deployments: Pair<Value>,
    new_images: &BTreeSet<String>,
    changes: &mut Changes<'_>,
) {
    let selectors = deployments.as_ref().map(|deployment| deployment.at("spec/selector"));
    if !differences(selectors).is_empty() {
        let message = "spec.selector changes, which an existing Deployment does not allow";
        changes.add(Code::ImmutableFieldChanged, message);
    }

    let mut rest = Rest::of(deployments).normalized(shapes::DEPLOYMENT);
    rest.claim("spec/selector");
    for list in CONTAINER_LISTS {
        rest.claim_in_items(list, "image", |container| new_images.contains(container.text("name")));
    }
    for mut difference in rest.differences() {
        // Most changes are in the pod, so its path is left out.
        difference.path = difference.path.trim_start_matches("spec.template.spec.").into();
        let variable = difference.path.split_once(".env[");
        let is_of_image = variable.is_some_and(|(_, name)| Csv::is_image_variable(name));
        let code = if is_of_image { Code::RelatedImageChanged } else { Code::ObjectChanged };
        changes.add(code, difference.with_values());
    }
}
