//! The operators that `install` has recorded, which tell us of one that is gone without a trace.

use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::Kind;
use crate::reason::Reason;
use crate::toolbox::cluster::unless_forbidden;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::problem::Problem;

/// The inventories that list a CSV, in the chosen namespace or in all. Gives `None` if the user may
/// not list ConfigMaps there.
pub async fn read(cluster: &Cluster, all_namespaces: bool) -> Result<Option<Vec<Inventory>>> {
    let inventories = if all_namespaces {
        Inventory::read_all(cluster).await
    } else {
        read_in_namespace(cluster).await
    };
    let Some(mut inventories) = unless_forbidden(inventories)? else { return Ok(None) };
    inventories.retain(|inventory| {
        !inventory.package.is_empty() && !inventory.names_of(&Kind::CSV).is_empty()
    });
    Ok(Some(inventories))
}

async fn read_in_namespace(cluster: &Cluster) -> Result<Vec<Inventory>> {
    let namespace = Some(cluster.namespace.as_str());
    let mut inventories = Vec::new();
    for configmap in
        LiveObject::list(cluster, Kind::CONFIG_MAP, namespace, labels::INVENTORY).await?
    {
        let inventory = Inventory::read(cluster, configmap.annotation(labels::PACKAGE)).await;
        // A damaged one must not hide the other operators.
        inventories.extend(ErrorKind::Refused.tolerated(inventory)?);
    }
    Ok(inventories)
}

/// Whether `name` is the inventory's package or one of its CSVs.
pub fn is_about(inventory: &Inventory, name: &str) -> bool {
    inventory.package == name || inventory.names_of(&Kind::CSV).contains(&name)
}

/// `uninstall` deletes the inventory last, so this is also what it leaves if it is interrupted.
pub fn gone(inventory: &Inventory) -> Problem {
    Problem::new(
        format!(
            "configmap/{} records it as installed, but its CSV and its InstallPlan are gone",
            inventory.name()
        ),
        "install it again, or remove what is left of it with `uninstall`",
    )
    .reason(Reason::OperatorNotFound)
}
