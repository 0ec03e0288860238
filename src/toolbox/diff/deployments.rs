//! The operator's Deployments and images.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{Change, Changes, Code};
use super::paths::{differences, paired, without};
use crate::k8s::{Json, PodSpecExt};
use crate::olm::Csv;

const CONTAINER_LISTS: [&str; 2] =
    ["spec/template/spec/initContainers", "spec/template/spec/containers"];

pub fn compare(csvs: [&Value; 2], all: &mut Vec<Change>) {
    let [old, new] = csvs.map(|csv| {
        csv.items("spec/install/spec/deployments").iter().map(|it| (it.text("name"), it))
    });
    for (name, pair) in paired(old, new) {
        let mut changes = Changes::of("Deployment", name, all);
        let [old, new] = [pair.0, pair.1].map(|it| it.unwrap_or(&Value::Null));
        for (container, pair) in paired(images(old), images(new)) {
            let message = match pair {
                (Some(old), Some(new)) if old != new => {
                    format!("{container} runs {new} in place of {old}")
                }
                (None, Some(new)) => format!("the new container {container} runs {new}"),
                _ => continue,
            };
            changes.add(Code::ImageChanged, message);
        }
        match pair {
            (None, _) => changes.add(Code::ObjectAdded, "is new"),
            (_, None) => changes.add(Code::ObjectRemoved, "is removed"),
            _ => {
                if !differences(old.at("spec/selector"), new.at("spec/selector")).is_empty() {
                    let message =
                        "spec.selector changes, which an existing Deployment does not allow";
                    changes.add(Code::ImmutableFieldChanged, message);
                }
                for difference in differences(&rest(old), &rest(new)) {
                    let message = difference.telling();
                    changes.add(
                        Code::ObjectChanged,
                        message.trim_start_matches("spec.template.spec."),
                    );
                }
            }
        }
    }
}

/// Those that no Deployment runs.
pub fn compare_related_images(csvs: [&Csv; 2], changes: &mut Changes<'_>) {
    let [old, new] = csvs.map(Csv::images);
    let pods = csvs.into_iter().flat_map(Csv::pod_specs);
    let run = pods.flat_map(PodSpecExt::all_containers).filter_map(|it| it.image.as_deref());
    let run = BTreeSet::from_iter(run);
    for (these, those, verb) in [(&new, &old, "now"), (&old, &new, "no longer")] {
        for image in these.difference(those).filter(|it| !run.contains(*it)) {
            changes.add(Code::RelatedImageChanged, format!("{verb} names the image {image}"));
        }
    }
}

/// By container.
fn images(deployment: &Value) -> BTreeMap<&str, &str> {
    let containers = CONTAINER_LISTS.iter().flat_map(|path| deployment.items(path));
    containers.map(|it| (it.text("name"), it.text("image"))).collect()
}

/// Without what has a code of its own.
fn rest(deployment: &Value) -> Value {
    let mut rest = without(deployment.clone(), &["spec/selector"]);
    for path in CONTAINER_LISTS {
        for container in rest
            .pointer_mut(&format!("/{path}"))
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            container.get_mut("image").map(Value::take);
            for variable in
                container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten()
            {
                if variable.text("name").starts_with("RELATED_IMAGE") {
                    variable.get_mut("value").map(Value::take);
                }
            }
        }
    }
    rest
}
