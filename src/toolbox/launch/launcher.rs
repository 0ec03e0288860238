//! Takes one bundle from whatever the cluster holds to a filled ConfigMap, or to a cause.

use std::cell::Cell;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::decide::{Action, Content, JobState, decide, is_usable};
use super::follow::{Follower, look_at};
use super::options::PullMethod;
use super::status::{Snapshot, Verdict};
use super::tags::Tags;
use super::template::{TAG_DIGEST, Template};
use super::wait::Wait;
use crate::cli::termination::Line;
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Change, Job, Object, ObjectExt, Stored};
use crate::pack::ConfigMapExt;
use crate::pack::labels::{SOURCE_DIGEST, SOURCE_PACKAGE, WRITER};
use crate::source::Source;
use crate::store::StoredBundle;

/// How often to begin again when somebody deletes the Job under us.
const MAX_ROUNDS: usize = 4;

/// `None` asks for another look, since the Job has gone.
type Round = Result<Option<Vec<Line>>>;

pub struct Launcher<'a> {
    pub cluster: &'a Cluster,
    pub template: &'a Template,
    pub tags: Tags<'a>,
    /// How long a pod may be held up. `None` returns once the Job exists.
    pub patience: Option<Duration>,
    /// Runs a Job even for content that looks current.
    pub refresh: bool,
    /// Image volumes while they seem to work, and from then on the template's own method.
    pub method: Cell<PullMethod>,
    pub last_ending: Cell<Instant>,
}

