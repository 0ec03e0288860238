//! Decides what happens to an object that exists already. OLM would overwrite it, whoever owns it.
//! No I/O.

use serde_json::{Map, Value};

use super::desired::{DesiredObject, ExistingObject, Origin};
use super::release::Release;
use super::task::Task;
use crate::k8s::{Json, Kind, ObjectExt};
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::live::{CsvName, HELM_RELEASE, LiveObject};
use crate::toolbox::operator::operators::{Operators, OtherUser};
use crate::toolbox::operator::problem::Problem;

/// The prefix of the labels that aggregate a ClusterRole's rules into other ClusterRoles.
const AGGREGATION_LABEL: &str = "rbac.authorization.k8s.io/aggregate-to-";

pub enum Ownership {
    /// The plan writes the object. It is new, or this package's, or shared in a way that survives
    /// that.
    Planned,
    /// Somebody else owns an identical object, so the plan has no step for it.
    Borrowed,
    /// Somebody else owns a different object.
    Conflict(Problem),
    /// The same, but the user has passed `--take-ownership`.
    TakenOver(Problem),
}

pub fn ownership(
    object: &DesiredObject,
    task: &Task<'_>,
    operators: &Operators,
    may_take_over: bool,
) -> Ownership {
    let Some(existing) = &object.existing else { return Ownership::Planned };
    if object.origin == Origin::Ours || object.is(&Kind::CSV) {
        return Ownership::Planned;
    }
    let live = &existing.live;
    let csv = &task.release.csv;
    let user = other_user(live, task, operators);
    if user.is_none() && belongs_to_package(object, live, task, operators) {
        return Ownership::Planned;
    }
    // This is a conflict between two CSVs. It is reported as such, and no flag overrides it.
    if object.is(&Kind::DEPLOYMENT)
        && operators.other_csv_with_deployment(&task.installed, live.name()).is_some()
    {
        return Ownership::Planned;
    }

    let owns_crd = object.is(&Kind::CRD) && csv.owns_crd(live.name());
    let would_change = if object.is(&Kind::DEPLOYMENT) {
        true
    } else if object.dry_run.is_none()
        || (object.is(&Kind::SERVICE_ACCOUNT) && object.origin == Origin::Generated)
    {
        false
    } else {
        (owns_crd && user.is_none() && changes_conversion(object, existing, csv))
            || !has_same_content(&live.kind, object.as_stored(), &existing.json)
    };

    if !would_change {
        let crd_has_two_owners =
            owns_crd && user.is_some() && !live.installed_alongside().is_empty();
        // OLM adds to a ServiceAccount's owners, and runs no CSV on an account that only others
        // own.
        let is_operator_account =
            object.is(&Kind::SERVICE_ACCOUNT) && live.owning_csvs().next().is_some();
        let is_in_other_inventory = user.as_ref().is_some_and(|user| user.mark.is_some());
        let is_shared = crd_has_two_owners
            || is_operator_account
            || is_in_other_inventory
            || task.installed.owns(live);
        return if is_shared { Ownership::Planned } else { Ownership::Borrowed };
    }

    let owner = match user {
        Some(user) => user.to_string(),
        None => describe_unknown_owner(live),
    };
    if may_take_over {
        Ownership::TakenOver(Problem::new(
            format!("{} takes {live} over from {owner}", csv.name()),
            "its content is overwritten",
        ))
    } else {
        Ownership::Conflict(
            Problem::new(
                format!("{} would overwrite {live}, which belongs to {owner}", csv.name()),
                "rename it in the bundle or make the two the same; --take-ownership overwrites it",
            )
            .reason(Reason::ObjectConflict),
        )
    }
}

fn other_user(live: &LiveObject, task: &Task<'_>, operators: &Operators) -> Option<OtherUser> {
    if live.kind != Kind::CRD {
        return operators.other_user(&task.installed, live);
    }
    // All installs of a package share its CRDs, and operators that require one only need it served.
    let other_owner = operators
        .other_csvs(&task.installed)
        .find(|csv| csv.owns_crd(live.name()) && !csv.is_of_package(&task.release.package));
    other_owner.map(OtherUser::operator)
}

fn belongs_to_package(
    object: &DesiredObject,
    live: &LiveObject,
    task: &Task<'_>,
    operators: &Operators,
) -> bool {
    if live.kind == Kind::CRD {
        return is_crd_of_package(object, live, task, operators);
    }
    (task.upgrades_foreign_csv() && live.is_managed_by_olm())
        || task.installed.owns(live)
        || task.installed.probably_owns(live)
}

