//! Writes to the user's plan, and to the ConfigMaps that are used where they stand.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, PostParams};

use super::checks;
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Change, ObjectExt, Stored};
use crate::olm::labels::MANAGED;
use crate::olm::{Conditions, InstallPlan};
use crate::reason::Reason;
use crate::store::Owner;
use crate::text::grouped;
use crate::toolbox::cluster::Lossless;
use crate::toolbox::operator::install::plan_limit;
use crate::toolbox::operator::install::task::Task;
use crate::toolbox::operator::shares;

/// etcd takes 1.5 MiB, and OLM needs room for what it adds to the status.
const MAX_PLAN_BYTES: usize = 1_400_000;

#[derive(Clone, Copy)]
pub struct PlanWriter<'a> {
    pub cluster: &'a Cluster,
    /// The plan as it was before the install.
    pub plan: &'a InstallPlan,
    /// All tasks of the install, including the unchanged ones.
    pub tasks: &'a [Task<'a>],
    /// Whether the API server is only to check each write.
    pub dry_run: bool,
}

impl PlanWriter<'_> {
    /// Makes the writes that must come before the steps, and that start nothing.
    pub async fn prepare(&self) -> Result<Vec<Stored>> {
        self.cluster.retry_on_conflict(async || self.add_csv_names().await).await?;
        let mut configmaps = Vec::new();
        for task in self.changed_tasks() {
            for part in task.release.reused_parts() {
                let keep = async || self.keep_for_plan(part.name()).await;
                let change = self.cluster.retry_on_conflict(keep).await?;
                configmaps.push(Stored { name: part.name().into(), change });
            }
        }
        Ok(configmaps)
    }

    /// Writes all steps at once, because OLM does not return to a plan that it has completed. Gives
    /// the plan as it is written.
    pub async fn write_steps(&self) -> Result<InstallPlan> {
        self.cluster
            .retry_on_conflict(async || {
                let mut plan = self.read().await?;
                self.put_steps(&mut plan)?;
                self.api().replace_status(self.plan.name(), &self.params(), &plan).await?;
                Ok(InstallPlan::clone(&plan))
            })
            .await
    }

    /// OLM takes a CSV that the spec does not name for a dependency, and lets that replace no
    /// other.
    async fn add_csv_names(&self) -> Result<()> {
        let mut plan = self.read().await?;
        for task in self.changed_tasks() {
            let name = task.release.csv.name().to_owned();
            if !plan.spec.csv_names.contains(&name) {
                plan.spec.csv_names.push(name);
            }
        }
        if plan.is_changed()? {
            self.api().replace(self.plan.name(), &self.params(), &plan).await?;
        }
        Ok(())
    }

    /// Lets OLM see the ConfigMap, and keeps it from going with its other owners. One that has no
    /// owner gets none, or it would be deleted with the plan.
    async fn keep_for_plan(&self, name: &str) -> Result<Change> {
        let api: Api<Lossless<ConfigMap>> = self.cluster.api();
        let Some(mut configmap) = api.get_opt(name).await? else {
            return Err(ErrorKind::Unavailable
                .because(format!("configmap/{name} was deleted meanwhile"))
                .reason(Reason::SourceNotFound)
                .help("store the bundle again"));
        };
        configmap.labels_mut().insert(MANAGED.into(), "true".into());
        let plan = Owner::of(self.plan).reference();
        let owners = configmap.owner_references();
        if !owners.is_empty() && owners.iter().all(|owner| owner.uid != plan.uid) {
            configmap.owner_references_mut().push(plan);
        }

        if !configmap.is_changed()? {
            return Ok(Change::Unchanged);
        }
        api.replace(name, &self.params(), &configmap).await?;
        Ok(Change::Configured)
    }

    fn put_steps(&self, plan: &mut InstallPlan) -> Result<()> {
        for task in self.changed_tasks() {
            shares::withdraw(plan, &task.release.package);
            plan.status.steps.extend(task.plan_steps()?);
        }
        // An older OLM would unpack these itself, and add the same steps again.
        plan.status.bundle_lookups.clear();
        plan.status.phase = "Installing".into();
        // OLM retries a step only for a minute after the plan's start.
        plan.status.start_time = None;
        plan.status.message.clear();
        plan.status.conditions = Conditions::default();

        let size = serde_json::to_vec(plan)?.len();
        if size > MAX_PLAN_BYTES {
            let (size, limit) = (grouped(size), grouped(MAX_PLAN_BYTES));
            let name = plan.name();
            return Err(ErrorKind::TooLarge
                .because(format!(
                    "installplan/{name} would take {size} bytes, and may have {limit}"
                ))
                .help("spread the bundles over several plans, or leave out --install-plan"));
        }
        Ok(())
    }

    /// Repeats the checks, because somebody else may have written to the plan since.
    async fn read(&self) -> Result<Lossless<InstallPlan>> {
        let name = self.plan.name();
        let current = self.api().get_opt(name).await?;
        let Some(plan) =
            current.filter(|plan| plan.uid() == self.plan.uid() && !plan.is_terminating())
        else {
            return Err(plan_limit::deleted_too_early(name, "create it again"));
        };
        let releases: Vec<_> = self.tasks.iter().map(|task| task.release).collect();
        checks::check(&plan, &releases, &[])?;
        Ok(plan)
    }

    fn changed_tasks(&self) -> impl Iterator<Item = &Task<'_>> {
        self.tasks.iter().filter(|task| !task.is_unchanged())
    }

    fn api(&self) -> Api<Lossless<InstallPlan>> {
        self.cluster.api()
    }

    fn params(&self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: None }
    }
}
