//! Decides what an uninstall deletes, and in which order. No I/O.

use super::snapshot::Snapshot;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::labels::PROPERTIES;
use crate::olm::{Csv, InstallPlan, Properties};
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::operator::cleanup::KeptObject;
use crate::toolbox::operator::labels::{self, GROUP_NAME};
use crate::toolbox::operator::live::LiveObject;
use crate::toolbox::operator::operators::{needs_crd, requires_package};
use crate::toolbox::operator::pods;
use crate::toolbox::operator::problem::Problem;

#[derive(Debug)]
pub enum Action {
    /// Delete the objects, and wait until they are gone.
    Delete(Vec<LiveObject>),
    /// Delete our own plans, and take the package's steps out of the user's.
    RemovePlans(Vec<InstallPlan>),
    WaitUntilGone(Vec<LiveObject>),
    TransferSharedObjects(Vec<KeptObject>),
    /// Keep OLM from turning off the conversion of these CRDs when the CSV is deleted. The CSV's
    /// pods outlive it, and another operator may convert the CRDs too.
    DetachConversion {
        csv: String,
        crds: Vec<String>,
    },
    /// Turn the conversion off after the pods are gone, if the CRD calls one of these Deployments.
    TurnOffConversion {
        crd: String,
        deployments: Vec<String>,
    },
    /// Decide again from a new snapshot. A wait can take minutes, during which other operators may
    /// start to use an object, and OLM may create new objects.
    ReadClusterAgain,
}

impl Action {
    fn has_no_effect(&self) -> bool {
        matches!(self, Self::Delete(objects) | Self::WaitUntilGone(objects) if objects.is_empty())
    }
}

pub fn actions(snapshot: &Snapshot, delete_crds: bool) -> Result<Vec<Action>, Problem> {
    check_may_uninstall(snapshot)?;

    let mut stages = Vec::new();
    if snapshot.is_installed() {
        stages.push(delete_plans_and_crds(snapshot, delete_crds));
        stages.push(delete_operator(snapshot));
    }
    // An interrupted install may have created the group and nothing else.
    if !snapshot.namespace_has_other_operators() {
        stages.push(delete_group(snapshot));
    }

    let mut actions = Vec::new();
    for mut stage in stages {
        stage.retain(|action| !action.has_no_effect());
        // A transfer only prepares for a deletion, so a stage with nothing else is finished.
        if stage.iter().any(|action| !matches!(action, Action::TransferSharedObjects(_))) {
            actions.extend(stage);
            actions.push(Action::ReadClusterAgain);
        }
    }
    actions.extend(turn_off_conversions(snapshot));
    // The inventory is deleted last, so that an interrupted run can be repeated.
    if let Some(configmap) = &snapshot.inventory_configmap {
        actions.push(Action::Delete(vec![configmap.clone()]));
    }
    Ok(actions)
}

fn check_may_uninstall(snapshot: &Snapshot) -> Result<(), Problem> {
    let package = snapshot.installed.package();
    let csvs = snapshot.own_csvs();
    let mut subscriptions = snapshot.subscriptions.iter();
    if let Some(subscription) = subscriptions.find(|candidate| candidate.concerns(package, &csvs)) {
        return Err(Problem::managed_by(subscription));
    }
    if let Some(foreign) = csvs.iter().find(|csv| !labels::is_our_csv(csv, &csvs)) {
        return Err(Problem::installed_by_other_means(foreign));
    }

    if snapshot.is_installed() {
        return Ok(());
    }

    let hand_written = &snapshot.hand_written;
    if let Some(csv) =
        snapshot.csvs_in_namespace().find(|csv| hand_written.is_of_package(csv, package))
    {
        return Err(Problem::installed_by_other_means(csv));
    }
    for plan in snapshot.plans_in_namespace.iter().filter(|plan| plan.is_installing()) {
        if plan.planned_csvs().any(|csv| hand_written.package_of(csv) == Some(package)) {
            return Err(being_installed_by_other_means(plan, package));
        }
    }
    // The user may have given the name of a CSV in place of its package.
    if let Some(csv) = snapshot.csvs_in_namespace().find(|csv| csv.name() == package) {
        return Err(match csv.package() {
            Some(actual) => {
                Problem::new(format!("{package} is a CSV"), format!("name its package: {actual}"))
            }
            None => Problem::installed_by_other_means(csv),
        });
    }
    Ok(())
}

fn being_installed_by_other_means(plan: &InstallPlan, package: &str) -> Problem {
    let (name, namespace) = (plan.name(), plan.namespace_name());
    Problem::new(
        format!("{package} in {namespace} is not ours: somebody else wrote the steps of installplan/{name}"),
        format!("to stop its install, run: kubectl delete installplan {name} -n {namespace}"),
    )
    .reason(Reason::InstalledByOtherMeans)
}

