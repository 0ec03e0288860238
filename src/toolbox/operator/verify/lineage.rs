//! Finds an operator's objects from the one name that the user gave, across upgrades.

use std::collections::BTreeSet;

use super::snapshot::Snapshot;
use crate::k8s::ObjectExt;
use crate::olm::{Csv, InstallPlan, Properties};
use crate::toolbox::olm::Subscription;
use crate::toolbox::operator::labels;

/// An operator to verify.
#[derive(Clone, Debug)]
pub struct Sought {
    /// A package, a Subscription or a CSV.
    pub name: String,
    pub exact: Option<Exact>,
}

/// The one CSV that counts, whatever else of the package runs.
#[derive(Clone, Debug)]
pub struct Exact {
    pub csv: String,
    fingerprint: String,
}

impl Sought {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), exact: None }
    }

    pub fn exactly(package: &str, csv: &str, fingerprint: &str) -> Self {
        let exact = Exact { csv: csv.into(), fingerprint: fingerprint.into() };
        Self { name: package.into(), exact: Some(exact) }
    }
}

/// It remembers what it has learnt, since OLM deletes a CSV once that is replaced.
#[derive(Debug)]
pub struct Lineage {
    pub asked: String,
    exact: Option<Exact>,
    pub package: Option<String>,
    versions: BTreeSet<String>,
}

/// The objects that stand for an operator at one moment.
#[derive(Debug)]
pub struct OperatorObjects<'a> {
    pub subscription: Option<&'a Subscription>,
    pub plan: Option<&'a InstallPlan>,
    pub csvs: Vec<&'a Csv>,
    pub exact: Option<Exact>,
}

impl Lineage {
    pub fn new(Sought { name, exact }: Sought) -> Self {
        let package = exact.as_ref().map(|_| name.clone());
        let version = exact.as_ref().map_or(&name, |it| &it.csv).clone();
        Self { asked: name, exact, package, versions: [version].into() }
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
        let plan = match subscription.map(|it| it.install_plan_name().unwrap_or_default()) {
            Some(name) => snapshot.plans.iter().find(|plan| plan.name() == name),
            None => self.plan_in(snapshot, &csvs),
        };
        OperatorObjects { subscription, plan, csvs, exact: self.exact.clone() }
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
        let found = named.find(|(package, has_csv)| package == asked || *has_csv);
        // A Subscription's name comes last, since it may be another package's too.
        let subscription = || snapshot.subscriptions.iter().find(|it| it.name() == asked);
        found.map(|(package, _)| package).or_else(|| Some(subscription()?.spec.package.clone()))
    }

    fn plan_in<'a>(&self, snapshot: &'a Snapshot, csvs: &[&Csv]) -> Option<&'a InstallPlan> {
        let is_current = |name: &String| match csvs {
            [] => *name == self.asked,
            _ => csvs.iter().any(|csv| csv.name() == name && !csv.is_replaced(csvs)),
        };
        let plans = snapshot.plans.iter().filter(|plan| {
            self.is(plan.annotation(labels::PACKAGE)) || plan.spec.csv_names.iter().any(is_current)
        });
        plans.max_by_key(|plan| &plan.metadata.creation_timestamp)
    }
}

impl<'a> OperatorObjects<'a> {
    pub fn is_empty(&self) -> bool {
        self.subscription.is_none()
            && self.plan.is_none()
            && self.csvs.is_empty()
            && self.exact.is_none()
    }

    /// The CSV at the end of all upgrades, if it exists yet. One that our plan is to supplant does
    /// not count, even under the same name.
    pub fn last_csv(&self) -> Option<&'a Csv> {
        let planned = self.plan.map(|plan| plan.annotation(labels::FINGERPRINT));
        let planned = self.exact.as_ref().map(|it| it.fingerprint.as_str()).or(planned);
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
