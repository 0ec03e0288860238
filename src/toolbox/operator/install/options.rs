//! What the user chose for an install.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::names::NamespacedName;
use crate::pack::PackOptions;
use crate::toolbox::olm::{InstallMode, OperatorGroupSpec};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Option<InstallMode>,
    pub selector: Option<LabelSelector>,
    pub create_namespace: bool,
    pub pull_secrets: Vec<NamespacedName>,
    pub allow_downgrade: bool,
    pub allow_data_loss: bool,
    pub take_ownership: bool,
    pub pack: PackOptions,
    pub wait: bool,
}

impl Options {
    /// The OperatorGroup that the flags ask for in the namespace `own`, if they ask for one.
    pub fn group(&self, own: &str) -> Option<OperatorGroupSpec> {
        let selecting = |it| OperatorGroupSpec { selector: Some(it), ..Default::default() };
        self.mode.as_ref().map(|mode| mode.spec(own)).or(self.selector.clone().map(selecting))
    }
}
