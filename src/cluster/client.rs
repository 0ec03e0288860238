//! A connected cluster, which hands out kube's [`Api`] for each kind of object.

use std::fmt::{self, Display};
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};
use url::Url;

use super::operation::Collection;
use super::policy::Policy;
use crate::net;
use crate::retry::Deadline;

/// Every `Api` from here retries temporary failures until the deadline, and explains refusals.
/// `?` turns its errors into ours.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    pub endpoint: Endpoint,
    /// The namespace from `-n`, or else the context's, or else the pod's.
    pub namespace: String,
    pub deadline: Deadline,
    pub(super) retries: bool,
}

/// Where the API server is, for messages.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The host and the port.
    pub address: String,
    pub proxy: Option<Url>,
}

impl Cluster {
    pub fn new(client: Client, endpoint: Endpoint, namespace: String, deadline: Deadline) -> Self {
        Self { client, endpoint, namespace, deadline, retries: true }
    }

    /// For the client that a user of the library brings, which does not say where it points.
    pub fn of_client(client: &Client, namespace: &str, deadline: Deadline) -> Self {
        let endpoint = Endpoint { address: "the client's address".into(), proxy: None };
        Self::new(client.clone(), endpoint, namespace.to_owned(), deadline)
    }

    /// Makes each request once. This is for a caller that starts its work again after a failure.
    pub fn without_retries(&self) -> Self {
        Self { retries: false, ..self.clone() }
    }

    /// The objects of a namespaced kind in the chosen namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        self.api_in(&self.namespace)
    }

    /// The objects of a namespaced kind in `namespace`.
    pub fn api_in<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        let client = self.client_for(ApiResource::erase::<K>(&()), Some(namespace));
        Api::namespaced(client, namespace)
    }

    /// The objects of a cluster-scoped kind, or of a namespaced kind in all namespaces.
    pub fn api_all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client_for(ApiResource::erase::<K>(&()), None))
    }

    /// The objects of a kind that is known only at run time. With no `namespace`, this is like
    /// [`Self::api_all`].
    pub fn dynamic_api(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> Api<DynamicObject> {
        let client = self.client_for(resource.clone(), namespace);
        match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, resource),
            None => Api::all_with(client, resource),
        }
    }

    /// A client whose errors name the kind and the namespace.
    pub fn client_for(&self, resource: ApiResource, namespace: Option<&str>) -> Client {
        let namespace = namespace.map(str::to_owned);
        self.client_with_policy(Some(Collection { resource, namespace }))
    }

    /// Without a `collection`, this is for the paths that are no objects, such as `/version`.
    pub fn client_with_policy(&self, collection: Option<Collection>) -> Client {
        let policy = Arc::new(Policy {
            client: self.client.clone(),
            endpoint: self.endpoint.clone(),
            retry_until: self.retries.then_some(self.deadline),
            collection,
        });
        let service = tower::service_fn(move |request| {
            let policy = Arc::clone(&policy);
            async move { policy.send(request).await }
        });
        Client::new(service, &self.namespace)
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&net::route(self.address.clone(), self.proxy.as_ref()))
    }
}
