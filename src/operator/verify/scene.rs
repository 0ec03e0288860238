//! All in a namespace that bears on its operators, kept up to date by watches.

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use serde_json::Value;

use crate::cluster::{Cluster, Kind};
use crate::error::Result;
use crate::operator::csv;

#[derive(Debug, Default)]
pub struct Scene {
    pub subscriptions: Vec<Value>,
    pub plans: Vec<Value>,
    pub csvs: Vec<Value>,
    pub groups: Vec<Value>,
    pub deployments: Vec<Value>,
    pub pods: Vec<Value>,
    pub events: Vec<Value>,
}

type Slot = fn(&mut Scene) -> &mut Vec<Value>;
type Change = Result<(Slot, Vec<Value>)>;

pub struct Watcher {
    pub scene: Scene,
    changes: stream::SelectAll<LocalBoxStream<'static, Change>>,
}

impl Watcher {
    /// Returns once the scene is whole.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let all = |kind| cluster.objects::<Value>(kind);
        let sources: [(Slot, _); 7] = [
            (|it| &mut it.subscriptions, all(Kind::SUBSCRIPTION)),
            (|it| &mut it.plans, all(Kind::INSTALL_PLAN)),
            (|it| &mut it.csvs, csv::originals(cluster, Some(&cluster.namespace))),
            (|it| &mut it.groups, all(Kind::OPERATOR_GROUP)),
            (|it| &mut it.deployments, all(Kind::DEPLOYMENT).labelled("olm.owner")),
            (|it| &mut it.pods, all(Kind::POD)),
            (|it| &mut it.events, all(Kind::EVENT).with_fields("involvedObject.kind=Pod")),
        ];
        let mut watcher = Self { scene: Scene::default(), changes: stream::SelectAll::new() };
        for (slot, objects) in sources {
            let mut watch = objects.watch().map(move |all| Ok((slot, all?))).boxed_local();
            watcher.take(watch.next().await)?;
            watcher.changes.push(watch);
        }
        Ok(watcher)
    }

    /// Waits for the next change. Giving up the wait loses nothing.
    pub async fn advance(&mut self) -> Result<()> {
        let change = self.changes.next().await;
        self.take(change)
    }

    fn take(&mut self, change: Option<Change>) -> Result<()> {
        if let Some((slot, objects)) = change.transpose()? {
            *slot(&mut self.scene) = objects;
        }
        Ok(())
    }
}
