//! The writes that have to wait: for a task's plan, or for its operator.

use std::future::ready;

use futures_util::TryStreamExt;
use kube::runtime::watcher;

use super::actions::AfterUpgrade;
use super::executor::Executor;
use super::in_place;
use super::task::{PlannedObject, Task};
use crate::error::Result;
use crate::k8s::{Change, Kind, ObjectExt};
use crate::olm::{InstallPlan, PlanStep};
use crate::toolbox::cluster::watch;
use crate::toolbox::operator::migration;
use crate::toolbox::operator::outcome::{Effect, Outcome};
use crate::toolbox::operator::remover::Remover;

impl Executor<'_> {
    /// Returns whether the plan is complete. It may also have failed, or have been deleted.
    pub async fn wait_for_plan(&self, task: &Task<'_>) -> Result<bool> {
        let name = task.release.plan_name();
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let ended = watch(self.cluster.api::<InstallPlan>(), config)
            .try_filter(|plans| ready(!plans.iter().any(InstallPlan::is_installing)));
        let plans = std::pin::pin!(ended).try_next().await?.unwrap_or_default();
        Ok(plans.iter().any(|plan| plan.status.phase == "Complete"))
    }

    /// Updates the CSV of a task that changes it in place. Returns false if the plan did not
    /// complete, in which case the CSV stays as it was.
    pub async fn update_csv(&self, task: &Task<'_>) -> Result<bool> {
        let Some(new) = &task.new_csv else { return Ok(true) };
        if in_place::is_updated(self.cluster, task.release).await? {
            return Ok(true);
        }
        if !self.wait_for_plan(task).await? {
            return Ok(false);
        }
        in_place::update_csv(self.cluster, task.release, new).await?;
        self.print_change(&Kind::CSV, task.release.csv.name(), Change::Configured)?;
        // This comes last, because the wait for the operator may end as soon as it is written.
        in_place::record_fingerprint(self.cluster, task.release, new).await?;
        Ok(true)
    }

    /// This comes once the task's operator runs.
    pub async fn tidy_up(&self, task: &Task<'_>, after: &AfterUpgrade) -> Result<()> {
        let cluster = self.cluster;
        in_place::drop_old_entries(cluster, task.release).await?;

        // A plan may be deleted at any time, and is until now the only proof of whose these are.
        let mut installed = task.installed.with_inventory(after.final_inventory.clone());
        installed.set_unmarked_objects(&task.release.unmarked);
        migration::mark_objects(&Remover::quiet(cluster), &installed).await?;

        let stale = &after.stale.inventory;
        if !stale.objects.is_empty() {
            let remover = Remover::new(cluster, false, self.print);
            remover.prune(&after.stale).await?;
            let csv = task.release.csv.name();
            remover.delete(&in_place::copies_of_stale_roles(cluster, csv, stale).await?).await?;
        }
        cluster.create_or_update(&after.final_inventory.to_configmap(self.extra_metadata)?).await?;
        Ok(())
    }

    /// Tells what OLM has done for the task's steps so far.
    pub async fn print_steps(&self, task: &Task<'_>) -> Result<()> {
        if task.objects.is_empty() {
            return Ok(());
        }
        let plan = self.cluster.api::<InstallPlan>().get_opt(&task.release.plan_name()).await?;
        let Some(plan) = plan else { return Ok(()) };
        for PlannedObject { kind, step, change, .. } in &task.objects {
            if !plan.step_for(step).is_some_and(PlanStep::is_done) {
                continue;
            }
            let namespace = &self.cluster.namespace;
            let mut outcome = Outcome::new(kind, namespace, &step.name, Effect::Written(*change));
            outcome.is_detail = !step.is_among(task.missing);
            (self.print)(outcome)?;
        }
        Ok(())
    }
}
