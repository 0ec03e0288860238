//! A ConfigMap as it travels, and what can be told from it alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};

use super::encode::Encoded;
use super::labels;
use super::split::{MAX_PARTS, MAX_SLOTS};
use crate::bundle::PACKAGE_KEY;
use crate::k8s::{Kind, Message, resource};
use crate::oci::signature::Verification;

/// Unlike k8s-openapi's, its clones share their values: a write makes several that differ only in
/// their metadata.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigMap {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immutable: Option<bool>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data: Arc<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub binary_data: Arc<BTreeMap<String, ByteString>>,
}

resource!(ConfigMap, Kind::CONFIG_MAP);

impl ConfigMap {
    pub(super) fn holding<'a>(
        values: impl Iterator<Item = &'a Encoded<'a>>,
        annotations: BTreeMap<String, String>,
    ) -> Self {
        let (mut data, mut binary_data) = (BTreeMap::new(), BTreeMap::new());
        for value in values {
            let key = value.entry.key.clone();
            let bytes = match str::from_utf8(&value.bytes) {
                _ if value.is_gzipped => BASE64_STANDARD.encode(&value.bytes).into(),
                Ok(text) => {
                    data.insert(key, text.to_owned());
                    continue;
                }
                // A binary file of the metadata folder. OLM does not look here in a plain ConfigMap.
                Err(_) => value.bytes.to_vec(),
            };
            binary_data.insert(key, ByteString(bytes));
        }
        let labels = Some([(labels::MANAGED.into(), "true".into())].into());
        let metadata = ObjectMeta { labels, annotations: Some(annotations), ..Default::default() };
        let (api_version, kind) = ("v1".into(), "ConfigMap".into());
        Self {
            api_version,
            kind,
            metadata,
            immutable: None,
            data: data.into(),
            binary_data: binary_data.into(),
        }
    }

    pub fn to_protobuf(&self) -> Message<'_> {
        Message::default()
            .nested(1, Message::of_metadata(&self.metadata))
            .map(2, Some(&self.data), String::as_bytes)
            .map(3, Some(&self.binary_data), |it| &it.0)
            .boolean(4, self.immutable)
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.metadata.annotations.as_ref()?.get(key)?)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        Some(self.metadata.labels.as_ref()?.get(key)?)
    }

    pub fn owners(&self) -> &[OwnerReference] {
        self.metadata.owner_references.as_deref().unwrap_or_default()
    }

    /// Those of `data` and of `binaryData`.
    pub fn keys(&self) -> BTreeSet<&str> {
        self.data.keys().chain(self.binary_data.keys()).map(String::as_str).collect()
    }

    /// What it says of a signature, unless that is left over from other content.
    pub(crate) fn verification(&self) -> Option<Verification> {
        let digest = self.annotation(labels::VERIFIED_DIGEST)?;
        let keys = self.annotation(labels::VERIFIED_KEY)?.split(',').map(Into::into).collect();
        let is_current = self.annotation(labels::SOURCE_DIGEST) == Some(digest);
        is_current.then(|| Verification { digest: digest.into(), keys })
    }

    pub fn is_empty(&self) -> bool {
        self.data.is_empty() && self.binary_data.is_empty()
    }

    /// Ours or opm's, which has no annotations of the bundle if that had no `annotations.yaml`.
    pub fn holds_a_bundle(&self) -> bool {
        let keys = [PACKAGE_KEY, labels::SOURCE_IMAGE, labels::CONTENT_ENCODING];
        !self.is_empty() && keys.iter().any(|key| self.annotation(key).is_some())
    }

    /// Its index among the bundle's parts, from 0, and their number.
    pub fn part(&self) -> (usize, usize) {
        let parse = |text: &str| {
            let (number, count) = text.split_once('/')?;
            let (number, count): (usize, usize) = (number.parse().ok()?, count.parse().ok()?);
            Some((number.checked_sub(1)?, count.clamp(1, MAX_PARTS)))
        };
        self.annotation(labels::PART).and_then(parse).unwrap_or((0, 1))
    }

    /// The slot of each later part, in order. Empty unless this is the first part of several.
    pub fn slots(&self) -> Vec<usize> {
        let (0, count) = self.part() else { return Vec::new() };
        let mut moved = self.annotation(labels::SLOTS).unwrap_or_default().split(',');
        let mut next = || moved.next()?.parse::<usize>().ok()?.checked_sub(1);
        let slot = |index| next().filter(|slot| (1..MAX_SLOTS).contains(slot)).unwrap_or(index);
        (1..count).map(slot).collect()
    }

    /// The same first part, for later parts that are in these slots.
    pub fn with_slots(&self, slots: &[usize]) -> Self {
        let numbers: Vec<_> = slots.iter().map(|slot| (slot + 1).to_string()).collect();
        let first = self.clone().annotated(labels::FORMAT, Some(labels::FORMAT_2));
        first.annotated(labels::SLOTS, Some(&numbers.join(",")))
    }

    /// Whether it says that it is the part at `index` of the bundle that begins with `first`.
    pub fn follows(&self, first: &Self, index: usize) -> bool {
        !self.is_empty()
            && self.part() == (index, first.part().1)
            && self.annotation(labels::CONTENT_HASH) == first.annotation(labels::CONTENT_HASH)
    }

    pub fn has_the_values_of(&self, other: &Self) -> bool {
        self.data == other.data && self.binary_data == other.binary_data
    }

    /// `None` takes the annotation away.
    pub fn annotated(mut self, key: &str, value: Option<&str>) -> Self {
        let annotations = self.metadata.annotations.get_or_insert_default();
        match value {
            Some(value) => annotations.insert(key.into(), value.into()),
            None => annotations.remove(key),
        };
        self
    }
}
