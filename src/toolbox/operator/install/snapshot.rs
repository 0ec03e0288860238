//! All that an install needs to know of the cluster, read before it decides anything.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::options::Options;
use super::release::Release;
use crate::cluster::{Cluster, Discovery, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Crd, Kind, Names, Object, ObjectExt, view};
use crate::olm::Csv;
use crate::toolbox::olm::{OperatorCondition, OperatorGroup, Subscription};
use crate::toolbox::operator::footprint::Footprint;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::operators::Operators;

#[derive(Default)]
pub struct Snapshot {
    pub namespace: String,
    /// The kinds in each API version that a bundle needs.
    pub served: Vec<Kind>,
    /// OLM's kinds that are not served. With any, nothing of OLM's is read.
    pub missing_kinds: Vec<Kind>,
    /// The names that are in use in each API group for which a bundle has a CRD.
    pub names: BTreeMap<String, Vec<Names>>,
    /// Such as `v1.34.1-eks-1`.
    pub version: String,
    /// Our own, and those that a flag or the OperatorGroup names or selects.
    pub namespaces: Vec<Object>,
    pub pull_secrets: Vec<PullSecret>,
    pub groups: Vec<OperatorGroup>,
    /// Whether the group names a ServiceAccount that does not exist.
    pub lacks_group_account: bool,
    pub subscriptions: Vec<Subscription>,
    pub conditions: Vec<OperatorCondition>,
    /// Its schema tells how old OLM is.
    pub subscription_crd: Option<Crd>,
    pub operators: Operators,
    /// One for each release.
    pub inventories: Vec<Inventory>,
    /// The packages that are installed, and have lost an object which they shared with its owner.
    pub incomplete: Vec<String>,
    /// The ServiceAccounts that pods are to run as, that no bundle makes, and that do not exist.
    pub missing_accounts: Vec<String>,
}

#[derive(Deserialize)]
struct Version {
    git_version: String,
}

impl Snapshot {
    /// What only some bundles or flags need is read only for those, and needs no permission else.
    pub async fn read(cluster: &Cluster, releases: &[Release], options: &Options) -> Result<Self> {
        let mut it = Self { namespace: cluster.namespace.clone(), ..Self::default() };
        let mut discovery = Discovery::default();
        for kind in [Kind::CSV, Kind::INSTALL_PLAN, Kind::OPERATOR_GROUP, Kind::SUBSCRIPTION] {
            if !discovery.kinds(cluster, &kind.group, &kind.version).await?.contains(&kind) {
                it.missing_kinds.push(kind);
            }
        }
        it.namespaces.extend(cluster.metadata(Kind::NAMESPACE).get(&it.namespace).await?);
        let provided: Vec<_> = releases.iter().flat_map(|it| it.apis.provided.clone()).collect();
        for (_, api) in releases.iter().flat_map(|release| release.apis.needed()) {
            if !api.is_among(&provided) {
                discovery.kinds(cluster, &api.group, &api.version).await?;
            }
        }
        for (group, _) in releases.iter().flat_map(|release| &release.crd_names) {
            if !it.names.contains_key(group) {
                it.names.insert(group.clone(), cluster.names_in(group).await?);
            }
        }
        if releases.iter().any(|release| !release.csv.spec.min_kube_version.is_empty()) {
            it.version = view::<Version>(&cluster.read_path("/version").await?)?.git_version;
        }
        if it.missing_kinds.is_empty() {
            it.read_groups(cluster, options).await?;
            it.read_operators(cluster, releases).await?;
        }
        Ok(Self { served: discovery.into_kinds(), ..it })
    }

    async fn read_groups(&mut self, cluster: &Cluster, options: &Options) -> Result<()> {
        self.groups = cluster.old_api().list().await?;
        let asked = options.group(&self.namespace);
        let namespaces = || cluster.metadata(Kind::NAMESPACE);
        let named = asked.iter().flat_map(|spec| &spec.target_namespaces);
        for name in named.filter(|_| self.groups.is_empty()) {
            self.namespaces.extend(namespaces().get(name).await?);
        }
        let specs = asked.iter().chain(self.groups.iter().map(|group| &group.spec));
        for spec in specs.filter(|spec| spec.target_namespaces.is_empty()) {
            let selector =
                crate::toolbox::olm::compile_selector(&spec.selector.clone().unwrap_or_default())?;
            if !selector.selects_all() {
                self.namespaces.extend(namespaces().labelled(&selector.to_string()).list().await?);
            }
        }
        if let [group] = self.groups.as_slice()
            && !group.spec.service_account_name.is_empty()
        {
            let account = &group.spec.service_account_name;
            let found = cluster.metadata(Kind::SERVICE_ACCOUNT).get(account).await?;
            self.lacks_group_account = found.is_none();
        }
        Ok(())
    }

    async fn read_operators(&mut self, cluster: &Cluster, releases: &[Release]) -> Result<()> {
        self.subscriptions = cluster.old_api().list().await?;
        self.operators = Operators::read(cluster).await?;
        if self.csvs_here().any(|csv| releases.iter().any(|release| release.continues(csv))) {
            self.conditions = read_conditions(cluster).await?;
        }
        let crd = cluster.old_api().get("subscriptions.operators.coreos.com").await;
        self.subscription_crd = ErrorKind::Refused.tolerated(crd)?.flatten();
        for release in releases {
            let inventory = Inventory::read(cluster, &release.package).await?;
            if inventory.names_of(&Kind::CSV).contains(&release.csv.name()) {
                let objects = release
                    .objects()
                    .into_iter()
                    .filter(|it| !inventory.lists(it) && !it.is(&Kind::CRD));
                let borrowed = Inventory { objects: objects.collect(), ..inventory.clone() };
                if Footprint::read_listed(cluster, &borrowed).await?.listed.len()
                    < borrowed.objects.len()
                {
                    self.incomplete.push(release.package.clone());
                }
            }
            self.inventories.push(inventory);
            for name in release.csv.strategy().deployments.iter().map(|it| it.service_account()) {
                let is_made = name == "default"
                    || releases.iter().any(|it| it.has(&Kind::SERVICE_ACCOUNT, name));
                if !is_made && cluster.metadata(Kind::SERVICE_ACCOUNT).get(name).await?.is_none() {
                    self.missing_accounts.push(name.into());
                }
            }
        }
        Ok(())
    }

    pub fn has_namespace(&self) -> bool {
        self.namespaces.iter().any(|it| it.name() == self.namespace)
    }

    pub fn csvs_here(&self) -> impl Iterator<Item = &Csv> + Clone {
        self.operators.csvs.iter().filter(|csv| csv.namespace_name() == self.namespace)
    }
}

/// One that we may not read may say `Upgradeable=False`, so only a cluster without the kind has none.
async fn read_conditions(cluster: &Cluster) -> Result<Vec<OperatorCondition>> {
    let conditions = cluster.old_api().list().await;
    let (kind, mut discovery) = (Kind::OPERATOR_CONDITION, Discovery::default());
    if conditions.is_err()
        && !discovery.kinds(cluster, &kind.group, &kind.version).await?.contains(&kind)
    {
        return Ok(Vec::new());
    }
    conditions
}
