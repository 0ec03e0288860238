//! What a bundle says that it is, provides and needs.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::range::{Range, is_range};
use super::version::parse_version;
use crate::k8s::{Json, Kind, field, view};

/// Before a property's type, it keeps OLM's resolver from seeing what we still want to know.
const HIDDEN: &str = "bundle-unpacker.hidden.";

/// The lists of a metadata file, or the annotation in which OLM keeps a CSV's properties.
#[derive(Clone, Debug, Default, Deserialize)]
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
    /// With the hidden ones. Empty if `json` does not parse.
    pub fn parse(json: &str) -> Self {
        view(&serde_json::from_str(&json.replace(HIDDEN, "")).unwrap_or_default())
            .unwrap_or_default()
    }

    /// The same annotation, with the package and the APIs that it provides hidden or shown again.
    pub fn hiding_provisions(annotation: &str, hide: bool) -> String {
        [Property::PACKAGE, Property::GVK].iter().fold(annotation.into(), |json: String, r#type| {
            let [shown, hidden] = ["", HIDDEN].map(|it| format!(r#""type":"{it}{type}""#));
            if hide { json.replace(&shown, &hidden) } else { json.replace(&hidden, &shown) }
        })
    }

    pub fn find(&self, r#type: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.r#type == r#type)
    }

    pub fn package(&self) -> Option<String> {
        self.find(Property::PACKAGE)?.package()
    }

    /// All of them, with each dependency as the property that OLM turns it into.
    pub fn into_all(self) -> impl Iterator<Item = Property> {
        let dependencies =
            self.dependencies.into_iter().filter_map(|Property { r#type, value }| {
                let value = match r#type.as_str() {
                    _ if Property::is_requirement_type(&r#type) => {
                        return Some(Property { r#type, value });
                    }
                    Property::PACKAGE if value.is_object() => {
                        let (name, range) =
                            (field(&value, "packageName"), field(&value, "version"));
                        json!({"packageName": name, "versionRange": range})
                    }
                    Property::GVK | "olm.label" => value,
                    _ => return None,
                };
                Some(Property { r#type: format!("{type}.required"), value })
            });
        self.properties.into_iter().chain(dependencies)
    }

    pub fn into_requirements(self) -> impl Iterator<Item = Property> {
        self.into_all().filter(Property::is_requirement)
    }
}

impl Property {
    pub const PACKAGE: &str = "olm.package";
    pub const GVK: &str = "olm.gvk";
    pub const REQUIRED_GVK: &str = "olm.gvk.required";
    pub const CONSTRAINT: &str = "olm.constraint";
    pub const BUNDLE_OBJECT: &str = "olm.bundle.object";
    /// They repeat the manifests, and OLM's resolver is not shown them.
    pub const BULKY: [&str; 2] = [Self::BUNDLE_OBJECT, "olm.csv.metadata"];

    pub fn of_api(r#type: &str, Api { group, version, kind, .. }: &Api) -> Self {
        Self {
            r#type: r#type.into(),
            value: json!({"group": group, "version": version, "kind": kind}),
        }
    }

    pub fn hidden(self) -> Self {
        Self { r#type: format!("{HIDDEN}{}", self.r#type), ..self }
    }

    pub fn is_requirement(&self) -> bool {
        Self::is_requirement_type(&self.r#type)
    }

    pub fn is_requirement_type(r#type: &str) -> bool {
        r#type == Self::CONSTRAINT || (r#type.starts_with("olm.") && r#type.ends_with(".required"))
    }

    /// Whether one of `provided` certainly meets this requirement.
    pub fn is_met_by(&self, provided: &[Self]) -> bool {
        let meets = |it: &Self| match it.r#type.as_str() {
            Self::PACKAGE if it.package() == self.package() => {
                let range = Range::parse(self.value.text("versionRange"))?;
                Some(range.contains(&parse_version(it.value.text("version"))?))
            }
            _ => Some(it.value == self.value),
        };
        let mut of_its_type =
            provided.iter().filter(|it| self.r#type.strip_suffix(".required") == Some(&it.r#type));
        of_its_type.any(|it| meets(it) == Some(true))
    }

    /// Whether OLM's resolver can read it. One that it cannot read stops it in the whole namespace.
    pub fn is_readable(&self) -> bool {
        match self.package() {
            Some(_) if self.is_requirement() => is_range(self.value.text("versionRange")),
            _ => self.value.is_object() || !self.is_requirement(),
        }
    }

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
    /// Empty unless it is an APIService that a CSV owns.
    pub deployment_name: String,
    /// Empty unless a CRD is meant. OLM then goes by this, and ignores the kind.
    #[serde(skip)]
    pub plural: String,
}

impl Api {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), ..Self::default() }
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
