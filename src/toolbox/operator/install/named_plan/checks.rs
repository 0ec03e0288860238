//! Decides whether we may write steps into the user's plan. No I/O.

use super::lookups;
use crate::k8s::ObjectExt;
use crate::olm::InstallPlan;
use crate::reason::Reason;
use crate::toolbox::olm::Subscription;
use crate::toolbox::operator::install::release::Release;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::problem::Problem;
use crate::toolbox::operator::shares::{self, Share};

const USE_ANOTHER: &str = "name a plan that has no steps, or leave out --install-plan";

/// Any steps and lookups that the plan has must be those of the `releases`.
pub fn check(
    plan: &InstallPlan,
    releases: &[&Release],
    subscriptions: &[Subscription],
) -> Result<(), Problem> {
    check_is_free(plan)?;
    for subscription in subscriptions {
        if subscription.install_plan_name() == Some(plan.name()) {
            return Err(belongs_to_subscription(plan, subscription.name()));
        }
    }

    for Share { package, csv, fingerprint } in Share::all_in(plan) {
        match releases.iter().find(|release| release.package == package) {
            Some(release) if release.fingerprint == fingerprint => {}
            Some(_) => {
                let state = format!(
                    "has other steps, for {csv} from another bundle or with other settings or pull Secrets"
                );
                return Err(in_use(plan, &state, USE_ANOTHER));
            }
            None => {
                let state = format!("has other steps, for {csv}, which is not among the sources");
                return Err(in_use(plan, &state, &format!("name that source too, {USE_ANOTHER}")));
            }
        }
    }
    lookups::check(plan, releases)
}

/// The checks that do not depend on the bundles.
pub fn check_is_free(plan: &InstallPlan) -> Result<(), Problem> {
    if let Some(subscription) = plan.subscription() {
        return Err(belongs_to_subscription(plan, subscription));
    }
    if labels::is_our_plan(plan) {
        let state = "is one that install made, and deletes at the next upgrade";
        return Err(in_use(plan, state, USE_ANOTHER));
    }
    if let Some(step) = shares::foreign_steps(plan).first() {
        let state = format!("has other steps, for {}", step.resolving);
        return Err(in_use(plan, &state, USE_ANOTHER));
    }
    // Our checks would be stale by the time of an approval, and an old version removed long before.
    if !plan.spec.approved {
        let message = format!("installplan/{} is not approved", plan.name());
        return Err(Problem::not_approved(message, plan));
    }
    Ok(())
}

/// A Job may have failed, or may still be unpacking.
pub fn csvs_without_bundle(plan: &InstallPlan, releases: &[&Release]) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for name in &plan.spec.csv_names {
        if releases.iter().all(|release| release.csv.name() != name) {
            warnings.push(Problem::new(
                format!("installplan/{} names {name}, which none of the bundles has", plan.name()),
                "if its bundle is missing, run this again with that bundle too",
            ));
        }
    }
    warnings
}

fn belongs_to_subscription(plan: &InstallPlan, subscription: &str) -> Problem {
    in_use(plan, &format!("belongs to subscription/{subscription}"), USE_ANOTHER)
}

fn in_use(plan: &InstallPlan, state: &str, help: &str) -> Problem {
    Problem::new(format!("installplan/{} {state}", plan.name()), help)
        .reason(Reason::InstallPlanInUse)
}
