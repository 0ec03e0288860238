//! Builds the CSV that is written over an installed one. No I/O.

use serde_json::{Map, Value, json};

use super::go_types::write_as_go_does;
use crate::error::Result;
use crate::k8s::{Json, Kind};
use crate::olm::{Properties, Property};
use crate::toolbox::json::{merge, remove, set};
use crate::toolbox::olm::labels::{
    OPERATOR_GROUP, OPERATOR_NAMESPACE, PROPERTIES, TARGET_NAMESPACES,
};
use crate::toolbox::operator::install::crd::Crd;
use crate::toolbox::operator::install::edits::LAST_APPLIED;
use crate::toolbox::operator::install::properties;
use crate::toolbox::operator::install::release::Release;
use crate::toolbox::operator::labels;

/// These annotations stay as they are on the cluster. Changing one would restart the pods.
const KEPT_ANNOTATIONS: [&str; 4] =
    [OPERATOR_GROUP, OPERATOR_NAMESPACE, TARGET_NAMESPACES, LAST_APPLIED];

/// A release's CSV, as OLM would have created it.
#[derive(Clone, Debug)]
pub struct NewCsv {
    json: Value,
    /// The value of the annotation [`PROPERTIES`].
    properties: String,
}

impl NewCsv {
    /// `crd` is the CRD of CSVs, if we may read it.
    pub fn new(release: &Release, properties: &[Property], crd: Option<&Crd>) -> Result<Self> {
        let mut json = release.bundle.decoded_csv()?;
        if let Some(schema) = crd.and_then(|crd| crd.schema(&Kind::CSV.version))
            && let Some(spec) = json.get_mut("spec")
        {
            write_as_go_does(spec, schema.at("properties/spec"));
        }
        Ok(Self { json, properties: properties::annotation(properties)? })
    }

    /// The `live` CSV with the new spec and annotations. Its labels are added to.
    pub fn written_over(&self, live: &Value) -> Value {
        let mut csv = live.clone();
        set(&mut csv, "spec", self.json.at("spec").clone());
        // It came from the plan, and not from the bundle.
        match live.text("spec/replaces") {
            "" => remove(&mut csv, "spec/replaces"),
            replaces => set(&mut csv, "spec/replaces", replaces.into()),
        }
        set(&mut csv, "metadata/annotations", self.annotations_over(live).into());
        for (key, value) in self.json.members("metadata/labels") {
            if key != labels::FINGERPRINT {
                merge(&mut csv, json!({"metadata": {"labels": {key: value}}}));
            }
        }
        csv
    }

    fn annotations_over(&self, live: &Value) -> Map<String, Value> {
        let live = live.at("metadata/annotations");
        let mut annotations =
            self.json.at("metadata/annotations").as_object().cloned().unwrap_or_default();
        for key in KEPT_ANNOTATIONS {
            match live.get(key) {
                Some(value) => annotations.insert(key.into(), value.clone()),
                None => annotations.remove(key),
            };
        }

        let old_properties = live.get(PROPERTIES).and_then(Value::as_str).unwrap_or_default();
        let properties = if have_same_meaning(old_properties, &self.properties) {
            Properties::unhide_provided(old_properties)
        } else {
            self.properties.clone()
        };
        annotations.insert(PROPERTIES.into(), properties.into());
        annotations
    }
}

/// Compares two annotations of properties. Their order and the fingerprint do not count.
fn have_same_meaning(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|annotation| {
        let mut properties = Properties::parse(annotation).properties;
        properties.retain(|property| property.r#type != labels::FINGERPRINT_PROPERTY);
        properties
    });
    old.iter().all(|property| new.contains(property))
        && new.iter().all(|property| old.contains(property))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotation_of_properties_is_rewritten_only_if_it_says_something_else() {
        let annotation = |types: &[&str], fingerprint: &str| {
            let mut all = vec![json!({"type": labels::FINGERPRINT_PROPERTY, "value": fingerprint})];
            all.extend(types.iter().map(|name| json!({"type": name, "value": 1})));
            json!({"properties": all}).to_string()
        };
        let old = annotation(&["a", "b"], "old");
        let live = json!({"metadata": {"annotations": {PROPERTIES: old, "dropped": "1"}}});
        let written = |properties: &str| {
            let new = NewCsv { json: json!({"spec": {}}), properties: properties.into() };
            new.written_over(&live)["metadata"]["annotations"].take()
        };
        assert_eq!(written(&annotation(&["b", "a"], "new")), json!({PROPERTIES: old}));
        let other = annotation(&["a"], "new");
        assert_eq!(written(&other), json!({PROPERTIES: other}));
    }
}
