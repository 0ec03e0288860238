//! Writes a packed bundle into its ConfigMaps.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use tokio::sync::Mutex;

use super::decide::{Action, Replacement};
use super::snapshot::{FirstPart, Slots, Snapshot};
use super::target::Target;
use super::{admission, part};
use crate::cluster::{Cluster, Quotas};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Change, ObjectExt, Stored};
use crate::pack::{ConfigMapExt, Packed, labels, part_name};

/// Stores the bundle. If this fails, either the old bundle or the new one can be read whole.
pub async fn write(
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
    mut read_ahead: Option<FirstPart>,
) -> Result<Vec<Stored>> {
    let Cluster { namespace, endpoint, deadline, .. } = cluster;
    let wanted = &target.configmaps(packed, Some(namespace));
    // After a conflict or a lost reply, what we have read may be stale. So we repeat the whole
    // attempt, and never a single request.
    let writer = &Mutex::new(ConfigMapWriter {
        cluster: cluster.without_retries(),
        target,
        slots: Slots::new(),
        changes: BTreeMap::new(),
    });
    let attempt = |first| async move { writer.lock().await.attempt(wanted, first).await };
    let what = format!("cannot write configmap/{} in {namespace} at {endpoint}", target.name);
    deadline.retry(&what, || attempt(read_ahead.take())).await
}

/// Decides as [`write`] would, and keeps only the refusal.
#[cfg(feature = "cli")]
pub async fn check(
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
    first: Option<FirstPart>,
) -> Result<()> {
    let wanted = target.configmaps(packed, Some(&cluster.namespace));
    let snapshot = Snapshot::read(cluster, target, wanted.len(), first).await?;
    Replacement::new(&wanted, &snapshot, target, &new_token())?;
    Ok(())
}

/// Tells one attempt's claim on the ConfigMaps from any other writer's.
fn new_token() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// What became of a part that is no longer needed.
enum Removal {
    Deleted,
    HeldByFinalizers,
    /// We may not delete it, and have taken out its content.
    Emptied,
    AlreadyGone,
}

struct ConfigMapWriter<'a> {
    cluster: Cluster,
    target: &'a Target,
    /// The ConfigMaps as this attempt has last read or written them.
    slots: Slots,
    /// The first change that any attempt has made to each slot.
    changes: BTreeMap<usize, Change>,
}

