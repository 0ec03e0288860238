//! Finds the keys that someone has added to a stored bundle.
//!
//! No list of the bundle's own keys is stored, since it need not fit in the annotations. The content
//! hash serves instead: the added keys are those without which the content matches it again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::iter::once;

use memchr::memmem;

use super::configmap::ConfigMap;
use super::hash::{self, Sha256Sum};
use super::{labels, restore};
use crate::bundle::{Annotations, CRD_KIND, MAX_BUNDLE_BYTES, PART_CSV_KEY};

/// Each guess hashes a line for every key. Past this, every key that would be dropped is named.
const MAX_GUESSES: usize = 256;
/// A CRD says what it is near its start.
const SAMPLE_BYTES: u64 = 64 << 10;

/// The keys that writing `wanted` would lose, less those that are proved to be the stored bundle's.
pub fn added_keys<'a>(
    first: &'a ConfigMap,
    later: &[&'a ConfigMap],
    wanted: &[ConfigMap],
) -> BTreeSet<&'a str> {
    let stored: Vec<_> = once(first).chain(later.iter().copied()).collect();
    if stored.iter().all(|part| wanted.iter().any(|new| new.has_the_values_of(part))) {
        return BTreeSet::new();
    }
    let wanted_keys: BTreeSet<_> = wanted.iter().flat_map(ConfigMap::keys).collect();
    let (digests, mut undecodable) = digest_values(&stored);
    undecodable.retain(|key| !wanted_keys.contains(key));

    let annotations = first.metadata.annotations.clone().unwrap_or_default();
    let annotations = Annotations::stored_in(&annotations).to_stored();
    let matches_without = |left_out: &Vec<&str>| {
        let mut rest = digests.clone();
        rest.retain(|key, _| !left_out.contains(key));
        first.annotation(labels::CONTENT_HASH) == Some(&hash::content_hash(&annotations, &rest))
    };
    let dropped: Vec<_> =
        digests.keys().copied().filter(|key| !wanted_keys.contains(key)).collect();
    // The new bundle may have a file of the very name that someone added.
    let single_keys = digests.keys().take(MAX_GUESSES).map(|key| vec![*key]);
    let added = subsets(&dropped).chain(single_keys).find(matches_without);
    added.unwrap_or_else(|| dropped.clone()).into_iter().chain(undecodable).collect()
}

/// For a later part that no first part counts, and so no hash covers. We put only CRDs there.
pub fn keys_added_to_leftover(part: &ConfigMap) -> BTreeSet<&str> {
    let is_a_crd = |key| {
        let mut start = Vec::new();
        let content = restore::content_of(part, key);
        content.is_some_and(|content| content.take(SAMPLE_BYTES).read_to_end(&mut start).is_ok())
            && [CRD_KIND, "apiextensions"]
                .iter()
                .any(|word| memmem::find(&start, word.as_bytes()).is_some())
    };
    part.keys().into_iter().filter(|key| *key != PART_CSV_KEY && !is_a_crd(key)).collect()
}

/// The digest of each key's content, and the keys that are not stored as a bundle's are.
fn digest_values<'a>(parts: &[&'a ConfigMap]) -> (BTreeMap<&'a str, Sha256Sum>, Vec<&'a str>) {
    let (mut digests, mut undecodable) = (BTreeMap::new(), Vec::new());
    let mut budget = MAX_BUNDLE_BYTES;
    for part in parts {
        for key in part.keys().into_iter().filter(|key| *key != PART_CSV_KEY) {
            let content = restore::content_of(part, key);
            match content.and_then(|content| hash::digest_within(content, &mut budget)) {
                Some(digest) => drop(digests.insert(key, digest)),
                None => undecodable.push(key),
            }
        }
    }
    (digests, undecodable)
}

/// The first few of them, beginning with the empty one.
fn subsets<'a>(keys: &[&'a str]) -> impl Iterator<Item = Vec<&'a str>> {
    let bits = keys.len().min(MAX_GUESSES.ilog2() as usize);
    (0..1_usize << bits).map(move |mask| {
        let chosen = keys.iter().take(bits).enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
        chosen.map(|(_, key)| *key).collect()
    })
}
