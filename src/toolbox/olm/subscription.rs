//! The Subscription, by which OLM installs a package from a catalog and keeps it up to date.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::ObjectExt;
use crate::olm::{Conditions, Csv, TypeMetaOf, null_as_default, olm_resource};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Subscription {
    #[serde(flatten, skip_deserializing)]
    pub types: TypeMetaOf<Self>,
    pub metadata: ObjectMeta,
    #[serde(deserialize_with = "null_as_default")]
    pub spec: SubscriptionSpec,
    pub status: SubscriptionStatus,
}

olm_resource!(Subscription, version = "v1alpha1", kind = "Subscription", plural = "subscriptions");

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SubscriptionSpec {
    #[serde(rename = "name")]
    pub package: String,
    #[serde(rename = "startingCSV")]
    starting_csv: String,
    /// The namespace of the catalog, which is also where OLM unpacks the bundles.
    pub source_namespace: String,
    /// It stays JSON, so that a field which we do not know can be noticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SubscriptionStatus {
    pub state: String,
    #[serde(rename = "currentCSV")]
    pub current_csv: String,
    #[serde(rename = "installedCSV")]
    pub installed_csv: String,
    install_plan_ref: Option<ObjectReference>,
    pub conditions: Conditions,
}

impl Subscription {
    /// Whether the Subscription has installed the CSV `name`, or is about to.
    pub fn manages(&self, name: &str) -> bool {
        self.spec.starting_csv == name
            || self.status.current_csv == name
            || self.status.installed_csv == name
    }

    /// Whether the Subscription is for the package, or manages one of its `csvs`.
    pub fn concerns(&self, package: &str, csvs: &[&Csv]) -> bool {
        self.spec.package == package || csvs.iter().any(|csv| self.manages(csv.name()))
    }

    /// The name of the Subscription's latest InstallPlan.
    pub fn install_plan_name(&self) -> Option<&str> {
        self.status.install_plan_ref.as_ref()?.name.as_deref()
    }
}
