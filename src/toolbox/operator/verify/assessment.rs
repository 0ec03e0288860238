//! The result of one look at an operator: its states, the root cause, and how long to keep waiting.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::cause::{Cause, CrashedContainer, Depth, Timeout, root_cause};
use super::report::{Report, State};
use crate::toolbox::olm::BundleReference;
use crate::toolbox::operator::problem::Problem;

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
    /// The candidates for the root cause, until [`Self::choose_cause`] is called.
    causes: Vec<Cause>,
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

    pub fn add_cause(&mut self, depth: Depth, problem: Problem, timeout: Timeout) {
        self.add(Cause::new(depth, problem, timeout));
    }

    pub fn add(&mut self, cause: Cause) {
        self.causes.push(cause);
    }

    /// Runs `assess`. If `is_premature`, OLM may still mend whatever that finds.
    pub fn premature_if(&mut self, is_premature: bool, assess: impl FnOnce(&mut Self)) {
        let known = self.causes.len();
        assess(self);
        if is_premature {
            for cause in self.causes.iter_mut().skip(known) {
                cause.make_premature();
            }
        }
    }

    /// Puts the root cause into the report.
    pub fn choose_cause(&mut self) {
        if let Some(cause) = root_cause(std::mem::take(&mut self.causes)) {
            self.fail(cause.problem);
            self.cause_timeout = cause.timeout;
            self.crashed = cause.crashed;
        }
    }

    /// Reports that the operator does not run because of `problem`.
    pub fn fail(&mut self, problem: Problem) {
        self.report.running = false;
        self.report.cause = Some(problem.message);
        self.report.help = Some(problem.help);
        self.report.reason = problem.reason;
    }

    pub fn is_healthy(&self) -> bool {
        self.causes.is_empty()
            && self.report.cause.is_none()
            && self.report.states.iter().all(|state| state.healthy)
    }

    /// How much longer this state must last to be the outcome. `None` if it never becomes that.
    pub fn time_until_final(&self) -> Option<Duration> {
        if self.report.running { Some(self.required_uptime) } else { self.cause_timeout.duration() }
    }
}
