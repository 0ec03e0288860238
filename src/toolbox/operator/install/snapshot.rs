//! Reads all that an install needs to know of the cluster, before it decides anything.
//!
//! What only some bundles or flags need is read only for those, so other installs need no
//! permission for it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ListParams};

use super::crd::{Crd, CrdNames, ServedNames};
use super::options::InstallOptions;
use super::release::{Release, all_provided_apis};
use crate::cluster::{Cluster, PullSecret, list_all};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, view};
use crate::olm::{Csv, InstallPlan};
use crate::toolbox::cluster::{Discovery, get_if_exists, unless_forbidden};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::{OperatorCondition, OperatorGroup, Subscription};
use crate::toolbox::operator::cleanup::Candidates;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::operators::Operators;
use crate::toolbox::operator::shares::Share;

const OLM_KINDS: [Kind; 4] =
    [Kind::CSV, Kind::INSTALL_PLAN, Kind::OPERATOR_GROUP, Kind::SUBSCRIPTION];

#[derive(Default)]
pub struct Snapshot {
    pub namespace: String,
    /// The kinds in each API version that a bundle needs.
    pub served: Vec<Kind>,
    /// If any of OLM's kinds is not served, none of OLM's objects are read.
    pub missing_olm_kinds: Vec<Kind>,
    /// Covers each API group for which a bundle has a CRD.
    pub served_names: ServedNames,
    /// Empty unless a bundle has a `minKubeVersion`.
    pub kubernetes_version: String,
    /// The install's own namespace, and those that a flag or the OperatorGroup names or selects.
    pub namespaces: Vec<Namespace>,
    pub pull_secrets: Vec<PullSecret>,
    pub groups: Vec<OperatorGroup>,
    /// Whether the group names a ServiceAccount that does not exist.
    pub lacks_group_account: bool,
    pub subscriptions: Vec<Subscription>,
    pub conditions: Vec<OperatorCondition>,
    /// Its schema shows how old OLM is.
    pub subscription_crd: Option<Crd>,
    pub operators: Operators,
    /// One for each release.
    pub inventories: Vec<Inventory>,
    /// The installed packages that have lost an object which they borrowed from another owner.
    pub incomplete_packages: Vec<String>,
    /// The packages whose steps in the named plan point at a ConfigMap that is gone.
    pub packages_with_missing_configmaps: Vec<String>,
    /// The ServiceAccounts that pods will run as, that no bundle creates, and that do not exist.
    pub missing_accounts: BTreeSet<String>,
}

impl Snapshot {
    pub async fn read(
        cluster: &Cluster,
        releases: &[Release],
        options: &InstallOptions,
        pull_secrets: Vec<PullSecret>,
    ) -> Result<Self> {
        let namespace = cluster.namespace.clone();
        let mut snapshot = Self { namespace, pull_secrets, ..Self::default() };
        snapshot.read_served_kinds(cluster, releases).await?;
        snapshot.read_namespace(cluster, &cluster.namespace).await?;
        snapshot.read_served_names(cluster, releases).await?;
        if releases.iter().any(|release| !release.csv.spec.min_kube_version.is_empty()) {
            snapshot.kubernetes_version = cluster.kubernetes_version().await?;
        }
        if snapshot.missing_olm_kinds.is_empty() {
            snapshot.read_groups(cluster, options).await?;
            snapshot.read_operators(cluster, releases).await?;
            snapshot.read_missing_accounts(cluster, releases).await?;
        }
        if let Some(plan) = &options.named_plan {
            snapshot.read_missing_configmaps(cluster, plan).await?;
        }
        Ok(snapshot)
    }

    async fn read_served_kinds(&mut self, cluster: &Cluster, releases: &[Release]) -> Result<()> {
        let mut discovery = Discovery::new(cluster);
        for kind in OLM_KINDS {
            if !discovery.serves(&kind).await? {
                self.missing_olm_kinds.push(kind);
            }
        }
        let provided = all_provided_apis(releases);
        for (_, api) in releases.iter().flat_map(|release| &release.apis.needed) {
            if !api.is_among(&provided) {
                discovery.kinds(&api.group, &api.version).await?;
            }
        }
        self.served = discovery.into_kinds();
        Ok(())
    }

    async fn read_served_names(&mut self, cluster: &Cluster, releases: &[Release]) -> Result<()> {
        let crds = releases.iter().flat_map(|release| &release.crd_names);
        let crd_groups: BTreeSet<&String> = crds.map(|(group, _)| group).collect();
        if crd_groups.is_empty() {
            return Ok(());
        }
        for group in cluster.api_groups().await? {
            if crd_groups.contains(&group.name) {
                let resources = cluster.resources_of_group(&group).await;
                let names = resources.into_iter().map(CrdNames::from).collect();
                self.served_names.insert(group.name, names);
            }
        }
        Ok(())
    }

    async fn read_namespace(&mut self, cluster: &Cluster, name: &str) -> Result<()> {
        if let Some(namespace) = get_if_exists(&cluster.api_all(), name).await? {
            self.namespaces.push(namespace);
        }
        Ok(())
    }

