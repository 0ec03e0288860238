//! Tells a custom resource from the well-known kind whose name it shares.

/// The groups of the kinds that bundles hold. A manifest that has the wrong one of these, as many
/// published ServiceAccounts do, still means the well-known kind.
const WELL_KNOWN_GROUPS: [&str; 6] = [
    "apiextensions.k8s.io",
    "authorization.openshift.io",
    "console.openshift.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

/// Whether objects under `api_version` are none of the kinds whose fields and scope we know by name.
/// An example is Calico's NetworkPolicy.
pub fn is_custom_group(api_version: &str) -> bool {
    let (group, _) = api_version.split_once('/').unwrap_or_default();
    // The API server takes no CRD whose group has no dot.
    group.contains('.') && !WELL_KNOWN_GROUPS.contains(&group)
}
