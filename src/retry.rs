//! The retry policy of every request, and the deadline that bounds it.
//!
//! No retry crate is used, because this policy also words the errors: what was still under way at
//! the deadline, and how many attempts were made.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{Error, ErrorKind, Result};
use crate::reason::Reason;

/// The time that a command, a fetch or a write may take unless the user says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// A host that takes longer than this to accept a connection is down, and the next attempt or
/// mirror is a better use of the time.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A reply that sends nothing for this long has stalled.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The first pause is short, because the commonest temporary failure is a write conflict, which is
/// over at once.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Pauses stop growing here, so that we soon notice a server that has recovered.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Work gets this long after the deadline to report what it was waiting for, before it is cut off.
const GRACE: Duration = Duration::from_secs(2);
/// A longer timeout is cut to this one, so that it cannot overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The moment at which the whole run must end.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    pub at: Instant,
    /// The whole time that was allowed, which is `--timeout`.
    pub budget: Duration,
}

impl Deadline {
    pub fn after(budget: Duration) -> Self {
        let budget = budget.min(LONGEST_TIMEOUT);
        Self { at: Instant::now() + budget, budget }
    }

    pub fn remaining(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    /// The error for work that was still under way at the deadline.
    pub fn exceeded(self, what: &str) -> Error {
        let budget = humantime::format_duration(self.budget);
        ErrorKind::Temporary
            .because(format!("{what}: not finished within {budget}"))
            .reason(Reason::DeadlineExceeded)
            .help("try again, or raise --timeout")
    }

    /// Waits until the deadline and the grace period after it have passed.
    #[cfg(feature = "cli")]
    pub async fn overdue(self) {
        tokio::time::sleep_until(self.at + GRACE).await;
    }

    /// Cuts off `work` if it does not stop at the deadline by itself.
    pub async fn enforce<T>(self, what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(self.at + GRACE, work).await.unwrap_or_else(|_| Err(self.exceeded(what)))
    }

    /// Repeats `attempt` until it succeeds, fails for good, or runs out of time. `what` names the
    /// work and its endpoint, for the error if no attempt ever gets an answer.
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
        match last_failure {
            Some(error) => Err(backoff.give_up(error)),
            None => Err(self.exceeded(what)),
        }
    }
}

/// Exponential pauses with jitter, for a loop that [`Deadline::retry`] cannot express.
pub struct Backoff {
    deadline: Deadline,
    /// The next pause is between half of this and all of it.
    ceiling: Duration,
    failures: u32,
}

impl Backoff {
    pub fn until(deadline: Deadline) -> Self {
        Self { deadline, ceiling: FIRST_PAUSE, failures: 0 }
    }

    /// Waits until the next attempt is due, and hands `error` back. Fails with `error` if it is
    /// permanent, or if no time is left for another attempt.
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
        // A short pause is not worth a warning, but the user should know the reason for a long one.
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
