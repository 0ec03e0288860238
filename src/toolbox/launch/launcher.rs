//! Launches one bundle: reads what the cluster holds, starts a Job if one is needed, and waits.

use std::cell::Cell;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, PostParams, Preconditions};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::decide::{Action, Content, JobState, decide, has_extra_metadata, is_usable};
use super::follow::{JobUpdate, JobWatcher, read_snapshot};
use super::job_ext::JobExt;
use super::options::{LaunchOptions, PullMethod};
use super::remarks::Remarks;
use super::report::{Success, Unpacked};
use super::status::{JobStatus, Snapshot};
use super::tags::TagResolver;
use super::template::{TAG_DIGEST, Template};
use super::wait::Wait;
use crate::cli::termination::{Line, TerminationMessage};
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Change, ObjectExt, Stored};
use crate::pack::ConfigMapExt;
use crate::pack::labels::{SOURCE_DIGEST, SOURCE_PACKAGE, WRITER};
use crate::reason::Reason;
use crate::retry::Backoff;
use crate::source::Source;
use crate::store::StoredBundle;
use crate::toolbox::cluster::text;

/// How often we start a Job that is deleted, or that cannot retry by itself.
const MAX_ATTEMPTS: usize = 4;

enum Outcome {
    Done(Success),
    /// The Job is gone, or must be replaced by one with another pull method.
    StartAgain,
    /// Our container has failed for now, and a sidecar has kept the Job from trying again.
    TryAgain(Error),
}

pub struct Launcher<'a> {
    pub cluster: &'a Cluster,
    pub options: &'a LaunchOptions,
    pub template: &'a Template,
    pub tags: TagResolver<'a>,
    /// The method for new Jobs. Once image volumes have failed, it is the template's own.
    pub method: Cell<PullMethod>,
    /// When any Job of this launch last finished.
    pub last_finished: Cell<Instant>,
}

