//! Chooses the slot that each later part is first written to. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;

use super::part;
use super::snapshot::{Snapshot, advice_for_denied_slots};
use super::target::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::pack::ConfigMapExt;
use crate::text::count;

pub struct Placement {
    /// The slots that hold the later parts of the stored bundle. These are never overwritten.
    pub live: BTreeSet<usize>,
    /// For each new part whose own slot is live with other content, the slot that it borrows.
    pub spares: BTreeMap<usize, usize>,
    /// The slots with parts that belong to neither bundle.
    pub leftovers: Vec<usize>,
}

impl Placement {
    /// `first` is the first of `wanted`. Fails if there are too few spare slots.
    pub fn new(
        first: &ConfigMap,
        wanted: &[ConfigMap],
        snapshot: &Snapshot,
        target: &Target,
    ) -> Result<Self> {
        let live = live_slots(snapshot);

        let mut blocked = Vec::new();
        for (index, part) in wanted.iter().enumerate() {
            let is_stored_already = snapshot.at(index).is_some_and(|stored| {
                stored.is_part_of(first, index) && stored.has_same_values(part)
            });
            if live.contains(&index) && !is_stored_already {
                blocked.push(index);
            }
        }

        let mut waiting = blocked.into_iter();
        let mut spares = BTreeMap::new();
        let mut leftovers = Vec::new();
        for (&slot, current) in snapshot.slots.range(wanted.len()..) {
            if live.contains(&slot) {
                continue;
            }
            if part::is_spare(current.as_ref())
                && let Some(index) = waiting.next()
            {
                spares.insert(index, slot);
            } else if snapshot.has_later_part_at(slot) {
                leftovers.push(slot);
            }
        }

        match waiting.len() {
            0 => Ok(Self { live, spares, leftovers }),
            lacking => Err(too_few_spares(lacking, wanted.len(), snapshot, target)),
        }
    }
}

/// A bundle that is not whole has no live slots, because there is nothing to lose.
fn live_slots(snapshot: &Snapshot) -> BTreeSet<usize> {
    let Some(first) = snapshot.at(0) else { return BTreeSet::new() };
    let mut live = BTreeSet::new();
    for place in first.later_slots() {
        let is_in_place = match snapshot.slots.get(&place.slot) {
            Some(Some(part)) => part.is_part_of(first, place.index),
            Some(None) => false,
            // We may not read this slot, and so assume the best.
            None => true,
        };
        if !is_in_place {
            return BTreeSet::new();
        }
        live.insert(place.slot);
    }
    live
}

fn too_few_spares(lacking: usize, parts: usize, snapshot: &Snapshot, target: &Target) -> Error {
    let name = &target.name;
    let help = match snapshot.first_denied_slot {
        Some(slot) => advice_for_denied_slots(target, slot..(slot + lacking).max(2 * parts - 1)),
        None => format!("rename the other ConfigMaps whose names begin with {name}-part-"),
    };
    let message = format!(
        "cannot replace configmap/{name}: the old parts stay until the new ones are complete, \
         which takes {}",
        count(lacking, "more name"),
    );
    ErrorKind::Refused.because(message).help(help)
}
