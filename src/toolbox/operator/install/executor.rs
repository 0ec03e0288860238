//! Carries out the writes of an install.

use std::fmt::Debug;
use std::future::ready;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::api::{Api, PostParams};
use kube::runtime::watcher;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::actions::Action;
use super::named_plan::PlanWriter;
use super::plan_limit::{self, NamespacePlans};
use super::release::{Release, Storage};
use super::task::Task;
use super::{in_place, takeover, workarounds};
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::kind::Scope;
use crate::k8s::{Change, ExtraMetadata, Kind, ObjectExt};
use crate::olm::InstallPlan;
use crate::pack::{ConfigMapExt, Packed};
use crate::store::{Owner, Store, StoredBundle};
use crate::text::printable;
use crate::toolbox::cluster::{Lossless, watch};
use crate::toolbox::olm::OperatorGroup;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::outcome::{Effect, Outcome};
use crate::toolbox::operator::remover::{Print, Remover};
use crate::toolbox::operator::{conversion, migration};

/// OLM reconciles a group in well under a second. If it takes longer than this, the wait for the
/// operator says what is wrong.
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Carries out the actions, and prints what each has changed.
pub struct Executor<'a> {
    pub cluster: &'a Cluster,
    pub tasks: &'a [Task<'a>],
    pub extra_metadata: &'a ExtraMetadata,
    pub print: Print<'a>,
}

