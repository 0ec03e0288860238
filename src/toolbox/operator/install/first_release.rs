//! Knows an operator again that the first release installed, whose fingerprint is one of bytes.

use serde_json::json;

use super::fingerprint;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::Task;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, merge};
use crate::names;
use crate::store::StoredBundle;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::labels;

/// The fingerprint under which this very bundle is installed, if that is not its present one.
pub async fn fingerprint_of(
    cluster: &Cluster,
    snapshot: &Snapshot,
    release: &Release,
) -> Result<Option<String>> {
    let name = release.csv.name();
    let plans =
        snapshot.operators.plans.iter().filter(|it| it.namespace_name() == snapshot.namespace);
    let planned = plans.filter(|it| it.spec.csv_names.iter().any(|it| it == name));
    let planned = planned.map(|it| it.annotation(labels::FINGERPRINT).to_owned());
    let installed =
        snapshot.csvs_here().filter(|it| it.name() == name).filter_map(labels::fingerprint);
    let Some(theirs) = installed.chain(planned).next().filter(|it| *it != release.fingerprint)
    else {
        return Ok(None);
    };
    if theirs == release.fingerprint_of_bytes {
        return Ok(Some(theirs));
    }
    let inventory = Inventory::empty(&snapshot.namespace, &release.package).name();
    let inventory = cluster.metadata(Kind::CONFIG_MAP).get(&inventory).await?.unwrap_or_default();
    let is_same = inventory.annotation(labels::SAME_BUNDLE)
        == format!("{theirs}={}", release.fingerprint)
        || stored_meaning(cluster, &names::generated(name, &theirs)).await?.as_ref()
            == Some(&release.fingerprint);
    Ok(is_same.then_some(theirs))
}

/// The stored bundle goes with its plan, and going back to it must not restart the operator.
pub async fn note_meaning(cluster: &Cluster, task: &Task<'_>) -> Result<()> {
    for plan in task.plans.iter().filter(|it| it.annotation(labels::MARKS_OBJECTS).is_empty()) {
        if let Some(meaning) = stored_meaning(cluster, plan.name()).await? {
            let pair = format!("{}={meaning}", plan.annotation(labels::FINGERPRINT));
            let note = json!({"metadata": {"annotations": {labels::SAME_BUNDLE: pair}}});
            cluster
                .old_edit(Kind::CONFIG_MAP, &task.own.inventory.name(), &|it| {
                    merge(it, note.clone())
                })
                .await?;
        }
    }
    Ok(())
}

async fn stored_meaning(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    let stored = StoredBundle::read(cluster, &cluster.namespace, name).await?;
    let meaning = |it: StoredBundle| {
        fingerprint::of_bundle(
            &it.files().ok()?.check_without_lint(crate::bundle::Rules::Ours).ok()?.bundle?,
        )
        .ok()
    };
    Ok(tokio::task::spawn_blocking(move || stored.and_then(meaning)).await?)
}
