//! Removes what `install` made. The record goes last, so an interrupted run can be repeated.

use serde_json::Value;

use super::record::Record;
use super::removal::{Doomed, Removal};
use super::verify::is_pod_of;
use super::{Problem, Tell, csv, marks};
use crate::cluster::{Cluster, Kind};
use crate::error::Result;
use crate::json::Fields;
use crate::text::printable;

#[derive(Clone, Copy, Debug)]
pub struct UninstallOptions {
    pub delete_crds: bool,
    pub dry_run: bool,
}

pub async fn uninstall(
    cluster: &Cluster,
    package: &str,
    options: UninstallOptions,
    tell: Tell<'_>,
) -> Result<()> {
    let namespace = cluster.namespace.as_str();
    let subscriptions = cluster.objects::<Value>(Kind::SUBSCRIPTION).list().await?;
    let record = Record::read(cluster, package).await?;
    let everywhere = csv::originals(cluster, None).list().await?;
    let here: Vec<_> = everywhere.iter().filter(|it| it.namespace() == namespace).collect();
    let (csvs, others): (Vec<_>, Vec<_>) = everywhere.iter().partition(|it| {
        it.namespace() == namespace && csv::package(it).as_deref() == Some(package)
    });
    if let Some(problem) = objection(package, &subscriptions, &here, &csvs) {
        return Err(problem.into());
    }
    let removal = Removal { cluster, dry_run: options.dry_run, tell };
    let has_neighbours =
        !subscriptions.is_empty() || others.iter().any(|other| other.namespace() == namespace);
    if record.objects.is_empty() && csvs.is_empty() {
        tracing::info!("{} is not installed in {namespace}", printable(package));
        if options.delete_crds {
            let help = "if an earlier uninstall left some, remove them with: kubectl delete crd";
            tracing::warn!(help, "no CRD is deleted, since nothing says which were its own");
        }
        // An install may have been cut off when the group was all that it had made.
        return remove_unused_group(&removal, &record, has_neighbours).await;
    }

    removal.remove_plans(package).await?;
    let (shared, crds): (Vec<_>, Vec<_>) = (record.names_of(&Kind::CRD).into_iter())
        .partition(|crd| others.iter().any(|other| csv::uses_crd(other, crd)));
    if options.delete_crds {
        // While the operator still runs, so that it can see to its resources' finalizers.
        removal.remove(&named(cluster, &Kind::CRD, &crds).await?).await?;
        shared.iter().for_each(|crd| tracing::warn!("{crd} stays, as another operator uses it"));
    }
    removal.remove_operator(&record, &csvs).await?;
    let is_for_crd = |role: &Value| role.owners().iter().any(|it| crds.contains(&it.text("/name")));
    removal.remove(&removal.roles_of_olm(&is_for_crd).await?).await?;

    let deployments = record.names_of(&Kind::DEPLOYMENT);
    let is_ours = |pod: &Value| {
        deployments.iter().any(|name| is_pod_of(pod, name))
            && csv::package(pod).as_deref() == Some(package)
    };
    let pods = removal.find(&Kind::POD, Some(namespace), "pod-template-hash", &is_ours).await?;
    removal.await_end(&pods).await?;

    remove_unused_group(&removal, &record, has_neighbours).await?;
    removal.remove(&named(cluster, &Kind::CONFIG_MAP, &[&record.name()]).await?).await?;
    if !options.delete_crds && !crds.is_empty() {
        let crds = printable(&crds.join(" ")).to_string();
        tracing::info!(
            "the CRDs stay; to delete them and their resources: kubectl delete crd {crds}"
        );
    }
    Ok(())
}

fn objection(
    package: &str,
    subscriptions: &[Value],
    here: &[&Value],
    csvs: &[&Value],
) -> Option<Problem> {
    let mistaken = here.iter().find(|it| it.name() == package && csvs.is_empty());
    let mistaken = mistaken.map(|it| match csv::package(it) {
        Some(real) => {
            Problem::new(format!("{package} is a CSV"), format!("name its package: {real}"))
        }
        None => csv::not_ours(it),
    });
    let foreign = csvs.iter().find(|it| !csv::is_ours(it, csvs)).map(|it| csv::not_ours(it));
    csv::managed_elsewhere(subscriptions, package, csvs).or(foreign).or(mistaken)
}

async fn named(cluster: &Cluster, kind: &Kind, names: &[&str]) -> Result<Vec<Doomed>> {
    let mut found = Vec::new();
    for name in names {
        found.extend(cluster.objects::<Value>(kind.clone()).get(name).await?);
    }
    Ok(Doomed::all(kind, &found))
}

async fn remove_unused_group(
    removal: &Removal<'_>,
    record: &Record,
    has_neighbours: bool,
) -> Result<()> {
    let namespace = removal.cluster.namespace.as_str();
    // An operator that is on its way has a record, and no CSV yet.
    if has_neighbours
        || record.others(removal.cluster).await?.iter().any(|it| it.namespace == namespace)
    {
        return Ok(());
    }
    let groups = removal.cluster.objects::<Value>(Kind::OPERATOR_GROUP).list().await?;
    for group in groups.iter().filter(|group| marks::is_ours(group)) {
        let is_its = |role: &Value| {
            ["olm.owner.kind", "olm.owner.namespace", "olm.owner"].map(|key| role.label(key))
                == [&Kind::OPERATOR_GROUP.name, namespace, group.name()]
        };
        removal.remove(&[Doomed::new(&Kind::OPERATOR_GROUP, group)]).await?;
        removal.remove(&removal.roles_of_olm(&is_its).await?).await?;
    }
    Ok(())
}
