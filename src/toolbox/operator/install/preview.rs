//! Says what an upgrade breaks and what it may newly do, before anything is written.

use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use crate::cluster::Cluster;
use crate::k8s::ObjectExt;
use crate::text::printable;
use crate::toolbox::diff::{Line, Severity, summarise};
use crate::toolbox::operator::running::diff_running;

/// It only informs, so its own failure is a warning.
pub async fn show(cluster: &Cluster, snapshot: &Snapshot, task: &Task<'_>) {
    let installed = match &task.transition {
        Transition::Replace { csv, .. } => vec![csv.name().to_owned()],
        Transition::Reinstall if !task.installed.is_empty() => {
            task.installed.iter().map(|it| it.name().to_owned()).collect()
        }
        _ => return,
    };
    let (plans, new) = (&snapshot.operators.plans, task.release.bundle.clone());
    let mut changes = match diff_running(cluster, &installed, plans, new).await {
        Ok(changes) => changes,
        Err(error) => return error.context("cannot tell what the upgrade changes").warn(),
    };
    changes.retain(|it| it.severity != Severity::Info);
    for line @ Line { severity, code, .. } in summarise(&changes, false) {
        tracing::warn!("{}[{code}]: {}", severity.name(), printable(&line.to_string()));
    }
}
