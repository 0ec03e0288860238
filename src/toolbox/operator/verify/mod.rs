//! Follows operators until they run, or until it is clear why they do not.

mod assessment;
mod follower;
mod lineage;
mod olm;
mod report;
mod snapshot;
mod subscription;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::BTreeSet;
use std::time::Duration;

use kube::core::subresource::LogParams;
use tokio::time::{Instant, timeout_at};

use self::assessment::{Assessment, Crash};
use self::follower::Follower;
pub use self::lineage::Sought;
pub use self::report::Report;
use self::snapshot::{Snapshot, Watcher};

use super::labels::PACKAGE;
use super::operators::original_csvs;
use super::problem::Problem;
use crate::cluster::{Cluster, missing_namespace};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, Pod, joined_names};
use crate::names::is_dns_label;
use crate::olm::Csv;
use crate::olm::labels::COPIED_FROM;
use crate::pack::labels::SKIPPED;
use crate::text::printable;
use crate::toolbox::olm::Subscription;

/// Enough for a stack trace's end, and still one screen.
const LOG_LINES: i64 = 20;
const LOG_BYTES: i64 = 16 << 10;
/// Logs are read after the deadline too, within the grace that a run is given.
const LEAST_TIME_FOR_LOGS: Duration = Duration::from_millis(1500);
/// A kubelet that cannot be reached must not hold up a cause that is known.
const MOST_TIME_FOR_LOGS: Duration = Duration::from_secs(10);

/// Gives a report on each. An operator that does not come up is no error here.
pub async fn verify(cluster: &Cluster, all: Vec<Sought>) -> Result<Vec<Report>> {
    let mut watcher = Watcher::start(cluster).await?;
    let (mut followers, mut shown) = (Vec::new(), BTreeSet::new());
    for sought in all {
        let (name, mut follower) = (&sought.name.clone(), Follower::new(sought));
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
            for line in follower.look(&watcher.snapshot, now, &mut shown) {
                tracing::info!("{line}");
            }
        }
        let open = followers.iter().filter(|follower| !follower.is_done);
        let alarm = open.map(|follower| follower.alarm().unwrap_or(deadline).min(deadline)).min();
        let Some(alarm) = alarm.filter(|_| now < deadline) else { break };
        match timeout_at(alarm, watcher.advance()).await {
            Ok(Err(error)) if Instant::now() < deadline => return Err(error),
            _ => {}
        }
    }
    let mut reports = Vec::new();
    for follower in followers {
        reports.push(complete(cluster, follower.finish()).await);
    }
    Ok(reports)
}

/// How each operator stands at this moment, in the chosen namespace or in all.
pub async fn survey(cluster: &Cluster, everywhere: bool) -> Result<Vec<Report>> {
    let mut namespaces = BTreeSet::from_iter((!everywhere).then(|| cluster.namespace.clone()));
    if everywhere {
        let csvs = original_csvs(cluster).within(None).list().await?;
        let subscriptions = cluster.old_api::<Subscription>().within(None).list().await?;
        namespaces.extend(csvs.into_iter().filter_map(|it| it.metadata.namespace));
        namespaces.extend(subscriptions.into_iter().filter_map(|it| it.metadata.namespace));
        let plans = cluster.metadata(Kind::INSTALL_PLAN).within(None).list().await?;
        let ours = plans.into_iter().filter(|it| !it.annotation(PACKAGE).is_empty());
        namespaces.extend(ours.map(|it| it.metadata.namespace));
    } else if let Ok(None) = cluster.metadata(Kind::NAMESPACE).get(&cluster.namespace).await {
        return Err(missing_namespace(&cluster.namespace));
    }
    let (mut reports, mut cluster) = (Vec::new(), cluster.clone());
    for namespace in namespaces {
        cluster.namespace = namespace;
        let snapshot = Watcher::start(&cluster).await?.snapshot;
        for name in operators(&snapshot) {
            let mut follower = Follower::new(Sought::named(&name));
            follower.look(&snapshot, Instant::now(), &mut BTreeSet::new());
            reports.push(complete(&cluster, follower.finish()).await);
        }
    }
    Ok(reports)
}

