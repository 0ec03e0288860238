//! The hash of a stored bundle's content.

use std::collections::BTreeMap;

use ring::digest::{Context, SHA256};

pub type Sha256Sum = ring::digest::Digest;

pub fn digest(content: &[u8]) -> Sha256Sum {
    ring::digest::digest(&SHA256, content)
}

/// Hashes the six annotations and each key's content before compression, so that neither the
/// compressor nor the division into parts changes it. This is part of the stored format.
pub fn content_hash(
    annotations: &BTreeMap<String, String>,
    contents: &BTreeMap<&str, Sha256Sum>,
) -> String {
    let annotations = annotations.iter().map(|(key, it)| (key.as_str(), digest(it.as_bytes())));
    let mut hash = Context::new(&SHA256);
    for (key, digest) in annotations.chain(contents.iter().map(|(key, digest)| (*key, *digest))) {
        hash.update(format!("{}  {key}\n", hex::encode(digest)).as_bytes());
    }
    format!("sha256:{}", hex::encode(hash.finish()))
}
