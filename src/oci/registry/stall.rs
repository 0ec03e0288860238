//! How long one endpoint may send nothing.
//!
//! A silent host may be dead, or it may be a cache that is fetching the image and starts again if
//! we hang up. So the first wait is short, and each later wait for the same step is twice as long.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, timeout};
use url::Url;

use crate::retry::{Deadline, STALL_TIMEOUT};

/// The first wait is `--timeout` divided by this, which leaves time to try again or elsewhere.
const FIRST_WAIT_DIVISOR: u32 = 4;
/// Below this, a host that is only far away would count as silent.
const MIN_WAIT: Duration = Duration::from_secs(1);
/// The last wait ends this long before the deadline, so that the error can name the silence.
const MARGIN: Duration = Duration::from_millis(50);

pub fn first_wait(deadline: Deadline) -> Duration {
    (deadline.budget / FIRST_WAIT_DIVISOR).clamp(MIN_WAIT, STALL_TIMEOUT)
}

/// Its clones share what they have learned about the endpoint.
#[derive(Clone)]
pub struct StallTimer {
    deadline: Deadline,
    /// Set when no other endpoint is left, so that waiting for this one costs nothing.
    pub is_last_endpoint: bool,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct History {
    /// For each step that has stalled, the longest wait that was in vain.
    stalls: BTreeMap<String, Duration>,
    /// The longest silence that an answer ended. A cache is as slow for the next part of an image.
    longest_delay: Duration,
}

impl StallTimer {
    pub fn new(deadline: Deadline) -> Self {
        Self { deadline, is_last_endpoint: false, history: Arc::default() }
    }

    pub fn has_stalled(&self) -> bool {
        !self.history().stalls.is_empty()
    }

    /// Waits for the next part of the reply to `url`. The error says how long it waited.
    pub async fn wait<T>(&self, url: &Url, part: impl Future<Output = T>) -> Result<T, Duration> {
        let step = step_of(url);
        let limit = self.limit(step);
        let started = Instant::now();
        let result = timeout(limit, part).await;

        let mut history = self.history();
        if result.is_ok() {
            history.longest_delay = history.longest_delay.max(started.elapsed());
        } else {
            let longest = history.stalls.entry(step.to_owned()).or_default();
            *longest = limit.max(*longest);
        }
        result.map_err(|_| limit)
    }

    fn limit(&self, step: &str) -> Duration {
        let history = self.history();
        let usual = first_wait(self.deadline).max(history.longest_delay * 2);
        let Some(in_vain) = history.stalls.get(step) else { return usual };

        let longer = usual.max(*in_vain * 2);
        let remaining = self.deadline.remaining().saturating_sub(MARGIN);
        // Hanging up is of no use unless there is time for another attempt of twice the length.
        if self.is_last_endpoint && remaining < longer * 3 { remaining } else { longer }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// All the manifests are one step, all the blobs another, and the token a third.
fn step_of(url: &Url) -> &str {
    url.path().rsplit_once('/').map_or("", |(folder, _name)| folder)
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn timer(timeout: u64, is_last_endpoint: bool) -> StallTimer {
        let timer = StallTimer::new(Deadline::after(Duration::from_secs(timeout)));
        StallTimer { is_last_endpoint, ..timer }
    }

    /// The waits that were in vain, in seconds, for a host that needs `delay` seconds each time.
    async fn vain_waits(timer: &StallTimer, path: &str, delay: u64) -> Vec<u64> {
        let url = Url::parse(&format!("https://a.test/v2/app/{path}")).unwrap();
        let mut waits = Vec::new();
        while timer.deadline.remaining() > MARGIN
            && let Err(waited) = timer.wait(&url, sleep(Duration::from_secs(delay))).await
        {
            waits.push(waited.as_secs_f64().round() as u64);
        }
        waits
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_wait_lasts_until_the_deadline() {
        assert_eq!(vain_waits(&timer(300, true), "blobs/a", 1000).await, [30, 60, 210]);
        assert_eq!(vain_waits(&timer(60, true), "blobs/a", 40).await, [15]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_mirror_leaves_time_for_the_others() {
        assert_eq!(vain_waits(&timer(60, false), "blobs/a", 40).await[..2], [15, 30]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_host_that_answered_late_is_not_hung_up_on_again() {
        let timer = timer(300, true);
        assert_eq!(vain_waits(&timer, "manifests/v1", 40).await, [30]);
        assert!(vain_waits(&timer, "blobs/a", 40).await.is_empty());
    }
}
