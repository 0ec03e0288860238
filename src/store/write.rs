//! Writes a packed bundle into its ConfigMaps.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;

use super::decide::{Action, Replacement, Slots};
use super::part::{self, Target};
use crate::bundle::PACKAGE_KEY;
use crate::cluster::{Api, Cluster, Quotas};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Change, Kind, Stored};
use crate::pack::{ConfigMap, MAX_PARTS, MAX_SLOTS, Packed, labels, part_name};
use crate::text::printable;

/// An older look is repeated. A stale one could only cost a conflict, or miss a late deletion.
const FRESH: Duration = Duration::from_secs(2);
/// Each takes a connection of its own.
const CONCURRENT_LOOKS: usize = 4;

/// What the target held a moment ago. It can be read while the bundle is still on its way.
pub struct FirstPart {
    configmap: Option<ConfigMap>,
    /// Whether a run that was interrupted may have left later parts.
    may_have_leftovers: bool,
    read_at: Instant,
}

impl FirstPart {
    pub async fn read(cluster: &Cluster, name: &str) -> Result<Self> {
        let configmap: Option<ConfigMap> = cluster.api().get(name).await?;
        let may_have_leftovers = match &configmap {
            Some(first) => first.annotation(labels::WRITER).is_some(),
            // A first write begins with the second part, and has nowhere to put its token.
            None => {
                let second = cluster.metadata(Kind::CONFIG_MAP).get(&part_name(name, 1)).await;
                ErrorKind::Refused.tolerated(second)?.flatten().is_some()
            }
        };
        Ok(Self { configmap, may_have_leftovers, read_at: Instant::now() })
    }
}

/// Whatever happens, the old bundle or the new one reads back whole. Success means the new one did.
pub async fn write(
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
    mut first: Option<FirstPart>,
) -> Result<Vec<Stored>> {
    let Cluster { namespace, endpoint, deadline, .. } = cluster;
    let wanted = &packed.configmaps(&target.name, Some(namespace), target.owner.as_ref());
    // After a conflict or a lost reply, nothing that was seen holds, so all of it is done again.
    let cluster = cluster.without_retries();
    let api = cluster.api().dry_run(target.dry_run);
    let writer =
        &Mutex::new(Writer { cluster, api, target, slots: Slots::new(), done: BTreeMap::new() });
    let attempt = |first| async move { writer.lock().await.attempt(wanted, first).await };
    let what = format!("cannot write configmap/{} in {namespace} at {endpoint}", target.name);
    deadline.retry(&what, || attempt(first.take())).await
}

struct Writer<'a> {
    cluster: Cluster,
    api: Api<ConfigMap>,
    target: &'a Target,
    /// As this attempt saw or left them.
    slots: Slots,
    /// What all attempts have done to each slot.
    done: BTreeMap<usize, Change>,
}

