//! Decides how long to go on waiting for a Job. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::job_ext::{JobExt, PodExt};
use super::status::{JobStatus, Snapshot};
use crate::error::Error;

pub struct Wait {
    /// How long a pod may stay blocked.
    pending_timeout: Duration,
    /// The latest description of the Job's progress.
    pub progress: String,
    /// Since when the pod has been blocked, if it is blocked now.
    blocked_since: Option<Instant>,
    /// What last blocked the pod. It is forgotten once the pod runs.
    last_block: Option<Error>,
}

impl Wait {
    pub fn new(pending_timeout: Duration) -> Self {
        Self { pending_timeout, progress: String::new(), blocked_since: None, last_block: None }
    }

    /// Returns the Job's status if it is one that ends the wait.
    pub fn observe(&mut self, snapshot: &Snapshot, now: Instant) -> Option<JobStatus> {
        if snapshot.active_pod().is_some_and(|pod| pod.phase() == "Running") {
            self.last_block = None;
        }
        match snapshot.status() {
            JobStatus::Progressing(progress) => {
                self.progress = progress;
                self.blocked_since = None;
                None
            }
            JobStatus::Blocked(cause) => {
                self.progress = cause.message.clone();
                self.blocked_since.get_or_insert(now);
                self.last_block = Some(cause);
                None
            }
            // The Job's deadline deletes the pod, so only we still know what blocked it.
            JobStatus::Failed(error) if snapshot.job.exceeded_deadline() => {
                Some(JobStatus::Failed(match self.last_block.take() {
                    Some(cause) => cause.context("held up until the Job's deadline"),
                    None => error,
                }))
            }
            status => Some(status),
        }
    }

    /// What blocks the pod now.
    pub fn blocked_by(&self) -> Option<&Error> {
        self.blocked_since?;
        self.last_block.as_ref()
    }

    /// The pending timeout starts again whenever another Job finishes, because a pod that waits for
    /// room may just be waiting for its turn.
    pub fn give_up_at(&self, last_finished: Instant, deadline: Instant) -> Instant {
        let Some(blocked_since) = self.blocked_since else { return deadline };
        let start = blocked_since.max(last_finished);
        start.checked_add(self.pending_timeout).map_or(deadline, |end| end.min(deadline))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolbox::launch::status::tests::{event, snapshot};

    #[test]
    fn a_hold_counts_from_the_last_ending_and_explains_a_missed_deadline() {
        let (mut wait, start) = (Wait::new(Duration::from_secs(30)), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let held = snapshot(None, &[], &[event("job", "1", "FailedCreate", "exceeded quota")]);
        assert!(wait.observe(&held, at(1)).or(wait.observe(&held, at(9))).is_none());
        let limits = [0, 20, 90].map(|finished| wait.give_up_at(at(finished), at(100)));
        assert_eq!(limits, [31, 50, 100].map(at));
        let late = wait.observe(&snapshot(Some(("Failed", "DeadlineExceeded")), &[], &[]), at(99));
        assert!(matches!(late, Some(JobStatus::Failed(error)) if error.message.contains("quota")));
    }
}