fn delete_plans_and_crds(snapshot: &Snapshot, delete_crds: bool) -> Vec<Action> {
    // The plans go first, because a plan that is still running would recreate what we delete.
    let plans = snapshot.installed.plans(&snapshot.operators.plans);
    let mut actions = Vec::new();
    if !plans.is_empty() {
        actions.push(Action::RemovePlans(plans.into_iter().cloned().collect()));
    }
    // The CRDs go while the operator still runs, so that it can clear its resources' finalizers.
    if delete_crds {
        actions.push(Action::Delete(snapshot.crd_cleanup().to_delete));
    }
    actions
}

fn delete_operator(snapshot: &Snapshot) -> Vec<Action> {
    let csvs = snapshot.own_csvs();
    let cleanup = snapshot.object_cleanup();
    let mut actions = vec![Action::TransferSharedObjects(cleanup.to_keep)];
    for csv in &csvs {
        let mut crds = Vec::new();
        for crd in &snapshot.crds {
            if csv.converts(crd.name()) {
                crds.push(crd.name().to_owned());
            }
        }
        if !crds.is_empty() {
            actions.push(Action::DetachConversion { csv: csv.name().into(), crds });
        }
    }
    actions.push(Action::Delete(LiveObject::of_each(&csvs)));
    actions.push(Action::Delete(cleanup.to_delete));
    actions.push(Action::Delete(crd_cluster_roles(snapshot)));
    actions.push(Action::WaitUntilGone(operator_pods(snapshot)));
    actions
}

/// OLM creates ClusterRoles for each CRD, and makes the CRD their owner.
fn crd_cluster_roles(snapshot: &Snapshot) -> Vec<LiveObject> {
    let crds = snapshot.crd_cleanup().to_delete;
    let mut roles = Vec::new();
    for role in &snapshot.cluster_roles {
        if role.owners().iter().any(|owner| crds.iter().any(|crd| crd.name() == owner.name)) {
            roles.push(role.clone());
        }
    }
    roles
}

fn operator_pods(snapshot: &Snapshot) -> Vec<LiveObject> {
    let deployments = snapshot.installed.inventory.names_of(&Kind::DEPLOYMENT);
    let mut own_pods = Vec::new();
    for pod in &snapshot.pods {
        let package = Properties::parse(pod.annotation(PROPERTIES)).package();
        if package.as_deref() == Some(snapshot.installed.package())
            && deployments.iter().any(|deployment| pods::belongs_to_deployment(pod, deployment))
        {
            own_pods.push(LiveObject::of(pod));
        }
    }
    own_pods
}

/// Deletes our OperatorGroup, and the ClusterRoles that OLM created for it.
fn delete_group(snapshot: &Snapshot) -> Vec<Action> {
    let groups: Vec<_> =
        snapshot.groups.iter().filter(|group| labels::is_our_group(group)).collect();
    let mut names: Vec<&str> = groups.iter().map(|group| group.name()).collect();
    // OLM may have created a role for our group just before an earlier pass deleted the group.
    if snapshot.groups.is_empty() {
        names.push(GROUP_NAME);
    }

    let mut roles = Vec::new();
    for role in &snapshot.cluster_roles {
        let owner = role.labelled_owner(&Kind::OPERATOR_GROUP, snapshot.installed.namespace());
        if owner.is_some_and(|owner| names.contains(&owner)) {
            roles.push(role.clone());
        }
    }
    vec![Action::Delete(LiveObject::of_each(&groups)), Action::Delete(roles)]
}

/// Covers each listed CRD that no other operator converts.
fn turn_off_conversions(snapshot: &Snapshot) -> Vec<Action> {
    let deployments = snapshot.installed.inventory.names_of(&Kind::DEPLOYMENT);
    let deployments: Vec<String> = deployments.into_iter().map(str::to_owned).collect();
    let mut actions = Vec::new();
    for crd in &snapshot.crds {
        if !snapshot.operators.other_csvs(&snapshot.installed).any(|csv| csv.converts(crd.name())) {
            let crd = crd.name().to_owned();
            actions.push(Action::TurnOffConversion { crd, deployments: deployments.clone() });
        }
    }
    actions
}

/// The operators that the package serves, and that require the package or one of its APIs.
pub fn dependents(snapshot: &Snapshot) -> Vec<&Csv> {
    let package = snapshot.installed.package();
    let own_csvs = snapshot.own_csvs();
    let others = snapshot.operators.other_csvs(&snapshot.installed);
    others.filter(|other| own_csvs.iter().any(|own| depends_on(other, own, package))).collect()
}

fn depends_on(dependent: &Csv, provider: &Csv, provider_package: &str) -> bool {
    if !provider.serves(dependent.namespace_name()) {
        return false;
    }
    let mut crds = provider.spec.crds.owned.iter();
    requires_package(dependent, provider_package)
        || crds.any(|crd| needs_crd(dependent, &crd.name) && !dependent.owns_crd(&crd.name))
}
