//! The properties that an installed CSV has in its annotation, and how OLM's resolver reads them.

use serde::{Deserialize, Serialize};

use crate::k8s::{Kind, view};
use crate::olm::{ApiKind, Properties, Property, Range, is_range, parse_version};

/// A prefix for a property's type. OLM's resolver then ignores the property, and we still read it.
const HIDDEN: &str = "bundle-unpacker.hidden.";
/// The types by which an operator says what it provides.
const PROVIDING_TYPES: [&str; 2] = [Property::PACKAGE, Property::GVK];

/// The value of a property that names a package, or that requires one.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PackageValue {
    pub package_name: String,
    /// Only a requirement has this, and it has no `version`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version_range: String,
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub release: String,
}

impl Properties {
    /// Reads the annotation, hidden properties included. An annotation that does not parse has
    /// none.
    pub fn parse(annotation: &str) -> Self {
        let Ok(json) = serde_json::from_str(&annotation.replace(HIDDEN, "")) else {
            return Self::default();
        };
        view(&json).unwrap_or_default()
    }

    /// The same annotation, with the package and the provided APIs hidden from OLM's resolver.
    pub fn hide_provided(annotation: &str) -> String {
        change_prefix(annotation, "", HIDDEN)
    }

    /// Undoes [`Self::hide_provided`].
    pub fn unhide_provided(annotation: &str) -> String {
        change_prefix(annotation, HIDDEN, "")
    }

    pub fn find(&self, r#type: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.r#type == r#type)
    }

    pub fn package(&self) -> Option<String> {
        self.find(Property::PACKAGE)?.package()
    }

    pub fn into_requirements(self) -> impl Iterator<Item = Property> {
        self.into_all().filter(Property::is_requirement)
    }
}

/// Edits the text and not the parsed JSON, so that undoing the change restores the very same bytes.
/// Any other text would change the pod template, and so restart the operator.
fn change_prefix(annotation: &str, old_prefix: &str, new_prefix: &str) -> String {
    let mut annotation = annotation.to_owned();
    for r#type in PROVIDING_TYPES {
        let old = format!(r#""type":"{old_prefix}{type}""#);
        let new = format!(r#""type":"{new_prefix}{type}""#);
        annotation = annotation.replace(&old, &new);
    }
    annotation
}

impl Property {
    /// The package that the property names or requires.
    pub fn package(&self) -> Option<String> {
        Some(self.package_value()?.package_name)
    }

    /// Returns `None` for a property that is not about a package.
    pub fn package_value(&self) -> Option<PackageValue> {
        if !self.is_about(Self::PACKAGE) {
            return None;
        }
        view(&self.value).ok()
    }

    /// The same property, hidden from OLM's resolver.
    pub fn hidden(self) -> Self {
        Self { r#type: format!("{HIDDEN}{}", self.r#type), ..self }
    }

    /// Whether the property names the operator's package or an API that it provides.
    pub fn is_provision(&self) -> bool {
        PROVIDING_TYPES.contains(&self.r#type.as_str())
    }

    /// Whether one of the `provided` properties certainly meets this requirement.
    pub fn is_met_by(&self, provided: &[Self]) -> bool {
        let Some(wanted_type) = self.r#type.strip_suffix(".required") else { return false };
        provided.iter().any(|property| property.r#type == wanted_type && self.accepts(property))
    }

    fn accepts(&self, provided: &Self) -> bool {
        let (Some(wanted), Some(package)) = (self.package_value(), provided.package_value()) else {
            return provided.value == self.value;
        };
        let Some(range) = Range::parse(&wanted.version_range) else { return false };
        package.package_name == wanted.package_name
            && parse_version(&package.version).is_some_and(|version| range.contains(&version))
    }

    /// Whether OLM's resolver can read the property. One unreadable requirement stops the resolver
    /// for the whole namespace.
    pub fn is_readable(&self) -> bool {
        if !self.is_requirement() {
            return true;
        }
        if let Some(wanted) = self.package_value() {
            return is_range(&wanted.version_range);
        }
        self.value.is_object()
    }
}

impl ApiKind {
    /// The API of a kind that discovery has found.
    pub fn served_as(kind: &Kind) -> Self {
        let plural = kind.plural.to_string();
        Self { plural, ..Self::new(&kind.group, &kind.version, &kind.name) }
    }

    /// The name that a CRD for this API has.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub fn is_among(&self, provided: &[Self]) -> bool {
        provided.iter().any(|other| {
            let same_resource = if self.plural.is_empty() {
                self.kind == other.kind
            } else {
                self.plural == other.plural
            };
            self.group == other.group && self.version == other.version && same_resource
        })
    }
}
