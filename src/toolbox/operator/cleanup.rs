//! Finds the objects of an installed package, and decides which of them may be deleted with it.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::api::ListParams;

use super::installed::InstalledPackage;
use super::inventory::Inventory;
use super::labels::MANAGED_BY_OLM;
use super::live::{LiveObject, served_kind};
use super::operators::{Operators, OtherUser};
use crate::cluster::{Cluster, list_all};
use crate::error::Result;
use crate::k8s::{Kind, ObjectExt};
use crate::text::printable;
use crate::toolbox::cluster::Discovery;
use crate::toolbox::olm::generated;
use crate::toolbox::olm::labels::{COPIED_FROM, OWNER_KIND, OWNER_NAMESPACE};

/// The kinds that OLM creates in a CSV's own namespace, apart from the OperatorCondition.
const NAMESPACED_KINDS: [Kind; 6] = [
    Kind::DEPLOYMENT,
    Kind::SERVICE,
    Kind::SECRET,
    Kind::SERVICE_ACCOUNT,
    Kind::ROLE,
    Kind::ROLE_BINDING,
];
/// The kinds that OLM copies into each namespace that the operator watches.
const COPIED_KINDS: [Kind; 3] = [Kind::CSV, Kind::ROLE, Kind::ROLE_BINDING];
const CLUSTER_SCOPED_KINDS: [Kind; 2] = [Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];

/// The existing objects that may belong to one installed package.
#[derive(Debug, Default)]
pub struct Candidates {
    /// The objects that the inventory lists, except CSVs and CRDs.
    pub listed: Vec<LiveObject>,
    /// The objects that OLM has created for any CSV in the namespace.
    pub created_by_olm: Vec<LiveObject>,
    /// OLM's RoleBindings in `kube-system`.
    system_bindings: Vec<RoleBinding>,
}

#[derive(Debug, Default)]
pub struct Cleanup {
    pub to_delete: Vec<LiveObject>,
    pub to_keep: Vec<KeptObject>,
}

#[derive(Clone, Debug)]
pub struct KeptObject {
    pub object: LiveObject,
    /// `None` if the object is kept because nothing on it shows whose it is.
    pub user: Option<OtherUser>,
}

impl Candidates {
    /// Reads the listed objects. If the inventory lists a CSV, this also reads what OLM has
    /// created.
    pub async fn read_all(cluster: &Cluster, inventory: &Inventory) -> Result<Self> {
        let mut candidates = Self::read_listed(cluster, inventory).await?;
        if !inventory.names_of(&Kind::CSV).is_empty() {
            candidates.created_by_olm = read_created_by_olm(cluster, &inventory.namespace).await?;
            let params = ListParams::default().labels(MANAGED_BY_OLM);
            candidates.system_bindings = list_all(&cluster.api_in("kube-system"), params).await?;
        }
        Ok(candidates)
    }

    pub async fn read_listed(cluster: &Cluster, inventory: &Inventory) -> Result<Self> {
        let mut discovery = Discovery::new(cluster);
        let mut listed = Vec::new();
        for step in &inventory.objects {
            if step.is(&Kind::CSV) || step.is(&Kind::CRD) {
                continue;
            }
            if let Some(kind) = served_kind(&mut discovery, step).await?
                && let Some(object) = LiveObject::get(cluster, kind, &step.name).await?
            {
                listed.push(object);
            }
        }
        Ok(Self { listed, ..Self::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.created_by_olm.is_empty()
    }

    /// OLM and the garbage collector would delete most of these objects in time. We delete them
    /// ourselves, so that an install that follows does not find them half gone.
    pub fn plan_cleanup(&self, installed: &InstalledPackage, operators: &Operators) -> Cleanup {
        let created = self.created_by_olm.iter().filter(|object| installed.owns(object));
        let mut cleanup = Cleanup::plan(self.listed.iter().chain(created), installed, operators);
        cleanup.to_delete.extend(self.unused_auth_readers(installed, operators));
        cleanup
    }

    /// OLM creates such a binding for each Deployment that serves a webhook, and never deletes it.
    fn unused_auth_readers(
        &self,
        installed: &InstalledPackage,
        operators: &Operators,
    ) -> Vec<LiveObject> {
        let namespace = installed.namespace();
        let mut names = BTreeSet::new();
        for deployment in installed.inventory.names_of(&Kind::DEPLOYMENT) {
            if operators.other_csv_with_deployment(installed, deployment).is_none() {
                names.insert(format!("{}-auth-reader", generated::service_name(deployment)));
            }
        }

        let mut unused = Vec::new();
        for binding in &self.system_bindings {
            let subjects = binding.subjects.as_deref().unwrap_or_default();
            if names.contains(binding.name())
                && !subjects.is_empty()
                && subjects.iter().all(|subject| subject.namespace.as_deref() == Some(namespace))
            {
                unused.push(LiveObject::of(binding));
            }
        }
        unused
    }
}

async fn read_created_by_olm(cluster: &Cluster, namespace: &str) -> Result<Vec<LiveObject>> {
    let mut namespaced_kinds = NAMESPACED_KINDS.to_vec();
    if Discovery::new(cluster).serves(&Kind::OPERATOR_CONDITION).await? {
        namespaced_kinds.insert(0, Kind::OPERATOR_CONDITION);
    }

    let mut objects = Vec::new();
    for kind in namespaced_kinds {
        objects.extend(LiveObject::list(cluster, kind, Some(namespace), MANAGED_BY_OLM).await?);
    }
    let copied_from_here = format!("{COPIED_FROM}={namespace}");
    for kind in COPIED_KINDS {
        objects.extend(LiveObject::list(cluster, kind, None, &copied_from_here).await?);
    }
    let owned_from_here = format!("{OWNER_KIND}={},{OWNER_NAMESPACE}={namespace}", Kind::CSV.name);
    for kind in CLUSTER_SCOPED_KINDS {
        objects.extend(LiveObject::list(cluster, kind, None, &owned_from_here).await?);
    }
    Ok(objects)
}

impl Cleanup {
    /// An object is deleted only if the package owns it and nothing else uses it.
    pub fn plan<'a>(
        objects: impl IntoIterator<Item = &'a LiveObject>,
        installed: &InstalledPackage,
        operators: &Operators,
    ) -> Self {
        let mut cleanup = Self::default();
        let mut seen = BTreeSet::new();
        for object in objects {
            if !seen.insert(object.uid()) {
                continue;
            }
            let is_copy = object.is_outside(installed.namespace());
            let user = if is_copy { None } else { operators.other_user(installed, object) };
            if user.is_none() && installed.owns(object) {
                cleanup.to_delete.push(object.clone());
            } else {
                cleanup.to_keep.push(KeptObject { object: object.clone(), user });
            }
        }
        cleanup
    }

    /// Says why each kept object stays.
    pub fn warn_of_kept_objects(&self) {
        let mut unproven = Vec::new();
        for KeptObject { object, user } in &self.to_keep {
            match user {
                Some(user) => {
                    let user = user.to_string();
                    tracing::warn!(
                        "{object} stays, as another operator uses it: {}",
                        printable(&user)
                    );
                }
                None => unproven.push(object),
            }
        }

        // The advice is the same for all of these, so only the last one has it.
        let reason = "nothing on it shows that this install made it";
        if let Some((last, others)) = unproven.split_last() {
            for object in others {
                tracing::warn!("{object} stays, as {reason}");
            }
            let help = "if such an object does belong to the operator, delete it with kubectl";
            tracing::warn!(help, "{last} stays, as {reason}");
        }
    }
}
