//! Checks that the cluster's OLM is new enough to carry out our plans. No I/O.
//!
//! OLM up to 0.26 names the Roles that it generates by another hash, so it finds none of our steps
//! for them.

use semver::Version;

use super::crd::Crd;
use super::release::Release;
use super::snapshot::Snapshot;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, parse_version};
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::operator::problem::Problem;

const MIN_VERSION: Version = Version::new(0, 27, 0);

pub fn check(snapshot: &Snapshot, releases: &[Release]) -> Option<Problem> {
    if releases.iter().all(|release| release.csv.permissions().next().is_none()) {
        return None;
    }
    let version = if let Some(version) = snapshot.operators.csvs.iter().find_map(stated_version)
        && version < MIN_VERSION
    {
        version.to_string()
    } else if snapshot.subscription_crd.as_ref().is_some_and(is_of_old_olm) {
        "0.26 or older".into()
    } else {
        return None;
    };
    Some(
        Problem::new(
            format!("the cluster's OLM is {version}, and install needs {MIN_VERSION} or later"),
            "upgrade OLM, or install from a catalog with a Subscription",
        )
        .reason(Reason::OlmUnavailable),
    )
}

/// A release of OLM puts its version on the CSV `packageserver`. OpenShift and development builds
/// put other numbers there.
fn stated_version(csv: &Csv) -> Option<Version> {
    if csv.name() != "packageserver" || csv.namespace_name().starts_with("openshift-") {
        return None;
    }
    parse_version(&csv.spec.version).filter(|version| version.major > 0 || version.minor > 0)
}

/// The release that changed the hash also added `spec.config.annotations` to Subscriptions.
fn is_of_old_olm(subscription_crd: &Crd) -> bool {
    let Some(schema) = subscription_crd.schema("v1alpha1") else { return false };
    let config_fields = schema.pointer("/properties/spec/properties/config/properties");
    config_fields.is_some_and(|fields| fields.get("annotations").is_none())
}
