//! Runs the checks of an install, carries out its writes, and waits for the operators.

use std::fmt::Debug;
use std::future::ready;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use kube::api::{Api, PostParams};
use kube::runtime::watcher;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::actions::{Action, Schedule};
use super::dry_run::DryRun;
use super::options::InstallOptions;
use super::preflight::Preflight;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use super::{object_checks, preview, pull_secrets, workarounds};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Change, Kind, ObjectExt};
use crate::olm::InstallPlan;
use crate::pack::{ConfigMapExt, Packed};
use crate::store::target::Target;
use crate::store::{self, Owner, StoredBundle};
use crate::text::printable;
use crate::toolbox::cluster::{Lossless, watch};
use crate::toolbox::olm::OperatorGroup;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::problem::Problems;
use crate::toolbox::operator::remover::{Print, Remover};
use crate::toolbox::operator::verify::{OperatorQuery, Report, verify};
use crate::toolbox::operator::{conversion, migration};

/// OLM reconciles a group in well under a second. If it takes longer than this, the wait for the
/// operator says what is wrong.
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The bundles to install, and the cluster as it was before any write.
pub struct Installer<'a> {
    cluster: &'a Cluster,
    options: InstallOptions,
    releases: Vec<Release>,
    snapshot: Snapshot,
}

impl<'a> Installer<'a> {
    pub async fn prepare(
        cluster: &'a Cluster,
        bundles: Vec<Bundle>,
        options: InstallOptions,
    ) -> Result<Self> {
        let secrets = options.pull_secrets.iter().map(|name| PullSecret::read(cluster, name));
        let secrets = try_join_all(secrets).await?;

        let mut releases: Vec<Release> = Vec::new();
        for mut bundle in bundles {
            if releases.iter().any(|earlier| earlier.package == bundle.package()) {
                return Err(ErrorKind::Usage
                    .because(format!(
                        "two sources hold the package {}",
                        printable(bundle.package())
                    ))
                    .help("install one version at a time"));
            }
            let namespace = cluster.namespace.clone();
            pull_secrets::add_to_csv(&mut bundle, &secrets, &namespace)?;
            releases.push(
                spawn_blocking(move || Release::new(bundle, namespace, options.pack)).await??,
            );
        }

        let snapshot = Snapshot::read(cluster, &releases, &options, secrets).await?;
        for release in &mut releases {
            let installed = migration::installed_fingerprint(
                cluster,
                &snapshot.operators,
                &release.bundle,
                &release.fingerprint,
                !snapshot.pull_secrets.is_empty(),
            );
            if let Some(fingerprint) = installed.await? {
                release.fingerprint = fingerprint;
            }
        }
        Ok(Self { cluster, options, releases, snapshot })
    }

    /// Logs what [`Self::run`] would remove and watch, and returns the objects that it would create.
    pub async fn dry_run(&self) -> Result<Vec<Value>> {
        let preflight = self.check().await?;
        let schedule = Schedule::new(&preflight, false);
        let remover = Remover::new(self.cluster, true, &|_| Ok(()));

        for action in &schedule.actions {
            match action {
                Action::Log(line) => log(line),
                Action::UpdateCrd { crd, .. } => {
                    log(&format!("{crd} would be updated before the plan"));
                }
                Action::DeleteCsvsKeepingObjects { csvs, .. } => log_removals(csvs, "first"),
                Action::DeleteOperator { installed, csvs } if !csvs.is_empty() => {
                    let mut objects = remover.plan_full_cleanup(installed).await?.to_delete;
                    objects.retain(|object| !object.is_outside(&self.cluster.namespace));
                    log_removals(csvs, "first");
                    log_removals(&objects, "first");
                }
                _ => {}
            }
        }
        for (task, after_upgrade) in preflight.tasks.iter().zip(&schedule.after_upgrades) {
            let name = task.release.csv.name();
            let when = format!("once {name} runs");
            if let Transition::Replace { csv, .. } = task.transition {
                log_removals(&[LiveObject::of(csv)], &when);
            }
            log_removals(
                &remover.plan_listed_cleanup(&after_upgrade.stale).await?.to_delete,
                &when,
            );
            if let Some(targets) = &preflight.targets {
                log(&format!("{name} would watch {targets}"));
            }
        }
        schedule.created_objects()
    }

