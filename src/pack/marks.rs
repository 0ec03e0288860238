//! The labels and annotations on a stored bundle, beside the six of `annotations.yaml`.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

/// Without this label, OLM's cache never sees an object.
pub const MANAGED_LABEL: &str = "olm.managed";
pub const SOURCE_IMAGE: &str = "olm.sourceImage";
pub const CONTENT_ENCODING: &str = "olm.contentEncoding";
pub const GZIP_BASE64: &str = "gzip+base64";

pub const FORMAT_VERSION: &str = "bundle-unpacker/format-version";
pub const CURRENT_FORMAT: u32 = 1;
pub const SOURCE_DIGEST: &str = "bundle-unpacker/source-digest";
pub const CONTENT_HASH: &str = "bundle-unpacker/content-hash";
/// `2/3`, on each part of a split bundle.
pub const PART: &str = "bundle-unpacker/part";
/// The keys that came from the metadata folder, separated by commas.
pub const METADATA_KEYS: &str = "bundle-unpacker/metadata-keys";

/// The annotations that describe the content, and so must not outlive it.
pub const OF_CONTENT: [&str; 7] = [
    SOURCE_IMAGE,
    CONTENT_ENCODING,
    FORMAT_VERSION,
    SOURCE_DIGEST,
    CONTENT_HASH,
    PART,
    METADATA_KEYS,
];

pub(super) type Sha256Sum = [u8; 32];

pub(super) fn digest(content: &[u8]) -> Sha256Sum {
    Sha256::digest(content).into()
}

/// Hashes the six annotations and each key's content before compression, so that neither the
/// compressor nor the division into parts changes it. This is part of the stored format.
pub(super) fn content_hash(
    annotations: &BTreeMap<String, String>,
    contents: &BTreeMap<&str, Sha256Sum>,
) -> String {
    let annotations =
        annotations.iter().map(|(key, value)| (key.as_str(), digest(value.as_bytes())));
    let mut hash = Sha256::new();
    for (key, digest) in annotations.chain(contents.iter().map(|(key, digest)| (*key, *digest))) {
        hash.update(format!("{}  {key}\n", hex::encode(digest)));
    }
    format!("sha256:{}", hex::encode(hash.finalize()))
}
