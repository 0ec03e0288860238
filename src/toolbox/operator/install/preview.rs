//! Warns of what an upgrade breaks and of the permissions that it adds, before anything is written.

use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use crate::cluster::Cluster;
use crate::k8s::ObjectExt;
use crate::text::printable;
use crate::toolbox::diff::{Severity, summarise};
use crate::toolbox::operator::live_diff::diff_installed;

/// The preview only informs, so a failure to make it is a warning.
pub async fn show(cluster: &Cluster, snapshot: &Snapshot, task: &Task<'_>) {
    let old_names = match &task.transition {
        Transition::Update { csv, .. } | Transition::Replace { csv, .. } => {
            vec![csv.name().to_owned()]
        }
        Transition::Reinstall if !task.csvs.is_empty() => {
            task.csvs.iter().map(|csv| csv.name().to_owned()).collect()
        }
        _ => return,
    };

    let new = task.release.bundle.clone();
    match diff_installed(cluster, &old_names, &snapshot.operators.plans, new).await {
        Ok(mut changes) => {
            changes.retain(|change| change.severity != Severity::Info);
            for line in summarise(&changes, false) {
                let text = line.to_string();
                tracing::warn!("{}[{}]: {}", line.severity.name(), line.code, printable(&text));
            }
        }
        Err(error) => error.context("cannot tell what the upgrade changes").warn(),
    }
}
