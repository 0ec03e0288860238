//! Reads what a write depends on: the bundle's ConfigMaps, and then the plans that own them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::owner::{Confirmation, Owner};
use super::part;
use super::target::Target;
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::olm::InstallPlan;
use crate::pack::{ConfigMapExt, MAX_PARTS, MAX_SLOTS, labels, part_name};

/// If our copy of the first part is older than this, we read it again. We then read the plan again
/// too, because it may have been deleted during a slow pull.
const MAX_READ_AHEAD_AGE: Duration = Duration::from_secs(2);
/// Each read takes a connection of its own.
const CONCURRENT_READS: usize = 4;

/// The ConfigMap in each slot, or `None` if there is none. The first part is in slot 0. A slot that
/// we have not read has no entry.
pub type Slots = BTreeMap<usize, Option<ConfigMap>>;

/// What the target held a moment ago. A caller can read this while the bundle is still being
/// fetched, and must then ask for the target's InstallPlan at the same time.
#[derive(Clone)]
pub struct FirstPart {
    configmap: Option<ConfigMap>,
    /// Whether a run that was interrupted may have left later parts.
    may_have_leftovers: bool,
    read_at: Instant,
}

impl FirstPart {
    pub async fn read(cluster: &Cluster, name: &str) -> Result<Self> {
        let read_at = Instant::now();
        let api = cluster.api::<ConfigMap>();
        let configmap = api.get_opt(name).await?;
        let may_have_leftovers = match &configmap {
            Some(first) => first.annotation_opt(labels::WRITER).is_some(),
            // The first write of a split bundle has no first part to put its token on. It begins
            // with the second part, so that is the trace to look for.
            None => {
                let second = api.get_metadata_opt(&part_name(name, 1)).await;
                ErrorKind::Refused.tolerated(second)?.flatten().is_some()
            }
        };
        Ok(Self { configmap, may_have_leftovers, read_at })
    }
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub slots: Slots,
    /// The first spare slot that the Role does not let us read.
    pub first_denied_slot: Option<usize>,
    /// The UIDs of the owners that the API server has just said are gone.
    pub deleted_plans: BTreeSet<String>,
    /// Why we cannot tell whether the target's own plan exists, if we had to ask.
    pub plan_denial: Option<Error>,
}

impl Snapshot {
    /// `parts` is the number of ConfigMaps that are to be written.
    pub async fn read(
        cluster: &Cluster,
        target: &Target,
        parts: usize,
        read_ahead: Option<FirstPart>,
    ) -> Result<Self> {
        let read_ahead = read_ahead.filter(|first| first.read_at.elapsed() < MAX_READ_AHEAD_AGE);
        let is_plan_fresh = read_ahead.is_some();
        let first = match read_ahead {
            Some(first) => first,
            None => FirstPart::read(cluster, &target.name).await?,
        };
        let mut snapshot = Self::default();
        snapshot.read_later_parts(cluster, target, &first, parts).await?;
        snapshot.slots.insert(0, first.configmap);

        // The plans are read last, because a plan may be replaced while we read the ConfigMaps.
        if let Some(plan) = target.plan() {
            let is_confirmed = is_plan_fresh && snapshot.is_owned_only_by(&plan);
            if !is_confirmed && let Confirmation::Denied(denial) = plan.confirm(cluster).await? {
                snapshot.plan_denial = Some(denial);
            }
        }
        snapshot.find_deleted_plans(cluster, target).await?;
        Ok(snapshot)
    }

    pub fn at(&self, slot: usize) -> Option<&ConfigMap> {
        self.slots.get(&slot)?.as_ref()
    }

    /// Whether `slot` holds `wanted` already, with all its metadata.
    pub fn is_up_to_date(&self, slot: usize, wanted: &ConfigMap) -> bool {
        let Some(current) = self.at(slot) else { return false };
        part::is_up_to_date(current, wanted, &self.deleted_plans)
    }

    pub fn has_later_part_at(&self, slot: usize) -> bool {
        self.at(slot).is_some_and(ConfigMap::is_later_part)
    }

    /// All the later parts, including those that the first part does not name.
    pub fn later_parts(&self) -> impl Iterator<Item = &ConfigMap> {
        let configmaps = self.slots.range(1..).filter_map(|(_, configmap)| configmap.as_ref());
        configmaps.filter(|configmap| configmap.is_later_part())
    }

    fn configmaps(&self) -> impl Iterator<Item = &ConfigMap> {
        self.slots.values().flatten()
    }

    fn is_owned_only_by(&self, plan: &Owner) -> bool {
        self.configmaps()
            .all(|part| matches!(part.owner_references(), [only] if only.uid == plan.uid))
    }

    /// If the old bundle or the new one is split, this reads every slot that may hold a leftover.
    async fn read_later_parts(
        &mut self,
        cluster: &Cluster,
        target: &Target,
        first: &FirstPart,
        parts: usize,
    ) -> Result<()> {
        let places = first.configmap.iter().flat_map(ConfigMap::later_slots);
        let live: Vec<usize> = places.map(|place| place.slot).collect();
        let end = if first.may_have_leftovers || live.len() + parts > MAX_PARTS {
            MAX_SLOTS
        } else if parts > 1 || !live.is_empty() {
            MAX_PARTS
        } else {
            parts
        };
        let api = &cluster.api::<ConfigMap>();
        let read = |slot| async move { (slot, api.get_opt(&part_name(&target.name, slot)).await) };
        let mut replies = stream::iter(1..end).map(read).buffered(CONCURRENT_READS);
        while let Some((slot, reply)) = replies.next().await {
            match reply.map_err(Error::from) {
                Ok(part) => {
                    self.slots.insert(slot, part);
                }
                Err(error) if !error.is_forbidden() => return Err(error),
                Err(denial) if slot < parts => {
                    return Err(denial.help(advice_for_denied_slots(target, slot..2 * parts - 1)));
                }
                Err(denial) if live.contains(&slot) => {
                    denial.context("a part that is no longer needed stays").warn();
                }
                // A Role that does not name this slot will not name a later one.
                Err(_) => {
                    self.first_denied_slot = Some(slot);
                    break;
                }
            }
        }
        Ok(())
    }

    /// A plan that we may not read counts as existing.
    async fn find_deleted_plans(&mut self, cluster: &Cluster, target: &Target) -> Result<()> {
        let mut other_plans = BTreeMap::new();
        for reference in self.configmaps().flat_map(ResourceExt::owner_references) {
            if !target.is_owner(reference)
                && let Some(plan) = Owner::named_by(reference)
            {
                other_plans.insert(plan.uid, plan.name);
            }
        }
        for (uid, name) in other_plans {
            let reply = cluster.api::<InstallPlan>().get_metadata_opt(&name).await;
            if let Some(plan) = ErrorKind::Refused.tolerated(reply)?
                && plan.is_none_or(|plan| plan.metadata.uid.as_ref() != Some(&uid))
            {
                self.deleted_plans.insert(uid);
            }
        }
        Ok(())
    }
}

/// The advice for a Role that does not name these slots.
pub fn advice_for_denied_slots(target: &Target, slots: Range<usize>) -> String {
    let names: Vec<_> = slots.map(|slot| part_name(&target.name, slot)).collect();
    let rule = r#"apiGroups: [""], resources: ["configmaps"], verbs: ["get", "update", "delete"]"#;
    format!(
        "add this rule to a Role that is bound to this user: {{{rule}, resourceNames: {names:?}}}"
    )
}
