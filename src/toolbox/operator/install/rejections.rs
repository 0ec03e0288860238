//! Decides which of the dry run's rejections the real install would meet too. No I/O.

use kube::core::response::StatusCause;

use super::desired::{DesiredObject, Origin};
use super::outage;
use super::task::Task;
use super::transition::Transition;
use crate::cluster::Quotas;
use crate::cluster::reason_of_refusal;
use crate::error::Error;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::Csv;
use crate::reason::Reason;
use crate::toolbox::cluster::Rejection;
use crate::toolbox::operator::problem::Problem;

/// The API server may quote a whole schema.
const MAX_MESSAGE_LENGTH: usize = 600;
/// OLM reads a CSV into Go's types and writes it back, which fills in every missing field but
/// these.
const NEVER_FILLED_IN: [&str; 7] = [
    "admissionReviewVersions",
    "containers",
    "deployments",
    "rules",
    "selector",
    "sideEffects",
    "verbs",
];

// The rest are phrases in the API server's messages.
pub const QUOTA_EXCEEDED: &str = "exceeded quota";
pub const PORT_ALLOCATED: &str = "already allocated";
const NO_PRIORITY_CLASS: &str = "no PriorityClass";
/// Kubernetes' own admission refuses such a pod in this namespace, whoever creates it.
const POD_REFUSED_IN_NAMESPACE: [&str; 4] =
    ["violates PodSecurity", "failed quota", QUOTA_EXCEEDED, " usage per "];
/// It refuses such a pod in every namespace.
const POD_REFUSED_EVERYWHERE: [&str; 2] = [NO_PRIORITY_CLASS, "RuntimeClass"];

pub enum Verdict {
    Refused(Problem),
    /// The dry run cannot tell whether the real write would pass.
    Unknown(Problem),
}

/// Whether the object was rejected only because the installed version still holds its quota or its
/// node port.
pub fn is_lifted_by_install(object: &DesiredObject, task: &Task<'_>) -> bool {
    let Some(rejection) = object.rejection() else { return false };
    let exists = object.existing.is_some();
    let frees_quota = exists || !task.csvs.is_empty() || task.own_plans().next().is_some();
    let frees_port = exists && matches!(task.transition, Transition::Reinstall);
    (frees_quota && rejection.mentions(QUOTA_EXCEEDED))
        || (frees_port && rejection.mentions(PORT_ALLOCATED))
}

/// Returns `None` if the object passed, or if its rejection does not apply to the real install.
/// Without `has_namespace`, the dry run used the fallback namespace, whose own rules do not count.
pub fn judge(object: &DesiredObject, csv: &Csv, has_namespace: bool) -> Option<Verdict> {
    let rejection = object.rejection()?;
    let is_pod = object.is(&Kind::POD);
    // The first real pod waits for its ServiceAccount.
    if is_pod && rejection.mentions("error looking up service account") {
        return None;
    }
    let applies_everywhere =
        rejection.is_invalid() || (is_pod && rejection.mentions_any(&POD_REFUSED_EVERYWHERE));
    if object.manifest.kind.namespaced && !has_namespace && !applies_everywhere {
        return None;
    }

    let reason = if object.is(&Kind::CSV) && !object.is_update && rejection.is_invalid() {
        lasting_csv_faults(rejection)?
    } else {
        rejection.message().to_owned()
    };
    let subject = if is_pod {
        format!("the pod of deployment/{}", object.manifest.name)
    } else {
        object.manifest.to_string()
    };

    // OLM writes with its own permissions, and after the objects that this one refers to.
    let may_pass_for_olm =
        !object.is_written_by_us() && (rejection.is_rbac_denial() || rejection.is_not_found());
    // A policy may judge the real pod differently, by its creator or by its ServiceAccount.
    let is_pod_policy =
        is_pod && !applies_everywhere && !rejection.mentions_any(&POD_REFUSED_IN_NAMESPACE);
    let class_may_appear = rejection.mentions(NO_PRIORITY_CLASS) && may_create_priority_class(csv);
    if may_pass_for_olm || is_pod_policy || class_may_appear || rejection.is_webhook_failure() {
        return Some(Verdict::Unknown(Problem::new(
            format!("{subject} could not be checked: {reason:.MAX_MESSAGE_LENGTH$}"),
            "OLM may still be refused it",
        )));
    }
    Some(Verdict::Refused(
        Problem::new(
            format!("the API server refuses {subject}: {reason:.MAX_MESSAGE_LENGTH$}"),
            help_for_rejection(rejection, object),
        )
        .reason(reason_for(rejection)),
    ))
}

pub fn reason_for(rejection: &Rejection) -> Reason {
    if rejection.is_rbac_denial() {
        Reason::Forbidden
    } else if let Some(reason) = reason_of_refusal(rejection.message()) {
        reason
    } else if rejection.is_invalid() || rejection.is_not_found() {
        Reason::ClusterRefused
    } else {
        Reason::AdmissionDenied
    }
}

