//! Runs the checks of an install, carries out its writes, and waits for the operators.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::actions::Schedule;
use super::dry_run::DryRun;
use super::executor::Executor;
use super::named_plan::{self, PlanWriter};
use super::options::InstallOptions;
use super::preflight::Preflight;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::{Inputs, Task};
use super::{object_checks, outage, outline, preview, remembered, stale_tokens, workarounds};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, PullSecret};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Change, ObjectExt};
use crate::olm::InstallPlan;
use crate::reason::Reason;
use crate::source::Source;
use crate::text::printable;
use crate::toolbox::operator::migration;
use crate::toolbox::operator::problem::Problems;
use crate::toolbox::operator::remover::Print;
use crate::toolbox::operator::verify::{OperatorQuery, Report, verify};
use crate::toolbox::settings::SettingsChange;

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

        let mut snapshot = Snapshot::read(cluster, secrets).await?;
        let mut releases = Vec::new();
        for (source, bundle, change) in bundles {
            let mut reused = None;
            if options.named_plan.is_some() {
                reused = named_plan::read_reusable(cluster, &source, &bundle).await?;
            }
            if reused.is_none() && bundle.origin.recorded.is_some() {
                let help = "to keep it, unpack the image for a plan in this namespace, and pass --install-plan";
                tracing::warn!(
                    help,
                    "{source} is copied, and the copy has no record of the signature"
                );
            }
            let (secrets, options) = (snapshot.pull_secrets.clone(), options.clone());
            let namespace = cluster.namespace.clone();
            let settings = remembered::in_force(&snapshot, &bundle, &change)?;
            let make =
                move || Release::new(bundle, reused, settings, &secrets, namespace, &options);
            releases.push(spawn_blocking(make).await??);
        }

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
        snapshot.read_for(cluster, &releases, &options).await?;
        Ok(Self { cluster, options, releases, snapshot })
    }

    /// Logs what [`Self::run`] would remove and watch, and returns the objects that it would create
    /// or give steps.
    pub async fn dry_run(&self) -> Result<Vec<(Change, Value)>> {
        let (preflight, named_plan) = self.check().await?;
        let schedule = Schedule::new(&preflight, &self.options);
        outline::log_outline(self.cluster, &preflight, &schedule).await?;

        let mut objects = schedule.written_objects()?;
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
            for task in &preflight.tasks {
                let is_updated = executor.update_csv(task).await?;
                executor.print_steps(task).await?;
                if !is_updated {
                    return Err(plan_did_not_complete(task.release));
                }
            }
            return Ok(Vec::new());
        }

        let reports = wait_for_operators(&executor).await?;
        let tasks = preflight.tasks.iter().zip(&schedule.after_upgrades);
        for ((task, after_upgrade), report) in tasks.zip(&reports) {
            if report.running {
                executor.print_steps(task).await?;
                executor.tidy_up(task, after_upgrade).await?;
                continue;
            }
            workarounds::hide_older_csvs(cluster, task).await;
            // The deadline may have passed, and the report matters more.
            if !cluster.deadline.remaining().is_zero() {
                executor.print_steps(task).await.unwrap_or_else(|error| error.warn());
            }
            if !task.release.settings.is_empty() {
                let help = "if they are the cause, give --config or --relocate again";
                tracing::warn!(help, "the settings stay in force for the next install");
            }
        }
        Ok(reports)
    }

    /// Makes every check, and fails with all problems at once. Also gives the user's plan with its
    /// new steps, if it gets any.
    async fn check(&self) -> Result<(Preflight<'_>, Option<InstallPlan>)> {
        let Self { cluster, options, snapshot, .. } = self;
        let preflight = self.preflight().await?;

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

    /// Only a dry run shows that an operator cannot be changed while it runs. All is then checked
    /// again, for removing it first.
    async fn preflight(&self) -> Result<Preflight<'_>> {
        let Self { cluster, options, releases, snapshot } = self;
        let inputs = Inputs { snapshot, releases, options };
        let mut to_reinstall = Vec::new();
        loop {
            let mut problems = Problems::default();
            let mut preflight = Preflight::run(inputs, &to_reinstall, &mut problems)?;
            match DryRun::run(cluster, snapshot, &preflight, releases).await {
                Ok(dry_run) => {
                    let packages = outage::packages_to_reinstall(&preflight.tasks, &dry_run);
                    if !packages.is_empty() {
                        to_reinstall.extend(packages);
                        continue;
                    }
                    let tasks = &mut preflight.tasks;
                    object_checks::run(tasks, dry_run, snapshot, options, &mut problems)?;
                }
                Err(error) if problems.errors.is_empty() => return Err(error),
                // A missing permission must not hide the problems that are known already.
                Err(error) => error.warn(),
            }
            problems.report()?;
            return Ok(preflight);
        }
    }
}

/// Meanwhile, this updates each CSV that is changed in place, as soon as its plan is complete.
async fn wait_for_operators(executor: &Executor<'_>) -> Result<Vec<Report>> {
    let Executor { cluster, tasks, .. } = *executor;
    let mut queries = Vec::new();
    for Task { release, .. } in tasks {
        let Release { package, csv, fingerprint, .. } = release;
        queries.push(OperatorQuery::exact(package, csv.name(), fingerprint));
    }
    // If a plan fails or is deleted, the report says so.
    let updates = try_join_all(tasks.iter().map(|task| executor.update_csv(task)));
    let mut reports = tokio::select! {
        reports = verify(cluster, queries.clone()) => reports?,
        Err(error) = updates => return Err(error),
        never = workarounds::repeat(cluster, tasks) => match never {},
    };

    let mut has_restarted = false;
    for (task, report) in tasks.iter().zip(&reports) {
        if report.running && !task.csvs.is_empty() {
            has_restarted |= stale_tokens::restart_pods(cluster, &task.release.csv).await?;
        }
    }
    if has_restarted {
        reports = verify(cluster, queries).await?;
    }
    Ok(reports)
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

fn plan_did_not_complete(release: &Release) -> Error {
    let Release { package, namespace, csv, .. } = release;
    let plan = release.plan_name();
    let message =
        format!("installplan/{plan} did not complete, so {} keeps its old spec", csv.name());
    ErrorKind::NotRunning
        .because(printable(&message))
        .reason(Reason::InstallPlanFailed)
        .help(printable(&format!("see why with: bundle-unpacker verify {package} -n {namespace}")))
}
