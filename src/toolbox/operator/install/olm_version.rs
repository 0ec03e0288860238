//! Whether the cluster's OLM can carry out our plans. No I/O.
//!
//! Up to 0.26, it names the Roles that it generates by another hash, and so finds none of our steps
//! for them.

use semver::Version;

use super::release::Release;
use super::snapshot::Snapshot;
use crate::k8s::{Crd, ObjectExt};
use crate::olm::{Csv, parse_version};
use crate::toolbox::operator::problem::Problem;

const OLDEST: Version = Version::new(0, 27, 0);

pub fn too_old(snapshot: &Snapshot, releases: &[Release]) -> Option<Problem> {
    let has_roles = |it: &Release| it.csv.permissions().next().is_some();
    let version = match snapshot.operators.csvs.iter().find_map(stated_version) {
        Some(version) if version < OLDEST => version.to_string(),
        _ if snapshot.subscription_crd.as_ref().is_some_and(is_old) => "0.26 or older".into(),
        _ => return None,
    };
    let what = format!("the cluster's OLM is {version}, and install needs {OLDEST} or later");
    let help = "upgrade OLM, or install from a catalog with a Subscription";
    releases.iter().any(has_roles).then(|| Problem::new(what, help))
}

/// OLM's own release puts its version on this CSV. OpenShift and development builds do not.
fn stated_version(csv: &Csv) -> Option<Version> {
    let is_olms = csv.name() == "packageserver" && !csv.namespace_name().starts_with("openshift-");
    parse_version(&csv.spec.version).filter(|it| is_olms && (it.major, it.minor) > (0, 0))
}

/// The release that changed the hash also added `spec.config.annotations`.
fn is_old(subscriptions: &Crd) -> bool {
    let config = "/properties/spec/properties/config/properties";
    let fields = subscriptions.schema("v1alpha1").and_then(|schema| schema.pointer(config));
    fields.is_some_and(|fields| fields.get("annotations").is_none())
}
