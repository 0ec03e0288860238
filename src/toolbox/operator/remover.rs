//! Deletes objects and waits until they are gone, or transfers them to another owner.

use std::cell::RefCell;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use kube::{Resource, ResourceExt};

use super::cleanup::{Candidates, Cleanup, KeptObject};
use super::installed::InstalledPackage;
use super::live::{LiveObject, MetadataApi};
use super::operators::Operators;
use super::outcome::{Effect, Outcome};
use super::{labels, shares};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::k8s::{Change, Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan};
use crate::text::printable;

/// The objects are of many kinds and most disappear at once, so polling is cheaper than watching.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A wait ends this long before the deadline, to report which object is still there.
const TIME_TO_REPORT: Duration = Duration::from_secs(1);

/// Is told what became of an object, as soon as that is true.
pub type Print<'a> = &'a dyn Fn(Outcome) -> Result<()>;

pub struct Remover<'a> {
    pub cluster: &'a Cluster,
    pub dry_run: bool,
    print: Print<'a>,
    /// OLM recreates some objects until it notices that their CSV is gone. Each is printed once.
    printed: RefCell<Vec<Outcome>>,
}

impl<'a> Remover<'a> {
    pub fn new(cluster: &'a Cluster, dry_run: bool, print: Print<'a>) -> Self {
        Self { cluster, dry_run, print, printed: RefCell::default() }
    }

    /// Mentions its deletions only in the verbose log.
    pub fn quiet(cluster: &'a Cluster) -> Self {
        Self::new(cluster, false, &|outcome| {
            tracing::debug!("{outcome}");
            Ok(())
        })
    }

    /// Deletes the objects, and waits until they are gone.
    pub async fn delete(&self, objects: &[LiveObject]) -> Result<()> {
        for object in objects {
            if !self.dry_run {
                self.request_deletion(object).await?;
            }
            let outcome = Outcome::of(object, Effect::Deleted);
            if !self.printed.borrow().contains(&outcome) {
                self.printed.borrow_mut().push(outcome.clone());
                (self.print)(outcome)?;
            }
        }
        self.wait_until_gone(objects).await
    }

    /// Deletes the plans of our own. A user's plan only loses the steps of the share that is given.
    pub async fn remove_plans(&self, plans: &[&InstallPlan]) -> Result<()> {
        for &plan in plans {
            if labels::is_our_plan(plan) {
                self.delete(&[LiveObject::of(plan)]).await?;
                continue;
            }
            if !self.dry_run {
                let withdraw = |whole: &mut InstallPlan| {
                    shares::withdraw(whole, plan.annotation(labels::PACKAGE));
                    Ok(())
                };
                self.cluster.edit_status(&self.cluster.api(), plan.name(), withdraw).await?;
            }
            (self.print)(Outcome::of(&LiveObject::of(plan), Effect::Written(Change::Configured)))?;
        }
        Ok(())
    }

