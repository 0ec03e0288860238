//! The writes that replace a stored bundle whole, given what its ConfigMaps hold. No I/O.
//!
//! The first part says which later parts belong to it, so its write is the commit. A later part
//! that it counts is *live*, and is never overwritten: its successor is staged in a spare slot, and
//! moves to its own name after the commit, with a second one.
//!
//! Every write is conditional on the version that was seen. A writer first *claims* the bundle by
//! changing the first part, which fails the commit of any other. And it changes each part that it
//! stages, which fails the write or deletion of one that saw that part earlier.

use std::collections::{BTreeMap, BTreeSet};

use super::part::{self, Target};
use crate::error::Result;
use crate::k8s::{Change, Stored};
use crate::pack::{ConfigMap, labels, part_name};

/// What stands in each slot that we may read. The first part is in slot 0, and was read first.
pub type Slots = BTreeMap<usize, Option<ConfigMap>>;

#[derive(Debug)]
pub enum Action {
    /// The first part as it is, but with our token.
    Claim(ConfigMap),
    /// Into a slot that is not live.
    Stage(usize, ConfigMap),
    /// Of a live part.
    Update(usize, ConfigMap),
    Commit(ConfigMap),
    Remove(usize),
    /// The first part without our token. Until then, the next run looks for leftovers.
    Release(ConfigMap),
}

#[derive(Debug)]
pub struct Replacement {
    pub actions: Vec<Action>,
    /// What they come to, for each part.
    pub changes: Vec<Stored>,
    /// False if live parts are overwritten, for want of spare slots.
    pub is_atomic: bool,
}

impl Replacement {
    /// `token` is new for each attempt. A refusal of any part comes before the first write.
    pub fn new(wanted: &[ConfigMap], seen: &Slots, target: &Target, token: &str) -> Result<Self> {
        let at = |slot: usize| seen.get(&slot).and_then(Option::as_ref);
        let mut it = Self { actions: Vec::new(), changes: Vec::new(), is_atomic: true };
        for (slot, wanted) in wanted.iter().enumerate() {
            part::check(at(slot), wanted, target)?;
            let change = match (at(slot), part::merge(at(slot), wanted)) {
                (None, _) => Change::Created,
                (_, Some(_)) => Change::Configured,
                (_, None) => Change::Unchanged,
            };
            it.changes.push(Stored { name: wanted.name().into(), change });
        }
        let Some(first) = wanted.first() else { return Ok(it) };
        let changed = part::merge(at(0), first);
        let settled = changed.as_ref().or(at(0)).unwrap_or(first).clone();
        let marked = |it: ConfigMap| it.annotated(labels::WRITER, Some(token));
        let stage = |slot, part: &ConfigMap| {
            let mut part = part.clone();
            part.metadata.name = Some(part_name(&target.name, slot));
            // It must last as long as the first part does.
            part.metadata.owner_references.clone_from(&settled.metadata.owner_references);
            Action::Stage(
                slot,
                part::merge(at(slot), &part)
                    .unwrap_or_else(|| marked(at(slot).cloned().unwrap_or(part))),
            )
        };

        let live = live_slots(seen);
        let later = || wanted.iter().enumerate().skip(1);
        let displaces = |&(slot, part): &(usize, &ConfigMap)| {
            let is_same = |it: &ConfigMap| it.follows(first, slot) && it.has_the_values_of(part);
            live.contains(&slot) && !at(slot).is_some_and(is_same)
        };
        let displacing: Vec<_> = later().filter(displaces).map(|(slot, _)| slot).collect();
        let mut unused: Vec<_> = seen.range(wanted.len()..).map(|(slot, _)| *slot).collect();
        unused.retain(|slot| !live.contains(slot));
        let spare = unused.iter().copied().filter(|slot| part::is_spare(at(*slot)));
        let mut detours: BTreeMap<_, _> = displacing.iter().copied().zip(spare).collect();
        it.is_atomic = detours.len() == displacing.len();
        detours.retain(|_, _| it.is_atomic);

        let (mut staging, mut updates) = (Vec::new(), Vec::new());
        for (slot, part) in later() {
            match detours.get(&slot) {
                Some(spare) => staging.push(stage(*spare, part)),
                None if !live.contains(&slot) => staging.push(stage(slot, part)),
                None => {
                    updates.extend(part::merge(at(slot), part).map(|it| Action::Update(slot, it)))
                }
            }
        }
        let is_part = |slot: &usize| at(*slot).is_some_and(part::is_later);
        let is_detour = |slot: &usize| detours.values().any(|spare| spare == slot);
        let mut leftovers: Vec<_> =
            unused.into_iter().filter(|it| is_part(it) && !is_detour(it)).collect();

        // A first write beside no other part only creates, which can harm nobody.
        let is_occupied = at(0).is_some() || seen.keys().any(is_part);
        let needs_claim = is_occupied && !(staging.is_empty() && displacing.is_empty());
        if needs_claim {
            it.actions.push(Action::Claim(marked(
                at(0).cloned().unwrap_or_else(|| part::emptied(first)),
            )));
            // Before anything is created, since they count against a quota.
            it.actions.extend(leftovers.drain(..).map(Action::Remove));
        }
        it.actions.extend(staging.into_iter().chain(updates));
        if !detours.is_empty() {
            let slots =
                Vec::from_iter(later().map(|(slot, _)| *detours.get(&slot).unwrap_or(&slot)));
            it.actions.push(Action::Commit(marked(settled.with_slots(&slots))));
            let moving = later().filter(|(slot, _)| detours.contains_key(slot));
            it.actions.extend(moving.map(|(slot, part)| stage(slot, part)));
        }
        leftovers
            .extend(live.range(wanted.len()..).filter(|it| is_part(it)).chain(detours.values()));
        let released = settled.clone().annotated(labels::WRITER, None);
        if !leftovers.is_empty() {
            it.actions.push(Action::Commit(marked(settled)));
            it.actions.extend(leftovers.into_iter().map(Action::Remove));
            it.actions.push(Action::Release(released));
        } else if needs_claim || changed.is_some() || settled.annotation(labels::WRITER).is_some() {
            it.actions.push(Action::Commit(released));
        }
        Ok(it)
    }
}

/// A bundle that is not whole has none, as there is nothing to lose.
fn live_slots(seen: &Slots) -> BTreeSet<usize> {
    let Some(Some(first)) = seen.get(&0) else { return BTreeSet::new() };
    let is_in_place = |(slot, index)| {
        seen.get(&slot).is_none_or(|it| it.as_ref().is_some_and(|it| it.follows(first, index)))
    };
    let is_whole = first.slots().into_iter().zip(1..).all(is_in_place);
    first.slots().into_iter().filter(|_| is_whole).collect()
}
