//! Follows a set of objects without polling.

use futures_util::{Stream, stream};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::objects::{Objects, vanished};
use super::parse;
use crate::error::Result;

/// Under the minute after which load balancers drop a silent connection without a word.
const WATCH_SECONDS: &str = "50";
/// Keeps a server that ends each watch at once from being asked in a tight loop.
const PAUSE_BETWEEN_WATCHES: std::time::Duration = std::time::Duration::from_millis(200);

impl<T: DeserializeOwned> Objects<T> {
    /// All the selected objects: at once, and again after each change. It outlasts lost
    /// connections and never ends, so the caller watches the deadline.
    pub fn watch(self) -> impl Stream<Item = Result<Vec<T>>> {
        let watch = Watch {
            objects: self.retyped(),
            known: Vec::new(),
            events: None,
            unread: Vec::new(),
            listed: false,
        };
        stream::unfold(watch, |mut watch| async {
            let snapshot = watch.advance().await.and_then(|()| {
                watch.known.iter().map(|object| parse(object.to_string().as_bytes())).collect()
            });
            Some((snapshot, watch))
        })
    }
}

struct Watch {
    objects: Objects<Value>,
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
        self.known
            .retain(|known| known.pointer("/metadata/uid") != object.pointer("/metadata/uid"));
        self.known.extend(exists.then_some(object));
        Ok(())
    }

    /// `None` when the watch has ended, for whatever reason: a fresh list mends them all.
    async fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                return serde_json::from_slice(&line).ok();
            }
            let frame = self.events.as_mut()?.frame().await?.ok()?;
            self.unread.extend(frame.into_data().unwrap_or_default());
        }
    }

    async fn restart(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.listed, true) {
            tokio::time::sleep(PAUSE_BETWEEN_WATCHES).await;
        }
        let (objects, action) = (&self.objects, self.objects.action("watch", None));
        let list_and_watch = || async {
            let list = objects.list_once().await?;
            let version = list.metadata.resource_version.unwrap_or_default();
            let request = objects.listing(&[
                ("watch", "true"),
                ("resourceVersion", &version),
                ("timeoutSeconds", WATCH_SECONDS),
            ]);
            let events = objects
                .cluster
                .open_reply(request, &action)
                .await?
                .ok_or_else(|| vanished(&action))?;
            Ok((list.items.unwrap_or_default(), Some(events)))
        };
        (self.known, self.events) = objects.cluster.retry(&action, list_and_watch).await?;
        self.unread.clear();
        Ok(())
    }
}