impl Executor<'_> {
    pub async fn execute(&self, action: Action<'_>) -> Result<()> {
        let cluster = self.cluster;
        let remover = Remover::new(cluster, false, self.print);
        let quiet_remover = Remover::quiet(cluster);
        match action {
            Action::Log(line) => tracing::info!("{}", printable(&line)),
            Action::CreateNamespace(namespace) => {
                self.create(&cluster.api_all(), namespace).await?;
            }
            Action::CreateGroup(group) => {
                self.create(&cluster.api(), group).await?;
            }
            Action::WaitForGroup => self.wait_for_group().await,
            Action::WaitForPlan(task) => {
                self.wait_for_plan(task).await?;
                self.update_csv(task).await?;
            }
            Action::RecordWhatPlansTell(task) => {
                let inventory = task.installed.inventory.to_configmap(self.extra_metadata)?;
                cluster.create_or_update(&inventory).await?;
            }
            Action::AdoptCsv { csv, settings } => {
                takeover::adopt(cluster, csv, settings).await?;
                self.print_change(&Kind::CSV, csv, Change::Configured)?;
            }
            Action::DeleteSubscriptions(subscriptions) => {
                for subscription in subscriptions {
                    takeover::withdraw_pending_steps(cluster, subscription).await?;
                }
                remover.delete(&LiveObject::of_each(subscriptions)).await?;
            }
            Action::BeginUpdate(csv) => in_place::mark_as_changing(cluster, csv).await?,
            Action::StartReplacing(csv) => workarounds::start_replacing(cluster, csv).await?,
            Action::Migrate(task) => {
                migration::mark_objects(&quiet_remover, &task.installed).await?;
                if !task.is_unchanged() {
                    let inventory = &task.installed.inventory;
                    migration::record_fingerprints(cluster, inventory, &task.plans).await?;
                }
            }
            Action::TransferSharedObjects(dropped) => {
                let cleanup = remover.plan_listed_cleanup(&dropped).await?;
                remover.transfer(&cleanup.to_keep, &dropped).await?;
            }
            Action::RemovePlans(plans) => quiet_remover.remove_plans(&plans).await?,
            Action::DeleteOperator { installed, csvs } => {
                // Without a CSV, these are only leftovers that the user need not hear of.
                let remover = if csvs.is_empty() { quiet_remover } else { remover };
                remover.delete_operator(&installed, &csvs).await?;
            }
            Action::DeleteCsvsKeepingObjects { installed, csvs, running } => {
                remover.delete_csvs_keeping_objects(&installed, &csvs, running).await?;
            }
            Action::DetachConversion { csv, crds } => {
                conversion::detach(cluster, csv, &crds).await?
            }
            Action::UpdateCrd { crd, csv } => {
                conversion::update_crd(cluster, crd, csv).await?;
                self.print_change(&Kind::CRD, &crd.name, Change::Configured)?;
            }
            Action::ClearReplaces(csv) => workarounds::clear_replaces(cluster, csv).await?,
            Action::ClearInstalledAlongside { crd, csvs } => {
                workarounds::clear_installed_alongside(cluster, crd, &csvs).await?;
            }
            Action::ResetCsvToPending(csv) => workarounds::reset_to_pending(cluster, csv).await?,
            Action::WriteInventory { task, inventory, secrets } => {
                let configmap = inventory.to_configmap(self.extra_metadata)?;
                let change = cluster.create_or_update(&configmap).await?;
                // An earlier action may have created it.
                let change = if task.has_inventory { change } else { Change::Created };
                self.print_change(&Kind::CONFIG_MAP, configmap.name(), change)?;
                for secret in secrets {
                    self.create_or_update(secret).await?;
                }
            }
            Action::PrintUnchanged(csv) => {
                self.print_change(&Kind::CSV, csv, Change::Unchanged)?;
            }
            Action::RecordSignature(release) => self.record_signature(release).await?,
            Action::CreatePlan(task) => {
                self.create_plan(task).await?;
            }
            Action::StartPlan(task) => self.start_plan(task).await?,
            Action::PrepareNamedPlan(plan) => self.prepare_named_plan(plan).await?,
            Action::StartNamedPlan(plan) => {
                self.plan_writer(plan).write_steps().await?;
                self.print_change(&Kind::INSTALL_PLAN, plan.name(), Change::Configured)?;
            }
        }
        Ok(())
    }

    pub fn print_change(&self, kind: &Kind, name: &str, change: Change) -> Result<()> {
        (self.print)(Outcome::new(kind, &self.cluster.namespace, name, Effect::Written(change)))
    }

    async fn create<K>(&self, api: &Api<K>, object: &K) -> Result<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
        K: k8s_openapi::Resource<Scope: Scope>,
    {
        let (change, stored) = self.cluster.create_if_absent(api, object).await?;
        self.print_change(&Kind::of::<K>(), object.name(), change)?;
        Ok(stored)
    }

    async fn create_or_update<K>(&self, object: &K) -> Result<()>
    where
        K: Resource<DynamicType = ()> + Serialize,
        K: k8s_openapi::Resource<Scope: Scope>,
    {
        let change = self.cluster.create_or_update(object).await?;
        self.print_change(&Kind::of::<K>(), object.name(), change)
    }

    /// The wait only saves time, so the install goes on however it ends.
    async fn wait_for_group(&self) {
        let reconciled = watch(self.cluster.api::<OperatorGroup>(), watcher::Config::default())
            .try_any(|groups| ready(groups.iter().all(OperatorGroup::is_reconciled)));
        let _ = tokio::time::timeout(GROUP_TIMEOUT, reconciled).await;
    }

    /// Replaces a bundle that was stored unverified by the verified one, which has the same
    /// objects.
    async fn record_signature(&self, release: &Release) -> Result<()> {
        let Storage::Packed(packed) = &release.storage else { return Ok(()) };
        let name = release.configmap_name(0);
        let Some(stored) = StoredBundle::read(self.cluster, &self.cluster.namespace, &name).await?
        else {
            return Ok(());
        };
        if stored.first.verification() == release.verified {
            return Ok(());
        }
        // The plan's steps name the part that holds each object.
        if !is_divided_like(&stored, packed) {
            return Err(ErrorKind::Refused
                .because(format!(
                    "cannot record the signature: configmap/{name} is divided otherwise"
                ))
                .help("give the --encoding and --max-size that the operator was installed with"));
        }
        let mut store = self.store().must_exist();
        let mut owners = stored.first.owner_references().iter();
        if let Some(plan) = owners.find(|owner| owner.name == release.plan_name()) {
            store = store.owner(plan.clone());
        }
        self.write_bundle(&store, release).await
    }

    fn store(&self) -> Store {
        Store::in_cluster(self.cluster.clone()).extra_metadata(self.extra_metadata.clone())
    }

    /// Does nothing for a bundle that is used where it stands.
    async fn write_bundle(&self, store: &Store, release: &Release) -> Result<()> {
        if let Storage::Packed(packed) = &release.storage {
            for stored in store.write(&release.configmap_name(0), packed).await? {
                self.print_change(&Kind::CONFIG_MAP, &stored.name, stored.change)?;
            }
        }
        Ok(())
    }

    fn plan_writer<'a>(&'a self, plan: &'a InstallPlan) -> PlanWriter<'a> {
        PlanWriter { cluster: self.cluster, plan, tasks: self.tasks, dry_run: false }
    }

    async fn prepare_named_plan(&self, plan: &InstallPlan) -> Result<()> {
        for stored in self.plan_writer(plan).prepare().await? {
            self.print_change(&Kind::CONFIG_MAP, &stored.name, stored.change)?;
        }
        let store = self.store().owner(Owner::of(plan).reference());
        for task in self.tasks.iter().filter(|task| !task.is_unchanged()) {
            self.write_bundle(&store, task.release).await?;
        }
        Ok(())
    }

    /// The plan is created first, so that it can own the ConfigMaps. OLM ignores it until it has
    /// steps.
    async fn start_plan(&self, task: &Task<'_>) -> Result<()> {
        let plan = self.create_plan(task).await?;
        self.write_bundle(&self.store().owner(Owner::of(&plan).reference()), task.release).await?;
        self.cluster.retry_on_conflict(async || self.add_steps(plan.name(), task).await).await
    }

    /// Does nothing if the plan exists.
    async fn create_plan(&self, task: &Task<'_>) -> Result<InstallPlan> {
        if let Some(plan) = self.cluster.api().get_opt(&task.release.plan_name()).await? {
            return Ok(plan);
        }
        for finished in NamespacePlans::read(self.cluster).await?.make_room() {
            tracing::info!(
                "installplan/{} is removed {}",
                finished.name(),
                plan_limit::WHY_REMOVED
            );
            Remover::new(self.cluster, false, self.print).remove_plans(&[&finished]).await?;
        }
        self.create(&self.cluster.api(), &task.release.plan(self.extra_metadata)).await
    }

    async fn add_steps(&self, plan_name: &str, task: &Task<'_>) -> Result<()> {
        let api: Api<Lossless<InstallPlan>> = self.cluster.api();
        let Some(mut plan) = api.get_opt(plan_name).await? else {
            return Err(plan_limit::deleted_too_early(plan_name, "try again"));
        };
        if plan.status.steps.is_empty() {
            plan.status.phase = "Installing".into();
            plan.status.steps = task.plan_steps()?;
            api.replace_status(plan_name, &PostParams::default(), &plan).await?;
        }
        Ok(())
    }
}

/// Whether writing `packed` in the place of `stored` would leave each object in the part where it
/// is.
fn is_divided_like(stored: &StoredBundle, packed: &Packed) -> bool {
    let wanted = packed.configmaps("", None, None);
    if wanted.len() != stored.later.len() + 1 {
        return false;
    }
    let parts = [&stored.first].into_iter().chain(&stored.later);
    stored.later.is_empty() || parts.zip(&wanted).all(|(old, new)| old.has_same_values(new))
}