impl Writer<'_> {
    async fn attempt(
        &mut self,
        wanted: &[ConfigMap],
        first: Option<FirstPart>,
    ) -> Result<Vec<Stored>> {
        let first = match first.filter(|it| it.read_at.elapsed() < FRESH) {
            Some(first) => first,
            None => FirstPart::read(&self.cluster, &self.target.name).await?,
        };
        self.slots = self.read_later_parts(&first, wanted.len()).await?;
        let first = first.configmap;
        self.slots.insert(0, first.clone());
        let token = format!("{:016x}", fastrand::u64(..));
        let Replacement { actions, mut changes, is_atomic } =
            Replacement::new(wanted, &self.slots, self.target, &token)?;
        if !is_atomic {
            let help = format!(
                "allow get, update and delete up to configmap/{}",
                self.name(2 * wanted.len() - 2)
            );
            tracing::warn!(help, "with no spare names, the parts are replaced one by one");
        }
        for (stored, slot) in changes.iter_mut().zip(0..) {
            let earlier = self.done.get(&slot).filter(|_| stored.change != Change::Created);
            stored.change = earlier.copied().unwrap_or(stored.change);
        }
        match self.target.dry_run {
            true => self.rehearse(actions).await?,
            false => self.carry_out(actions, first.as_ref()).await?,
        }
        let package = |it: &ConfigMap| it.annotation(PACKAGE_KEY).unwrap_or_default().to_owned();
        if let (Some(old), Some(new)) = (first.filter(|it| !it.is_empty()), wanted.first())
            && ![package(new), String::new()].contains(&package(&old))
        {
            let what =
                format!("held the package {}, which {} replaces", package(&old), package(new));
            let help = "to keep both, give each a name of its own with --configmap";
            tracing::warn!(help, "configmap/{} {}", old.name(), printable(&what));
        }
        Ok(changes)
    }

    /// If the old bundle or the new one is split, it asks for every name that may hold a leftover.
    async fn read_later_parts(&self, first: &FirstPart, parts: usize) -> Result<Slots> {
        let live = first.configmap.as_ref().map(ConfigMap::slots).unwrap_or_default();
        let end = if first.may_have_leftovers || live.len() + parts > MAX_PARTS {
            MAX_SLOTS
        } else if parts > 1 || !live.is_empty() {
            MAX_PARTS
        } else {
            parts
        };
        let look = |slot| async move { (slot, self.api.get(&self.name(slot)).await) };
        let mut looks = stream::iter(1..end).map(look).buffered(CONCURRENT_LOOKS);
        let mut slots = Slots::new();
        while let Some((slot, look)) = looks.next().await {
            match look {
                Ok(part) => drop(slots.insert(slot, part)),
                Err(error) if error.kind != ErrorKind::Refused || slot < parts => {
                    return Err(error);
                }
                Err(error) if live.contains(&slot) => {
                    error.context("a part that is no longer needed stays").warn();
                }
                // A Role that does not name this part names no later one.
                Err(_) => break,
            }
        }
        Ok(slots)
    }

    /// A refusal before the first commit takes back all that was written.
    async fn carry_out(&mut self, actions: Vec<Action>, first: Option<&ConfigMap>) -> Result<()> {
        let mut undo = Some(Vec::new());
        for action in actions {
            let opposite = match &action {
                Action::Claim(claimed) => {
                    let token = first.and_then(|it| it.annotation(labels::WRITER));
                    Some(Action::Release(claimed.clone().annotated(labels::WRITER, token)))
                }
                Action::Stage(slot, _) => Some(Action::Remove(*slot)),
                Action::Update(slot, _) => {
                    self.seen(*slot).map(|it| Action::Update(*slot, it.clone()))
                }
                _ => None,
            };
            let is_commit = matches!(action, Action::Commit(_));
            if let Err(error) = self.act(action).await {
                if let Some(undo) =
                    undo.filter(|it| !it.is_empty() && error.kind != ErrorKind::Temporary)
                {
                    let _ = self.take_back(undo).await.inspect_err(|error| error.warn());
                }
                return Err(error);
            }
            undo = undo.filter(|_| !is_commit);
            undo.iter_mut().zip(opposite).for_each(|(undo, action)| undo.push(action));
        }
        Ok(())
    }

    /// Unless the first part has changed, as after a commit whose answer could not be read.
    async fn take_back(&mut self, undo: Vec<Action>) -> Result<()> {
        let version = |it: &ConfigMap| it.metadata.resource_version.clone();
        if self.api.get(&self.target.name).await?.as_ref().map(version) == self.seen(0).map(version)
        {
            for action in undo.into_iter().rev() {
                self.act(action).await?;
            }
        }
        Ok(())
    }

    /// A dry run keeps nothing, so each slot gets only the last of its writes.
    async fn rehearse(&mut self, actions: Vec<Action>) -> Result<()> {
        let (mut writes, mut created, mut removed, mut most) = (BTreeMap::new(), 0_usize, 0, 0);
        for action in actions {
            let (slot, part) = match action {
                Action::Claim(it) | Action::Commit(it) | Action::Release(it) => (0, it),
                Action::Stage(slot, it) | Action::Update(slot, it) => (slot, it),
                Action::Remove(slot) => {
                    removed += 1;
                    self.remove(slot).await?;
                    continue;
                }
            };
            created +=
                usize::from(writes.insert(slot, part).is_none() && self.seen(slot).is_none());
            most = most.max(created.saturating_sub(removed));
        }
        if most > 1 {
            Quotas::read(&self.cluster).await?.check(&Kind::CONFIG_MAP, most)?;
        }
        for (slot, part) in writes {
            self.put(slot, part).await?;
        }
        Ok(())
    }

    async fn act(&mut self, action: Action) -> Result<()> {
        let (slot, change) = match action {
            Action::Claim(part) => match self.put(0, part).await? {
                Change::Created => (0, Change::Created),
                _ => return Ok(()),
            },
            Action::Stage(slot, part) | Action::Update(slot, part) => {
                (slot, self.put(slot, part).await?)
            }
            Action::Commit(part) => (0, self.put(0, part).await?),
            Action::Remove(slot) => return self.remove(slot).await,
            // The bundle is stored, and whoever came in between will tidy up.
            Action::Release(part) => {
                return ErrorKind::Temporary.tolerated(self.put(0, part).await).map(drop);
            }
        };
        self.done.entry(slot).or_insert(change);
        Ok(())
    }

    /// Fails if the slot has changed since we saw it.
    async fn put(&mut self, slot: usize, mut part: ConfigMap) -> Result<Change> {
        let seen = self.seen(slot).map(|it| it.metadata.clone());
        (part.metadata.uid, part.metadata.resource_version) =
            seen.clone().map(|it| (it.uid, it.resource_version)).unwrap_or_default();
        // The API server keeps the managed fields of an update that has none.
        part.metadata.managed_fields = None;
        let change = if seen.is_some() { Change::Configured } else { Change::Created };
        let metadata =
            self.api.write_large(change, &self.name(slot), &part, part.to_protobuf()).await?;
        self.slots.insert(slot, Some(ConfigMap { metadata, ..part }));
        Ok(change)
    }

    /// A part that has changed since we saw it stays, as another writer has a use for it.
    async fn remove(&mut self, slot: usize) -> Result<()> {
        let Some(part) = self.seen(slot).cloned() else { return Ok(()) };
        let (name, version) = (self.name(slot), part.metadata.resource_version.clone());
        let deleted =
            ErrorKind::Refused.tolerated(self.api.delete_unchanged(&name, version).await)?;
        let outcome = match deleted {
            Some(false) => return Ok(()),
            Some(true) if self.target.dry_run => " (dry run)",
            Some(true) if part.metadata.finalizers.iter().flatten().next().is_some() => {
                ", and goes once its finalizers are removed"
            }
            Some(true) => ", and is deleted",
            None => {
                self.put(slot, part::emptied(&part)).await?;
                "; it is emptied, since we may not delete it"
            }
        };
        // What this run has only borrowed is not worth a line.
        if !self.done.contains_key(&slot) {
            tracing::info!("configmap/{name} is no longer needed{outcome}");
        }
        Ok(())
    }

    fn seen(&self, slot: usize) -> Option<&ConfigMap> {
        self.slots.get(&slot)?.as_ref()
    }

    fn name(&self, slot: usize) -> String {
        part_name(&self.target.name, slot)
    }
}
