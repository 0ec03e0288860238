//! What a bundle says that it is, provides and needs.

use std::fmt::{self, Display};

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::{Kind, view};

/// `properties.yaml`, `dependencies.yaml`, or the annotation in which OLM keeps the first.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Properties {
    pub properties: Vec<Property>,
    pub dependencies: Vec<Property>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Property {
    pub r#type: String,
    pub value: Value,
}

impl Properties {
    /// Empty if `json` does not parse.
    pub fn parse(json: &str) -> Self {
        view(&serde_json::from_str(json).unwrap_or_default()).unwrap_or_default()
    }

    pub fn find(&self, r#type: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.r#type == r#type)
    }

    pub fn package(&self) -> Option<String> {
        self.find(Property::PACKAGE)?.package()
    }

    pub fn into_requirements(self) -> impl Iterator<Item = Property> {
        let required = self.properties.into_iter().filter(|it| it.r#type.ends_with(".required"));
        self.dependencies.into_iter().chain(required)
    }
}

impl Property {
    pub const PACKAGE: &str = "olm.package";
    pub const GVK: &str = "olm.gvk";

    /// The package that it names or requires.
    pub fn package(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Package {
            package_name: String,
        }
        let Package { package_name } = view(&self.value).ok()?;
        self.is_of(Self::PACKAGE).then_some(package_name)
    }

    /// The API that it provides or requires.
    pub fn api(&self) -> Option<Api> {
        view(&self.value).ok().filter(|_| self.is_of(Self::GVK))
    }

    fn is_of(&self, r#type: &str) -> bool {
        self.r#type.starts_with(r#type) && self.value.is_object()
    }
}

/// A group, version and kind.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Api {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty unless a CRD is meant. OLM then goes by this, and ignores the kind.
    #[serde(skip)]
    pub plural: String,
}

impl Api {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural: "".into() }
    }

    pub fn of_crd(name: &str, version: &str, kind: &str) -> Self {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        Self { plural: plural.into(), ..Self::new(group, version, kind) }
    }

    pub fn served_as(kind: &Kind) -> Self {
        let plural = kind.plural.to_string();
        Self { plural, ..Self::new(&kind.group, &kind.version, &kind.name) }
    }

    pub fn is_among(&self, provided: &[Self]) -> bool {
        let is_namesake = |it: &Self| match self.plural.as_str() {
            "" => self.kind == it.kind,
            plural => plural == it.plural,
        };
        let mut versions = provided.iter().filter(|it| it.group == self.group);
        versions.any(|it| it.version == self.version && is_namesake(it))
    }
}

impl Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.group.is_empty() { "" } else { "/" };
        write!(f, "{} ({}{slash}{})", self.kind, self.group, self.version)
    }
}
