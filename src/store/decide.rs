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

use super::check::check;
use super::part;
use super::snapshot::{Snapshot, rule_for_slots};
use super::target::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::{Change, Stored};
use crate::pack::{ConfigMap, labels, part_name};
use crate::text::count;

#[derive(Debug)]
pub enum Action {
    /// The first part as it is, but with our token.
    Claim(ConfigMap),
    /// Into a slot that is not live.
    Stage(usize, ConfigMap),
    /// Of the metadata of a live part.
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
}

impl Replacement {
    /// `token` is new for each attempt. A refusal of any part comes before the first write.
    pub fn new(
        wanted: &[ConfigMap],
        snapshot: &Snapshot,
        target: &Target,
        token: &str,
    ) -> Result<Self> {
        check(wanted, snapshot, target)?;
        let mut changes = Vec::new();
        for (slot, wanted) in wanted.iter().enumerate() {
            let change = change(snapshot, slot, wanted);
            changes.push(Stored { name: wanted.name().into(), change });
        }
        let Some(first) = wanted.first() else {
            return Ok(Self { actions: Vec::new(), changes });
        };
        let placement = &Placement::new(first, wanted, snapshot);
        let lacking = placement.displacing.len() - placement.spares.len();
        if lacking > 0 {
            return Err(too_few_spares(lacking, wanted.len(), snapshot, target));
        }
        let merged = part::merge(snapshot.at(0), first, &snapshot.deleted_plans);
        let settled = merged.or(snapshot.at(0).cloned()).unwrap_or_default();
        let writes = Writes { wanted, seen: snapshot, placement, settled, target, token };
        let mut actions = writes.prepare();
        let is_claimed = matches!(actions.first(), Some(Action::Claim(_)));
        actions.extend(writes.commit_with_spares());
        actions.extend(writes.settle(is_claimed));
        Ok(Self { actions, changes })
    }
}

fn too_few_spares(lacking: usize, parts: usize, snapshot: &Snapshot, target: &Target) -> Error {
    let (name, names) = (&target.name, count(lacking, "more name"));
    let help = match snapshot.first_denied_slot {
        Some(slot) => rule_for_slots(target, slot..(slot + lacking).max(2 * parts - 1)),
        None => format!("rename the other ConfigMaps whose names begin with {name}-part-"),
    };
    let reason = "the old parts stay until the new ones are complete";
    ErrorKind::Refused
        .because(format!("cannot replace configmap/{name}: {reason}, which takes {names}"))
        .help(help)
}

/// Where each later part goes.
struct Placement {
    live: BTreeSet<usize>,
    /// The parts whose own slot has other live content.
    displacing: Vec<usize>,
    /// A spare slot for each of those, as far as there are any.
    spares: BTreeMap<usize, usize>,
    /// The slots with parts that neither bundle counts.
    leftovers: Vec<usize>,
}

impl Placement {
    fn new(first: &ConfigMap, wanted: &[ConfigMap], seen: &Snapshot) -> Self {
        let live = live_slots(seen);
        let displaces = |&(slot, part): &(usize, &ConfigMap)| {
            let is_same = |it: &ConfigMap| it.follows(first, slot) && it.has_the_values_of(part);
            live.contains(&slot) && !seen.at(slot).is_some_and(is_same)
        };
        let displacing =
            Vec::from_iter(wanted.iter().enumerate().filter(displaces).map(|(slot, _)| slot));
        let unused =
            seen.slots.range(wanted.len()..).map(|(slot, _)| *slot).filter(|it| !live.contains(it));
        let free = unused.clone().filter(|slot| part::is_spare(seen.at(*slot)));
        let spares: BTreeMap<_, _> = displacing.iter().copied().zip(free).collect();
        let is_left =
            |slot: &usize| holds_a_part(seen, *slot) && spares.values().all(|it| it != slot);
        let leftovers = unused.filter(is_left).collect();
        Self { live, displacing, spares, leftovers }
    }
}

struct Writes<'a> {
    wanted: &'a [ConfigMap],
    seen: &'a Snapshot,
    placement: &'a Placement,
    /// The first part as it is to be in the end, but for the token.
    settled: ConfigMap,
    target: &'a Target,
    token: &'a str,
}

