//! Lists the writes that replace a stored bundle, given what its ConfigMaps hold. No I/O.
//!
//! A reader must find the whole old bundle or the whole new one at every moment. The first part
//! says which later parts belong to it, so writing the first part is the *commit*.
//!
//! The later parts that the stored first part names are *live*, and are never overwritten. A new
//! part whose name is live is first *staged* under a spare name. After the commit it is copied to
//! its own name, and a second commit points there.
//!
//! Two writers cannot mix their parts, because every write is conditional on the version that was
//! read. A writer first *claims* the bundle by changing the first part, which makes any other
//! writer's commit fail. It also changes each part that it stages, even one with the right content.
//! That stops a writer who read the part earlier from overwriting or deleting it.

use k8s_openapi::api::core::v1::ConfigMap;

use super::placement::Placement;
use super::snapshot::Snapshot;
use super::target::Target;
use super::{part, refusals};
use crate::error::Result;
use crate::k8s::{Change, ObjectExt, Stored};
use crate::pack::{ConfigMapExt, part_name};

#[derive(Debug)]
pub enum Action {
    /// Writes the first part as it is, but with our token.
    Claim(ConfigMap),
    /// Writes a later part into a slot that is not live.
    Stage(usize, ConfigMap),
    /// Changes only the metadata of a live part.
    Update(usize, ConfigMap),
    /// Writes the new first part.
    Commit(ConfigMap),
    /// Deletes a part that is no longer needed.
    Remove(usize),
    /// Takes our token off the first part. While the token is there, any run looks for leftovers.
    Release(ConfigMap),
}

impl Action {
    pub fn slot(&self) -> usize {
        match self {
            Self::Claim(_) | Self::Commit(_) | Self::Release(_) => 0,
            Self::Stage(slot, _) | Self::Update(slot, _) | Self::Remove(slot) => *slot,
        }
    }

