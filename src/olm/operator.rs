//! One version of an operator as OLM's resolver sees it: what it provides and what it requires.

use semver::Version;

use super::csv::Csv;
use super::properties::{Api, Property};
use super::requirement::{Gvk, Label, Provisions, Requirement};
use super::version::parse_version;
use crate::k8s::view;

#[derive(Clone, Debug)]
pub struct Operator {
    /// Of its CSV.
    pub name: String,
    pub provides: Provisions,
    pub requires: Vec<Requirement>,
    /// It has the property `olm.deprecated`, and OLM never chooses it.
    pub is_withdrawn: bool,
}

impl Operator {
    pub fn new(name: String, package: String, version: Version, properties: &[Property]) -> Self {
        let of_type = |r#type| properties.iter().filter(move |it| it.r#type == r#type);
        let mut apis =
            Vec::from_iter(of_type(Property::GVK).filter_map(|it| Some(Gvk::of(&it.api()?))));
        apis.sort();
        apis.dedup();
        let labels =
            of_type("olm.label").filter_map(|it| Some(view::<Label>(&it.value).ok()?.label));
        Self {
            name,
            provides: Provisions { package, version, apis, labels: labels.collect() },
            requires: properties.iter().filter_map(Requirement::of).collect(),
            is_withdrawn: of_type("olm.deprecated").next().is_some(),
        }
    }

    /// `declared` are the properties that the CSV's spec does not tell.
    pub fn of_csv(csv: &Csv, package: &str, mut declared: Vec<Property>) -> Self {
        let property = |r#type| move |api: Api| Property::of_api(r#type, &api);
        declared.extend(csv.owned_apis().map(property(Property::GVK)));
        declared.extend(csv.required_apis().map(property(Property::REQUIRED_GVK)));
        let version = parse_version(&csv.spec.version).unwrap_or(Version::new(0, 0, 0));
        Self::new(csv.name().into(), package.into(), version, &declared)
    }
}
