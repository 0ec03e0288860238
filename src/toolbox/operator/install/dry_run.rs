//! Sends every object of an install to the API server in a dry run, and reads the existing objects
//! of the same names.

use futures_util::{StreamExt, TryStreamExt, stream};
use kube::api::{Api, DynamicObject, ListParams};
use serde_json::{Value, json};

use super::crd::CrdChange;
use super::desired::{DesiredObject, ExistingObject, Origin, objects_of_bundle};
use super::preflight::Preflight;
use super::release::{Release, all_steps};
use super::snapshot::Snapshot;
use super::task::Task;
use super::transition::Transition;
use super::{rejections, removed_objects};
use crate::cluster::{Cluster, Quotas, list_all};
use crate::error::Result;
use crate::k8s::{ExtraMetadata, Json, Kind, view};
use crate::reason::Reason;
use crate::toolbox::cluster::DryRunResult;
use crate::toolbox::json::merge;
use crate::toolbox::manifest::Manifest;
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::problem::Problems;

/// A large CRD keeps the API server busy for a second.
pub const CONCURRENT_DRY_RUNS: usize = 4;
/// Every cluster has this namespace, so it is used in place of one that is yet to be created.
pub const FALLBACK_NAMESPACE: &str = "default";

#[derive(Default)]
pub struct DryRun {
    /// One list for each task.
    pub objects: Vec<Vec<DesiredObject>>,
    pub quotas: Quotas,
    /// About the objects that the new pods need, and that the install would remove.
    pub removed_objects: Problems,
}

impl DryRun {
    pub async fn run(
        cluster: &Cluster,
        snapshot: &Snapshot,
        preflight: &Preflight<'_>,
        releases: &[Release],
    ) -> Result<Self> {
        let mut dry_run = Self::default();
        if preflight.tasks.is_empty() {
            return Ok(dry_run);
        }
        let planned = all_steps(releases);
        // These are sent once, with the first task that writes anything.
        let mut shared = preflight.shared_manifests();

        for task in &preflight.tasks {
            let Release { csv, shipped, namespace, .. } = task.release;
            let mut objects =
                objects_of_bundle(csv, shipped, namespace, &snapshot.served, &planned)?;
            if task.is_unchanged() {
                // Nothing is written, so the only question is what the inventory should list.
                objects.retain(|object| {
                    object.origin != Origin::Sample
                        && !task.installed.inventory.lists(&object.step())
                });
            } else {
                let check = removed_objects::Check {
                    operators: &snapshot.operators,
                    planned: &planned,
                    pull_secrets: &preflight.secrets,
                };
                check.run(cluster, task, &objects, &mut dry_run.removed_objects).await?;
                for manifest in shared.drain(..).chain(our_manifests(task)?) {
                    objects.push(DesiredObject::new(manifest, Origin::Ours));
                }
            }
            let checked = stream::iter(objects)
                .map(|object| check_object(cluster, snapshot, task, object))
                .buffered(CONCURRENT_DRY_RUNS);
            dry_run.objects.push(checked.try_collect().await?);
        }
        dry_run.quotas = Quotas::read(cluster).await?;
        Ok(dry_run)
    }
}

fn our_manifests(task: &Task<'_>) -> Result<Vec<Manifest>> {
    let extra = &task.options.extra_metadata;
    let mut manifests = vec![Manifest::of(&task.installed.inventory.to_configmap(extra)?)];
    if task.options.named_plan.is_none() {
        manifests.push(Manifest::of(&task.release.plan(extra)));
    }
    manifests.extend(task.release.configmap_manifests(extra));
    Ok(manifests)
}

