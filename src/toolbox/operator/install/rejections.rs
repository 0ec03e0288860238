//! Which of the dry run's rejections the real install would meet too. No I/O.

use super::task::Task;
use super::transition::Transition;
use super::wanted::{Origin, Wanted};
use crate::cluster::{Cause, Quotas, Rejection};
use crate::error::Error;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::Csv;
use crate::toolbox::operator::problem::Problem;

/// The API server may quote a whole schema.
const MESSAGE_LENGTH: usize = 600;
/// OLM reads a CSV into Go's types and writes it back, which fills in each missing field but these.
const NEVER_FILLED_IN: [&str; 7] = [
    "admissionReviewVersions",
    "containers",
    "deployments",
    "rules",
    "selector",
    "sideEffects",
    "verbs",
];
/// How Kubernetes' own admission turns away a pod, whoever makes it and as whichever account it runs.
const REFUSED_PODS: [&str; 4] =
    ["violates PodSecurity", "failed quota", "exceeded quota", " usage per "];
/// The same, in whichever namespace.
const REFUSED_EVERYWHERE: [&str; 2] = ["no PriorityClass", "RuntimeClass"];

pub enum Outcome {
    Refused(Problem),
    /// The dry run could not tell.
    Unknown(Problem),
}

/// `has_namespace` is false if another namespace stood in, whose own rules then do not count.
pub fn judge(object: &Wanted, task: &Task<'_>, has_namespace: bool) -> Option<Outcome> {
    let rejection = object.verdict.as_ref()?.as_ref().err()?;
    // What is there now still has its quota and its node port.
    let is_passing = (rejection.says("exceeded quota")
        && (object.found.is_some() || replaces_something(task)))
        || (object.found.is_some()
            && rejection.says("already allocated")
            && matches!(task.transition, Transition::Reinstall));
    judge_alone(object, &task.release.csv, has_namespace).filter(|_| !is_passing)
}

/// The same, with no regard to what is installed already.
pub fn judge_alone(object: &Wanted, csv: &Csv, has_namespace: bool) -> Option<Outcome> {
    let Wanted { manifest, origin, verdict, .. } = object;
    let (rejection, is_pod) = (verdict.as_ref()?.as_ref().err()?, manifest.kind == Kind::POD);
    let subject = if is_pod {
        format!("the pod of deployment/{}", manifest.name)
    } else {
        manifest.to_string()
    };
    let message = match manifest.kind == Kind::CSV && rejection.is_invalid() {
        true => faults_of_csv(rejection)?,
        false => rejection.message.clone(),
    };
    let message = format!("{message:.MESSAGE_LENGTH$}");
    // The first pod waits for its account.
    let is_passing = is_pod && rejection.says("error looking up service account");
    let holds_anywhere =
        rejection.is_invalid() || REFUSED_EVERYWHERE.iter().any(|it| is_pod && rejection.says(it));
    if is_passing || (manifest.kind.namespaced && !has_namespace && !holds_anywhere) {
        return None;
    }
    let is_about_us = (rejection.is_denial() || rejection.code == 404) && *origin != Origin::Own;
    let is_a_policy =
        is_pod && !holds_anywhere && !REFUSED_PODS.iter().any(|it| rejection.says(it));
    // One Deployment's operator may make the class of another's.
    let mut pods = csv.strategy().deployments.iter().map(|it| it.priority_class());
    let may_come = rejection.says("no PriorityClass")
        && pods.any(|class| class.is_empty() || class.starts_with("system-"));
    if is_about_us || is_a_policy || may_come || rejection.is_undecided() {
        let what = format!("{subject} could not be checked: {message}");
        return Some(Outcome::Unknown(Problem::new(what, "OLM may still be refused it")));
    }
    let is_immutable =
        ["is immutable", "cannot change", "may not be changed"].iter().any(|it| rejection.says(it));
    let help = match origin {
        _ if is_immutable => {
            "keep that field as it is, rename the object, or uninstall the operator first".into()
        }
        _ if !rejection.is_invalid() => {
            "change the object, or the rule of the cluster that refuses it".into()
        }
        Origin::Shipped(file) => format!("correct it in {file}"),
        Origin::Generated | Origin::Sample => "correct it in the CSV".into(),
        Origin::Own => "check the flags".into(),
    };
    Some(Outcome::Refused(Problem::new(
        format!("{}: the API server refuses {subject}: {message}", csv.name()),
        help,
    )))
}

