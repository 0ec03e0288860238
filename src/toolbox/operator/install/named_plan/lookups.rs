//! Matches the plan's `status.bundleLookups` to bundles. No I/O.
//!
//! OLM unpacks only for a Subscription. In any other plan, the lookups only say which bundles it is for.

use crate::k8s::ObjectExt;
use crate::oci::reference::Reference;
use crate::olm::{BundleLookup, InstallPlan};
use crate::reason::Reason;
use crate::toolbox::operator::install::release::Release;
use crate::toolbox::operator::problem::Problem;

/// The steps take the place of all lookups, so each lookup needs its bundle among the `releases`.
pub fn check(plan: &InstallPlan, releases: &[&Release]) -> Result<(), Problem> {
    let mut missing = Vec::new();
    for lookup in &plan.status.bundle_lookups {
        if !releases.iter().any(|release| is_for_release(lookup, release)) {
            let name = if lookup.path.is_empty() { &lookup.identifier } else { &lookup.path };
            missing.push(name.as_str());
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(Problem::new(
        format!(
            "installplan/{} has status.bundleLookups that none of the bundles came from: {}",
            plan.name(),
            missing.join(", ")
        ),
        "run launch for this plan with no image, and then install with no source; or name each image as a source",
    )
    .reason(Reason::InstallPlanInUse))
}

/// `image` and `digest` say where a bundle came from.
pub fn is_for_image(lookup: &BundleLookup, image: Option<&str>, digest: Option<&str>) -> bool {
    let Ok(wanted) = Reference::parse(&lookup.path) else { return false };
    if wanted.digest.as_ref().is_some_and(|wanted| Some(wanted.as_str()) == digest) {
        return true;
    }
    let Some(Ok(actual)) = image.map(Reference::parse) else { return false };
    actual.name() == wanted.name() && actual.version() == wanted.version()
}

fn is_for_release(lookup: &BundleLookup, release: &Release) -> bool {
    if lookup.path.is_empty() {
        return lookup.identifier == release.csv.name();
    }
    let origin = &release.bundle.origin;
    is_for_image(lookup, origin.image.as_deref(), origin.digest.as_deref())
}
