//! A ConfigMap, and the Status that refuses one, in Kubernetes' protobuf form.
//!
//! The API server decodes and encodes a megabyte of protobuf in a fraction of the time that it
//! needs for JSON. The tags are those of Kubernetes' `generated.proto` files. The fields that are
//! left out are set by the API server, or kept by it when an update lacks them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::{ByteString, Resource};
use kube::core::response;
use prost::{DecodeError, Message};

/// Every body in this form begins with these bytes.
const MAGIC: &[u8] = b"k8s\0";

/// The body of a request that writes `configmap`.
pub fn encode_configmap(configmap: core::ConfigMap) -> Vec<u8> {
    let envelope = ConfigMapEnvelope {
        type_meta: Some(TypeMeta {
            api_version: core::ConfigMap::API_VERSION.into(),
            kind: core::ConfigMap::KIND.into(),
        }),
        raw: Some(configmap.into()),
    };
    let mut body = MAGIC.to_vec();
    body.reserve_exact(envelope.encoded_len());
    // This fails only for a buffer that cannot grow.
    let _ = envelope.encode(&mut body);
    body
}

/// The message in the body of a reply. Gives `None` if the body is not protobuf.
pub fn message_in(body: &[u8]) -> Option<&[u8]> {
    body.strip_prefix(MAGIC)
}

pub fn decode_configmap(message: &[u8]) -> Result<core::ConfigMap, DecodeError> {
    Ok(ConfigMapEnvelope::decode(message)?.raw.unwrap_or_default().into())
}

pub fn decode_status(message: &[u8]) -> Result<response::Status, DecodeError> {
    Ok(StatusEnvelope::decode(message)?.raw.unwrap_or_default().into())
}

/// Kubernetes wraps each object in a `runtime.Unknown`, whose field `raw` has the object's bytes.
/// A message in that place looks the same on the wire, and saves a copy.
#[derive(Message)]
struct ConfigMapEnvelope {
    #[prost(message, optional, tag = 1)]
    type_meta: Option<TypeMeta>,
    #[prost(message, optional, tag = 2)]
    raw: Option<ConfigMap>,
}

#[derive(Message)]
struct StatusEnvelope {
    #[prost(message, optional, tag = 2)]
    raw: Option<Status>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 1)]
    api_version: String,
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
struct ConfigMap {
    #[prost(message, optional, tag = 1)]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, string", tag = 2)]
    data: BTreeMap<String, String>,
    #[prost(btree_map = "string, bytes", tag = 3)]
    binary_data: BTreeMap<String, Vec<u8>>,
    #[prost(bool, optional, tag = 4)]
    immutable: Option<bool>,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, optional, tag = 1)]
    name: Option<String>,
    #[prost(string, optional, tag = 2)]
    generate_name: Option<String>,
    #[prost(string, optional, tag = 3)]
    namespace: Option<String>,
    #[prost(string, optional, tag = 5)]
    uid: Option<String>,
    #[prost(string, optional, tag = 6)]
    resource_version: Option<String>,
    #[prost(btree_map = "string, string", tag = 11)]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = 12)]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 13)]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = 14)]
    finalizers: Vec<String>,
}

#[derive(Message)]
struct OwnerReference {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 3)]
    name: String,
    #[prost(string, tag = 4)]
    uid: String,
    #[prost(string, tag = 5)]
    api_version: String,
    #[prost(bool, optional, tag = 6)]
    controller: Option<bool>,
    #[prost(bool, optional, tag = 7)]
    block_owner_deletion: Option<bool>,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = 3)]
    message: String,
    #[prost(string, tag = 4)]
    reason: String,
    #[prost(message, optional, tag = 5)]
    details: Option<StatusDetails>,
}

#[derive(Message)]
struct StatusDetails {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    group: String,
    #[prost(string, tag = 3)]
    kind: String,
    #[prost(message, repeated, tag = 4)]
    causes: Vec<StatusCause>,
    #[prost(uint32, tag = 5)]
    retry_after_seconds: u32,
    #[prost(string, tag = 6)]
    uid: String,
}

#[derive(Message)]
struct StatusCause {
    #[prost(string, tag = 1)]
    reason: String,
    #[prost(string, tag = 2)]
    message: String,
    #[prost(string, tag = 3)]
    field: String,
}

impl From<core::ConfigMap> for ConfigMap {
    fn from(configmap: core::ConfigMap) -> Self {
        let binary_data = configmap.binary_data.unwrap_or_default().into_iter();
        Self {
            metadata: Some(configmap.metadata.into()),
            data: configmap.data.unwrap_or_default(),
            binary_data: binary_data.map(|(key, value)| (key, value.0)).collect(),
            immutable: configmap.immutable,
        }
    }
}

impl From<ConfigMap> for core::ConfigMap {
    fn from(configmap: ConfigMap) -> Self {
        let binary_data = configmap.binary_data.into_iter();
        Self {
            metadata: configmap.metadata.unwrap_or_default().into(),
            data: Some(configmap.data),
            binary_data: Some(binary_data.map(|(key, value)| (key, ByteString(value))).collect()),
            immutable: configmap.immutable,
        }
    }
}

impl From<meta::ObjectMeta> for ObjectMeta {
    fn from(metadata: meta::ObjectMeta) -> Self {
        let owners = metadata.owner_references.unwrap_or_default();
        Self {
            name: metadata.name,
            generate_name: metadata.generate_name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            owner_references: owners.into_iter().map(Into::into).collect(),
            finalizers: metadata.finalizers.unwrap_or_default(),
        }
    }
}

impl From<ObjectMeta> for meta::ObjectMeta {
    fn from(metadata: ObjectMeta) -> Self {
        Self {
            name: metadata.name,
            generate_name: metadata.generate_name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: Some(metadata.labels),
            annotations: Some(metadata.annotations),
            owner_references: Some(metadata.owner_references.into_iter().map(Into::into).collect()),
            finalizers: Some(metadata.finalizers),
            ..Self::default()
        }
    }
}

impl From<meta::OwnerReference> for OwnerReference {
    fn from(owner: meta::OwnerReference) -> Self {
        let meta::OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } =
            owner;
        Self { api_version, kind, name, uid, controller, block_owner_deletion }
    }
}

impl From<OwnerReference> for meta::OwnerReference {
    fn from(owner: OwnerReference) -> Self {
        let OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } =
            owner;
        Self { api_version, kind, name, uid, controller, block_owner_deletion }
    }
}

impl From<Status> for response::Status {
    fn from(Status { message, reason, details }: Status) -> Self {
        Self { message, reason, details: details.map(Into::into), ..Self::default() }
    }
}

impl From<StatusDetails> for response::StatusDetails {
    fn from(details: StatusDetails) -> Self {
        let StatusDetails { name, group, kind, causes, retry_after_seconds, uid } = details;
        let causes = causes.into_iter().map(Into::into).collect();
        Self { name, group, kind, causes, retry_after_seconds, uid }
    }
}

impl From<StatusCause> for response::StatusCause {
    fn from(StatusCause { reason, message, field }: StatusCause) -> Self {
        Self { reason, message, field }
    }
}
