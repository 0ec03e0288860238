//! Deletes objects and waits until they are gone, or hands them to another owner.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::footprint::{Cleanup, Footprint, Kept};
use super::identity::Identity;
use super::labels;
use super::live::Live;
use super::operators::{Operators, User};
use crate::cluster::{Api, Cluster};
use crate::error::{Error, Result};
use crate::k8s::{Kind, Metadata, Object, merge};
use crate::text::printable;

/// The objects are of many kinds and most go at once, so asking is cheaper than watching.
const POLL: Duration = Duration::from_millis(200);
/// Left at the deadline for saying what still stands.
const LAST_MOMENT: Duration = Duration::from_secs(1);

/// Takes a line such as `installplan/NAME created` as soon as it is true.
pub type Tell<'a> = &'a dyn Fn(&str) -> Result<()>;

pub struct Removal<'a> {
    pub cluster: &'a Cluster,
    pub dry_run: bool,
    tell: Tell<'a>,
    /// OLM makes some objects again and again until it notices that their CSV is gone.
    told: RefCell<BTreeSet<String>>,
}

impl<'a> Removal<'a> {
    pub fn new(cluster: &'a Cluster, dry_run: bool, tell: Tell<'a>) -> Self {
        Self { cluster, dry_run, tell, told: RefCell::default() }
    }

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
            let line = format!("{live} deleted{place}{dry_run}");
            if self.told.borrow_mut().insert(line.clone()) {
                (self.tell)(&line)?;
            }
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

    /// Deletes `csvs`, and then all else that is the install's alone but for the CRDs.
    pub async fn remove(&self, own: &Identity, csvs: &[Live]) -> Result<()> {
        // Found while the CSVs stand, so that what we tell is not a race with the garbage collector.
        let Cleanup { to_delete: mut objects, to_keep } = self.divide_all(own).await?;
        self.hand_over(&to_keep, own).await?;
        self.delete(csvs).await?;
        let mut may_be_more = !csvs.is_empty();
        while may_be_more || !objects.is_empty() {
            self.delete(&objects).await?;
            // OLM may have been in the middle of making something.
            (objects, may_be_more) = (self.divide_all(own).await?.to_delete, false);
        }
        Ok(())
    }

    /// Deletes what only earlier versions listed. What OLM made for those, it hands on or removes.
    pub async fn prune(&self, stale: &Identity) -> Result<()> {
        let Cleanup { to_delete, to_keep } = self.divide_listed(stale).await?;
        self.hand_over(&to_keep, stale).await?;
        Kept::warn(&to_keep);
        self.delete(&to_delete).await
    }

    /// Deletes the CSVs of an upgrade that has not finished. OLM has made them the only owners of
    /// the Deployments and much else that `heir` still runs on.
    pub async fn withdraw(&self, own: &Identity, csvs: &[Live], heir: &Metadata) -> Result<()> {
        let Footprint { listed, made_by_olm, .. } =
            Footprint::read(self.cluster, &own.inventory).await?;
        let is_theirs = |live: &&Live| {
            let mut owners = live.object.metadata.owner_references.iter();
            live.kind != Kind::OPERATOR_CONDITION
                && owners.any(|owner| csvs.iter().any(|csv| csv.object.metadata.uid == owner.uid))
        };
        for live in listed.iter().chain(&made_by_olm).filter(is_theirs) {
            self.edit(live, &|json| add_owner(json, heir)).await?;
        }
        self.delete(csvs).await
    }

    /// Makes what the install shares the other user's, so that it outlives our CSV and goes with theirs.
    pub async fn hand_over(&self, objects: &[Kept], own: &Identity) -> Result<()> {
        for Kept(live, user) in objects {
            let Some(User { csv, mark, .. }) = user else { continue };
            if let Some(heir) =
                csv.as_ref().filter(|_| live.owning_csvs().any(|it| own.had_csv(it)))
            {
                self.edit(live, &|json| add_owner(json, heir)).await?;
            }
            if let Some(mark) = mark.as_ref().filter(|_| own.has_marked(live)) {
                self.mark(live, mark).await?;
            }
        }
        Ok(())
    }

    /// Hands over all that is listed and shared.
    pub async fn let_go(&self, own: &Identity) -> Result<()> {
        self.hand_over(&self.divide_listed(own).await?.to_keep, own).await
    }

    /// Puts on the first release's objects what so far only its plan shows, before that plan goes.
    pub async fn add_marks(&self, own: &Identity) -> Result<()> {
        if own.is_from_the_first_release() {
            let Cleanup { to_delete, .. } = self.divide_listed(own).await?;
            for live in to_delete.iter().filter(|it| own.lacks_its_mark(it)) {
                self.mark(live, &own.inventory.mark()).await?;
            }
        }
        Ok(())
    }

    async fn mark(&self, live: &Live, mark: &str) -> Result<()> {
        let marked = json!({"metadata": {"annotations": {labels::INSTALL: mark}}});
        self.edit(live, &|json| merge(json, marked.clone())).await
    }

    /// Of the listed objects, and all that OLM has made for the install.
    pub async fn divide_all(&self, own: &Identity) -> Result<Cleanup> {
        self.divide(Footprint::read(self.cluster, &own.inventory).await?, own).await
    }

    pub async fn divide_listed(&self, own: &Identity) -> Result<Cleanup> {
        self.divide(Footprint::read_listed(self.cluster, &own.inventory).await?, own).await
    }

    async fn divide(&self, footprint: Footprint, own: &Identity) -> Result<Cleanup> {
        if footprint.listed.is_empty() && footprint.made_by_olm.is_empty() {
            return Ok(Cleanup::default());
        }
        let (operators, mut own) = (Operators::read(self.cluster).await?, own.clone());
        own.learn(&operators.csvs, &operators.plans);
        Ok(footprint.divide(&own, &operators))
    }

    async fn edit(&self, live: &Live, edit: &(dyn Fn(&mut Value) + Sync)) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        self.cluster.old_edit(live.kind.clone(), live.object.name(), edit).await
    }

    fn api(&self, live: &Live) -> Api<Object> {
        self.cluster.metadata(live.kind.clone()).within(Some(live.object.namespace_name()))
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

fn add_owner(object: &mut Value, Metadata { name, uid, .. }: &Metadata) {
    let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
    let lacks_it =
        |all: &&mut Vec<Value>| all.iter().all(|it| it.get("uid").is_none_or(|it| it != uid));
    if let Some(owners) = owners.filter(lacks_it) {
        let (api_version, kind) = (Kind::CSV.api_version(), Kind::CSV.name);
        owners.push(json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}));
    }
}
