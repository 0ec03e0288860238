//! Puts every object of an install to the API server in a dry run, and reads what has its name now.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::losses::Losses;
use super::preflight::Preflight;
use super::release::Release;
use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use super::wanted::{Origin, Wanted};
use crate::cluster::{Cluster, Quotas};
use crate::error::Result;
use crate::k8s::{Crd, Kind, Manifest, ObjectExt, view};
use crate::toolbox::operator::live::Live;

/// A large CRD keeps the API server busy for a second.
pub const CONCURRENT_DRY_RUNS: usize = 4;
/// Every cluster has it, so it stands in for a namespace that is still to be created.
pub const STAND_IN: &str = "default";

#[derive(Default)]
pub struct Rehearsal {
    /// Those of each task.
    pub objects: Vec<Vec<Wanted>>,
    pub quotas: Quotas,
    pub losses: Losses,
}

impl Rehearsal {
    pub async fn run(
        cluster: &Cluster,
        snapshot: &Snapshot,
        preflight: &Preflight<'_>,
        all: &[Release],
    ) -> Result<Self> {
        let mut it = Self::default();
        if preflight.tasks.is_empty() {
            return Ok(it);
        }
        let mut common =
            Vec::from_iter(preflight.to_create.iter().chain(&preflight.secrets).cloned());
        for task in &preflight.tasks {
            let mut objects = Wanted::all_of(task.release, &snapshot.served, all)?;
            if let Transition::Keep = task.transition {
                // Nothing is written, so it only matters what the inventory is to list.
                let is_unlisted = |it: &Wanted| !task.own.inventory.lists(&it.step());
                objects.retain(|it| it.origin != Origin::Sample && is_unlisted(it));
            } else {
                it.losses
                    .find(cluster, snapshot, task, &objects, (all, &preflight.secrets))
                    .await?;
                let own = common.drain(..).chain(own_objects(task)?);
                objects.extend(own.map(|manifest| Wanted::new(manifest, Origin::Own)));
            }
            let objects =
                stream::iter(objects).map(|object| try_out(cluster, snapshot, task, object));
            it.objects.push(objects.buffered(CONCURRENT_DRY_RUNS).try_collect().await?);
        }
        Ok(Self { quotas: Quotas::read(cluster).await?, ..it })
    }
}

fn own_objects(Task { release, own, .. }: &Task<'_>) -> Result<Vec<Manifest>> {
    let mut all = vec![own.inventory.manifest()?, release.plan()];
    for part in release.packed.configmaps(&release.name(), Some(&release.namespace), None) {
        let (kind, name) = (Kind::CONFIG_MAP, part.name().to_owned());
        all.push(Manifest { kind, name, json: serde_json::to_value(part)? });
    }
    Ok(all)
}

async fn try_out(
    cluster: &Cluster,
    snapshot: &Snapshot,
    task: &Task<'_>,
    mut it: Wanted,
) -> Result<Wanted> {
    let Manifest { kind, name, .. } = it.manifest.clone();
    if kind.namespaced && !snapshot.has_namespace() {
        it.manifest = it.manifest.within(STAND_IN);
    } else if it.origin != Origin::Sample
        && let Some(json) = cluster.untyped(kind.clone()).get(&name).await?
    {
        it.found = Some((Live { kind: kind.clone(), object: view(&json)? }, json));
    }
    if let Transition::Keep = task.transition {
        return Ok(it);
    }
    let goes_first = |live: &Live| {
        let is_alone =
            task.own.made(live) && snapshot.operators.other_user(&task.own, live).is_none();
        matches!(task.transition, Transition::Reinstall) && kind != Kind::CRD && is_alone
    };
    // OLM never updates a CSV, and we lay ours over what is there.
    let is_updated = it.origin != Origin::Own && kind != Kind::CSV;
    let replace = is_updated && it.found.as_ref().is_some_and(|(live, _)| !goes_first(live));
    it.verdict = Some(cluster.dry_run(&it.manifest, replace).await?);

    if let Some((_, json)) = it.found.as_ref().filter(|_| kind == Kind::CRD) {
        let (old, new): (Crd, Crd) = (view(json)?, view(&it.manifest.json)?);
        for version in old.served_versions() {
            // A conversion webhook that is down would use up the timeout.
            match cluster.without_retries().untyped(old.kind(version)).list().await {
                Ok(resources) => it.resources.push((version.clone(), resources)),
                Err(error) if new.serves(version) => it.list_error = Some(error.message),
                // OLM does not look at a version that is to go, and we then judge it by its schema.
                Err(error) => tracing::debug!("{}", error.message),
            }
        }
    }
    Ok(it)
}
