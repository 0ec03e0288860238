//! All in a namespace that bears on its operators, kept up to date by watches.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::stream::{LocalBoxStream, SelectAll, StreamExt};

use crate::cluster::{Api, Cluster};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Deployment, Event, Pod, Resource};
use crate::names::is_dns_label;
use crate::olm::{Csv, InstallPlan, labels};
use crate::toolbox::olm::{OperatorGroup, Subscription};
use crate::toolbox::operator::operators::original_csvs;

#[derive(Debug, Default)]
pub struct Snapshot {
    pub subscriptions: Vec<Subscription>,
    pub plans: Vec<InstallPlan>,
    pub csvs: Vec<Csv>,
    pub groups: Vec<OperatorGroup>,
    pub deployments: Vec<Deployment>,
    pub pods: Vec<Pod>,
    pub events: Vec<Event>,
    /// For the namespace of each Subscription's catalog, if we may read it.
    pub unpacking: BTreeMap<String, JobPods>,
}

#[derive(Debug, Default)]
pub struct JobPods {
    pub pods: Vec<Pod>,
    pub events: Vec<Event>,
}

const ABOUT_PODS: &str = "involvedObject.kind=Pod";

type Update = Box<dyn FnOnce(&mut Snapshot)>;
type Updates = LocalBoxStream<'static, Result<Update>>;

pub struct Watcher {
    pub snapshot: Snapshot,
    updates: SelectAll<Updates>,
}

impl Watcher {
    /// Returns once the snapshot is whole.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let watches = [
            watch(cluster.old_api(), |it| &mut it.subscriptions),
            watch(cluster.old_api(), |it| &mut it.plans),
            watch(original_csvs(cluster), |it| &mut it.csvs),
            watch(cluster.old_api(), |it| &mut it.groups),
            watch(cluster.old_api().labelled(labels::OWNER), |it| &mut it.deployments),
            watch(cluster.old_api(), |it| &mut it.pods),
            watch(cluster.old_api().with_fields(ABOUT_PODS), |it| &mut it.events),
        ];
        let mut watcher = Self { snapshot: Snapshot::default(), updates: SelectAll::new() };
        for watch in watches {
            watcher.add(watch).await?;
        }
        let catalogs =
            watcher.snapshot.subscriptions.iter().map(|it| it.spec.source_namespace.clone());
        for namespace in BTreeSet::from_iter(catalogs.filter(|it| is_dns_label(it))) {
            let pods = cluster.old_api().within(Some(&namespace)).labelled("job-name");
            let events = cluster.old_api().within(Some(&namespace)).with_fields(ABOUT_PODS);
            let key = namespace.clone();
            let pods =
                watch(pods, move |it| &mut it.unpacking.entry(key.clone()).or_default().pods);
            let events = watch(events, move |it| {
                &mut it.unpacking.entry(namespace.clone()).or_default().events
            });
            for watch in [pods, events] {
                ErrorKind::Refused.tolerated(watcher.add(watch).await)?;
            }
        }
        Ok(watcher)
    }

    async fn add(&mut self, mut watch: Updates) -> Result<()> {
        watch.next().await.transpose()?.into_iter().for_each(|it| it(&mut self.snapshot));
        self.updates.push(watch);
        Ok(())
    }

    /// Waits for the next change. Giving up the wait loses nothing.
    pub async fn advance(&mut self) -> Result<()> {
        self.updates.next().await.transpose()?.into_iter().for_each(|it| it(&mut self.snapshot));
        Ok(())
    }
}

fn watch<T: Resource + 'static>(
    api: Api<T>,
    field: impl Fn(&mut Snapshot) -> &mut Vec<T> + Clone + 'static,
) -> Updates {
    let update = move |all| -> Update {
        let field = field.clone();
        Box::new(move |it| *field(it) = all)
    };
    api.watch().map(move |all| all.map(&update)).boxed_local()
}
