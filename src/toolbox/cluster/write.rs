//! Writes that read the object first, and start again if someone else changes it in between.
//!
//! They need only `get`, `create` and `update`, and never `patch`.

use std::fmt::Debug;

use kube::api::{Api, ApiResource, DynamicObject, PostParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::lossless::Lossless;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::k8s::{Change, Kind};
use crate::retry::Backoff;
use crate::toolbox::json::merge;

impl Cluster {
    /// Repeats `attempt`, which reads an object and then writes it, until nobody comes in between.
    pub async fn retry_on_conflict<T>(&self, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::until(self.deadline);
        loop {
            match attempt().await {
                Err(error) if error.is_stale_read() => backoff.pause_after(error).await?,
                result => return result,
            };
        }
    }

    /// Updates an object, if it exists and `edit` changes it.
    pub async fn edit<K>(
        &self,
        api: &Api<Lossless<K>>,
        name: &str,
        edit: impl Fn(&mut K) -> Result<()>,
    ) -> Result<()>
    where
        K: Clone + Debug + Serialize + DeserializeOwned,
    {
        self.retry_on_conflict(async || {
            if let Some(object) = read_and_edit(api, name, &edit).await? {
                api.replace(name, &PostParams::default(), &object).await?;
            }
            Ok(())
        })
        .await
    }

    /// Like [`Self::edit`], for an edit that needs all of the object's JSON.
    pub async fn edit_json(
        &self,
        kind: &Kind,
        name: &str,
        edited: impl Fn(&Value) -> Result<Value>,
    ) -> Result<()> {
        let edit = |object: &mut DynamicObject| {
            *object = serde_json::from_value(edited(&serde_json::to_value(&*object)?)?)?;
            Ok(())
        };
        self.edit(&self.api_of_kind(kind, Some(&self.namespace)), name, edit).await
    }

    /// Like [`Self::edit`], for the status subresource.
    pub async fn edit_status<K>(
        &self,
        api: &Api<Lossless<K>>,
        name: &str,
        edit: impl Fn(&mut K) -> Result<()>,
    ) -> Result<()>
    where
        K: Clone + Debug + Serialize + DeserializeOwned,
    {
        self.retry_on_conflict(async || {
            if let Some(object) = read_and_edit(api, name, &edit).await? {
                api.replace_status(name, &PostParams::default(), &object).await?;
            }
            Ok(())
        })
        .await
    }

    /// Creates an object unless its name is taken, as it is after a reply that was lost. Gives the
    /// object that has the name afterwards.
    pub async fn create_if_absent<K>(&self, api: &Api<K>, object: &K) -> Result<(Change, K)>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned,
    {
        self.retry_on_conflict(async || match api.get_opt(&object.name_any()).await? {
            Some(existing) => Ok((Change::Unchanged, existing)),
            None => Ok((Change::Created, api.create(&PostParams::default(), object).await?)),
        })
        .await
    }

    /// Creates an object in its own namespace, or lays its fields over the existing object, so that
    /// what others have added stays. The `data` of a ConfigMap or a Secret is replaced whole.
    pub async fn create_or_update<K>(&self, object: &K) -> Result<Change>
    where
        K: Resource<DynamicType = ()> + Serialize,
    {
        let resource = ApiResource::erase::<K>(&());
        let client = self.client_for(resource.clone(), object.meta().namespace.as_deref());
        let api: Api<Lossless<DynamicObject>> = match &object.meta().namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let name = object.name_any();
        let wanted = serde_json::to_value(object)?;
        let params = PostParams::default();

        self.retry_on_conflict(async || {
            let Some(current) = api.get_opt(&name).await? else {
                api.create(&params, &serde_json::from_value(wanted.clone())?).await?;
                return Ok(Change::Created);
            };
            let updated = laid_over(current.received(), &wanted);
            if updated == *current.received() {
                return Ok(Change::Unchanged);
            }
            api.replace(&name, &params, &serde_json::from_value(updated)?).await?;
            Ok(Change::Configured)
        })
        .await
    }
}

/// Gives `None` if there is nothing to write.
async fn read_and_edit<K>(
    api: &Api<Lossless<K>>,
    name: &str,
    edit: impl Fn(&mut K) -> Result<()>,
) -> Result<Option<Lossless<K>>>
where
    K: Clone + Debug + Serialize + DeserializeOwned,
{
    let Some(mut object) = api.get_opt(name).await? else { return Ok(None) };
    edit(&mut object)?;
    Ok(object.is_changed()?.then_some(object))
}

fn laid_over(current: &Value, wanted: &Value) -> Value {
    let mut updated = current.clone();
    if let Some(fields) = updated.as_object_mut() {
        fields.remove("data");
    }
    merge(&mut updated, wanted.clone());
    updated
}
