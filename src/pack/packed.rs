//! A bundle as ConfigMaps.

use k8s_openapi::api::core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::configmap::ConfigMap;
use super::encode::Encoded;
use super::options::{Encoding, PackOptions};
use super::size::Fit;
use super::split::{self, part_name};
use super::{annotations, findings, hash, labels, search};
use crate::bundle::{Bundle, Finding, Object};
use crate::error::Result;
use crate::names;

/// A bundle as ConfigMaps that lack only their names.
#[derive(Clone, Debug)]
pub struct Packed {
    /// The warning `nearly-full` or `needs-split`, if one is due.
    pub findings: Vec<Finding>,
    pub(crate) fit: Fit,
    /// The first has the CSV and the bundle's name.
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub struct Part {
    /// The name of the CSV in it. In a later part that is a stand-in, which gets no step.
    pub csv_name: String,
    /// Without the stand-in.
    pub objects: Vec<Object>,
    configmap: ConfigMap,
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
    pub fn to_configmaps(&self, name: &str) -> Result<Vec<core::v1::ConfigMap>> {
        names::checked(name, names::object_name)?;
        let convert = |part| Ok(serde_json::from_value(serde_json::to_value(part)?)?);
        self.configmaps(name, None, None).into_iter().map(convert).collect()
    }

    pub(crate) fn configmaps(
        &self,
        name: &str,
        namespace: Option<&str>,
        owner: Option<&OwnerReference>,
    ) -> Vec<ConfigMap> {
        let named = |(index, part): (usize, &Part)| {
            let mut configmap = part.configmap.clone();
            configmap.metadata.name = Some(part_name(name, index));
            configmap.metadata.namespace = namespace.map(str::to_owned);
            configmap.metadata.owner_references = owner.map(|owner| vec![owner.clone()]);
            configmap
        };
        self.parts.iter().enumerate().map(named).collect()
    }
}

impl Bundle {
    /// Encodes it in the first form that fits, or fails with
    /// [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge). The same input gives the same bytes.
    ///
    /// Near the limit it can keep several cores busy for seconds, so async code calls it through
    /// `tokio::task::spawn_blocking`.
    pub fn pack(&self, options: PackOptions) -> Result<Packed> {
        let (bundle, (fit, parts)) = (self, search::arrange(self, options)?);
        let stored = parts.iter().flatten().map(|value| (value.entry.key.as_str(), value.digest));
        let hash = hash::content_hash(&bundle.annotations.to_stored(), &stored.collect());
        let mut annotations = annotations::of(bundle);
        annotations.insert(labels::CONTENT_HASH.into(), hash);
        if fit.form.encoding != Encoding::Plain {
            annotations.insert(labels::CONTENT_ENCODING.into(), labels::GZIP_BASE64.into());
        }

        let part = |(index, values): (usize, &Vec<Encoded<'_>>)| {
            let mut annotations = annotations.clone();
            if parts.len() > 1 {
                annotations.insert(labels::PART.into(), format!("{}/{}", index + 1, parts.len()));
            }
            let stand_in = (index > 0).then(|| split::stand_in(bundle, index));
            let stand_in_value = stand_in.as_ref().map(|entry| fit.form.encode(entry));
            let csv = stand_in.as_ref().and_then(|entry| entry.object.as_ref());
            Part {
                csv_name: csv.map_or(bundle.name(), |csv| &csv.name).to_owned(),
                objects: values.iter().filter_map(|value| value.entry.object.clone()).collect(),
                configmap: ConfigMap::holding(values.iter().chain(&stand_in_value), annotations),
            }
        };
        let findings = Vec::from_iter(findings::of_fit(self, &fit));
        Ok(Packed { findings, parts: parts.iter().enumerate().map(part).collect(), fit })
    }
}
