//! Writes and deletes the ConfigMaps that hold bundles.
//!
//! Such a ConfigMap can have a megabyte, which is much quicker to send as protobuf. kube's `Api`
//! speaks only JSON, so a write uses kube's request builder with a body of our own.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DeleteParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Resource, ResourceExt};

use super::client::Cluster;
use super::operation::ObjectName;
use super::protobuf;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";

impl Cluster {
    /// Creates `wanted`, or writes it over `current` unless that has changed since it was read.
    /// Gives the object as the API server has stored it.
    pub async fn write_configmap(
        &self,
        wanted: &ConfigMap,
        current: Option<&ConfigMap>,
        dry_run: bool,
    ) -> Result<ConfigMap> {
        let params = PostParams { dry_run, ..PostParams::default() };
        let write = Write { cluster: self, wanted, current, params };
        match write.send_as_protobuf().await {
            // A proxy in front of the API server may take only JSON.
            Err(error) if is_unsupported_media_type(&error) => write.send_as_json().await,
            result => result,
        }
    }

    /// Deletes the ConfigMap unless it has changed since `current` was read.
    pub async fn delete_configmap(&self, current: &ConfigMap, dry_run: bool) -> Result<()> {
        let unchanged = Preconditions { resource_version: current.resource_version(), uid: None };
        let params = DeleteParams { dry_run, ..DeleteParams::background() };
        self.api::<ConfigMap>().delete(current.name(), &params.preconditions(unchanged)).await?;
        Ok(())
    }
}

struct Write<'a> {
    cluster: &'a Cluster,
    wanted: &'a ConfigMap,
    current: Option<&'a ConfigMap>,
    params: PostParams,
}

impl Write<'_> {
    async fn send_as_protobuf(&self) -> Result<ConfigMap> {
        let name = self.wanted.name();
        let namespace = Some(self.cluster.namespace.as_str());
        let builder = Request::new(ConfigMap::url_path(&(), namespace));
        let body = protobuf::encode_configmap(self.object());
        let request = match self.current {
            Some(_) => builder.replace(name, &self.params, body),
            None => builder.create(&self.params, body),
        };
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(PROTOBUF_OR_JSON));
        request.extensions_mut().insert(ObjectName(name.to_owned()));

        let client = self.cluster.client_for(ApiResource::erase::<ConfigMap>(&()), namespace);
        let reply = client.send(request.map(Into::into)).await?;
        let body = reply.into_body().collect_bytes().await?;
        match protobuf::message_in(&body) {
            Some(message) => protobuf::decode_configmap(message).map_err(unreadable_reply),
            None => serde_json::from_slice(&body).map_err(unreadable_reply),
        }
    }

    async fn send_as_json(&self) -> Result<ConfigMap> {
        let api = self.cluster.api::<ConfigMap>();
        let stored = match self.current {
            Some(_) => api.replace(self.wanted.name(), &self.params, &self.object()).await?,
            None => api.create(&self.params, &self.object()).await?,
        };
        Ok(stored)
    }

    /// The object to send, which names the version that it replaces.
    fn object(&self) -> ConfigMap {
        let mut object = self.wanted.clone();
        object.metadata.uid = self.current.and_then(ResourceExt::uid);
        object.metadata.resource_version = self.current.and_then(ResourceExt::resource_version);
        // The API server keeps the managed fields if an update has none.
        object.metadata.managed_fields = None;
        object
    }
}

fn is_unsupported_media_type(error: &Error) -> bool {
    error.status_code() == Some(StatusCode::UNSUPPORTED_MEDIA_TYPE.as_u16())
}

fn unreadable_reply(error: impl std::error::Error) -> Error {
    ErrorKind::Refused.because(format!("cannot read the API server's reply: {error}"))
}
