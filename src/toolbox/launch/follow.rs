//! Reads a Job's pods and events into a [`Snapshot`], and keeps it up to date.

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::runtime::watcher;

use super::job_ext::JobExt;
use super::status::Snapshot;
use crate::cluster::{Cluster, list_all};
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::toolbox::cluster::{text, watch};

/// Yields all the selected objects after each change.
type Watch<K> = LocalBoxStream<'static, Result<Vec<K>>>;

pub async fn read_snapshot(cluster: &Cluster, job: Job) -> Result<Snapshot> {
    let pods = list_pods(cluster, &job).await?;
    let mut snapshot = Snapshot { job, pods, events: Vec::new() };
    if !snapshot.job.is_finished() {
        let params = ListParams::default().fields(&event_selector(&snapshot));
        snapshot.events = events_or_none(list_all(&cluster.api(), params).await);
    }
    Ok(snapshot)
}

pub struct JobWatcher<'a> {
    pub snapshot: Snapshot,
    cluster: &'a Cluster,
    jobs: Watch<Job>,
    pods: Watch<Pod>,
    events: Watch<Event>,
}

#[derive(PartialEq, Eq)]
pub enum JobUpdate {
    Changed,
    /// The Job was deleted, or another Job has taken its name.
    Gone,
}

impl<'a> JobWatcher<'a> {
    pub fn new(cluster: &'a Cluster, snapshot: Snapshot) -> Self {
        let job_selector = format!("metadata.name={}", snapshot.job.name());
        let pod_selector = pod_selector(&snapshot.job);
        Self {
            cluster,
            jobs: watch(cluster.api(), watcher::Config::default().fields(&job_selector)),
            pods: watch(cluster.api(), watcher::Config::default().labels(&pod_selector)),
            events: watch_events(cluster, &snapshot),
            snapshot,
        }
    }

    /// Waits until the Job, its pods or their events change, and updates the snapshot.
    pub async fn next(&mut self) -> Result<JobUpdate> {
        let event_subject = self.snapshot.event_subject().to_owned();
        tokio::select! {
            Some(jobs) = self.jobs.next() => {
                let uid = &self.snapshot.job.metadata.uid;
                let Some(job) = jobs?.into_iter().find(|job| job.metadata.uid == *uid) else {
                    return Ok(JobUpdate::Gone);
                };
                if job.is_finished() {
                    // The watch of the pods may not have delivered the last one's message yet.
                    self.snapshot.pods = list_pods(self.cluster, &job).await?;
                }
                self.snapshot.job = job;
            }
            Some(pods) = self.pods.next() => self.snapshot.pods = pods?,
            Some(events) = self.events.next() => {
                if events.is_err() {
                    self.events = stream::pending().boxed_local();
                }
                self.snapshot.events = events_or_none(events);
            }
        }

        if self.snapshot.event_subject() != event_subject {
            self.events = watch_events(self.cluster, &self.snapshot);
        }
        Ok(JobUpdate::Changed)
    }
}

async fn list_pods(cluster: &Cluster, job: &Job) -> Result<Vec<Pod>> {
    list_all(&cluster.api(), ListParams::default().labels(&pod_selector(job))).await
}

fn pod_selector(job: &Job) -> String {
    format!("batch.kubernetes.io/controller-uid={}", text(&job.metadata.uid))
}

fn watch_events(cluster: &Cluster, snapshot: &Snapshot) -> Watch<Event> {
    watch(cluster.api(), watcher::Config::default().fields(&event_selector(snapshot)))
}

fn event_selector(snapshot: &Snapshot) -> String {
    format!("involvedObject.uid={}", snapshot.event_subject())
}

/// Events only add detail to a cause, so a user who may not read them can still launch.
fn events_or_none(events: Result<Vec<Event>>) -> Vec<Event> {
    events.unwrap_or_else(|error| {
        tracing::debug!("{}", error.message);
        Vec::new()
    })
}
