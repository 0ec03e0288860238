//! The one retry policy, and the deadline that bounds it.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{Error, ErrorKind, Result};

/// A host that takes longer than this to accept a connection is down, and the next attempt or
/// mirror is a better use of the time.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A reply that sends nothing for this long has stalled.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, because the commonest temporary failure is a write conflict, which is over at once.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Keeps a recovered server from going unnoticed for long.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Lets work that meets the deadline say what it was waiting for, before it is cut off.
const GRACE: Duration = Duration::from_secs(2);
/// Stands for "never" where a longer time would overflow the clock.
const LONGEST_BUDGET: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The moment at which the whole run must end.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub at: Instant,
    pub budget: Duration,
}

impl Deadline {
    pub fn after(budget: Duration) -> Self {
        let budget = budget.min(LONGEST_BUDGET);
        Self { at: Instant::now() + budget, budget }
    }

    pub fn remaining(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// For a last request that is worth a moment past the deadline, and no long wait before it.
    pub fn clamped(self, least: Duration, most: Duration) -> Self {
        Self::after(self.remaining().clamp(least, most))
    }

    /// The error for work that was still under way at the deadline.
    pub fn exceeded(self, what: &str) -> Error {
        let budget = humantime::format_duration(self.budget);
        ErrorKind::Temporary
            .because(format!("{what}: not finished within {budget}"))
            .help("try again, or raise --timeout")
    }

    /// Ends when work that heeds the deadline has had its chance to say so.
    #[cfg(feature = "cli")]
    pub async fn overdue(self) {
        tokio::time::sleep_until(self.at + GRACE).await;
    }

    /// Cuts off `work` if it does not heed the deadline by itself.
    pub async fn enforce<T>(self, what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(self.at + GRACE, work).await.unwrap_or_else(|_| Err(self.exceeded(what)))
    }

    /// Repeats `attempt` until it succeeds, fails for good, or runs out of time. `what` names the
    /// work and its endpoint, for the case that no attempt ever answers.
    pub async fn retry<T, F>(self, what: &str, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut backoff = Backoff::until(self);
        let mut last_failure = None;
        loop {
            match timeout_at(self.at, attempt()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => last_failure = Some(backoff.pause_after(error).await?),
                Err(_) => break,
            }
        }
        Err(last_failure.map_or_else(|| self.exceeded(what), |error| backoff.give_up(error)))
    }
}

/// Exponential pauses with jitter, for a loop that [`Deadline::retry`] cannot express.
pub struct Backoff {
    deadline: Deadline,
    ceiling: Duration,
    failures: u32,
}

impl Backoff {
    pub fn until(deadline: Deadline) -> Self {
        Self { deadline, ceiling: FIRST_PAUSE, failures: 0 }
    }

    /// Waits for the next attempt and hands `error` back, or fails if there is to be none.
    pub async fn pause_after(&mut self, error: Error) -> Result<Error> {
        if error.kind != ErrorKind::Temporary {
            return Err(error);
        }
        self.failures += 1;
        let jittered = self.ceiling.mul_f64(0.5 + fastrand::f64() / 2.0);
        let pause = jittered.max(error.retry_after.unwrap_or_default());
        if pause >= self.deadline.remaining() {
            return Err(self.give_up(error));
        }
        // One hiccup is not worth a line, but a wait that people can feel needs its reason.
        if pause >= Duration::from_secs(1) {
            tracing::warn!("{}; trying again in {}s", error.message, pause.as_secs());
        } else {
            tracing::debug!("{}; trying again in {}ms", error.message, pause.as_millis());
        }
        self.ceiling = LONGEST_PAUSE.min(self.ceiling * 2);
        sleep(pause).await;
        Ok(error)
    }

    fn give_up(&self, mut error: Error) -> Error {
        let attempts = crate::text::count(self.failures as usize, "attempt");
        let budget = humantime::format_duration(self.deadline.budget);
        error.message += &format!(" (gave up after {attempts}; the time allowed is {budget})");
        error.help.get_or_insert_with(|| "try again later, or raise --timeout".into());
        error
    }
}
