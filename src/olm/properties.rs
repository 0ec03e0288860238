//! Properties, by which a bundle says what it is, what it provides and what it requires.
//!
//! The value of a property has a different shape for each type, and authors may invent types. So a
//! value is kept as JSON.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api_kind::ApiKind;
use crate::k8s::{field, view};

/// The lists of a bundle's metadata file, or of the annotation in which OLM keeps a CSV's
/// properties.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub properties: Vec<Property>,
    pub dependencies: Vec<Property>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Property {
    pub r#type: String,
    pub value: Value,
}

impl Properties {
    /// The properties, followed by each dependency as the property that OLM turns it into.
    pub fn into_all(self) -> impl Iterator<Item = Property> {
        let dependencies = self.dependencies.into_iter().filter_map(dependency_as_property);
        self.properties.into_iter().chain(dependencies)
    }
}

/// Returns `None` for a dependency that OLM does not understand.
fn dependency_as_property(dependency: Property) -> Option<Property> {
    if dependency.is_requirement() {
        return Some(dependency);
    }
    let value = match dependency.r#type.as_str() {
        Property::PACKAGE if dependency.value.is_object() => json!({
            "packageName": field(&dependency.value, "packageName"),
            "versionRange": field(&dependency.value, "version"),
        }),
        Property::GVK | Property::LABEL => dependency.value,
        _ => return None,
    };
    Some(Property { r#type: format!("{}.required", dependency.r#type), value })
}

impl Property {
    pub const PACKAGE: &str = "olm.package";
    pub const GVK: &str = "olm.gvk";
    pub const LABEL: &str = "olm.label";
    pub const REQUIRED_GVK: &str = "olm.gvk.required";
    pub const CONSTRAINT: &str = "olm.constraint";
    pub const BUNDLE_OBJECT: &str = "olm.bundle.object";
    /// The types that repeat a bundle's manifests. OLM's resolver never sees them.
    pub const BULKY: [&str; 2] = [Self::BUNDLE_OBJECT, "olm.csv.metadata"];

    pub fn is_requirement(&self) -> bool {
        Self::is_requirement_type(&self.r#type)
    }

    pub fn is_requirement_type(r#type: &str) -> bool {
        r#type == Self::CONSTRAINT || (r#type.starts_with("olm.") && r#type.ends_with(".required"))
    }

    /// The API that the property provides or requires.
    pub fn api(&self) -> Option<ApiKind> {
        if !self.is_about(Self::GVK) {
            return None;
        }
        view(&self.value).ok()
    }

    /// Whether the property has this type or its `.required` form, and a map as its value.
    pub fn is_about(&self, r#type: &str) -> bool {
        self.r#type.starts_with(r#type) && self.value.is_object()
    }
}
