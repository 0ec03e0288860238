//! The steps of an InstallPlan for a bundle. No I/O.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::rbac::Permission;
use crate::bundle::{Bundle, Object};
use crate::cluster::Kind;
use crate::error::Result;
use crate::json::Fields;

/// In a plan, `Secret` means a catalog's pull secret, so OLM calls a bundle's own this.
const BUNDLE_SECRET: &str = "BundleSecret";

/// One object that OLM is to create.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Step {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

impl Step {
    pub(super) fn new(kind: &Kind, name: &str) -> Self {
        Self::from_parts(&kind.api_version(), &kind.name, name)
    }

    pub(super) fn of(object: &Object) -> Self {
        Self::from_parts(&object.api_version, &object.kind, &object.name)
    }

    fn from_parts(api_version: &str, kind: &str, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = if kind == "Secret" { BUNDLE_SECRET } else { kind };
        Self { group: group.into(), version: version.into(), kind: kind.into(), name: name.into() }
    }

    pub(super) fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.name
    }

    /// Two versions of a bundle may spell one object's `apiVersion` differently.
    pub(super) fn is_same_object(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    /// The kind, where OLM has a client of its own for it and ignores the manifest's `apiVersion`.
    pub(super) fn built_in_kind(&self) -> Option<Kind> {
        if self.kind == BUNDLE_SECRET {
            return Some(Kind::SECRET);
        }
        let kinds = [
            Kind::CSV,
            Kind::SUBSCRIPTION,
            Kind::CONFIG_MAP,
            Kind::SERVICE_ACCOUNT,
            Kind::SERVICE,
            Kind::ROLE,
            Kind::ROLE_BINDING,
            Kind::CLUSTER_ROLE,
            Kind::CLUSTER_ROLE_BINDING,
        ];
        kinds.into_iter().find(|kind| self.is(kind))
    }
}

/// One for each of the bundle's own objects.
pub(super) fn own_steps(bundle: &Bundle) -> impl Iterator<Item = Step> {
    bundle.objects().map(|(_, object)| Step::of(object))
}

/// The steps that OLM would make, in an order in which each finds what it needs: the CRDs, the CSV,
/// the objects that the CSV is to own, and last the permissions, whose arrival starts the operator.
pub fn steps(bundle: &Bundle, namespace: &str) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = own_steps(bundle).collect();
    steps.sort_by_key(|step| (!step.is(&Kind::CRD), !step.is(&Kind::CSV)));

    let csv = bundle.csv.name();
    let namespaced = Permission::all_in(&bundle.csv, "permissions");
    let global = Permission::all_in(&bundle.csv, "clusterPermissions");
    let accounts: BTreeSet<&str> =
        namespaced.iter().chain(&global).map(|it| it.service_account_name).collect();
    let accounts = accounts.into_iter().filter(|account| *account != "default");
    steps.extend(accounts.map(|account| Step::new(&Kind::SERVICE_ACCOUNT, account)));
    for permission in &namespaced {
        let name = permission.role_name(csv)?;
        steps.extend([Kind::ROLE, Kind::ROLE_BINDING].map(|kind| Step::new(&kind, &name)));
    }
    for permission in &global {
        let name = permission.cluster_role_name(csv, namespace)?;
        steps.extend(
            [Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING].map(|kind| Step::new(&kind, &name)),
        );
    }
    Ok(steps)
}
