//! Writes a packed bundle into its ConfigMaps.

use std::collections::BTreeMap;

use tokio::sync::Mutex;

use super::decide::{Action, Replacement};
use super::snapshot::{FirstPart, Slots, Snapshot};
use super::target::Target;
use super::{admission, part};
use crate::cluster::{Cluster, Quotas};
use crate::error::{ErrorKind, Result};
use crate::k8s::{Change, Stored};
use crate::pack::{ConfigMap, Packed, labels, part_name};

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
    let writer =
        &Mutex::new(Writer { cluster, target, slots: Slots::new(), done: BTreeMap::new() });
    let attempt = |first| async move { writer.lock().await.attempt(wanted, first).await };
    let what = format!("cannot write configmap/{} in {namespace} at {endpoint}", target.name);
    deadline.retry(&what, || attempt(first.take())).await
}

/// Makes the refusals of [`write`] that need only reads.
#[cfg(feature = "cli")]
pub async fn check(
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
    first: Option<FirstPart>,
) -> Result<()> {
    let wanted = packed.configmaps(&target.name, Some(&cluster.namespace), target.owner.as_ref());
    let snapshot = Snapshot::read(cluster, target, wanted.len(), first).await?;
    Replacement::new(&wanted, &snapshot, target, "")?;
    Ok(())
}

/// What became of a part that is no longer needed.
enum Disposal {
    Deleted,
    HeldByFinalizers,
    Emptied,
    /// It has changed since we saw it, as another writer has a use for it.
    Kept,
}

