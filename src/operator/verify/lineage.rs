//! Finds an operator's objects from the one name that the user gave, across upgrades.

use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::olm::{Csv, InstallPlan, Properties, Subscription};
use crate::operator::labels;

/// It remembers what it has learnt, since OLM deletes a CSV once that is replaced.
#[derive(Debug)]
pub struct Lineage {
    /// A package or a CSV.
    pub asked: String,
    pub package: Option<String>,
    versions: BTreeSet<String>,
}

/// The objects that stand for an operator at one moment.
#[derive(Debug)]
pub struct OperatorObjects<'a> {
    pub subscription: Option<&'a Subscription>,
    pub plan: Option<&'a InstallPlan>,
    pub csvs: Vec<&'a Csv>,
}

impl Lineage {
    pub fn new(asked: &str) -> Self {
        Self { asked: asked.to_owned(), package: None, versions: [asked.to_owned()].into() }
    }

    pub fn objects<'a>(&mut self, snapshot: &'a Snapshot) -> OperatorObjects<'a> {
        if self.package.is_none() {
            self.package = self.package_in(snapshot);
        }
        let csvs = loop {
            let known = self.versions.len();
            let csvs: Vec<_> = snapshot.csvs.iter().filter(|csv| self.includes(csv)).collect();
            let linked = csvs.iter().flat_map(|csv| [csv.name(), csv.replaces()]);
            self.versions.extend(linked.filter(|name| !name.is_empty()).map(str::to_owned));
            if self.versions.len() == known {
                break csvs;
            }
        };
        let subscription = snapshot.subscriptions.iter().find(|it| self.is(&it.spec.package));
        let plan = match subscription.map(|it| &it.status.install_plan_ref.name) {
            Some(name) => snapshot.plans.iter().find(|plan| plan.name() == name),
            None => self.plan_in(snapshot, &csvs),
        };
        OperatorObjects { subscription, plan, csvs }
    }

    fn is(&self, package: &str) -> bool {
        self.package.as_deref() == Some(package)
    }

    fn includes(&self, csv: &Csv) -> bool {
        self.versions.contains(csv.name())
            || self.versions.contains(csv.replaces())
            || csv.package().is_some_and(|package| self.is(&package))
    }

    fn package_in(&self, snapshot: &Snapshot) -> Option<String> {
        let asked = self.asked.as_str();
        let subscriptions = snapshot.subscriptions.iter();
        let subscriptions = subscriptions.map(|it| (it.spec.package.clone(), it.manages(asked)));
        let csvs = snapshot.csvs.iter().filter_map(|it| Some((it.package()?, self.includes(it))));
        let plans = snapshot.plans.iter().map(|plan| {
            (plan.annotation(labels::PACKAGE).to_owned(), plan.spec.csv_names.contains(&self.asked))
        });
        // A Subscription's old plans tell the package of a CSV that went several upgrades ago.
        let lookups = snapshot.plans.iter().flat_map(|plan| &plan.status.bundle_lookups);
        let lookups = lookups.filter_map(|lookup| {
            Some((Properties::parse(&lookup.properties).package()?, lookup.identifier == asked))
        });
        let all = subscriptions.chain(csvs).chain(plans).chain(lookups);
        let mut named = all.filter(|(package, _)| !package.is_empty());
        named.find(|(package, has_csv)| package == asked || *has_csv).map(|(package, _)| package)
    }

    fn plan_in<'a>(&self, snapshot: &'a Snapshot, csvs: &[&Csv]) -> Option<&'a InstallPlan> {
        let is_current = |name: &String| match csvs {
            [] => *name == self.asked,
            _ => csvs.iter().any(|csv| csv.name() == name && !csv.is_replaced(csvs)),
        };
        let plans = snapshot.plans.iter().filter(|plan| {
            self.is(plan.annotation(labels::PACKAGE)) || plan.spec.csv_names.iter().any(is_current)
        });
        plans.max_by_key(|plan| plan.metadata.creation_timestamp.as_str())
    }
}

impl<'a> OperatorObjects<'a> {
    pub fn is_empty(&self) -> bool {
        self.subscription.is_none() && self.plan.is_none() && self.csvs.is_empty()
    }

    /// The CSV at the end of all upgrades, if it exists yet. One that our plan is to supplant does
    /// not count, even under the same name.
    pub fn last_csv(&self) -> Option<&'a Csv> {
        let planned = self.plan.map(|plan| plan.annotation(labels::FINGERPRINT));
        let planned = planned.filter(|fingerprint| !fingerprint.is_empty());
        let subscribed = self.subscription.map(|it| it.status.current_csv.as_str());
        let subscribed = subscribed.filter(|name| !name.is_empty());
        self.csvs.iter().copied().find(|csv| {
            !csv.is_replaced(&self.csvs)
                && planned.is_none_or(|it| labels::fingerprint(csv).as_deref() == Some(it))
                && subscribed.is_none_or(|name| csv.name() == name)
        })
    }
}
