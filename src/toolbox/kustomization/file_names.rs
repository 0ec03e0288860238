//! The name of the file that each rendered object is written to.

use crate::bundle::SUPPORTED_KINDS;
use crate::names::{self, is_dns_subdomain};
use crate::text::short_hash;
use crate::toolbox::render::Rendered;

/// The API groups outside Kubernetes whose kinds OLM installs.
const GROUPS_KNOWN_TO_OLM: [&str; 2] = ["console.openshift.io", "monitoring.coreos.com"];
/// The limit for a name without its extension. File systems allow 255 bytes.
const MAX_STEM_BYTES: usize = 200;

/// `KIND_NAME.yaml`, or `KIND_NAME_NAMESPACE.yaml` for an object in another namespace than the
/// operator's.
pub fn file_name(object: &Rendered, operator_namespace: &str) -> String {
    let kind = qualified_kind(object).to_lowercase();
    let mut words = vec![kind.as_str(), &object.name];
    if !object.namespace.is_empty() && object.namespace != operator_namespace {
        words.push(&object.namespace);
    }

    let stem = words.join("_");
    if words.iter().all(|word| is_dns_subdomain(word)) && stem.len() <= MAX_STEM_BYTES {
        stem + ".yaml"
    } else {
        names::generated(&stem, &stem) + ".yaml"
    }
}

/// `KIND.GROUP`. The kinds of Kubernetes and those that OLM installs are unique without the group.
fn qualified_kind(Rendered { kind, group, .. }: &Rendered) -> String {
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let is_known_to_olm =
        SUPPORTED_KINDS.contains(&kind.as_str()) && GROUPS_KNOWN_TO_OLM.contains(&group.as_str());
    let qualified =
        if is_built_in || is_known_to_olm { kind.clone() } else { format!("{kind}.{group}") };

    // A wrong indent can join a line of a Secret to its kind, and that must not show in a file
    // name.
    if qualified.contains(char::is_whitespace) { short_hash(&qualified, 10) } else { qualified }
}

pub fn is_crd_file(file_name: &str) -> bool {
    file_name.starts_with("customresourcedefinition")
}

/// A Namespace's file is written once and then belongs to the user, who may label it, for example
/// to admit privileged pods. We never remove it, since a tool that prunes would delete everything
/// in the Namespace.
pub fn is_namespace_file(file_name: &str) -> bool {
    file_name.starts_with("namespace_")
}
