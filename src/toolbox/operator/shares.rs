//! The steps that `install --install-plan` has written into a user's plan, by package. No I/O.
//!
//! A plan of our own has one package, and is deleted when that is upgraded or removed. A user's
//! plan may have several, and is never deleted. The steps of one package in it are that package's
//! *share*. The steps themselves say whose they are, so a share comes and goes in one write.

use kube::ResourceExt;
use serde_json::Value;

use super::labels;
use super::live::without_part_suffix;
use crate::k8s::{Kind, ObjectExt, view};
use crate::olm::labels::PROPERTIES;
use crate::olm::{Conditions, Csv, InstallPlan, InstallPlanStatus, PlanStep, Properties, Step};
use crate::toolbox::manifest::PROGRAM_NAME;

#[derive(Debug)]
pub struct Share {
    pub package: String,
    pub csv: String,
    pub fingerprint: String,
}

impl Share {
    /// A plan of our own has no shares.
    pub fn all_in(plan: &InstallPlan) -> Vec<Self> {
        let mut shares = Vec::new();
        if labels::is_our_plan(plan) {
            return shares;
        }
        for step in &plan.status.steps {
            if step.resource.source_name == PROGRAM_NAME {
                shares.extend(Self::announced_by(step));
            }
        }
        shares
    }

    /// One step of each share has the CSV's properties.
    fn announced_by(step: &PlanStep) -> Option<Self> {
        let properties = match step.resource.bundle_reference() {
            Some(reference) => Properties::parse(&reference.properties),
            None if step.resource.kind == Kind::CSV.name => {
                let json: Value = serde_json::from_str(&step.resource.manifest).ok()?;
                Properties::parse(view::<Csv>(&json).ok()?.annotation(PROPERTIES))
            }
            None => return None,
        };
        Some(Self {
            package: properties.package()?,
            csv: step.resolving.clone(),
            fingerprint: labels::fingerprint_among(&properties)?,
        })
    }

    pub fn includes(&self, step: &PlanStep) -> bool {
        step.resource.source_name == PROGRAM_NAME
            && (step.resolving == self.csv || without_part_suffix(&step.resolving) == self.csv)
    }

    /// The plan as it would be if we had made it for this package alone. This is only for reading.
    pub fn as_plan(&self, whole: &InstallPlan) -> InstallPlan {
        let mut plan = whole.clone();
        labels::annotate_plan(&mut plan, &self.package, &self.fingerprint);
        plan.annotations_mut().insert(labels::SHARE.into(), "true".into());
        plan.spec.csv_names = vec![self.csv.clone()];
        plan.status.steps.retain(|step| self.includes(step));
        // A later step of another package may have failed.
        if plan.status.steps.iter().all(PlanStep::is_done) {
            plan.status.phase = "Complete".into();
        }
        plan
    }
}

/// The steps of a user's plan that `install` has not written.
pub fn foreign_steps(plan: &InstallPlan) -> Vec<PlanStep> {
    let shares = Share::all_in(plan);
    let mut steps = plan.status.steps.clone();
    steps.retain(|step| !shares.iter().any(|share| share.includes(step)));
    steps
}

/// The objects that OLM has created for a share from the user's ConfigMaps, which hold no marks of
/// ours. `plan` is one of those that [`split`] returns.
pub fn unmarked_objects(plan: &InstallPlan) -> Vec<Step> {
    let mut objects = Vec::new();
    if plan.annotation_opt(labels::SHARE).is_none() {
        return objects;
    }
    for (step, object) in plan.status.steps.iter().zip(plan.objects()) {
        if step.is_done()
            && step.resource.bundle_reference().is_some()
            && labels::needs_mark(&object.kind)
        {
            objects.push(object);
        }
    }
    objects
}

/// Replaces each plan that has shares by one plan for each share, and one for any other steps.
pub fn split(plans: Vec<InstallPlan>) -> Vec<InstallPlan> {
    let mut result = Vec::new();
    for mut plan in plans {
        let shares = Share::all_in(&plan);
        result.extend(shares.iter().map(|share| share.as_plan(&plan)));
        plan.status.steps = foreign_steps(&plan);
        if shares.is_empty() || !plan.status.steps.is_empty() {
            result.push(plan);
        }
    }
    result
}

/// Takes a package's steps out of a user's plan. Without any steps, the plan is as its user made
/// it.
pub fn withdraw(plan: &mut InstallPlan, package: &str) {
    let shares = Share::all_in(plan);
    let Some(share) = shares.iter().find(|share| share.package == package) else { return };
    let status = &mut plan.status;
    let first_undone = status.steps.iter().find(|step| !step.is_done());
    let held_up_the_rest = first_undone.is_some_and(|step| share.includes(step));
    status.steps.retain(|step| !share.includes(step));

    if status.steps.is_empty() {
        *status = InstallPlanStatus::default();
    } else if held_up_the_rest {
        // What OLM has reported is about a step that is no longer there.
        status.conditions = Conditions::default();
        status.message.clear();
        if status.steps.iter().all(PlanStep::is_done) {
            status.phase = "Complete".into();
        } else if status.phase == "Failed" {
            status.message = format!("OLM stopped before it, at a step of {}", share.csv);
        }
    }
}
