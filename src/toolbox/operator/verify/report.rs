//! What `verify` found, for people and as JSON.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::error::{Error, ErrorKind};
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
    pub deployments: Vec<Deployment>,
    /// From the outermost object inwards.
    pub states: Vec<State>,
    pub cause: Option<String>,
    pub help: Option<String>,
    /// The last lines of the container that crashed.
    pub log: Vec<String>,
    /// The version before an upgrade that has not finished.
    pub previous: Option<Previous>,
    /// Worth telling, whether or not the operator runs.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Previous {
    pub csv: String,
    pub running: bool,
}

impl Display for Previous {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.running { "still runs" } else { "no longer runs" };
        write!(f, "the previous version, {}, {verb}", printable(&self.csv))
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    pub name: String,
    pub replicas: i64,
    pub ready_replicas: i64,
    pub images: Vec<String>,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pod {
    pub name: String,
    pub node: String,
}

/// How one object stands.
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
    /// What runs where.
    pub fn summary(&self) -> Vec<String> {
        let (csv, namespace) = (self.csv.as_ref().unwrap_or(&self.name), &self.namespace);
        let targets = Targets::of(self.target_namespaces.iter().map(String::as_str));
        let mut lines = vec![format!("{csv} is running in {namespace} and watches {targets}")];
        for Deployment { name, replicas, ready_replicas, images, pods } in &self.deployments {
            let images = images.join(", ");
            lines.push(format!("  deployment/{name}: {ready_replicas}/{replicas} ready, {images}"));
            lines.extend(pods.iter().map(|pod| format!("    pod/{} on {}", pod.name, pod.node)));
        }
        lines
    }

    /// For a table: the cause, or else the first state that is not well.
    pub fn trouble(&self) -> String {
        let state = || self.states.iter().find(|state| !state.healthy).map(State::to_string);
        let trouble = self.cause.clone().or_else(state).into_iter();
        let notes = trouble.chain(self.previous.iter().map(Previous::to_string));
        Vec::from_iter(notes).join("; ")
    }

    /// The chain down to the root cause or, where none was found, every state.
    pub fn failure(&self) -> Option<Error> {
        if self.running {
            return None;
        }
        let mut lines = vec![format!("{} did not come up in {}", self.name, self.namespace)];
        if let Some(cause) = &self.cause {
            let chain = self.states.iter().filter(|state| !state.healthy).map(State::to_string);
            let (mut chain, cause) = (Vec::from_iter(chain), printable(cause).into_owned());
            chain.extend(chain.last().is_none_or(|it| !it.ends_with(&cause)).then_some(cause));
            let arrows = std::iter::once("").chain(std::iter::repeat("→ "));
            lines.extend(arrows.zip(chain).map(|(arrow, link)| format!("  {arrow}{link}")));
        } else {
            lines.push("  no cause was found; these are the last states seen:".into());
            lines.extend(self.states.iter().map(|state| format!("  {state}")));
        }
        lines.extend(self.log.iter().map(|line| format!("    | {}", printable(line))));
        lines.extend(self.previous.iter().map(|previous| format!("  {previous}")));
        let help = self.help.as_deref().unwrap_or("if it only needs longer, raise --timeout");
        Some(ErrorKind::NotRunning.because(lines.join("\n")).help(printable(help)))
    }
}