impl Launcher<'_> {
    /// `remarks` is filled in whether or not the launch succeeds.
    pub async fn launch(&self, image: &Source, remarks: &mut Remarks) -> Result<Success> {
        if self.cluster.deadline.remaining().is_zero() {
            return Err(self.cluster.deadline.exceeded("its turn did not come"));
        }

        let name = self.template.name(image);
        let mut backoff = Backoff::until(self.cluster.deadline);
        for attempt in 1..=MAX_ATTEMPTS {
            match self.attempt(image, &name, remarks).await? {
                Outcome::Done(success) => return Ok(success),
                Outcome::TryAgain(error) if attempt == MAX_ATTEMPTS => return Err(error),
                Outcome::TryAgain(error) => {
                    tracing::info!("{image}: to be tried again: {}", error.message);
                    backoff.pause_after(error).await?;
                }
                Outcome::StartAgain => {}
            }
            // Deleting the plan deletes its Jobs too.
            self.template.plan.owner.confirm(self.cluster).await?;
        }
        Err(ErrorKind::Temporary
            .because(format!("job.batch/{name} is deleted or replaced again and again"))
            .help("check that no other launch runs for this plan with other flags"))
    }

    async fn attempt(&self, image: &Source, name: &str, remarks: &mut Remarks) -> Result<Outcome> {
        let existing = match self.jobs().get_opt(name).await? {
            Some(job) => Some(read_snapshot(self.cluster, job).await?),
            None => None,
        };
        let stored = self.read_stored(name).await?;
        let may_have_parts = stored.as_deref().is_some_and(may_have_parts);

        let state = JobState::of(existing.as_ref(), &self.template.spec_hash(image));
        if state == JobState::Failed
            && let Some(JobStatus::NoImageVolumes(_)) = existing.as_ref().map(Snapshot::status)
        {
            self.method.set(self.template.options.method);
        }
        let content = match (state, stored.clone()) {
            (JobState::Absent | JobState::Complete, Some(stored)) => {
                let job = existing.as_ref().map(|snapshot| &snapshot.job);
                self.compare_content(image, stored, job).await?
            }
            _ => Content::Missing,
        };

        let action = decide(state, content, self.options.refresh);
        if action == Action::KeepConfigMap
            && let Some(stored) = stored
        {
            let snapshot = existing.unwrap_or_default();
            self.delete_if_held(image, &snapshot).await;
            *remarks = remarks_about(&stored, &snapshot.termination_message()).await?;
            let changes = vec![Stored { name: name.into(), change: Change::Unchanged }];
            return Ok(Outcome::Done(Success::Unpacked(Unpacked::new(&stored, changes))));
        }
        // The bundle need not stay in memory during the wait.
        drop(stored);

        let rbac = self.template.rbac(image, may_have_parts);
        self.cluster.create_or_update(&rbac.service_account).await?;
        self.cluster.create_or_update(&rbac.role).await?;
        self.cluster.create_or_update(&rbac.role_binding).await?;

        if let Action::RestartJob(reason) = action {
            tracing::info!("{image}: starting again, since {reason}");
        }
        let (change, snapshot) = match existing {
            Some(running) if action == Action::WaitForJob => (Change::Unchanged, running),
            Some(old) => self.start_job(image, old.job.metadata.uid).await?,
            None => self.start_job(image, None).await?,
        };
        if !self.options.wait {
            return Ok(Outcome::Done(Success::Launched { job: name.into(), change }));
        }
        self.wait_for_job(image, snapshot, remarks).await
    }

    fn jobs(&self) -> Api<Job> {
        self.cluster.api()
    }

    async fn read_stored(&self, name: &str) -> Result<Option<Arc<StoredBundle>>> {
        Ok(StoredBundle::read(self.cluster, &self.cluster.namespace, name).await?.map(Arc::new))
    }

    /// Compares the stored bundle with what `image` names today.
    async fn compare_content(
        &self,
        image: &Source,
        stored: Arc<StoredBundle>,
        job: Option<&Job>,
    ) -> Result<Content> {
        let signatures = &self.template.signatures;
        // Only a Job that was told what the catalog says has checked the bundle against it.
        if let Some(listing) = &image.listing
            && stored.first.annotation_opt(SOURCE_PACKAGE) != Some(&listing.request())
        {
            return Ok(Content::Missing);
        }
        if !signatures.accepts_stored(image, stored.first.verification(), job.is_some())
            || !has_extra_metadata(&stored, &self.template.plan.extra_metadata)
        {
            return Ok(Content::Missing);
        }

        let stored_digest = match job.and_then(|job| job.annotations().get(TAG_DIGEST)) {
            Some(digest) => Some(digest.clone()),
            None => stored.first.annotation_opt(SOURCE_DIGEST).map(str::to_owned),
        };
        let plan_uid = self.template.plan.owner.uid.clone();
        let pack_options = self.template.options.pack;
        if !spawn_blocking(move || is_usable(&stored, &plan_uid, pack_options)).await? {
            return Ok(Content::Missing);
        }

        if signatures.has_fixed_digest(image) {
            return Ok(Content::Current);
        }
        let Some(stored_digest) = stored_digest else { return Ok(Content::TagUnknown) };
        Ok(match self.tags.digest_of(image).await {
            Some(digest) if digest == stored_digest => Content::Current,
            Some(_) => Content::TagMoved,
            None => Content::TagUnknown,
        })
    }

    /// First deletes the Job with `old_uid`, since a Job can be neither changed nor run again.
    async fn start_job(
        &self,
        image: &Source,
        old_uid: Option<String>,
    ) -> Result<(Change, Snapshot)> {
        let method = self.method.get();
        let pod_knows_digest =
            method == PullMethod::Registry || self.template.signatures.verified(image).is_some();
        let tag_digest = if pod_knows_digest { None } else { self.tags.digest_of(image).await };
        let wanted = self.template.job(image, method, tag_digest);
        self.check_config(&wanted).await?;
        if let Some(uid) = &old_uid {
            self.delete_job(wanted.name(), uid).await?;
        }

        let mut backoff = Backoff::until(self.cluster.deadline);
        loop {
            // A Job with a new UID may be that of a concurrent launch, which is as good as ours.
            let (change, job) = self.cluster.create_if_absent(&self.jobs(), &wanted).await?;
            if old_uid.is_none() || job.metadata.uid != old_uid {
                return Ok((change, Snapshot { job, ..Snapshot::default() }));
            }
            let message = format!("job.batch/{} is still being deleted", job.name());
            backoff.pause_after(ErrorKind::Temporary.because(message)).await?;
        }
    }

    /// Only the API server knows all that can be wrong in `--config`. We ask it with a dry run, so
    /// that a mistake does not cost the Job that is to be replaced.
    async fn check_config(&self, job: &Job) -> Result<()> {
        if self.template.options.config.is_empty() {
            return Ok(());
        }
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        match self.jobs().create(&dry_run, job).await.map_err(Error::from) {
            Err(error)
                if error.status_code() == Some(422) && error.reason != Reason::AdmissionDenied =>
            {
                Err(error.help("correct that field in the file that --config names"))
            }
            // The real request meets any other obstacle too, unless that is the old Job.
            _ => Ok(()),
        }
    }

    async fn delete_job(&self, name: &str, uid: &str) -> Result<()> {
        let same_uid = Preconditions { uid: Some(uid.into()), resource_version: None };
        let params = DeleteParams::background().preconditions(same_uid);
        match self.jobs().delete(name, &params).await.map_err(Error::from) {
            // Somebody else has deleted or replaced it first.
            Err(error) if error.is_stale_read() => Ok(()),
            result => result.map(drop),
        }
    }

    /// Such a Job would keep its share of the node and the quota until its deadline, and then fail.
    async fn delete_if_held(&self, image: &Source, snapshot: &Snapshot) {
        if !snapshot.is_held_by_sidecar() {
            return;
        }
        let Snapshot { job, .. } = snapshot;
        tracing::info!("{image}: deleting job.batch/{}, which a sidecar keeps running", job.name());
        if let Err(error) = self.delete_job(job.name(), text(&job.metadata.uid)).await {
            error.warn();
        }
    }

    async fn wait_for_job(
        &self,
        image: &Source,
        snapshot: Snapshot,
        remarks: &mut Remarks,
    ) -> Result<Outcome> {
        let mut watcher = JobWatcher::new(self.cluster, snapshot);
        let mut wait = Wait::new(self.options.pending_timeout);
        loop {
            let snapshot = &watcher.snapshot;
            let now = Instant::now();
            if snapshot.job.is_finished() || snapshot.is_held_by_sidecar() {
                self.last_finished.set(now);
            }

            *remarks = Remarks::of_pod(&snapshot.termination_message());

            let last_progress = wait.progress.clone();
            match wait.observe(snapshot, now) {
                Some(JobStatus::Unpacked) => {
                    self.delete_if_held(image, snapshot).await;
                    return self.result_of_job(image, snapshot, remarks).await.map(Outcome::Done);
                }
                Some(JobStatus::NoImageVolumes(error)) => return self.fall_back(image, error),
                Some(JobStatus::Failed(error)) => {
                    self.delete_if_held(image, snapshot).await;
                    if error.kind == ErrorKind::Temporary && snapshot.is_held_by_sidecar() {
                        return Ok(Outcome::TryAgain(error));
                    }
                    return Err(error);
                }
                _ => {}
            }
            if wait.progress != last_progress {
                tracing::info!("{image}: {}", wait.progress);
            }

            let give_up_at = wait.give_up_at(self.last_finished.get(), self.cluster.deadline.at);
            if give_up_at <= now {
                return Err(match wait.blocked_by() {
                    Some(cause) => cause.clone(),
                    None => self.timed_out(&wait.progress, snapshot),
                });
            }
            if let Ok(update) = timeout_at(give_up_at, watcher.next()).await
                && update? == JobUpdate::Gone
            {
                return Ok(Outcome::StartAgain);
            }
        }
    }

    async fn result_of_job(
        &self,
        image: &Source,
        snapshot: &Snapshot,
        remarks: &mut Remarks,
    ) -> Result<Success> {
        let name = snapshot.job.name();
        let Some(stored) = self.read_stored(name).await? else {
            return Err(ErrorKind::Refused
                .because(format!("job.batch/{name} has succeeded, but configmap/{name} is missing"))
                .help("launch again, and check that --unpacker-image is one of bundle-unpacker"));
        };
        let message = snapshot.termination_message();
        *remarks = remarks_about(&stored, &message).await?;

        let mut changes = Vec::new();
        for line in message.0 {
            match line {
                Line::Stored(change) => changes.push(change),
                Line::Text(_) => tracing::info!("{image}: {line}"),
                _ => {}
            }
        }
        Ok(Success::Unpacked(Unpacked::new(&stored, changes)))
    }

    /// Falls back to the init container, unless the user has asked for image volumes.
    fn fall_back(&self, image: &Source, error: Error) -> Result<Outcome> {
        if self.template.options.method == PullMethod::ImageVolume {
            return Err(error.help("this cluster needs --pull-by init-container"));
        }
        tracing::info!("{image}: no image volume can be had: {}", error.message);
        Ok(Outcome::StartAgain)
    }

    fn timed_out(&self, progress: &str, snapshot: &Snapshot) -> Error {
        let name = snapshot.job.name();
        let what = match snapshot.last_failure() {
            Some(failure) => format!("job.batch/{name}, whose last pod said: {}", failure.message),
            None => format!("job.batch/{name}, last seen as: {progress}"),
        };
        let error = self.cluster.deadline.exceeded(&what);
        error.help("the Job goes on: launch again to wait for it, or raise --timeout")
    }
}

/// A writer that was interrupted may have left parts that the first ConfigMap does not list.
fn may_have_parts(stored: &StoredBundle) -> bool {
    !stored.later.is_empty() || stored.first.annotation_opt(WRITER).is_some()
}

/// What the pod has said, or what a new check finds if the pod is gone.
async fn remarks_about(
    stored: &Arc<StoredBundle>,
    message: &TerminationMessage,
) -> Result<Remarks> {
    if !message.0.is_empty() {
        return Ok(Remarks::of_pod(message));
    }
    let stored = Arc::clone(stored);
    Ok(spawn_blocking(move || Remarks::of_stored(&stored)).await?)
}
