//! The annotations of a bundle's ConfigMaps.

use std::collections::BTreeMap;

use super::labels;
use crate::bundle::{Bundle, Folder, Listing};
use crate::error::{ErrorKind, Result};
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::text::grouped;

/// For the hash, the encoding, a part's number and what a writer notes while it works.
const RESERVED_BYTES: usize = 512;

/// Those that are the same however the bundle is encoded and divided.
pub fn of(bundle: &Bundle) -> BTreeMap<String, String> {
    let metadata = bundle.entries.iter().filter(|entry| entry.folder == Folder::Metadata);
    let metadata_keys: Vec<_> = metadata.map(|entry| entry.key.as_str()).collect();
    let if_any = |text: String| (!text.is_empty()).then_some(text);
    let (listing, verified) = (bundle.origin.listing.as_ref(), bundle.origin.verified.as_ref());
    let ours = [
        (labels::FORMAT, Some(labels::FORMAT_1.into())),
        (labels::SOURCE_IMAGE, bundle.origin.image.clone()),
        (labels::SOURCE_DIGEST, bundle.origin.digest.clone()),
        (labels::SOURCE_CATALOG, listing.and_then(|it| if_any(it.catalog.clone()))),
        (labels::SOURCE_PACKAGE, listing.map(Listing::request)),
        (labels::VERIFIED_KEY, verified.map(|it| it.keys.join(","))),
        (labels::VERIFIED_DIGEST, verified.map(|it| it.digest.clone())),
        (labels::METADATA_KEYS, if_any(metadata_keys.join(","))),
        (labels::ANNOTATIONS_FILE, bundle.annotations.file_with_others().map(Into::into)),
    ];
    let mut annotations = bundle.annotations.to_stored();
    annotations.extend(ours.into_iter().filter_map(|(key, it)| Some((key.into(), it?))));
    annotations
}

/// The most that they can take.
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
        .help("shorten the values in annotations.yaml, or keep fewer files in the metadata folder"))
}
