//! The writes to the CSV, before and after the plan.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::new_csv::NewCsv;
use super::role_copies;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::Csv;
use crate::toolbox::json::merge;
use crate::toolbox::operator::install::release::Release;
use crate::toolbox::operator::install::{edits, workarounds};
use crate::toolbox::operator::labels;

/// Marks the CSV as no longer that of any bundle. Its edits have been accepted by now, and must not
/// stop the run that finishes an interrupted one.
pub async fn mark_as_changing(cluster: &Cluster, csv_name: &str) -> Result<()> {
    let mark = |csv: &mut Csv| {
        if !labels::is_foreign(csv) {
            csv.labels_mut().insert(labels::FINGERPRINT.into(), labels::CHANGING.into());
        }
        edits::forget(csv);
        Ok(())
    };
    cluster.edit(&cluster.api(), csv_name, mark).await
}

pub async fn is_updated(cluster: &Cluster, release: &Release) -> Result<bool> {
    let csv = cluster.api::<Csv>().get_opt(release.csv.name()).await?;
    Ok(csv.and_then(|csv| labels::fingerprint(&csv)).as_ref() == Some(&release.fingerprint))
}

/// This comes after the release's plan is complete.
pub async fn update_csv(cluster: &Cluster, release: &Release, new: &NewCsv) -> Result<()> {
    let name = release.csv.name();
    let old = cluster.api::<Csv>().get(name).await?;
    if let Some(targets) = old.targets() {
        role_copies::create(cluster, &release.csv, &targets).await?;
    }
    for deployment in &old.strategy().deployments {
        if !release.csv.has_deployment(&deployment.name) {
            keep_running(cluster, &deployment.name, &old).await?;
        }
    }

    cluster.edit_json(&Kind::CSV, name, |live| Ok(new.written_over(live))).await?;
    workarounds::notice_change(cluster, name).await
}

/// The spec is written again, so that it matches the label even if another install came between.
pub async fn record_fingerprint(cluster: &Cluster, release: &Release, new: &NewCsv) -> Result<()> {
    let with_fingerprint = |live: &Value| {
        let mut csv = new.written_over(live);
        merge(
            &mut csv,
            json!({"metadata": {"labels": {labels::FINGERPRINT: release.fingerprint}}}),
        );
        Ok(csv)
    };
    cluster.edit_json(&Kind::CSV, release.csv.name(), with_fingerprint).await
}

/// OLM deletes a Deployment that its owner no longer names, without waiting for the one that takes
/// its place. Without the owner reference, it runs until we delete it.
async fn keep_running(cluster: &Cluster, name: &str, csv: &Csv) -> Result<()> {
    let disown = |deployment: &mut Deployment| {
        if let Some(owners) = &mut deployment.metadata.owner_references {
            owners.retain(|owner| Some(&owner.uid) != csv.metadata.uid.as_ref());
        }
        Ok(())
    };
    cluster.edit(&cluster.api(), name, disown).await
}
