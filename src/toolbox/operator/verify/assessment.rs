//! The result of one look at an operator: its states, the root cause, and how long to keep waiting.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::report::{Report, State};
use crate::toolbox::olm::BundleReference;
use crate::toolbox::operator::problem::Problem;

/// How long a cause must last before the wait ends with a failure.
#[derive(Clone, Copy, Debug, Default)]
pub enum Timeout {
    /// For what OLM has given up on. The watches of different kinds are a moment apart.
    Brief,
    /// For what only a person can fix, but a script's next command might.
    Short,
    /// For what OLM checks again only now and then.
    Long,
    /// For what may go away by itself, as when a node is added.
    #[default]
    Never,
}

impl Timeout {
    fn duration(self) -> Option<Duration> {
        match self {
            Self::Brief => Some(Duration::from_secs(2)),
            Self::Short => Some(Duration::from_secs(10)),
            Self::Long => Some(Duration::from_secs(30)),
            Self::Never => None,
        }
    }
}

/// Whether the API server's `message` is a refusal that only a person can lift. A quota may free
/// up.
pub fn is_permanently_forbidden(message: &str) -> bool {
    message.contains(" is forbidden: ")
        && !message.contains("exceeded quota")
        && !message.contains("status unknown")
}

#[derive(Debug, Default)]
pub struct Assessment {
    pub report: Report,
    cause_timeout: Timeout,
    /// How much longer the operator must keep running before that counts as a success.
    pub required_uptime: Duration,
    /// Why the required uptime is a long one.
    pub instability: Option<Problem>,
    /// When the youngest container started. A restart starts the count of the uptime again.
    pub last_start: Option<Time>,
    pub crashed: Option<CrashedContainer>,
    /// The ConfigMap into which OLM unpacked the bundle of a Subscription.
    pub bundle_configmap: Option<BundleReference>,
}

#[derive(Debug)]
pub struct CrashedContainer {
    pub pod: String,
    pub container: String,
}

impl Assessment {
    pub fn add_healthy(&mut self, kind: &'static str, name: &str, state: &str) {
        self.report.states.push(State {
            kind,
            name: name.into(),
            state: state.into(),
            message: String::new(),
            healthy: true,
        });
    }

    pub fn add_unhealthy(&mut self, kind: &'static str, name: &str, state: &str, message: &str) {
        self.report.states.push(State {
            kind,
            name: name.into(),
            state: if state.is_empty() { "new".into() } else { state.into() },
            message: message.trim().into(),
            healthy: false,
        });
    }

    /// Records the root cause, unless one has been found already.
    pub fn set_cause(&mut self, problem: Problem, timeout: Timeout) {
        if !self.has_cause() {
            self.report.cause = Some(problem.message);
            self.report.help = Some(problem.help);
            self.report.reason = problem.reason;
            self.cause_timeout = timeout;
        }
    }

    pub fn has_cause(&self) -> bool {
        self.report.cause.is_some()
    }

    pub fn is_healthy(&self) -> bool {
        !self.has_cause() && self.report.states.iter().all(|state| state.healthy)
    }

    /// How much longer this state must last to be the outcome. `None` if it never becomes that.
    pub fn time_until_final(&self) -> Option<Duration> {
        if self.report.running { Some(self.required_uptime) } else { self.cause_timeout.duration() }
    }
}