/// An operator that starts without a custom PriorityClass may create one for another Deployment.
fn may_create_priority_class(csv: &Csv) -> bool {
    csv.strategy().deployments.iter().any(|deployment| {
        let class = deployment.priority_class();
        class.is_empty() || class.starts_with("system-")
    })
}

fn help_for_rejection(rejection: &Rejection, object: &DesiredObject) -> String {
    let origin = &object.origin;
    if rejection.is_rbac_denial() {
        let plural = &object.manifest.kind.plural;
        let verb = if object.is_update { "update" } else { "create" };
        return format!("let that user {verb} {plural}, or run this as a cluster administrator");
    }
    if outage::is_immutable(object) {
        return "keep that field as it is, or give the object another name".into();
    }
    if *origin == Origin::Ours && reason_for(rejection) == Reason::AdmissionDenied {
        return "give it what the rule asks for with --label or --annotation, or change that rule"
            .into();
    }
    if !rejection.is_invalid() {
        return "change the object, or the rule of the cluster that refuses it".into();
    }
    match origin {
        Origin::Shipped(file) => format!("correct it in {file}"),
        Origin::Generated | Origin::Sample => "correct it in the CSV".into(),
        Origin::Ours => "check the flags".into(),
    }
}

/// The faults that remain after OLM has passed the CSV through Go's types. Wrong types do not
/// count: validation has checked those as Go does, which differs from the CSV's schema.
fn lasting_csv_faults(rejection: &Rejection) -> Option<String> {
    let mut faults = Vec::new();
    for cause in rejection.causes() {
        if is_lasting_csv_fault(cause) {
            faults.push(format!("{}: {}", cause.field, cause.message));
        }
    }
    if faults.is_empty() { None } else { Some(faults.join("; ")) }
}

fn is_lasting_csv_fault(cause: &StatusCause) -> bool {
    if cause.field.starts_with("metadata") {
        return true;
    }
    match cause.reason.as_str() {
        "FieldValueRequired" => {
            cause.field.rsplit('.').next().is_some_and(|name| NEVER_FILLED_IN.contains(&name))
        }
        "FieldValueDuplicate" | "FieldValueNotSupported" => true,
        _ => false,
    }
}

/// OLM fails a CRD's step if it cannot list the resources. But it removes the CRD's conversion
/// webhook when a CSV is deleted, so a broken webhook does not block an install that deletes one.
pub fn judge_list_error(crd_name: &str, error: &Error, task: &Task<'_>) -> Verdict {
    let message = format!(
        "the resources of {crd_name} cannot be checked: {:.MAX_MESSAGE_LENGTH$}",
        error.message
    );
    let webhook_failed =
        error.status.as_ref().is_some_and(|status| status.message.contains("conversion webhook"));
    let deletes_a_csv = match &task.transition {
        Transition::Keep | Transition::Reinstall => !task.csvs.is_empty(),
        upgrade => !upgrade.unfinished().is_empty(),
    };
    if webhook_failed && !deletes_a_csv {
        Verdict::Refused(Problem::new(message, "get the conversion webhook running first"))
    } else {
        Verdict::Unknown(Problem::new(message, "OLM will check them, and may refuse the CRD"))
    }
}

/// Checks that the namespace has room for the new objects. `objects` has one list for each task.
pub fn quota_problems(
    quotas: &Quotas,
    tasks: &[Task<'_>],
    objects: &[Vec<DesiredObject>],
) -> Vec<Problem> {
    let mut new_counts: Vec<(&Kind, usize)> = Vec::new();
    for object in objects.iter().flatten() {
        let kind = &object.manifest.kind;
        if kind.namespaced && object.origin != Origin::Sample && object.existing.is_none() {
            match new_counts.iter_mut().find(|(counted, _)| *counted == kind) {
                Some((_, count)) => *count += 1,
                None => new_counts.push((kind, 1)),
            }
        }
    }

    let mut problems = Vec::new();
    for (kind, created) in new_counts {
        let deleted: usize = tasks.iter().map(|task| count_deleted_first(task, kind)).sum();
        if let Err(error) = quotas.check(&kind.group, &kind.plural, created.saturating_sub(deleted))
        {
            problems.push(Problem::from_error(error));
        }
    }
    problems
}

/// The number of objects of this kind that the task deletes before it creates any.
fn count_deleted_first(task: &Task<'_>, kind: &Kind) -> usize {
    if task.is_unchanged() {
        return 0;
    }
    if *kind == Kind::INSTALL_PLAN {
        return task.own_plans().count();
    }
    let current = task.release.objects_and_configmaps();
    let listed = task.installed.inventory.objects.iter();
    let stale = listed.filter(|step| step.is(kind) && !current.contains(step));
    if matches!(task.transition, Transition::Reinstall) {
        return stale.count();
    }
    // In an upgrade, only the ConfigMaps of the old plans go first.
    stale.filter(|step| task.own_plans().any(|plan| step.name.starts_with(plan.name()))).count()
}
