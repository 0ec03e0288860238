//! Which objects show that they belong to one install. No I/O.
//!
//! It goes by the objects themselves, and by CSVs and InstallPlans, which only administrators write.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use super::labels;
use super::live::Live;
use crate::bundle::PACKAGE_KEY;
use crate::k8s::{Kind, MANAGED_BY, ObjectExt, US};
use crate::olm::labels::{COPIED_FROM, MANAGED, OWNER};
use crate::olm::{Csv, InstallPlan};

/// A package in a namespace. It remembers what it has learnt, since its CSVs and plans go first.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub inventory: Inventory,
    csvs: BTreeSet<String>,
    /// The namespace's other CSVs.
    neighbours: BTreeSet<String>,
    /// Those that its plans bring. A CSV may own a CRD that somebody else made.
    crds: BTreeSet<String>,
    /// For an operator that the first release installed, their steps are all the proof there is.
    unmarked_plans: Vec<InstallPlan>,
}

impl Identity {
    pub fn new(inventory: Inventory) -> Self {
        Self { inventory, ..Self::default() }
    }

    pub fn namespace(&self) -> &str {
        &self.inventory.namespace
    }

    /// The same install, where only these objects are to be looked for.
    pub fn listing(&self, inventory: Inventory) -> Self {
        Self { inventory, ..self.clone() }
    }

    /// For a CSV that it is to get, or to replace.
    pub fn adopt(&mut self, csv: &str) {
        self.csvs.insert(csv.into());
    }

    /// Both lists may be of all namespaces.
    pub fn learn(&mut self, csvs: &[Csv], plans: &[InstallPlan]) {
        for plan in self.plans(plans) {
            self.csvs.extend(plan.spec.csv_names.iter().cloned());
            self.crds.extend(plan.objects().filter(|it| it.is(&Kind::CRD)).map(|it| it.name));
            if plan.annotation(labels::MARKS_OBJECTS).is_empty() {
                self.unmarked_plans.push(plan.clone());
            }
        }
        let Inventory { namespace, package, .. } = &self.inventory;
        let here = csvs.iter().filter(|csv| csv.namespace_name() == namespace);
        for csv in here.clone().filter(|csv| csv.is_of_package(package)) {
            let names = [csv.name(), csv.replaces()].into_iter().filter(|it| !it.is_empty());
            self.csvs.extend(names.map(str::to_owned));
        }
        let is_ours =
            |csv: &Csv| csv.package().map_or(self.csvs.contains(csv.name()), |it| it == *package);
        self.neighbours = here.filter(|csv| !is_ours(csv)).map(|csv| csv.name().into()).collect();
    }

    pub fn plans<'a>(&self, all: &'a [InstallPlan]) -> Vec<&'a InstallPlan> {
        all.iter().filter(|plan| self.has_plan(plan)).collect()
    }

    pub fn has_plan(&self, plan: &InstallPlan) -> bool {
        plan.namespace_name() == self.namespace()
            && plan.annotation(labels::PACKAGE) == self.inventory.package
    }

    /// Whether the CSV `name` of its namespace is its own, or was. One that is gone is known by
    /// what stands before its version.
    pub fn had_csv(&self, name: &str) -> bool {
        let stem = |name: &str| name.split('.').next().map(str::to_owned);
        let mut known = self.csvs.iter().chain([&self.inventory.package]);
        !self.neighbours.contains(name) && known.any(|known| stem(known) == stem(name))
    }

    pub fn made(&self, live: &Live) -> bool {
        self.is_shown_by(live) || self.lacks_its_mark(live)
    }

    /// Whether only a plan of the first release shows that it made the object.
    pub fn lacks_its_mark(&self, live: &Live) -> bool {
        let was_planned = |plan: &InstallPlan| plan.step_for(&live.step()).is_some();
        self.may_have_made(live)
            && self.unmarked_plans.iter().any(was_planned)
            && !self.is_shown_by(live)
    }

    pub fn is_from_the_first_release(&self) -> bool {
        !self.unmarked_plans.is_empty()
    }

    fn is_shown_by(&self, live: &Live) -> bool {
        let (object, home) = (&live.object, self.namespace());
        if object.label(COPIED_FROM) == home {
            let is_csv = live.kind == Kind::CSV;
            return self.had_csv(if is_csv { object.name() } else { object.label(OWNER) });
        }
        let owners = &object.metadata.owner_references;
        let is_by_kind = if live.kind == Kind::CRD {
            self.brought_crd(live)
        } else if live.kind == Kind::CONFIG_MAP {
            let is_plans = owners.iter().any(|it| it.kind == Kind::INSTALL_PLAN.name);
            is_plans && object.annotation(PACKAGE_KEY) == self.inventory.package
        } else {
            // A copy of a pull Secret. Those of `launch` have an owner.
            live.kind == Kind::SECRET && object.label(MANAGED_BY) == US && owners.is_empty()
        };
        is_by_kind
            || self.has_marked(live)
            || (live.kind.namespaced && live.owning_csvs().any(|csv| self.had_csv(csv)))
            || live.labelled_owner(&Kind::CSV, home).is_some_and(|csv| self.had_csv(csv))
    }

    /// Enough to update an object that has no other user, and not to delete it.
    pub fn may_have_made(&self, live: &Live) -> bool {
        live.object.label(MANAGED) == "true" && self.inventory.lists(&live.step())
    }

    pub fn has_marked(&self, live: &Live) -> bool {
        live.object.annotation(labels::INSTALL) == self.inventory.mark()
    }

    fn brought_crd(&self, crd: &Live) -> bool {
        let is_ours = |&(namespace, csv): &_| namespace == self.namespace() && self.had_csv(csv);
        crd.helm_release().is_empty()
            && (self.crds.contains(crd.object.name())
                || crd.installed_alongside().iter().any(is_ours))
    }
}
