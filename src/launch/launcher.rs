//! Takes one bundle from whatever the cluster holds to a filled ConfigMap, or to a cause.

use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::decide::{Content, JobState, Step, next_step};
use super::follow::{Follower, look_at};
use super::stored::{Stored, Tags};
use super::template::{Form, SPEC_HASH, TAG_DIGEST, Template, merge};
use super::verdict::{Job, Sighting, Verdict};
use crate::cluster::{Change, Cluster, InstallPlan, Kind};
use crate::error::{Error, ErrorKind, Result};
use crate::source::Source;

/// How often to begin again when somebody deletes the Job under us.
const MAX_ROUNDS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Patience {
    /// Return once the Job exists.
    NoWait,
    /// Wait for the end, but only this long for a pod that is held up.
    WhilePending(Duration),
}

/// Lines for standard output, such as `configmap/NAME created`.
type Outcome = Vec<String>;

pub struct Launcher<'a> {
    cluster: &'a Cluster,
    template: &'a Template,
    tags: Tags<'a>,
    patience: Patience,
    refresh: bool,
    /// Image volumes while they seem to work, and from then on the template's own form.
    form: Cell<Form>,
    /// While Jobs go on ending, a pod that waits for room may just be waiting for its turn.
    last_ending: Cell<Instant>,
}

impl<'a> Launcher<'a> {
    /// Writes what all the Jobs share. `refresh` runs a Job even for content that looks current.
    pub async fn prepare(
        cluster: &'a Cluster,
        template: &'a Template,
        form: Form,
        tags: Tags<'a>,
        patience: Patience,
        refresh: bool,
    ) -> Result<Self> {
        for secret in &template.supplies.secrets {
            ensure(cluster, Kind::SECRET, secret.object(&template.owner, cluster).await?).await?;
        }
        warn_of_missing_secrets(cluster, &template.supplies.pull_secrets).await;
        if let Some(configmap) = &template.supplies.configmap {
            ensure(cluster, Kind::CONFIG_MAP, configmap.clone()).await?;
        }
        let (form, last_ending) = (Cell::new(form), Cell::new(Instant::now()));
        Ok(Self { cluster, template, tags, patience, refresh, form, last_ending })
    }

    pub async fn launch(&self, image: &Source) -> Result<Outcome> {
        if self.cluster.deadline.remaining().is_zero() {
            return Err(self.cluster.deadline.exceeded("its turn did not come"));
        }
        for _ in 0..MAX_ROUNDS {
            if let Some(outcome) = self.round(image).await? {
                return Ok(outcome);
            }
            confirm_plan(self.cluster, &self.template.owner.plan).await?;
        }
        let name = self.template.name(image);
        Err(ErrorKind::Temporary
            .because(format!("job.batch/{name} is deleted or replaced again and again"))
            .help("check that no other launch runs for this plan with other flags"))
    }

    /// Looks, acts and waits. `None` asks for another look, since the Job has gone.
    async fn round(&self, image: &Source) -> Result<Option<Outcome>> {
        let name = self.template.name(image);
        let earlier = match self.cluster.objects::<Job>(Kind::JOB).get(&name).await? {
            Some(job) => Some(look_at(self.cluster, job).await?),
            None => None,
        };
        let stored = Stored::look_up(self.cluster, self.template, &name).await?;
        let state = earlier.as_ref().map_or(JobState::Absent, |it| self.state_of(image, it));
        let content = match state {
            JobState::Absent | JobState::Complete if stored.is_usable => {
                let noted =
                    earlier.as_ref().and_then(|it| it.job.metadata.annotations.get(TAG_DIGEST));
                self.content(image, noted.or(stored.digest.as_ref())).await
            }
            _ => Content::Lacking,
        };
        let step = match next_step(state, content) {
            Step::Keep if self.refresh => Step::Start(None),
            step => step,
        };
        if step == Step::Keep {
            if content == Content::Unverified {
                let help = "pass --refresh to have a Job find out";
                tracing::warn!(help, "{image}: cannot tell from here whether the tag has moved");
            }
            return Ok(Some(vec![format!("configmap/{name} unchanged")]));
        }
        for (kind, object) in self.template.access(image, stored.is_split) {
            ensure(self.cluster, kind, object).await?;
        }
        let (change, sighting) = match (step, earlier) {
            (Step::Join, Some(earlier)) => (Change::Unchanged, earlier),
            (step, earlier) => {
                if let Step::Start(Some(reason)) = step {
                    tracing::info!("{image}: starting again, since {reason}");
                }
                self.start(image, earlier.map(|earlier| earlier.job)).await?
            }
        };
        match self.patience {
            Patience::NoWait => Ok(Some(vec![format!("job.batch/{name} {change}")])),
            Patience::WhilePending(patience) => self.wait(image, sighting, patience).await,
        }
    }

