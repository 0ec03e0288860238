//! Which objects on the cluster are one install's alone, and so may be deleted with it. No I/O.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use super::inventory::Inventory;
use crate::k8s::{Kind, Metadata, Object, Resource, RoleBinding};
use crate::olm::labels::{COPIED_FROM, OWNER, OWNER_KIND, OWNER_NAMESPACE};
use crate::olm::{Csv, Step};
use crate::text::printable;

/// An object that exists, of any kind. It displays as `kind/name`.
#[derive(Clone, Debug)]
pub struct Live {
    pub kind: Kind,
    pub object: Object,
}

impl Live {
    fn new(kind: Kind, metadata: &Metadata) -> Self {
        Self { kind, object: Object { metadata: metadata.clone(), spec: (), status: () } }
    }

    pub fn all<A, B>(objects: &[&Object<A, B>]) -> Vec<Self>
    where
        Object<A, B>: Resource,
    {
        objects.iter().map(|it| Self::new(Object::<A, B>::KIND, &it.metadata)).collect()
    }

    /// Whether OLM made it for the object `owner` of `kind` in `namespace`.
    pub fn is_labelled_for(&self, kind: &Kind, namespace: &str, owner: &str) -> bool {
        let labels = [OWNER_KIND, OWNER_NAMESPACE, OWNER].map(|key| self.object.label(key));
        labels == [&kind.name, namespace, owner]
    }

    /// An OperatorCondition bears the name of its CSV, and a plan that of its first ConfigMap.
    fn has_no_other_owner(&self, inventory: &Inventory) -> bool {
        self.object.metadata.owner_references.iter().all(|owner| {
            let namesake = match owner.kind.as_str() {
                "ClusterServiceVersion" | "OperatorCondition" => Kind::CSV,
                "InstallPlan" => Kind::CONFIG_MAP,
                _ => return false,
            };
            inventory.lists(&Step::new(&namesake, &owner.name))
        })
    }

    /// Whether OLM made it for one of the inventory's CSVs, or has given it to them.
    pub fn is_made_for(&self, inventory: &Inventory) -> bool {
        let (object, home) = (&self.object, inventory.namespace.as_str());
        let csvs = inventory.names_of(&Kind::CSV);
        if !self.kind.namespaced {
            csvs.iter().any(|csv| self.is_labelled_for(&Kind::CSV, home, csv))
        } else if object.label(COPIED_FROM) == home {
            csvs.contains(&if self.kind == Kind::CSV { object.name() } else { object.label(OWNER) })
        } else {
            !object.metadata.owner_references.is_empty() && self.has_no_other_owner(inventory)
        }
    }
}

impl Display for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind.with_name(&printable(self.object.name())))
    }
}

/// All that may belong to one install, and all who may have a claim on it.
#[derive(Debug, Default)]
pub struct Footprint {
    /// The objects of its inventory that exist, but for CSVs and CRDs.
    pub listed: Vec<(Step, Live)>,
    /// What OLM has made for any CSV of the namespace.
    pub made_by_olm: Vec<Live>,
    /// OLM's bindings in `kube-system`.
    pub system_bindings: Vec<RoleBinding>,
    /// Of every namespace.
    pub inventories: Vec<Inventory>,
    pub csvs: Vec<Csv>,
}

impl Footprint {
    /// OLM and the garbage collector would delete most of this in time, but an install that follows
    /// must not meet it half gone.
    pub fn to_delete(&self, inventory: &Inventory) -> Vec<Live> {
        let home = inventory.namespace.as_str();
        let mut elsewhere = self.csvs.iter().filter(|csv| csv.namespace() != home);
        let runs_elsewhere = elsewhere.any(|csv| csv.is_of_package(&inventory.package));
        let listed = self.listed.iter().filter(|(step, live)| {
            live.has_no_other_owner(inventory)
                && !inventory.shares(step, &live.kind, &self.inventories)
                && (live.kind.namespaced || !runs_elsewhere)
        });
        let made = self.made_by_olm.iter().filter(|live| live.is_made_for(inventory));

        // OLM gives a webhook's Deployment this binding, and never takes it back.
        let deployments = inventory.names_of(&Kind::DEPLOYMENT);
        let reader_for = |it: &&str| format!("{}-service-auth-reader", it.replace('.', "-"));
        let readers = self.system_bindings.iter().filter(|binding| {
            deployments.iter().map(reader_for).any(|name| name == binding.metadata.name)
                && binding.subjects.iter().all(|subject| subject.namespace == home)
        });
        let readers = readers.map(|it| Live::new(Kind::ROLE_BINDING, &it.metadata));

        let (mut seen, all) = (BTreeSet::new(), listed.map(|(_, live)| live).chain(made).cloned());
        all.chain(readers).filter(|it| seen.insert(it.object.metadata.uid.clone())).collect()
    }
}