impl Writes<'_> {
    /// All that comes before the first commit.
    fn prepare(&self) -> Vec<Action> {
        let (seen, Placement { live, displacing, spares, leftovers }) = (self.seen, self.placement);
        let (mut staging, mut updates) = (Vec::new(), Vec::new());
        for (slot, part) in self.later() {
            match spares.get(&slot) {
                Some(spare) => staging.push(self.stage(*spare, part)),
                None if !live.contains(&slot) => staging.push(self.stage(slot, part)),
                None => {
                    if let Some(merged) = part::merge(seen.at(slot), part, &self.seen.deleted_plans)
                    {
                        updates.push(Action::Update(slot, merged));
                    }
                }
            }
        }
        let mut actions = Vec::new();
        // A first write beside no other part only creates, which can harm nobody.
        let is_occupied =
            seen.at(0).is_some() || seen.slots.keys().any(|slot| holds_a_part(seen, *slot));
        if is_occupied && !(staging.is_empty() && displacing.is_empty()) {
            let first = seen.at(0).cloned().unwrap_or_else(|| part::emptied(&self.settled));
            actions.push(Action::Claim(self.marked(first)));
            // Before anything is created, since they count against a quota.
            actions.extend(leftovers.iter().copied().map(Action::Remove));
        }
        actions.into_iter().chain(staging).chain(updates).collect()
    }

    /// Makes the new bundle the stored one, which frees the slots that its parts belong in.
    fn commit_with_spares(&self) -> Vec<Action> {
        let spares = &self.placement.spares;
        if spares.is_empty() {
            return Vec::new();
        }
        let slots =
            Vec::from_iter(self.later().map(|(slot, _)| *spares.get(&slot).unwrap_or(&slot)));
        let commit = Action::Commit(self.marked(self.settled.with_slots(&slots)));
        let moving = self.later().filter(|(slot, _)| spares.contains_key(slot));
        [commit].into_iter().chain(moving.map(|(slot, part)| self.stage(slot, part))).collect()
    }

    /// Commits the bundle in format 1, and removes all that it does not count.
    fn settle(&self, is_claimed: bool) -> Vec<Action> {
        let Placement { live, spares, leftovers, .. } = self.placement;
        let retired =
            live.range(self.wanted.len()..).filter(|slot| holds_a_part(self.seen, **slot));
        let unneeded =
            leftovers.iter().filter(|_| !is_claimed).chain(retired).chain(spares.values());
        let mut actions: Vec<_> = unneeded.copied().map(Action::Remove).collect();
        let released = self.settled.clone().annotated(labels::WRITER, None);
        if !actions.is_empty() {
            actions.insert(0, Action::Commit(self.marked(self.settled.clone())));
            actions.push(Action::Release(released));
        } else if is_claimed || self.seen.at(0) != Some(&released) {
            actions.push(Action::Commit(released));
        }
        actions
    }

    /// The write changes the ConfigMap even if that holds this very part already.
    fn stage(&self, slot: usize, part: &ConfigMap) -> Action {
        let (mut part, seen) = (part.clone(), self.seen.at(slot));
        part.metadata.name = Some(part_name(&self.target.name, slot));
        // It must last as long as the first part does.
        part.metadata.owner_references.clone_from(&self.settled.metadata.owner_references);
        let touched = || self.marked(seen.unwrap_or(&part).clone());
        Action::Stage(
            slot,
            part::merge(seen, &part, &self.seen.deleted_plans).unwrap_or_else(touched),
        )
    }

    fn later(&self) -> impl Iterator<Item = (usize, &ConfigMap)> {
        self.wanted.iter().enumerate().skip(1)
    }

    fn marked(&self, configmap: ConfigMap) -> ConfigMap {
        configmap.annotated(labels::WRITER, Some(self.token))
    }
}

fn holds_a_part(seen: &Snapshot, slot: usize) -> bool {
    seen.at(slot).is_some_and(part::is_later)
}

fn change(snapshot: &Snapshot, slot: usize, wanted: &ConfigMap) -> Change {
    let current = snapshot.at(slot);
    if current.is_none() {
        Change::Created
    } else if part::merge(current, wanted, &snapshot.deleted_plans).is_some() {
        Change::Configured
    } else {
        Change::Unchanged
    }
}

/// A bundle that is not whole has none, as there is nothing to lose.
fn live_slots(seen: &Snapshot) -> BTreeSet<usize> {
    let Some(first) = seen.at(0) else { return BTreeSet::new() };
    let is_in_place = |(slot, index)| {
        seen.slots
            .get(&slot)
            .is_none_or(|it| it.as_ref().is_some_and(|it| it.follows(first, index)))
    };
    let is_whole = first.slots().into_iter().zip(1..).all(is_in_place);
    first.slots().into_iter().filter(|_| is_whole).collect()
}
