//! Finds an operator's objects from the one name that the user gave, across upgrades. No I/O.

use std::collections::BTreeSet;

use super::advice::Manager;
use super::snapshot::Snapshot;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan, Properties};
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::Subscription;
use crate::toolbox::operator::labels;

/// Names an operator to verify.
#[derive(Clone, Debug)]
pub struct OperatorQuery {
    /// The name of a package, a Subscription or a CSV.
    name: String,
    exact: Option<ExactCsv>,
}

/// The only CSV that counts, whichever other versions of the package run.
#[derive(Clone, Debug)]
pub struct ExactCsv {
    pub name: String,
    fingerprint: String,
}

impl OperatorQuery {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), exact: None }
    }

    pub fn exact(package: &str, csv: &str, fingerprint: &str) -> Self {
        let exact = ExactCsv { name: csv.into(), fingerprint: fingerprint.into() };
        Self { name: package.into(), exact: Some(exact) }
    }
}

/// Remembers the package and the CSV names that it has found, because OLM deletes a replaced CSV.
#[derive(Debug)]
pub struct Lookup {
    /// The name that the user gave.
    pub name: String,
    pub package: Option<String>,
    exact: Option<ExactCsv>,
    csv_names: BTreeSet<String>,
}

/// The objects of one operator at one moment.
#[derive(Debug)]
pub struct OperatorObjects<'a> {
    pub subscription: Option<&'a Subscription>,
    pub plan: Option<&'a InstallPlan>,
    pub csvs: Vec<&'a Csv>,
    pub exact: Option<ExactCsv>,
    pub manager: Manager<'a>,
}

impl Lookup {
    pub fn new(OperatorQuery { name, exact }: OperatorQuery) -> Self {
        let (package, csv_name) = match &exact {
            Some(csv) => (Some(name.clone()), csv.name.clone()),
            None => (None, name.clone()),
        };
        Self { name, package, exact, csv_names: [csv_name].into() }
    }

