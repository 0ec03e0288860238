//! The annotations of a bundle's ConfigMaps.

use std::collections::BTreeMap;

use super::labels;
use crate::bundle::{Bundle, Folder};
use crate::error::{ErrorKind, Result};
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::reason::Reason;
use crate::text::grouped;

/// Room for the annotations that are added later: the hash, the encoding, a part's number, and
/// what a writer notes while it works.
const RESERVED_BYTES: usize = 512;

/// The annotations that are the same however the bundle is encoded and divided.
pub fn of(bundle: &Bundle) -> BTreeMap<String, String> {
    let mut annotations = bundle.annotations.to_stored();
    let mut set = |key: &str, value: &str| {
        annotations.insert(key.to_owned(), value.to_owned());
    };
    set(labels::FORMAT, labels::FORMAT_1);

    let origin = &bundle.origin;
    if let Some(image) = &origin.image {
        set(labels::SOURCE_IMAGE, image);
    }
    if let Some(digest) = &origin.digest {
        set(labels::SOURCE_DIGEST, digest);
    }
    if let Some(listing) = &origin.listing {
        set(labels::SOURCE_PACKAGE, &listing.request());
        if !listing.catalog.is_empty() {
            set(labels::SOURCE_CATALOG, &listing.catalog);
        }
    }
    if let Some(verified) = &origin.verified {
        set(labels::VERIFIED_KEY, &verified.keys.join(","));
        set(labels::VERIFIED_DIGEST, &verified.digest);
    }

    let metadata = bundle.entries.iter().filter(|entry| entry.folder == Folder::Metadata);
    let metadata_keys: Vec<_> = metadata.map(|entry| entry.key.as_str()).collect();
    if !metadata_keys.is_empty() {
        set(labels::METADATA_KEYS, &metadata_keys.join(","));
    }
    if let Some(file) = bundle.annotations.file_with_others() {
        set(labels::ANNOTATIONS_FILE, file);
    }
    annotations
}

/// The most bytes that the annotations of one ConfigMap can take.
pub fn size(bundle: &Bundle) -> usize {
    RESERVED_BYTES + of(bundle).iter().map(|(key, value)| key.len() + value.len()).sum::<usize>()
}

pub fn check_size(bundle: &Bundle) -> Result<()> {
    let size = size(bundle);
    if size <= MAX_ANNOTATION_BYTES {
        return Ok(());
    }
    let (size, limit) = (grouped(size), grouped(MAX_ANNOTATION_BYTES));
    Err(ErrorKind::TooLarge
        .because(format!("the annotations take {size} bytes, and the API server allows {limit}"))
        .reason(Reason::BundleTooLarge)
        .help("shorten the values in annotations.yaml, or keep fewer files in the metadata folder"))
}
