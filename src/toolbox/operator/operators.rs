//! All operators on the cluster, and which of them uses a given object.

use std::fmt::{self, Display};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ListParams;

use super::installed::InstalledPackage;
use super::inventory::Inventory;
use super::live::LiveObject;
use super::{labels, shares};
use crate::cluster::{Cluster, list_all};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::labels::{COPIED_FROM, OWNER, OWNER_NAMESPACE};

/// A label selector that leaves out OLM's copies of CSVs.
pub fn not_copied() -> String {
    format!("!{COPIED_FROM}")
}

/// Lists the CSVs of all namespaces, without OLM's copies.
pub async fn list_original_csvs(cluster: &Cluster) -> Result<Vec<Csv>> {
    list_all(&cluster.api_all(), ListParams::default().labels(&not_copied())).await
}

/// Each list covers all namespaces.
#[derive(Debug, Default)]
pub struct Operators {
    pub csvs: Vec<Csv>,
    /// A user's plan is listed once for each of its shares.
    pub plans: Vec<InstallPlan>,
    pub inventories: Vec<Inventory>,
}

/// Something else that uses one of a package's objects. It displays as a name for a message.
#[derive(Clone, Debug)]
pub struct OtherUser {
    description: String,
    /// A reference to the user's CSV, if the user is a running operator.
    pub csv: Option<OwnerReference>,
    /// The value of [`labels::INSTALL`] for another install of ours that lists the object.
    pub mark: Option<String>,
}

impl OtherUser {
    pub fn operator(csv: &Csv) -> Self {
        Self { description: describe_csv(csv), csv: csv.owner_ref(&()), mark: None }
    }

    fn described_as(description: String) -> Self {
        Self { description, csv: None, mark: None }
    }
}

impl Display for OtherUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// Names a CSV with its namespace and its package.
pub fn describe_csv(csv: &Csv) -> String {
    let name = format!("{} in {}", csv.name(), csv.namespace_name());
    match csv.package() {
        Some(package) => format!("{name} (package {package})"),
        None => name,
    }
}

impl Operators {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        Self::read_with_csvs(cluster, list_original_csvs(cluster).await?).await
    }

    /// For a caller that has listed the CSVs already.
    pub async fn read_with_csvs(cluster: &Cluster, csvs: Vec<Csv>) -> Result<Self> {
        let plans = shares::split(list_all(&cluster.api_all(), ListParams::default()).await?);
        let inventories = Inventory::read_all(cluster).await?;
        Ok(Self { csvs, plans, inventories })
    }

    /// The CSVs that do not belong to `installed` and are not being deleted.
    pub fn other_csvs(&self, installed: &InstalledPackage) -> impl Iterator<Item = &Csv> {
        self.csvs.iter().filter(move |csv| {
            let is_own =
                csv.namespace_name() == installed.namespace() && installed.owns_csv(csv.name());
            !is_own && !csv.is_terminating()
        })
    }

    /// Another CSV in the same namespace that has a Deployment of this name.
    pub fn other_csv_with_deployment(
        &self,
        installed: &InstalledPackage,
        deployment: &str,
    ) -> Option<&Csv> {
        self.other_csvs(installed).find(|csv| {
            csv.namespace_name() == installed.namespace() && csv.has_deployment(deployment)
        })
    }

    /// `object` must be cluster-scoped, or in the namespace of `installed`.
    pub fn other_user(
        &self,
        installed: &InstalledPackage,
        object: &LiveObject,
    ) -> Option<OtherUser> {
        let step = object.step();
        let is_visible_from =
            |namespace: &str| !object.kind.namespaced || namespace == installed.namespace();

        let inventory = self.inventories.iter().find(|inventory| {
            is_visible_from(&inventory.namespace)
                && inventory.mark() != installed.inventory.mark()
                && inventory.lists(&step)
        });
        let mut plans = Vec::new();
        for plan in &self.plans {
            if is_visible_from(plan.namespace_name())
                && !installed.owns_plan(plan)
                && let Some(planned) = plan.step_for(&step)
            {
                plans.push((plan, planned.resolving.as_str()));
            }
        }
        let csv = self.other_csvs(installed).find(|csv| {
            let was_planned_for_it = plans.iter().any(|(plan, csv_name)| {
                plan.namespace_name() == csv.namespace_name() && *csv_name == csv.name()
            });
            is_visible_from(csv.namespace_name())
                && (was_planned_for_it || csv_uses(csv, object, installed.package()))
        });
        let active_plan = plans.iter().find(|(plan, _)| plan.is_installing());

        let user = if let Some(csv) = csv {
            OtherUser::operator(csv)
        } else if let Some(Inventory { package, namespace, .. }) = inventory {
            OtherUser::described_as(format!("the package {package} in {namespace}"))
        } else if let Some((plan, _)) = active_plan {
            let namespace = plan.namespace_name();
            OtherUser::described_as(format!("installplan/{} in {namespace}", plan.name()))
        } else {
            let owner = self.other_owner(installed, object)?;
            OtherUser::described_as(format!("{}/{}", owner.kind.to_lowercase(), owner.name))
        };
        Some(OtherUser { mark: inventory.map(Inventory::mark), ..user })
    }

    fn other_owner<'a>(
        &self,
        installed: &InstalledPackage,
        object: &'a LiveObject,
    ) -> Option<&'a OwnerReference> {
        object.owners().iter().find(|owner| {
            if owner.kind == Kind::INSTALL_PLAN.name {
                self.plans.iter().any(|plan| {
                    let goes_with_package = labels::is_our_plan(plan) && installed.owns_plan(plan);
                    plan.metadata.uid.as_ref() == Some(&owner.uid) && !goes_with_package
                })
            } else {
                !object.owning_csvs().any(|csv| csv == owner.name && installed.owns_csv(csv))
            }
        })
    }
}

/// Whether the CSV or the object's metadata shows that the CSV uses this object of `package`.
fn csv_uses(csv: &Csv, object: &LiveObject, package: &str) -> bool {
    let name = object.name();
    if object.kind == Kind::CRD {
        return needs_crd(csv, name) || requires_package(csv, package);
    }

    let is_labelled = object.label(OWNER) == csv.name();
    let owner_namespace = object.label(OWNER_NAMESPACE);
    let is_named = if owner_namespace.is_empty() && !object.kind.namespaced {
        // OLM names only the CSV on a ClusterRole that it has updated, and nothing on one that it
        // has created. So the same package counts as a user if another tool installed it. An
        // install of ours is found by its inventory.
        is_labelled || (csv.is_of_package(package) && labels::fingerprint(csv).is_none())
    } else {
        is_labelled && owner_namespace == csv.namespace_name()
    };
    is_named
        || object.owning_csvs().any(|owner| owner == csv.name())
        || (object.kind == Kind::SERVICE_ACCOUNT && csv.uses_service_account(name))
        || (object.kind == Kind::DEPLOYMENT && csv.has_deployment(name))
}

/// Whether the CSV owns or requires the CRD. A dependency names no plural, so any dependency on the
/// CRD's API group counts.
pub fn needs_crd(csv: &Csv, crd_name: &str) -> bool {
    if csv.crds().any(|crd| crd.name == crd_name) {
        return true;
    }
    let Some((_, group)) = crd_name.split_once('.') else { return false };
    csv.properties()
        .into_requirements()
        .any(|requirement| requirement.api().is_some_and(|api| api.group == group))
}

pub fn requires_package(csv: &Csv, package: &str) -> bool {
    csv.properties()
        .into_requirements()
        .any(|requirement| requirement.package().as_deref() == Some(package))
}
