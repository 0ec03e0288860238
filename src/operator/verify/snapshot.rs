//! All in a namespace that bears on its operators, kept up to date by watches.

use futures_util::stream::{LocalBoxStream, SelectAll, StreamExt};

use crate::cluster::{Api, Cluster};
use crate::error::Result;
use crate::k8s::{Deployment, Event, Pod, Resource};
use crate::olm::{Csv, InstallPlan, OperatorGroup, Subscription, labels};
use crate::operator::removal::original_csvs;

#[derive(Debug, Default)]
pub struct Snapshot {
    pub subscriptions: Vec<Subscription>,
    pub plans: Vec<InstallPlan>,
    pub csvs: Vec<Csv>,
    pub groups: Vec<OperatorGroup>,
    pub deployments: Vec<Deployment>,
    pub pods: Vec<Pod>,
    pub events: Vec<Event>,
}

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
            watch(cluster.api(), |it| &mut it.subscriptions),
            watch(cluster.api(), |it| &mut it.plans),
            watch(original_csvs(cluster), |it| &mut it.csvs),
            watch(cluster.api(), |it| &mut it.groups),
            watch(cluster.api().labelled(labels::OWNER), |it| &mut it.deployments),
            watch(cluster.api(), |it| &mut it.pods),
            watch(cluster.api().with_fields("involvedObject.kind=Pod"), |it| &mut it.events),
        ];
        let mut watcher = Self { snapshot: Snapshot::default(), updates: SelectAll::new() };
        for mut watch in watches {
            watch.next().await.transpose()?.into_iter().for_each(|it| it(&mut watcher.snapshot));
            watcher.updates.push(watch);
        }
        Ok(watcher)
    }

    /// Waits for the next change. Giving up the wait loses nothing.
    pub async fn advance(&mut self) -> Result<()> {
        self.updates.next().await.transpose()?.into_iter().for_each(|it| it(&mut self.snapshot));
        Ok(())
    }
}

fn watch<T: Resource + 'static>(api: Api<T>, field: fn(&mut Snapshot) -> &mut Vec<T>) -> Updates {
    let update = move |all| -> Update { Box::new(move |it| *field(it) = all) };
    api.watch().map(move |all| all.map(update)).boxed_local()
}
