//! Reads an install's [`Footprint`], deletes objects, and waits until they are gone.

use std::time::Duration;

use super::footprint::{Footprint, Live};
use super::inventory::Inventory;
use crate::cluster::{Api, Cluster, Discovery};
use crate::error::{Error, Result};
use crate::k8s::{Kind, Object};
use crate::olm::labels::{COPIED_FROM, OWNER_KIND, OWNER_NAMESPACE};
use crate::olm::{Csv, Step};
use crate::text::printable;

/// The objects are of many kinds and most go at once, so asking is cheaper than watching.
const POLL: Duration = Duration::from_millis(200);
/// Left at the deadline for saying what still stands.
const LAST_MOMENT: Duration = Duration::from_secs(1);
pub const MANAGED_BY_OLM: &str = "olm.managed=true";

/// Takes a line such as `installplan/NAME created` as soon as it is true.
pub type Tell<'a> = &'a dyn Fn(&str) -> Result<()>;

/// The CSVs that are no copies, in the chosen namespace.
pub fn original_csvs(cluster: &Cluster) -> Api<Csv> {
    cluster.api().labelled(&format!("!{COPIED_FROM}"))
}

/// A kind, a namespace or else all of them, and a label selector.
type Search<'a> = (Kind, Option<&'a str>, &'a str);

pub async fn find(cluster: &Cluster, (kind, namespace, labels): Search<'_>) -> Result<Vec<Live>> {
    let all = cluster.metadata(kind.clone()).within(namespace).labelled(labels).list().await?;
    Ok(all.into_iter().map(|object| Live { kind: kind.clone(), object }).collect())
}

pub async fn get(cluster: &Cluster, kind: Kind, name: &str) -> Result<Option<Live>> {
    Ok(cluster.metadata(kind.clone()).get(name).await?.map(|object| Live { kind, object }))
}

/// The objects of `steps` that exist, but for CSVs and CRDs.
pub async fn existing(cluster: &Cluster, steps: &[Step]) -> Result<Vec<(Step, Live)>> {
    let (mut found, mut discovery) = (Vec::new(), Discovery::default());
    for step in steps.iter().filter(|it| !it.is(&Kind::CSV) && !it.is(&Kind::CRD)) {
        let mut kind = step.built_in_kind();
        if kind.is_none() {
            let served = discovery.kinds(cluster, &step.group, &step.version).await?;
            kind = served.iter().find(|it| step.is(it)).cloned();
        }
        if let Some(kind) = kind {
            found.extend(get(cluster, kind, &step.name).await?.map(|live| (step.clone(), live)));
        }
    }
    Ok(found)
}

/// Without the inventories and CSVs of others.
pub async fn footprint(cluster: &Cluster, inventory: &Inventory) -> Result<Footprint> {
    let (mut discovery, home) = (Discovery::default(), inventory.namespace.as_str());
    let listed = existing(cluster, &inventory.objects).await?;
    let mut footprint = Footprint { listed, ..Footprint::default() };
    if inventory.names_of(&Kind::CSV).is_empty() {
        return Ok(footprint);
    }
    let condition = Kind::OPERATOR_CONDITION;
    let served = discovery.kinds(cluster, &condition.group, &condition.version).await?;
    let mut owned = Vec::from_iter(served.contains(&condition).then_some(condition));
    owned.extend([Kind::DEPLOYMENT, Kind::SERVICE, Kind::SECRET, Kind::SERVICE_ACCOUNT]);
    owned.extend([Kind::ROLE, Kind::ROLE_BINDING]);
    let copied = format!("{COPIED_FROM}={home}");
    let labelled = format!("{OWNER_KIND}={},{OWNER_NAMESPACE}={home}", Kind::CSV.name);
    let mut searches = Vec::from_iter(owned.into_iter().map(|it| (it, Some(home), MANAGED_BY_OLM)));
    searches.extend([Kind::CSV, Kind::ROLE, Kind::ROLE_BINDING].map(|it| (it, None, &*copied)));
    let cluster_wide = [Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];
    searches.extend(cluster_wide.map(|it| (it, None, &*labelled)));
    for search in searches {
        footprint.made_by_olm.extend(find(cluster, search).await?);
    }
    let system = cluster.api().within(Some("kube-system")).labelled(MANAGED_BY_OLM);
    Ok(Footprint { system_bindings: system.list().await?, ..footprint })
}

