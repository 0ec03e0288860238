//! What a bundle provides and requires.

use serde_json::Value;

use super::code::Code;
use super::declarations::is_used_by_olm;
use super::entry::CRD_KIND;
use super::finding::Finding;
use super::model::Bundle;
use crate::error::{ErrorKind, Result};
use crate::k8s::{MAX_ANNOTATION_BYTES, ObjectExt, view};
use crate::olm::{ApiKind, Operator, Predicate, Property};
use crate::text::printable;

impl Bundle {
    /// The properties and dependencies from the CSV's `olm.properties` and the metadata files.
    /// It fails if a mistake may have dropped a requirement.
    pub(crate) fn properties(&self) -> Result<Vec<Property>> {
        let (properties, faults) = self.readable_properties();
        if let Some(fault) = faults.first() {
            let message = format!("cannot tell what {} requires: {fault}", printable(self.name()));
            return Err(ErrorKind::Invalid.because(message).help(fault.remedy()));
        }
        Ok(properties)
    }

    /// The properties that can be read, and the faults that may hide others. This is for a caller
    /// that only shows them.
    pub(crate) fn readable_properties(&self) -> (Vec<Property>, Vec<Finding>) {
        let annotation = self.csv.annotation("olm.properties");
        let mut properties = parse_properties(annotation);

        let mut faults = self.declarations.faults.clone();
        if may_have_lost_requirement(annotation, &properties)
            && let Some(csv) = self.csv_entry()
        {
            let message =
                "olm.properties is not a list in JSON, with a type and a value in each entry";
            faults.push(Finding::new(Code::InvalidDependency, csv.location.clone(), message));
        }

        properties.retain(is_used_by_olm);
        properties.extend_from_slice(&self.declarations.properties);
        (properties, faults)
    }

    /// What the bundle provides and requires, as a catalog would list it.
    pub(crate) fn as_operator(&self) -> Result<Operator> {
        let mut properties = self.properties()?;
        for entry in &self.entries {
            if entry.is_of_kind(CRD_KIND) {
                for api in ApiKind::served_by_crd(&entry.value()?)? {
                    properties.push(Property::of_api(Property::GVK, &api));
                }
            }
        }
        Ok(Operator::of_csv(&self.csv, self.package(), properties))
    }

    /// What the bundle requires although its catalog does not say so.
    pub(crate) fn unlisted_requirements(&self) -> Vec<Predicate> {
        let Some(listing) = &self.origin.listing else { return Vec::new() };
        let Some(listed) = &listing.requires else { return Vec::new() };

        // Properties that cannot be read have a finding of their own.
        let (properties, _faults) = self.readable_properties();
        let Operator { requires, provides, .. } =
            Operator::of_csv(&self.csv, self.package(), properties);
        requires
            .into_iter()
            .map(|requirement| requirement.predicate)
            .filter(|predicate| !listed.contains(predicate) && !predicate.admits(&provides))
            .collect()
    }
}

fn parse_properties(annotation: &str) -> Vec<Property> {
    // A CSV with a longer annotation cannot be created, and parsing it could take all our memory.
    if annotation.len() > MAX_ANNOTATION_BYTES {
        return Vec::new();
    }
    match serde_json::from_str::<Value>(annotation) {
        Ok(json) => view(&json).unwrap_or_default(),
        Err(_) => Vec::new(),
    }
}

/// Most annotations hold no requirement. A mistake in one of those drops nothing that we act on.
fn may_have_lost_requirement(annotation: &str, parsed: &[Property]) -> bool {
    let mentions_requirement =
        annotation.contains(".required") || annotation.contains(Property::CONSTRAINT);
    let is_broken = |property: &Property| {
        property.r#type.is_empty() || (property.is_requirement() && !property.value.is_object())
    };
    mentions_requirement && (parsed.is_empty() || parsed.iter().any(is_broken))
}
