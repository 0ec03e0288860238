//! Follows operators until they run, or until it is clear why they do not.

mod assessment;
mod follower;
mod lineage;
mod olm;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;
mod workload;

use std::time::Duration;

use kube::core::subresource::LogParams;
use tokio::time::{Instant, timeout_at};

use self::assessment::{Assessment, Crash};
use self::follower::Follower;
pub use self::report::Report;
use self::snapshot::{Snapshot, Watcher};

use super::problem::Problem;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, Pod, names};
use crate::olm::Csv;
use crate::olm::labels::COPIED_FROM;
use crate::text::printable;

/// Enough for a stack trace's end, and still one screen.
const LOG_LINES: i64 = 20;
const LOG_BYTES: i64 = 16 << 10;
/// Logs are read after the deadline too, within the grace that a run is given.
const LEAST_TIME_FOR_LOGS: Duration = Duration::from_millis(1500);
/// A kubelet that cannot be reached must not hold up a cause that is known.
const MOST_TIME_FOR_LOGS: Duration = Duration::from_secs(10);

/// Gives a report for each of `names`, which are packages or CSVs. An operator that does not come
/// up is no error here.
pub async fn verify(cluster: &Cluster, names: &[&str]) -> Result<Vec<Report>> {
    let mut watcher = Watcher::start(cluster).await?;
    let mut followers = Vec::new();
    for name in names {
        let mut follower = Follower::new(name);
        if follower.lineage.objects(&watcher.snapshot).is_empty() {
            follower.latest.blame(absence(cluster, name, &watcher.snapshot).await?, None);
            follower.is_done = true;
        }
        followers.push(follower);
    }
    let deadline = cluster.deadline.at;
    loop {
        let now = Instant::now();
        for follower in followers.iter_mut().filter(|it| !it.is_done) {
            follower.look(&watcher.snapshot, now);
        }
        let open = followers.iter().filter(|follower| !follower.is_done);
        let alarm = open.map(|follower| follower.alarm().unwrap_or(deadline).min(deadline)).min();
        let Some(alarm) = alarm.filter(|_| now < deadline) else { break };
        match timeout_at(alarm, watcher.advance()).await {
            Ok(Err(error)) if Instant::now() < deadline => return Err(error),
            _ => {}
        }
    }
    let mut cluster = cluster.clone();
    cluster.deadline = cluster.deadline.clamped(LEAST_TIME_FOR_LOGS, MOST_TIME_FOR_LOGS);
    let mut reports = Vec::new();
    for follower in followers {
        let Assessment { mut report, crash, remark, .. } = follower.finish();
        report.namespace.clone_from(&cluster.namespace);
        if let Some(crash) = crash {
            report.log = last_lines(&cluster, &crash).await;
        }
        if let Some(remark) = remark {
            tracing::warn!("{}", printable(&remark));
        }
        reports.push(report);
    }
    Ok(reports)
}

async fn absence(cluster: &Cluster, name: &str, snapshot: &Snapshot) -> Result<Problem> {
    // Whoever may not ask gets the answer below.
    if let Ok(None) = cluster.metadata(Kind::NAMESPACE).get(&cluster.namespace).await {
        return Ok(Problem::new("the namespace does not exist", "choose another with -n"));
    }
    let copies = cluster.api::<Csv>().labelled(COPIED_FROM).list().await?;
    let is_it = |it: &&Csv| it.name() == name || it.is_of_package(name);
    let help = match copies.iter().find(is_it).map(|copy| copy.label(COPIED_FROM)) {
        Some(home) => format!("it watches this namespace, but runs in another: use -n {home}"),
        None if snapshot.csvs.is_empty() => "choose another namespace with -n".into(),
        None => format!("the namespace has: {}", names(&snapshot.csvs)),
    };
    Ok(Problem::new("the namespace has no package or CSV of that name", help))
}

/// A log that cannot be read must not hide the cause that is known.
async fn last_lines(cluster: &Cluster, Crash { pod, container }: &Crash) -> Vec<String> {
    let limited = LogParams { limit_bytes: Some(LOG_BYTES), ..LogParams::default() };
    // Which of the two is the run that crashed depends on the moment, and on the kubelet's version.
    for previous in [true, false] {
        let (container, tail_lines) = (Some(container.clone()), Some(LOG_LINES));
        let params = LogParams { container, previous, tail_lines, ..limited.clone() };
        match cluster.api::<Pod>().logs(pod, &params).await {
            Ok(Some(log)) if !log.starts_with(b"unable to retrieve container logs") => {
                return String::from_utf8_lossy(&log).lines().map(str::to_owned).collect();
            }
            Ok(_) => {}
            Err(error) => tracing::debug!("{}", error.message),
        }
    }
    Vec::new()
}
