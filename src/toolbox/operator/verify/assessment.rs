//! One look at an operator: its states, the root cause, and whether waiting can help. No I/O.

use std::time::Duration;

use super::report::{Report, State};
use crate::toolbox::olm::BundleReference;
use crate::toolbox::operator::problem::Problem;

/// How long a failure must last before it ends the wait.
pub mod patience {
    use std::time::Duration;

    /// For what OLM has given up on. The watches of different kinds are a moment apart.
    pub const BRIEF: Option<Duration> = Some(Duration::from_secs(2));
    /// For what only a person can fix, but a script's next command might.
    pub const SHORT: Option<Duration> = Some(Duration::from_secs(10));
    /// For what OLM looks at again only now and then.
    pub const LONG: Option<Duration> = Some(Duration::from_secs(30));
    /// For what may pass by itself, as when a node is added.
    pub const ENDLESS: Option<Duration> = None;
}

/// Whether the API server's `message` is a refusal that only a person can lift. A quota frees up.
pub fn is_forbidden_for_good(message: &str) -> bool {
    message.contains(" is forbidden: ")
        && !message.contains("exceeded quota")
        && !message.contains("status unknown")
}

#[derive(Debug, Default)]
pub struct Assessment {
    pub report: Report,
    /// How long the cause must last to count.
    patience: Option<Duration>,
    /// How much longer the operator must run to count.
    pub probation: Duration,
    /// Why the probation is a long one.
    pub doubt: Option<Problem>,
    /// When the youngest container started, so that a restart begins the count anew.
    pub last_start: String,
    pub crash: Option<Crash>,
    /// The ConfigMap into which OLM unpacked the bundle of a Subscription.
    pub unpacked: Option<BundleReference>,
}

#[derive(Debug)]
pub struct Crash {
    pub pod: String,
    pub container: String,
}

impl Assessment {
    pub fn healthy(&mut self, kind: &'static str, name: &str, state: &str) {
        let (name, state, message) = (name.into(), state.into(), String::new());
        self.report.states.push(State { kind, name, state, message, healthy: true });
    }

    pub fn unhealthy(&mut self, kind: &'static str, name: &str, state: &str, message: &str) {
        let state = if state.is_empty() { "new" } else { state };
        let (name, state, message) = (name.into(), state.into(), message.trim().into());
        self.report.states.push(State { kind, name, state, message, healthy: false });
    }

    pub fn is_healthy(&self) -> bool {
        self.report.cause.is_none() && self.report.states.iter().all(|state| state.healthy)
    }

    /// How much longer things must stay like this to be the outcome.
    pub fn holds_after(&self) -> Option<Duration> {
        if self.report.running { Some(self.probation) } else { self.patience }
    }

    /// The first cause found stands.
    pub fn blame(&mut self, Problem { what, help }: Problem, patience: Option<Duration>) {
        if self.report.cause.is_none() {
            (self.report.cause, self.report.help) = (Some(what), Some(help));
            self.patience = patience;
        }
    }
}
