//! Follows operators until they run, or until it is clear why they do not.

mod advice;
mod assessment;
mod cause;
mod crd;
mod csv;
mod details;
mod group;
mod lookup;
mod operator;
mod plan;
mod records;
mod report;
mod requirements;
mod rollout;
mod snapshot;
mod subscription;
#[cfg(test)]
mod tests;
mod tracker;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ListParams;
use tokio::time::{Instant, timeout_at};

use self::details::complete_report;
pub use self::lookup::OperatorQuery;
pub use self::report::Report;
use self::snapshot::{Snapshot, Watcher};
use self::tracker::Tracker;
use super::live::LiveObject;
use super::operators::list_original_csvs;
use super::problem::Problem;
use super::{labels, shares};
use crate::cluster::{Cluster, list_all, missing_namespace};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::Csv;
use crate::olm::labels::COPIED_FROM;
use crate::reason::Reason;
use crate::toolbox::object_ext::{MetadataExt, joined_names};
use crate::toolbox::olm::Subscription;

/// Returns a report on each operator. An operator that does not come up is not an error here.
pub async fn verify(cluster: &Cluster, queries: Vec<OperatorQuery>) -> Result<Vec<Report>> {
    let mut watcher = Watcher::start(cluster).await?;
    let mut trackers = Vec::new();
    for query in queries {
        let mut tracker = Tracker::new(query);
        if tracker.lookup.find(&watcher.snapshot).is_empty() {
            explain_absence(cluster, &mut tracker, &watcher.snapshot).await?;
        }
        trackers.push(tracker);
    }

    track_until_done(&mut trackers, &mut watcher, cluster.deadline.at).await?;

    let mut reports = Vec::new();
    for tracker in trackers {
        reports.push(complete_report(cluster, tracker.finish()).await);
    }
    Ok(reports)
}

async fn track_until_done(
    trackers: &mut [Tracker],
    watcher: &mut Watcher,
    deadline: Instant,
) -> Result<()> {
    let mut shown = BTreeSet::new();
    loop {
        let now = Instant::now();
        let mut wake_at = deadline;
        for tracker in trackers.iter_mut().filter(|tracker| !tracker.is_done) {
            for line in tracker.update(&watcher.snapshot, now, &mut shown) {
                tracing::info!("{line}");
            }
            if !tracker.is_done
                && let Some(next_update) = tracker.next_update()
            {
                wake_at = wake_at.min(next_update);
            }
        }
        if now >= deadline || trackers.iter().all(|tracker| tracker.is_done) {
            return Ok(());
        }

        // After the deadline, the last states say more than the failure of a watch.
        if let Ok(Err(error)) = timeout_at(wake_at, watcher.next_change()).await
            && Instant::now() < deadline
        {
            return Err(error);
        }
    }
}

async fn explain_absence(
    cluster: &Cluster,
    tracker: &mut Tracker,
    snapshot: &Snapshot,
) -> Result<()> {
    let name = &tracker.lookup.name;
    let inventories = records::read(cluster, false).await?.unwrap_or_default();
    if let Some(inventory) = inventories.iter().find(|inventory| records::is_about(inventory, name))
    {
        tracker.lookup.package = Some(inventory.package.clone());
        // The name may be that of a CSV which a newer one has replaced.
        if tracker.lookup.find(snapshot).is_empty() {
            tracker.fail(records::gone(inventory));
        }
    } else {
        tracker.fail(explain_not_found(cluster, name, snapshot).await?);
    }
    Ok(())
}

async fn explain_not_found(cluster: &Cluster, name: &str, snapshot: &Snapshot) -> Result<Problem> {
    if is_namespace_missing(cluster).await {
        return Ok(Problem::new("the namespace does not exist", "choose another with -n")
            .reason(Reason::NamespaceNotFound));
    }
    let copies: Vec<Csv> =
        list_all(&cluster.api(), ListParams::default().labels(COPIED_FROM)).await?;
    let help = match copies.iter().find(|copy| copy.name() == name || copy.is_of_package(name)) {
        Some(copy) => {
            let namespace = copy.label(COPIED_FROM);
            format!("it watches this namespace, but runs in another: use -n {namespace}")
        }
        None if snapshot.csvs.is_empty() => "choose another namespace with -n".into(),
        None => format!("the namespace has: {}", joined_names(&snapshot.csvs)),
    };
    Ok(Problem::new(
        "the namespace has no package or CSV of that name, and no such Subscription",
        help,
    )
    .reason(Reason::OperatorNotFound))
}

