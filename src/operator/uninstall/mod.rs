//! Removes what `install` made.

mod decide;

use self::decide::{Action, Snapshot};
use super::footprint::Footprint;
use super::inventory::Inventory;
use super::labels;
use super::removal::{self, MANAGED_BY_OLM, Removal};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::Step;
use crate::text::printable;

pub async fn uninstall(removal: Removal<'_>, package: &str, delete_crds: bool) -> Result<()> {
    let cluster = removal.cluster;
    let mut snapshot = read(cluster, Inventory::read(cluster, package).await?).await?;
    let mut actions = snapshot.actions(delete_crds)?.into_iter();
    while let Some(action) = actions.next() {
        match action {
            Action::Delete(objects) => removal.delete(&objects).await?,
            Action::WaitUntilGone(objects) => removal.wait_until_gone(&objects).await?,
            Action::LookAgain if removal.dry_run => {}
            Action::LookAgain => {
                snapshot = read(cluster, snapshot.inventory).await?;
                actions = snapshot.actions(delete_crds)?.into_iter();
            }
        }
    }
    say_what_stays(&snapshot, delete_crds);
    Ok(())
}

async fn read(cluster: &Cluster, inventory: Inventory) -> Result<Snapshot> {
    let subscriptions = cluster.api().list().await?;
    let mut snapshot = Snapshot { inventory, subscriptions, ..Default::default() };
    snapshot.footprint.csvs = removal::original_csvs(cluster).within(None).list().await?;
    let csvs = Vec::from_iter(snapshot.csvs().0.iter().map(|it| Step::new(&Kind::CSV, it.name())));
    csvs.into_iter().for_each(|csv| snapshot.inventory.add(csv));
    let (inventory, is_installed) = (&snapshot.inventory, snapshot.is_installed());
    // What is not read needs no permission.
    if !is_installed && snapshot.has_neighbours() {
        return Ok(snapshot);
    }
    if is_installed {
        for name in inventory.names_of(&Kind::CRD) {
            snapshot.crds.extend(removal::get(cluster, Kind::CRD, name).await?);
        }
        snapshot.configmap = removal::get(cluster, Kind::CONFIG_MAP, &inventory.name()).await?;
        snapshot.plans = cluster.api().list().await?;
        snapshot.pods = cluster.api().labelled("pod-template-hash").list().await?;
    }
    snapshot.groups = cluster.api().list().await?;
    if is_installed || snapshot.groups.iter().any(labels::is_our_group) {
        let roles = (Kind::CLUSTER_ROLE, None, MANAGED_BY_OLM);
        snapshot.cluster_roles = removal::find(cluster, roles).await?;
    }
    let found = removal::footprint(cluster, inventory).await?;
    let (csvs, inventories) = (snapshot.footprint.csvs, Inventory::read_all(cluster).await?);
    Ok(Snapshot { footprint: Footprint { csvs, inventories, ..found }, ..snapshot })
}

fn say_what_stays(snapshot: &Snapshot, delete_crds: bool) {
    let Inventory { namespace, package, objects } = &snapshot.inventory;
    let (shared, own) = snapshot.crd_names();
    if objects.is_empty() {
        tracing::info!("{} is not installed in {namespace}", printable(package));
    }
    if delete_crds && objects.is_empty() {
        let help = "if an earlier uninstall left some, remove them with: kubectl delete crd";
        tracing::warn!(help, "no CRD is deleted, since nothing says which were its own");
    } else if delete_crds {
        shared.iter().for_each(|crd| tracing::warn!("{crd} stays, as another operator uses it"));
    } else if !own.is_empty() {
        let command = format!("kubectl delete crd {}", printable(&own.join(" ")));
        tracing::info!("the CRDs stay; to delete them and their resources: {command}");
    }
}
