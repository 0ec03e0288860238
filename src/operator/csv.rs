//! What a ClusterServiceVersion (CSV) on the cluster says about itself.

use serde_json::Value;

use super::Problem;
use crate::cluster::{Cluster, Kind, Objects};
use crate::json::Fields;

/// OLM copies a CSV into each namespace that the operator watches, with this label.
pub const COPIED_FROM: &str = "olm.copiedFrom";
pub const TARGET_NAMESPACES: &str = "olm.targetNamespaces";
pub const DEPLOYMENTS: &str = "/spec/install/spec/deployments";
pub const OWNED_CRDS: &str = "/spec/customresourcedefinitions/owned";
pub const REQUIRED_CRDS: &str = "/spec/customresourcedefinitions/required";

/// OLM sets this annotation from the plan as it creates the CSV, and passes it on to the pods.
const PROPERTIES: &str = "operatorframework.io/properties";
pub const PACKAGE_PROPERTY: &str = "olm.package";
/// Tells our CSVs from others, and two builds of one version from each other.
pub const FINGERPRINT_PROPERTY: &str = "bundle-unpacker.fingerprint";

/// The CSVs that are no copies, in one namespace or in all.
pub fn originals(cluster: &Cluster, namespace: Option<&str>) -> Objects<Value> {
    cluster.objects_in(Kind::CSV, namespace).labelled(format!("!{COPIED_FROM}"))
}

fn property(properties: &str, r#type: &str, path: &str) -> Option<String> {
    let list: Value = serde_json::from_str(properties).ok()?;
    let property = list.items("/properties").iter().find(|it| it.text("/type") == r#type)?;
    Some(property.text(path).to_owned())
}

/// `None` for a CSV that somebody applied by hand.
pub fn package(csv: &Value) -> Option<String> {
    package_in(csv.annotation(PROPERTIES))
}

pub fn package_in(properties: &str) -> Option<String> {
    property(properties, PACKAGE_PROPERTY, "/value/packageName")
}

/// `None` for a CSV that `install` did not make.
pub fn fingerprint(csv: &Value) -> Option<String> {
    property(csv.annotation(PROPERTIES), FINGERPRINT_PROPERTY, "/value")
}

pub fn replaces(csv: &Value) -> &str {
    Some(csv.text("/spec/replaces")).filter(|older| *older != csv.name()).unwrap_or_default()
}

pub fn is_replaced(csv: &Value, among: &[&Value]) -> bool {
    among.iter().any(|other| replaces(other) == csv.name())
}

/// Whether `install` made the CSV, or set out to replace it.
pub fn is_ours(csv: &Value, among: &[&Value]) -> bool {
    let mut heirs = among.iter().filter(|other| replaces(other) == csv.name());
    fingerprint(csv).is_some() || heirs.any(|heir| fingerprint(heir).is_some())
}

pub fn has_succeeded(csv: &Value) -> bool {
    csv.phase() == "Succeeded" && !csv.is_terminating()
}

/// Whether the operator owns or requires the CRD `name`.
pub fn uses_crd(csv: &Value, name: &str) -> bool {
    let mut crds = csv.items(OWNED_CRDS).iter().chain(csv.items(REQUIRED_CRDS));
    crds.any(|crd| crd.text("/name") == name)
}

/// Refuses an operator that one of `subscriptions` manages, which would undo what we did.
pub fn managed_elsewhere(
    subscriptions: &[Value],
    package: &str,
    csvs: &[&Value],
) -> Option<Problem> {
    let subscription = subscriptions.iter().find(|it| {
        it.text("/spec/name") == package || csvs.iter().any(|csv| is_subscribed(it, csv.name()))
    })?;
    let (name, namespace) = (subscription.name(), subscription.namespace());
    Some(Problem::new(
        format!("subscription/{name} manages {package} in {namespace}, so it is left alone"),
        format!("to take it over, first run: kubectl delete subscription {name} -n {namespace}"),
    ))
}

pub fn not_ours(csv: &Value) -> Problem {
    let (name, namespace) = (csv.name(), csv.namespace());
    Problem::new(
        format!("{name} in {namespace} was installed by other means, so it is left alone"),
        format!("to remove it, run: kubectl delete csv {name} -n {namespace}"),
    )
}

/// Whether a Subscription has installed the CSV `name`, or is about to.
pub fn is_subscribed(subscription: &Value, name: &str) -> bool {
    let paths = ["/spec/startingCSV", "/status/currentCSV", "/status/installedCSV"];
    paths.iter().any(|path| subscription.text(path) == name)
}
