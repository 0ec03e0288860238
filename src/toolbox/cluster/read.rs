//! Reads objects, including those whose kind is known only at run time.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use kube::api::{Api, ApiResource, DynamicObject, ListParams};
use kube::core::DynamicResourceScope;
use kube::core::request::Error as RequestError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cluster::{Cluster, list_all};
use crate::error::Result;
use crate::k8s::Kind;

impl Cluster {
    /// Lists all objects of the type `K` in the chosen namespace.
    pub async fn list<K>(&self) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned,
    {
        list_all(&self.api(), ListParams::default()).await
    }

    /// The objects of `kind` in `namespace`, or in all namespaces if that is `None`. The namespace
    /// is ignored for a cluster-scoped kind. `K` is `DynamicObject`, or a wrapper around it.
    pub fn api_of_kind<K>(&self, kind: &Kind, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let resource = kind.api_resource();
        match namespace {
            Some(namespace) if kind.namespaced => {
                let client = self.client_for(resource.clone(), Some(namespace));
                Api::namespaced_with(client, namespace, &resource)
            }
            _ => Api::all_with(self.client_for(resource.clone(), None), &resource),
        }
    }

    /// Reads a whole object that is cluster-scoped or in the chosen namespace.
    pub async fn get_json(&self, kind: &Kind, name: &str) -> Result<Option<Value>> {
        let api: Api<DynamicObject> = self.api_of_kind(kind, Some(&self.namespace));
        match get_if_exists(&api, name).await? {
            Some(object) => Ok(Some(serde_json::to_value(object)?)),
            None => Ok(None),
        }
    }
}

/// Like `Api::get_opt`, for a name that comes from a bundle and may not be legal.
pub async fn get_if_exists<K>(api: &Api<K>, name: &str) -> Result<Option<K>>
where
    K: Clone + Debug + DeserializeOwned,
{
    match api.get_opt(name).await {
        // No object has a name that a URL's path cannot hold.
        Err(kube::Error::BuildRequest(RequestError::Validation(_))) => Ok(None),
        result => Ok(result?),
    }
}

/// Gives `None` in place of a read that the user is not allowed to make.
pub fn unless_forbidden<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_forbidden() => Ok(None),
        result => result.map(Some),
    }
}
