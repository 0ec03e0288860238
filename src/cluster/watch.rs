//! Follows a set of objects without polling.

use futures_util::{Stream, stream};
use http_body_util::BodyExt;
use kube::core::params::WatchParams;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::collection::Collection;
use crate::error::Result;
use crate::retry::STALL_TIMEOUT;

/// The server ends each watch before it would count as stalled, so silence for longer than that
/// means a connection that was dropped without a word.
const WATCH_SECONDS: u32 = STALL_TIMEOUT.as_secs() as u32 - 5;
/// Keeps a server that ends each watch at once from being asked in a tight loop.
const PAUSE_BETWEEN_WATCHES: std::time::Duration = std::time::Duration::from_millis(200);

type Read<T> = fn(&[Value]) -> Result<T>;

/// What `read` makes of all the selected objects: at once, and again after each change.
pub fn watch<T>(objects: Collection, read: Read<T>) -> impl Stream<Item = Result<T>> {
    let watch =
        Watch { objects, known: Vec::new(), events: None, unread: Vec::new(), listed: false };
    stream::unfold(watch, move |mut watch| async move {
        Some((watch.advance().await.and_then(|()| read(&watch.known)), watch))
    })
}

struct Watch {
    objects: Collection,
    known: Vec<Value>,
    events: Option<kube::client::Body>,
    unread: Vec<u8>,
    listed: bool,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Event {
    Added(Value),
    Modified(Value),
    Deleted(Value),
}

impl Watch {
    async fn advance(&mut self) -> Result<()> {
        let (object, exists) = match self.next_event().await {
            Some(Event::Added(object) | Event::Modified(object)) => (object, true),
            Some(Event::Deleted(object)) => (object, false),
            None => return self.restart().await,
        };
        let uid = "/metadata/uid";
        self.known.retain(|known| known.pointer(uid) != object.pointer(uid));
        self.known.extend(exists.then_some(object));
        Ok(())
    }

    /// `None` when the watch has ended, for whatever reason: a fresh list repairs them all.
    async fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return serde_json::from_slice(&line).ok();
            }
            let frame = timeout(STALL_TIMEOUT, self.events.as_mut()?.frame()).await.ok()??.ok()?;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }

    async fn restart(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.listed, true) {
            tokio::time::sleep(PAUSE_BETWEEN_WATCHES).await;
        }
        let (objects, operation) = (&self.objects, self.objects.operation("watch", None));
        let params = WatchParams {
            label_selector: objects.selection.label_selector.clone(),
            field_selector: objects.selection.field_selector.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS).disable_bookmarks()
        };
        let list_and_watch = || async {
            let (known, version) = objects.list().await?;
            let request = objects.request().watch(&params, &version);
            let events = objects.cluster.stream(request, &operation).await?;
            Ok((known, Some(events.ok_or_else(|| operation.vanished())?)))
        };
        (self.known, self.events) = objects.cluster.retry(&operation, list_and_watch).await?;
        self.unread.clear();
        Ok(())
    }
}
