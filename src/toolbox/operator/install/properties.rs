//! What a catalog would say of a bundle, which OLM keeps on its CSV. No I/O.
//!
//! OLM's resolver takes every CSV in a namespace as given. If two provide one package or API, or one
//! requires what cannot be had, no Subscription there resolves any more.

use serde_json::json;

use crate::k8s::merge;
use crate::olm::{ApiKind, Csv, Property, parse_version};

/// Its package, and the APIs among `served` that it owns. A CRD that it only ships may be a neighbour's.
pub fn provisions(package: &str, csv: &Csv, served: &[ApiKind]) -> Vec<Property> {
    // A CSV's version may be spelled loosely, and a property's may not.
    let version = parse_version(&csv.spec.version).map_or("0.0.0".into(), |it| it.to_string());
    let mut value = json!({"packageName": package, "version": version});
    if !csv.spec.release.is_empty() {
        merge(&mut value, json!({"release": csv.spec.release}));
    }
    let is_owned = |it: &&ApiKind| {
        it.plural.is_empty() || csv.owns_crd(&format!("{}.{}", it.plural, it.group))
    };
    let apis = served.iter().filter(is_owned).map(|api| Property::of_api(Property::GVK, api));
    [Property { r#type: Property::PACKAGE.into(), value }].into_iter().chain(apis).collect()
}

/// The rest of a CSV's properties. `at_hand` is what the operators of the namespace provide.
///
/// A requirement that they do not meet is hidden. The exception is a package where there is no
/// Subscription to stop: the user has been warned, and may be about to install it.
pub fn others(
    csv: &Csv,
    declared: &[Property],
    at_hand: &[Property],
    has_subscriptions: bool,
) -> Vec<Property> {
    let is_provision = |it: &&Property| [Property::PACKAGE, Property::GVK].contains(&&*it.r#type);
    let mut all = Vec::from_iter(declared.iter().filter(|it| !is_provision(it)).map(|it| {
        let may_come = it.package().is_some() && !has_subscriptions;
        let would_stop = !may_come && it.is_requirement() && !it.is_met_by(at_hand);
        if would_stop || !it.is_readable() { it.clone().hidden() } else { it.clone() }
    }));
    // The CSV's spec tells these anyway, and many are met by what OLM did not install.
    for api in csv.required_apis() {
        let property = Property::of_api(Property::REQUIRED_GVK, &api);
        all.extend((property.is_met_by(at_hand) && !all.contains(&property)).then_some(property));
    }
    all
}
