//! Carries out an install, and sees it through once OLM has its plans.

use std::convert::Infallible;
use std::future::ready;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::actions::{self, Action, Pruning, Schedule};
use super::options::Options;
use super::preflight::Preflight;
use super::pull_secrets;
use super::release::Release;
use super::snapshot::{Existing, Snapshot};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, PullSecret};
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Kind, Manifest, Object};
use crate::olm::{Csv, InstallPlan, OperatorGroup};
use crate::operator::problem::{Problem, refusal};
use crate::operator::removal::{Removal, Tell};
use crate::operator::verify::{Report, verify};
use crate::store::{self, Owner, Target};
use crate::text::printable;

/// OLM takes well under a second. Past this, the wait for the operator says what is wrong.
const TIME_TO_RECONCILE: Duration = Duration::from_secs(5);
/// About as long as OLM's own retries last.
const BETWEEN_REMINDERS: Duration = Duration::from_secs(5);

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
            releases.push(spawn_blocking(move || Release::new(bundle, namespace, pack)).await??);
        }
        let mut snapshot = Snapshot::read(cluster, &releases, &options).await?;
        snapshot.pull_secrets = secrets;
        Ok(Self { cluster, options, releases, snapshot })
    }

    /// The objects that [`Self::run`] would create.
    pub async fn dry_run(&self) -> Result<Vec<Value>> {
        let preflight = self.preflight()?;
        let existing = Existing::read(self.cluster, &self.releases).await?;
        let Schedule { actions, .. } = Schedule::new(&existing, &preflight, false)?;
        for action in &actions {
            if let Action::Explain(line) = action {
                tracing::info!("{}", printable(line));
            }
        }
        actions::created_objects(&actions, &self.cluster.namespace)
    }

    /// Gives a report on each operator, or none if it is not to wait.
    pub async fn run(&self, tell: Tell<'_>) -> Result<Vec<Report>> {
        let preflight = self.preflight()?;
        let existing = Existing::read(self.cluster, &self.releases).await?;
        let schedule = Schedule::new(&existing, &preflight, self.options.wait)?;
        for action in schedule.actions {
            self.carry_out(action, tell).await?;
        }
        if !self.options.wait {
            return Ok(Vec::new());
        }
        let packages: Vec<_> = preflight.tasks.iter().map(|task| &*task.release.package).collect();
        let reports = tokio::select! {
            reports = verify(self.cluster, &packages) => reports?,
            never = self.keep_reminding() => match never {},
        };
        for (Pruning { stale, kept }, report) in schedule.prunings.iter().zip(&reports) {
            if report.running && !stale.objects.is_empty() {
                Removal { cluster: self.cluster, dry_run: false, tell }.prune(stale).await?;
                self.cluster.apply(&kept.manifest()?).await?;
            }
        }
        Ok(reports)
    }

    /// Fails with every problem at once.
    fn preflight(&self) -> Result<Preflight<'_>> {
        let it = Preflight::run(&self.snapshot, &self.releases, &self.options)?;
        it.warnings.iter().for_each(|warning| Error::from(warning.clone()).warn());
        if it.problems.is_empty() { Ok(it) } else { Err(refusal(&it.problems)) }
    }

    async fn carry_out(&self, action: Action<'_>, tell: Tell<'_>) -> Result<()> {
        let cluster = self.cluster;
        let quietly = |line: &str| {
            tracing::debug!("{line}");
            Ok(())
        };
        let removal = Removal { cluster, dry_run: false, tell: &quietly };
        match action {
            Action::Explain(line) => tracing::info!("{}", printable(&line)),
            Action::Create(manifest) => drop(self.create(manifest, tell).await?),
            Action::WaitForGroup => {
                let is_settled = |it: &OperatorGroup| Problem::unreconciled(it).is_none();
                let groups = cluster.api().watch();
                let settled = groups.try_any(|all| ready(all.iter().all(is_settled)));
                let _ = tokio::time::timeout(TIME_TO_RECONCILE, settled).await;
            }
            Action::WaitForPlan(name) => {
                let is_done = |it: &InstallPlan| it.status.phase != "Installing";
                let plan = cluster.api().with_fields(&format!("metadata.name={name}")).watch();
                plan.try_any(|all| ready(all.iter().all(is_done))).await?;
            }
            Action::DeletePlans(plans) => removal.delete(&plans).await?,
            Action::Remove(inventory, csvs) => {
                removal.remove(&inventory, &csvs).await?;
                csvs.iter().try_for_each(|csv| tell(&format!("{csv} deleted")))?;
            }
            Action::Apply(it) | Action::Refresh(it) => {
                tell(&format!("{it} {}", cluster.apply(&it).await?))?
            }
            Action::Keep(csv) => tell(&format!("{} unchanged", Kind::CSV.with_name(csv)))?,
            Action::StartPlan(release, old) => self.start_plan(release, &old, tell).await?,
        }
        Ok(())
    }

    async fn create(&self, manifest: &Manifest, tell: Tell<'_>) -> Result<Object> {
        let (change, object) = self.cluster.create(manifest, &|_| Ok(())).await?;
        tell(&format!("{manifest} {change}")).map(|()| object)
    }

    /// The plan comes first, to own the ConfigMaps, and OLM ignores it until it has steps.
    async fn start_plan(&self, release: &Release, replaces: &str, tell: Tell<'_>) -> Result<()> {
        let (name, plan) = (&release.name, self.create(&release.plan(), tell).await?);
        let owner = Some(Owner { name: name.clone(), uid: plan.metadata.uid }.reference());
        let target = Target { name: name.clone(), owner, ..Target::default() };
        for stored in store::write(self.cluster, &release.packed, &target, None).await? {
            tell(&stored.to_string())?;
        }
        let set_steps = |plan: Option<&InstallPlan>| match plan {
            Some(plan) => Ok(plan.status.steps.is_empty().then(|| release.plan_status(replaces))),
            None => Err(ErrorKind::Refused
                .because(format!("installplan/{name} was deleted before it could start"))
                .help("OLM keeps five plans in a namespace: delete finished ones, and try again")),
        };
        self.cluster.api().update_status(name, &set_steps).await
    }

    /// OLM checks a CSV's requirements eight times in a few seconds, and then not for minutes. A CRD
    /// that is established later does not wake it, but a CSV that is marked as unchecked does.
    async fn keep_reminding(&self) -> Infallible {
        let mark_unchecked = |csv: Option<&Csv>| {
            let status = csv.map(|csv| (&*csv.status.phase, &*csv.status.reason));
            let is_waiting = status == Some(("Pending", "RequirementsNotMet"));
            Ok(is_waiting.then(|| json!({"reason": "RequirementsUnknown"})))
        };
        loop {
            tokio::time::sleep(BETWEEN_REMINDERS).await;
            for Release { csv, .. } in &self.releases {
                let marked = self.cluster.api().update_status(csv.name(), &mark_unchecked).await;
                let _ = marked.inspect_err(|error| tracing::debug!("{}", error.message));
            }
        }
    }
}
