//! Encodings, size and parts, and the way back. No I/O.

mod configmap;
mod encode;
pub mod marks;
mod restore;
mod search;
mod size;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Serialize;

pub use self::configmap::ConfigMap;
pub use self::encode::Form;
pub use self::restore::{Restored, restore};
pub use self::size::{Fit, fit, size_in_stock_olm, sizes};
pub use self::split::{MAX_PARTS, part_name};
use crate::bundle::{Bundle, Folder, Object};
use crate::error::{ErrorKind, Result};
use crate::text::grouped;

/// The API server's limit on the values of `data` and `binaryData` together. Keys do not count.
pub const MAX_CONFIGMAP_BYTES: usize = 1 << 20;
/// The API server's limit on an object's annotations, keys included.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Plain,
    Gzip,
    Compact,
}

impl Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Plain => "plain",
            Self::Gzip => "gzip",
            Self::Compact => "compact",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PackOptions {
    /// `None` takes the cheapest compressed form that fits.
    pub encoding: Option<Encoding>,
    pub max_size: usize,
    pub split: bool,
}

impl Default for PackOptions {
    fn default() -> Self {
        Self { encoding: None, max_size: MAX_CONFIGMAP_BYTES, split: false }
    }
}

/// Where a bundle came from, if that was an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub image: Option<String>,
    pub digest: Option<String>,
}

/// A bundle as ConfigMaps that lack only their names.
#[derive(Clone, Debug)]
pub struct Packed {
    pub fit: Fit,
    /// The first has the CSV and the bundle's name.
    pub parts: Vec<Part>,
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
    pub fn configmaps(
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

/// Encodes a bundle in the first form that fits. The same input gives the same bytes.
pub fn pack(bundle: &Bundle, origin: &Origin, options: PackOptions) -> Result<Packed> {
    let (fit, parts) = search::arrange(bundle, options)?;
    let stored = parts.iter().flatten().map(|value| (value.entry.key.as_str(), value.digest));
    let mut annotations = bundle.annotations.to_stored();
    let hash = marks::content_hash(&annotations, &stored.collect());

    let metadata_keys: Vec<_> = bundle
        .entries
        .iter()
        .filter(|entry| entry.folder == Folder::Metadata)
        .map(|entry| entry.key.as_str())
        .collect();
    let ours = [
        (marks::FORMAT_VERSION, Some(marks::CURRENT_FORMAT.to_string())),
        (marks::CONTENT_HASH, Some(hash)),
        (marks::SOURCE_IMAGE, origin.image.clone()),
        (marks::SOURCE_DIGEST, origin.digest.clone()),
        (marks::METADATA_KEYS, (!metadata_keys.is_empty()).then(|| metadata_keys.join(","))),
        (
            marks::CONTENT_ENCODING,
            (fit.form.encoding != Encoding::Plain).then(|| marks::GZIP_BASE64.into()),
        ),
    ];
    annotations.extend(ours.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    check_size(&annotations)?;

    let part = |(index, values): (usize, &Vec<encode::Encoded<'_>>)| {
        let mut annotations = annotations.clone();
        annotations.extend(
            (parts.len() > 1)
                .then(|| (marks::PART.into(), format!("{}/{}", index + 1, parts.len()))),
        );
        let stand_in = (index > 0).then(|| split::stand_in(bundle, index));
        let stand_in_value = stand_in.as_ref().map(|entry| fit.form.encode(entry));
        let csv = stand_in.as_ref().and_then(|entry| entry.object.as_ref());
        Part {
            csv_name: csv.map_or(bundle.csv_name(), |csv| &csv.name).to_owned(),
            objects: values.iter().filter_map(|value| value.entry.object.clone()).collect(),
            configmap: ConfigMap::holding(values.iter().chain(&stand_in_value), annotations),
        }
    };
    Ok(Packed { parts: parts.iter().enumerate().map(part).collect(), fit })
}

fn check_size(annotations: &BTreeMap<String, String>) -> Result<()> {
    let size: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    if size <= MAX_ANNOTATION_BYTES {
        return Ok(());
    }
    Err(ErrorKind::TooLarge
        .because(format!(
            "the annotations take {} bytes, and the API server allows {}",
            grouped(size),
            grouped(MAX_ANNOTATION_BYTES)
        ))
        .help("shorten the values in annotations.yaml, or keep fewer files in the metadata folder"))
}
