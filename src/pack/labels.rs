//! The labels and annotations on a stored bundle, beside the six of `annotations.yaml`.

pub use crate::olm::labels::{CONTENT_ENCODING, MANAGED, SOURCE_IMAGE};

pub const GZIP_BASE64: &str = "gzip+base64";

pub const FORMAT: &str = "bundle-unpacker/format-version";
/// The format of a bundle that is not being replaced.
pub const FORMAT_1: &str = "1";
/// The format of a first part that has [`SLOTS`].
pub const FORMAT_2: &str = "2";
pub const SOURCE_DIGEST: &str = "bundle-unpacker/source-digest";
/// The catalog that the bundle was chosen from, with its digest if it has one.
pub const SOURCE_CATALOG: &str = "bundle-unpacker/source-catalog";
/// `NAME/CHANNEL@VERSION` in that catalog.
pub const SOURCE_PACKAGE: &str = "bundle-unpacker/source-package";
/// The fingerprints of the keys whose signatures were verified, separated by commas.
pub const VERIFIED_KEY: &str = "bundle-unpacker/verified-key";
/// The digest that they signed. Release 0.1.0 leaves both annotations behind when it replaces the
/// content, so the record counts only while this equals [`SOURCE_DIGEST`].
pub const VERIFIED_DIGEST: &str = "bundle-unpacker/verified-digest";
pub const CONTENT_HASH: &str = "bundle-unpacker/content-hash";
/// The place of each part of a split bundle, such as `2/3`.
pub const PART: &str = "bundle-unpacker/part";
/// The keys that came from the metadata folder, separated by commas.
pub const METADATA_KEYS: &str = "bundle-unpacker/metadata-keys";
/// The numbers in the later parts' names, such as `4,3`. It is set only while a bundle is being
/// replaced and some parts have borrowed names.
pub const SLOTS: &str = "bundle-unpacker/part-names";
/// The text of `annotations.yaml`, if it has more than the six standard annotations.
pub const ANNOTATIONS_FILE: &str = "bundle-unpacker/annotations-file";
/// The manifests that 0.2.0 stored although they do not parse, a line for each.
pub const SKIPPED: &str = "bundle-unpacker/skipped";
/// A random token of the run that is changing the parts. It stays if that run is interrupted.
pub const WRITER: &str = "bundle-unpacker/writer";

/// The annotations that describe the content, and so must not outlive it.
pub const OF_CONTENT: [&str; 14] = [
    SOURCE_IMAGE,
    CONTENT_ENCODING,
    FORMAT,
    SOURCE_DIGEST,
    SOURCE_CATALOG,
    SOURCE_PACKAGE,
    VERIFIED_KEY,
    VERIFIED_DIGEST,
    CONTENT_HASH,
    PART,
    METADATA_KEYS,
    ANNOTATIONS_FILE,
    SLOTS,
    SKIPPED,
];
