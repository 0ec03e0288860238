//! Finds what a package has left on the cluster, deletes it, and waits until it is gone.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::time::Duration;

use serde_json::Value;

use super::discovery::Discovery;
use super::record::Record;
use super::steps::Step;
use super::{Tell, csv, marks};
use crate::cluster::{Cluster, Kind, Objects};
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::text::printable;

/// The objects are of many kinds and most go at once, so asking is cheaper than watching.
const POLL: Duration = Duration::from_millis(200);
/// Left at the deadline for saying what still stands.
const LAST_MOMENT: Duration = Duration::from_secs(1);
const MANAGED_BY_OLM: &str = "olm.managed=true";

/// An object to delete.
#[derive(Clone, Debug)]
pub struct Doomed {
    kind: Kind,
    namespace: String,
    name: String,
    uid: String,
}

impl Doomed {
    pub fn new(kind: &Kind, object: &Value) -> Self {
        Self {
            kind: kind.clone(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            uid: object.text("/metadata/uid").to_owned(),
        }
    }

    pub fn all<'a>(kind: &Kind, objects: impl IntoIterator<Item = &'a Value>) -> Vec<Self> {
        objects.into_iter().map(|object| Self::new(kind, object)).collect()
    }

    fn place(&self, cluster: &Cluster) -> Objects<Value> {
        cluster.objects_in(self.kind.clone(), Some(&self.namespace))
    }
}

impl Display for Doomed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name.to_lowercase(), printable(&self.name))
    }
}

pub struct Removal<'a> {
    pub cluster: &'a Cluster,
    pub dry_run: bool,
    pub tell: Tell<'a>,
}

