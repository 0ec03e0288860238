//! Merges the settings into a CSV, since OLM itself applies them only for a Subscription.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Map, Value};

use super::SubscriptionConfig;
use crate::error::Result;
use crate::k8s::{Json, view};
use crate::toolbox::bundle::CSV_DEPLOYMENTS;
use crate::toolbox::cluster::with_changes;
use crate::toolbox::json::item_pointers;

const POD_FIELDS: [&str; 4] = ["volumes", "tolerations", "nodeSelector", "affinity"];
const CONTAINER_FIELDS: [&str; 4] = ["env", "envFrom", "volumeMounts", "resources"];

impl SubscriptionConfig {
    /// Merges the settings into the pod template of each Deployment. A CSV has no place for the
    /// annotations of the Deployment itself.
    pub fn apply_to_csv(&self, csv: &mut Value) -> Result<()> {
        for deployment in item_pointers(csv, CSV_DEPLOYMENTS) {
            if let Some(template) = csv.pointer_mut(&format!("{deployment}/spec/template")) {
                self.apply_to_template(template)?;
            }
        }
        Ok(())
    }

    /// The JSON pointer of each field that [`Self::apply_to_csv`] may change.
    pub fn fields_in_csv(csv: &Value) -> Vec<String> {
        let mut fields = Vec::new();
        for deployment in item_pointers(csv, CSV_DEPLOYMENTS) {
            let pod = format!("{deployment}/spec/template/spec");
            fields.push(format!("{deployment}/spec/template/metadata"));
            fields.extend(POD_FIELDS.map(|field| format!("{pod}/{field}")));
            for container in item_pointers(csv, &format!("{pod}/containers")) {
                fields.extend(CONTAINER_FIELDS.map(|field| format!("{container}/{field}")));
            }
        }
        fields
    }

    fn apply_to_template(&self, json: &mut Value) -> Result<()> {
        self.clear_replaced_items(json);
        let mut template: PodTemplateSpec = view(json)?;
        let before = serde_json::to_value(&template)?;
        if let Some(pod) = &mut template.spec {
            self.apply_to(pod);
        }
        if self.annotations.as_ref().is_some_and(|annotations| !annotations.is_empty()) {
            self.annotate(template.metadata.get_or_insert_default());
        }
        *json = with_changes(json, &before, serde_json::to_value(&template)?);
        Ok(())
    }

    /// Fields that our types lack are kept, but not those of an item that is replaced. A volume
    /// would otherwise have both its old source and the new one.
    fn clear_replaced_items(&self, template: &mut Value) {
        for volume in self.volumes.iter().flatten() {
            clear_item(template, "/spec/volumes", &volume.name);
        }
        for container in item_pointers(template, "/spec/containers") {
            for variable in self.env.iter().flatten() {
                clear_item(template, &format!("{container}/env"), &variable.name);
            }
            for mount in self.volume_mounts.iter().flatten() {
                clear_item(template, &format!("{container}/volumeMounts"), &mount.name);
            }
        }
    }
}

/// Leaves only the name of the first item in the list that has this name.
fn clear_item(json: &mut Value, list: &str, name: &str) {
    if let Some(Value::Array(items)) = json.pointer_mut(list)
        && let Some(item) = items.iter_mut().find(|item| item.text("name") == name)
    {
        let mut cleared = Map::new();
        cleared.insert("name".into(), name.into());
        *item = cleared.into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn csv(template: Value) -> Value {
        let deployment = json!({"name": "d", "spec": {"template": template}});
        json!({"spec": {"install": {"spec": {"deployments": [deployment, deployment]}}}})
    }

    #[test]
    fn unknown_fields_stay_unless_their_item_is_replaced() {
        let config = json!({
            "env": [{"name": "A", "value": "new"}],
            "volumes": [{"name": "a", "emptyDir": {}}],
            "nodeSelector": {},
            "annotations": {"a": "new", "b": "new"},
        });
        let mut actual = csv(json!({
            "metadata": {"annotations": {"a": "old"}},
            "spec": {
                "future": 1,
                "nodeSelector": {"a": "b"},
                "containers": [{"name": "c", "future": 2, "resources": {"limits": {"cpu": 1}}}],
                "volumes": [{"name": "a", "future": 3}, {"name": "b", "future": 4}],
            },
        }));
        let expected = csv(json!({
            "metadata": {"annotations": {"a": "old", "b": "new"}},
            "spec": {
                "future": 1,
                "containers": [{
                    "name": "c",
                    "future": 2,
                    "resources": {"limits": {"cpu": 1}},
                    "env": config["env"],
                }],
                "volumes": [{"name": "a", "emptyDir": {}}, {"name": "b", "future": 4}],
            },
        }));
        let config: SubscriptionConfig = serde_json::from_value(config).unwrap();
        config.apply_to_csv(&mut actual).unwrap();
        assert_eq!(actual, expected);
    }
}