/// Whether an install of this package created the CRD, in any namespace and at any time. That the
/// CSV owns the CRD does not prove this.
fn is_crd_of_package(
    object: &DesiredObject,
    crd: &LiveObject,
    task: &Task<'_>,
    operators: &Operators,
) -> bool {
    // Some bundles ship their CRDs with Helm's annotation.
    let shipped_with_helm = object.manifest.json.at("metadata/annotations").get(HELM_RELEASE);
    if crd.helm_release().is_some() && shipped_with_helm.is_none() {
        return false;
    }
    if task.installed.owns(crd) {
        return true;
    }
    let alongside = crd.installed_alongside();
    // An old OLM did not record whose plan wrote the CRD.
    let is_from_old_olm = alongside.is_empty() && crd.is_managed_by_olm();
    if is_from_old_olm && (task.upgrades_foreign_csv() || task.installed.probably_owns(crd)) {
        return true;
    }
    if !task.release.csv.owns_crd(crd.name()) {
        return false;
    }

    let package = &task.release.package;
    let installed_it = |csv: &Csv| {
        alongside.contains(&CsvName { namespace: csv.namespace_name(), name: csv.name() })
            || (is_from_old_olm && csv.owns_crd(crd.name()))
    };
    alongside.iter().any(|csv| task.installed.owns_csv(csv.name))
        || operators.csvs.iter().any(|csv| csv.is_of_package(package) && installed_it(csv))
        || operators.plans.iter().any(|plan| {
            plan.annotation(labels::PACKAGE) == package && plan.step_for(&crd.step()).is_some()
        })
}

/// OLM writes a CSV's conversion webhook into the CRD even if the plan has no step for that CRD.
fn changes_conversion(crd: &DesiredObject, existing: &ExistingObject, csv: &Csv) -> bool {
    let webhook = "spec/conversion/webhook";
    csv.converts(&crd.manifest.name) || crd.as_stored().at(webhook) != existing.json.at(webhook)
}

fn describe_unknown_owner(live: &LiveObject) -> String {
    if let Some(release) = live.helm_release() {
        format!("the Helm release {release}")
    } else if live.is_managed_by_olm() {
        "another operator that OLM installed, or once did".into()
    } else {
        "whoever made it without OLM".into()
    }
}

/// Finds the objects that two sources both have, with different content.
pub fn conflicts_between(first: &Release, second: &Release) -> Vec<Problem> {
    let mut problems = Vec::new();
    for object in first.shipped.iter().filter(|object| !object.step.is(&Kind::CSV)) {
        let kind = object.step.built_in_kind().unwrap_or(Kind::CRD);
        let differs = second.shipped.iter().any(|other| {
            other.step.is_same_object(&object.step)
                && !has_same_content(&kind, &object.json, &other.json)
        });
        if differs {
            problems.push(
                Problem::new(
                    format!(
                        "{} and {} both have {} ({}), with other content",
                        first.csv.name(),
                        second.csv.name(),
                        object.step.name,
                        object.file
                    ),
                    "rename it in one of the bundles, or make the two the same",
                )
                .reason(Reason::ObjectConflict),
            );
        }
    }
    problems
}

pub fn has_same_content(kind: &Kind, desired: &Value, existing: &Value) -> bool {
    comparable_content(kind, desired, desired) == comparable_content(kind, existing, desired)
}

/// The fields of `object`, without its metadata and without what controllers fill in.
fn comparable_content(kind: &Kind, object: &Value, desired: &Value) -> Map<String, Value> {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    for key in ["apiVersion", "kind", "metadata", "status"] {
        fields.remove(key);
    }
    for (key, value) in object.members("metadata/labels") {
        if key.starts_with(AGGREGATION_LABEL) {
            fields.insert(key.clone(), value.clone());
        }
    }
    if fields.contains_key("aggregationRule") {
        fields.remove("rules");
    }

    if *kind == Kind::SERVICE_ACCOUNT {
        fields.retain(|key, _| desired.get(key).is_some());
    } else {
        fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    if *kind == Kind::CRD
        && let Some(Value::Object(spec)) = fields.get_mut("spec")
    {
        spec.remove("conversion");
    }
    fields
}
