//! The writes of an install, in an order that can be cut off anywhere and run again.

use futures_util::StreamExt;
use serde_json::Value;

use super::course::Course;
use super::release::Release;
use super::{Installation, Task, site};
use crate::cluster::{self, Cluster, InstallPlan, Kind, Target};
use crate::error::{ErrorKind, Result};
use crate::json::{Fields, names, put};
use crate::operator::Tell;
use crate::operator::discovery::Discovery;
use crate::operator::record::{self, Record};
use crate::operator::removal::Removal;
use crate::operator::steps::Step;
use crate::text::printable;

/// With more in a namespace, OLM deletes the oldest, finished or not.
const PLANS_KEPT: usize = 5;

impl Installation<'_> {
    pub async fn carry_out(&mut self, tell: Tell<'_>) -> Result<()> {
        let cluster = self.cluster;
        for (kind, object) in
            [(Kind::NAMESPACE, &self.new_namespace), (Kind::OPERATOR_GROUP, &self.new_group)]
        {
            if let Some(object) = object {
                create(cluster, kind, object, tell).await?;
            }
        }
        if self.wait {
            site::let_group_settle(cluster).await;
        }
        let mut started: Vec<String> = Vec::new();
        for task in &mut self.tasks {
            if let Some(oldest) = started.iter().rev().nth(PLANS_KEPT - 1) {
                await_plan(cluster, oldest).await?;
            }
            task.carry_out(cluster, &self.pull_secrets.copies, tell).await?;
            started.push(task.release.name.clone());
        }
        Ok(())
    }

    /// Removes what only earlier versions held. They need it until the new one runs.
    pub(super) async fn prune(&self, task: &Task, tell: Tell<'_>) -> Result<()> {
        let mut current = task.release.objects();
        current.extend(task.own_objects(&self.pull_secrets.copies));
        let is_current = |it: &Step| current.iter().any(|now| now.is_same_object(it));
        let (mut kept, mut stale) = (task.record.clone(), task.record.clone());
        kept.objects.retain(|it| it.is(&Kind::CRD) || is_current(it));
        stale.objects.retain(|it| !kept.lists(it));
        if !stale.objects.is_empty() {
            let removal = Removal { cluster: self.cluster, dry_run: false, tell };
            removal.remove(&removal.recorded(&stale).await?).await?;
            kept.write(self.cluster).await?;
        }
        Ok(())
    }

    /// The objects that [`Self::carry_out`] would write. A Secret comes without its data.
    pub async fn preview(&mut self) -> Result<Vec<Value>> {
        let copies = &self.pull_secrets.copies;
        let mut objects: Vec<_> =
            self.new_namespace.iter().chain(&self.new_group).cloned().collect();
        if self.tasks.iter().any(|task| task.course != Course::Stay) {
            objects.extend(copies.iter().cloned().map(|mut secret| {
                secret.as_object_mut().map(|fields| fields.remove("data"));
                secret
            }));
        }
        for task in &mut self.tasks {
            task.announce();
            if task.course == Course::Stay {
                continue;
            }
            task.extend_record(self.cluster, copies).await?;
            let mut plan = task.release.plan();
            put(&mut plan, &["status"], task.plan_status());
            objects.extend([task.record.manifest()?, plan]);
            let Release { packed, name, .. } = &task.release;
            for configmap in packed.configmaps(name, Some(&self.cluster.namespace), None) {
                objects.push(serde_json::to_value(configmap)?);
            }
        }
        Ok(objects)
    }
}

impl Task {
    async fn carry_out(
        &mut self,
        cluster: &Cluster,
        secrets: &[Value],
        tell: Tell<'_>,
    ) -> Result<()> {
        self.announce();
        if self.course != Course::Stay {
            self.make_room(cluster, tell).await?;
        }
        self.extend_record(cluster, secrets).await?;
        let change = self.record.write(cluster).await?;
        tell(&format!("configmap/{} {change}", self.record.name()))?;
        for secret in secrets {
            let change = record::write_data(cluster, Kind::SECRET, secret).await?;
            tell(&format!("secret/{} {change}", secret.name()))?;
        }
        if self.course == Course::Stay {
            return tell(&format!("clusterserviceversion/{} unchanged", self.release.csv.name()));
        }
        self.start_plan(cluster, tell).await
    }

    fn announce(&self) {
        let name = self.release.csv.name();
        let line = match &self.course {
            Course::Stay => format!("OLM already has this very bundle of {name}"),
            Course::Plan { replaces } if !replaces.is_empty() => {
                format!("{name} replaces {replaces}")
            }
            Course::StartOver if !self.installed.is_empty() => {
                let why = match self.installed.iter().any(|it| it.name() == name) {
                    true => "OLM cannot change a CSV in place",
                    false => "OLM upgrades only an operator that has succeeded",
                };
                format!("{why}, so {} must go first; the CRDs stay", names(&self.installed))
            }
            _ => return,
        };
        tracing::info!("{}", printable(&line));
    }

