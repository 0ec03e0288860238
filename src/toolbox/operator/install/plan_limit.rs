//! Keeps a namespace within OLM's limit on plans.
//!
//! OLM makes room for a new plan by deleting the oldest. That may be the user's plan, whose
//! ConfigMaps would go with it. So we delete finished plans of our own first.

use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::olm::InstallPlan;
use crate::reason::Reason;
use crate::toolbox::operator::{labels, migration};

/// With more plans in a namespace, OLM deletes the oldest, even if it has not finished.
pub const MAX_PLANS: usize = 5;

/// Completes "our plan is removed".
pub const WHY_REMOVED: &str = "so that OLM, which keeps five plans, deletes none of yours";

/// The plans of one namespace, with the oldest first.
pub struct NamespacePlans(Vec<InstallPlan>);

impl NamespacePlans {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let mut plans: Vec<InstallPlan> = cluster.list().await?;
        plans.sort_by_key(|plan| plan.metadata.creation_timestamp.clone());
        Ok(Self(plans))
    }

    /// Takes out and returns the plans that must go before one is added. Warns if those are too
    /// few.
    pub fn make_room(&mut self) -> Vec<InstallPlan> {
        let mut removed = Vec::new();
        let Some(users_plan) = self.0.iter().find(|plan| labels::is_users_plan(plan)) else {
            return removed;
        };
        let name = users_plan.name().to_owned();
        while self.0.len() >= MAX_PLANS {
            let Some(index) = self.0.iter().position(is_dispensable) else {
                tracing::warn!(
                    help = "to keep your plans, delete those that you no longer need, or pass --install-plan",
                    "OLM keeps five plans in a namespace, and may delete installplan/{name} and its ConfigMaps for the new one"
                );
                break;
            };
            removed.push(self.0.remove(index));
        }
        removed
    }

    /// For a dry run. A user's plan only loses steps, and stays.
    pub fn assume_removed(&mut self, plans: &[&InstallPlan]) {
        for removed in plans.iter().filter(|plan| labels::is_our_plan(plan)) {
            self.0.retain(|plan| plan.name() != removed.name());
        }
    }

    /// For a dry run.
    pub fn assume_completed(&mut self, mut plan: InstallPlan) {
        plan.status.phase = "Complete".into();
        self.0.push(plan);
    }
}

/// An old plan is the only proof of whose its objects are.
fn is_dispensable(plan: &InstallPlan) -> bool {
    labels::is_our_plan(plan) && !migration::is_old_plan(plan) && plan.status.phase == "Complete"
}

/// `next` is what the user should do once there is room.
pub fn deleted_too_early(plan_name: &str, next: &str) -> Error {
    ErrorKind::Refused
        .because(format!("installplan/{plan_name} was deleted before it could start"))
        .reason(Reason::InstallPlanNotFound)
        .help(format!("OLM keeps five plans in a namespace: delete finished ones, and {next}"))
}
