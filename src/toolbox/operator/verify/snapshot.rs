//! The objects in a namespace that concern its operators, kept up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use futures_util::stream::{LocalBoxStream, SelectAll, StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::runtime::watcher::Config;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

use super::crd;
use crate::cluster::Cluster;
use crate::error::{ErrorKind, Result};
use crate::k8s::{Json, Kind, ObjectExt, view};
use crate::names::is_dns_label;
use crate::olm::{Conditions, Csv, InstallPlan};
use crate::toolbox::cluster::{unless_forbidden, watch};
use crate::toolbox::olm::labels::OWNER;
use crate::toolbox::olm::{OperatorGroup, Subscription};
use crate::toolbox::operator::hand_written::HandWritten;
use crate::toolbox::operator::operators::not_copied;
use crate::toolbox::operator::{labels, shares};

/// CRDs are read by name and not watched, because a cluster's CRDs can take many megabytes.
const CRD_INTERVAL: Duration = Duration::from_secs(4);

#[derive(Debug, Default)]
pub struct Snapshot {
    pub subscriptions: Vec<Subscription>,
    /// A user's plan is listed once for each of its shares.
    pub plans: Vec<InstallPlan>,
    /// This is read once, at the start.
    pub hand_written: HandWritten,
    pub csvs: Vec<Csv>,
    pub groups: Vec<OperatorGroup>,
    /// The conditions of the CRDs that OLM waits for, as far as the user may read them.
    pub crd_conditions: BTreeMap<String, Conditions>,
    pub deployments: Vec<Deployment>,
    /// Empty if the user may not read them.
    pub replica_sets: Vec<ReplicaSet>,
    pub pods: Vec<Pod>,
    pub events: Vec<Event>,
    /// Keyed by the namespace of each Subscription's catalog, where OLM runs its unpack Jobs.
    pub catalog_namespaces: BTreeMap<String, JobPods>,
}

#[derive(Debug, Default)]
pub struct JobPods {
    pub pods: Vec<Pod>,
    pub events: Vec<Event>,
}

/// The new content of one list in the snapshot.
enum Update {
    Subscriptions(Vec<Subscription>),
    Plans(Vec<InstallPlan>),
    Csvs(Vec<Csv>),
    Groups(Vec<OperatorGroup>),
    Deployments(Vec<Deployment>),
    ReplicaSets(Vec<ReplicaSet>),
    Pods(Vec<Pod>),
    Events(Vec<Event>),
    JobPods { namespace: String, pods: Vec<Pod> },
    JobEvents { namespace: String, events: Vec<Event> },
}

impl Snapshot {
    /// The CRDs that a plan is stuck at, or that a CSV still waits for after its plan has ended.
    fn awaited_crds(&self) -> BTreeSet<String> {
        let mut names: BTreeSet<String> =
            self.plans.iter().filter_map(crd::awaited_by_plan).collect();
        for csv in &self.csvs {
            let mut installing = self.plans.iter().filter(|plan| plan.is_installing());
            if !installing.any(|plan| plan.planned_csvs().any(|name| name == csv.name())) {
                names.extend(crd::awaited_by_csv(csv).into_iter().map(str::to_owned));
            }
        }
        names
    }

    fn apply(&mut self, update: Update) {
        match update {
            Update::Subscriptions(subscriptions) => self.subscriptions = subscriptions,
            Update::Plans(plans) => self.plans = by_package(plans),
            Update::Csvs(csvs) => self.csvs = csvs,
            Update::Groups(groups) => self.groups = groups,
            Update::Deployments(deployments) => self.deployments = deployments,
            Update::ReplicaSets(replica_sets) => self.replica_sets = replica_sets,
            Update::Pods(pods) => self.pods = pods,
            Update::Events(events) => self.events = events,
            Update::JobPods { namespace, pods } => {
                self.catalog_namespaces.entry(namespace).or_default().pods = pods;
            }
            Update::JobEvents { namespace, events } => {
                self.catalog_namespaces.entry(namespace).or_default().events = events;
            }
        }
    }
}

/// Each share keeps all steps of its plan, because another package's step may be what holds it up.
fn by_package(plans: Vec<InstallPlan>) -> Vec<InstallPlan> {
    let mut result = Vec::new();
    for plan in plans {
        for mut share in shares::split(vec![plan.clone()]) {
            if share.annotation_opt(labels::SHARE).is_some() {
                share.status.steps.clone_from(&plan.status.steps);
            }
            result.push(share);
        }
    }
    result
}

