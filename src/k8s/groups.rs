//! Tells a custom resource apart from the well-known kind that has the same name.

/// The API groups of the kinds that bundles hold. A manifest that names the wrong one of these, as
/// many published ServiceAccounts do, still means the well-known kind.
const WELL_KNOWN_GROUPS: [&str; 6] = [
    "apiextensions.k8s.io",
    "authorization.openshift.io",
    "console.openshift.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

/// Whether an object with this `apiVersion` is a custom resource, whatever its kind is called.
/// An example is Calico's NetworkPolicy, which has other fields than Kubernetes' own.
pub fn is_custom_group(api_version: &str) -> bool {
    let Some((group, _version)) = api_version.split_once('/') else {
        return false;
    };
    // The API server refuses a CRD whose group has no dot.
    group.contains('.') && !WELL_KNOWN_GROUPS.contains(&group)
}
