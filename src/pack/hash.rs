//! The hash of a stored bundle's content.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

pub type Sha256Sum = [u8; 32];

pub fn digest(content: &[u8]) -> Sha256Sum {
    Sha256::digest(content).into()
}

/// Hashes the six annotations and each key's content before compression, so that neither the
/// compressor nor the division into parts changes it. This is part of the stored format.
pub fn content_hash(
    annotations: &BTreeMap<String, String>,
    contents: &BTreeMap<&str, Sha256Sum>,
) -> String {
    let annotations = annotations.iter().map(|(key, it)| (key.as_str(), digest(it.as_bytes())));
    let mut hash = Sha256::new();
    for (key, digest) in annotations.chain(contents.iter().map(|(key, digest)| (*key, *digest))) {
        hash.update(format!("{}  {key}\n", hex::encode(digest)));
    }
    format!("sha256:{}", hex::encode(hash.finalize()))
}
