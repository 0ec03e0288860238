//! Finds the keys that someone has added to a stored bundle.
//!
//! No list of the bundle's own keys is stored, because it might not fit in the annotations. The
//! content hash serves instead: the added keys are those without which the content matches it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use memchr::memmem;

use super::configmap::ConfigMapExt;
use super::hash::{self, Sha256Sum};
use super::restore;
use crate::bundle::{Annotations, CRD_KIND, MAX_BUNDLE_BYTES, PART_CSV_KEY};

/// Each guess hashes a line for every key. If no guess is right, all the keys that would be
/// dropped are reported.
const MAX_GUESSES: usize = 256;
/// A CRD's kind and group stand near its start.
const SAMPLE_BYTES: u64 = 64 << 10;

/// The keys that writing `wanted` would lose, except those that are proved to belong to the stored
/// bundle.
pub fn added_keys<'a>(
    first: &'a ConfigMap,
    later: &[&'a ConfigMap],
    wanted: &[ConfigMap],
) -> BTreeSet<&'a str> {
    let mut stored = vec![first];
    stored.extend(later);
    if stored.iter().all(|part| wanted.iter().any(|new| new.has_same_values(part))) {
        return BTreeSet::new();
    }

    let wanted_keys: BTreeSet<_> = wanted.iter().flat_map(ConfigMap::keys).collect();
    let is_dropped = |key: &&str| !wanted_keys.contains(key);
    let Contents { digests, undecodable } = Contents::of(&stored);
    let dropped: Vec<_> = digests.keys().copied().filter(is_dropped).collect();

    let annotations = Annotations::stored_in(first.annotations()).to_stored();
    let hash_matches_without = |left_out: &Vec<&str>| {
        let mut rest = digests.clone();
        rest.retain(|key, _| !left_out.contains(key));
        first.content_hash() == Some(&hash::content_hash(&annotations, &rest))
    };
    let mut guesses = subsets(&dropped);
    // The new bundle may have a file with the very name that someone added.
    guesses.extend(digests.keys().take(MAX_GUESSES).map(|key| vec![*key]));
    let added = guesses.into_iter().find(hash_matches_without).unwrap_or(dropped);

    added.into_iter().chain(undecodable.into_iter().filter(is_dropped)).collect()
}

/// The added keys of a later part whose first part is gone, so that no hash covers it. We put only
/// CRDs and a stand-in CSV into a later part, so every other key was added.
pub fn keys_added_to_leftover(part: &ConfigMap) -> BTreeSet<&str> {
    let mut keys = part.keys();
    keys.retain(|key| *key != PART_CSV_KEY && !looks_like_a_crd(part, key));
    keys
}

fn looks_like_a_crd(part: &ConfigMap, key: &str) -> bool {
    let Some(content) = restore::content_of(part, key) else { return false };
    let mut start = Vec::new();
    if content.take(SAMPLE_BYTES).read_to_end(&mut start).is_err() {
        return false;
    }
    [CRD_KIND, "apiextensions"].iter().any(|word| memmem::find(&start, word.as_bytes()).is_some())
}

#[derive(Default)]
struct Contents<'a> {
    /// The digest of each key's file.
    digests: BTreeMap<&'a str, Sha256Sum>,
    /// The keys whose values are not in the ConfigMap's encoding.
    undecodable: Vec<&'a str>,
}

impl<'a> Contents<'a> {
    fn of(parts: &[&'a ConfigMap]) -> Self {
        let mut contents = Self::default();
        let mut bytes_left = MAX_BUNDLE_BYTES;
        for part in parts {
            for key in part.keys() {
                if key == PART_CSV_KEY {
                    continue;
                }
                if let Some(content) = restore::content_of(part, key)
                    && let Some(digest) = hash::digest_within(content, &mut bytes_left)
                {
                    contents.digests.insert(key, digest);
                } else {
                    contents.undecodable.push(key);
                }
            }
        }
        contents
    }
}

/// The first [`MAX_GUESSES`] subsets of `keys`, beginning with the empty one.
fn subsets<'a>(keys: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut subsets = vec![Vec::new()];
    for key in keys {
        if subsets.len() >= MAX_GUESSES {
            break;
        }
        for mut subset in subsets.clone() {
            subset.push(*key);
            subsets.push(subset);
        }
    }
    subsets
}