async fn check_object(
    cluster: &Cluster,
    snapshot: &Snapshot,
    task: &Task<'_>,
    mut object: DesiredObject,
) -> Result<DesiredObject> {
    if object.manifest.kind.namespaced && !snapshot.has_namespace() {
        object.manifest = object.manifest.within(FALLBACK_NAMESPACE);
    } else if object.origin != Origin::Sample {
        object.existing = read_existing(cluster, &object.manifest).await?;
    }

    if !task.is_unchanged() && !task.has_written(&object.step()) {
        if let (Some(new), Some(existing)) = (&task.new_csv, &object.existing)
            && object.is(&Kind::CSV)
        {
            object.manifest.json = new.written_over(&existing.json);
        }
        let is_update = will_be_updated(&object, snapshot, task);
        object.is_update = is_update;
        object.dry_run = Some(send(cluster, &object.manifest, is_update).await?);

        let extra = &task.options.extra_metadata;
        if may_lack_extra_metadata(&object, extra) {
            let mut manifest = object.manifest.clone();
            let metadata = json!({"labels": extra.labels, "annotations": extra.annotations});
            merge(&mut manifest.json, json!({"metadata": metadata}));
            let result = send(cluster, &manifest, is_update).await?;
            object.needs_extra_metadata = result.is_ok();
            object.dry_run = Some(result);
        }
    }

    if object.is(&Kind::CRD)
        && let Some(existing) = &object.existing
    {
        let mut change = CrdChange::new(&existing.json, &object.manifest.json, &task.release.csv)?;
        if !task.is_unchanged() {
            read_resources(cluster, &mut change).await;
        }
        object.crd_change = Some(change);
    }
    Ok(object)
}

async fn send(cluster: &Cluster, manifest: &Manifest, is_update: bool) -> Result<DryRunResult> {
    if is_update {
        cluster.dry_run_replace(manifest).await
    } else {
        cluster.dry_run_create(manifest).await
    }
}

/// A rule that demands labels often exempts OLM, but it judges our dry run of OLM's objects as the
/// user's own write. A policy's refusal of a pod is only a warning anyway.
fn may_lack_extra_metadata(object: &DesiredObject, extra: &ExtraMetadata) -> bool {
    *extra != ExtraMetadata::default()
        && object.origin != Origin::Ours
        && !object.is(&Kind::POD)
        && object.rejection().map(rejections::reason_for) == Some(Reason::AdmissionDenied)
}

async fn read_existing(cluster: &Cluster, manifest: &Manifest) -> Result<Option<ExistingObject>> {
    let Some(json) = cluster.get_json(&manifest.kind, &manifest.name).await? else {
        return Ok(None);
    };
    let live = LiveObject { kind: manifest.kind.clone(), metadata: view(json.at("metadata"))? };
    Ok(Some(ExistingObject { live, json }))
}

/// Whether the manifest will be written over an existing object.
fn will_be_updated(object: &DesiredObject, snapshot: &Snapshot, task: &Task<'_>) -> bool {
    let Some(ExistingObject { live, .. }) = &object.existing else { return false };
    if object.is(&Kind::CSV) {
        return task.new_csv.is_some();
    }
    // We merge our own objects into the existing ones.
    if object.origin == Origin::Ours {
        return false;
    }
    let is_deleted_first = matches!(task.transition, Transition::Reinstall)
        && !object.is(&Kind::CRD)
        && task.installed.owns(live)
        && snapshot.operators.other_user(&task.installed, live).is_none();
    !is_deleted_first
}

async fn read_resources(cluster: &Cluster, change: &mut CrdChange) {
    for version in change.old.served_versions() {
        match list_resources(cluster, &change.old.kind(version)).await {
            Ok(resources) => change.resources.push((version.to_owned(), resources)),
            Err(error) if change.new.serves(version) => change.list_error = Some(error),
            // OLM ignores a version that will no longer be served. We judge it by its schema.
            Err(error) => tracing::debug!("{}", error.message),
        }
    }
}

async fn list_resources(cluster: &Cluster, kind: &Kind) -> Result<Vec<Value>> {
    // With retries, a conversion webhook that is down would use up the whole timeout.
    let api: Api<DynamicObject> = cluster.without_retries().api_of_kind(kind, None);
    let mut resources = Vec::new();
    for resource in list_all(&api, ListParams::default()).await? {
        resources.push(serde_json::to_value(resource)?);
    }
    Ok(resources)
}
