//! Decides whether an object belongs to one installed package. No I/O.
//!
//! The evidence is the object itself, and the CSVs and InstallPlans, which only administrators
//! write. The inventory is no evidence, because many users may edit a ConfigMap.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use super::live::LiveObject;
use super::{labels, migration, shares};
use crate::bundle::PACKAGE_KEY;
use crate::k8s::{Kind, ObjectExt};
use crate::olm::{Csv, InstallPlan, Step};
use crate::toolbox::manifest::{MANAGED_BY, PROGRAM_NAME};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::labels::{COPIED_FROM, OWNER};

/// One package in one namespace. It remembers the CSVs and plans that it has seen, because those
/// are deleted before the objects that refer to them.
#[derive(Clone, Debug, Default)]
pub struct InstalledPackage {
    pub inventory: Inventory,
    csv_names: BTreeSet<String>,
    /// The CSVs of other packages in the same namespace.
    other_csv_names: BTreeSet<String>,
    /// The CRDs that its plans create. A CSV may also own a CRD that somebody else created.
    planned_crds: BTreeSet<String>,
    /// The objects that its plans create without our annotation.
    unmarked_objects: BTreeSet<Step>,
}

impl InstalledPackage {
    pub fn new(inventory: Inventory) -> Self {
        Self { inventory, ..Self::default() }
    }

    pub fn namespace(&self) -> &str {
        &self.inventory.namespace
    }

    pub fn package(&self) -> &str {
        &self.inventory.package
    }

    /// The same package, with another list of objects to look for.
    pub fn with_inventory(&self, inventory: Inventory) -> Self {
        Self { inventory, ..self.clone() }
    }

    /// Counts a CSV as the package's, because an install is about to create or to replace it.
    pub fn add_csv(&mut self, name: &str) {
        self.csv_names.insert(name.into());
    }

    /// These are the objects that a plan has just created without our annotation.
    pub fn set_unmarked_objects(&mut self, objects: &[Step]) {
        self.unmarked_objects = objects.iter().cloned().collect();
    }

    /// Counts the objects of an operator that is taken over as the package's.
    pub fn adopt(&mut self, objects: Vec<Step>) {
        for object in objects {
            self.inventory.add(object.clone());
            if labels::needs_mark(&object.kind) {
                self.unmarked_objects.insert(object);
            }
        }
    }

    /// Remembers what these objects say about the package. They may be of all namespaces.
    pub fn observe(&mut self, csvs: &[Csv], plans: &[InstallPlan]) {
        for plan in self.plans(plans) {
            self.csv_names.extend(plan.spec.csv_names.iter().cloned());
            self.unmarked_objects.extend(migration::unmarked_objects(plan));
            self.unmarked_objects.extend(shares::unmarked_objects(plan));
            for step in plan.objects() {
                if step.is(&Kind::CRD) {
                    self.planned_crds.insert(step.name);
                }
            }
        }

        let csvs: Vec<&Csv> =
            csvs.iter().filter(|csv| csv.namespace_name() == self.namespace()).collect();
        for csv in &csvs {
            if csv.is_of_package(self.package()) {
                self.add_csv(csv.name());
                if !csv.replaces().is_empty() {
                    self.add_csv(csv.replaces());
                }
            }
        }

        self.other_csv_names.clear();
        for csv in csvs {
            let is_ours = match csv.package() {
                Some(package) => package == self.package(),
                None => self.csv_names.contains(csv.name()),
            };
            if !is_ours {
                self.other_csv_names.insert(csv.name().into());
            }
        }
    }

    /// Picks the package's plans from `all`.
    pub fn plans<'a>(&self, all: &'a [InstallPlan]) -> Vec<&'a InstallPlan> {
        all.iter().filter(|plan| self.owns_plan(plan)).collect()
    }

    pub fn owns_plan(&self, plan: &InstallPlan) -> bool {
        plan.namespace_name() == self.namespace()
            && plan.annotation(labels::PACKAGE) == self.package()
    }

    /// Whether the CSV `name` in this namespace is or was the package's. A CSV that is gone is
    /// recognised by the part of its name before the version.
    pub fn owns_csv(&self, name: &str) -> bool {
        if self.other_csv_names.contains(name) {
            return false;
        }
        let prefix = without_version(name);
        prefix == without_version(self.package())
            || self.csv_names.iter().any(|known| without_version(known) == prefix)
    }

    /// Whether there is proof that the object was created for this package.
    pub fn owns(&self, object: &LiveObject) -> bool {
        self.is_named_by(object) || self.owns_without_mark(object)
    }

    /// Weaker evidence than [`Self::owns`]. It is enough to update an object that nothing else
    /// uses, but not to delete it.
    pub fn probably_owns(&self, object: &LiveObject) -> bool {
        object.is_managed_by_olm() && self.inventory.lists(&object.step())
    }

    /// Whether the object has our annotation with this package's value.
    pub fn has_marked(&self, object: &LiveObject) -> bool {
        object.annotation(labels::INSTALL) == self.inventory.mark()
    }

    pub fn has_unmarked_objects(&self) -> bool {
        !self.unmarked_objects.is_empty()
    }

    /// Whether a plan's step is the only proof that the package owns the object.
    pub fn owns_without_mark(&self, object: &LiveObject) -> bool {
        let step = object.step();
        self.unmarked_objects.iter().any(|planned| planned.is_same_object(&step))
            && self.probably_owns(object)
            && !self.is_named_by(object)
    }

    /// Whether the object's own metadata points to this package.
    fn is_named_by(&self, object: &LiveObject) -> bool {
        if object.label(COPIED_FROM) == self.namespace() {
            let csv = if object.kind == Kind::CSV { object.name() } else { object.label(OWNER) };
            return self.owns_csv(csv);
        }
        let labelled_csv = object.labelled_owner(&Kind::CSV, self.namespace());
        self.has_marked(object)
            || (object.kind.namespaced && object.owning_csvs().any(|csv| self.owns_csv(csv)))
            || labelled_csv.is_some_and(|csv| self.owns_csv(csv))
            || self.is_own_crd(object)
            || self.is_bundle_configmap(object)
            || is_pull_secret_copy(object)
    }

    fn is_own_crd(&self, object: &LiveObject) -> bool {
        if object.kind != Kind::CRD || object.helm_release().is_some() {
            return false;
        }
        self.planned_crds.contains(object.name())
            || object
                .installed_alongside()
                .iter()
                .any(|csv| csv.namespace == self.namespace() && self.owns_csv(csv.name))
    }

    fn is_bundle_configmap(&self, object: &LiveObject) -> bool {
        object.kind == Kind::CONFIG_MAP
            && object.owners().iter().any(|owner| owner.kind == Kind::INSTALL_PLAN.name)
            && object.annotation(PACKAGE_KEY) == self.package()
    }
}

/// The copies that `launch` makes have an owner, and those of `install` have none.
fn is_pull_secret_copy(object: &LiveObject) -> bool {
    object.kind == Kind::SECRET
        && object.label(MANAGED_BY) == PROGRAM_NAME
        && object.owners().is_empty()
}

/// Gives `demo` for `demo.v1.2.3`.
pub fn without_version(name: &str) -> &str {
    name.split_once('.').map_or(name, |(prefix, _)| prefix)
}