    async fn make_room(&mut self, cluster: &Cluster, tell: Tell<'_>) -> Result<()> {
        let log = |line: &str| {
            tracing::debug!("{line}");
            Ok(())
        };
        let removal = Removal { cluster, dry_run: false, tell: &log };
        removal.remove_plans(&self.release.package).await?;
        if self.course == Course::StartOver {
            removal
                .remove_operator(&self.record, &self.installed.iter().collect::<Vec<_>>())
                .await?;
            for csv in &self.installed {
                tell(&format!("clusterserviceversion/{} deleted", csv.name()))?;
            }
            self.record.objects.retain(|object| object.is(&Kind::CRD));
            return Ok(());
        }
        // An earlier plan of this name may own them, and the garbage collector be about to strike.
        let objects = self.own_objects(&[]);
        removal.remove(&removal.recorded(&Record { objects, ..self.record.clone() }).await?).await
    }

    /// What we write ourselves, under names that nobody else uses.
    fn own_objects(&self, secrets: &[Value]) -> Vec<Step> {
        let configmaps = self.release.configmap_names().map(|it| Step::new(&Kind::CONFIG_MAP, &it));
        configmaps.chain(secrets.iter().map(|it| Step::new(&Kind::SECRET, it.name()))).collect()
    }

    /// An object that is there already is not ours to remove later, unless another install of ours
    /// made it. CRDs go only on request, so all are listed.
    async fn extend_record(&mut self, cluster: &Cluster, secrets: &[Value]) -> Result<()> {
        let (mut discovery, mut others) = (Discovery::new(cluster), None);
        for step in self.release.objects() {
            if !self.record.lists(&step)
                && !step.is(&Kind::CRD)
                && !step.is(&Kind::CSV)
                && let Some(kind) = discovery.kind_of(&step).await?
                && cluster.objects::<Value>(kind.clone()).get(&step.name).await?.is_some()
            {
                if others.is_none() {
                    others = Some(self.record.others(cluster).await?);
                }
                if !others.iter().flatten().any(|it| it.claims(&step, &kind, &cluster.namespace)) {
                    continue;
                }
            }
            self.record.add(step);
        }
        self.own_objects(secrets).into_iter().for_each(|step| self.record.add(step));
        Ok(())
    }

    fn plan_status(&self) -> Value {
        let replaces = if let Course::Plan { replaces } = &self.course { replaces } else { "" };
        self.release.plan_status(replaces)
    }

    /// The plan comes first, to own the ConfigMaps, and OLM ignores it until it has steps.
    async fn start_plan(&self, cluster: &Cluster, tell: Tell<'_>) -> Result<()> {
        let name = self.release.name.clone();
        let plan = create(cluster, Kind::INSTALL_PLAN, &self.release.plan(), tell).await?;
        let owner = InstallPlan { name: name.clone(), uid: plan.text("/metadata/uid").into() };
        let owner = Some(owner.owner_reference());
        let target = Target { name: name.clone(), owner, ..Target::default() };
        for (name, change) in cluster::store(cluster, &self.release.packed, &target).await? {
            tell(&format!("configmap/{name} {change}"))?;
        }
        let set_steps = |stored: Option<&Value>| {
            let mut plan = stored.cloned().ok_or_else(|| {
                ErrorKind::Refused
                    .because(format!("installplan/{name} was deleted before it could start"))
                    .help(
                        "OLM keeps five plans in a namespace: delete finished ones, and try again",
                    )
            })?;
            let is_new = plan.items("/status/plan").is_empty();
            put(&mut plan, &["status"], self.plan_status());
            Ok(is_new.then_some(plan))
        };
        cluster.objects(Kind::INSTALL_PLAN).reconcile_status(&name, set_steps).await.map(drop)
    }
}

/// Leaves an object that is there, as after a reply that was lost.
async fn create(cluster: &Cluster, kind: Kind, object: &Value, tell: Tell<'_>) -> Result<Value> {
    let label = format!("{}/{}", kind.name.to_lowercase(), object.name());
    let if_absent = |stored: Option<&Value>| Ok(stored.is_none().then(|| object.clone()));
    let (change, stored) = cluster.objects(kind).reconcile(object.name(), if_absent).await?;
    tell(&format!("{label} {change}"))?;
    Ok(stored.unwrap_or_default())
}

async fn await_plan(cluster: &Cluster, name: &str) -> Result<()> {
    let plans =
        cluster.objects::<Value>(Kind::INSTALL_PLAN).with_fields(format!("metadata.name={name}"));
    let mut changes = plans.watch().boxed_local();
    while let Some(plans) = changes.next().await {
        if plans?.iter().all(|plan| plan.phase() != "Installing") {
            break;
        }
    }
    Ok(())
}
