//! What an uninstall deletes, and in which order. No I/O.

use self::Action::{
    Delete, DetachConversion, HandOver, LookAgain, TurnOffConversion, WaitUntilGone,
};
use crate::k8s::{Kind, ObjectExt, Pod};
use crate::olm::labels::PROPERTIES;
use crate::olm::{Csv, Properties};
use crate::toolbox::olm::{OperatorGroup, Subscription};
use crate::toolbox::operator::footprint::{Cleanup, Footprint, Kept};
use crate::toolbox::operator::identity::Identity;
use crate::toolbox::operator::inventory::Inventory;
use crate::toolbox::operator::labels::{self, GROUP_NAME};
use crate::toolbox::operator::live::Live;
use crate::toolbox::operator::operators::{self, Operators};
use crate::toolbox::operator::problem::Problem;

#[derive(Debug, Default)]
pub struct Snapshot {
    /// With the package's CSVs added to its inventory.
    pub own: Identity,
    pub operators: Operators,
    /// The inventory's own ConfigMap, and those of its CRDs that exist.
    pub configmap: Option<Live>,
    pub crds: Vec<Live>,
    pub footprint: Footprint,
    /// The ClusterRoles that OLM has made.
    pub cluster_roles: Vec<Live>,
    pub subscriptions: Vec<Subscription>,
    pub groups: Vec<OperatorGroup>,
    pub pods: Vec<Pod>,
}

#[derive(Debug)]
pub enum Action {
    /// Each list is gone before the next action.
    Delete(Vec<Live>),
    WaitUntilGone(Vec<Live>),
    HandOver(Vec<Kept>),
    /// Keep OLM from turning off the conversion of these CRDs when this CSV is deleted, since its
    /// pods outlast it, and another operator may convert them too.
    DetachConversion {
        csv: String,
        crds: Vec<String>,
    },
    /// Turn it off once they are gone, if the CRD calls one of these Deployments.
    TurnOffConversion {
        crd: String,
        deployments: Vec<String>,
    },
    /// Begin again with a new snapshot. A wait can take minutes, in which others lay claim to
    /// objects and OLM makes new ones.
    LookAgain,
}

impl Snapshot {
    /// The package's CSVs, and all others in the cluster.
    pub fn csvs(&self) -> (Vec<&Csv>, Vec<&Csv>) {
        let Inventory { namespace, package, .. } = &self.own.inventory;
        let is_its = |it: &&Csv| it.namespace_name() == namespace && it.is_of_package(package);
        self.operators.csvs.iter().partition(is_its)
    }

    pub fn crds(&self) -> Cleanup {
        Cleanup::of(&self.crds, &self.own, &self.operators)
    }

    /// The listed CRDs that no other operator can be converting.
    fn unshared_crds(&self) -> Vec<String> {
        let names = self.crds.iter().map(|crd| crd.object.name().to_owned());
        names
            .filter(|name| self.operators.others(&self.own).all(|csv| !csv.converts(name)))
            .collect()
    }

    pub fn objects(&self) -> Cleanup {
        self.footprint.divide(&self.own, &self.operators)
    }

    /// The operators that require the package or one of its APIs, and that it serves.
    pub fn dependents(&self) -> Vec<&Csv> {
        let (csvs, package) = (self.csvs().0, &self.own.inventory.package);
        let needs = |other: &Csv, ours: &Csv| {
            let mut crds = ours.spec.crds.owned.iter().map(|crd| &crd.name);
            let is_served = ours.targets().is_some_and(|it| it.includes(other.namespace_name()));
            (is_served || ours.namespace_name() == other.namespace_name())
                && (operators::requires_package(other, package)
                    || crds.any(|crd| operators::needs_crd(other, crd) && !other.owns_crd(crd)))
        };
        let others = self.operators.others(&self.own);
        others.filter(|other| csvs.iter().any(|ours| needs(other, ours))).collect()
    }

    pub fn actions(&self, delete_crds: bool) -> Result<Vec<Action>, Problem> {
        if let Some(problem) = self.objection() {
            return Err(problem);
        }
        // An install may have been cut off when the group was all that it had made.
        let stages = self.remove_operator(delete_crds).into_iter().filter(|_| self.is_installed());
        let mut actions = Vec::new();
        for mut stage in stages.chain([self.remove_unused_group()]) {
            stage.retain(|it| !matches!(it, Delete(all) | WaitUntilGone(all) if all.is_empty()));
            if stage.iter().any(|it| !matches!(it, HandOver(_))) {
                actions.extend(stage.into_iter().chain([LookAgain]));
            }
        }
        let deployments = self.own.inventory.names_of(&Kind::DEPLOYMENT);
        let deployments: Vec<_> = deployments.into_iter().map(str::to_owned).collect();
        for crd in self.unshared_crds() {
            actions.push(TurnOffConversion { crd, deployments: deployments.clone() });
        }
        // The inventory goes last, so that an interrupted run can be repeated.
        actions.extend(self.configmap.clone().map(|it| Delete(vec![it])));
        Ok(actions)
    }

