//! What one operator requires of another.
//!
//! A requirement is met by one operator that matches all of it, which may be the requirer itself.
//! So `all` of two packages is never met, and `not` only narrows the `all` around it.

use std::fmt::{self, Display};

use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::properties::{Api, Property};
use super::range::Range;
use crate::k8s::{field, view};

/// What a requirement can ask of an operator.
#[derive(Clone, Debug)]
pub struct Provisions {
    /// Empty for a CSV that somebody applied by hand.
    pub package: String,
    pub version: Version,
    /// Sorted.
    pub apis: Vec<Gvk>,
    pub labels: Vec<String>,
}

/// An API as `GROUP/VERSION/KIND`. A catalog holds very many.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk(Box<str>);

impl Gvk {
    pub fn of(Api { group, version, kind, .. }: &Api) -> Self {
        Self([&**group, version, kind].join("/").into())
    }

    pub fn api(&self) -> Api {
        let mut parts = self.0.splitn(3, '/');
        let [group, version, kind] = [(); 3].map(|()| parts.next().unwrap_or_default());
        Api::new(group, version, kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub predicate: Predicate,
    /// What its author would have us say if it is not met.
    pub failure_message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Predicate {
    Package(String, Range),
    Api(Gvk),
    Label(String),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Vec<Predicate>),
    Cel(String),
    /// OLM's resolver would fail on it.
    Unreadable(String),
}

#[derive(Deserialize)]
struct PackageRange {
    package_name: String,
    version_range: String,
}

#[derive(Deserialize)]
pub(super) struct Label {
    pub label: String,
}

impl Requirement {
    /// `None` for a property that requires nothing.
    pub fn of(Property { r#type, value }: &Property) -> Option<Self> {
        let mut failure_message = String::new();
        let predicate = match r#type.as_str() {
            "olm.package.required" => view::<PackageRange>(value).ok()?.predicate(),
            Property::REQUIRED_GVK => Some(Predicate::Api(Gvk::of(&view(value).ok()?))),
            "olm.label.required" => Some(Predicate::Label(view::<Label>(value).ok()?.label)),
            Property::CONSTRAINT => {
                failure_message = view(field(value, "failure_message")).ok()?;
                constraint(value)
            }
            _ => return None,
        };
        let unreadable = || Predicate::Unreadable(format!("{type} {:.200}", value.to_string()));
        Some(Self { predicate: predicate.unwrap_or_else(unreadable), failure_message })
    }
}

/// Of several kinds in one constraint, OLM takes the first in this order.
fn constraint(json: &Value) -> Option<Predicate> {
    let mut kinds = ["gvk", "package", "all", "any", "not", "cel"].into_iter();
    let kind = kinds.find(|kind| !field(json, kind).is_null())?;
    let value = field(json, kind);
    let each =
        || field(value, "constraints").as_array()?.iter().map(constraint).collect::<Option<_>>();
    match kind {
        "gvk" => Some(Predicate::Api(Gvk::of(&view(value).ok()?))),
        "package" => view::<PackageRange>(value).ok()?.predicate(),
        "all" => each().map(Predicate::All),
        "any" => each().map(Predicate::Any),
        "not" => each().map(Predicate::Not),
        _ => Some(Predicate::Cel(field(value, "rule").as_str()?.into())),
    }
}

impl PackageRange {
    fn predicate(self) -> Option<Predicate> {
        let range = Range::parse(&self.version_range).filter(|_| !self.package_name.is_empty())?;
        Some(Predicate::Package(self.package_name, range))
    }
}

impl Predicate {
    /// Whatever its CEL rules come to, since we evaluate none.
    pub fn surely_admits(&self, other: &Provisions) -> bool {
        self.holds(other, false)
    }

    pub fn has_cel_rule(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Cel(_)))
    }

    /// A CEL rule gets the benefit of the doubt, so this only says who is worth considering.
    pub fn admits(&self, other: &Provisions) -> bool {
        self.holds(other, true)
    }

    fn holds(&self, other: &Provisions, cel: bool) -> bool {
        match self {
            Self::Package(name, range) => *name == other.package && range.contains(&other.version),
            Self::Api(api) => other.apis.binary_search(api).is_ok(),
            Self::Label(label) => other.labels.contains(label),
            Self::All(all) => all.iter().all(|it| it.holds(other, cel)),
            Self::Any(all) => all.iter().any(|it| it.holds(other, cel)),
            Self::Not(all) => !all.iter().any(|it| it.holds(other, !cel)),
            Self::Cel(_) => cel,
            Self::Unreadable(_) => false,
        }
    }

    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable(_))
    }

    /// All within it that are not compound.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(all) | Self::Any(all) | Self::Not(all) => {
                all.iter().flat_map(Self::leaves).collect()
            }
            leaf => vec![leaf],
        }
    }
}

/// What follows "requires".
impl Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |all: &[Self]| Vec::from_iter(all.iter().map(Self::to_string)).join(", ");
        match self {
            Self::Package(name, range) => write!(f, "package {name} {range}"),
            Self::Api(api) => write!(f, "API {}", api.api()),
            Self::Label(label) => write!(f, "label {label}"),
            Self::All(all) => write!(f, "all of [{}]", list(all)),
            Self::Any(all) => write!(f, "any of [{}]", list(all)),
            Self::Not(all) => write!(f, "none of [{}]", list(all)),
            Self::Cel(rule) => write!(f, "CEL rule {rule:.200}"),
            Self::Unreadable(text) => f.write_str(text),
        }
    }
}
