//! Reads a ConfigMap in Kubernetes' protobuf form, with a decoder that is not the product's.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use prost::Message;

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 1)]
    kind: TypeMeta,
    #[prost(message, required, tag = 2)]
    object: ConfigMap,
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
    #[prost(message, required, tag = 1)]
    metadata: ObjectMeta,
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
    owners: Vec<OwnerReference>,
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

pub fn to_json(body: &[u8]) -> String {
    let Envelope { kind, object } = Envelope::decode(body.strip_prefix(b"k8s\0").unwrap()).unwrap();
    assert_eq!([kind.api_version, kind.kind], ["v1", "ConfigMap"]);
    let ConfigMap { metadata, data, binary_data, immutable } = object;
    let owners = metadata.owners.into_iter().map(|owner| meta::OwnerReference {
        kind: owner.kind,
        name: owner.name,
        uid: owner.uid,
        api_version: owner.api_version,
        controller: owner.controller,
        block_owner_deletion: owner.block_owner_deletion,
    });
    let metadata = meta::ObjectMeta {
        name: metadata.name,
        namespace: metadata.namespace,
        uid: metadata.uid,
        resource_version: metadata.resource_version,
        labels: filled(metadata.labels),
        annotations: filled(metadata.annotations),
        owner_references: filled(owners.collect()),
        finalizers: filled(metadata.finalizers),
        ..Default::default()
    };
    let binary_data = filled(binary_data.into_iter().map(|(k, v)| (k, ByteString(v))).collect());
    let configmap = core::ConfigMap { metadata, data: filled(data), binary_data, immutable };
    serde_json::to_string(&configmap).unwrap()
}

fn filled<T: Default + PartialEq>(all: T) -> Option<T> {
    (all != T::default()).then_some(all)
}
