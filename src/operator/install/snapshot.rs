//! All that an install needs to know of the cluster, read before it decides anything.

use serde::Deserialize;

use super::fingerprint;
use super::options::Options;
use super::release::Release;
use crate::cluster::{Cluster, Discovery, PullSecret};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Crd, Kind, Object, view};
use crate::names;
use crate::olm::{Csv, OperatorCondition, OperatorGroup, Subscription};
use crate::operator::claims::Claims;
use crate::operator::inventory::Inventory;
use crate::operator::labels;
use crate::store::StoredBundle;

#[derive(Default)]
pub struct Snapshot {
    pub namespace: String,
    /// The kinds in each API version that a bundle needs.
    pub served: Vec<Kind>,
    /// OLM's kinds that are not served. With any, nothing of OLM's is read.
    pub missing_kinds: Vec<Kind>,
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
    pub claims: Claims,
    /// One for each release.
    pub inventories: Vec<Inventory>,
    /// The ServiceAccounts that pods are to run as, that no bundle makes, and that do not exist.
    pub missing_accounts: Vec<String>,
    /// Of the operators that run in the namespace or watch it.
    pub packages: Vec<String>,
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
        self.groups = cluster.api().list().await?;
        let asked = options.group(&self.namespace);
        let namespaces = || cluster.metadata(Kind::NAMESPACE);
        let named = asked.iter().flat_map(|spec| &spec.target_namespaces);
        for name in named.filter(|_| self.groups.is_empty()) {
            self.namespaces.extend(namespaces().get(name).await?);
        }
        let specs = asked.iter().chain(self.groups.iter().map(|group| &group.spec));
        for spec in specs.filter(|spec| spec.target_namespaces.is_empty()) {
            let selector = spec.selector.clone().unwrap_or_default().compile()?;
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
        self.subscriptions = cluster.api().list().await?;
        self.claims = Claims::read(cluster).await?;
        self.conditions =
            ErrorKind::Refused.tolerated(cluster.api().list().await)?.unwrap_or_default();
        let crd = cluster.api().get("subscriptions.operators.coreos.com").await;
        self.subscription_crd = ErrorKind::Refused.tolerated(crd)?.flatten();
        for release in releases {
            self.inventories.push(Inventory::read(cluster, &release.package).await?);
            for name in
                release.csv.strategy().deployments.iter().map(|it| it.spec.template.spec.account())
            {
                let is_made = name == "default"
                    || releases.iter().any(|it| it.has(&Kind::SERVICE_ACCOUNT, name));
                if !is_made && cluster.metadata(Kind::SERVICE_ACCOUNT).get(name).await?.is_none() {
                    self.missing_accounts.push(name.into());
                }
            }
        }
        if releases.iter().any(|release| !release.apis.required_packages.is_empty()) {
            self.packages =
                cluster.api::<Csv>().list().await?.iter().filter_map(Csv::package).collect();
        }
        Ok(())
    }

    pub fn has_namespace(&self) -> bool {
        self.namespaces.iter().any(|it| it.name() == self.namespace)
    }

    pub fn csvs_here(&self) -> impl Iterator<Item = &Csv> + Clone {
        self.claims.csvs.iter().filter(|csv| csv.namespace() == self.namespace)
    }

    /// The fingerprint under which the first release installed this very bundle, if it did.
    pub async fn earlier_fingerprint(
        &self,
        cluster: &Cluster,
        release: &Release,
    ) -> Result<Option<String>> {
        let name = release.csv.name();
        let plans = self.claims.plans.iter().filter(|it| it.namespace() == self.namespace);
        let planned = plans.filter(|it| it.spec.csv_names.iter().any(|it| it == name));
        let planned = planned.map(|it| it.annotation(labels::FINGERPRINT).to_owned());
        let installed =
            self.csvs_here().filter(|it| it.name() == name).filter_map(labels::fingerprint);
        let Some(theirs) = installed.chain(planned).next().filter(|it| *it != release.fingerprint)
        else {
            return Ok(None);
        };
        if theirs == release.fingerprint_of_bytes {
            return Ok(Some(theirs));
        }
        // The bytes differ, so only the bundle that was stored then can tell.
        let stored =
            StoredBundle::read(cluster, &self.namespace, &names::generated(name, &theirs)).await?;
        let meaning =
            |it: StoredBundle| fingerprint::of_bundle(&it.files().ok()?.check().ok()?.bundle?).ok();
        let meaning = tokio::task::spawn_blocking(move || stored.and_then(meaning)).await?;
        Ok(meaning.filter(|it| *it == release.fingerprint).map(|_| theirs))
    }
}
