//! The hash of a stored bundle's content.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use ring::digest::{Context, SHA256};

pub type Sha256Sum = ring::digest::Digest;

pub fn digest(content: &[u8]) -> Sha256Sum {
    ring::digest::digest(&SHA256, content)
}

/// Gives `None` if the content cannot be read, or has more than `bytes_left`.
pub fn digest_within(content: impl Read, bytes_left: &mut u64) -> Option<Sha256Sum> {
    let mut content = BufReader::new(content);
    let mut hash = Context::new(&SHA256);
    loop {
        let chunk = content.fill_buf().ok()?;
        if chunk.is_empty() {
            return Some(hash.finish());
        }
        hash.update(chunk);
        let length = chunk.len();
        *bytes_left = bytes_left.checked_sub(length as u64)?;
        content.consume(length);
    }
}

/// Hashes the six annotations and each key's content before compression, so that neither the
/// compressor nor the division into parts changes it. This is part of the stored format.
pub fn content_hash(
    annotations: &BTreeMap<String, String>,
    contents: &BTreeMap<&str, Sha256Sum>,
) -> String {
    let line = |key: &str, digest: &Sha256Sum| format!("{}  {key}\n", hex::encode(digest));
    let mut hash = Context::new(&SHA256);
    for (key, value) in annotations {
        hash.update(line(key, &digest(value.as_bytes())).as_bytes());
    }
    for (key, digest) in contents {
        hash.update(line(key, digest).as_bytes());
    }
    format!("sha256:{}", hex::encode(hash.finish()))
}
