//! Builds the CSV that is written over an installed one. No I/O.

use serde_json::{Map, Value, json};

use super::go_types::write_as_go_does;
use crate::error::Result;
use crate::k8s::{Json, Kind};
use crate::olm::{Properties, Property};
use crate::toolbox::diff::{CSV_SHAPE, Pair};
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
const KEPT_ANNOTATIONS: [&str; 5] =
    [OPERATOR_GROUP, OPERATOR_NAMESPACE, TARGET_NAMESPACES, LAST_APPLIED, labels::RESTARTED_FOR];

/// The parts of a CSV that its properties repeat.
const SOURCES_OF_PROPERTIES: [&str; 6] = [
    "spec/apiservicedefinitions/owned",
    "spec/apiservicedefinitions/required",
    "spec/customresourcedefinitions/owned",
    "spec/customresourcedefinitions/required",
    "spec/release",
    "spec/version",
];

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
        if self.needs_new_properties(live, &csv) {
            merge(&mut csv, json!({"metadata": {"annotations": {PROPERTIES: self.properties}}}));
        }
        for (key, value) in self.json.members("metadata/labels") {
            if key != labels::FINGERPRINT {
                merge(&mut csv, json!({"metadata": {"labels": {key: value}}}));
            }
        }
        csv
    }

    fn annotations_over(&self, live: &Value) -> Map<String, Value> {
        let mut annotations =
            self.json.at("metadata/annotations").as_object().cloned().unwrap_or_default();
        for key in KEPT_ANNOTATIONS {
            match live.at("metadata/annotations").get(key) {
                Some(value) => annotations.insert(key.into(), value.clone()),
                None => annotations.remove(key),
            };
        }
        let properties = Properties::unhide_provided(properties_of(live));
        annotations.insert(PROPERTIES.into(), properties.into());
        annotations
    }

    /// A catalog may give a bundle other properties than we do. That alone is not worth a restart.
    fn needs_new_properties(&self, live: &Value, new: &Value) -> bool {
        let old = properties_of(live);
        let has_other_apis = differ_at(live, new, &SOURCES_OF_PROPERTIES);
        Properties::parse(old).package().is_none()
            || (!have_same_meaning(old, &self.properties)
                && (has_other_apis || changes_pods(live, new)))
    }
}

/// Whether updating the CSV `old` to `new` changes the template of any pod.
pub fn changes_pods(old: &Value, new: &Value) -> bool {
    differ_at(old, new, &["metadata/annotations", "spec/install/spec/deployments"])
}

fn differ_at(old: &Value, new: &Value, paths: &[&str]) -> bool {
    let csvs = Pair { old, new }.map(|csv| CSV_SHAPE.normalized(csv.clone()));
    paths.iter().any(|path| csvs.old.at(path) != csvs.new.at(path))
}

fn properties_of(csv: &Value) -> &str {
    csv.at("metadata/annotations").get(PROPERTIES).and_then(Value::as_str).unwrap_or_default()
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
    fn the_properties_are_rewritten_only_if_they_differ_and_so_do_the_apis_or_the_pods() {
        let annotation = |types: &[&str], fingerprint: &str| {
            let mut all = vec![
                json!({"type": Property::PACKAGE, "value": {"packageName": "demo"}}),
                json!({"type": labels::FINGERPRINT_PROPERTY, "value": fingerprint}),
            ];
            all.extend(types.iter().map(|name| json!({"type": name, "value": 1})));
            json!({"properties": all}).to_string()
        };
        let old = annotation(&["a", "b"], "old");
        let spec = json!({"apiservicedefinitions": {"owned": []}});
        let live = json!({"metadata": {"annotations": {PROPERTIES: old}}, "spec": spec});
        let (reordered, other) = (annotation(&["b", "a"], "new"), annotation(&["a"], "new"));
        for (json, properties, expected) in [
            (json!({"spec": {"version": "2"}}), &reordered, &old),
            (json!({"spec": {"displayName": "x"}}), &other, &old),
            (json!({"spec": {"version": "2"}}), &other, &other),
            (json!({"spec": {}, "metadata": {"annotations": {"x": "y"}}}), &other, &other),
        ] {
            let new = NewCsv { json, properties: properties.clone() };
            assert_eq!(properties_of(&new.written_over(&live)), expected, "{new:?}");
        }
    }
}
