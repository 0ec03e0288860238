//! Reads and writes the objects of one kind. Every call is retried by the one policy.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::marker::PhantomData;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::refusal::Action;
use super::{Cluster, Kind, parse};
use crate::error::{Error, ErrorKind, Result};

const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json";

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
    brief_replies: bool,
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
            brief_replies: false,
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

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Has a write answered with the object's metadata alone, and not an echo of its megabyte.
    pub fn with_brief_replies(self) -> Self {
        Self { brief_replies: true, ..self }
    }

    pub(super) fn retyped<U>(self) -> Objects<U> {
        let Self { cluster, kind, namespace, selectors, dry_run, brief_replies, .. } = self;
        Objects { cluster, kind, namespace, selectors, dry_run, brief_replies, object: PhantomData }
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
        self.delete_if(name, None).await
    }

    /// [`Self::delete`], but a namesake that has taken the object's place stays.
    pub async fn delete_exactly(&self, name: &str, uid: &str) -> Result<bool> {
        self.delete_if(name, Some(uid)).await
    }

    async fn delete_if(&self, name: &str, uid: Option<&str>) -> Result<bool> {
        let action = self.action("delete", Some(name));
        let options = serde_json::json!({
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid},
            "dryRun": self.dry_run.then_some(["All"]),
        });
        let delete = || {
            self.cluster.exchange(
                self.sending(Method::DELETE, &[name], options.to_string().into_bytes()),
                &action,
            )
        };
        Ok(self.cluster.retry(&action, delete).await?.is_some())
    }

    fn sending(
        &self,
        method: Method,
        below: &[&str],
        json: Vec<u8>,
    ) -> http::Result<Request<Vec<u8>>> {
        let accept = if self.brief_replies { METADATA_ONLY } else { "application/json" };
        self.request(method, below)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, accept)
            .body(json)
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
        self.reconcile_at(None, &[name], decide).await
    }

    /// [`Self::reconcile`] for the status subresource.
    pub async fn reconcile_status(
        &self,
        name: &str,
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<(Change, Option<T>)> {
        self.reconcile_at(None, &[name, "status"], decide).await
    }

    /// [`Self::reconcile`] after a look that the caller has just taken.
    pub async fn reconcile_from(
        &self,
        seen: Option<T>,
        name: &str,
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<Change> {
        Ok(self.reconcile_at(Some(seen), &[name], decide).await?.0)
    }

    async fn reconcile_at(
        &self,
        mut look: Option<Option<T>>,
        below: &[&str],
        decide: impl Fn(Option<&T>) -> Result<Option<T>>,
    ) -> Result<(Change, Option<T>)> {
        let (name, decide) = (below.first().copied().unwrap_or_default(), &decide);
        let attempt = || {
            let look = look.take();
            async move {
                let current = match look {
                    Some(seen) => seen,
                    None => self.get_once(name).await?,
                };
                let Some(wanted) = decide(current.as_ref())? else {
                    return Ok((Change::Unchanged, current));
                };
                let (change, verb, method, below) = match current {
                    None => (Change::Created, "create", Method::POST, &[][..]),
                    Some(_) => (Change::Configured, "update", Method::PUT, below),
                };
                Ok((
                    change,
                    Some(
                        self.write_once(self.action(verb, Some(name)), method, below, wanted)
                            .await?,
                    ),
                ))
            }
        };
        self.cluster.retry(&self.action("write", Some(name)), attempt).await
    }

    /// Creates an object whose name is new or generated, without looking first.
    pub async fn create(&self, object: &T) -> Result<T> {
        let create = || self.write_once(self.action("create", None), Method::POST, &[], object);
        self.cluster.retry(&self.action("create", None), create).await
    }

    async fn write_once(
        &self,
        action: Action<'_>,
        method: Method,
        below: &[&str],
        object: impl Borrow<T>,
    ) -> Result<T> {
        let request = self.sending(method, below, serde_json::to_vec(object.borrow())?);
        drop(object);
        parse(&self.cluster.exchange(request, &action).await?.ok_or_else(|| vanished(&action))?)
    }
}

pub(super) fn vanished(action: &Action<'_>) -> Error {
    ErrorKind::Temporary.because(format!("cannot {action}: it was deleted meanwhile"))
}
