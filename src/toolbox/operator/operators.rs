//! All operators on the cluster, and which of them has a use for an object.

use std::fmt::{self, Display};

use super::identity::Identity;
use super::inventory::Inventory;
use super::labels;
use super::live::Live;
use crate::cluster::{Api, Cluster};
use crate::error::Result;
use crate::k8s::{Kind, Metadata, ObjectExt};
use crate::olm::labels::{COPIED_FROM, OWNER, OWNER_NAMESPACE};
use crate::olm::{Csv, InstallPlan};

/// The CSVs that are no copies, in the chosen namespace.
pub fn original_csvs(cluster: &Cluster) -> Api<Csv> {
    cluster.old_api().labelled(&format!("!{COPIED_FROM}"))
}

/// Each list is of all namespaces.
#[derive(Debug, Default)]
pub struct Operators {
    pub csvs: Vec<Csv>,
    pub plans: Vec<InstallPlan>,
    pub inventories: Vec<Inventory>,
}

/// Another user of an object. It displays as a name for a sentence.
#[derive(Clone, Debug)]
pub struct User {
    name: String,
    /// If it is an operator.
    pub csv: Option<Metadata>,
    /// If it is an install of ours.
    pub mark: Option<String>,
}

impl User {
    pub fn operator(csv: &Csv) -> Self {
        let name = format!("{} in {}", csv.name(), csv.namespace_name());
        let name =
            csv.package().map_or(name.clone(), |package| format!("{name} (package {package})"));
        Self { csv: Some(Metadata::of(&csv.metadata)), ..Self::named(name) }
    }

    pub fn named(name: String) -> Self {
        Self { name, csv: None, mark: None }
    }
}

impl Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Operators {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        Self::read_beside(cluster, original_csvs(cluster).within(None).list().await?).await
    }

    /// For a caller that has the CSVs already.
    pub async fn read_beside(cluster: &Cluster, csvs: Vec<Csv>) -> Result<Self> {
        let plans = cluster.old_api().within(None).list().await?;
        Ok(Self { csvs, plans, inventories: Inventory::read_all(cluster).await? })
    }

    pub fn others(&self, own: &Identity) -> impl Iterator<Item = &Csv> {
        let is_own =
            move |csv: &Csv| csv.namespace_name() == own.namespace() && own.had_csv(csv.name());
        self.csvs.iter().filter(move |csv| !csv.is_terminating() && !is_own(csv))
    }

    /// `live` is cluster-scoped, or in the namespace of `own`.
    pub fn other_user(&self, own: &Identity, live: &Live) -> Option<User> {
        let (step, can_use) =
            (live.step(), |it: &str| !live.kind.namespaced || it == own.namespace());
        let install = self.inventories.iter().find(|it| {
            can_use(&it.namespace) && it.mark() != own.inventory.mark() && it.lists(&step)
        });
        let mut plans =
            self.plans.iter().filter(|it| can_use(it.namespace_name()) && !own.has_plan(it));
        let was_planned_for = |csv: &Csv| {
            let plans = plans.clone().filter(|plan| plan.namespace_name() == csv.namespace_name());
            plans.filter_map(|plan| plan.step_for(&step)).any(|it| it.resolving == csv.name())
        };
        let mut operators = self.others(own).filter(|csv| can_use(csv.namespace_name()));
        let user =
            match (operators.find(|csv| uses(csv, live, own) || was_planned_for(csv)), install) {
                (Some(csv), _) => User::operator(csv),
                (_, Some(it)) => {
                    User::named(format!("the package {} in {}", it.package, it.namespace))
                }
                _ => match plans
                    .find(|it| it.status.phase == "Installing" && it.step_for(&step).is_some())
                {
                    Some(it) => {
                        User::named(format!("installplan/{} in {}", it.name(), it.namespace_name()))
                    }
                    None => self.other_owner(own, live)?,
                },
            };
        Some(User { mark: install.map(Inventory::mark), ..user })
    }

    fn other_owner(&self, own: &Identity, live: &Live) -> Option<User> {
        let owner = live.object.metadata.owner_references.iter().find(|owner| {
            if owner.kind == Kind::INSTALL_PLAN.name {
                return self
                    .plans
                    .iter()
                    .any(|it| it.metadata.uid.as_ref() == Some(&owner.uid) && !own.has_plan(it));
            }
            !live.owning_csvs().any(|csv| csv == owner.name && own.had_csv(csv))
        })?;
        Some(User::named(format!("{}/{}", owner.kind.to_lowercase(), owner.name)))
    }
}

/// What the object and the CSV themselves tell.
fn uses(csv: &Csv, live: &Live, own: &Identity) -> bool {
    let (name, label) = (live.object.name(), |key| live.object.label(key));
    if live.kind == Kind::CRD {
        return needs_crd(csv, name) || requires_package(csv, &own.inventory.package);
    }
    // An install of ours has an inventory to speak for it.
    let is_another_tools_copy =
        csv.is_of_package(&own.inventory.package) && labels::fingerprint(csv).is_none();
    let is_named = match label(OWNER_NAMESPACE) {
        // OLM names only the CSV on a ClusterRole that it has updated, and nothing on one that it made.
        "" if !live.kind.namespaced => label(OWNER) == csv.name() || is_another_tools_copy,
        namespace => label(OWNER) == csv.name() && namespace == csv.namespace_name(),
    };
    is_named
        || live.owning_csvs().any(|owner| owner == csv.name())
        || (live.kind == Kind::SERVICE_ACCOUNT && csv.uses_service_account(name))
        || (live.kind == Kind::DEPLOYMENT && csv.has_deployment(name))
}

/// A dependency names no plural, so its API group has to do.
pub fn needs_crd(csv: &Csv, name: &str) -> bool {
    let group = name.split_once('.').map(|(_, group)| group);
    let mut apis = csv.properties().into_requirements().filter_map(|it| it.api());
    csv.crds().any(|crd| crd.name == name) || apis.any(|api| Some(&*api.group) == group)
}

pub fn requires_package(csv: &Csv, package: &str) -> bool {
    csv.properties().into_requirements().any(|it| it.package().as_deref() == Some(package))
}
