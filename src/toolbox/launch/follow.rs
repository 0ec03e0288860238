//! Keeps a [`Snapshot`] of one Job up to date.

use futures_util::stream::{self, LocalBoxStream, StreamExt};

use super::status::Snapshot;
use crate::cluster::{Api, Cluster};
use crate::error::Result;
use crate::k8s::{Event, Job, Pod};

/// One look at a Job's pods and events.
pub async fn look_at(cluster: &Cluster, job: Job) -> Result<Snapshot> {
    let pods = pods_of(cluster, &job).list().await?;
    let mut snapshot = Snapshot { job, pods, events: Vec::new() };
    if !snapshot.job.has_ended() {
        snapshot.events = optional(events_of(cluster, snapshot.subject()).list().await).collect();
    }
    Ok(snapshot)
}

pub struct Follower<'a> {
    pub snapshot: Snapshot,
    cluster: &'a Cluster,
    jobs: LocalBoxStream<'a, Result<Vec<Job>>>,
    pods: LocalBoxStream<'a, Result<Vec<Pod>>>,
    events: LocalBoxStream<'a, Result<Vec<Event>>>,
}

impl<'a> Follower<'a> {
    pub fn new(cluster: &'a Cluster, snapshot: Snapshot) -> Self {
        let by_name = format!("metadata.name={}", snapshot.job.name());
        Self {
            cluster,
            jobs: cluster.old_api().with_fields(&by_name).watch(),
            pods: pods_of(cluster, &snapshot.job).watch(),
            events: events_of(cluster, snapshot.subject()).watch(),
            snapshot,
        }
    }

    /// Waits for the next change. False if the Job is gone, or another has taken its name.
    pub async fn advance(&mut self) -> Result<bool> {
        let subject = self.snapshot.subject().to_owned();
        tokio::select! {
            Some(jobs) = self.jobs.next() => {
                let uid = &self.snapshot.job.metadata.uid;
                let Some(job) = jobs?.into_iter().find(|job| job.metadata.uid == *uid) else {
                    return Ok(false);
                };
                if job.has_ended() {
                    // The watch of the pods may not have brought the last one's message yet.
                    self.snapshot.pods = pods_of(self.cluster, &job).list().await?;
                }
                self.snapshot.job = job;
            }
            Some(pods) = self.pods.next() => self.snapshot.pods = pods?,
            Some(events) = self.events.next() => {
                if events.is_err() {
                    self.events = stream::pending().boxed_local();
                }
                self.snapshot.events = optional(events).collect();
            }
        }
        if self.snapshot.subject() != subject {
            self.events = events_of(self.cluster, self.snapshot.subject()).watch();
        }
        Ok(true)
    }
}

fn pods_of(cluster: &Cluster, job: &Job) -> Api<Pod> {
    let selector = format!("batch.kubernetes.io/controller-uid={}", job.metadata.uid);
    cluster.old_api().labelled(&selector)
}

fn events_of(cluster: &Cluster, uid: &str) -> Api<Event> {
    cluster.old_api().with_fields(&format!("involvedObject.uid={uid}"))
}

/// Events only sharpen a cause, so a user who may not read them can still launch.
fn optional(events: Result<Vec<Event>>) -> impl Iterator<Item = Event> {
    events.inspect_err(|error| tracing::debug!("{}", error.message)).into_iter().flatten()
}
