//! What becomes of an object that exists already. OLM would overwrite it, whoever's it is. No I/O.

use serde_json::Value;

use super::release::{Release, Shipped};
use super::task::Task;
use super::wanted::{Origin, Wanted};
use crate::k8s::{Json, Kind, ObjectExt};
use crate::olm::Csv;
use crate::olm::labels::MANAGED;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::live::{HELM_RELEASE, Live};
use crate::toolbox::operator::operators::{Operators, User};
use crate::toolbox::operator::problem::Problem;

/// Labels that put a ClusterRole's rules into others.
const AGGREGATION: &str = "rbac.authorization.k8s.io/aggregate-to-";

pub enum Ownership {
    /// It is new, this install's, or shared in a way that survives OLM's update.
    Planned,
    /// It is another's and as the bundle has it, so OLM is not to touch it.
    Borrowed,
    Conflict(Problem),
    /// The same, with `--take-ownership`.
    Taken(Problem),
}

pub fn ownership(
    object: &Wanted,
    task: &Task<'_>,
    operators: &Operators,
    may_take: bool,
) -> Ownership {
    let (Wanted { found: Some((live, json)), origin, .. }, own) = (object, &task.own) else {
        return Ownership::Planned;
    };
    if *origin == Origin::Own || live.kind == Kind::CSV {
        return Ownership::Planned;
    }
    let csv = &task.release.csv;
    let owns_crd = live.kind == Kind::CRD && csv.owns_crd(live.object.name());
    let user = match live.kind == Kind::CRD {
        // A package's CRDs are the same for all its installs, and the others only need them served.
        true => operators
            .others(own)
            .find(|it| it.owns_crd(live.object.name()) && !it.is_of_package(&task.release.package))
            .map(User::operator),
        false => operators.other_user(own, live),
    };
    let is_ours = if live.kind == Kind::CRD {
        is_the_packages_crd(object, live, task, operators)
    } else {
        let is_inherited = task.inherits() && live.object.label(MANAGED) == "true";
        is_inherited || own.made(live) || own.may_have_made(live)
    };
    if user.is_none() && is_ours {
        return Ownership::Planned;
    }
    let is_operators = operators
        .others(own)
        .any(|it| it.namespace_name() == own.namespace() && it.has_deployment(live.object.name()));
    let is_same = match &object.verdict {
        // That is a conflict of the two CSVs, which no flag settles.
        _ if live.kind == Kind::DEPLOYMENT && is_operators => return Ownership::Planned,
        _ if live.kind == Kind::DEPLOYMENT => false,
        None => true,
        _ if owns_crd && user.is_none() && changes_conversion(object, json, csv) => false,
        Some(Ok(updated)) => has_same_content(&live.kind, updated, json),
        Some(Err(_)) => has_same_content(&live.kind, &object.manifest.json, json),
    };
    // OLM adds to a ServiceAccount's owners, and runs no CSV on one that only others own.
    let is_operators_account =
        live.kind == Kind::SERVICE_ACCOUNT && live.owning_csvs().next().is_some();
    let is_listed_by_others = user.as_ref().is_some_and(|it| it.mark.is_some());
    if is_same || (live.kind == Kind::SERVICE_ACCOUNT && *origin == Origin::Generated) {
        let has_two_owners = owns_crd && user.is_some() && !live.installed_alongside().is_empty();
        let is_shared =
            has_two_owners || is_operators_account || is_listed_by_others || own.made(live);
        return if is_shared { Ownership::Planned } else { Ownership::Borrowed };
    }
    let owner = user.map_or_else(|| unknown_owner(live), |user| user.to_string());
    match may_take {
        true => Ownership::Taken(Problem::new(
            format!("{} takes {live} over from {owner}", csv.name()),
            "its content is overwritten",
        )),
        false => Ownership::Conflict(Problem::new(
            format!("{} would overwrite {live}, which belongs to {owner}", csv.name()),
            "rename it in the bundle or make the two the same; --take-ownership overwrites it",
        )),
    }
}

