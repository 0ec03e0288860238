//! The labels, annotations and names by which we know our own objects.

use crate::k8s::{MANAGED_BY, ObjectExt, US};
use crate::olm::Csv;
use crate::toolbox::olm::OperatorGroup;

/// A label on the ConfigMaps that are inventories.
pub const INVENTORY: &str = "bundle-unpacker/record";
/// An annotation on plans and inventories, since a package's name need not be a legal label.
pub const PACKAGE: &str = "bundle-unpacker/package";
/// An annotation on plans: the fingerprint that their CSV is to have.
pub const FINGERPRINT: &str = "bundle-unpacker/fingerprint";
/// An annotation on the objects to which OLM gives no owner: `NAMESPACE/INVENTORY`.
pub const INSTALL: &str = "bundle-unpacker/install";
/// An annotation on plans whose objects have [`INSTALL`]. Those of the first release have not.
pub const MARKS_OBJECTS: &str = "bundle-unpacker/marks-objects";
/// An annotation on an inventory: the first release's fingerprint of a bundle, `=`, and the present one.
pub const SAME_BUNDLE: &str = "bundle-unpacker/same-bundle";
/// A label on a CSV whose conversion webhooks were edited just before its deletion. It cannot run again.
pub const DETACHED: &str = "bundle-unpacker/detached";
/// Tells our CSVs from others, and two builds of one version from each other.
pub const FINGERPRINT_PROPERTY: &str = "bundle-unpacker.fingerprint";
/// One name for all, so that two installs at once cannot make two OperatorGroups.
pub const GROUP_NAME: &str = US;

/// `None` for a CSV that `install` did not make.
pub fn fingerprint(csv: &Csv) -> Option<String> {
    Some(csv.properties().find(FINGERPRINT_PROPERTY)?.value.as_str().unwrap_or_default().into())
}

/// Whether `install` made the CSV, or set out to replace it.
pub fn is_our_csv(csv: &Csv, among: &[&Csv]) -> bool {
    let mut heirs = among.iter().filter(|other| other.replaces() == csv.name());
    fingerprint(csv).is_some() || heirs.any(|heir| fingerprint(heir).is_some())
}

pub fn is_our_group(group: &OperatorGroup) -> bool {
    group.label(MANAGED_BY) == US
}
