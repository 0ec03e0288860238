//! Reads all that an install needs to know of the cluster, before it decides anything.
//!
//! What only some bundles or flags need is read only for those, so other installs need no
//! permission for it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, ListParams};

use super::crd::{Crd, CrdNames, ServedNames};
use super::installed_state::InstalledState;
use super::options::InstallOptions;
use super::release::{Release, all_provided_apis};
use crate::bundle::Bundle;
use crate::cluster::{Cluster, PullSecret, list_all};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, view};
use crate::olm::{Csv, InstallPlan};
use crate::toolbox::cluster::{Discovery, get_if_exists, unless_forbidden};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::labels::OWNER;
use crate::toolbox::olm::{OperatorCondition, OperatorGroup, Subscription};
use crate::toolbox::operator::installed::{InstalledPackage, without_version};
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::labels;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::operators::Operators;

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
    /// By the package of each release.
    pub installed: BTreeMap<String, InstalledState>,
    /// The names of the CSVs in the namespace that have a ready pod.
    pub serving_csvs: BTreeSet<String>,
    /// Its schema says how a CSV must be written.
    pub csv_crd: Option<Crd>,
    /// The ServiceAccounts that pods will run as, that no bundle creates, and that do not exist.
    pub missing_accounts: BTreeSet<String>,
}

impl Snapshot {
    /// Reads what does not depend on the releases. They cannot be made without it, because the
    /// cluster remembers their settings.
    pub async fn read(cluster: &Cluster, pull_secrets: Vec<PullSecret>) -> Result<Self> {
        let namespace = cluster.namespace.clone();
        let mut snapshot = Self { namespace, pull_secrets, ..Self::default() };
        let mut discovery = Discovery::new(cluster);
        for kind in OLM_KINDS {
            if !discovery.serves(&kind).await? {
                snapshot.missing_olm_kinds.push(kind);
            }
        }
        snapshot.served = discovery.into_kinds();
        snapshot.read_namespace(cluster, &cluster.namespace).await?;
        if snapshot.missing_olm_kinds.is_empty() {
            snapshot.groups = cluster.list().await?;
            snapshot.subscriptions = cluster.list().await?;
            snapshot.operators = Operators::read(cluster).await?;
        }
        Ok(snapshot)
    }

    /// Reads the rest.
    pub async fn read_for(
        &mut self,
        cluster: &Cluster,
        releases: &[Release],
        options: &InstallOptions,
    ) -> Result<()> {
        self.read_served_kinds(cluster, releases).await?;
        self.read_served_names(cluster, releases).await?;
        if releases.iter().any(|release| !release.csv.spec.min_kube_version.is_empty()) {
            self.kubernetes_version = cluster.kubernetes_version().await?;
        }
        if self.missing_olm_kinds.is_empty() {
            self.read_for_groups(cluster, options).await?;
            self.read_installed(cluster, releases, options).await?;
            self.read_missing_accounts(cluster, releases).await?;
        }
        Ok(())
    }