/// For a user who may not read the namespace, it is assumed to exist.
async fn is_namespace_missing(cluster: &Cluster) -> bool {
    matches!(LiveObject::get(cluster, Kind::NAMESPACE, &cluster.namespace).await, Ok(None))
}

/// Reports the present state of each operator, in the chosen namespace or in all, without waiting.
pub async fn list_operators(cluster: &Cluster, all_namespaces: bool) -> Result<Vec<Report>> {
    let mut namespaces = if all_namespaces {
        namespaces_with_operators(cluster).await?
    } else if is_namespace_missing(cluster).await {
        return Err(missing_namespace(&cluster.namespace));
    } else {
        BTreeSet::from([cluster.namespace.clone()])
    };

    let inventories = records::read(cluster, all_namespaces).await?.unwrap_or_else(|| {
        tracing::warn!("you may not list ConfigMaps, so an operator that is gone is not shown");
        Vec::new()
    });
    namespaces.extend(inventories.iter().map(|inventory| inventory.namespace.clone()));

    let mut cluster = cluster.clone();
    let mut reports = Vec::new();
    for namespace in namespaces {
        cluster.namespace = namespace;
        let snapshot = Watcher::start(&cluster).await?.snapshot;
        let mut trackers = BTreeMap::new();
        for name in operator_names(&snapshot) {
            let mut tracker = Tracker::new(OperatorQuery::named(&name));
            tracker.update(&snapshot, Instant::now(), &mut BTreeSet::new());
            trackers.insert(name, tracker);
        }
        for inventory in inventories.iter().filter(|found| found.namespace == cluster.namespace) {
            let mut tracker = Tracker::new(OperatorQuery::named(&inventory.package));
            if tracker.lookup.find(&snapshot).is_empty() {
                tracker.lookup.package = Some(inventory.package.clone());
                tracker.fail(records::gone(inventory));
                trackers.insert(inventory.package.clone(), tracker);
            }
        }
        for tracker in trackers.into_values() {
            reports.push(complete_report(&cluster, tracker.finish()).await);
        }
    }
    Ok(reports)
}

async fn namespaces_with_operators(cluster: &Cluster) -> Result<BTreeSet<String>> {
    let mut namespaces = BTreeSet::new();
    for csv in list_original_csvs(cluster).await? {
        namespaces.insert(csv.namespace_name().to_owned());
    }
    for subscription in list_all(&cluster.api_all::<Subscription>(), ListParams::default()).await? {
        namespaces.insert(subscription.namespace_name().to_owned());
    }
    for plan in shares::split(list_all(&cluster.api_all(), ListParams::default()).await?) {
        if !plan.annotation(labels::PACKAGE).is_empty() {
            namespaces.insert(plan.namespace_name().to_owned());
        }
    }
    Ok(namespaces)
}

/// Names each operator by its package or, if it has none, by its latest CSV.
fn operator_names(snapshot: &Snapshot) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for subscription in &snapshot.subscriptions {
        names.insert(subscription.spec.package.clone());
    }
    for plan in &snapshot.plans {
        names.insert(plan.annotation(labels::PACKAGE).to_owned());
    }
    let csvs: Vec<&Csv> = snapshot.csvs.iter().collect();
    for csv in csvs.iter().filter(|csv| !csv.is_replaced(&csvs)) {
        if let Some(package) = csv.package() {
            names.insert(package);
        } else if let Some(package) = snapshot.hand_written.package_of(csv.name()) {
            names.insert(package.to_owned());
        } else if !snapshot
            .subscriptions
            .iter()
            .any(|subscription| subscription.manages(csv.name()))
        {
            names.insert(csv.name().to_owned());
        }
    }
    names.remove("");
    names
}
