//! What the user chose for a rendering.

use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::names::{checked, namespace};
use crate::text::printable;
use crate::toolbox::olm::{InstallMode, Targets};

#[derive(Clone, Debug)]
pub struct Options {
    pub namespace: String,
    pub mode: Option<InstallMode>,
    pub cert_provider: Option<CertProvider>,
    pub create_namespace: bool,
}

/// Who issues the serving certificates that OLM would have made.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertProvider {
    CertManager,
    Openshift,
}

impl Options {
    /// The namespaces that all the operators are to watch.
    pub(super) fn targets(&self, bundles: &[Bundle]) -> Result<Targets> {
        let refuse = |what: String, help| ErrorKind::Usage.because(printable(&what)).help(help);
        let csvs = bundles.iter().map(|it| &it.csv);
        let widest =
            InstallMode::widest(&Vec::from_iter(csvs.clone().map(|it| it.supported_modes())));
        let Some(mode) = self.mode.clone().or(widest) else {
            let supported = Vec::from_iter(csvs.map(|it| it.describe_supported_modes())).join("; ");
            let what = format!("no install mode can be chosen for you: {supported}");
            return Err(refuse(what, "name the namespaces with --install-mode"));
        };
        let targets = mode.targets(&self.namespace);
        for name in targets.0.iter().filter(|name| !name.is_empty()) {
            checked(name, namespace)?;
        }
        for csv in csvs {
            let lacking = csv.lacking_modes(&targets, &self.namespace).join(" and ");
            if !lacking.is_empty() {
                let supported = csv.describe_supported_modes();
                let what = format!("watching {targets} takes {lacking}, but {supported}");
                return Err(refuse(what, "choose an --install-mode that it supports"));
            }
        }
        Ok(targets)
    }
}
