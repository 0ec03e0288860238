//! Removes what `install` made.

mod decide;

use self::decide::{Action, Snapshot};
use super::footprint::{self, Cleanup, Footprint, Kept, MANAGED_BY_OLM};
use super::identity::Identity;
use super::inventory::Inventory;
use super::operators::{Operators, User, original_csvs};
use super::removal::Removal;
use super::{conversion, labels};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{InstallPlan, Step};
use crate::text::printable;

pub async fn uninstall(removal: Removal<'_>, package: &str, delete_crds: bool) -> Result<()> {
    let cluster = removal.cluster;
    let mut snapshot =
        read(cluster, Identity::new(Inventory::read(cluster, package).await?)).await?;
    let mut actions = snapshot.actions(delete_crds)?.into_iter();
    for dependent in snapshot.dependents() {
        let what =
            format!("{} requires {package}, and may stop working", User::operator(dependent));
        tracing::warn!("{}", printable(&what));
    }
    removal.add_marks(&snapshot.own).await?;
    while let Some(action) = actions.next() {
        match action {
            Action::Delete(objects) => removal.delete(&objects).await?,
            Action::WaitUntilGone(objects) => removal.wait_until_gone(&objects).await?,
            Action::HandOver(objects) => removal.hand_over(&objects, &snapshot.own).await?,
            _ if removal.dry_run => {}
            Action::DetachConversion { csv, crds } => {
                conversion::detach(cluster, &csv, &crds).await?;
            }
            Action::TurnOffConversion { crd, deployments } => {
                conversion::turn_off(cluster, &crd, &deployments).await?;
            }
            Action::LookAgain => {
                snapshot = read(cluster, snapshot.own).await?;
                actions = snapshot.actions(delete_crds)?.into_iter();
            }
        }
    }
    say_what_stays(&snapshot, delete_crds);
    Ok(())
}

async fn read(cluster: &Cluster, own: Identity) -> Result<Snapshot> {
    let subscriptions = cluster.old_api().list().await?;
    let mut it = Snapshot { own, subscriptions, ..Default::default() };
    it.operators.csvs = original_csvs(cluster).within(None).list().await?;
    let csvs = Vec::from_iter(it.csvs().0.iter().map(|it| Step::new(&Kind::CSV, it.name())));
    csvs.into_iter().for_each(|csv| it.own.inventory.add(csv));
    // What is not read needs no permission.
    if !it.is_installed() && it.has_neighbours() {
        return Ok(it);
    }
    it.operators = Operators::read_beside(cluster, it.operators.csvs).await?;
    it.own.learn(&it.operators.csvs, &it.operators.plans);
    // Somebody may have deleted the inventory, or cut it short.
    for step in it.own.plans(&it.operators.plans).into_iter().flat_map(InstallPlan::objects) {
        it.own.inventory.add(step);
    }
    let (inventory, is_installed) = (&it.own.inventory, it.is_installed());
    if is_installed {
        for name in inventory.names_of(&Kind::CRD) {
            it.crds.extend(footprint::get(cluster, Kind::CRD, name).await?);
        }
        it.configmap = footprint::get(cluster, Kind::CONFIG_MAP, &inventory.name()).await?;
        it.pods = cluster.old_api().labelled("pod-template-hash").list().await?;
    }
    it.groups = cluster.old_api().list().await?;
    if is_installed || it.groups.iter().any(labels::is_our_group) {
        it.cluster_roles =
            footprint::find(cluster, (Kind::CLUSTER_ROLE, None, MANAGED_BY_OLM)).await?;
    }
    Ok(Snapshot { footprint: Footprint::read(cluster, inventory).await?, ..it })
}

fn say_what_stays(snapshot: &Snapshot, delete_crds: bool) {
    let Inventory { namespace, package, objects } = &snapshot.own.inventory;
    let Cleanup { to_delete: own, to_keep: others } = snapshot.crds();
    if objects.is_empty() {
        tracing::info!("{} is not installed in {namespace}", printable(package));
    }
    Kept::warn(&snapshot.objects().to_keep);
    if delete_crds && objects.is_empty() {
        let help = "if an earlier uninstall left some, remove them with: kubectl delete crd";
        tracing::warn!(help, "no CRD is deleted, since nothing says which were its own");
    } else if delete_crds {
        Kept::warn(&others);
    } else if !own.is_empty() {
        let names = Vec::from_iter(own.iter().map(|crd| crd.object.name()));
        let command = format!("kubectl delete crd {}", printable(&names.join(" ")));
        tracing::info!("the CRDs stay; to delete them and their resources: {command}");
    }
}
