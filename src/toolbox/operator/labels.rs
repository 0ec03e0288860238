//! The labels, annotations and names by which we recognise our own objects.

use kube::core::ObjectMeta;

use crate::k8s::ObjectExt;
use crate::olm::Csv;
use crate::toolbox::manifest::{MANAGED_BY, PROGRAM_NAME};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::OperatorGroup;

/// A label on the ConfigMaps that are inventories.
pub const INVENTORY: &str = "bundle-unpacker/record";
/// An annotation on plans and inventories. A package's name need not be a legal label value.
pub const PACKAGE: &str = "bundle-unpacker/package";
/// An annotation on plans, with the fingerprint that their CSV will have.
pub const FINGERPRINT: &str = "bundle-unpacker/fingerprint";
/// An annotation on the objects to which OLM gives no owner. Its value is `NAMESPACE/INVENTORY`.
pub const INSTALL: &str = "bundle-unpacker/install";
/// An annotation on plans, which says that their objects have the annotation [`INSTALL`].
pub const MARKS_OBJECTS: &str = "bundle-unpacker/marks-objects";
/// A label on a CSV whose conversion webhooks we edited before deleting it. It must not run again.
pub const DETACHED: &str = "bundle-unpacker/detached";
/// A CSV's property that distinguishes our CSVs from others, and two builds of one version.
pub const FINGERPRINT_PROPERTY: &str = "bundle-unpacker.fingerprint";
/// Every OperatorGroup of ours has this name, so that two concurrent installs cannot create two.
pub const GROUP_NAME: &str = PROGRAM_NAME;
/// A label selector for the objects that OLM has created.
pub const MANAGED_BY_OLM: &str = "olm.managed=true";

/// The metadata of an object that we create ourselves.
pub fn our_metadata(namespace: Option<&str>, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(str::to_owned),
        labels: Some([(MANAGED_BY.into(), PROGRAM_NAME.into())].into()),
        ..ObjectMeta::default()
    }
}

/// Returns `None` for a CSV that `install` did not create.
pub fn fingerprint(csv: &Csv) -> Option<String> {
    let properties = csv.properties();
    let property = properties.find(FINGERPRINT_PROPERTY)?;
    Some(property.value.as_str().unwrap_or_default().to_owned())
}

/// Whether `install` created the CSV, or created one of the `versions` that replaces it.
pub fn is_our_csv(csv: &Csv, versions: &[&Csv]) -> bool {
    fingerprint(csv).is_some()
        || versions
            .iter()
            .any(|other| other.replaces() == csv.name() && fingerprint(other).is_some())
}

pub fn is_our_group(group: &OperatorGroup) -> bool {
    group.label(MANAGED_BY) == PROGRAM_NAME
}
