//! The Subscription, by which OLM installs a package from a catalog and keeps it up to date.

use serde::Deserialize;

use crate::k8s::{Conditions, Kind, Object, ObjectRef, resource};

pub type Subscription = Object<SubscriptionSpec, SubscriptionStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct SubscriptionSpec {
    #[serde(rename = "name")]
    pub package: String,
    starting_csv: String,
    /// Where its catalog is, and so where OLM unpacks its bundles.
    pub source_namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct SubscriptionStatus {
    pub state: String,
    pub current_csv: String,
    pub installed_csv: String,
    pub install_plan_ref: ObjectRef,
    pub conditions: Conditions,
}

resource!(Subscription, Kind::SUBSCRIPTION);

impl Subscription {
    /// Whether it has installed the CSV `name`, or is about to.
    pub fn manages(&self, name: &str) -> bool {
        let status = &self.status;
        [&*self.spec.starting_csv, &status.current_csv, &status.installed_csv].contains(&name)
    }
}
