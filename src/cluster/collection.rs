//! The requests for the objects of one kind. Each method makes one attempt.

use kube::core::params::{GetParams, ListParams, PostParams};
use kube::core::request::{Error as Unsendable, Request};
use serde::Deserialize;
use serde_json::Value;

use super::client::Cluster;
use super::old_client::{self as client};
use super::old_refusal::Operation;
use crate::error::Result;
use crate::k8s::{Change, Kind};

/// As kubectl asks for.
const PAGE_SIZE: u32 = 500;

#[derive(Clone)]
pub struct Collection {
    pub cluster: Cluster,
    pub kind: Kind,
    pub namespace: Option<String>,
    pub selection: ListParams,
    pub dry_run: bool,
    /// Whether an update is one of the status.
    pub of_status: bool,
}

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
    items: Option<Vec<Value>>,
}

impl Collection {
    pub fn new(cluster: &Cluster, kind: Kind) -> Self {
        let namespace = kind.namespaced.then(|| cluster.namespace.clone());
        let (cluster, selection) = (cluster.clone(), ListParams::default());
        Self { cluster, kind, namespace, selection, dry_run: false, of_status: false }
    }

    pub fn operation<'a>(&'a self, verb: &'static str, name: Option<&'a str>) -> Operation<'a> {
        Operation { verb, kind: Some(&self.kind), namespace: self.namespace.as_deref(), name }
    }

    pub fn request(&self) -> Request {
        Request::new(self.kind.path(self.namespace.as_deref()))
    }

    pub async fn get(&self, name: &str) -> Result<Option<Value>> {
        match self.request().get(name, &GetParams::default()) {
            // No object has a name that a path cannot hold.
            Err(Unsendable::Validation(_)) => Ok(None),
            request => self.cluster.json(request, &self.operation("get", Some(name))).await,
        }
    }

    /// All the selected objects, and the resource version to watch them from.
    pub async fn list(&self) -> Result<(Vec<Value>, String)> {
        let (operation, mut objects) = (self.operation("list", None), Vec::new());
        let mut params = self.selection.clone().limit(PAGE_SIZE);
        loop {
            let page = self.cluster.json(self.request().list(&params), &operation).await?;
            let Page { metadata, items } =
                serde_json::from_value(page.ok_or_else(|| operation.vanished())?)?;
            objects.extend(items.into_iter().flatten());
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok((objects, metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    pub async fn write(&self, change: Change, name: Option<&str>, json: Vec<u8>) -> Result<Value> {
        let (request, operation) = self.write_request(change, name, json);
        self.cluster.json(request, &operation).await?.ok_or_else(|| operation.vanished())
    }

    fn write_request<'a>(
        &'a self,
        change: Change,
        name: Option<&'a str>,
        body: Vec<u8>,
    ) -> (client::Request, Operation<'a>) {
        let params = PostParams { dry_run: self.dry_run, field_manager: None };
        let (requests, path) = (self.request(), name.unwrap_or_default());
        let (verb, request) = match (change, self.of_status) {
            (Change::Created, _) => ("create", requests.create(&params, body)),
            (_, false) => ("update", requests.replace(path, &params, body)),
            (_, true) => ("update", requests.replace_subresource("status", path, &params, body)),
        };
        (request, self.operation(verb, name))
    }
}