    fn state_of(&self, image: &Source, earlier: &Sighting) -> JobState {
        let metadata = &earlier.job.metadata;
        if metadata.annotations.get(SPEC_HASH) != Some(&self.template.spec_hash(image)) {
            return JobState::Different;
        }
        match earlier.verdict() {
            Verdict::Working(_) | Verdict::Held(_) => JobState::Running,
            Verdict::Unpacked(_) => JobState::Complete,
            Verdict::Failed(_) => JobState::Failed,
            Verdict::NoImageVolumes(_) => {
                self.form.set(self.template.options.form);
                JobState::Failed
            }
        }
    }

    async fn content(&self, image: &Source, stored_digest: Option<&String>) -> Content {
        if image.digest().is_some() {
            return Content::Current;
        }
        let Some(stored) = stored_digest else { return Content::Unverified };
        match self.tags.digest_of(image).await {
            Some(now) if now == stored.as_str() => Content::Current,
            Some(_) => Content::TagMoved,
            None => Content::Unverified,
        }
    }

    /// Replaces `earlier`, since a Job's pod cannot be changed and a Job cannot be run again.
    async fn start(&self, image: &Source, earlier: Option<Job>) -> Result<(Change, Sighting)> {
        let form = self.form.get();
        let digest = match form {
            Form::Registry => None,
            _ => self.tags.digest_of(image).await,
        };
        let (name, wanted) = (self.template.name(image), self.template.job(image, form, digest));
        let jobs = self.cluster.objects::<Value>(Kind::JOB);
        let old_uid = earlier.map(|job| job.metadata.uid);
        if let Some(uid) = &old_uid {
            jobs.delete_exactly(&name, uid).await?;
        }
        // A Job with another UID is the work of a launch beside this one, and as good as ours.
        let create = |current: Option<&Value>| match current {
            None => Ok(Some(wanted.clone())),
            Some(job)
                if job.pointer("/metadata/uid").and_then(Value::as_str) == old_uid.as_deref() =>
            {
                Err(ErrorKind::Temporary
                    .because(format!("job.batch/{name} is still being deleted")))
            }
            Some(_) => Ok(None),
        };
        let (change, job) = jobs.reconcile(&name, create).await?;
        let job = serde_json::from_value(job.unwrap_or_default())?;
        Ok((change, Sighting { job, ..Sighting::default() }))
    }

