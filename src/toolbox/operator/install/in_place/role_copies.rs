//! Copies an operator's Roles to where it watches, as OLM's `ensureSingletonRBAC` and
//! `ensureTenantRBAC` do.
//!
//! OLM makes the copies only once the CSV has changed, which may be after the new pods have
//! started. It makes none while the old copies still cover the new rules, so deleting those would
//! leave the operator without any. It never deletes a copy while the CSV exists.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding, RoleRef};
use kube::core::ObjectMeta;
use kube::{Api, Resource};

use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::Csv;
use crate::toolbox::olm::labels::{COPIED_FROM, OWNER, OWNER_NAMESPACE};
use crate::toolbox::olm::{Targets, generated};
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::live::LiveObject;

/// Copies the Roles that the plan has created for `csv`, and their bindings.
pub async fn create(cluster: &Cluster, csv: &Csv, targets: &Targets) -> Result<()> {
    for permission in &csv.strategy().permissions {
        let name = permission.role_name(csv.name())?;
        let Some(role) = cluster.api::<Role>().get_opt(&name).await? else { continue };
        let Some(binding) = cluster.api::<RoleBinding>().get_opt(&name).await? else { continue };
        if *targets == Targets::all() {
            copy_to_cluster(cluster, role, binding).await?;
            continue;
        }
        for namespace in targets.0.iter().filter(|name| **name != cluster.namespace) {
            copy_to_namespace(cluster, csv.name(), namespace, &role, &binding).await?;
        }
    }
    Ok(())
}

async fn copy_to_cluster(cluster: &Cluster, role: Role, binding: RoleBinding) -> Result<()> {
    let mut rules = role.rules.unwrap_or_default();
    rules.push(generated::namespaces_rule());
    let cluster_role = ClusterRole {
        metadata: name_and_labels(&role.metadata),
        rules: Some(rules),
        aggregation_rule: None,
    };
    let cluster_binding = ClusterRoleBinding {
        metadata: name_and_labels(&binding.metadata),
        role_ref: RoleRef { kind: Kind::CLUSTER_ROLE.name.into(), ..binding.role_ref },
        subjects: binding.subjects,
    };
    cluster.create_if_absent(&cluster.api_all(), &cluster_role).await?;
    cluster.create_if_absent(&cluster.api_all(), &cluster_binding).await?;
    Ok(())
}

/// The copy of the CSV owns them. Where OLM has not made that yet, it has granted nothing so far.
async fn copy_to_namespace(
    cluster: &Cluster,
    csv_name: &str,
    namespace: &str,
    role: &Role,
    binding: &RoleBinding,
) -> Result<()> {
    let csvs: Api<Csv> = cluster.api_in(namespace);
    let Some(csv) = csvs.get_opt(csv_name).await? else { return Ok(()) };
    if csv.label_opt(COPIED_FROM) != Some(&cluster.namespace) || csv.is_terminating() {
        return Ok(());
    }
    let metadata_for = |original: &ObjectMeta| {
        let mut metadata = name_and_labels(original);
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(OWNER_NAMESPACE.into(), namespace.into());
        labels.insert(COPIED_FROM.into(), cluster.namespace.clone());
        metadata.owner_references = csv.owner_ref(&()).map(|owner| vec![owner]);
        metadata
    };
    let role = Role { metadata: metadata_for(role.meta()), ..role.clone() };
    let binding = RoleBinding { metadata: metadata_for(binding.meta()), ..binding.clone() };
    cluster.create_if_absent(&cluster.api_in(namespace), &role).await?;
    cluster.create_if_absent(&cluster.api_in(namespace), &binding).await?;
    Ok(())
}

fn name_and_labels(original: &ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        name: original.name.clone(),
        labels: original.labels.clone(),
        ..ObjectMeta::default()
    }
}

/// The copies that were made for the CSV `csv_name`, of the Roles that `stale` lists.
pub async fn copies_of_stale_roles(
    cluster: &Cluster,
    csv_name: &str,
    stale: &Inventory,
) -> Result<Vec<LiveObject>> {
    let names = stale.names_of(&Kind::ROLE);
    let mut copies = Vec::new();
    if names.is_empty() {
        return Ok(copies);
    }
    for kind in [Kind::CLUSTER_ROLE_BINDING, Kind::CLUSTER_ROLE, Kind::ROLE_BINDING, Kind::ROLE] {
        let origin = if kind.namespaced { COPIED_FROM } else { OWNER_NAMESPACE };
        let selector = format!("{OWNER}={csv_name},{origin}={}", cluster.namespace);
        copies.extend(LiveObject::list(cluster, kind, None, &selector).await?);
    }
    copies.retain(|copy| names.contains(&copy.name()));
    Ok(copies)
}