    /// Returns a report on each operator, or no reports if the user does not want to wait.
    pub async fn run(&self, print: Print<'_>) -> Result<Vec<Report>> {
        let cluster = self.cluster;
        let preflight = self.check().await?;
        let schedule = Schedule::new(&preflight, self.options.wait);
        let executor = Executor { cluster, print };
        for action in schedule.actions {
            executor.execute(action).await?;
        }
        if !self.options.wait {
            return Ok(Vec::new());
        }

        let mut queries = Vec::new();
        for Task { release, .. } in &preflight.tasks {
            let Release { package, csv, fingerprint, .. } = release;
            queries.push(OperatorQuery::exact(package, csv.name(), fingerprint));
        }
        let reports = tokio::select! {
            reports = verify(cluster, queries) => reports?,
            never = workarounds::repeat(cluster, &preflight.tasks) => match never {},
        };

        let tasks = preflight.tasks.iter().zip(&schedule.after_upgrades);
        for ((task, after_upgrade), report) in tasks.zip(&reports) {
            if !report.running {
                workarounds::hide_older_csvs(cluster, task).await;
            } else if !after_upgrade.stale.inventory.objects.is_empty() {
                Remover::new(cluster, false, print).prune(&after_upgrade.stale).await?;
                cluster.create_or_update(&after_upgrade.final_inventory.to_configmap()?).await?;
            }
        }
        Ok(reports)
    }

    /// Makes every check, and fails with all problems at once.
    async fn check(&self) -> Result<Preflight<'_>> {
        let Self { cluster, options, releases, snapshot } = self;
        let mut problems = Problems::default();
        let mut preflight = Preflight::run(snapshot, releases, options, &mut problems)?;
        match DryRun::run(cluster, snapshot, &preflight, releases).await {
            Ok(dry_run) => {
                object_checks::run(
                    &mut preflight.tasks,
                    dry_run,
                    snapshot,
                    options,
                    &mut problems,
                )?;
            }
            Err(error) if problems.errors.is_empty() => return Err(error),
            // A missing permission must not hide the problems that are known already.
            Err(error) => error.warn(),
        }
        problems.report()?;

        for task in &preflight.tasks {
            preview::show(cluster, snapshot, task).await;
        }
        Ok(preflight)
    }
}

fn log(line: &str) {
    tracing::info!("{}", printable(line));
}

fn log_removals(objects: &[LiveObject], when: &str) {
    for object in objects {
        log(&format!("{object} would be removed {when}"));
    }
}

/// Carries out the actions, and prints what each has changed.
struct Executor<'a> {
    cluster: &'a Cluster,
    print: Print<'a>,
}