/// Whether an install of this package made the CRD, in any namespace and at any time.
/// That a CSV owns it does not show that.
fn is_the_packages_crd(
    wanted: &Wanted,
    crd: &Live,
    task: &Task<'_>,
    operators: &Operators,
) -> bool {
    let (own, package, name) = (&task.own, &task.release.package, crd.object.name());
    let shipped_release = wanted.manifest.json.at("metadata/annotations").get(HELM_RELEASE);
    if !crd.helm_release().is_empty() && shipped_release.is_none() {
        return false;
    }
    let alongside = crd.installed_alongside();
    // An old OLM did not say whose plan it was.
    let is_olms = alongside.is_empty() && crd.object.label(MANAGED) == "true";
    if own.made(crd) || (is_olms && (task.inherits() || own.may_have_made(crd))) {
        return true;
    }
    let is_named = |csv: &Csv| alongside.contains(&(csv.namespace_name(), csv.name()));
    let mut installs = operators.csvs.iter().filter(|csv| csv.is_of_package(package));
    let mut plans =
        operators.plans.iter().filter(|plan| plan.annotation(labels::PACKAGE) == package);
    task.release.csv.owns_crd(name)
        && (alongside.iter().any(|(_, csv)| own.had_csv(csv))
            || installs.any(|csv| is_named(csv) || (is_olms && csv.owns_crd(name)))
            || plans.any(|plan| plan.step_for(&crd.step()).is_some()))
}

/// OLM writes a CSV's conversion webhook into the CRD even if the plan has no step for that CRD.
fn changes_conversion(wanted: &Wanted, found: &Value, csv: &Csv) -> bool {
    let written = match &wanted.verdict {
        Some(Ok(with_defaults)) => with_defaults,
        _ => &wanted.manifest.json,
    };
    let webhook = "spec/conversion/webhook";
    csv.converts(&wanted.manifest.name) || written.at(webhook) != found.at(webhook)
}

fn unknown_owner(live: &Live) -> String {
    match (live.helm_release(), live.object.label(MANAGED)) {
        ("", "true") => "another operator that OLM installed, or once did".into(),
        ("", _) => "whoever made it without OLM".into(),
        (release, _) => format!("the Helm release {release}"),
    }
}

/// The objects that two sources both have, and have differently.
pub fn between(first: &Release, second: &Release) -> Vec<Problem> {
    let differing = first.shipped.iter().filter(|ours| !ours.step.is(&Kind::CSV)).filter(|ours| {
        let mut namesakes = second.shipped.iter().filter(|it| it.step.is_same_object(&ours.step));
        let kind = ours.step.built_in_kind().unwrap_or(Kind::CRD);
        namesakes.any(|theirs| !has_same_content(&kind, &ours.json, &theirs.json))
    });
    let (first, second) = (first.csv.name(), second.csv.name());
    let problem = |Shipped { step, file, .. }: &Shipped| {
        let name = &step.name;
        let what = format!("{first} and {second} both have {name} ({file}), with other content");
        Problem::new(what, "rename it in one of the bundles, or make the two the same")
    };
    differing.map(problem).collect()
}

/// Metadata, and what controllers fill in, do not count.
fn has_same_content(kind: &Kind, wanted: &Value, found: &Value) -> bool {
    let content = |object: &Value| {
        let mut fields = object.as_object().cloned().unwrap_or_default();
        let labels =
            object.members("metadata/labels").filter(|(key, _)| key.starts_with(AGGREGATION));
        fields.extend(labels.map(|(key, it)| (key.clone(), it.clone())));
        let is_aggregate = fields.contains_key("aggregationRule");
        fields.retain(|key, value| match key.as_str() {
            "apiVersion" | "kind" | "metadata" | "status" => false,
            "rules" if is_aggregate => false,
            _ if *kind == Kind::SERVICE_ACCOUNT => wanted.get(key).is_some(),
            _ => !value.is_null() && value.as_array().is_none_or(|all| !all.is_empty()),
        });
        let spec = fields.get_mut("spec").and_then(Value::as_object_mut);
        spec.filter(|_| *kind == Kind::CRD).and_then(|spec| spec.remove("conversion"));
        fields
    };
    content(wanted) == content(found)
}
