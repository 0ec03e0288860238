//! Reads and writes objects as the type `T`. Every call is retried by the one policy.

use std::marker::PhantomData;

use futures_util::stream::{LocalBoxStream, StreamExt};
use kube::core::params::{DeleteParams, Preconditions};
use kube::core::subresource::LogParams;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::Cluster;
use super::collection::Collection;
use super::watch::watch;
use crate::error::Result;
use crate::k8s::{Change, Kind, Manifest, Object, Resource, merge, view};

/// Sees an object as it is, and gives what to write or `None`. After a conflict it is asked again.
type Decide<'a, T> = &'a (dyn Fn(Option<&T>) -> Result<Option<Value>> + Sync);
type Accept<'a> = &'a (dyn Fn(&Object) -> Result<()> + Sync);

pub struct Api<T>(Collection, PhantomData<fn() -> T>);

impl Cluster {
    /// The objects of one kind in the chosen namespace, or in the cluster if the kind has none.
    pub fn old_api<T: Resource>(&self) -> Api<T> {
        self.api_as(T::KIND)
    }

    /// The same for any kind, of which it reads the metadata.
    pub fn metadata(&self, kind: Kind) -> Api<Object> {
        self.api_as(kind)
    }

    /// The same, for objects as they come.
    pub fn untyped(&self, kind: Kind) -> Api<Value> {
        self.api_as(kind)
    }

    /// Changes an object's JSON, if the object exists and `edit` makes a difference.
    pub async fn old_edit(
        &self,
        kind: Kind,
        name: &str,
        edit: &(dyn Fn(&mut Value) + Sync),
    ) -> Result<()> {
        let edited = |current: Option<&Value>| {
            let mut object = current.cloned();
            object.iter_mut().for_each(edit);
            Ok(object.filter(|object| Some(object) != current))
        };
        self.untyped(kind).reconcile(name, &edited).await.map(drop)
    }

    fn api_as<T>(&self, kind: Kind) -> Api<T> {
        Api(Collection::new(self, kind), PhantomData)
    }

    /// Creates an object, or lays the manifest over it, so that what others have added stays. Its
    /// `data` is replaced whole.
    pub async fn apply(&self, manifest: &Manifest) -> Result<Change> {
        let laid_over = |current: Option<&Value>| {
            let mut object = current.cloned().unwrap_or_default();
            object.get_mut("data").map(Value::take);
            merge(&mut object, manifest.json.clone());
            Ok((Some(&object) != current).then_some(object))
        };
        Ok(self.untyped(manifest.kind.clone()).reconcile(&manifest.name, &laid_over).await?.0)
    }

    /// Leaves an object that is there, as after a reply that was lost. `accept` may object to it.
    pub async fn create<T: DeserializeOwned>(
        &self,
        manifest: &Manifest,
        accept: Accept<'_>,
    ) -> Result<(Change, T)> {
        let if_absent = |current: Option<&Value>| match current {
            Some(current) => accept(&view(current)?).map(|()| None),
            None => Ok(Some(manifest.json.clone())),
        };
        let api = self.untyped(manifest.kind.clone());
        let (change, object) = api.reconcile(&manifest.name, &if_absent).await?;
        Ok((change, view(&object.unwrap_or_default())?))
    }
}

impl<T: DeserializeOwned> Api<T> {
    /// `None` stands for all namespaces.
    pub fn within(mut self, namespace: Option<&str>) -> Self {
        self.0.namespace = namespace.filter(|_| self.0.kind.namespaced).map(str::to_owned);
        self
    }

    /// Narrows `list` and `watch` by a label selector.
    pub fn labelled(mut self, selector: &str) -> Self {
        self.0.selection = self.0.selection.labels(selector);
        self
    }

    /// Narrows `list` and `watch` by a field selector.
    pub fn with_fields(mut self, selector: &str) -> Self {
        self.0.selection = self.0.selection.fields(selector);
        self
    }

