//! What one operator requires of another.
//!
//! A requirement is met by a single operator that matches all of it, which may be the requiring
//! operator itself. So `all` of two packages is never met, and `not` only narrows the `all` around
//! it.

use std::fmt::{self, Display};

use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::api_kind::Gvk;
use super::properties::Property;
use super::range::Range;
use crate::k8s::{field, view};

/// What an operator provides, and so what a requirement can ask for.
#[derive(Clone, Debug)]
pub struct Provisions {
    /// Empty for a CSV that somebody applied by hand.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the resolver reads it"))]
    pub package: String,
    pub version: Version,
    /// Sorted, for binary search.
    pub apis: Vec<Gvk>,
    pub labels: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub predicate: Predicate,
    /// The message that the bundle's author wants shown if the requirement is not met.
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
    /// A requirement that would make OLM's resolver fail, with an excerpt of it.
    Unreadable(String),
}

/// The value of an `olm.package.required` property.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PackageRange {
    package_name: String,
    version_range: String,
}

/// The value of an `olm.label` or `olm.label.required` property.
#[derive(Deserialize)]
pub(super) struct LabelValue {
    pub label: String,
}

impl Requirement {
    /// Returns `None` for a property that requires nothing.
    pub fn of(property: &Property) -> Option<Self> {
        let Property { r#type, value } = property;
        let mut failure_message = String::new();
        let predicate = match r#type.as_str() {
            "olm.package.required" => package_predicate(value),
            Property::REQUIRED_GVK => api_predicate(value),
            "olm.label.required" => Some(Predicate::Label(view::<LabelValue>(value).ok()?.label)),
            Property::CONSTRAINT => {
                failure_message = view(field(value, "failureMessage")).ok()?;
                constraint_predicate(value)
            }
            _ => return None,
        };
        let predicate = predicate
            .unwrap_or_else(|| Predicate::Unreadable(format!("{type} {:.200}", value.to_string())));
        Some(Self { predicate, failure_message })
    }
}

fn package_predicate(value: &Value) -> Option<Predicate> {
    let PackageRange { package_name, version_range } = view(value).ok()?;
    if package_name.is_empty() {
        return None;
    }
    Some(Predicate::Package(package_name, Range::parse(&version_range)?))
}

fn api_predicate(value: &Value) -> Option<Predicate> {
    Some(Predicate::Api(Gvk::of(&view(value).ok()?)))
}

fn constraint_predicate(constraint: &Value) -> Option<Predicate> {
    // If a constraint has several of these keys, OLM takes the first in this order.
    let keys = ["gvk", "package", "all", "any", "not", "cel"];
    let key = keys.into_iter().find(|key| !field(constraint, key).is_null())?;
    let value = field(constraint, key);
    match key {
        "gvk" => api_predicate(value),
        "package" => package_predicate(value),
        "all" => nested_predicates(value).map(Predicate::All),
        "any" => nested_predicates(value).map(Predicate::Any),
        "not" => nested_predicates(value).map(Predicate::Not),
        _ => Some(Predicate::Cel(field(value, "rule").as_str()?.into())),
    }
}

fn nested_predicates(compound: &Value) -> Option<Vec<Predicate>> {
    field(compound, "constraints").as_array()?.iter().map(constraint_predicate).collect()
}

impl Predicate {
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable(_))
    }
}

/// The text is written to follow the word "requires".
impl Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |parts: &[Self]| {
            let texts: Vec<String> = parts.iter().map(Self::to_string).collect();
            texts.join(", ")
        };
        match self {
            Self::Package(name, range) => write!(f, "package {name} {range}"),
            Self::Api(api) => write!(f, "API {}", api.api()),
            Self::Label(label) => write!(f, "label {label}"),
            Self::All(parts) => write!(f, "all of [{}]", list(parts)),
            Self::Any(parts) => write!(f, "any of [{}]", list(parts)),
            Self::Not(parts) => write!(f, "none of [{}]", list(parts)),
            Self::Cel(rule) => write!(f, "CEL rule {rule:.200}"),
            Self::Unreadable(text) => f.write_str(text),
        }
    }
}
