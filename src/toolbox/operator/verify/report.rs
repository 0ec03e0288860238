//! What `verify` found, as text and as JSON. No I/O.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::error::{Error, ErrorKind};
use crate::reason::Reason;
use crate::text::printable;
use crate::toolbox::olm::Targets;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The package, Subscription or CSV that was asked for.
    pub name: String,
    pub namespace: String,
    pub running: bool,
    pub package: Option<String>,
    pub csv: Option<String>,
    pub version: Option<String>,
    /// `[""]` for all namespaces, as in OLM.
    pub target_namespaces: Vec<String>,
    pub deployments: Vec<DeploymentSummary>,
    /// The states of the objects, from the Subscription down to the pod.
    pub states: Vec<State>,
    /// Set if the operator does not run.
    pub reason: Option<Reason>,
    pub cause: Option<String>,
    pub help: Option<String>,
    /// The last lines of the container that crashed.
    pub log: Vec<String>,
    /// The version before an upgrade or a change that has not finished.
    pub previous: Option<PreviousVersion>,
    /// These are reported whether or not the operator runs.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PreviousVersion {
    pub csv: String,
    pub running: bool,
    /// Whether it is the report's own CSV, as it was before a change in place.
    #[serde(skip)]
    pub has_same_name: bool,
}

impl Display for PreviousVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let csv = printable(&self.csv);
        if self.has_same_name {
            let verb = if self.running { "still run" } else { "no longer run" };
            write!(f, "the earlier pods of {csv} {verb}")
        } else {
            let verb = if self.running { "still runs" } else { "no longer runs" };
            write!(f, "the previous version, {csv}, {verb}")
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentSummary {
    pub name: String,
    pub replicas: i32,
    pub ready_replicas: i32,
    pub images: Vec<String>,
    pub pods: Vec<PodSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PodSummary {
    pub name: String,
    pub node: String,
}

/// The state of one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct State {
    pub kind: &'static str,
    pub name: String,
    pub state: String,
    pub message: String,
    pub healthy: bool,
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, state, message, .. } = self;
        let colon = if message.is_empty() { "" } else { ": " };
        let line = format!("{}/{name} is {state}{colon}{message}", kind.to_lowercase());
        f.write_str(&printable(&line))
    }
}

impl Report {
    /// The lines that say what runs where.
    pub fn summary(&self) -> Vec<String> {
        let csv = self.csv.as_ref().unwrap_or(&self.name);
        let targets = Targets::of(self.target_namespaces.iter().map(String::as_str));
        let mut lines =
            vec![format!("{csv} is running in {} and watches {targets}", self.namespace)];
        for DeploymentSummary { name, replicas, ready_replicas, images, pods } in &self.deployments
        {
            let images = images.join(", ");
            lines.push(format!("  deployment/{name}: {ready_replicas}/{replicas} ready, {images}"));
            for pod in pods {
                lines.push(format!("    pod/{} on {}", pod.name, pod.node));
            }
        }
        lines
    }

    /// One line for a table: the cause, or else the deepest unhealthy state.
    pub fn short_cause(&self) -> String {
        let mut notes = Vec::new();
        if let Some(cause) = &self.cause {
            notes.push(cause.clone());
        } else if let Some(state) = self.unhealthy_states().last() {
            notes.push(state.to_string());
        }
        if let Some(previous) = &self.previous {
            notes.push(previous.to_string());
        }
        notes.join("; ")
    }

    /// The error for an operator that does not run. It shows the chain of states down to the root
    /// cause, or every state if no cause was found.
    pub fn failure(&self) -> Option<Error> {
        if self.running {
            return None;
        }
        let mut lines = vec![format!("{} did not come up in {}", self.name, self.namespace)];
        if let Some(cause) = &self.cause {
            lines.push(format!("  {}", self.chain_to(cause).join("\n  → ")));
        } else {
            lines.push("  no cause was found; these are the last states seen:".into());
            for state in &self.states {
                lines.push(format!("  {state}"));
            }
        }
        for line in &self.log {
            lines.push(format!("    | {}", printable(line)));
        }
        if let Some(previous) = &self.previous {
            lines.push(format!("  {previous}"));
        }

        let help = self.help.as_deref().unwrap_or("if it only needs longer, raise --timeout");
        let error = ErrorKind::NotRunning.because(lines.join("\n")).help(printable(help));
        Some(error.reason(self.reason.unwrap_or(Reason::OperatorNotRunning)))
    }

    /// The unhealthy states, followed by the cause unless the last state ends with it.
    fn chain_to(&self, cause: &str) -> Vec<String> {
        let cause = printable(cause).into_owned();
        let mut chain: Vec<String> = self.unhealthy_states().map(State::to_string).collect();
        if !chain.last().is_some_and(|state| state.ends_with(&cause)) {
            chain.push(cause);
        }
        chain
    }

    fn unhealthy_states(&self) -> impl Iterator<Item = &State> {
        self.states.iter().filter(|state| !state.healthy)
    }
}
