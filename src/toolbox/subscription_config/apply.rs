//! Merges the settings into a workload, as OLM's `pkg/controller/operators/olm/overrides` does.

use k8s_openapi::api::core::v1::{Affinity, PodSpec};
use kube::core::ObjectMeta;

use super::SubscriptionConfig;

impl SubscriptionConfig {
    /// Like OLM, this leaves the init containers as they are.
    pub fn apply_to(&self, pod: &mut PodSpec) {
        for container in &mut pod.containers {
            merge(&mut container.env, &self.env, |old, new| old.name == new.name);
            merge(&mut container.env_from, &self.env_from, PartialEq::eq);
            merge(&mut container.volume_mounts, &self.volume_mounts, |old, new| {
                old.name == new.name
            });
            if self.resources.is_some() {
                container.resources.clone_from(&self.resources);
            }
        }
        merge(&mut pod.volumes, &self.volumes, |old, new| old.name == new.name);
        merge(&mut pod.tolerations, &self.tolerations, PartialEq::eq);
        if self.node_selector.is_some() {
            pod.node_selector.clone_from(&self.node_selector);
        }
        if let Some(affinity) = &self.affinity {
            pod.affinity = non_default(merged_affinity(pod.affinity.take(), affinity));
        }
    }

    /// For both the workload and its pod template. An annotation that is there already stays.
    pub fn annotate(&self, metadata: &mut ObjectMeta) {
        for (key, value) in self.annotations.iter().flatten() {
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
}

/// Each new item replaces the first of the old ones that is the same, or else is appended. New
/// items are not compared with each other, so one volume can be mounted at two paths.
fn merge<T: Clone>(items: &mut Option<Vec<T>>, new: &Option<Vec<T>>, is_same: fn(&T, &T) -> bool) {
    let old_count = items.as_ref().map_or(0, Vec::len);
    for item in new.iter().flatten() {
        let items = items.get_or_insert_default();
        match items.iter_mut().take(old_count).find(|old| is_same(old, item)) {
            Some(old) => *old = item.clone(),
            None => items.push(item.clone()),
        }
    }
}

/// Each of the three parts that is given replaces the pod's, and an empty one removes it.
fn merged_affinity(old: Option<Affinity>, new: &Affinity) -> Affinity {
    let Some(mut merged) = old.and_then(non_default) else { return new.clone() };
    // For an empty `podAntiAffinity`, OLM removes the other two parts as well.
    if *new == Affinity::default() || new.pod_anti_affinity == Some(Default::default()) {
        return Affinity::default();
    }
    if let Some(part) = &new.node_affinity {
        merged.node_affinity = non_default(part.clone());
    }
    if let Some(part) = &new.pod_affinity {
        merged.pod_affinity = non_default(part.clone());
    }
    if let Some(part) = &new.pod_anti_affinity {
        merged.pod_anti_affinity = Some(part.clone());
    }
    merged
}

fn non_default<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn applied(config: Value, pod: Value) -> Value {
        let mut pod: PodSpec = serde_json::from_value(pod).unwrap();
        serde_json::from_value::<SubscriptionConfig>(config).unwrap().apply_to(&mut pod);
        json!(pod)
    }

    #[test]
    fn lists_are_merged_by_name_and_the_rest_is_replaced() {
        let variable = |name, value| json!({"name": name, "value": value});
        let mount = |name, path| json!({"name": name, "mountPath": path});
        let config = json!({
            "env": [variable("C", "new"), variable("A", "new")],
            "volumeMounts": [mount("a", "/new"), mount("b", "/1"), mount("b", "/2")],
            "resources": {"limits": {"cpu": "1"}},
            "tolerations": [{"key": "a"}, {"key": "a", "effect": "NoExecute"}],
            "nodeSelector": {"new": "1"},
        });
        let container = json!({
            "name": "c",
            "env": [variable("A", "old"), variable("B", "old")],
            "volumeMounts": [mount("a", "/old")],
            "resources": {"limits": {"memory": "1Gi"}},
        });
        let pod = json!({
            "containers": [container],
            "initContainers": [container],
            "tolerations": [{"key": "a"}],
            "nodeSelector": {"old": "1"},
        });
        let expected = json!({
            "containers": [{
                "name": "c",
                "env": [variable("A", "new"), variable("B", "old"), variable("C", "new")],
                "volumeMounts": config["volumeMounts"],
                "resources": config["resources"],
            }],
            "initContainers": [container],
            "tolerations": config["tolerations"],
            "nodeSelector": {"new": "1"},
        });
        assert_eq!(applied(config, pod), expected);
    }

    #[test]
    fn each_part_of_an_affinity_is_kept_replaced_or_removed() {
        let node = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {}}]});
        let pods =
            |key| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key}]});
        let old = json!({"nodeAffinity": node, "podAffinity": pods("old")});
        for (new, expected) in [
            (Value::Null, old.clone()),
            (json!({}), Value::Null),
            (json!({"nodeAffinity": {}}), json!({"podAffinity": pods("old")})),
            (json!({"nodeAffinity": {}, "podAffinity": {}}), Value::Null),
            (json!({"podAntiAffinity": {}}), Value::Null),
            (
                json!({"podAffinity": pods("new")}),
                json!({"nodeAffinity": node, "podAffinity": pods("new")}),
            ),
        ] {
            let pod = applied(json!({"affinity": new}), json!({"affinity": old}));
            assert_eq!(pod["affinity"], expected, "{new}");
        }
    }
}