    pub fn is_installed(&self) -> bool {
        !self.own.inventory.objects.is_empty()
    }

    pub fn has_neighbours(&self) -> bool {
        let Inventory { namespace, package, .. } = &self.own.inventory;
        // An operator that is on its way has an inventory, and no CSV yet.
        let mut inventories = self.operators.inventories.iter();
        !self.subscriptions.is_empty()
            || self.csvs().1.iter().any(|other| other.namespace_name() == namespace)
            || inventories.any(|it| it.namespace == *namespace && it.package != *package)
    }

    fn objection(&self) -> Option<Problem> {
        let Inventory { namespace, package, objects } = &self.own.inventory;
        let (csvs, others) = self.csvs();
        let foreign = csvs.iter().copied().find(|it| !labels::is_our_csv(it, &csvs));
        let namesake =
            others.iter().find(|it| it.namespace_name() == namespace && it.name() == package);
        let mistaken = namesake.filter(|_| objects.is_empty()).map(|csv| match csv.package() {
            Some(real) => {
                Problem::new(format!("{package} is a CSV"), format!("name its package: {real}"))
            }
            None => Problem::not_ours(csv),
        });
        let subscribed = Problem::subscribed(&self.subscriptions, package, &csvs);
        subscribed.or(foreign.map(Problem::not_ours)).or(mistaken)
    }

    fn remove_operator(&self, delete_crds: bool) -> [Vec<Action>; 2] {
        let (inventory, crds, objects) =
            (&self.own.inventory, self.crds().to_delete, self.objects());
        // OLM makes these for each CRD, which is their owner.
        let crd_roles = self.cluster_roles.iter().filter(|role| {
            let mut owners = role.object.metadata.owner_references.iter();
            owners.any(|owner| crds.iter().any(|crd| crd.object.name() == owner.name))
        });
        let crd_roles = crd_roles.cloned().collect();
        let pods = self.pods.iter().filter(|pod| {
            let package = Properties::parse(pod.annotation(PROPERTIES)).package();
            inventory.names_of(&Kind::DEPLOYMENT).iter().any(|it| pod.belongs_to_deployment(it))
                && package.as_ref() == Some(&inventory.package)
        });
        // First of all, since a plan that is still at work would put back what we delete.
        let plans = Delete(Live::all(&self.own.plans(&self.operators.plans)));
        // While the operator still runs, so that it can see to its resources' finalizers.
        let crds = Delete(if delete_crds { crds } else { Vec::new() });
        let mut operator = vec![HandOver(objects.to_keep)];
        for csv in self.csvs().0 {
            let names = self.crds.iter().map(|crd| crd.object.name());
            let crds: Vec<_> = names.filter(|crd| csv.converts(crd)).map(str::to_owned).collect();
            if !crds.is_empty() {
                operator.push(DetachConversion { csv: csv.name().into(), crds });
            }
        }
        operator.extend([
            Delete(Live::all(&self.csvs().0)),
            Delete(objects.to_delete),
            Delete(crd_roles),
            WaitUntilGone(pods.map(|pod| Live::new(Kind::POD, &pod.metadata)).collect()),
        ]);
        [vec![plans, crds], operator]
    }

    fn remove_unused_group(&self) -> Vec<Action> {
        if self.has_neighbours() {
            return Vec::new();
        }
        let namespace = &self.own.inventory.namespace;
        let ours: Vec<_> = self.groups.iter().filter(|group| labels::is_our_group(group)).collect();
        // OLM may have made a role for our group just before an earlier pass deleted that.
        let names =
            ours.iter().map(|it| it.name()).chain(self.groups.is_empty().then_some(GROUP_NAME));
        let roles = self.cluster_roles.iter().filter(|role| {
            names
                .clone()
                .any(|name| role.labelled_owner(&Kind::OPERATOR_GROUP, namespace) == Some(name))
        });
        vec![Delete(Live::all(&ours)), Delete(roles.cloned().collect())]
    }
}