impl Launcher<'_> {
    /// Gives lines such as `configmap/NAME created`.
    pub async fn launch(&self, image: &Source) -> Result<Vec<Line>> {
        if self.cluster.deadline.remaining().is_zero() {
            return Err(self.cluster.deadline.exceeded("its turn did not come"));
        }
        let name = self.template.name(image);
        for _ in 0..MAX_ROUNDS {
            if let Some(outcome) = self.round(image, &name).await? {
                return Ok(outcome);
            }
            self.template.plan.owner.confirm(self.cluster).await?;
        }
        Err(ErrorKind::Temporary
            .because(format!("job.batch/{name} is deleted or replaced again and again"))
            .help("check that no other launch runs for this plan with other flags"))
    }

    /// Looks, acts and waits.
    async fn round(&self, image: &Source, name: &str) -> Round {
        let earlier = match self.cluster.old_api().get(name).await? {
            Some(job) => Some(look_at(self.cluster, job).await?),
            None => None,
        };
        let stored = StoredBundle::read(self.cluster, &self.cluster.namespace, name).await?;
        let is_claimed = |it: &StoredBundle| it.first.annotation_opt(WRITER).is_some();
        let was_split = stored.as_ref().is_some_and(|it| !it.later.is_empty() || is_claimed(it));
        let state = JobState::of(earlier.as_ref(), &self.template.spec_hash(image));
        let verdict = earlier.as_ref().map(Snapshot::verdict);
        if state == JobState::Failed && matches!(verdict, Some(Verdict::NoImageVolumes(_))) {
            self.method.set(self.template.options.method);
        }
        let content = match stored
            .filter(|_| matches!(state, JobState::Absent | JobState::Complete))
        {
            Some(stored) => self.content(image, stored, earlier.as_ref().map(|it| &it.job)).await?,
            None => Content::Lacking,
        };
        let action = decide(state, content, self.refresh);
        if action == Action::Keep {
            let stored = Stored { name: name.into(), change: Change::Unchanged };
            return Ok(Some(vec![Line::Stored(stored)]));
        }
        for manifest in self.template.access(image, was_split) {
            self.cluster.apply(&manifest).await?;
        }
        if let Action::Start(Some(reason)) = action {
            tracing::info!("{image}: starting again, since {reason}");
        }
        let (change, snapshot) = match (action, earlier) {
            (Action::Join, Some(earlier)) => (Change::Unchanged, earlier),
            (_, earlier) => self.start(image, earlier.map(|it| it.job.metadata.uid)).await?,
        };
        match self.patience {
            None => Ok(Some(vec![Line::Text(format!("job.batch/{name} {change}"))])),
            Some(patience) => self.wait(image, snapshot, Wait::new(patience)).await,
        }
    }

    async fn content(
        &self,
        image: &Source,
        stored: StoredBundle,
        job: Option<&Job>,
    ) -> Result<Content> {
        let noted = job.and_then(|it| it.metadata.annotations.get(TAG_DIGEST)).cloned();
        let digest = noted.or(stored.first.annotation_opt(SOURCE_DIGEST).map(Into::into));
        let (plan, pack) = (self.template.plan.owner.uid.clone(), self.template.options.pack);
        // Only a Job that was told what the catalog says has held the bundle to it.
        let is_confirmed = image
            .listing
            .as_ref()
            .is_none_or(|it| stored.first.annotation_opt(SOURCE_PACKAGE) == Some(&it.request()));
        let signatures = &self.template.signatures;
        let is_verified = signatures.accept(image, stored.first.verification(), job.is_some());
        let is_usable = is_confirmed
            && is_verified
            && spawn_blocking(move || is_usable(&stored, &plan, pack)).await?;
        Ok(match digest {
            _ if !is_usable => Content::Lacking,
            _ if signatures.is_fixed(image) => Content::Current,
            None => Content::TagUnknown,
            Some(digest) => match self.tags.digest_of(image).await {
                Some(now) if now == digest => Content::Current,
                Some(_) => Content::TagMoved,
                None => Content::TagUnknown,
            },
        })
    }

    /// Replaces the Job with the UID `old`, since a Job can neither be changed nor run again.
    async fn start(&self, image: &Source, old: Option<String>) -> Result<(Change, Snapshot)> {
        let method = self.method.get();
        let knows_it =
            method == PullMethod::Registry || self.template.signatures.pin(image).is_some();
        let digest = if knows_it { None } else { self.tags.digest_of(image).await };
        let wanted = self.template.job(image, method, digest);
        if old.is_some() {
            self.cluster.old_api::<Job>().delete(&wanted.name, old.as_deref()).await?;
        }
        // A Job with another UID is the work of a launch beside this one, and as good as ours.
        let lingers = format!("job.batch/{} is still being deleted", wanted.name);
        let accept = |job: &Object| match old.as_ref() == Some(&job.metadata.uid) {
            true => Err(ErrorKind::Temporary.because(&lingers)),
            false => Ok(()),
        };
        let (change, job) = self.cluster.create(&wanted, &accept).await?;
        Ok((change, Snapshot { job, ..Snapshot::default() }))
    }

    async fn wait(&self, image: &Source, first: Snapshot, mut wait: Wait) -> Round {
        let mut follower = Follower::new(self.cluster, first);
        loop {
            let (snapshot, shown, now) = (&follower.snapshot, wait.state.clone(), Instant::now());
            if snapshot.job.has_ended() {
                self.last_ending.set(now);
            }
            match wait.observe(snapshot, now) {
                Some(Verdict::Unpacked(it)) => {
                    return Ok(Some(results(image, &snapshot.job, it.0)));
                }
                Some(Verdict::NoImageVolumes(error)) => return self.fall_back(image, error),
                Some(Verdict::Failed(error)) => return Err(error),
                _ if wait.state != shown => tracing::info!("{image}: {}", wait.state),
                _ => {}
            }
            let (limit, hold) = wait.limit(self.last_ending.get(), self.cluster.deadline.at);
            if limit <= now {
                let out_of_time = || self.out_of_time(&wait.state, snapshot);
                return Err(hold.cloned().unwrap_or_else(out_of_time));
            }
            if !timeout_at(limit, follower.advance()).await.unwrap_or(Ok(true))? {
                return Ok(None);
            }
        }
    }

    fn fall_back(&self, image: &Source, error: Error) -> Round {
        if self.template.options.method == PullMethod::ImageVolume {
            return Err(error.help("this cluster needs --pull-by init-container"));
        }
        tracing::info!("{image}: no image volume can be had: {}", error.message);
        Ok(None)
    }

    fn out_of_time(&self, state: &str, snapshot: &Snapshot) -> Error {
        let name = snapshot.job.name();
        let what = match snapshot.last_failure() {
            Some(failure) => format!("job.batch/{name}, whose last pod said: {}", failure.message),
            None => format!("job.batch/{name}, last seen as: {state}"),
        };
        let error = self.cluster.deadline.exceeded(&what);
        error.help("the Job goes on: launch again to wait for it, or raise --timeout")
    }
}

/// What a pod says that it stored. The rest of what it says is shown.
fn results(image: &Source, job: &Job, mut lines: Vec<Line>) -> Vec<Line> {
    for remark in lines.extract_if(.., |line| !matches!(line, Line::Stored(..))) {
        tracing::info!("{image}: {remark}");
    }
    if lines.is_empty() {
        lines.push(Line::Text(format!("configmap/{} unpacked", job.name())));
    }
    lines
}
