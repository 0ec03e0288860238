//! A ConfigMap as it travels, and what can be told from it alone.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::encode::Encoded;
use super::labels;
use super::split::MAX_PARTS;
use crate::bundle::PACKAGE_KEY;
use crate::k8s::{Kind, Resource};

/// Unlike k8s-openapi's, it leaves `binaryData` in base64, which a comparison never needs decoded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigMap {
    pub api_version: String,
    pub kind: String,
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immutable: Option<bool>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub binary_data: BTreeMap<String, String>,
}

impl Resource for ConfigMap {
    const KIND: Kind = Kind::CONFIG_MAP;
}

impl ConfigMap {
    pub(super) fn holding<'a>(
        values: impl Iterator<Item = &'a Encoded<'a>>,
        annotations: BTreeMap<String, String>,
    ) -> Self {
        let labels = [(labels::MANAGED.into(), "true".into())].into();
        let mut configmap =
            Self { api_version: "v1".into(), kind: "ConfigMap".into(), ..Self::default() };
        configmap.metadata.labels = Some(labels);
        configmap.metadata.annotations = Some(annotations);
        for value in values {
            let key = value.entry.key.clone();
            if value.is_gzipped {
                configmap
                    .binary_data
                    .insert(key, BASE64_STANDARD.encode(BASE64_STANDARD.encode(&value.bytes)));
            } else if let Ok(text) = str::from_utf8(&value.bytes) {
                configmap.data.insert(key, text.to_owned());
            } else {
                // A binary file of the metadata folder. OLM does not look here in a plain ConfigMap.
                configmap.binary_data.insert(key, BASE64_STANDARD.encode(&value.bytes));
            }
        }
        configmap
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.metadata.annotations.as_ref()?.get(key)?)
    }

    pub fn is_empty(&self) -> bool {
        self.data.is_empty() && self.binary_data.is_empty()
    }

    /// Ours or opm's, which has no annotations of the bundle if that had no `annotations.yaml`.
    pub fn holds_a_bundle(&self) -> bool {
        !self.is_empty()
            && [PACKAGE_KEY, labels::SOURCE_IMAGE, labels::CONTENT_ENCODING]
                .iter()
                .any(|key| self.annotation(key).is_some())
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
}