    async fn request_deletion(&self, object: &LiveObject) -> Result<()> {
        // The UID protects a new object that has taken the same name.
        let same_uid = Preconditions { uid: Some(object.uid().into()), resource_version: None };
        let params = DeleteParams::background().preconditions(same_uid);
        match self.api(object).delete(object.name(), &params).await.map_err(Error::from) {
            Err(error) if !error.is_stale_read() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn wait_until_gone(&self, objects: &[LiveObject]) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        for object in objects {
            while let Some(current) = self.api(object).get_opt(object.name()).await?
                && current.metadata.uid == object.metadata.uid
            {
                if self.cluster.deadline.remaining() < TIME_TO_REPORT {
                    return Err(self.timeout_error(object, current.finalizers()));
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        Ok(())
    }

    fn timeout_error(&self, object: &LiveObject, finalizers: &[String]) -> Error {
        let error = self.cluster.deadline.exceeded(&format!("deleting {object}"));
        if finalizers.is_empty() {
            return error;
        }
        let help = if object.kind == Kind::CRD {
            // A CRD has the API server's own finalizer, which waits for those on the resources.
            let name = object.name();
            format!("finalizers hold some of its resources; find them with: kubectl get {name} -A")
        } else {
            format!(
                "it waits for {}: check that the controller behind that is running, and run this again",
                finalizers.join(", ")
            )
        };
        error.help(printable(&help))
    }

    /// Deletes `csvs`, and then every object that only this package uses, except the CRDs.
    pub async fn delete_operator(
        &self,
        installed: &InstalledPackage,
        csvs: &[LiveObject],
    ) -> Result<()> {
        // Find the objects while the CSVs exist, so that the output does not depend on a race with
        // the garbage collector.
        let cleanup = self.plan_full_cleanup(installed).await?;
        self.transfer(&cleanup.to_keep, installed).await?;
        if csvs.is_empty() && cleanup.to_delete.is_empty() {
            return Ok(());
        }
        self.delete(csvs).await?;

        let mut objects = cleanup.to_delete;
        loop {
            self.delete(&objects).await?;
            // OLM may have been in the middle of creating something.
            objects = self.plan_full_cleanup(installed).await?.to_delete;
            if objects.is_empty() {
                return Ok(());
            }
        }
    }

    /// Deletes the objects that only earlier versions had. OLM itself transfers or removes the
    /// objects that it generated for those versions.
    pub async fn prune(&self, stale: &InstalledPackage) -> Result<()> {
        let cleanup = self.plan_listed_cleanup(stale).await?;
        self.transfer(&cleanup.to_keep, stale).await?;
        cleanup.warn_of_kept_objects();
        self.delete(&cleanup.to_delete).await
    }

    /// Deletes the CSVs of an unfinished upgrade. OLM has made them the only owners of the
    /// Deployments and other objects that `running` still needs, so `running` is added as an owner
    /// first.
    pub async fn delete_csvs_keeping_objects(
        &self,
        installed: &InstalledPackage,
        csvs: &[LiveObject],
        running: &Csv,
    ) -> Result<()> {
        let candidates = Candidates::read_all(self.cluster, &installed.inventory).await?;
        let is_deleted_csv = |owner: &OwnerReference| csvs.iter().any(|csv| csv.uid() == owner.uid);
        if let Some(new_owner) = running.owner_ref(&()) {
            for object in candidates.listed.iter().chain(&candidates.created_by_olm) {
                if object.kind != Kind::OPERATOR_CONDITION
                    && object.owners().iter().any(is_deleted_csv)
                {
                    self.add_owner(object, &new_owner).await?;
                }
            }
        }
        self.delete(csvs).await
    }

    /// Gives each shared object to its other user. It then outlives our CSV, and goes with theirs.
    pub async fn transfer(&self, kept: &[KeptObject], installed: &InstalledPackage) -> Result<()> {
        for KeptObject { object, user } in kept {
            let Some(user) = user else { continue };
            if let Some(new_owner) = &user.csv
                && object.owning_csvs().any(|csv| installed.owns_csv(csv))
            {
                self.add_owner(object, new_owner).await?;
            }
            if let Some(mark) = &user.mark
                && installed.has_marked(object)
            {
                self.set_mark(object, mark).await?;
            }
        }
        Ok(())
    }

    /// Plans the cleanup of the listed objects, and of all that OLM has created for the package.
    pub async fn plan_full_cleanup(&self, installed: &InstalledPackage) -> Result<Cleanup> {
        let candidates = Candidates::read_all(self.cluster, &installed.inventory).await?;
        self.plan_cleanup(candidates, installed).await
    }

    /// Plans the cleanup of only the objects that the inventory lists.
    pub async fn plan_listed_cleanup(&self, installed: &InstalledPackage) -> Result<Cleanup> {
        let candidates = Candidates::read_listed(self.cluster, &installed.inventory).await?;
        self.plan_cleanup(candidates, installed).await
    }

    async fn plan_cleanup(
        &self,
        candidates: Candidates,
        installed: &InstalledPackage,
    ) -> Result<Cleanup> {
        if candidates.is_empty() {
            return Ok(Cleanup::default());
        }
        let operators = Operators::read(self.cluster).await?;
        let mut installed = installed.clone();
        installed.observe(&operators.csvs, &operators.plans);
        Ok(candidates.plan_cleanup(&installed, &operators))
    }

    /// Sets the annotation that says which install the object belongs to.
    pub async fn set_mark(&self, object: &LiveObject, mark: &str) -> Result<()> {
        self.edit(object, |current| {
            current.annotations_mut().insert(labels::INSTALL.into(), mark.into());
        })
        .await
    }

    /// An object that has lost all its owners meanwhile gets none, since nothing would delete it.
    async fn add_owner(&self, object: &LiveObject, new_owner: &OwnerReference) -> Result<()> {
        self.edit(object, |current| {
            if let Some(owners) = &mut current.metadata.owner_references
                && owners.iter().all(|owner| owner.uid != new_owner.uid)
            {
                owners.push(new_owner.clone());
            }
        })
        .await
    }

    async fn edit(&self, object: &LiveObject, change: impl Fn(&mut DynamicObject)) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let api = self.cluster.api_of_kind(&object.kind, Some(&self.cluster.namespace));
        let edit = |current: &mut DynamicObject| {
            change(current);
            Ok(())
        };
        self.cluster.edit(&api, object.name(), edit).await
    }

    fn api(&self, object: &LiveObject) -> MetadataApi {
        self.cluster.api_of_kind(&object.kind, Some(object.namespace()))
    }
}