    async fn wait(
        &self,
        image: &Source,
        first: Sighting,
        patience: Duration,
    ) -> Result<Option<Outcome>> {
        let (name, deadline) = (self.template.name(image), self.cluster.deadline);
        let mut follower = Follower::new(self.cluster, first);
        let (mut shown, mut held_since, mut last_hold) = (String::new(), None, None);
        loop {
            let sighting = &follower.sighting;
            if sighting.job.has_ended() {
                self.last_ending.set(Instant::now());
            }
            let (state, hold) = match sighting.verdict() {
                Verdict::Working(state) => (state, None),
                Verdict::Held(error) => (error.message.clone(), Some(error)),
                Verdict::Unpacked(said) => return Ok(Some(retell(image, &name, &said))),
                Verdict::NoImageVolumes(error)
                    if self.template.options.form != Form::ImageVolume =>
                {
                    tracing::info!("{image}: no image volume can be had: {}", error.message);
                    return Ok(None);
                }
                Verdict::NoImageVolumes(error) => {
                    return Err(error.help("this cluster needs --pull-by init-container"));
                }
                // The Job's deadline takes the pod away, and with it what held the pod up.
                Verdict::Failed(error) if sighting.job.met_its_deadline() => {
                    return Err(last_hold.map_or(error, |hold: Error| {
                        hold.context("held up until the Job's deadline")
                    }));
                }
                Verdict::Failed(error) => return Err(error),
            };
            if state != shown {
                tracing::info!("{image}: {state}");
                shown = state;
            }
            if sighting.live_pod().is_some_and(|pod| pod.status.phase == "Running") {
                last_hold = None;
            }
            last_hold = hold.clone().or(last_hold);
            held_since = hold.as_ref().map(|_| held_since.unwrap_or_else(Instant::now));
            let limit = held_since
                .and_then(|since: Instant| since.max(self.last_ending.get()).checked_add(patience))
                .map_or(deadline.at, |limit| limit.min(deadline.at));
            if limit <= Instant::now() {
                return Err(hold.unwrap_or_else(|| self.out_of_time(&name, &shown, sighting)));
            }
            if let Ok(exists) = timeout_at(limit, follower.advance()).await
                && !exists?
            {
                return Ok(None);
            }
        }
    }

    fn out_of_time(&self, name: &str, state: &str, sighting: &Sighting) -> Error {
        let what = match sighting.last_failure() {
            Some(failure) => format!("job.batch/{name}, whose last pod said: {}", failure.message),
            None => format!("job.batch/{name}, last seen as: {state}"),
        };
        let error = self.cluster.deadline.exceeded(&what);
        error.help("the Job goes on: launch again to wait for it, or raise --timeout")
    }
}

/// Fails if the plan is gone, or is another of the same name. Whatever we handed to such an owner,
/// running Jobs too, the garbage collector would delete.
pub async fn confirm_plan(
    cluster: &Cluster,
    InstallPlan { name, uid }: &InstallPlan,
) -> Result<()> {
    // Whoever is given the UID need not be allowed to read the plan.
    let is_readable = cluster.objects::<Value>(Kind::INSTALL_PLAN).get(name).await.is_ok();
    if is_readable && InstallPlan::look_up(cluster, name).await?.0.uid != *uid {
        return Err(ErrorKind::Refused
            .because(format!("installplan/{name} does not have the UID {uid}"))
            .help("check --install-plan-uid; if the plan was made anew, launch again"));
    }
    Ok(())
}

/// Like the kubelet, a Job goes on without a missing pull Secret, and says so only in its log.
async fn warn_of_missing_secrets(cluster: &Cluster, names: &[String]) {
    for name in names {
        if let Ok(None) = cluster.objects::<Value>(Kind::SECRET).get(name).await {
            let help = "check --pull-secret; one in another namespace is written NAMESPACE/NAME";
            tracing::warn!(help, "secret/{name} does not exist in {}", cluster.namespace);
        }
    }
}

/// Parts the results in a pod's termination log from its remarks, which are shown.
fn retell(image: &Source, name: &str, log: &str) -> Outcome {
    let result = format!("configmap/{name}");
    let (mut results, remarks): (Vec<_>, Vec<_>) =
        log.lines().map(str::to_owned).partition(|line| line.starts_with(&result));
    remarks.iter().for_each(|remark| tracing::info!("{image}: {remark}"));
    if results.is_empty() {
        results.push(format!("{result} unpacked"));
    }
    results
}

/// Creates `wanted`, or lays it over what is there, so that what others have added stays.
async fn ensure(cluster: &Cluster, kind: Kind, wanted: Value) -> Result<()> {
    let name = wanted.pointer("/metadata/name").and_then(Value::as_str).unwrap_or_default();
    let decide = |current: Option<&Value>| {
        let mut object = current.cloned().unwrap_or_default();
        merge(&mut object, wanted.clone());
        Ok((Some(&object) != current).then_some(object))
    };
    cluster.objects(kind).reconcile(name, decide).await.map(drop)
}
