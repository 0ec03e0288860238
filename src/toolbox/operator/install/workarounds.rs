//! The small changes to OLM's objects without which it would wait for minutes, or for ever.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};

use super::task::Task;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, view};
use crate::olm::labels::{INSTALLED_ALONGSIDE, PROPERTIES};
use crate::olm::{Csv, Properties};

/// About as long as OLM's own retries last.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(5);
/// For a last write when the wait has used up the time, within the grace that a run is given.
const LEAST_TIME: Duration = Duration::from_millis(500);

/// For as long as we wait for the operators.
pub async fn repeat(cluster: &Cluster, tasks: &[Task<'_>]) -> Infallible {
    loop {
        tokio::time::sleep(BETWEEN_ROUNDS).await;
        for task in tasks {
            best_effort(remind(cluster, task.release.csv.name()).await);
            hide_predecessor(cluster, task).await;
        }
    }
}

/// OLM checks a CSV's requirements eight times in a few seconds, and then not for minutes. A CRD
/// that is established later does not wake it, but a CSV that is marked as unchecked does.
async fn remind(cluster: &Cluster, name: &str) -> Result<()> {
    let mark_unchecked = |csv: Option<&Csv>| {
        let status = csv.map(|csv| (&*csv.status.phase, &*csv.status.reason));
        let is_waiting = status == Some(("Pending", "RequirementsNotMet"));
        Ok(is_waiting.then(|| json!({"reason": "RequirementsUnknown"})))
    };
    cluster.old_api().update_status(name, &mark_unchecked).await
}

/// While two CSVs provide one package, no Subscription in the namespace resolves. OLM has stopped
/// looking after the older one's Deployments, so a change to its annotations restarts nothing.
pub async fn hide_predecessor(cluster: &Cluster, task: &Task<'_>) {
    let mut cluster = cluster.clone();
    cluster.deadline = cluster.deadline.clamped(LEAST_TIME, BETWEEN_ROUNDS);
    for older in task.installed.iter().filter(|it| it.name() != task.release.csv.name()) {
        best_effort(hide_provisions(&cluster, older.name(), true).await);
    }
}

/// OLM has no way back from `Replacing`. From `Pending`, it makes the Deployments as they were.
pub async fn revive(cluster: &Cluster, name: &str) -> Result<()> {
    hide_provisions(cluster, name, false).await?;
    let pending = json!({"phase": "Pending", "reason": "NeedsReinstall", "message": "its successor is withdrawn"});
    let if_given_up =
        |csv: Option<&Csv>| Ok(csv.filter(|it| it.is_being_replaced()).map(|_| pending.clone()));
    cluster.old_api().update_status(name, &if_given_up).await
}

pub async fn clear_replaces(cluster: &Cluster, csv: &str) -> Result<()> {
    cluster
        .old_edit(Kind::CSV, csv, &|json| retain(json, "/spec", |key, _| key != "replaces"))
        .await
}

/// `csvs` are given as `NAMESPACE/NAME`.
pub async fn clear_alongside(cluster: &Cluster, crd: &str, csvs: &[String]) -> Result<()> {
    let stays = |key: &str, it: &Value| {
        !key.starts_with(INSTALLED_ALONGSIDE) || csvs.iter().all(|csv| it != csv)
    };
    cluster.old_edit(Kind::CRD, crd, &|json| retain(json, "/metadata/annotations", stays)).await
}

async fn hide_provisions(cluster: &Cluster, csv: &str, hide: bool) -> Result<()> {
    let edit = |json: &mut Value| {
        let may = !hide || view::<Csv>(json).is_ok_and(|csv| csv.is_being_replaced());
        let annotation =
            json.pointer_mut("/metadata/annotations").and_then(|all| all.get_mut(PROPERTIES));
        if let Some(Value::String(text)) = annotation.filter(|_| may) {
            *text = if hide {
                Properties::hide_provided(text)
            } else {
                Properties::unhide_provided(text)
            };
        }
    };
    cluster.old_edit(Kind::CSV, csv, &edit).await
}

fn retain(json: &mut Value, pointer: &str, stays: impl Fn(&str, &Value) -> bool) {
    let map = json.pointer_mut(pointer).and_then(Value::as_object_mut);
    map.into_iter().for_each(|map| map.retain(|key, value| stays(key, value)));
}

fn best_effort(outcome: Result<()>) {
    let _ = outcome.inspect_err(|error| tracing::debug!("{}", error.message));
}
