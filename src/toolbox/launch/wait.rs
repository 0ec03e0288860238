//! How long to go on waiting for a Job. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::status::{Snapshot, Verdict};
use crate::error::Error;

pub struct Wait {
    /// How long a pod may be held up.
    patience: Duration,
    /// The last words on how far the Job is.
    pub state: String,
    /// What holds the pod up, and since when.
    hold: Option<(Error, Instant)>,
    /// What held it up last, unless it has run since.
    last_hold: Option<Error>,
}

impl Wait {
    pub fn new(patience: Duration) -> Self {
        Self { patience, state: String::new(), hold: None, last_hold: None }
    }

    /// Gives the verdict, if it is one that ends the wait.
    pub fn observe(&mut self, snapshot: &Snapshot, now: Instant) -> Option<Verdict> {
        if snapshot.live_pod().is_some_and(|pod| pod.status.phase == "Running") {
            self.last_hold = None;
        }
        match snapshot.verdict() {
            Verdict::Working(state) => (self.state, self.hold) = (state, None),
            Verdict::Held(error) => {
                let since = self.hold.take().map_or(now, |(_, since)| since);
                (self.state, self.last_hold) = (error.message.clone(), Some(error.clone()));
                self.hold = Some((error, since));
            }
            // The Job's deadline takes the pod away, and with it what held the pod up.
            Verdict::Failed(error) if snapshot.job.met_its_deadline() => {
                let held =
                    self.last_hold.take().map(|it| it.context("held up until the Job's deadline"));
                return Some(Verdict::Failed(held.unwrap_or(error)));
            }
            ending => return Some(ending),
        }
        None
    }

    /// When to give up on a pod that is held up, and why. While other Jobs go on ending, one that
    /// waits for room may just be waiting for its turn.
    pub fn limit(&self, last_ending: Instant, deadline: Instant) -> (Instant, Option<&Error>) {
        let Some((cause, since)) = &self.hold else { return (deadline, None) };
        let limit = last_ending.max(*since).checked_add(self.patience).unwrap_or(deadline);
        (limit.min(deadline), Some(cause))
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
        let limits = [0, 20, 90].map(|last_ending| wait.limit(at(last_ending), at(100)).0);
        assert_eq!(limits, [31, 50, 100].map(at));
        let late = wait.observe(&snapshot(Some(("Failed", "DeadlineExceeded")), &[], &[]), at(99));
        assert!(matches!(late, Some(Verdict::Failed(it)) if it.message.contains("quota")));
    }
}
