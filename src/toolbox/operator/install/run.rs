//! Carries out an install, and sees it through once OLM has its plans.

use std::future::ready;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::actions::{self, Action, Pruning, Schedule};
use super::options::Options;
use super::preflight::Preflight;
use super::rehearsal::Rehearsal;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use super::{first_release, object_checks, preview, pull_secrets, workarounds};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, PullSecret};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Change, Kind, Manifest, Object, ObjectExt};
use crate::olm::InstallPlan;
use crate::pack::ConfigMapExt;
use crate::store::{self, Owner, StoredBundle, Target};
use crate::text::printable;
use crate::toolbox::olm::OperatorGroup;
use crate::toolbox::operator::conversion;
use crate::toolbox::operator::live::Live;
use crate::toolbox::operator::problem::{Problem, refusal};
use crate::toolbox::operator::removal::{Removal, Tell};
use crate::toolbox::operator::verify::{Report, Sought, verify};

/// OLM takes well under a second. Past this, the wait for the operator says what is wrong.
const TIME_TO_RECONCILE: Duration = Duration::from_secs(5);

/// Bundles, and the cluster as it was before any write.
pub struct Installation<'a> {
    cluster: &'a Cluster,
    options: Options,
    releases: Vec<Release>,
    snapshot: Snapshot,
}

impl<'a> Installation<'a> {
    pub async fn prepare(cluster: &'a Cluster, all: Vec<Bundle>, options: Options) -> Result<Self> {
        let secrets = options.pull_secrets.iter().map(|it| PullSecret::read(cluster, it));
        let secrets = try_join_all(secrets).await?;
        let mut releases: Vec<Release> = Vec::new();
        for mut bundle in all {
            if releases.iter().any(|earlier| earlier.package == bundle.package()) {
                let what = format!("two sources hold the package {}", printable(bundle.package()));
                return Err(ErrorKind::Usage.because(what).help("install one version at a time"));
            }
            let (namespace, pack) = (cluster.namespace.clone(), options.pack);
            pull_secrets::add_to(&mut bundle, &secrets, &namespace)?;
            let has_secrets = !secrets.is_empty();
            releases.push(
                spawn_blocking(move || Release::new(bundle, namespace, pack, has_secrets))
                    .await??,
            );
        }
        let mut snapshot = Snapshot::read(cluster, &releases, &options).await?;
        snapshot.pull_secrets = secrets;
        for release in &mut releases {
            if let Some(fingerprint) =
                first_release::fingerprint_of(cluster, &snapshot, release).await?
            {
                release.fingerprint = fingerprint;
            }
        }
        Ok(Self { cluster, options, releases, snapshot })
    }

    /// Says what [`Self::run`] would remove and watch, and gives the objects that it would create.
    pub async fn dry_run(&self) -> Result<Vec<Value>> {
        let (cluster, preflight) = (self.cluster, self.preflight().await?);
        let Schedule { actions, prunings } = Schedule::new(&preflight, false)?;
        let removal = Removal::new(cluster, true, &|_| Ok(()));
        let say = |line: String| tracing::info!("{}", printable(&line));
        let say_removed = |when: &str, objects: &[Live]| {
            objects.iter().for_each(|live| say(format!("{live} would be removed {when}")));
        };
        for action in &actions {
            match action {
                Action::Explain(line) => say(line.clone()),
                Action::UpdateCrd(crd, _) => say(format!("{crd} would be updated before the plan")),
                Action::Withdraw(_, csvs, _) => say_removed("first", csvs),
                Action::Remove(own, csvs) if !csvs.is_empty() => {
                    let all = removal.divide_all(own).await?;
                    let is_here = |it: &Live| {
                        !it.kind.namespaced || it.object.namespace_name() == cluster.namespace
                    };
                    let here = all.to_delete.into_iter().filter(is_here);
                    say_removed("first", &Vec::from_iter(csvs.iter().cloned().chain(here)));
                }
                _ => {}
            }
        }
        for (Task { release, transition, .. }, Pruning { stale, .. }) in
            preflight.tasks.iter().zip(&prunings)
        {
            let (name, when) = (release.csv.name(), format!("once {} runs", release.csv.name()));
            if let Transition::Replace { csv, .. } = transition {
                say_removed(&when, &Live::all(&[*csv]));
            }
            say_removed(&when, &removal.divide_listed(stale).await?.to_delete);
            preflight
                .watched
                .iter()
                .for_each(|targets| say(format!("{name} would watch {targets}")));
        }
        actions::created_objects(&actions)
    }

