//! A bundle as ConfigMaps.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::encode::Encoded;
use super::options::{Encoding, PackOptions};
use super::search::{self, Arrangement};
use super::size::{Fit, warning_for};
use super::split::{self, part_name};
use super::{annotations, hash, labels};
use crate::bundle::{Bundle, Finding};
use crate::error::Result;
use crate::names;

/// A bundle as ConfigMaps that lack only their names.
#[derive(Clone, Debug)]
pub struct Packed {
    /// The warning `nearly-full` or `needs-split`, if one is due.
    pub findings: Vec<Finding>,
    pub(crate) fit: Fit,
    /// The first part holds the CSV, and gets the bundle's name.
    pub(crate) parts: Vec<ConfigMap>,
}

impl Packed {
    /// The encoding that was chosen.
    pub fn encoding(&self) -> Encoding {
        self.fit.form.encoding
    }

    /// The bytes that all its ConfigMaps take, as the API server counts them.
    pub fn size(&self) -> usize {
        self.fit.size()
    }

    /// The ConfigMap `name`, and for a split bundle `name-part-2` and so on, with no namespace.
    pub fn to_configmaps(&self, name: &str) -> Result<Vec<ConfigMap>> {
        names::checked(name, names::object_name)?;
        Ok(self.configmaps(name, None, None))
    }

    pub(crate) fn configmaps(
        &self,
        name: &str,
        namespace: Option<&str>,
        owner: Option<&OwnerReference>,
    ) -> Vec<ConfigMap> {
        let mut configmaps = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            let mut configmap = part.clone();
            configmap.metadata.name = Some(part_name(name, index));
            configmap.metadata.namespace = namespace.map(str::to_owned);
            configmap.metadata.owner_references = owner.map(|owner| vec![owner.clone()]);
            configmaps.push(configmap);
        }
        configmaps
    }
}

impl Bundle {
    /// Encodes it in the first form that fits, or fails with
    /// [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge). The same input gives the same bytes.
    ///
    /// Near the limit it can keep several cores busy for seconds, so async code calls it through
    /// `tokio::task::spawn_blocking`.
    pub fn pack(&self, options: PackOptions) -> Result<Packed> {
        let arrangement = search::arrange(self, options)?;
        let annotations = shared_annotations(self, &arrangement);
        let mut parts = Vec::new();
        for (index, values) in arrangement.parts.iter().enumerate() {
            parts.push(part(self, &arrangement.fit, index, values, annotations.clone()));
        }
        let mut findings = Vec::new();
        if let Some(warning) = warning_for(self, &arrangement.fit) {
            findings.push(warning);
        }
        Ok(Packed { findings, fit: arrangement.fit, parts })
    }
}

/// The annotations that every part of the bundle has.
fn shared_annotations(bundle: &Bundle, arrangement: &Arrangement<'_>) -> BTreeMap<String, String> {
    let values = arrangement.parts.iter().flatten();
    let digests = values.map(|value| (value.entry.key.as_str(), value.digest)).collect();
    let hash = hash::content_hash(&bundle.annotations.to_stored(), &digests);

    let mut annotations = annotations::of(bundle);
    annotations.insert(labels::CONTENT_HASH.into(), hash);
    if arrangement.fit.form.encoding != Encoding::Plain {
        annotations.insert(labels::CONTENT_ENCODING.into(), labels::GZIP_BASE64.into());
    }
    annotations
}

/// The ConfigMap at `index` among the parts, without its name.
fn part(
    bundle: &Bundle,
    fit: &Fit,
    index: usize,
    values: &[Encoded<'_>],
    mut annotations: BTreeMap<String, String>,
) -> ConfigMap {
    if fit.is_split() {
        annotations.insert(labels::PART.into(), format!("{}/{}", index + 1, fit.sizes.len()));
    }
    let mut configmap = ConfigMap {
        metadata: ObjectMeta {
            labels: Some([(labels::MANAGED.into(), "true".into())].into()),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        },
        ..ConfigMap::default()
    };
    for value in values {
        insert(&mut configmap, value);
    }
    if index > 0 {
        insert(&mut configmap, &fit.form.encode(&split::stand_in_csv(bundle, index)));
    }
    configmap
}

fn insert(configmap: &mut ConfigMap, value: &Encoded<'_>) {
    let key = value.entry.key.clone();
    let bytes = if value.is_gzipped {
        BASE64_STANDARD.encode(&value.bytes).into_bytes()
    } else if let Ok(text) = str::from_utf8(&value.bytes) {
        configmap.data.get_or_insert_default().insert(key, text.to_owned());
        return;
    } else {
        // This is a binary file of the metadata folder. In a plain ConfigMap, OLM reads only
        // `data`.
        value.bytes.to_vec()
    };
    configmap.binary_data.get_or_insert_default().insert(key, ByteString(bytes));
}
