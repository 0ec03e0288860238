//! Writes a packed bundle into its ConfigMaps, and reads it back.
//!
//! The order of writes is what makes an interrupted run harmless. Parts that are no longer needed
//! go first, while the old first part still counts them. The new first part comes next, so that no
//! part ever exists which it does not count. Until the rest follow, a reader sees hashes that
//! differ and refuses the mix.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Change, Cluster, Kind, Objects};
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::pack::{ConfigMap, MAX_PARTS, Packed, marks, part_name};
use crate::source::Source;

/// An older look is repeated. A stale one could only cost a conflict, or miss a late deletion.
const FRESH: Duration = Duration::from_secs(2);

/// Each takes a connection of its own.
const CONCURRENT_LOOKS: usize = 4;

/// The ConfigMap to write, in the cluster's chosen namespace.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub name: String,
    pub owner: Option<OwnerReference>,
    /// Replace content that is not a bundle.
    pub force: bool,
    /// Fail rather than create it.
    pub must_exist: bool,
    pub dry_run: bool,
}

/// The same for the same plan and source, and legal at any length.
pub fn configmap_name(plan: &str, source: &Source) -> String {
    names::generated(
        &format!("{plan}-{}", source.short_name()),
        &format!("{plan}\n{}", source.identity()),
    )
}

/// What a ConfigMap held a moment ago. It can be taken while the bundle is still on its way.
pub struct Look {
    seen: Option<ConfigMap>,
    at: Instant,
}

impl Look {
    pub async fn at(cluster: &Cluster, name: &str) -> Result<Self> {
        Ok(Self { seen: cluster.objects(Kind::CONFIG_MAP).get(name).await?, at: Instant::now() })
    }
}

/// Gives each part's name and what became of it.
pub async fn store(
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
) -> Result<Vec<(String, Change)>> {
    store_after(Look::at(cluster, &target.name).await?, cluster, packed, target).await
}

pub async fn store_after(
    look: Look,
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
) -> Result<Vec<(String, Change)>> {
    let configmaps =
        cluster.objects::<ConfigMap>(Kind::CONFIG_MAP).dry_run(target.dry_run).with_brief_replies();
    let wanted = packed.configmaps(&target.name, Some(&cluster.namespace), target.owner.as_ref());
    let first =
        if look.at.elapsed() < FRESH { look.seen } else { configmaps.get(&target.name).await? };
    let parts_before = first.as_ref().map_or(1, |first| first.part().1);
    let later = try_join_all(wanted.iter().skip(1).map(|part| configmaps.get(part.name()))).await?;
    let seen: Vec<_> = std::iter::once(first).chain(later).collect();

    // A refusal of any part comes before the first write.
    wanted.iter().zip(&seen).try_for_each(|(wanted, seen)| check(seen.as_ref(), wanted, target))?;
    if parts_before > wanted.len() || packed.fit.options.split {
        remove_parts(&configmaps, &target.name, wanted.len(), parts_before).await?;
    }
    let mut changes = Vec::new();
    for (wanted, seen) in wanted.iter().zip(seen) {
        let decide = |current: Option<&ConfigMap>| {
            check(current, wanted, target).map(|()| merge(current, wanted))
        };
        changes.push((
            wanted.name().to_owned(),
            configmaps.reconcile_from(seen, wanted.name(), decide).await?,
        ));
    }
    Ok(changes)
}

