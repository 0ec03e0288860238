//! Writes an object in Kubernetes' protobuf form. The numbers are those of its `generated.proto` files.
//!
//! The API server decodes a megabyte of this in a fraction of the time that it needs for JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::kind::Kind;

const MAGIC: &[u8] = b"k8s\0";
const VARINT: usize = 0;
const DELIMITED: usize = 2;

/// Its pieces are borrowed, so that a large value is copied once however deep it lies.
#[derive(Default)]
pub struct Message<'a>(Vec<Cow<'a, [u8]>>);

impl<'a> Message<'a> {
    /// For a write. It leaves out what the API server sets, or keeps when an update has none.
    pub fn of_metadata(metadata: &'a ObjectMeta) -> Self {
        let ObjectMeta {
            name,
            generate_name,
            namespace,
            uid,
            resource_version,
            labels,
            annotations,
            owner_references,
            finalizers,
            creation_timestamp: _,
            deletion_timestamp: _,
            deletion_grace_period_seconds: _,
            generation: _,
            managed_fields: _,
            self_link: _,
        } = metadata;
        let message = Self::default()
            .strings(1, name.as_slice())
            .strings(2, generate_name.as_slice())
            .strings(3, namespace.as_slice())
            .strings(5, uid.as_slice())
            .strings(6, resource_version.as_slice())
            .map(11, labels.as_ref(), String::as_bytes)
            .map(12, annotations.as_ref(), String::as_bytes)
            .strings(14, finalizers.as_deref().unwrap_or_default());
        let owners = owner_references.iter().flatten().map(Self::of_owner);
        owners.fold(message, |message, owner| message.nested(13, owner))
    }

    fn of_owner(owner: &'a OwnerReference) -> Self {
        Self::default()
            .bytes(1, owner.kind.as_bytes())
            .bytes(3, owner.name.as_bytes())
            .bytes(4, owner.uid.as_bytes())
            .bytes(5, owner.api_version.as_bytes())
            .boolean(6, owner.controller)
            .boolean(7, owner.block_owner_deletion)
    }

    /// The body of a request: the message in an envelope that names its kind.
    pub fn into_body(self, kind: &Kind) -> Vec<u8> {
        let version = kind.api_version();
        let kind = Message::default().bytes(1, version.as_bytes()).bytes(2, kind.name.as_bytes());
        Message(vec![MAGIC.into()]).nested(1, kind).nested(2, self).0.concat()
    }

    pub fn nested(self, field: usize, inner: Self) -> Self {
        let length = inner.0.iter().map(|piece| piece.len()).sum();
        let mut message = self.varint(field << 3 | DELIMITED).varint(length);
        message.0.extend(inner.0);
        message
    }

    pub fn boolean(self, field: usize, value: Option<bool>) -> Self {
        value
            .into_iter()
            .fold(self, |message, it| message.varint(field << 3 | VARINT).varint(it.into()))
    }

    pub fn map<V>(
        self,
        field: usize,
        map: Option<&'a BTreeMap<String, V>>,
        bytes: fn(&V) -> &[u8],
    ) -> Self {
        map.into_iter().flatten().fold(self, |message, (key, value)| {
            message.nested(field, Self::default().bytes(1, key.as_bytes()).bytes(2, bytes(value)))
        })
    }

    fn strings(self, field: usize, values: &'a [String]) -> Self {
        values.iter().fold(self, |message, value| message.bytes(field, value.as_bytes()))
    }

    fn bytes(self, field: usize, value: &'a [u8]) -> Self {
        self.nested(field, Self(vec![value.into()]))
    }

    fn varint(mut self, mut number: usize) -> Self {
        let mut bytes = Vec::new();
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
        self.0.push(bytes.into());
        self
    }
}