impl Removal<'_> {
    pub async fn remove(&self, doomed: &[Doomed]) -> Result<()> {
        for it in doomed {
            if !self.dry_run {
                it.place(self.cluster).delete_exactly(&it.name, &it.uid).await?;
            }
            let is_elsewhere = it.kind.namespaced && it.namespace != self.cluster.namespace;
            let place = if is_elsewhere { format!(" in {}", it.namespace) } else { String::new() };
            let dry_run = if self.dry_run { " (dry run)" } else { "" };
            (self.tell)(&format!("{it} deleted{place}{dry_run}"))?;
        }
        self.await_end(doomed).await
    }

    pub async fn await_end(&self, doomed: &[Doomed]) -> Result<()> {
        for it in doomed.iter().filter(|_| !self.dry_run) {
            let is_it = |found: &Value| found.text("/metadata/uid") == it.uid;
            while let Some(object) = it.place(self.cluster).get(&it.name).await?.filter(is_it) {
                if self.cluster.deadline.remaining() < LAST_MOMENT {
                    return Err(self.still_there(it, &object));
                }
                tokio::time::sleep(POLL).await;
            }
        }
        Ok(())
    }

    fn still_there(&self, it: &Doomed, object: &Value) -> Error {
        let error = self.cluster.deadline.exceeded(&format!("deleting {it}"));
        match object.texts("/metadata/finalizers").join(", ") {
            finalizers if finalizers.is_empty() => error,
            // The API server's own finalizer, which waits for those on the resources.
            _ if it.kind == Kind::CRD => error.help(format!(
                "finalizers hold some of its resources; find them with: kubectl get {} -A",
                printable(&it.name)
            )),
            finalizers => error.help(format!(
                "it waits for {}: check that the controller behind that is running, and run this again",
                printable(&finalizers)
            )),
        }
    }

    /// First of all, since a plan that is still at work would put back what we delete.
    pub async fn remove_plans(&self, package: &str) -> Result<()> {
        let plans = self.cluster.objects::<Value>(Kind::INSTALL_PLAN).list().await?;
        let ours = plans.iter().filter(|plan| plan.annotation(marks::PACKAGE) == package);
        self.remove(&Doomed::all(&Kind::INSTALL_PLAN, ours)).await
    }

    /// Removes `csvs` and all that came with them, but for the CRDs.
    pub async fn remove_operator(&self, record: &Record, csvs: &[&Value]) -> Result<()> {
        let mut record = record.clone();
        csvs.iter().for_each(|csv| record.add(Step::new(&Kind::CSV, csv.name())));
        // Found while the CSVs stand, so that what we tell is not a race with the garbage collector.
        let mut doomed = self.leftovers(&record).await?;
        self.remove(&Doomed::all(&Kind::CSV, csvs.iter().copied())).await?;
        loop {
            self.remove(&doomed).await?;
            // OLM may have been in the middle of making something.
            doomed = if self.dry_run { Vec::new() } else { self.leftovers(&record).await? };
            if doomed.is_empty() {
                return Ok(());
            }
        }
    }

    async fn leftovers(&self, record: &Record) -> Result<Vec<Doomed>> {
        let mut doomed = self.recorded(record).await?;
        doomed.extend(self.made_by_olm(record).await?);
        let mut seen = BTreeSet::new();
        doomed.retain(|it| seen.insert(it.uid.clone()));
        Ok(doomed)
    }

    /// The objects of `record` that nobody else has a claim on, but for CSVs and CRDs.
    pub async fn recorded(&self, record: &Record) -> Result<Vec<Doomed>> {
        let mut discovery = Discovery::new(self.cluster);
        let mut found = Vec::new();
        for step in record.objects.iter().filter(|it| !it.is(&Kind::CSV) && !it.is(&Kind::CRD)) {
            let Some(kind) = discovery.kind_of(step).await? else { continue };
            let object = self.cluster.objects::<Value>(kind.clone()).get(&step.name).await?;
            let object = object.filter(|object| has_no_other_owner(object, record));
            found.extend(object.map(|object| (step, Doomed::new(&kind, &object))));
        }
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let others = record.others(self.cluster).await?;
        let csvs = csv::originals(self.cluster, None).list().await?;
        let runs_elsewhere = csvs.iter().any(|it| {
            it.namespace() != record.namespace && csv::package(it).as_ref() == Some(&record.package)
        });
        found.retain(|(step, Doomed { kind, .. })| {
            let is_claimed = others.iter().any(|other| other.claims(step, kind, &record.namespace));
            !is_claimed && (kind.namespaced || !runs_elsewhere)
        });
        Ok(found.into_iter().map(|(_, doomed)| doomed).collect())
    }

    /// What OLM makes for a CSV beyond the plan's steps. It and the garbage collector delete most
    /// of this in time, but an install that follows must not meet it half gone.
    async fn made_by_olm(&self, record: &Record) -> Result<Vec<Doomed>> {
        let (csvs, namespace) = (record.names_of(&Kind::CSV), record.namespace.as_str());
        let mut doomed = Vec::new();
        if csvs.is_empty() {
            return Ok(doomed);
        }
        let mut owned = vec![Kind::DEPLOYMENT, Kind::SERVICE, Kind::SECRET, Kind::SERVICE_ACCOUNT];
        owned.extend([Kind::ROLE, Kind::ROLE_BINDING]);
        let mut discovery = Discovery::new(self.cluster);
        let newer_kinds = discovery.kinds(&Kind::CSV.group, "v2").await?.iter();
        let conditions = newer_kinds.filter(|kind| kind.name == "OperatorCondition");
        for kind in conditions.chain(&owned) {
            let is_owned = |it: &Value| !it.owners().is_empty() && has_no_other_owner(it, record);
            doomed.extend(self.find(kind, Some(namespace), MANAGED_BY_OLM, &is_owned).await?);
        }

        let copied = format!("{}={namespace}", csv::COPIED_FROM);
        doomed.extend(self.find(&Kind::CSV, None, &copied, &|it| csvs.contains(&it.name())).await?);
        let global = format!("olm.owner.kind={},olm.owner.namespace={namespace}", Kind::CSV.name);
        for (kind, labels) in [
            (Kind::ROLE, &copied),
            (Kind::ROLE_BINDING, &copied),
            (Kind::CLUSTER_ROLE, &global),
            (Kind::CLUSTER_ROLE_BINDING, &global),
        ] {
            let is_for_csv = |it: &Value| csvs.contains(&it.label("olm.owner"));
            doomed.extend(self.find(&kind, None, labels, &is_for_csv).await?);
        }

        // OLM gives a webhook's Deployment this binding, and never takes it back.
        let deployments = record.names_of(&Kind::DEPLOYMENT);
        let is_auth_reader = |binding: &Value| {
            let name = |it: &&str| format!("{}-service-auth-reader", it.replace('.', "-"));
            deployments.iter().map(name).any(|name| name == binding.name())
                && binding.items("/subjects").iter().all(|it| it.text("/namespace") == namespace)
        };
        let system = Some("kube-system");
        doomed
            .extend(self.find(&Kind::ROLE_BINDING, system, MANAGED_BY_OLM, &is_auth_reader).await?);
        Ok(doomed)
    }

    /// The ClusterRoles that OLM has made and that are `wanted`.
    pub async fn roles_of_olm(&self, wanted: &dyn Fn(&Value) -> bool) -> Result<Vec<Doomed>> {
        self.find(&Kind::CLUSTER_ROLE, None, MANAGED_BY_OLM, wanted).await
    }

    pub async fn find(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        labels: &str,
        wanted: &dyn Fn(&Value) -> bool,
    ) -> Result<Vec<Doomed>> {
        let all = self.cluster.objects_in(kind.clone(), namespace).labelled(labels).list().await?;
        Ok(Doomed::all(kind, all.iter().filter(|object| wanted(object))))
    }
}

/// An OperatorCondition bears the name of its CSV, and a plan that of its first ConfigMap.
fn has_no_other_owner(object: &Value, record: &Record) -> bool {
    object.owners().iter().all(|owner| {
        let namesake = match owner.text("/kind") {
            "ClusterServiceVersion" | "OperatorCondition" => Kind::CSV,
            "InstallPlan" => Kind::CONFIG_MAP,
            _ => return false,
        };
        record.lists(&Step::new(&namesake, owner.text("/name")))
    })
}
