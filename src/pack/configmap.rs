//! What a ConfigMap says about the bundle that it holds.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;

use super::labels;
use super::split::{MAX_PARTS, MAX_SLOTS};
use crate::bundle::PACKAGE_KEY;
use crate::k8s::ObjectExt;
use crate::oci::signature::Verification;

/// The place of one ConfigMap among the parts of a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartPosition {
    /// The first part has the index 0.
    pub index: usize,
    /// How many parts the bundle has.
    pub count: usize,
}

impl PartPosition {
    const WHOLE_BUNDLE: Self = Self { index: 0, count: 1 };

    /// Reads an annotation such as `2/3`.
    fn parse(text: &str) -> Option<Self> {
        let (number, count) = text.split_once('/')?;
        let number: usize = number.parse().ok()?;
        let count: usize = count.parse().ok()?;
        Some(Self { index: number.checked_sub(1)?, count: count.clamp(1, MAX_PARTS) })
    }
}

/// Reads a ConfigMap as a bundle, or as one part of a split bundle.
pub trait ConfigMapExt: Resource + Sized {
    /// The map `data`, which is empty if it is absent.
    fn text_values(&self) -> &BTreeMap<String, String>;

    /// The map `binaryData`, which is empty if it is absent.
    fn binary_values(&self) -> &BTreeMap<String, ByteString>;

    /// The keys of `data` and of `binaryData`.
    fn keys(&self) -> BTreeSet<&str> {
        let keys = self.text_values().keys().chain(self.binary_values().keys());
        keys.map(String::as_str).collect()
    }

    fn is_empty(&self) -> bool {
        self.text_values().is_empty() && self.binary_values().is_empty()
    }

    fn has_same_values(&self, other: &Self) -> bool {
        self.text_values() == other.text_values() && self.binary_values() == other.binary_values()
    }

    /// Whether we or opm stored a bundle in it. opm leaves out the package's annotation if the
    /// bundle has no `annotations.yaml`, so two more annotations count.
    fn holds_a_bundle(&self) -> bool {
        let keys = [PACKAGE_KEY, labels::SOURCE_IMAGE, labels::CONTENT_ENCODING];
        !self.is_empty() && keys.iter().any(|key| self.annotation_opt(key).is_some())
    }

    fn content_hash(&self) -> Option<&str> {
        self.annotation_opt(labels::CONTENT_HASH)
    }

    /// The record of a verified signature, unless it is left over from other content.
    fn verification(&self) -> Option<Verification> {
        let digest = self.annotation_opt(labels::VERIFIED_DIGEST)?;
        let keys = self.annotation_opt(labels::VERIFIED_KEY)?;
        if self.annotation_opt(labels::SOURCE_DIGEST) != Some(digest) {
            return None;
        }
        let keys = keys.split(',').map(str::to_owned).collect();
        Some(Verification { digest: digest.to_owned(), keys })
    }

    fn position(&self) -> PartPosition {
        PartPosition::parse(self.annotation(labels::PART)).unwrap_or(PartPosition::WHOLE_BUNDLE)
    }

    /// Whether it holds a part of a split bundle, other than the first.
    fn is_later_part(&self) -> bool {
        self.holds_a_bundle() && self.position().index > 0
    }

    /// Whether it says that it is the part at `index` of the bundle that begins with `first`.
    fn is_part_of(&self, first: &Self, index: usize) -> bool {
        !self.is_empty()
            && self.position() == PartPosition { index, count: first.position().count }
            && self.content_hash() == first.content_hash()
    }

    /// Where the later parts are, in order. Empty unless this is the first part of several.
    fn later_slots(&self) -> Vec<LaterSlot> {
        let PartPosition { index: 0, count } = self.position() else {
            return Vec::new();
        };
        let mut numbers = self.annotation(labels::SLOTS).split(',');
        let mut slots = Vec::new();
        for index in 1..count {
            let slot = numbers.next().and_then(parse_slot).unwrap_or(index);
            slots.push(LaterSlot { index, slot });
        }
        slots
    }
}

/// Where a later part is stored. The two numbers differ only while the bundle is being replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaterSlot {
    /// The part's index in the bundle.
    pub index: usize,
    /// The slot whose name its ConfigMap has.
    pub slot: usize,
}

/// The annotation counts slots from 1, as the ConfigMaps' names do.
fn parse_slot(number: &str) -> Option<usize> {
    let slot = number.parse::<usize>().ok()?.checked_sub(1)?;
    (1..MAX_SLOTS).contains(&slot).then_some(slot)
}

impl ConfigMapExt for ConfigMap {
    fn text_values(&self) -> &BTreeMap<String, String> {
        static EMPTY: BTreeMap<String, String> = BTreeMap::new();
        self.data.as_ref().unwrap_or(&EMPTY)
    }

    fn binary_values(&self) -> &BTreeMap<String, ByteString> {
        static EMPTY: BTreeMap<String, ByteString> = BTreeMap::new();
        self.binary_data.as_ref().unwrap_or(&EMPTY)
    }
}