    /// Has the API server check each write and keep none.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self(Collection { dry_run, ..self.0 }, PhantomData)
    }

    pub async fn get(&self, name: &str) -> Result<Option<T>> {
        let operation = self.0.operation("get", Some(name));
        self.0.cluster.retry(&operation, || self.0.get(name)).await?.as_ref().map(view).transpose()
    }

    pub async fn list(&self) -> Result<Vec<T>> {
        let operation = self.0.operation("list", None);
        self.0.cluster.retry(&operation, || self.0.list()).await?.0.iter().map(view).collect()
    }

    /// All the selected objects: at once, and again after each change. It outlasts lost
    /// connections and never ends, so the caller watches the deadline.
    pub fn watch(self) -> LocalBoxStream<'static, Result<Vec<T>>>
    where
        T: 'static,
    {
        watch(self.0, |all| all.iter().map(view).collect()).boxed_local()
    }

    pub async fn logs(&self, pod: &str, params: &LogParams) -> Result<Option<bytes::Bytes>> {
        let operation = self.0.operation("get", Some(pod));
        let read = || self.0.cluster.bytes(self.0.request().logs(pod, params), &operation);
        self.0.cluster.retry(&operation, read).await
    }

    /// Creates an object whose name is generated.
    pub async fn create_unnamed(&self, object: &Value) -> Result<T> {
        let create = || self.0.write(Change::Created, None, object.to_string().into());
        view(&self.0.cluster.retry(&self.0.operation("create", None), create).await?)
    }

    /// Deletes an object and, in the background, what it owns. With a `uid`, a namesake that has
    /// taken the object's place stays.
    pub async fn delete(&self, name: &str, uid: Option<&str>) -> Result<()> {
        self.delete_if(name, Preconditions { uid: uid.map(Into::into), resource_version: None })
            .await
            .map(drop)
    }

    /// The same for an object that nobody has changed since it had this resource version. Tells
    /// whether there was one.
    pub async fn delete_unchanged(&self, name: &str, version: Option<String>) -> Result<bool> {
        self.delete_if(name, Preconditions { uid: None, resource_version: version }).await
    }

    async fn delete_if(&self, name: &str, preconditions: Preconditions) -> Result<bool> {
        let mut params = DeleteParams::background().preconditions(preconditions);
        params.dry_run = self.0.dry_run;
        let operation = self.0.operation("delete", Some(name));
        let delete = || self.0.cluster.bytes(self.0.request().delete(name, &params), &operation);
        self.0.cluster.retry(&operation, delete).await.map(|reply| reply.is_some())
    }

    /// Lays the fields that `decide` gives over the object's status. All else stays as it came.
    pub async fn update_status(&self, name: &str, decide: Decide<'_, T>) -> Result<()> {
        let laid_over = |current: Option<&Value>| {
            let status = decide(current.map(view).transpose()?.as_ref())?;
            Ok(current.cloned().zip(status).map(|(mut object, status)| {
                merge(&mut object, json!({"status": status}));
                object
            }))
        };
        let untyped = Api(Collection { of_status: true, ..self.0.clone() }, PhantomData);
        untyped.reconcile(name, &laid_over).await.map(drop)
    }
}

impl Api<Value> {
    /// Looks, then creates or updates, which needs no `patch`.
    async fn reconcile(
        &self,
        name: &str,
        decide: Decide<'_, Value>,
    ) -> Result<(Change, Option<Value>)> {
        let attempt = || async {
            let current = self.0.get(name).await?;
            let Some(wanted) = decide(current.as_ref())? else {
                return Ok((Change::Unchanged, current));
            };
            let change = if current.is_some() { Change::Configured } else { Change::Created };
            Ok((change, Some(self.0.write(change, Some(name), wanted.to_string().into()).await?)))
        };
        self.0.cluster.retry(&self.0.operation("write", Some(name)), attempt).await
    }
}