    async fn read_served_kinds(&mut self, cluster: &Cluster, releases: &[Release]) -> Result<()> {
        let mut discovery = Discovery::new(cluster);
        let provided = all_provided_apis(releases);
        for (_, api) in releases.iter().flat_map(|release| &release.apis.needed) {
            if !api.is_among(&provided) {
                discovery.kinds(&api.group, &api.version).await?;
            }
        }
        self.served.extend(discovery.into_kinds());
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

    async fn read_for_groups(&mut self, cluster: &Cluster, options: &InstallOptions) -> Result<()> {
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

    async fn read_installed(
        &mut self,
        cluster: &Cluster,
        releases: &[Release],
        options: &InstallOptions,
    ) -> Result<()> {
        let csvs: Vec<&Csv> =
            releases.iter().flat_map(|release| self.csvs_of(&release.bundle)).collect();
        let has_unhealthy_csvs = csvs.iter().any(|csv| !csv.is_in_service());
        if !csvs.is_empty() {
            self.conditions = read_conditions(cluster).await?;
        }
        if has_unhealthy_csvs {
            self.serving_csvs = read_serving_csvs(cluster).await?;
        }
        if releases.iter().any(|release| self.namesake_of(release).is_some()) {
            self.csv_crd = read_crd_of(cluster, &Kind::CSV).await?;
        }
        for release in releases {
            let state = InstalledState::read(cluster, self, release, options).await?;
            self.installed.insert(release.package.clone(), state);
        }
        self.subscription_crd = read_crd_of(cluster, &Kind::SUBSCRIPTION).await?;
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

    pub fn csvs_in_namespace(&self) -> impl Iterator<Item = &Csv> {
        self.operators.csvs.iter().filter(|csv| csv.namespace_name() == self.namespace)
    }

    /// The installed versions of the bundle's operator.
    pub fn csvs_of(&self, bundle: &Bundle) -> Vec<&Csv> {
        self.csvs_in_namespace().filter(|csv| is_same_operator(bundle, csv)).collect()
    }

    /// The installed version that has the same name as the release.
    pub fn namesake_of(&self, release: &Release) -> Option<&Csv> {
        self.csvs_of(&release.bundle).into_iter().find(|csv| csv.name() == release.csv.name())
    }

    /// The package's own plans, and its shares in the user's.
    pub fn plans_of(&self, package: &str) -> Vec<&InstallPlan> {
        let inventory = Inventory::empty(&self.namespace, package);
        InstalledPackage::new(inventory).plans(&self.operators.plans)
    }

    pub fn subscriptions_of(&self, bundle: &Bundle) -> Vec<&Subscription> {
        let csvs = self.csvs_of(bundle);
        let subscriptions = self.subscriptions.iter();
        subscriptions
            .filter(|subscription| subscription.concerns(bundle.package(), &csvs))
            .collect()
    }

    /// The CSVs of other operators that can conflict with `release`. An operator that is among the
    /// `releases` too may be about to give up its objects, so only its CSV's name counts.
    pub fn other_csvs_in_namespace(&self, release: &Release, releases: &[Release]) -> Vec<&Csv> {
        let mut csvs = Vec::new();
        for csv in self.csvs_in_namespace().filter(|csv| !is_same_operator(&release.bundle, csv)) {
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

/// Whether `csv` is a version of the bundle's operator. A CSV that was applied by hand has no
/// package.
fn is_same_operator(bundle: &Bundle, csv: &Csv) -> bool {
    if let Some(package) = csv.package() {
        return package == bundle.package();
    }
    let new = &bundle.csv;
    let mut deployments = new.strategy().deployments.iter();
    let has_same_parts = deployments.any(|deployment| csv.has_deployment(&deployment.name))
        || new.spec.crds.owned.iter().any(|crd| csv.owns_crd(&crd.name));
    csv.name() == new.name()
        || csv.name() == new.replaces()
        || (without_version(csv.name()) == without_version(new.name()) && has_same_parts)
}

async fn read_serving_csvs(cluster: &Cluster) -> Result<BTreeSet<String>> {
    let deployments: Vec<Deployment> =
        list_all(&cluster.api(), ListParams::default().labels(OWNER)).await?;
    let mut names = BTreeSet::new();
    for deployment in &deployments {
        if deployment.status.as_ref().and_then(|status| status.ready_replicas) > Some(0) {
            names.insert(deployment.label(OWNER).to_owned());
        }
    }
    Ok(names)
}

/// `None` for a user who may not read it.
async fn read_crd_of(cluster: &Cluster, kind: &Kind) -> Result<Option<Crd>> {
    let name = format!("{}.{}", kind.plural, kind.group);
    match unless_forbidden(cluster.get_json(&Kind::CRD, &name).await)? {
        Some(Some(crd)) => Ok(Some(view(&crd)?)),
        _ => Ok(None),
    }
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
