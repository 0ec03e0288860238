//! Small edits to OLM's objects, without which OLM would wait for minutes or for ever.

use std::convert::Infallible;
use std::time::Duration;

use kube::ResourceExt;

use super::task::Task;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, Properties};
use crate::toolbox::olm::labels::{INSTALLED_ALONGSIDE, PROPERTIES};
use crate::toolbox::operator::conversion::EditableCrd;

/// OLM's own retries last about this long.
const REPEAT_INTERVAL: Duration = Duration::from_secs(5);
/// The time for a last write after the deadline. It is within the grace period that a run has.
const MIN_WRITE_TIMEOUT: Duration = Duration::from_millis(500);

/// Repeats the workarounds that apply while we wait for the operators.
pub async fn repeat(cluster: &Cluster, tasks: &[Task<'_>]) -> Infallible {
    loop {
        tokio::time::sleep(REPEAT_INTERVAL).await;
        for task in tasks {
            ignore_failure(request_requirements_check(cluster, task.release.csv.name()).await);
            hide_older_csvs(cluster, task).await;
        }
    }
}

/// OLM checks a CSV's requirements eight times in a few seconds, and then not for minutes. A CRD
/// that is established later does not trigger a check, but the reason `RequirementsUnknown` does.
async fn request_requirements_check(cluster: &Cluster, csv_name: &str) -> Result<()> {
    let mark_unchecked = |csv: &mut Csv| {
        if csv.status.phase == "Pending" && csv.status.reason == "RequirementsNotMet" {
            csv.status.reason = "RequirementsUnknown".into();
        }
        Ok(())
    };
    cluster.edit_status(&cluster.api(), csv_name, mark_unchecked).await
}

/// Hides the package and the APIs of the CSVs that are being replaced from OLM's resolver. While
/// two CSVs provide one package, no Subscription in the namespace resolves. OLM no longer manages
/// the older CSV's Deployments, so the edit restarts nothing.
pub async fn hide_older_csvs(cluster: &Cluster, task: &Task<'_>) {
    let mut cluster = cluster.clone();
    cluster.deadline = cluster.deadline.clamped(MIN_WRITE_TIMEOUT, REPEAT_INTERVAL);
    let hide = |csv: &mut Csv| {
        if csv.is_being_replaced() {
            edit_properties(csv, Properties::hide_provided);
        }
        Ok(())
    };
    for older in task.older_csvs() {
        ignore_failure(cluster.edit(&cluster.api(), older.name(), hide).await);
    }
}

/// OLM never takes a CSV back from `Replacing`. From `Pending`, it restores the CSV's Deployments.
pub async fn reset_to_pending(cluster: &Cluster, csv_name: &str) -> Result<()> {
    let unhide = |csv: &mut Csv| {
        edit_properties(csv, Properties::unhide_provided);
        Ok(())
    };
    cluster.edit(&cluster.api(), csv_name, unhide).await?;

    let reset = |csv: &mut Csv| {
        if csv.is_being_replaced() {
            set_phase(csv, "Pending", "NeedsReinstall", "its successor is withdrawn");
        }
        Ok(())
    };
    cluster.edit_status(&cluster.api(), csv_name, reset).await
}

/// Has OLM notice a new spec. It looks for one only while the Deployments are ready, so it would
/// miss the correction of a wrong image. Going through `Pending` also means that the next
/// `Succeeded` is about the new spec.
pub async fn notice_change(cluster: &Cluster, csv_name: &str) -> Result<()> {
    let reset = |csv: &mut Csv| {
        set_phase(csv, "Pending", "NeedsReinstall", "it has been changed");
        // The failures of the old spec would be taken for those of the new one.
        csv.status.history.clear();
        Ok(())
    };
    cluster.edit_status(&cluster.api(), csv_name, reset).await
}

/// OLM lets only a CSV that has succeeded give way to a successor. This does for one CSV what a
/// group's `TechPreviewUnsafeFailForward` does for all.
pub async fn start_replacing(cluster: &Cluster, csv_name: &str) -> Result<()> {
    let give_way = |csv: &mut Csv| {
        set_phase(csv, "Replacing", "BeingReplaced", "being replaced by a newer version");
        Ok(())
    };
    cluster.edit_status(&cluster.api(), csv_name, give_way).await
}

fn set_phase(csv: &mut Csv, phase: &str, reason: &str, message: &str) {
    csv.status.phase = phase.into();
    csv.status.reason = reason.into();
    csv.status.message = message.into();
}

pub async fn clear_replaces(cluster: &Cluster, csv_name: &str) -> Result<()> {
    let clear = |csv: &mut Csv| {
        csv.spec.replaces.clear();
        Ok(())
    };
    cluster.edit(&cluster.api(), csv_name, clear).await
}

/// Each of the `csvs` is `NAMESPACE/NAME`.
pub async fn clear_installed_alongside(
    cluster: &Cluster,
    crd_name: &str,
    csvs: &[String],
) -> Result<()> {
    let clear = |crd: &mut EditableCrd| {
        if let Some(annotations) = &mut crd.metadata.annotations {
            annotations
                .retain(|key, csv| !(key.starts_with(INSTALLED_ALONGSIDE) && csvs.contains(csv)));
        }
        Ok(())
    };
    cluster.edit(&cluster.api_all(), crd_name, clear).await
}

fn edit_properties(csv: &mut Csv, edit: fn(&str) -> String) {
    if let Some(properties) = csv.annotations().get(PROPERTIES) {
        let edited = edit(properties);
        csv.annotations_mut().insert(PROPERTIES.into(), edited);
    }
}

fn ignore_failure(result: Result<()>) {
    if let Err(error) = result {
        tracing::debug!("{}", error.message);
    }
}
