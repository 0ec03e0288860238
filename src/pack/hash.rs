//! The hash of a stored bundle's content.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use ring::digest::{Context, SHA256};

pub type Sha256Sum = ring::digest::Digest;

pub fn digest(content: &[u8]) -> Sha256Sum {
    ring::digest::digest(&SHA256, content)
}

/// `None` if the content cannot be read, or has more bytes than are left in the `budget`.
pub fn digest_within(content: impl Read, budget: &mut u64) -> Option<Sha256Sum> {
    let (mut content, mut hash) = (BufReader::new(content), Context::new(&SHA256));
    loop {
        let chunk = content.fill_buf().ok()?;
        if chunk.is_empty() {
            return Some(hash.finish());
        }
        hash.update(chunk);
        let length = chunk.len();
        *budget = budget.checked_sub(length as u64)?;
        content.consume(length);
    }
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