impl Executor<'_> {
    async fn execute(&self, action: Action<'_>) -> Result<()> {
        let cluster = self.cluster;
        let remover = Remover::new(cluster, false, self.print);
        let quiet_remover = Remover::quiet(cluster);
        match action {
            Action::Log(line) => log(&line),
            Action::CreateNamespace(namespace) => {
                self.create(&cluster.api_all(), namespace).await?;
            }
            Action::CreateGroup(group) => {
                self.create(&cluster.api(), group).await?;
            }
            Action::WaitForGroup => self.wait_for_group().await,
            Action::WaitForPlan(name) => self.wait_for_plan(&name).await?,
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
            Action::DeletePlans(plans) => quiet_remover.delete(&plans).await?,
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
                self.print_change(&Kind::CRD.name, &crd.name, Change::Configured)?;
            }
            Action::ClearReplaces(csv) => workarounds::clear_replaces(cluster, csv).await?,
            Action::ClearInstalledAlongside { crd, csvs } => {
                workarounds::clear_installed_alongside(cluster, crd, &csvs).await?;
            }
            Action::ResetCsvToPending(csv) => workarounds::reset_to_pending(cluster, csv).await?,
            Action::WriteInventory { inventory, secrets, .. } => {
                self.create_or_update(&inventory.to_configmap()?).await?;
                for secret in secrets {
                    self.create_or_update(secret).await?;
                }
            }
            Action::PrintUnchanged(csv) => {
                self.print_change(&Kind::CSV.name, csv, Change::Unchanged)?;
            }
            Action::RecordSignature(release) => self.record_signature(release).await?,
            Action::StartPlan(task) => self.start_plan(task).await?,
        }
        Ok(())
    }

    fn print_change(&self, kind: &str, name: &str, change: Change) -> Result<()> {
        (self.print)(&format!("{}/{name} {change}", kind.to_lowercase()))
    }

    async fn create<K>(&self, api: &Api<K>, object: &K) -> Result<K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let (change, stored) = self.cluster.create_if_absent(api, object).await?;
        self.print_change(&K::kind(&()), object.name(), change)?;
        Ok(stored)
    }

    async fn create_or_update<K>(&self, object: &K) -> Result<()>
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        let change = self.cluster.create_or_update(object).await?;
        self.print_change(&K::kind(&()), object.name(), change)
    }

    /// The wait only saves time, so the install goes on however it ends.
    async fn wait_for_group(&self) {
        let reconciled = watch(self.cluster.api::<OperatorGroup>(), watcher::Config::default())
            .try_any(|groups| ready(groups.iter().all(OperatorGroup::is_reconciled)));
        let _ = tokio::time::timeout(GROUP_TIMEOUT, reconciled).await;
    }

    async fn wait_for_plan(&self, name: &str) -> Result<()> {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        watch(self.cluster.api::<InstallPlan>(), config)
            .try_any(|plans| ready(!plans.iter().any(InstallPlan::is_installing)))
            .await?;
        Ok(())
    }

    /// Replaces a bundle that was stored unverified by the verified one, which has the same objects.
    async fn record_signature(&self, release: &Release) -> Result<()> {
        let name = release.name();
        let Some(stored) = StoredBundle::read(self.cluster, &self.cluster.namespace, &name).await?
        else {
            return Ok(());
        };
        if stored.first.verification() == release.verified {
            return Ok(());
        }
        // The plan's steps name the part that holds each object.
        if !is_divided_like(&stored, &release.packed) {
            return Err(ErrorKind::Refused
                .because(format!(
                    "cannot record the signature: configmap/{name} is divided otherwise"
                ))
                .help("give the --encoding and --max-size that the operator was installed with"));
        }
        let owner = stored.first.owner_references().iter().find(|plan| plan.name == name).cloned();
        self.write_bundle(release, &Target { name, owner, must_exist: true, ..Target::default() })
            .await
    }

    async fn write_bundle(&self, release: &Release, target: &Target) -> Result<()> {
        for stored in store::write::write(self.cluster, &release.packed, target, None).await? {
            (self.print)(&stored.to_string())?;
        }
        Ok(())
    }

    /// The plan is created first, so that it can own the ConfigMaps. OLM ignores it until it has steps.
    async fn start_plan(&self, task: &Task<'_>) -> Result<()> {
        let name = task.release.name();
        let plan = self.create(&self.cluster.api(), &task.release.plan()).await?;
        let owner = Owner { name: name.clone(), uid: plan.uid().unwrap_or_default() };
        let target =
            Target { name: name.clone(), owner: Some(owner.reference()), ..Target::default() };
        self.write_bundle(task.release, &target).await?;
        self.cluster.retry_on_conflict(async || self.add_steps(&name, task).await).await
    }

    async fn add_steps(&self, plan_name: &str, task: &Task<'_>) -> Result<()> {
        let api: Api<Lossless<InstallPlan>> = self.cluster.api();
        let Some(mut plan) = api.get_opt(plan_name).await? else {
            return Err(ErrorKind::Refused
                .because(format!("installplan/{plan_name} was deleted before it could start"))
                .help("OLM keeps five plans in a namespace: delete finished ones, and try again"));
        };
        if plan.status.steps.is_empty() {
            let status = task.plan_status()?;
            plan.status.phase = status.phase;
            plan.status.steps = status.steps;
            api.replace_status(plan_name, &PostParams::default(), &plan).await?;
        }
        Ok(())
    }
}

/// Whether writing `packed` in the place of `stored` would leave each object in the part where it is.
fn is_divided_like(stored: &StoredBundle, packed: &Packed) -> bool {
    let wanted = packed.configmaps("", None, None);
    if wanted.len() != stored.later.len() + 1 {
        return false;
    }
    let parts = [&stored.first].into_iter().chain(&stored.later);
    stored.later.is_empty() || parts.zip(&wanted).all(|(old, new)| old.has_same_values(new))
}
