//! Reads all that an uninstall needs to know of the cluster.

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;

use crate::cluster::{Cluster, list_all};
use crate::error::Result;
use crate::k8s::Kind;
use crate::olm::{Csv, InstallPlan, Step};
use crate::toolbox::cluster::unless_forbidden;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::{OperatorGroup, Subscription};
use crate::toolbox::operator::cleanup::{Candidates, Cleanup};
use crate::toolbox::operator::hand_written::HandWritten;
use crate::toolbox::operator::installed::InstalledPackage;
use crate::toolbox::operator::labels::{self, MANAGED_BY_OLM};
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::operators::{Operators, list_original_csvs};
use crate::toolbox::operator::pods::POD_TEMPLATE_HASH;
use crate::toolbox::operator::shares;

#[derive(Debug, Default)]
pub struct Snapshot {
    /// Its inventory also lists the package's CSVs, and the objects of the package's plans.
    pub installed: InstalledPackage,
    pub operators: Operators,
    pub inventory_configmap: Option<LiveObject>,
    /// The listed CRDs that exist.
    pub crds: Vec<LiveObject>,
    pub candidates: Candidates,
    /// All ClusterRoles that OLM has created.
    pub cluster_roles: Vec<LiveObject>,
    pub subscriptions: Vec<Subscription>,
    pub groups: Vec<OperatorGroup>,
    /// The pods of all Deployments in the namespace.
    pub pods: Vec<Pod>,
    /// These two are read only for a package that we have not installed.
    pub plans_in_namespace: Vec<InstallPlan>,
    pub hand_written: HandWritten,
}

impl Snapshot {
    /// Reads only what the decision needs, so that the user needs no other permissions.
    pub async fn read(cluster: &Cluster, installed: InstalledPackage) -> Result<Self> {
        let mut snapshot = Self { installed, ..Self::default() };
        snapshot.subscriptions = cluster.list().await?;
        snapshot.operators.csvs = list_original_csvs(cluster).await?;
        let csvs = LiveObject::of_each(&snapshot.own_csvs());
        for csv in csvs {
            snapshot.installed.inventory.add(Step::new(&Kind::CSV, csv.name()));
        }
        if !snapshot.is_installed() {
            let plans = shares::split(unless_forbidden(cluster.list().await)?.unwrap_or_default());
            snapshot.hand_written = HandWritten::read(cluster, &plans).await?;
            snapshot.plans_in_namespace = plans;
            if snapshot.namespace_has_other_operators() {
                return Ok(snapshot);
            }
        }

        snapshot.operators = Operators::read_with_csvs(cluster, snapshot.operators.csvs).await?;
        snapshot.installed.observe(&snapshot.operators.csvs, &snapshot.operators.plans);
        // Somebody may have deleted the inventory, or removed entries from it.
        for plan in snapshot.installed.plans(&snapshot.operators.plans) {
            for step in plan.objects() {
                snapshot.installed.inventory.add(step);
            }
        }

        let inventory = &snapshot.installed.inventory;
        if snapshot.is_installed() {
            for name in inventory.names_of(&Kind::CRD) {
                snapshot.crds.extend(LiveObject::get(cluster, Kind::CRD, name).await?);
            }
            snapshot.inventory_configmap =
                LiveObject::get(cluster, Kind::CONFIG_MAP, &inventory.name()).await?;
            let of_deployments = ListParams::default().labels(POD_TEMPLATE_HASH);
            snapshot.pods = list_all(&cluster.api(), of_deployments).await?;
        }
        snapshot.groups = cluster.list().await?;
        if snapshot.is_installed() || snapshot.groups.iter().any(labels::is_our_group) {
            snapshot.cluster_roles =
                LiveObject::list(cluster, Kind::CLUSTER_ROLE, None, MANAGED_BY_OLM).await?;
        }
        snapshot.candidates = Candidates::read_all(cluster, inventory).await?;
        Ok(snapshot)
    }

    pub fn is_installed(&self) -> bool {
        !self.installed.inventory.objects.is_empty()
    }

    pub fn csvs_in_namespace(&self) -> impl Iterator<Item = &Csv> {
        self.operators.csvs.iter().filter(|csv| csv.namespace_name() == self.installed.namespace())
    }

    pub fn own_csvs(&self) -> Vec<&Csv> {
        self.csvs_in_namespace().filter(|csv| csv.is_of_package(self.installed.package())).collect()
    }

    pub fn namespace_has_other_operators(&self) -> bool {
        let package = self.installed.package();
        // An operator that is still being installed has an inventory, but no CSV yet.
        let has_other_inventory = self.operators.inventories.iter().any(|inventory| {
            inventory.namespace == self.installed.namespace() && inventory.package != package
        });
        has_other_inventory
            || !self.subscriptions.is_empty()
            || self.csvs_in_namespace().any(|csv| !csv.is_of_package(package))
    }

    pub fn crd_cleanup(&self) -> Cleanup {
        Cleanup::plan(&self.crds, &self.installed, &self.operators)
    }

    /// Covers all objects except the CSVs and the CRDs.
    pub fn object_cleanup(&self) -> Cleanup {
        self.candidates.plan_cleanup(&self.installed, &self.operators)
    }
}