    pub fn find<'a>(&mut self, snapshot: &'a Snapshot) -> OperatorObjects<'a> {
        if self.package.is_none() {
            self.package = self.find_package(snapshot);
        }
        let package = self.package.as_ref().unwrap_or(&self.name);
        for csv in &snapshot.csvs {
            if self.exact.is_none() && snapshot.hand_written.is_of_package(csv, package) {
                self.csv_names.insert(csv.name().into());
            }
        }
        let csvs = self.find_csvs(snapshot);
        let mut subscriptions = snapshot.subscriptions.iter();
        let subscription = subscriptions.find(|candidate| self.is_package(&candidate.spec.package));
        let plan = match subscription {
            Some(subscription) => {
                let name = subscription.install_plan_name().unwrap_or_default();
                snapshot.plans.iter().find(|plan| plan.name() == name)
            }
            None => self.find_newest_plan(snapshot, &csvs),
        };
        let is_ours = self.exact.is_some()
            || plan.is_some_and(|plan| !plan.annotation(labels::PACKAGE).is_empty())
            || csvs.iter().any(|csv| labels::fingerprint(csv).is_some());
        let manager = match subscription {
            Some(subscription) => Manager::Subscription(subscription),
            None if is_ours => Manager::Install,
            None => Manager::Other,
        };
        OperatorObjects { subscription, plan, csvs, exact: self.exact.clone(), manager }
    }

    fn is_package(&self, package: &str) -> bool {
        self.package.as_deref() == Some(package)
    }

    fn includes(&self, csv: &Csv) -> bool {
        self.csv_names.contains(csv.name())
            || self.csv_names.contains(csv.replaces())
            || csv.package().is_some_and(|package| self.is_package(&package))
    }

    /// Follows `spec.replaces` in both directions, until no further CSV is found.
    fn find_csvs<'a>(&mut self, snapshot: &'a Snapshot) -> Vec<&'a Csv> {
        loop {
            let known = self.csv_names.len();
            let csvs: Vec<&Csv> = snapshot.csvs.iter().filter(|csv| self.includes(csv)).collect();
            for csv in &csvs {
                self.csv_names.insert(csv.name().into());
                if !csv.replaces().is_empty() {
                    self.csv_names.insert(csv.replaces().into());
                }
            }
            if self.csv_names.len() == known {
                return csvs;
            }
        }
    }

    fn find_package(&self, snapshot: &Snapshot) -> Option<String> {
        let name = &self.name;
        let is_match =
            |package: &str, has_csv: bool| !package.is_empty() && (package == name || has_csv);

        for subscription in &snapshot.subscriptions {
            if is_match(&subscription.spec.package, subscription.manages(name)) {
                return Some(subscription.spec.package.clone());
            }
        }
        for csv in &snapshot.csvs {
            if let Some(package) = csv.package()
                && is_match(&package, self.includes(csv))
            {
                return Some(package);
            }
        }
        for plan in &snapshot.plans {
            let package = plan.annotation(labels::PACKAGE);
            if is_match(package, plan.spec.csv_names.contains(name)) {
                return Some(package.into());
            }
        }
        for (csv, package) in &snapshot.hand_written.packages_by_csv {
            if is_match(package, csv == name) {
                return Some(package.clone());
            }
        }
        // A Subscription's old plans give the package of a CSV that was replaced several upgrades
        // ago.
        for lookup in snapshot.plans.iter().flat_map(|plan| &plan.status.bundle_lookups) {
            if let Some(package) = Properties::parse(&lookup.properties).package()
                && is_match(&package, lookup.identifier == *name)
            {
                return Some(package);
            }
        }
        // A Subscription's name is tried last, because it may also be the name of another package.
        let subscription =
            snapshot.subscriptions.iter().find(|candidate| candidate.name() == name)?;
        Some(subscription.spec.package.clone())
    }

    fn find_newest_plan<'a>(
        &self,
        snapshot: &'a Snapshot,
        csvs: &[&Csv],
    ) -> Option<&'a InstallPlan> {
        let is_current_csv = |name: &str| {
            if csvs.is_empty() {
                let package = snapshot.hand_written.package_of(name);
                name == self.name || package.is_some_and(|package| self.is_package(package))
            } else {
                csvs.iter().any(|csv| csv.name() == name && !csv.is_replaced(csvs))
            }
        };
        let plans = snapshot.plans.iter().filter(|plan| {
            let package = plan.annotation(labels::PACKAGE);
            let names_it = plan.spec.csv_names.iter().any(|name| is_current_csv(name));
            if !package.is_empty() {
                self.is_package(package) || names_it
            } else if plan.status.steps.is_empty() {
                // A user's plan that has not started says nothing about an operator that exists.
                names_it && (csvs.is_empty() || !plan.status.phase.is_empty())
            } else {
                plan.planned_csvs().any(is_current_csv)
            }
        });
        // The time has only whole seconds, which two plans of one CSV may share.
        let wanted = self.exact.as_ref().map(|exact| exact.fingerprint.as_str());
        plans.max_by_key(|plan| {
            let is_wanted = wanted == Some(plan.annotation(labels::FINGERPRINT));
            (&plan.metadata.creation_timestamp, is_wanted)
        })
    }
}

impl<'a> OperatorObjects<'a> {
    pub fn is_empty(&self) -> bool {
        self.subscription.is_none()
            && self.plan.is_none()
            && self.csvs.is_empty()
            && self.exact.is_none()
    }

    /// The CSV that `install` is about to change in place.
    pub fn changing_csv(&self) -> Option<&'a Csv> {
        self.csvs.iter().copied().find(|csv| {
            let is_wanted = match (&self.exact, self.plan) {
                (Some(exact), _) => exact.name == csv.name(),
                (None, Some(plan)) => plan.spec.csv_names.iter().any(|name| name == csv.name()),
                (None, None) => !csv.is_replaced(&self.csvs),
            };
            is_wanted
                && matches!(csv.label(labels::FINGERPRINT), labels::CHANGING | labels::ADOPTED)
        })
    }

    /// The CSV at the end of all upgrades, if it exists yet. A CSV from another bundle than our
    /// plan's does not count, even if it has the same name.
    pub fn latest_csv(&self) -> Option<&'a Csv> {
        let fingerprint = match &self.exact {
            Some(exact) => &exact.fingerprint,
            None => self.plan.map_or("", |plan| plan.annotation(labels::FINGERPRINT)),
        };
        let name = self.subscription.map_or("", |subscription| &subscription.status.current_csv);
        self.csvs.iter().copied().find(|csv| {
            !csv.is_replaced(&self.csvs)
                && (fingerprint.is_empty()
                    || labels::fingerprint(csv).as_deref() == Some(fingerprint))
                && (name.is_empty() || csv.name() == name)
        })
    }
}
