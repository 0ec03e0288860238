//! The images that a bundle names, which a disconnected cluster must mirror.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Bundle;

impl Bundle {
    pub fn images(&self) -> BTreeSet<&str> {
        let deployments = items(&self.csv, "/spec/install/spec/deployments");
        let containers: Vec<_> = deployments
            .filter_map(|deployment| deployment.pointer("/spec/template/spec"))
            .flat_map(|pod| items(pod, "/initContainers").chain(items(pod, "/containers")))
            .collect();
        let by_convention = containers
            .iter()
            .flat_map(|container| items(container, "/env"))
            .filter(|variable| {
                variable
                    .get("name")
                    .and_then(Value::as_str)
                    .is_some_and(|name| name.starts_with("RELATED_IMAGE"))
            })
            .filter_map(|variable| variable.get("value"));
        let declared = containers
            .iter()
            .copied()
            .chain(items(&self.csv, "/spec/relatedImages"))
            .filter_map(|holder| holder.get("image"));
        let all = declared
            .chain(by_convention)
            .chain(self.csv.pointer("/metadata/annotations/containerImage"));
        all.filter_map(Value::as_str).filter(|image| !image.is_empty()).collect()
    }
}

fn items<'v>(value: &'v Value, pointer: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}
