//! Reads and writes the objects of one kind. Every call is retried by the one policy.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::refusal::Action;
use super::{Cluster, Kind, parse};
use crate::error::{Error, ErrorKind, Result};

/// What a write did, in kubectl's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Created,
    Configured,
    Unchanged,
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
        })
    }
}

#[derive(Clone)]
pub struct Objects<T> {
    pub(super) cluster: Cluster,
    kind: Kind,
    namespace: Option<String>,
    selectors: Vec<(&'static str, String)>,
    dry_run: bool,
    object: PhantomData<fn() -> T>,
}

#[derive(Deserialize)]
pub(super) struct List<T> {
    pub metadata: kube::core::ListMeta,
    pub items: Option<Vec<T>>,
}

impl<T> Objects<T> {
    pub(super) fn new(cluster: Cluster, kind: Kind, namespace: Option<String>) -> Self {
        Self {
            cluster,
            kind,
            namespace,
            selectors: Vec::new(),
            dry_run: false,
            object: PhantomData,
        }
    }

    /// Narrows `list` and `watch` by a label selector.
    pub fn labelled(mut self, selector: impl Into<String>) -> Self {
        self.selectors.push(("labelSelector", selector.into()));
        self
    }

    /// Narrows `list` and `watch` by a field selector.
    pub fn with_fields(mut self, selector: impl Into<String>) -> Self {
        self.selectors.push(("fieldSelector", selector.into()));
        self
    }

    /// Has the API server check each write and keep none.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    pub(super) fn retyped<U>(self) -> Objects<U> {
        let Self { cluster, kind, namespace, selectors, dry_run, .. } = self;
        Objects { cluster, kind, namespace, selectors, dry_run, object: PhantomData }
    }

    pub(super) fn action<'a>(&'a self, verb: &'static str, name: Option<&'a str>) -> Action<'a> {
        Action::on_objects(verb, &self.kind, self.namespace.as_deref(), name)
    }

    pub(super) fn listing(&self, more: &[(&'static str, &str)]) -> http::Result<Request<Vec<u8>>> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(&self.selectors).extend_pairs(more).finish();
        Request::get(format!("{}?{query}", self.kind.path(self.namespace.as_deref())))
            .body(Vec::new())
    }

    /// `below` is the path under the collection: nothing, a name, or a name and a subresource.
    pub(super) fn request(&self, method: Method, below: &[&str]) -> http::request::Builder {
        let mut uri = self.kind.path(self.namespace.as_deref());
        for segment in below {
            uri.push('/');
            // RBAC names may hold nearly anything, and a path spells a space unlike a form.
            uri.extend(
                form_urlencoded::byte_serialize(segment.as_bytes())
                    .map(|piece| if piece == "+" { "%20" } else { piece }),
            );
        }
        if self.dry_run && method != Method::GET {
            uri.push_str("?dryRun=All");
        }
        Request::builder().method(method).uri(uri)
    }

    /// Deletes an object and, in the background, what it owns. False if it was not there.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        let action = self.action("delete", Some(name));
        let dry_run = self.dry_run.then_some(["All"]);
        let options =
            serde_json::json!({"propagationPolicy": "Background", "dryRun": dry_run}).to_string();
        let delete = || {
            let request =
                self.request(Method::DELETE, &[name]).header(CONTENT_TYPE, "application/json");
            self.cluster.exchange(request.body(options.clone().into_bytes()), &action)
        };
        Ok(self.cluster.retry(&action, delete).await?.is_some())
    }
}

impl<T: DeserializeOwned> Objects<T> {
    pub async fn get(&self, name: &str) -> Result<Option<T>> {
        self.cluster.retry(&self.action("get", Some(name)), || self.get_once(name)).await
    }

    pub(super) async fn get_once(&self, name: &str) -> Result<Option<T>> {
        let request = self.request(Method::GET, &[name]).body(Vec::new());
        let reply = self.cluster.exchange(request, &self.action("get", Some(name))).await?;
        reply.as_deref().map(parse).transpose()
    }

    pub async fn list(&self) -> Result<Vec<T>> {
        let list = self.cluster.retry(&self.action("list", None), || self.list_once()).await?;
        Ok(list.items.unwrap_or_default())
    }

    pub(super) async fn list_once(&self) -> Result<List<T>> {
        let action = self.action("list", None);
        parse(
            &self
                .cluster
                .exchange(self.listing(&[]), &action)
                .await?
                .ok_or_else(|| vanished(&action))?,
        )
    }
}

impl<T: DeserializeOwned + Serialize> Objects<T> {
    /// Looks, then writes: `decide` sees the object as it is and gives what it should be, or `None`
    /// to leave it. After a conflict it is asked again. Needs only `get`, `create` and `update`.
    pub async fn reconcile(
        &self,
        name: &str,
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<(Change, Option<T>)> {
        self.reconcile_at(&[name], name, decide).await
    }

    /// [`Self::reconcile`] for the status subresource.
    pub async fn reconcile_status(
        &self,
        name: &str,
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<(Change, Option<T>)> {
        self.reconcile_at(&[name, "status"], name, decide).await
    }

    async fn reconcile_at(
        &self,
        below: &[&str],
        name: &str,
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<(Change, Option<T>)> {
        let attempt = || async {
            let current = self.get_once(name).await?;
            let Some(wanted) = decide(current.as_ref())? else {
                return Ok((Change::Unchanged, current));
            };
            let (change, request, action) = match current {
                None => (
                    Change::Created,
                    self.request(Method::POST, &[]),
                    self.action("create", Some(name)),
                ),
                Some(_) => (
                    Change::Configured,
                    self.request(Method::PUT, below),
                    self.action("update", Some(name)),
                ),
            };
            let request =
                request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(&wanted)?);
            let reply =
                self.cluster.exchange(request, &action).await?.ok_or_else(|| vanished(&action))?;
            Ok((change, Some(parse(&reply)?)))
        };
        self.cluster.retry(&self.action("write", Some(name)), attempt).await
    }

    /// Creates an object whose name is new or generated, without looking first.
    pub async fn create(&self, object: &T) -> Result<T> {
        let action = self.action("create", None);
        let body = serde_json::to_vec(object)?;
        let create = || {
            let request = self.request(Method::POST, &[]).header(CONTENT_TYPE, "application/json");
            self.cluster.exchange(request.body(body.clone()), &action)
        };
        parse(&self.cluster.retry(&action, create).await?.ok_or_else(|| vanished(&action))?)
    }
}

pub(super) fn vanished(action: &Action<'_>) -> Error {
    ErrorKind::Temporary.because(format!("cannot {action}: it was deleted meanwhile"))
}
