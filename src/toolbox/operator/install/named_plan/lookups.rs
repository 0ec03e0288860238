//! Matches the plan's `status.bundleLookups` to bundles. No I/O.
//!
//! OLM unpacks only for a Subscription. In any other plan, the lookups only say which bundles it is
//! for.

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
    let actual = image.and_then(|image| Reference::parse(image).ok());
    if let Some(wanted_digest) = &wanted.digest {
        return digest == Some(wanted_digest.as_str())
            || actual.is_some_and(|actual| actual.digest == wanted.digest);
    }
    // For a node that pulls a verified image, `launch` adds the digest to the tag.
    actual.is_some_and(|actual| actual.name() == wanted.name() && actual.tag == wanted.tag)
}

fn is_for_release(lookup: &BundleLookup, release: &Release) -> bool {
    if lookup.path.is_empty() {
        return lookup.identifier == release.csv.name();
    }
    let origin = &release.bundle.origin;
    is_for_image(lookup, origin.image.as_deref(), origin.digest.as_deref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lookup_matches_by_its_digest_or_else_by_its_name_and_tag() {
        let [one, two] = ["1", "2"].map(|digit| format!("sha256:{}", digit.repeat(64)));
        let matches = |path: &str, image: &str, digest: Option<&str>| {
            let lookup = BundleLookup { path: path.into(), ..BundleLookup::default() };
            is_for_image(&lookup, Some(image), digest)
        };
        assert!(matches("demo", "docker.io/library/demo:latest", None));
        assert!(matches("a.example/b:v1", &format!("a.example/b:v1@{one}"), Some(&one)));
        assert!(!matches("a.example/b:v1", "a.example/b:v2", None));
        assert!(!matches("a.example/b:v1", "a.example/c:v1", None));

        let pinned = format!("a.example/b:v1@{one}");
        assert!(matches(&pinned, "mirror.example/c:v2", Some(&one)));
        assert!(matches(&pinned, &format!("a.example/b@{one}"), None));
        assert!(!matches(&pinned, "a.example/b:v1", Some(&two)));
    }
}
