//! Reads what a write depends on: the bundle's ConfigMaps, and then the plans that own them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::owner::{Confirmation, Owner};
use super::part;
use super::target::Target;
use crate::cluster::Cluster;
use crate::error::{Error, ErrorKind, Result};
use crate::k8s::Kind;
use crate::pack::{ConfigMap, MAX_PARTS, MAX_SLOTS, labels, part_name};

/// An older copy is read again, and so is the plan, which may have been deleted during a slow pull.
const FRESH: Duration = Duration::from_secs(2);
/// Each takes a connection of its own.
const CONCURRENT_READS: usize = 4;

/// What stands in each slot that we may read. The first part is in slot 0, and was read first.
pub type Slots = BTreeMap<usize, Option<ConfigMap>>;

/// What the target held a moment ago. It can be read while the bundle is still on its way, by a
/// caller that asks for the target's InstallPlan at the same time.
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
        let configmap: Option<ConfigMap> = cluster.old_api().get(name).await?;
        let may_have_leftovers = match &configmap {
            Some(first) => first.annotation(labels::WRITER).is_some(),
            // A first write begins with the second part, and has nowhere to put its token.
            None => {
                let second = cluster.metadata(Kind::CONFIG_MAP).get(&part_name(name, 1)).await;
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
    /// For a bundle of this many `parts`.
    pub async fn read(
        cluster: &Cluster,
        target: &Target,
        parts: usize,
        read_ahead: Option<FirstPart>,
    ) -> Result<Self> {
        let read_ahead = read_ahead.filter(|first| first.read_at.elapsed() < FRESH);
        let is_plan_fresh = read_ahead.is_some();
        let first = match read_ahead {
            Some(first) => first,
            None => FirstPart::read(cluster, &target.name).await?,
        };
        let mut snapshot = Self::default();
        snapshot.read_later_parts(cluster, target, &first, parts).await?;
        snapshot.slots.insert(0, first.configmap);

        // The plans come last. One that was read earlier may have had a successor by now.
        if let Some(plan) = target.plan()
            && !(is_plan_fresh && snapshot.is_owned_only_by(&plan))
            && let Confirmation::Denied(denial) = plan.confirm(cluster).await?
        {
            snapshot.plan_denial = Some(denial);
        }
        snapshot.find_deleted_plans(cluster, target).await?;
        Ok(snapshot)
    }

    pub fn at(&self, slot: usize) -> Option<&ConfigMap> {
        self.slots.get(&slot)?.as_ref()
    }

    /// Of any bundle, whether the first part counts them or not.
    pub fn later_parts(&self) -> impl Iterator<Item = &ConfigMap> {
        self.slots
            .range(1..)
            .filter_map(|(_, part)| part.as_ref())
            .filter(|part| part::is_later(part))
    }

    fn configmaps(&self) -> impl Iterator<Item = &ConfigMap> {
        self.slots.values().flatten()
    }

    fn is_owned_only_by(&self, plan: &Owner) -> bool {
        self.configmaps().all(|part| matches!(part.owners(), [only] if only.uid == plan.uid))
    }

    /// If the old bundle or the new one is split, it asks for every name that may hold a leftover.
    async fn read_later_parts(
        &mut self,
        cluster: &Cluster,
        target: &Target,
        first: &FirstPart,
        parts: usize,
    ) -> Result<()> {
        let live = first.configmap.as_ref().map(ConfigMap::slots).unwrap_or_default();
        let end = if first.may_have_leftovers || live.len() + parts > MAX_PARTS {
            MAX_SLOTS
        } else if parts > 1 || !live.is_empty() {
            MAX_PARTS
        } else {
            parts
        };
        let api = &cluster.old_api::<ConfigMap>();
        let read = |slot| async move { (slot, api.get(&part_name(&target.name, slot)).await) };
        let mut replies = stream::iter(1..end).map(read).buffered(CONCURRENT_READS);
        while let Some((slot, reply)) = replies.next().await {
            match reply {
                Ok(part) => {
                    self.slots.insert(slot, part);
                }
                Err(error) if error.kind != ErrorKind::Refused => return Err(error),
                Err(denial) if slot < parts => {
                    return Err(denial.help(rule_for_slots(target, slot..2 * parts - 1)));
                }
                Err(denial) if live.contains(&slot) => {
                    denial.context("a part that is no longer needed stays").warn();
                }
                // A Role that does not name this part names no later one.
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
        let references = self.configmaps().flat_map(ConfigMap::owners);
        let others = references.filter(|reference| !target.is_owner(reference));
        let names_by_uid: BTreeMap<String, String> =
            others.filter_map(Owner::named_by).map(|plan| (plan.uid, plan.name)).collect();
        for (uid, name) in names_by_uid {
            let reply = cluster.metadata(Kind::INSTALL_PLAN).get(&name).await;
            if let Some(plan) = ErrorKind::Refused.tolerated(reply)?
                && plan.is_none_or(|plan| plan.metadata.uid != uid)
            {
                self.deleted_plans.insert(uid);
            }
        }
        Ok(())
    }
}

/// The advice for a Role that does not name these slots.
pub fn rule_for_slots(target: &Target, slots: Range<usize>) -> String {
    let names: Vec<_> = slots.map(|slot| part_name(&target.name, slot)).collect();
    let rule = r#"apiGroups: [""], resources: ["configmaps"], verbs: ["get", "update", "delete"]"#;
    format!(
        "add this rule to a Role that is bound to this user: {{{rule}, resourceNames: {names:?}}}"
    )
}