    /// The ConfigMap that the action writes.
    pub fn configmap(&self) -> Option<&ConfigMap> {
        match self {
            Self::Claim(first) | Self::Commit(first) | Self::Release(first) => Some(first),
            Self::Stage(_, part) | Self::Update(_, part) => Some(part),
            Self::Remove(_) => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Replacement {
    pub actions: Vec<Action>,
    /// What the actions will have done to each part in the end.
    pub changes: Vec<Stored>,
}

impl Replacement {
    /// `token` is new for each attempt. Every refusal comes from here, before the first write.
    pub fn new(
        wanted: &[ConfigMap],
        snapshot: &Snapshot,
        target: &Target,
        token: &str,
    ) -> Result<Self> {
        refusals::check(wanted, snapshot, target)?;
        let Some(first) = wanted.first() else { return Ok(Self::default()) };

        let planner = Planner {
            wanted,
            snapshot,
            placement: Placement::new(first, wanted, snapshot, target)?,
            new_first: part::merge(snapshot.at(0), first.clone(), &snapshot.deleted_plans),
            target,
            token,
            actions: Vec::new(),
        };
        Ok(Self { actions: planner.plan(), changes: changes(wanted, snapshot) })
    }
}

fn changes(wanted: &[ConfigMap], snapshot: &Snapshot) -> Vec<Stored> {
    let mut changes = Vec::new();
    for (slot, wanted) in wanted.iter().enumerate() {
        let change = match snapshot.at(slot) {
            None => Change::Created,
            Some(_) if snapshot.is_up_to_date(slot, wanted) => Change::Unchanged,
            Some(_) => Change::Configured,
        };
        changes.push(Stored { name: wanted.name().into(), change });
    }
    changes
}

struct Planner<'a> {
    wanted: &'a [ConfigMap],
    snapshot: &'a Snapshot,
    placement: Placement,
    /// The first part as it is to be in the end, apart from the token.
    new_first: ConfigMap,
    target: &'a Target,
    token: &'a str,
    actions: Vec<Action>,
}

impl<'a> Planner<'a> {
    fn plan(mut self) -> Vec<Action> {
        let needs_claim = self.needs_claim();
        if needs_claim {
            self.claim();
        }
        self.stage_later_parts();
        self.update_live_parts();
        if !self.placement.spares.is_empty() {
            self.commit_with_spares();
        }
        self.commit(needs_claim)
    }

    /// Only a writer that stages parts needs a claim. Where nothing is stored yet it needs none,
    /// because it only creates objects, and that cannot harm another writer.
    fn needs_claim(&self) -> bool {
        let is_anything_stored =
            self.snapshot.at(0).is_some() || self.snapshot.later_parts().next().is_some();
        is_anything_stored && self.later().any(|(index, _)| self.staging_slot(index).is_some())
    }

    fn claim(&mut self) {
        let mut first = match self.snapshot.at(0) {
            Some(stored) => stored.clone(),
            None => part::emptied(&self.new_first),
        };
        // A policy that demands a label refuses even this write without it.
        self.target.extra_metadata.add_to(&mut first.metadata);
        self.actions.push(Action::Claim(self.with_token(first)));
        // The leftovers count against a quota, so they go before anything is created.
        self.actions.extend(self.placement.leftovers.drain(..).map(Action::Remove));
    }

    /// Where the part at `index` is written before the commit. `None` if it is stored already.
    fn staging_slot(&self, index: usize) -> Option<usize> {
        match self.placement.spares.get(&index) {
            Some(spare) => Some(*spare),
            None if self.placement.live.contains(&index) => None,
            None => Some(index),
        }
    }

    fn stage_later_parts(&mut self) {
        for (index, part) in self.later() {
            if let Some(slot) = self.staging_slot(index) {
                self.stage(slot, part);
            }
        }
    }

    /// A part whose content is stored already may still need another owner or annotation.
    fn update_live_parts(&mut self) {
        let snapshot = self.snapshot;
        for (index, part) in self.later() {
            if self.staging_slot(index).is_none() && !snapshot.is_up_to_date(index, part) {
                let merged = part::merge(snapshot.at(index), part.clone(), &snapshot.deleted_plans);
                self.actions.push(Action::Update(index, merged));
            }
        }
    }

    /// Commits the new bundle while some parts have borrowed names. That frees their own names, so
    /// they are then copied there.
    fn commit_with_spares(&mut self) {
        let slot_of = |index| self.staging_slot(index).unwrap_or(index);
        let slots: Vec<usize> = self.later().map(|(index, _)| slot_of(index)).collect();
        let first = part::with_slots(self.new_first.clone(), &slots);
        self.actions.push(Action::Commit(self.with_token(first)));

        for (index, part) in self.later() {
            if self.placement.spares.contains_key(&index) {
                self.stage(index, part);
            }
        }
    }

    /// Commits the bundle with each part under its own name, and removes all other parts.
    fn commit(mut self, is_claimed: bool) -> Vec<Action> {
        let unneeded = self.unneeded_slots();
        if unneeded.is_empty() {
            let first = part::with_writer(self.new_first, None);
            let is_stored_already = self.snapshot.at(0).is_some_and(|stored| {
                stored.metadata == first.metadata && stored.has_same_values(&first)
            });
            if is_claimed || !is_stored_already {
                self.actions.push(Action::Commit(first));
            }
        } else {
            // The token stays until the removals are done, in case this run is interrupted.
            self.actions.push(Action::Commit(self.with_token(self.new_first.clone())));
            self.actions.extend(unneeded.into_iter().map(Action::Remove));
            self.actions.push(Action::Release(part::with_writer(self.new_first, None)));
        }
        self.actions
    }

    fn unneeded_slots(&self) -> Vec<usize> {
        let Placement { live, spares, leftovers } = &self.placement;
        let mut unneeded = leftovers.clone();
        for &slot in live.range(self.wanted.len()..) {
            if self.snapshot.has_later_part_at(slot) {
                unneeded.push(slot);
            }
        }
        unneeded.extend(spares.values());
        unneeded
    }

    fn stage(&mut self, slot: usize, part: &ConfigMap) {
        let mut part = part.clone();
        part.metadata.name = Some(part_name(&self.target.name, slot));
        // The part must last as long as the first part does.
        part.metadata.owner_references.clone_from(&self.new_first.metadata.owner_references);

        let is_up_to_date = self.snapshot.is_up_to_date(slot, &part);
        part = part::merge(self.snapshot.at(slot), part, &self.snapshot.deleted_plans);
        if is_up_to_date {
            // The write must change something, so that the part gets a new resource version.
            part = self.with_token(part);
        }
        self.actions.push(Action::Stage(slot, part));
    }

    /// The new bundle's later parts, each with its index.
    fn later(&self) -> impl Iterator<Item = (usize, &'a ConfigMap)> + use<'a> {
        self.wanted.iter().enumerate().skip(1)
    }

    fn with_token(&self, configmap: ConfigMap) -> ConfigMap {
        part::with_writer(configmap, Some(self.token))
    }
}