pub struct Watcher {
    pub snapshot: Snapshot,
    updates: SelectAll<LocalBoxStream<'static, Result<Update>>>,
    cluster: Cluster,
    read_crds_at: Instant,
}

impl Watcher {
    /// Returns once every list of the snapshot has been read.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let all = Config::default;
        let mut watcher = Self {
            snapshot: Snapshot::default(),
            updates: SelectAll::new(),
            cluster: cluster.clone(),
            read_crds_at: Instant::now(),
        };
        watcher.add(cluster.api(), all(), Update::Subscriptions).await?;
        watcher.add(cluster.api(), all(), Update::Plans).await?;
        watcher.add(cluster.api(), all().labels(&not_copied()), Update::Csvs).await?;
        watcher.add(cluster.api(), all(), Update::Groups).await?;
        watcher.add(cluster.api(), all().labels(OWNER), Update::Deployments).await?;
        unless_forbidden(watcher.add(cluster.api(), all(), Update::ReplicaSets).await)?;
        watcher.add(cluster.api(), all(), Update::Pods).await?;
        watcher.add(cluster.api(), about_pods(), Update::Events).await?;
        watcher.snapshot.hand_written = HandWritten::read(cluster, &watcher.snapshot.plans).await?;

        let mut catalog_namespaces = BTreeSet::new();
        for subscription in &watcher.snapshot.subscriptions {
            if is_dns_label(&subscription.spec.source_namespace) {
                catalog_namespaces.insert(subscription.spec.source_namespace.clone());
            }
        }
        for namespace in catalog_namespaces {
            watcher.add_catalog_namespace(cluster, &namespace).await?;
        }
        watcher.read_crds().await;
        Ok(watcher)
    }

    /// A CRD that cannot be read is still named among the CSV's unmet requirements.
    async fn read_crds(&mut self) {
        let mut conditions = BTreeMap::new();
        for name in self.snapshot.awaited_crds() {
            match self.cluster.get_json(&Kind::CRD, &name).await {
                Ok(Some(json)) => {
                    conditions.insert(name, view(json.at("status/conditions")).unwrap_or_default());
                }
                Ok(None) => {}
                Err(error) => tracing::debug!("{}", error.message),
            }
        }
        self.snapshot.crd_conditions = conditions;
        self.read_crds_at = Instant::now() + CRD_INTERVAL;
    }

    /// Many users may not read a catalog's namespace. They get no diagnosis of its pods.
    async fn add_catalog_namespace(&mut self, cluster: &Cluster, namespace: &str) -> Result<()> {
        let key = namespace.to_owned();
        let to_update = move |pods| Update::JobPods { namespace: key.clone(), pods };
        let of_jobs = Config::default().labels("job-name");
        ErrorKind::Refused
            .tolerated(self.add(cluster.api_in(namespace), of_jobs, to_update).await)?;

        let key = namespace.to_owned();
        let to_update = move |events| Update::JobEvents { namespace: key.clone(), events };
        ErrorKind::Refused
            .tolerated(self.add(cluster.api_in(namespace), about_pods(), to_update).await)?;
        Ok(())
    }

    /// Starts a watch, and waits for its first list.
    async fn add<K>(
        &mut self,
        api: Api<K>,
        config: Config,
        to_update: impl Fn(Vec<K>) -> Update + 'static,
    ) -> Result<()>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let mut updates = watch(api, config).map_ok(to_update).boxed_local();
        if let Some(update) = updates.try_next().await? {
            self.snapshot.apply(update);
        }
        self.updates.push(updates);
        Ok(())
    }

    /// Waits until the snapshot has changed. Cancelling this loses no update.
    pub async fn next_change(&mut self) -> Result<()> {
        let awaits_crds = !self.snapshot.awaited_crds().is_empty();
        tokio::select! {
            update = self.updates.try_next() => {
                if let Some(update) = update? {
                    self.snapshot.apply(update);
                }
            }
            () = sleep_until(self.read_crds_at), if awaits_crds => self.read_crds().await,
        }
        Ok(())
    }
}

fn about_pods() -> Config {
    Config::default().fields("involvedObject.kind=Pod")
}
