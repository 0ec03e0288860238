//! Keeps a [`Sighting`] of one Job up to date.

use futures_util::stream::{self, LocalBoxStream, StreamExt};

use super::pod::{Event, Pod};
use super::verdict::{Job, Sighting};
use crate::cluster::{Cluster, Kind, Objects};
use crate::error::Result;

/// One look at a Job's pods and events.
pub async fn look_at(cluster: &Cluster, job: Job) -> Result<Sighting> {
    let pods = pods_of(cluster, &job).list().await?;
    let mut sighting = Sighting { job, pods, events: Vec::new() };
    if !sighting.job.has_ended() {
        sighting.events = optional(events_of(cluster, sighting.subject()).list().await).collect();
    }
    Ok(sighting)
}

pub struct Follower<'a> {
    pub sighting: Sighting,
    cluster: &'a Cluster,
    jobs: LocalBoxStream<'a, Result<Vec<Job>>>,
    pods: LocalBoxStream<'a, Result<Vec<Pod>>>,
    events: LocalBoxStream<'a, Result<Vec<Event>>>,
}

impl<'a> Follower<'a> {
    pub fn new(cluster: &'a Cluster, sighting: Sighting) -> Self {
        let by_name = format!("metadata.name={}", sighting.job.metadata.name);
        Self {
            cluster,
            jobs: cluster.objects(Kind::JOB).with_fields(by_name).watch().boxed_local(),
            pods: pods_of(cluster, &sighting.job).watch().boxed_local(),
            events: events_of(cluster, sighting.subject()).watch().boxed_local(),
            sighting,
        }
    }

    /// Waits for the next change. False if the Job is gone, or another has taken its name.
    pub async fn advance(&mut self) -> Result<bool> {
        let subject = self.sighting.subject().to_owned();
        tokio::select! {
            Some(jobs) = self.jobs.next() => {
                let uid = &self.sighting.job.metadata.uid;
                let Some(job) = jobs?.into_iter().find(|job| job.metadata.uid == *uid) else {
                    return Ok(false);
                };
                if job.has_ended() {
                    // The watch of the pods may not have brought the last one's message yet.
                    self.sighting.pods = pods_of(self.cluster, &job).list().await?;
                }
                self.sighting.job = job;
            }
            Some(pods) = self.pods.next() => self.sighting.pods = pods?,
            Some(events) = self.events.next() => {
                if events.is_err() {
                    self.events = stream::pending().boxed_local();
                }
                self.sighting.events = optional(events).collect();
            }
        }
        if self.sighting.subject() != subject {
            self.events = events_of(self.cluster, self.sighting.subject()).watch().boxed_local();
        }
        Ok(true)
    }
}

fn pods_of(cluster: &Cluster, job: &Job) -> Objects<Pod> {
    let selector = format!("batch.kubernetes.io/controller-uid={}", job.metadata.uid);
    cluster.objects(Kind::POD).labelled(selector)
}

fn events_of(cluster: &Cluster, uid: &str) -> Objects<Event> {
    cluster.objects(Kind::EVENT).with_fields(format!("involvedObject.uid={uid}"))
}

/// Events only sharpen a cause, so a user who may not read them can still launch.
fn optional(events: Result<Vec<Event>>) -> impl Iterator<Item = Event> {
    events.inspect_err(|error| tracing::debug!("{}", error.message)).into_iter().flatten()
}