struct Writer<'a> {
    cluster: Cluster,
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
        let snapshot = Snapshot::read(&self.cluster, self.target, wanted.len(), first).await?;
        let token = format!("{:016x}", fastrand::u64(..));
        let replacement = Replacement::new(wanted, &snapshot, self.target, &token);
        self.slots = snapshot.slots;
        // Another writer may have come between our reads, so that the parts only seem not to fit.
        if replacement.is_err() && self.has_first_part_changed().await? {
            let what = format!("configmap/{} changed while it was being read", self.target.name);
            return Err(ErrorKind::Temporary.because(what));
        }
        let Replacement { actions, mut changes } = replacement?;
        for (stored, slot) in changes.iter_mut().zip(0..) {
            if stored.change != Change::Created
                && let Some(earlier) = self.done.get(&slot)
            {
                stored.change = *earlier;
            }
        }
        if self.target.dry_run {
            self.dry_run(actions).await?;
        } else {
            self.try_overwrites(&actions).await?;
            self.carry_out(actions).await?;
        }
        Ok(changes)
    }

    /// Sends each write over content as a dry run, since what admission spoils may not be restorable.
    async fn try_overwrites(&self, actions: &[Action]) -> Result<()> {
        for action in actions {
            let (slot, part) = match action {
                Action::Claim(first) | Action::Commit(first) => (0, first),
                Action::Stage(slot, part) | Action::Update(slot, part) => (*slot, part),
                Action::Remove(_) | Action::Release(_) => continue,
            };
            if self.seen(slot).is_some_and(|current| !current.is_empty()) {
                admission::check(part, &self.send(slot, part, true).await?)?;
            }
        }
        Ok(())
    }

    /// A refusal before the first commit takes back all that was written.
    async fn carry_out(&mut self, actions: Vec<Action>) -> Result<()> {
        let mut undo = Some(Vec::new());
        for action in actions {
            let opposite = match &action {
                Action::Claim(claimed) => {
                    let token = self.seen(0).and_then(|first| first.annotation(labels::WRITER));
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
        if !self.has_first_part_changed().await? {
            for action in undo.into_iter().rev() {
                self.act(action).await?;
            }
        }
        Ok(())
    }

    async fn has_first_part_changed(&self) -> Result<bool> {
        let version = |first: &ConfigMap| first.metadata.resource_version.clone();
        let first = self.cluster.old_api().get(&self.target.name).await?;
        Ok(first.as_ref().map(version) != self.seen(0).map(version))
    }

    /// A dry run keeps nothing, so each slot gets only the last of its writes.
    async fn dry_run(&mut self, actions: Vec<Action>) -> Result<()> {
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
            Quotas::read(&self.cluster).await?.check("", "configmaps", most)?;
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

    /// Fails if the slot has changed since we saw it. What admission has altered is taken back.
    async fn put(&mut self, slot: usize, part: ConfigMap) -> Result<Change> {
        let reply = self.send(slot, &part, self.target.dry_run).await?;
        let verdict = admission::check(&part, &reply);
        let stored = ConfigMap { metadata: reply.metadata, ..part };
        let before = self.slots.insert(slot, Some(stored)).flatten();
        if verdict.is_err()
            && !self.target.dry_run
            && let Err(error) = self.restore(slot, before.as_ref()).await
        {
            error.context("the ConfigMap cannot be put back as it was").warn();
        }
        verdict?;
        Ok(if before.is_some() { Change::Configured } else { Change::Created })
    }

    async fn restore(&mut self, slot: usize, before: Option<&ConfigMap>) -> Result<()> {
        let restored = match before {
            Some(before) => {
                let reply = self.send(slot, before, false).await?;
                admission::check(before, &reply)?;
                Some(reply)
            }
            None => {
                self.delete_or_empty(slot).await?;
                None
            }
        };
        self.slots.insert(slot, restored);
        Ok(())
    }

    /// Creates the slot's ConfigMap, or updates the version that we saw. Gives the server's reply.
    async fn send(&self, slot: usize, part: &ConfigMap, dry_run: bool) -> Result<ConfigMap> {
        let (mut part, seen) = (part.clone(), self.seen(slot).map(|current| &current.metadata));
        part.metadata.uid = seen.and_then(|seen| seen.uid.clone());
        part.metadata.resource_version = seen.and_then(|seen| seen.resource_version.clone());
        // The API server keeps the managed fields of an update that has none.
        part.metadata.managed_fields = None;
        let change = if seen.is_some() { Change::Configured } else { Change::Created };
        let api = self.cluster.old_api().dry_run(dry_run);
        api.write_large(change, &self.name(slot), &part, part.to_protobuf()).await
    }

    async fn remove(&mut self, slot: usize) -> Result<()> {
        let outcome = match self.delete_or_empty(slot).await? {
            Disposal::Kept => return Ok(()),
            Disposal::Emptied => "; it is emptied, since we may not delete it",
            _ if self.target.dry_run => " (dry run)",
            Disposal::HeldByFinalizers => ", and goes once its finalizers are removed",
            Disposal::Deleted => ", and is deleted",
        };
        // What this run has only borrowed is not worth a line.
        if !self.done.contains_key(&slot) {
            tracing::info!("configmap/{} is no longer needed{outcome}", self.name(slot));
        }
        Ok(())
    }

    async fn delete_or_empty(&mut self, slot: usize) -> Result<Disposal> {
        let Some(part) = self.seen(slot) else { return Ok(Disposal::Kept) };
        let (name, version) = (self.name(slot), part.metadata.resource_version.clone());
        let has_finalizers = part.metadata.finalizers.as_ref().is_some_and(|all| !all.is_empty());
        let api = self.cluster.old_api::<ConfigMap>().dry_run(self.target.dry_run);
        match api.delete_unchanged(&name, version).await {
            Ok(false) => Ok(Disposal::Kept),
            Ok(true) if has_finalizers => Ok(Disposal::HeldByFinalizers),
            Ok(true) => Ok(Disposal::Deleted),
            Err(denial) if denial.kind == ErrorKind::Refused => {
                let emptied = self.send(slot, &part::emptied(part), self.target.dry_run).await?;
                self.slots.insert(slot, Some(emptied));
                Ok(Disposal::Emptied)
            }
            Err(error) => Err(error),
        }
    }

    fn seen(&self, slot: usize) -> Option<&ConfigMap> {
        self.slots.get(&slot)?.as_ref()
    }

    fn name(&self, slot: usize) -> String {
        part_name(&self.target.name, slot)
    }
}
