//! Finds an operator's objects from the one name that the user gave, across upgrades.

use std::collections::BTreeSet;

use serde_json::Value;

use super::scene::Scene;
use crate::json::Fields;
use crate::operator::{csv, marks};

const PLANNED_CSVS: &str = "/spec/clusterServiceVersionNames";

/// It remembers what it has learnt, since OLM deletes a CSV once that is replaced.
#[derive(Debug)]
pub struct Subject {
    /// A package or a CSV.
    pub asked: String,
    pub package: Option<String>,
    versions: BTreeSet<String>,
}

/// The objects that stand for an operator at one moment.
#[derive(Debug)]
pub struct Cast<'a> {
    pub subscription: Option<&'a Value>,
    pub plan: Option<&'a Value>,
    pub csvs: Vec<&'a Value>,
}

impl Subject {
    pub fn new(asked: &str) -> Self {
        Self { asked: asked.to_owned(), package: None, versions: [asked.to_owned()].into() }
    }

    pub fn cast<'a>(&mut self, scene: &'a Scene) -> Cast<'a> {
        if self.package.is_none() {
            self.package = self.package_in(scene);
        }
        let csvs = loop {
            let known = self.versions.len();
            let csvs: Vec<_> = scene.csvs.iter().filter(|csv| self.includes(csv)).collect();
            let linked = csvs.iter().flat_map(|csv| [csv.name(), csv::replaces(csv)]);
            self.versions.extend(linked.filter(|name| !name.is_empty()).map(str::to_owned));
            if self.versions.len() == known {
                break csvs;
            }
        };
        let subscription = scene.subscriptions.iter().find(|it| self.is(it.text("/spec/name")));
        Cast { subscription, plan: self.plan_in(scene, subscription, &csvs), csvs }
    }

    fn is(&self, package: &str) -> bool {
        self.package.as_deref() == Some(package)
    }

    fn includes(&self, csv: &Value) -> bool {
        self.versions.contains(csv.name())
            || self.versions.contains(csv::replaces(csv))
            || csv::package(csv).is_some_and(|package| self.is(&package))
    }

    fn package_in(&self, scene: &Scene) -> Option<String> {
        let asked = self.asked.as_str();
        let subscriptions = scene.subscriptions.iter().map(|subscription| {
            (subscription.text("/spec/name").to_owned(), csv::is_subscribed(subscription, asked))
        });
        let csvs = scene.csvs.iter().filter_map(|it| Some((csv::package(it)?, self.includes(it))));
        let plans = scene.plans.iter().map(|plan| {
            (plan.annotation(marks::PACKAGE).to_owned(), plan.texts(PLANNED_CSVS).contains(&asked))
        });
        // A Subscription's old plans tell the package of a CSV that went several upgrades ago.
        let lookups = scene.plans.iter().flat_map(|plan| plan.items("/status/bundleLookups"));
        let lookups = lookups.filter_map(|lookup| {
            Some((
                csv::package_in(lookup.text("/properties"))?,
                lookup.text("/identifier") == asked,
            ))
        });
        let mut candidates = subscriptions.chain(csvs).chain(plans).chain(lookups);
        let found = candidates
            .find(|(package, has_csv)| !package.is_empty() && (package == asked || *has_csv));
        found.map(|(package, _)| package)
    }

    fn plan_in<'a>(
        &self,
        scene: &'a Scene,
        subscription: Option<&Value>,
        csvs: &[&Value],
    ) -> Option<&'a Value> {
        if let Some(subscription) = subscription {
            let name = subscription.text("/status/installPlanRef/name");
            return scene.plans.iter().find(|plan| plan.name() == name);
        }
        let is_current = |name: &&str| match csvs {
            [] => *name == self.asked,
            _ => csvs.iter().any(|csv| csv.name() == *name && !csv::is_replaced(csv, csvs)),
        };
        let plans = scene.plans.iter().filter(|plan| {
            self.is(plan.annotation(marks::PACKAGE))
                || plan.texts(PLANNED_CSVS).iter().any(is_current)
        });
        plans.max_by_key(|plan| plan.text("/metadata/creationTimestamp"))
    }
}

impl<'a> Cast<'a> {
    pub fn is_empty(&self) -> bool {
        self.subscription.is_none() && self.plan.is_none() && self.csvs.is_empty()
    }

    /// The CSV at the end of all upgrades, if it exists yet. One that our plan is to supplant does
    /// not count, even under the same name.
    pub fn last_csv(&self) -> Option<&'a Value> {
        let planned = self.plan.map(|plan| plan.annotation(marks::FINGERPRINT));
        let planned = planned.filter(|fingerprint| !fingerprint.is_empty());
        let subscribed = self.subscription.map(|it| it.text("/status/currentCSV"));
        let subscribed = subscribed.filter(|name| !name.is_empty());
        self.csvs.iter().copied().find(|csv| {
            !csv::is_replaced(csv, &self.csvs)
                && planned.is_none_or(|planned| csv::fingerprint(csv).as_deref() == Some(planned))
                && subscribed.is_none_or(|name| csv.name() == name)
        })
    }
}
