//! Merges the settings into a workload, as OLM's `pkg/controller/operators/olm/overrides` does.

use k8s_openapi::api::core::v1::{Affinity, EnvFromSource, EnvVar, PodSpec, Toleration};
use kube::core::ObjectMeta;

use super::SubscriptionConfig;

impl SubscriptionConfig {
    /// Like OLM, this leaves the init containers as they are.
    pub fn apply_to(&self, pod: &mut PodSpec) {
        for container in &mut pod.containers {
            for variable in self.env.iter().flatten() {
                set_variable(container.env.get_or_insert_default(), variable);
            }
            merge(&mut container.env_from, &self.env_from, is_same_source);
            merge(&mut container.volume_mounts, &self.volume_mounts, |old, new| {
                old.name == new.name
            });
            if self.resources.is_some() {
                container.resources.clone_from(&self.resources);
            }
        }
        merge(&mut pod.volumes, &self.volumes, |old, new| old.name == new.name);
        merge(&mut pod.tolerations, &self.tolerations, is_same_toleration);
        if let Some(node_selector) = &self.node_selector {
            pod.node_selector = non_default(node_selector.clone());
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

/// The variable takes the place of the first of its name. Any later one would override it, and is
/// dropped.
fn set_variable(variables: &mut Vec<EnvVar>, new: &EnvVar) {
    let first = variables.iter().position(|old| old.name == new.name);
    variables.retain(|old| old.name != new.name);
    variables.insert(first.unwrap_or(variables.len()), new.clone());
}

fn is_same_source(old: &EnvFromSource, new: &EnvFromSource) -> bool {
    is_same_text(&old.prefix, &new.prefix)
        && old.config_map_ref == new.config_map_ref
        && old.secret_ref == new.secret_ref
}

fn is_same_toleration(old: &Toleration, new: &Toleration) -> bool {
    is_same_text(&old.key, &new.key)
        && is_same_text(&old.operator, &new.operator)
        && is_same_text(&old.value, &new.value)
        && is_same_text(&old.effect, &new.effect)
        && old.toleration_seconds == new.toleration_seconds
}

/// Go does not tell an empty string from a missing one.
fn is_same_text(old: &Option<String>, new: &Option<String>) -> bool {
    old.as_deref().unwrap_or_default() == new.as_deref().unwrap_or_default()
}

/// Each new item replaces the first of the old ones that is the same, or else is appended. New
/// items are not compared with each other, so one volume can be mounted at two paths.
///
/// OLM means to do the same, but loses a replacement that follows an append: it writes that into a
/// copy of the list that it no longer uses.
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
    fn the_last_value_of_a_variable_takes_the_place_of_the_first() {
        let env = |pairs: &[(&str, &str)]| -> Value {
            pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
        };
        let config = json!({"env": env(&[("C", "1"), ("A", "2"), ("C", "3"), ("A", "4")])});
        let container = json!({"name": "c", "env": env(&[("A", "x"), ("B", "y"), ("A", "z")])});
        let pod = applied(config, json!({"containers": [container]}));
        assert_eq!(pod["containers"][0]["env"], env(&[("A", "4"), ("B", "y"), ("C", "3")]));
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
