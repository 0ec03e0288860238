//! All that `diff` leaves out on purpose. docs/diff.md has the same list.
//!
//! | What | Why |
//! |---|---|
//! | Status, namespace and the server's metadata | The cluster writes them |
//! | Fields and repeated manifests that OLM drops | They never reach the cluster |
//! | A CRD's conversion, if the CSV has a webhook for it | OLM overwrites it |
//! | The records of OLM and of this program | They are written at each install |
//! | A release's name, version and edges | The line on the upgrade edge says what they mean |
//! | How rules are split and ordered | Rules are compared by the requests that they match |
//! | `annotations.yaml`, but for the package | It is for catalogs, and is in no installed object |
//! | The properties for the package and its APIs | A catalog derives them from the manifests |
//!
//! [`Entry::decoded`](crate::bundle::Entry) drops the first two from the objects beside the CSV.
//! The comparisons of CRDs and of rules see to their own entries, and this file to the rest.

use super::pair::Pair;
use super::rest::Rest;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, Property};
use crate::toolbox::manifest::PROGRAM_NAME;
use crate::toolbox::olm::labels;

/// The fields of a CSV's metadata that its author decides. OLM replaces or ignores the others.
const AUTHORED_METADATA: [&str; 6] =
    ["name", "generateName", "labels", "annotations", "finalizers", "ownerReferences"];

/// The labels, annotations and finalizers that are written to an installed CSV.
const RECORDS: [&str; 7] = [
    labels::MANAGED,
    labels::OPERATOR_GROUP,
    labels::OPERATOR_NAMESPACE,
    labels::PROPERTIES,
    labels::TARGET_NAMESPACES,
    "operators.coreos.com/csv-cleanup",
    "kubectl.kubernetes.io/last-applied-configuration",
];
const LABEL_PREFIXES_OF_OLM: [&str; 2] = ["olm.api.", "operators.coreos.com/"];

/// Each release has new values in these, and in the annotation `olm.skipRange`.
const RELEASE_FIELDS: [&str; 5] =
    ["metadata/name", "spec/version", "spec/release", "spec/replaces", "spec/skips"];

pub fn remove_from_csv(csvs: Pair<&Csv>, rest: &mut Rest) {
    rest.claim("apiVersion");
    rest.claim("status");
    rest.claim_members("metadata", |key, _| !AUTHORED_METADATA.contains(&key));

    for map in ["metadata/annotations", "spec/annotations"] {
        rest.claim_members(map, |key, _| is_record(key));
    }
    rest.claim_members("metadata/labels", |key, _| {
        is_record(key) || LABEL_PREFIXES_OF_OLM.iter().any(|prefix| key.starts_with(prefix))
    });
    rest.claim_items("metadata/finalizers", |name| name.as_str().is_some_and(is_record));

    if csvs.old.name() != csvs.new.name() {
        for field in RELEASE_FIELDS {
            rest.claim(field);
        }
        rest.claim_members("metadata/annotations", |key, _| key == "olm.skipRange");
    }
}

/// A required API is among these, because a catalog repeats those that the CSV lists.
pub fn has_property(property: &Property) -> bool {
    property.is_provision()
        || property.r#type == Property::REQUIRED_GVK
        || is_record(&property.r#type)
        || is_ours(&property.r#type, '.')
}

fn is_record(key: &str) -> bool {
    RECORDS.contains(&key) || is_ours(key, '/')
}

/// A slash follows this program's name in its labels and annotations, and a dot in its properties.
fn is_ours(key: &str, separator: char) -> bool {
    key.strip_prefix(PROGRAM_NAME).is_some_and(|rest| rest.starts_with(separator))
}
