//! How an InstallPlan's step identifies an object.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::csv::Csv;
use crate::k8s::Kind;

impl Kind {
    pub const CSV: Self = Self::of::<Csv>();
    /// This is spelled out, because only the toolbox has a struct for Subscriptions.
    pub const SUBSCRIPTION: Self = Self {
        group: Cow::Borrowed("operators.coreos.com"),
        version: Cow::Borrowed("v1alpha1"),
        name: Cow::Borrowed("Subscription"),
        plural: Cow::Borrowed("subscriptions"),
        namespaced: true,
    };
}

/// In a plan, the kind `Secret` means a catalog's pull secret. A bundle's own Secret has this kind.
const BUNDLE_SECRET: &str = "BundleSecret";

/// The kinds for which OLM has a typed client, so that it ignores the manifest's `apiVersion`.
const BUILT_IN_KINDS: [Kind; 10] = [
    Kind::CSV,
    Kind::SUBSCRIPTION,
    Kind::CONFIG_MAP,
    Kind::SECRET,
    Kind::SERVICE_ACCOUNT,
    Kind::SERVICE,
    Kind::ROLE,
    Kind::ROLE_BINDING,
    Kind::CLUSTER_ROLE,
    Kind::CLUSTER_ROLE_BINDING,
];

/// The type and the name of one object that OLM is to create.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

impl Step {
    pub fn from_parts(api_version: &str, kind: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = if kind == "Secret" { BUNDLE_SECRET } else { kind };
        Self { group: group.into(), version: version.into(), kind: kind.into(), name: name.into() }
    }

    pub fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.name || (self.kind == BUNDLE_SECRET && *kind == Kind::SECRET)
    }

    /// The object's kind, if OLM creates such objects without regard to their `apiVersion`.
    pub fn built_in_kind(&self) -> Option<Kind> {
        BUILT_IN_KINDS.into_iter().find(|kind| self.is(kind))
    }
}
