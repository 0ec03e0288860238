//! One version of an operator as OLM's resolver sees it: what it provides and what it requires.

use semver::Version;

use super::api_kind::Gvk;
use super::properties::Property;
use super::requirement::{LabelValue, Provisions, Requirement};
use crate::k8s::view;

#[derive(Clone, Debug)]
pub struct Operator {
    /// The name of the operator's CSV.
    pub name: String,
    pub provides: Provisions,
    pub requires: Vec<Requirement>,
    /// Whether the operator has the property `olm.deprecated`. OLM never chooses such a version.
    pub is_deprecated: bool,
}

impl Operator {
    pub fn new(name: String, package: String, version: Version, properties: &[Property]) -> Self {
        let mut provides = Provisions { package, version, apis: Vec::new(), labels: Vec::new() };
        let mut is_deprecated = false;
        for property in properties {
            match property.r#type.as_str() {
                Property::GVK => {
                    if let Some(api) = property.api() {
                        provides.apis.push(Gvk::of(&api));
                    }
                }
                Property::LABEL => {
                    if let Ok(LabelValue { label }) = view(&property.value) {
                        provides.labels.push(label);
                    }
                }
                "olm.deprecated" => is_deprecated = true,
                _ => {}
            }
        }
        provides.apis.sort();
        provides.apis.dedup();
        let requires = properties.iter().filter_map(Requirement::of).collect();
        Self { name, provides, requires, is_deprecated }
    }
}
