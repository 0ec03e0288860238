//! The options of `render`, and the choice of the namespaces that the operators watch.

use std::collections::BTreeMap;

use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::text::printable;
use crate::toolbox::olm::{InstallMode, Targets};
use crate::toolbox::subscription_config::SubscriptionConfig;

#[derive(Clone, Debug)]
pub struct RenderOptions {
    pub namespace: String,
    pub mode: Option<InstallMode>,
    pub cert_provider: Option<CertProvider>,
    pub create_namespace: bool,
    /// The config of each package. Its bundle holds all of that already, except the annotations of
    /// the Deployments themselves.
    pub configs: BTreeMap<String, SubscriptionConfig>,
}

/// Who issues the serving certificates that OLM would have made.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertProvider {
    CertManager,
    Openshift,
}

impl RenderOptions {
    /// The namespaces that all the operators are to watch. Fails if one of them cannot.
    pub(super) fn targets(&self, bundles: &[Bundle]) -> Result<Targets> {
        let targets = match &self.mode {
            Some(mode) => mode.targets(&self.namespace),
            None => default_mode(bundles)?.targets(&self.namespace),
        };
        for name in &targets.0 {
            // The empty name stands for all namespaces.
            if !name.is_empty() {
                names::checked(name, names::namespace)?;
            }
        }

        for Bundle { csv, .. } in bundles {
            let lacking = csv.lacking_modes(&targets, &self.namespace).join(" and ");
            if !lacking.is_empty() {
                let supported = csv.describe_supported_modes();
                let message = format!("watching {targets} takes {lacking}, but {supported}");
                return Err(ErrorKind::Usage
                    .because(printable(&message))
                    .help("choose an --install-mode that it supports"));
            }
        }
        Ok(targets)
    }
}

/// The widest install mode that all the bundles support.
fn default_mode(bundles: &[Bundle]) -> Result<InstallMode> {
    let supported: Vec<_> = bundles.iter().map(|bundle| bundle.csv.supported_modes()).collect();
    if let Some(mode) = InstallMode::widest(&supported) {
        return Ok(mode);
    }

    let described: Vec<_> =
        bundles.iter().map(|bundle| bundle.csv.describe_supported_modes()).collect();
    let message = format!("no install mode can be chosen for you: {}", described.join("; "));
    Err(ErrorKind::Usage
        .because(printable(&message))
        .help("name the namespaces with --install-mode"))
}
