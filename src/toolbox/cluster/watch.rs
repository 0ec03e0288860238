//! Follows a set of objects with kube's watcher.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::retry::STALL_TIMEOUT;

/// The watcher takes a longer silence than this for a connection that was dropped, and resumes the
/// watch from the last version that it saw. It lists again only if the server no longer has that.
const WATCH_SECONDS: u32 = STALL_TIMEOUT.as_secs() as u32;
/// The watcher itself does not pause after a failure.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Gives all the objects that `config` selects: at once, and again after each change. The stream
/// outlasts lost connections and never ends, so the caller must heed the deadline.
pub fn watch<K>(api: Api<K>, config: watcher::Config) -> LocalBoxStream<'static, Result<Vec<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher(api, config.timeout(WATCH_SECONDS)).boxed_local();
    let watch = Watch { events, objects: BTreeMap::new() };
    let snapshots = stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)));
    snapshots.boxed_local()
}

struct Watch<K> {
    events: LocalBoxStream<'static, watcher::Result<Event<K>>>,
    /// Keyed by namespace and name. kube's own store has no order, and our messages need one.
    objects: BTreeMap<(Option<String>, String), K>,
}

impl<K: Resource + Clone> Watch<K> {
    async fn next(&mut self) -> Option<Result<Vec<K>>> {
        let key = |object: &K| (object.namespace(), object.name_any());
        loop {
            match self.events.next().await? {
                Ok(Event::Init) => self.objects.clear(),
                Ok(Event::InitApply(object)) => {
                    self.objects.insert(key(&object), object);
                }
                Ok(Event::InitDone) => break,
                Ok(Event::Apply(object)) => {
                    self.objects.insert(key(&object), object);
                    break;
                }
                Ok(Event::Delete(object)) => {
                    self.objects.remove(&key(&object));
                    break;
                }
                Err(error) => match lasting_failure(error) {
                    Some(error) => return Some(Err(error)),
                    None => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                },
            }
        }
        Some(Ok(self.objects.values().cloned().collect()))
    }
}

/// Gives `None` for a failure that the watcher recovers from. A request that fails here has been
/// retried already.
fn lasting_failure(error: watcher::Error) -> Option<Error> {
    match error {
        watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => {
            let error = Error::from(error);
            (!error.is_stale_read()).then_some(error)
        }
        // The watcher would skip an object that it cannot read, and we would wait in vain.
        watcher::Error::WatchFailed(error @ kube::Error::SerdeError(_)) => Some(error.into()),
        _ => None,
    }
}
