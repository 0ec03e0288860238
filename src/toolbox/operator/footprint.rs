//! Which objects on the cluster are one install's alone, and so may be deleted with it.

use std::collections::BTreeSet;

use super::identity::Identity;
use super::inventory::Inventory;
use super::live::Live;
use super::operators::{Operators, User};
use crate::cluster::{Cluster, Discovery};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt, RoleBinding};
use crate::olm::Step;
use crate::olm::labels::{COPIED_FROM, OWNER_KIND, OWNER_NAMESPACE};
use crate::text::printable;
use crate::toolbox::olm::generated;

pub const MANAGED_BY_OLM: &str = "olm.managed=true";

/// All that may belong to one install.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The objects of its inventory that exist, but for CSVs and CRDs.
    pub listed: Vec<Live>,
    /// What OLM has made for any CSV of the namespace.
    pub made_by_olm: Vec<Live>,
    /// OLM's bindings in `kube-system`.
    system_bindings: Vec<RoleBinding>,
}

#[derive(Debug, Default)]
pub struct Cleanup {
    pub to_delete: Vec<Live>,
    pub to_keep: Vec<Kept>,
}

/// With no user, it is one that does not show whose it is.
#[derive(Clone, Debug)]
pub struct Kept(pub Live, pub Option<User>);

impl Kept {
    pub fn warn(all: &[Self]) {
        let last_unknown = all.iter().rposition(|Self(_, user)| user.is_none());
        for (index, Self(live, user)) in all.iter().enumerate() {
            let why = match user {
                Some(user) => format!("another operator uses it: {user}"),
                None => "nothing on it shows that this install made it".into(),
            };
            let help = "delete with kubectl what is the operator's after all";
            let help = (last_unknown == Some(index)).then_some(help);
            tracing::warn!(help, "{live} stays, as {}", printable(&why));
        }
    }
}

impl Cleanup {
    pub fn of<'a>(
        objects: impl IntoIterator<Item = &'a Live>,
        own: &Identity,
        operators: &Operators,
    ) -> Self {
        let (mut it, mut seen) = (Self::default(), BTreeSet::new());
        for live in objects.into_iter().filter(|live| seen.insert(&live.object.metadata.uid)) {
            let is_copy = live.kind.namespaced && live.object.namespace_name() != own.namespace();
            match operators.other_user(own, live).filter(|_| !is_copy) {
                None if own.made(live) => it.to_delete.push(live.clone()),
                user => it.to_keep.push(Kept(live.clone(), user)),
            }
        }
        it
    }
}

impl Footprint {
    /// What OLM has made is looked for only if the inventory lists a CSV.
    pub async fn read(cluster: &Cluster, inventory: &Inventory) -> Result<Self> {
        let mut it = Self::read_listed(cluster, inventory).await?;
        if inventory.names_of(&Kind::CSV).is_empty() {
            return Ok(it);
        }
        let (mut discovery, home) = (Discovery::default(), inventory.namespace.as_str());
        let condition = Kind::OPERATOR_CONDITION;
        let served = discovery.kinds(cluster, &condition.group, &condition.version).await?;
        let mut owned = Vec::from_iter(served.contains(&condition).then_some(condition));
        owned.extend([Kind::DEPLOYMENT, Kind::SERVICE, Kind::SECRET, Kind::SERVICE_ACCOUNT]);
        owned.extend([Kind::ROLE, Kind::ROLE_BINDING]);
        let copied = format!("{COPIED_FROM}={home}");
        let labelled = format!("{OWNER_KIND}={},{OWNER_NAMESPACE}={home}", Kind::CSV.name);
        let mut searches =
            Vec::from_iter(owned.into_iter().map(|it| (it, Some(home), MANAGED_BY_OLM)));
        searches.extend([Kind::CSV, Kind::ROLE, Kind::ROLE_BINDING].map(|it| (it, None, &*copied)));
        let cluster_wide = [Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];
        searches.extend(cluster_wide.map(|it| (it, None, &*labelled)));
        for search in searches {
            it.made_by_olm.extend(find(cluster, search).await?);
        }
        let system = cluster.old_api().within(Some("kube-system")).labelled(MANAGED_BY_OLM);
        Ok(Self { system_bindings: system.list().await?, ..it })
    }

    pub async fn read_listed(cluster: &Cluster, inventory: &Inventory) -> Result<Self> {
        let (mut it, mut discovery) = (Self::default(), Discovery::default());
        let is_sought = |step: &&Step| !step.is(&Kind::CSV) && !step.is(&Kind::CRD);
        for step in inventory.objects.iter().filter(is_sought) {
            if let Some(kind) = kind_of(cluster, &mut discovery, step).await? {
                it.listed.extend(get(cluster, kind, &step.name).await?);
            }
        }
        Ok(it)
    }

    /// OLM and the garbage collector would delete most of this in time, but an install that follows
    /// must not meet it half gone.
    pub fn divide(&self, own: &Identity, operators: &Operators) -> Cleanup {
        let made = self.made_by_olm.iter().filter(|live| own.made(live));
        let mut cleanup = Cleanup::of(self.listed.iter().chain(made), own, operators);

        // OLM gives a webhook's Deployment this binding, and never takes it back.
        let home = own.namespace();
        let mut deployments = own.inventory.names_of(&Kind::DEPLOYMENT);
        let reader_for = |it: &str| format!("{}-auth-reader", generated::service_name(it));
        for other in operators.others(own).filter(|csv| csv.namespace_name() == home) {
            let theirs = &other.strategy().deployments;
            deployments
                .retain(|name| theirs.iter().all(|it| reader_for(&it.name) != reader_for(name)));
        }
        let readers = self.system_bindings.iter().filter(|binding| {
            deployments.iter().any(|name| reader_for(name) == binding.metadata.name)
                && !binding.subjects.is_empty()
                && binding.subjects.iter().all(|subject| subject.namespace == home)
        });
        cleanup.to_delete.extend(readers.map(|it| Live::new(Kind::ROLE_BINDING, &it.metadata)));
        cleanup
    }
}

/// `None` if the cluster does not serve it.
pub async fn kind_of(
    cluster: &Cluster,
    discovery: &mut Discovery,
    step: &Step,
) -> Result<Option<Kind>> {
    if let Some(kind) = step.built_in_kind().or(step.is(&Kind::CRD).then_some(Kind::CRD)) {
        return Ok(Some(kind));
    }
    let served = discovery.kinds(cluster, &step.group, &step.version).await?;
    Ok(served.iter().find(|it| step.is(it)).cloned())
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
