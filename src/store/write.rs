//! Writes a packed bundle into its ConfigMaps.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};

use super::decide::{self, Action, Target};
use crate::cluster::{Api, Cluster};
use crate::error::{ErrorKind, Result};
use crate::k8s::Stored;
use crate::pack::{ConfigMap, MAX_PARTS, Packed, part_name};

/// An older look is repeated. A stale one could only cost a conflict, or miss a late deletion.
const FRESH: Duration = Duration::from_secs(2);
/// Each takes a connection of its own.
const CONCURRENT_LOOKS: usize = 4;

/// What the target held a moment ago. It can be read while the bundle is still on its way.
pub struct FirstPart(Option<ConfigMap>, Instant);

impl FirstPart {
    pub async fn read(cluster: &Cluster, name: &str) -> Result<Self> {
        Ok(Self(cluster.api().get(name).await?, Instant::now()))
    }
}

pub async fn write(
    cluster: &Cluster,
    packed: &Packed,
    target: &Target,
    first: Option<FirstPart>,
) -> Result<Vec<Stored>> {
    let api = cluster.api::<ConfigMap>().dry_run(target.dry_run).with_brief_replies();
    let wanted = packed.configmaps(&target.name, Some(&cluster.namespace), target.owner.as_ref());
    let first = match first {
        Some(FirstPart(seen, at)) if at.elapsed() < FRESH => seen,
        _ => api.get(&target.name).await?,
    };
    let counted = first.as_ref().map_or(1, |first| first.part().1);
    let mut seen = vec![first];
    seen.extend(try_join_all(wanted.iter().skip(1).map(|part| api.get(part.name()))).await?);
    if counted > wanted.len() || packed.fit.options.split {
        read_later_parts(&api, &target.name, counted, &mut seen).await?;
    }

    let mut changes = Vec::new();
    for action in decide::actions(&wanted, seen, target)? {
        match action {
            Action::Remove(name) => remove(&api, &name, target.dry_run).await?,
            Action::Write(wanted, seen) => {
                let update = |current: Option<&ConfigMap>| {
                    decide::check(current, wanted, target).map(|()| decide::merge(current, wanted))
                };
                let (change, _) = api.reconcile(wanted.name(), Some(*seen), &update).await?;
                changes.push(Stored { name: wanted.name().to_owned(), change });
            }
        }
    }
    Ok(changes)
}

/// It asks for every name past `counted` too, where a writer that lost a race may have left some.
async fn read_later_parts(
    api: &Api<ConfigMap>,
    name: &str,
    counted: usize,
    seen: &mut Vec<Option<ConfigMap>>,
) -> Result<()> {
    let look = |index| async move { api.get(&part_name(name, index)).await };
    let mut looks = stream::iter(seen.len()..MAX_PARTS).map(look).buffered(CONCURRENT_LOOKS);
    while let Some(look) = looks.next().await {
        match look {
            Ok(part) => seen.push(part),
            Err(error) if error.kind != ErrorKind::Refused => return Err(error),
            Err(error) if seen.len() < counted => {
                error.context("a part that is no longer needed stays").warn();
                seen.push(None);
            }
            // A Role that does not name this part names no later one.
            Err(_) => break,
        }
    }
    Ok(())
}

async fn remove(api: &Api<ConfigMap>, name: &str, dry_run: bool) -> Result<()> {
    let outcome = match api.delete(name, None).await {
        Ok(()) if dry_run => " (dry run)",
        Ok(()) => ", and is deleted",
        Err(error) if error.kind == ErrorKind::Refused => {
            api.reconcile(name, None, &|part| Ok(part.map(decide::emptied))).await?;
            "; it is emptied, since we may not delete it"
        }
        Err(error) => return Err(error),
    };
    tracing::info!("configmap/{name} is no longer needed{outcome}");
    Ok(())
}
