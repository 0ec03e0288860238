//! What the user chose for an install.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::k8s::ExtraMetadata;
use crate::names::NamespacedName;
use crate::olm::InstallPlan;
use crate::pack::PackOptions;
use crate::toolbox::olm::{InstallMode, OperatorGroupSpec};

#[derive(Clone, Debug, Default)]
pub struct InstallOptions {
    pub mode: Option<InstallMode>,
    pub selector: Option<LabelSelector>,
    pub create_namespace: bool,
    pub pull_secrets: Vec<NamespacedName>,
    pub allow_downgrade: bool,
    pub allow_data_loss: bool,
    pub allow_outage: bool,
    pub take_ownership: bool,
    pub pack: PackOptions,
    pub wait: bool,
    pub extra_metadata: ExtraMetadata,
    /// The user's plan, which gets the steps of all bundles. Otherwise each gets a plan of our own.
    pub named_plan: Option<InstallPlan>,
}

impl InstallOptions {
    /// The OperatorGroup that the flags ask for in `namespace`, if they ask for one.
    pub fn group_spec(&self, namespace: &str) -> Option<OperatorGroupSpec> {
        if let Some(mode) = &self.mode {
            return Some(mode.spec(namespace));
        }
        let selector = self.selector.clone()?;
        Some(OperatorGroupSpec { selector: Some(selector), ..OperatorGroupSpec::default() })
    }
}