impl ConfigMapWriter<'_> {
    async fn attempt(
        &mut self,
        wanted: &[ConfigMap],
        read_ahead: Option<FirstPart>,
    ) -> Result<Vec<Stored>> {
        let snapshot = Snapshot::read(&self.cluster, self.target, wanted.len(), read_ahead).await?;
        let replacement = Replacement::new(wanted, &snapshot, self.target, &new_token());
        self.slots = snapshot.slots;
        // If another writer came between our reads, the refusal may rest on a mix of two bundles.
        if replacement.is_err() && self.has_first_part_changed().await? {
            let what = format!("configmap/{} changed while it was being read", self.target.name);
            return Err(ErrorKind::Temporary.because(what));
        }
        let Replacement { actions, mut changes } = replacement?;

        // A part that an earlier attempt wrote looks unchanged now, but this run has changed it.
        for (slot, stored) in changes.iter_mut().enumerate() {
            if stored.change != Change::Created
                && let Some(earlier) = self.changes.get(&slot)
            {
                stored.change = *earlier;
            }
        }

        if self.target.dry_run {
            self.dry_run(actions).await?;
        } else {
            self.dry_run_overwrites(&actions).await?;
            self.carry_out(actions).await?;
        }
        Ok(changes)
    }

    /// Tries each write over existing content as a dry run first. If a mutating webhook spoilt the
    /// real write, it might also keep us from putting the old content back.
    async fn dry_run_overwrites(&self, actions: &[Action]) -> Result<()> {
        for action in actions {
            if let Some(part) = action.configmap()
                && let Some(current) = self.current(action.slot())
                && !current.is_empty()
                && !matches!(action, Action::Release(_))
            {
                let reply = self.cluster.write_configmap(part, Some(current), true).await?;
                admission::check(part, &reply)?;
            }
        }
        Ok(())
    }

    /// If a write before the first commit is refused, the writes before it are undone.
    async fn carry_out(&mut self, actions: Vec<Action>) -> Result<()> {
        let mut undo_log = Vec::new();
        let mut is_committed = false;
        for action in actions {
            let undo = self.opposite_of(&action);
            let is_commit = matches!(action, Action::Commit(_));
            if let Err(error) = self.act(action).await {
                if !is_committed
                    && error.kind != ErrorKind::Temporary
                    && let Err(second_error) = self.undo(undo_log).await
                {
                    second_error.warn();
                }
                return Err(error);
            }
            is_committed |= is_commit;
            if let Some(undo) = undo {
                undo_log.push(undo);
            }
        }
        Ok(())
    }

    fn opposite_of(&self, action: &Action) -> Option<Action> {
        match action {
            Action::Claim(claimed) => {
                let old_token = self.current(0).and_then(|old| old.annotation_opt(labels::WRITER));
                Some(Action::Release(part::with_writer(claimed.clone(), old_token)))
            }
            Action::Stage(slot, _) => Some(Action::Remove(*slot)),
            Action::Update(slot, _) => Some(Action::Update(*slot, self.current(*slot)?.clone())),
            Action::Commit(_) | Action::Remove(_) | Action::Release(_) => None,
        }
    }

    async fn undo(&mut self, undo_log: Vec<Action>) -> Result<()> {
        // A commit whose reply we could not read may have succeeded. Its parts must then stay.
        if undo_log.is_empty() || self.has_first_part_changed().await? {
            return Ok(());
        }
        for action in undo_log.into_iter().rev() {
            self.act(action).await?;
        }
        Ok(())
    }

    async fn has_first_part_changed(&self) -> Result<bool> {
        let first = self.cluster.api::<ConfigMap>().get_opt(&self.target.name).await?;
        let version_now = first.as_ref().map(ResourceExt::resource_version);
        Ok(version_now != self.current(0).map(ResourceExt::resource_version))
    }

    /// A dry run keeps nothing, so each slot gets only the last of its writes. For the same reason
    /// the API server cannot tell whether several new ConfigMaps fit a quota, so we check that.
    async fn dry_run(&mut self, actions: Vec<Action>) -> Result<()> {
        let mut last_writes = BTreeMap::new();
        let mut created: usize = 0;
        let mut removed = 0;
        let mut most_added = 0;
        for action in &actions {
            let slot = action.slot();
            let Some(part) = action.configmap() else {
                removed += 1;
                self.remove(slot).await?;
                continue;
            };
            let is_first_write = last_writes.insert(slot, part).is_none();
            if is_first_write && self.current(slot).is_none() {
                created += 1;
            }
            most_added = most_added.max(created.saturating_sub(removed));
        }
        if most_added > 1 {
            Quotas::read(&self.cluster).await?.check("", "configmaps", most_added)?;
        }
        for (slot, part) in last_writes {
            self.put(slot, part.clone()).await?;
        }
        Ok(())
    }

    async fn act(&mut self, action: Action) -> Result<()> {
        let slot = action.slot();
        match action {
            Action::Stage(_, part) | Action::Update(_, part) | Action::Commit(part) => {
                let change = self.put(slot, part).await?;
                self.changes.entry(slot).or_insert(change);
            }
            // A token is no change that a user cares about, but a new ConfigMap is.
            Action::Claim(first) => {
                if self.put(slot, first).await? == Change::Created {
                    self.changes.entry(slot).or_insert(Change::Created);
                }
            }
            Action::Remove(_) => self.remove(slot).await?,
            // The bundle is stored by now. If another writer has come in between, it will tidy up.
            Action::Release(first) => {
                ErrorKind::Temporary.tolerated(self.put(slot, first).await)?;
            }
        }
        Ok(())
    }

    /// Fails if the slot has changed since we read it. A write that admission has altered is
    /// undone.
    async fn put(&mut self, slot: usize, part: ConfigMap) -> Result<Change> {
        let reply = self.send(slot, &part).await?;
        let admitted = admission::check(&part, &reply);
        let stored = ConfigMap { metadata: reply.metadata, ..part };
        let before = self.slots.insert(slot, Some(stored)).flatten();
        if admitted.is_err()
            && !self.target.dry_run
            && let Err(error) = self.put_back(slot, before.as_ref()).await
        {
            error.context("the ConfigMap cannot be put back as it was").warn();
        }
        admitted?;
        Ok(if before.is_some() { Change::Configured } else { Change::Created })
    }

    async fn put_back(&mut self, slot: usize, before: Option<&ConfigMap>) -> Result<()> {
        let Some(before) = before else {
            self.delete_or_empty(slot).await?;
            self.slots.insert(slot, None);
            return Ok(());
        };
        let reply = self.send(slot, before).await?;
        admission::check(before, &reply)?;
        self.slots.insert(slot, Some(reply));
        Ok(())
    }

    async fn send(&self, slot: usize, part: &ConfigMap) -> Result<ConfigMap> {
        self.cluster.write_configmap(part, self.current(slot), self.target.dry_run).await
    }

    async fn remove(&mut self, slot: usize) -> Result<()> {
        let outcome = match self.delete_or_empty(slot).await? {
            Removal::AlreadyGone => return Ok(()),
            Removal::Emptied => "; it is emptied, since we may not delete it",
            _ if self.target.dry_run => " (dry run)",
            Removal::HeldByFinalizers => ", and goes once its finalizers are removed",
            Removal::Deleted => ", and is deleted",
        };
        // The user need not hear of a slot that this run has only borrowed.
        if !self.changes.contains_key(&slot) {
            let name = part_name(&self.target.name, slot);
            tracing::info!("configmap/{name} is no longer needed{outcome}");
        }
        Ok(())
    }

    async fn delete_or_empty(&mut self, slot: usize) -> Result<Removal> {
        let Some(part) = self.current(slot) else { return Ok(Removal::AlreadyGone) };
        match self.cluster.delete_configmap(part, self.target.dry_run).await {
            Ok(()) if part.finalizers().is_empty() => Ok(Removal::Deleted),
            Ok(()) => Ok(Removal::HeldByFinalizers),
            Err(error) if error.is_not_found() => Ok(Removal::AlreadyGone),
            Err(error) if error.kind == ErrorKind::Refused => {
                let emptied = self.send(slot, &part::emptied(part)).await?;
                self.slots.insert(slot, Some(emptied));
                Ok(Removal::Emptied)
            }
            Err(error) => Err(error),
        }
    }

    fn current(&self, slot: usize) -> Option<&ConfigMap> {
        self.slots.get(&slot)?.as_ref()
    }
}
