//! Runs the checks of an install, carries out its writes, and waits for the operators.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::actions::{Action, Schedule};
use super::dry_run::DryRun;
use super::executor::Executor;
use super::named_plan::{self, PlanWriter};
use super::options::InstallOptions;
use super::plan_limit::{self, NamespacePlans};
use super::preflight::Preflight;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use super::{object_checks, preview, workarounds};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Change, ObjectExt};
use crate::olm::InstallPlan;
use crate::source::Source;
use crate::text::printable;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::migration;
use crate::toolbox::operator::problem::Problems;
use crate::toolbox::operator::remover::{Print, Remover};
use crate::toolbox::operator::verify::{OperatorQuery, Report, verify};
use crate::toolbox::settings::{Settings, SettingsChange};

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
        bundles: Vec<(Source, Bundle, SettingsChange)>,
        options: InstallOptions,
    ) -> Result<Self> {
        let secrets = options.pull_secrets.iter().map(|name| PullSecret::read(cluster, name));
        let secrets = try_join_all(secrets).await?;

        check_one_source_for_each_package(&bundles)?;

        let mut releases = Vec::new();
        for (source, bundle, change) in bundles {
            let mut in_place = None;
            if options.named_plan.is_some() {
                in_place = named_plan::read_in_place(cluster, &source, &bundle).await?;
            }
            if in_place.is_none() && bundle.origin.recorded.is_some() {
                let help = "to keep it, unpack the image for a plan in this namespace, and pass --install-plan";
                tracing::warn!(
                    help,
                    "{source} is copied, and the copy has no record of the signature"
                );
            }
            let (secrets, options) = (secrets.clone(), options.clone());
            let namespace = cluster.namespace.clone();
            let settings = change.over(Settings::default());
            let make =
                move || Release::new(bundle, in_place, &settings, &secrets, namespace, &options);
            releases.push(spawn_blocking(make).await??);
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

    /// Logs what [`Self::run`] would remove and watch, and returns the objects that it would create
    /// or give steps.
    pub async fn dry_run(&self) -> Result<Vec<(Change, Value)>> {
        let (preflight, named_plan) = self.check().await?;
        let schedule = Schedule::new(&preflight, &self.options);
        let remover = Remover::new(self.cluster, true, &|_| Ok(()));
        let mut plans = NamespacePlans::read(self.cluster).await?;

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
                Action::RemovePlans(removed) => plans.assume_removed(removed),
                Action::StartPlan(task) => {
                    for finished in plans.make_room() {
                        log_removals(&[LiveObject::of(&finished)], plan_limit::WHY_REMOVED);
                    }
                    plans.assume_completed(task.release.plan(&self.options.extra_metadata));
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

        let mut objects = Vec::new();
        for object in schedule.created_objects()? {
            objects.push((Change::Created, object));
        }
        if let Some(plan) = named_plan {
            objects.push((Change::Configured, serde_json::to_value(plan)?));
        }
        Ok(objects)
    }

    /// Returns a report on each operator, or no reports if the user does not want to wait.
    pub async fn run(&self, print: Print<'_>) -> Result<Vec<Report>> {
        let cluster = self.cluster;
        let extra_metadata = &self.options.extra_metadata;
        let (preflight, _) = self.check().await?;
        let schedule = Schedule::new(&preflight, &self.options);
        let executor = Executor { cluster, tasks: &preflight.tasks, extra_metadata, print };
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
                continue;
            }
            // A plan may be deleted at any time, and is until now the only proof of whose these
            // are.
            let mut installed =
                task.installed.with_inventory(after_upgrade.final_inventory.clone());
            installed.set_unmarked_objects(&task.release.unmarked);
            migration::mark_objects(&Remover::quiet(cluster), &installed).await?;

            if !after_upgrade.stale.inventory.objects.is_empty() {
                Remover::new(cluster, false, print).prune(&after_upgrade.stale).await?;
                cluster
                    .create_or_update(&after_upgrade.final_inventory.to_configmap(extra_metadata)?)
                    .await?;
            }
        }
        Ok(reports)
    }

    /// Makes every check, and fails with all problems at once. Also gives the user's plan with its
    /// new steps, if it gets any.
    async fn check(&self) -> Result<(Preflight<'_>, Option<InstallPlan>)> {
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

        let mut named_plan = None;
        if let Some(plan) = &options.named_plan
            && preflight.has_changes()
        {
            let writer = PlanWriter { cluster, plan, tasks: &preflight.tasks, dry_run: true };
            writer.prepare().await?;
            named_plan = Some(writer.write_steps().await?);
        }

        for task in &preflight.tasks {
            preview::show(cluster, snapshot, task).await;
        }
        Ok((preflight, named_plan))
    }
}

fn check_one_source_for_each_package(bundles: &[(Source, Bundle, SettingsChange)]) -> Result<()> {
    let mut sources_by_package = BTreeMap::new();
    for (source, bundle, _) in bundles {
        let package = bundle.package();
        if let Some(earlier) = sources_by_package.insert(package, source) {
            let message = format!("two sources hold the package {package}: {earlier} and {source}");
            return Err(ErrorKind::Usage
                .because(printable(&message))
                .help("name the sources, with one version of each package"));
        }
    }
    Ok(())
}

fn log(line: &str) {
    tracing::info!("{}", printable(line));
}

fn log_removals(objects: &[LiveObject], when: &str) {
    for object in objects {
        log(&format!("{object} would be removed {when}"));
    }
}