/// The first part, and whatever stands under the names of those that it counts.
pub async fn read_parts(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Option<(ConfigMap, Vec<Option<ConfigMap>>)>> {
    let configmaps = cluster.objects_in::<ConfigMap>(Kind::CONFIG_MAP, Some(namespace));
    let Some(first) = configmaps.get(name).await? else { return Ok(None) };
    let count = if let (0, count) = first.part() { count } else { 0 };
    let names: Vec<_> = (1..count).map(|index| part_name(name, index)).collect();
    let later = try_join_all(names.iter().map(|name| configmaps.get(name))).await?;
    Ok(Some((first, later)))
}

fn check(current: Option<&ConfigMap>, wanted: &ConfigMap, target: &Target) -> Result<()> {
    let refused = |what| ErrorKind::Refused.because(format!("configmap/{} {what}", wanted.name()));
    let Some(current) = current else {
        let is_needed = target.must_exist && wanted.part().0 == 0;
        return if is_needed {
            Err(refused("does not exist").help("create it first, or check its name and namespace"))
        } else {
            Ok(())
        };
    };
    if current.metadata.deletion_timestamp.is_some() {
        return Err(
            refused("is being deleted").help("wait until it is gone, or remove its finalizers")
        );
    }
    let is_ours = current.holds_a_bundle() && current.part().0 == wanted.part().0;
    if !is_ours && !current.is_empty() && !target.force {
        let what = if current.holds_a_bundle() {
            "belongs to another bundle"
        } else {
            "has content that is not a bundle"
        };
        return Err(refused(what)
            .help("choose another name with --configmap, or pass --force to replace its content"));
    }
    Ok(())
}

/// Our content in the existing object, whose other owners, labels and annotations stay. `None` if
/// that is what it holds already.
fn merge(current: Option<&ConfigMap>, wanted: &ConfigMap) -> Option<ConfigMap> {
    let Some(current) = current else { return Some(wanted.clone()) };
    let mut metadata = current.metadata.clone();
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| !marks::OF_CONTENT.contains(&key.as_str()));
    annotations.extend(wanted.metadata.annotations.clone().unwrap_or_default());
    metadata
        .labels
        .get_or_insert_default()
        .extend(wanted.metadata.labels.clone().unwrap_or_default());
    for owner in wanted.metadata.owner_references.iter().flatten() {
        let owners = metadata.owner_references.get_or_insert_default();
        if !owners.iter().any(|other| other.uid == owner.uid) {
            // A namesake is a deleted plan, which this one has replaced.
            owners.retain(|other| (&other.kind, &other.name) != (&owner.kind, &owner.name));
            owners.push(owner.clone());
        }
    }
    if metadata == current.metadata
        && current.data == wanted.data
        && current.binary_data == wanted.binary_data
    {
        return None;
    }
    // The API server keeps the managed fields of an update that has none.
    metadata.managed_fields = None;
    Some(ConfigMap { metadata, immutable: current.immutable, ..wanted.clone() })
}

/// Removes the parts from `first_unneeded` on, the last one first. It asks for every name past
/// `counted` too, where a writer that lost a race may have left some.
async fn remove_parts(
    configmaps: &Objects<ConfigMap>,
    name: &str,
    first_unneeded: usize,
    counted: usize,
) -> Result<()> {
    let mut stale = Vec::new();
    let look = async |index| (index, configmaps.get(&part_name(name, index)).await);
    let mut looks = stream::iter(first_unneeded..MAX_PARTS).map(look).buffered(CONCURRENT_LOOKS);
    while let Some((index, look)) = looks.next().await {
        match look {
            Ok(part) => stale.extend(
                part.filter(|part| part.part().0 == index).map(|part| part.name().to_owned()),
            ),
            Err(error) if error.kind != ErrorKind::Refused => return Err(error),
            Err(error) if index < counted => tracing::warn!(
                help = error.help.as_deref(),
                "a part that is no longer needed stays: {}",
                error.message
            ),
            // A Role that does not name this part names no later one.
            Err(_) => break,
        }
    }
    for name in stale.iter().rev() {
        match configmaps.delete(name).await {
            Ok(_) => tracing::info!(
                "configmap/{name} is no longer needed{}",
                if configmaps.is_dry_run() { " (dry run)" } else { ", and is deleted" }
            ),
            Err(error) if error.kind == ErrorKind::Refused => {
                configmaps.reconcile(name, |part| Ok(part.map(emptied))).await?;
                tracing::info!(
                    "configmap/{name} is no longer needed; it is emptied, since we may not delete it"
                );
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn emptied(part: &ConfigMap) -> ConfigMap {
    let mut part =
        ConfigMap { data: Default::default(), binary_data: Default::default(), ..part.clone() };
    part.metadata
        .annotations
        .get_or_insert_default()
        .retain(|key, _| !marks::OF_CONTENT.contains(&key.as_str()));
    part
}
