//! Builds the properties that a catalog would give a bundle, and that OLM keeps on its CSV. No I/O.
//!
//! OLM's resolver takes every CSV in a namespace as given. If two CSVs provide one package or API,
//! or one requires something that is not available, no Subscription in that namespace resolves.

use serde::Serialize;
use serde_json::json;

use crate::error::Result;
use crate::olm::{ApiKind, Csv, Property, parse_version};
use crate::toolbox::olm::PackageValue;

/// The value of a CSV's annotation of properties.
pub fn annotation(properties: &[Property]) -> Result<String> {
    #[derive(Serialize)]
    struct PropertyList<'a> {
        properties: &'a [Property],
    }
    Ok(serde_json::to_string(&PropertyList { properties })?)
}

/// The package, and those of the `provided` APIs that the CSV owns. A CRD that the bundle only
/// ships may be another operator's.
pub fn provisions(package: &str, csv: &Csv, provided: &[ApiKind]) -> Vec<Property> {
    // A CSV's version may be spelled loosely, but a property's must be strict.
    let version = match parse_version(&csv.spec.version) {
        Some(version) => version.to_string(),
        None => "0.0.0".into(),
    };
    let value = json!(PackageValue {
        package_name: package.into(),
        version,
        release: csv.spec.release.clone(),
        ..PackageValue::default()
    });

    let mut properties = vec![Property { r#type: Property::PACKAGE.into(), value }];
    for api in provided {
        let is_api_service = api.plural.is_empty();
        if is_api_service || csv.owns_crd(&api.crd_name()) {
            properties.push(Property::of_api(Property::GVK, api));
        }
    }
    properties
}

/// The CSV's other properties. `available` is what the operators in the namespace provide.
///
/// A requirement that they do not meet is hidden from the resolver. A missing package is not hidden
/// while there is no Subscription to block: the user has been warned, and may be about to install
/// it.
pub fn others(
    csv: &Csv,
    declared: &[Property],
    available: &[Property],
    has_subscriptions: bool,
) -> Vec<Property> {
    let mut properties = Vec::new();
    for property in declared.iter().filter(|property| !property.is_provision()) {
        let is_unmet = property.is_requirement() && !property.is_met_by(available);
        let may_stay_unmet = property.package().is_some() && !has_subscriptions;
        if (is_unmet && !may_stay_unmet) || !property.is_readable() {
            properties.push(property.clone().hidden());
        } else {
            properties.push(property.clone());
        }
    }
    // An unmet API is left out. The CSV's spec lists it anyway, and it may be served without OLM.
    for api in csv.required_apis() {
        let property = Property::of_api(Property::REQUIRED_GVK, &api);
        if property.is_met_by(available) && !properties.contains(&property) {
            properties.push(property);
        }
    }
    properties
}