    /// Gives a report on each operator, or none if it is not to wait.
    pub async fn run(&self, tell: Tell<'_>) -> Result<Vec<Report>> {
        let (cluster, preflight) = (self.cluster, self.preflight().await?);
        let schedule = Schedule::new(&preflight, self.options.wait)?;
        for action in schedule.actions {
            self.carry_out(action, tell).await?;
        }
        if !self.options.wait {
            return Ok(Vec::new());
        }
        let sought = preflight.tasks.iter().map(|Task { release, .. }| {
            Sought::exactly(&release.package, release.csv.name(), &release.fingerprint)
        });
        let reports = tokio::select! {
            reports = verify(cluster, sought.collect()) => reports?,
            never = workarounds::repeat(cluster, &preflight.tasks) => match never {},
        };
        let outcomes = preflight.tasks.iter().zip(&schedule.prunings).zip(&reports);
        for ((task, Pruning { stale, kept }), report) in outcomes {
            if !report.running {
                workarounds::hide_predecessor(cluster, task).await;
            } else if !stale.inventory.objects.is_empty() {
                Removal::new(cluster, false, tell).prune(stale).await?;
                cluster.apply(&kept.manifest()?).await?;
            }
        }
        Ok(reports)
    }

    /// Fails with every problem at once.
    async fn preflight(&self) -> Result<Preflight<'_>> {
        let Self { cluster, options, releases, snapshot } = self;
        let mut it = Preflight::run(snapshot, releases, options)?;
        match Rehearsal::run(cluster, snapshot, &it, releases).await {
            Ok(Rehearsal { objects, quotas, losses }) => {
                it.problems.extend(losses.problems);
                it.warnings.extend(losses.warnings);
                object_checks::run(&mut it, snapshot, &objects, &quotas, options)?
            }
            // A missing permission must not hide a refusal.
            Err(error) if it.problems.is_empty() => return Err(error),
            Err(error) => error.warn(),
        }
        it.warnings.iter().for_each(|warning| Error::from(warning.clone()).warn());
        if !it.problems.is_empty() {
            return Err(refusal(&it.problems));
        }
        for task in &it.tasks {
            preview::show(cluster, snapshot, task).await;
        }
        Ok(it)
    }

    async fn carry_out(&self, action: Action<'_>, tell: Tell<'_>) -> Result<()> {
        let cluster = self.cluster;
        let quietly = |line: &str| {
            tracing::debug!("{line}");
            Ok(())
        };
        let (quiet, removal) =
            (Removal::new(cluster, false, &quietly), Removal::new(cluster, false, tell));
        match action {
            Action::Explain(line) => tracing::info!("{}", printable(&line)),
            Action::Create(manifest) => drop(self.create(manifest, tell).await?),
            Action::WaitForGroup => {
                let is_settled = |it: &OperatorGroup| Problem::unreconciled(it).is_none();
                let groups = cluster.old_api().watch();
                let settled = groups.try_any(|all| ready(all.iter().all(is_settled)));
                let _ = tokio::time::timeout(TIME_TO_RECONCILE, settled).await;
            }
            Action::WaitForPlan(name) => {
                let is_done = |it: &InstallPlan| it.status.phase != "Installing";
                let plan = cluster.old_api().with_fields(&format!("metadata.name={name}")).watch();
                plan.try_any(|all| ready(all.iter().all(is_done))).await?;
            }
            Action::AddMarks(own) => quiet.add_marks(own).await?,
            Action::NoteMeaning(task) => first_release::note_meaning(cluster, task).await?,
            Action::LetGo(stale) => quiet.let_go(&stale).await?,
            Action::DeletePlans(plans) => quiet.delete(&plans).await?,
            Action::Remove(own, csvs) if csvs.is_empty() => quiet.remove(&own, &[]).await?,
            Action::Remove(own, csvs) => removal.remove(&own, &csvs).await?,
            Action::Withdraw(own, csvs, heir) => {
                removal.withdraw(&own, &csvs, &crate::k8s::Metadata::of(&heir.metadata)).await?
            }
            Action::DetachConversion(csv, crds) => conversion::detach(cluster, csv, &crds).await?,
            Action::UpdateCrd(crd, csv) => {
                conversion::update_crd(cluster, crd, csv).await?;
                tell(&format!("{crd} {}", Change::Configured))?;
            }
            Action::ClearReplaces(csv) => workarounds::clear_replaces(cluster, csv).await?,
            Action::ClearAlongside(crd, csvs) => {
                workarounds::clear_alongside(cluster, crd, &csvs).await?
            }
            Action::Revive(csv) => workarounds::revive(cluster, csv).await?,
            Action::Apply(it) | Action::Refresh(it) => {
                tell(&format!("{it} {}", cluster.apply(&it).await?))?
            }
            Action::Keep(csv) => tell(&format!("{} unchanged", Kind::CSV.with_name(csv)))?,
            Action::RecordSignature(release) => self.record_signature(release, tell).await?,
            Action::StartPlan(task) => self.start_plan(task, tell).await?,
        }
        Ok(())
    }

    async fn create(&self, manifest: &Manifest, tell: Tell<'_>) -> Result<Object> {
        let (change, object) = self.cluster.create(manifest, &|_| Ok(())).await?;
        tell(&format!("{manifest} {change}")).map(|()| object)
    }

    /// What was stored unverified is replaced by the verified bundle, which means the same.
    async fn record_signature(&self, release: &Release, tell: Tell<'_>) -> Result<()> {
        let (cluster, name) = (self.cluster, release.name());
        let stored = StoredBundle::read(cluster, &cluster.namespace, &name).await?;
        let Some(stored) = stored.filter(|it| it.first.verification() != release.verified) else {
            return Ok(());
        };
        // The plan's steps name the part that holds each object.
        if !stored.is_divided_like(&release.packed) {
            return Err(ErrorKind::Refused
                .because(format!(
                    "cannot record the signature: configmap/{name} is divided otherwise"
                ))
                .help("give the --encoding and --max-size that the operator was installed with"));
        }
        let owner = stored
            .first
            .metadata
            .owner_references
            .iter()
            .flatten()
            .find(|plan| plan.name == name)
            .cloned();
        let target = Target { name, owner, must_exist: true, ..Target::default() };
        let changes = store::write(cluster, &release.packed, &target, None).await?;
        changes.iter().try_for_each(|stored| tell(&stored.to_string()))
    }

    /// The plan comes first, to own the ConfigMaps, and OLM ignores it until it has steps.
    async fn start_plan(&self, task: &Task<'_>, tell: Tell<'_>) -> Result<()> {
        let release = task.release;
        let (name, plan) = (&release.name(), self.create(&release.plan(), tell).await?);
        let owner = Some(Owner { name: name.clone(), uid: plan.metadata.uid }.reference());
        let target = Target { name: name.clone(), owner, ..Target::default() };
        for stored in store::write(self.cluster, &release.packed, &target, None).await? {
            tell(&stored.to_string())?;
        }
        let set_steps = |plan: Option<&InstallPlan>| match plan {
            Some(plan) => Ok(plan.status.steps.is_empty().then(|| task.plan_status())),
            None => Err(ErrorKind::Refused
                .because(format!("installplan/{name} was deleted before it could start"))
                .help("OLM keeps five plans in a namespace: delete finished ones, and try again")),
        };
        self.cluster.old_api().update_status(name, &set_steps).await
    }
}