/// OLM fails a CRD's step if it cannot list the resources. But it takes the conversion webhook off
/// the CRD when a CSV is deleted, so a broken one does not keep its own repair from being installed.
pub fn of_unlisted_resources(object: &Wanted, task: &Task<'_>) -> Option<Outcome> {
    let error = object.list_error.as_ref()?;
    let what = format!(
        "the resources of {} cannot be checked: {error:.MESSAGE_LENGTH$}",
        object.manifest.name
    );
    let deletes_a_csv = match &task.transition {
        Transition::Restore { unfinished, .. } | Transition::Replace { unfinished, .. } => {
            !unfinished.is_empty()
        }
        Transition::Keep | Transition::Reinstall => !task.installed.is_empty(),
    };
    Some(match error.contains("conversion webhook") && !deletes_a_csv {
        true => Outcome::Refused(Problem::new(what, "get the conversion webhook running first")),
        false => {
            Outcome::Unknown(Problem::new(what, "OLM will check them, and may refuse the CRD"))
        }
    })
}

/// Validation has checked the types as Go does, which is not as the CSV's schema does.
fn faults_of_csv(rejection: &Rejection) -> Option<String> {
    let stays = |Cause { reason, field, .. }: &&Cause| match reason.as_str() {
        _ if field.starts_with("metadata") => true,
        "FieldValueRequired" => {
            NEVER_FILLED_IN.iter().any(|name| field.rsplit('.').next() == Some(name))
        }
        "FieldValueDuplicate" | "FieldValueNotSupported" => true,
        _ => false,
    };
    let causes = rejection.causes().iter().filter(stays);
    let causes: Vec<_> = causes.map(|it| format!("{}: {}", it.field, it.message)).collect();
    (!causes.is_empty()).then(|| causes.join("; "))
}

fn replaces_something(task: &Task<'_>) -> bool {
    !task.installed.is_empty() || !task.plans.is_empty()
}

/// Whether the namespace has room for all that is new, once what goes first is gone.
pub fn quota_problems(
    quotas: &Quotas,
    tasks: &[Task<'_>],
    objects: &[Vec<Wanted>],
) -> Vec<Problem> {
    let is_new = |it: &&Wanted| {
        it.manifest.kind.namespaced && it.origin != Origin::Sample && it.found.is_none()
    };
    let new = Vec::from_iter(objects.iter().flatten().filter(is_new).map(|it| &it.manifest.kind));
    let going = |kind: &Kind, task: &Task<'_>| {
        let (listed, wanted) = (&task.own.inventory.objects, task.release.objects_and_parts());
        let stale = listed.iter().filter(|it| it.is(kind) && !wanted.contains(it));
        match task.transition {
            Transition::Keep => 0,
            _ if *kind == Kind::INSTALL_PLAN => task.plans.len(),
            Transition::Reinstall => stale.count(),
            _ => stale
                .filter(|it| task.plans.iter().any(|plan| it.name.starts_with(plan.name())))
                .count(),
        }
    };
    let mut problems = Vec::new();
    for kind in &new {
        let more = new.iter().filter(|it| *it == kind).count();
        let more = more.saturating_sub(tasks.iter().map(|task| going(kind, task)).sum());
        if let Err(Error { message, help, .. }) = quotas.check(&kind.group, &kind.plural, more) {
            problems.push(Problem::new(message, help.unwrap_or_default()));
        }
    }
    problems
}