/// Each by its package, or by its last CSV if it has none.
fn operators(Snapshot { subscriptions, plans, csvs, .. }: &Snapshot) -> BTreeSet<String> {
    let csvs = Vec::from_iter(csvs);
    let last = csvs.iter().filter(|csv| !csv.is_replaced(&csvs));
    let subscribed = |csv: &Csv| {
        subscriptions.iter().find(|it| it.manages(csv.name())).map(|it| it.spec.package.clone())
    };
    let installed = last
        .map(|csv| csv.package().or_else(|| subscribed(csv)).unwrap_or_else(|| csv.name().into()));
    let planned = plans.iter().map(|plan| plan.annotation(PACKAGE).to_owned());
    let all =
        subscriptions.iter().map(|it| it.spec.package.clone()).chain(installed).chain(planned);
    all.filter(|name| !name.is_empty()).collect()
}

/// Adds what no watch tells.
async fn complete(
    cluster: &Cluster,
    Assessment { mut report, crash, unpacked, .. }: Assessment,
) -> Report {
    let mut cluster = cluster.clone();
    cluster.deadline = cluster.deadline.clamped(LEAST_TIME_FOR_LOGS, MOST_TIME_FOR_LOGS);
    report.namespace.clone_from(&cluster.namespace);
    if let Some(crash) = crash {
        report.log = last_lines(&cluster, &crash).await;
    }
    if let Some(crate::toolbox::olm::BundleReference { namespace, name, .. }) =
        unpacked.filter(|it| is_dns_label(&it.namespace))
        && let Ok(Some(stored)) =
            cluster.metadata(Kind::CONFIG_MAP).within(Some(&namespace)).get(&name).await
    {
        let skipped = stored.annotation(SKIPPED).lines();
        report.warnings.extend(
            skipped.map(|it| format!("it lacks a manifest of its bundle, which OLM skipped: {it}")),
        );
    }
    for warning in &report.warnings {
        tracing::warn!("{}", printable(&format!("{}: {warning}", report.name)));
    }
    report
}

async fn absence(cluster: &Cluster, name: &str, snapshot: &Snapshot) -> Result<Problem> {
    // Whoever may not ask gets the answer below.
    if let Ok(None) = cluster.metadata(Kind::NAMESPACE).get(&cluster.namespace).await {
        return Ok(Problem::new("the namespace does not exist", "choose another with -n"));
    }
    let copies = cluster.old_api::<Csv>().labelled(COPIED_FROM).list().await?;
    let is_it = |it: &&Csv| it.name() == name || it.is_of_package(name);
    let help = match copies.iter().find(is_it).map(|copy| copy.label(COPIED_FROM)) {
        Some(home) => format!("it watches this namespace, but runs in another: use -n {home}"),
        None if snapshot.csvs.is_empty() => "choose another namespace with -n".into(),
        None => format!("the namespace has: {}", joined_names(&snapshot.csvs)),
    };
    Ok(Problem::new(
        "the namespace has no package or CSV of that name, and no such Subscription",
        help,
    ))
}

/// A log that cannot be read must not hide the cause that is known.
async fn last_lines(cluster: &Cluster, Crash { pod, container }: &Crash) -> Vec<String> {
    let limited = LogParams { limit_bytes: Some(LOG_BYTES), ..LogParams::default() };
    // Which of the two is the run that crashed depends on the moment, and on the kubelet's version.
    for previous in [true, false] {
        let (container, tail_lines) = (Some(container.clone()), Some(LOG_LINES));
        let params = LogParams { container, previous, tail_lines, ..limited.clone() };
        match cluster.old_api::<Pod>().logs(pod, &params).await {
            Ok(Some(log)) if !log.starts_with(b"unable to retrieve container logs") => {
                return String::from_utf8_lossy(&log).lines().map(str::to_owned).collect();
            }
            Ok(_) => {}
            Err(error) => tracing::debug!("{}", error.message),
        }
    }
    Vec::new()
}
