//! Removes what `install` created.

mod decide;
mod snapshot;

use self::decide::Action;
use self::snapshot::Snapshot;
use super::installed::InstalledPackage;
use super::inventory::Inventory;
use super::live::LiveObject;
use super::operators::describe_csv;
use super::remover::Remover;
use super::{conversion, labels, migration};
use crate::error::Result;
use crate::k8s::ObjectExt;
use crate::text::printable;

pub async fn uninstall(remover: Remover<'_>, package: &str, delete_crds: bool) -> Result<()> {
    let cluster = remover.cluster;
    let installed = InstalledPackage::new(Inventory::read(cluster, package).await?);
    let mut snapshot = Snapshot::read(cluster, installed).await?;
    let mut actions = decide::actions(&snapshot, delete_crds)?.into_iter();

    for dependent in decide::dependents(&snapshot) {
        let warning =
            format!("{} requires {package}, and may stop working", describe_csv(dependent));
        tracing::warn!("{}", printable(&warning));
    }
    migration::mark_objects(&remover, &snapshot.installed).await?;

    while let Some(action) = actions.next() {
        match action {
            Action::Delete(objects) => remover.delete(&objects).await?,
            Action::RemovePlans(plans) => {
                remover.remove_plans(&plans.iter().collect::<Vec<_>>()).await?;
                for plan in plans.iter().filter(|plan| !labels::is_our_plan(plan)) {
                    let name = plan.name();
                    tracing::info!(
                        "installplan/{name} loses the steps of {}; it stays, and so do the ConfigMaps that it owns",
                        printable(package)
                    );
                }
            }
            Action::WaitUntilGone(objects) => remover.wait_until_gone(&objects).await?,
            Action::TransferSharedObjects(objects) => {
                remover.transfer(&objects, &snapshot.installed).await?;
            }
            // The remover handles a dry run itself, and the actions below print nothing.
            _ if remover.dry_run => {}
            Action::DetachConversion { csv, crds } => {
                conversion::detach(cluster, &csv, &crds).await?;
            }
            Action::TurnOffConversion { crd, deployments } => {
                conversion::turn_off(cluster, &crd, &deployments).await?;
            }
            Action::ReadClusterAgain => {
                snapshot = Snapshot::read(cluster, snapshot.installed).await?;
                actions = decide::actions(&snapshot, delete_crds)?.into_iter();
            }
        }
    }
    log_what_remains(&snapshot, delete_crds);
    Ok(())
}

fn log_what_remains(snapshot: &Snapshot, delete_crds: bool) {
    if !snapshot.is_installed() {
        let package = printable(snapshot.installed.package());
        tracing::info!("{package} is not installed in {}", snapshot.installed.namespace());
        if delete_crds {
            let help = "if an earlier uninstall left some, find them with: kubectl get crds";
            tracing::warn!(help, "no CRD is deleted, since nothing says which were its own");
        }
        return;
    }

    snapshot.object_cleanup().warn_of_kept_objects();
    let crds = snapshot.crd_cleanup();
    if delete_crds {
        crds.warn_of_kept_objects();
    } else if !crds.to_delete.is_empty() {
        let names: Vec<&str> = crds.to_delete.iter().map(LiveObject::name).collect();
        let command = format!("kubectl delete crd {}", printable(&names.join(" ")));
        tracing::info!("the CRDs stay; to delete them and their resources: {command}");
    }
}