    async fn read_groups(&mut self, cluster: &Cluster, options: &InstallOptions) -> Result<()> {
        self.groups = cluster.list().await?;
        let requested = options.group_spec(&self.namespace);
        if self.groups.is_empty()
            && let Some(spec) = &requested
        {
            for name in &spec.target_namespaces {
                self.read_namespace(cluster, name).await?;
            }
        }

        let namespaces: Api<Namespace> = cluster.api_all();
        for spec in requested.iter().chain(self.groups.iter().map(|group| &group.spec)) {
            if let Some(selector) = spec.narrowing_selector()? {
                let params = ListParams::default().labels_from(&selector);
                self.namespaces.extend(list_all(&namespaces, params).await?);
            }
        }

        if let [group] = self.groups.as_slice()
            && !group.spec.service_account_name.is_empty()
        {
            let account = &group.spec.service_account_name;
            self.lacks_group_account = !service_account_exists(cluster, account).await?;
        }
        Ok(())
    }

    async fn read_operators(&mut self, cluster: &Cluster, releases: &[Release]) -> Result<()> {
        self.subscriptions = cluster.list().await?;
        self.operators = Operators::read(cluster).await?;
        if releases.iter().any(|release| !self.csvs_of(release).is_empty()) {
            self.conditions = read_conditions(cluster).await?;
        }

        let crd = cluster.get_json(&Kind::CRD, "subscriptions.operators.coreos.com").await;
        if let Some(Some(crd)) = unless_forbidden(crd)? {
            self.subscription_crd = Some(view(&crd)?);
        }

        for release in releases {
            let inventory = Inventory::read(cluster, &release.package).await?;
            if has_lost_borrowed_object(cluster, release, &inventory).await? {
                self.incomplete_packages.push(release.package.clone());
            }
            self.inventories.push(inventory);
        }
        Ok(())
    }

    async fn read_missing_configmaps(
        &mut self,
        cluster: &Cluster,
        plan: &InstallPlan,
    ) -> Result<()> {
        for share in Share::all_in(plan) {
            for name in share.configmaps(plan) {
                if LiveObject::get(cluster, Kind::CONFIG_MAP, &name).await?.is_none() {
                    self.packages_with_missing_configmaps.push(share.package.clone());
                }
            }
        }
        Ok(())
    }

    async fn read_missing_accounts(
        &mut self,
        cluster: &Cluster,
        releases: &[Release],
    ) -> Result<()> {
        for deployment in releases.iter().flat_map(|release| &release.csv.strategy().deployments) {
            let name = deployment.service_account();
            let will_exist = name == "default"
                || releases.iter().any(|release| release.creates(&Kind::SERVICE_ACCOUNT, name));
            if !will_exist && !service_account_exists(cluster, name).await? {
                self.missing_accounts.insert(name.into());
            }
        }
        Ok(())
    }

    pub fn find_namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.iter().find(|namespace| namespace.name() == name)
    }

    /// Whether the install's own namespace exists.
    pub fn has_namespace(&self) -> bool {
        self.find_namespace(&self.namespace).is_some()
    }

    pub fn count_others_plans(&self) -> usize {
        let mut names = BTreeSet::new();
        for plan in &self.operators.plans {
            if plan.namespace_name() == self.namespace && !labels::is_our_plan(plan) {
                names.insert(plan.name());
            }
        }
        names.len()
    }

    fn csvs_in_namespace(&self) -> impl Iterator<Item = &Csv> {
        self.operators.csvs.iter().filter(|csv| csv.namespace_name() == self.namespace)
    }

    /// The installed versions of the release's operator.
    pub fn csvs_of(&self, release: &Release) -> Vec<&Csv> {
        self.csvs_in_namespace().filter(|csv| release.is_same_operator(csv)).collect()
    }

    /// The CSVs of other operators that can conflict with `release`. An operator that is among the
    /// `releases` too may be about to give up its objects, so only its CSV's name counts.
    pub fn other_csvs_in_namespace(&self, release: &Release, releases: &[Release]) -> Vec<&Csv> {
        let mut csvs = Vec::new();
        for csv in self.csvs_in_namespace().filter(|csv| !release.is_same_operator(csv)) {
            let is_replaced = releases.iter().any(|other| csv.is_of_package(&other.package));
            if !is_replaced || csv.name() == release.csv.name() {
                csvs.push(csv);
            }
        }
        csvs
    }
}

async fn service_account_exists(cluster: &Cluster, name: &str) -> Result<bool> {
    Ok(LiveObject::get(cluster, Kind::SERVICE_ACCOUNT, name).await?.is_some())
}

/// The objects of an installed release that its inventory does not list are borrowed.
async fn has_lost_borrowed_object(
    cluster: &Cluster,
    release: &Release,
    inventory: &Inventory,
) -> Result<bool> {
    if !inventory.names_of(&Kind::CSV).contains(&release.csv.name()) {
        return Ok(false);
    }
    let mut borrowed = release.objects();
    borrowed.retain(|step| !inventory.lists(step) && !step.is(&Kind::CRD));
    let borrowed = inventory.with_objects(borrowed);
    let existing = Candidates::read_listed(cluster, &borrowed).await?.listed;
    Ok(existing.len() < borrowed.objects.len())
}

/// A condition that we may not read might say `Upgradeable=False`. So a failure is tolerated only
/// on a cluster that does not serve the kind.
async fn read_conditions(cluster: &Cluster) -> Result<Vec<OperatorCondition>> {
    let conditions = cluster.list().await;
    if conditions.is_err() && !Discovery::new(cluster).serves(&Kind::OPERATOR_CONDITION).await? {
        return Ok(Vec::new());
    }
    conditions
}