pub struct Removal<'a> {
    pub cluster: &'a Cluster,
    pub dry_run: bool,
    pub tell: Tell<'a>,
}

impl Removal<'_> {
    pub async fn delete(&self, objects: &[Live]) -> Result<()> {
        for live in objects {
            let metadata = &live.object.metadata;
            if !self.dry_run {
                self.api(live).delete(&metadata.name, Some(&metadata.uid)).await?;
            }
            let is_elsewhere = live.kind.namespaced && metadata.namespace != self.cluster.namespace;
            let place =
                if is_elsewhere { format!(" in {}", metadata.namespace) } else { "".into() };
            let dry_run = if self.dry_run { " (dry run)" } else { "" };
            (self.tell)(&format!("{live} deleted{place}{dry_run}"))?;
        }
        self.wait_until_gone(objects).await
    }

    pub async fn wait_until_gone(&self, objects: &[Live]) -> Result<()> {
        for live in objects.iter().filter(|_| !self.dry_run) {
            let is_it = |found: &Object| found.metadata.uid == live.object.metadata.uid;
            while let Some(object) = self.api(live).get(live.object.name()).await?.filter(is_it) {
                if self.cluster.deadline.remaining() < LAST_MOMENT {
                    return Err(self.still_there(live, &object.metadata.finalizers));
                }
                tokio::time::sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// Deletes `csvs`, and then all else that is the inventory's alone but for the CRDs.
    pub async fn remove(&self, inventory: &Inventory, csvs: &[Live]) -> Result<()> {
        // Found while the CSVs stand, so that what we tell is not a race with the garbage collector.
        let find =
            async || self.unclaimed(footprint(self.cluster, inventory).await?, inventory).await;
        let mut objects = find().await?;
        self.delete(csvs).await?;
        let mut may_be_more = !csvs.is_empty();
        while may_be_more || !objects.is_empty() {
            self.delete(&objects).await?;
            // OLM may have been in the middle of making something.
            (objects, may_be_more) = (find().await?, false);
        }
        Ok(())
    }

    /// Deletes what only earlier versions listed. What OLM made for those, it hands on or removes.
    pub async fn prune(&self, stale: &Inventory) -> Result<()> {
        let listed = existing(self.cluster, &stale.objects).await?;
        self.delete(&self.unclaimed(Footprint { listed, ..Default::default() }, stale).await?).await
    }

    async fn unclaimed(&self, mut all: Footprint, inventory: &Inventory) -> Result<Vec<Live>> {
        if !all.listed.is_empty() {
            all.inventories = Inventory::read_all(self.cluster).await?;
            all.csvs = original_csvs(self.cluster).within(None).list().await?;
        }
        Ok(all.to_delete(inventory))
    }

    fn api(&self, live: &Live) -> Api<Object> {
        self.cluster.metadata(live.kind.clone()).within(Some(live.object.namespace()))
    }

    fn still_there(&self, live: &Live, finalizers: &[String]) -> Error {
        let error = self.cluster.deadline.exceeded(&format!("deleting {live}"));
        let (name, finalizers) = (live.object.name(), finalizers.join(", "));
        error.clone().help(printable(&match live.kind == Kind::CRD {
            _ if finalizers.is_empty() => return error,
            // The API server's own finalizer, which waits for those on the resources.
            true => format!("finalizers hold some of its resources; find them with: kubectl get {name} -A"),
            false => format!("it waits for {finalizers}: check that the controller behind that is running, and run this again"),
        }))
    }
}
