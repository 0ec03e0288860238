//! The labels, annotations and names by which we recognise our own objects.

use kube::ResourceExt;
use kube::core::ObjectMeta;

use crate::k8s::{ExtraMetadata, ObjectExt};
use crate::olm::{Csv, InstallPlan, Properties};
use crate::toolbox::manifest::{MANAGED_BY, PROGRAM_NAME};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::OperatorGroup;

/// A label on the ConfigMaps that are inventories.
pub const INVENTORY: &str = "bundle-unpacker/record";
/// An annotation on plans and inventories. A package's name need not be a legal label value.
pub const PACKAGE: &str = "bundle-unpacker/package";
/// An annotation on plans, with the fingerprint that their CSV will have. A CSV that was changed in
/// place has it as a label, which outranks its [`FINGERPRINT_PROPERTY`].
pub const FINGERPRINT: &str = "bundle-unpacker/fingerprint";
/// The label [`FINGERPRINT`] of a CSV that we have begun to change.
pub const CHANGING: &str = "changing";
/// The label [`FINGERPRINT`] of a CSV that we have taken over, and not yet changed.
pub const ADOPTED: &str = "adopted";
/// An annotation on plans, and in the `spec.annotations` of CSVs. It holds the settings as JSON.
pub const SETTINGS: &str = "bundle-unpacker/settings";
/// An annotation on a CSV, which restarts its pods. It has the UID of their restored account.
pub const RESTARTED_FOR: &str = "bundle-unpacker/restarted-for";
/// An annotation on the objects to which OLM gives no owner. Its value is `NAMESPACE/INVENTORY`.
pub const INSTALL: &str = "bundle-unpacker/install";
/// An annotation on plans, which says that their objects have the annotation [`INSTALL`].
pub const MARKS_OBJECTS: &str = "bundle-unpacker/marks-objects";
/// An annotation on our view of one package's steps in a user's plan. It is never written.
pub const SHARE: &str = "bundle-unpacker/share";
/// A label on a CSV whose conversion webhooks we edited before deleting it. It must not run again.
pub const DETACHED: &str = "bundle-unpacker/detached";
/// A CSV's property that distinguishes our CSVs from others, and two builds of one version.
pub const FINGERPRINT_PROPERTY: &str = "bundle-unpacker.fingerprint";
/// Every OperatorGroup of ours has this name, so that two concurrent installs cannot create two.
pub const GROUP_NAME: &str = PROGRAM_NAME;
/// A label selector for the objects that OLM has created.
pub const MANAGED_BY_OLM: &str = "olm.managed=true";

/// OLM itself records whose these objects are, so they need no annotation of ours. It gives RBAC
/// objects and ServiceAccounts no owner. It gives other cluster-scoped objects only labels, which
/// the plan of a second user overwrites.
const KINDS_TRACKED_BY_OLM: [&str; 10] = [
    "ClusterServiceVersion",
    "CustomResourceDefinition",
    "BundleSecret",
    "ConfigMap",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "PrometheusRule",
    "Service",
    "ServiceMonitor",
    "VerticalPodAutoscaler",
];

/// Whether an object of the `kind` needs the annotation [`INSTALL`].
pub fn needs_mark(kind: &str) -> bool {
    !KINDS_TRACKED_BY_OLM.contains(&kind)
}

/// The metadata of an object that we create ourselves.
pub fn our_metadata(namespace: Option<&str>, name: &str, extra: &ExtraMetadata) -> ObjectMeta {
    let mut metadata = ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(str::to_owned),
        labels: Some([(MANAGED_BY.into(), PROGRAM_NAME.into())].into()),
        ..ObjectMeta::default()
    };
    extra.add_to(&mut metadata);
    metadata
}

/// Says which bundle a plan of ours installs.
pub fn annotate_plan(plan: &mut InstallPlan, package: &str, fingerprint: &str) {
    let annotations = plan.annotations_mut();
    annotations.insert(PACKAGE.into(), package.into());
    annotations.insert(FINGERPRINT.into(), fingerprint.into());
    annotations.insert(MARKS_OBJECTS.into(), "true".into());
}

/// Whether `install` created the plan, and so may delete it.
pub fn is_our_plan(plan: &InstallPlan) -> bool {
    !plan.annotation(PACKAGE).is_empty() && plan.annotation_opt(SHARE).is_none()
}

/// Whether neither `install` nor a Subscription has created the plan.
pub fn is_users_plan(plan: &InstallPlan) -> bool {
    !is_our_plan(plan) && plan.subscription().is_none()
}

/// Returns `None` for a CSV that `install` has neither created nor taken over.
pub fn fingerprint(csv: &Csv) -> Option<String> {
    match csv.label(FINGERPRINT) {
        "" => fingerprint_among(&csv.properties()),
        label => Some(label.to_owned()),
    }
}

/// Whether the CSV's fingerprint is that of a bundle, so that no change or takeover is under way.
pub fn is_from_a_bundle_of_ours(csv: &Csv) -> bool {
    fingerprint(csv).is_some_and(|fingerprint| fingerprint != CHANGING && fingerprint != ADOPTED)
}

/// Whether the CSV is still as another tool has installed it, so that its objects have no marks.
pub fn is_foreign(csv: &Csv) -> bool {
    fingerprint(csv).is_none_or(|fingerprint| fingerprint == ADOPTED)
}

pub fn fingerprint_among(properties: &Properties) -> Option<String> {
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
