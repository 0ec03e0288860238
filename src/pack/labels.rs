//! The labels and annotations on a stored bundle, beside the six of `annotations.yaml`.

pub use crate::olm::labels::{CONTENT_ENCODING, MANAGED, SOURCE_IMAGE};

pub const GZIP_BASE64: &str = "gzip+base64";

pub const FORMAT: &str = "bundle-unpacker/format-version";
pub const CURRENT_FORMAT: u32 = 1;
pub const SOURCE_DIGEST: &str = "bundle-unpacker/source-digest";
pub const CONTENT_HASH: &str = "bundle-unpacker/content-hash";
/// `2/3`, on each part of a split bundle.
pub const PART: &str = "bundle-unpacker/part";
/// The keys that came from the metadata folder, separated by commas.
pub const METADATA_KEYS: &str = "bundle-unpacker/metadata-keys";

/// The annotations that describe the content, and so must not outlive it.
pub const OF_CONTENT: [&str; 7] =
    [SOURCE_IMAGE, CONTENT_ENCODING, FORMAT, SOURCE_DIGEST, CONTENT_HASH, PART, METADATA_KEYS];
