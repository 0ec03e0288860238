//! One operator in one namespace: the input from which its objects are generated.

use kube::core::ObjectMeta;
use serde_json::Value;

use super::certificates::Certificates;
use super::options::RenderOptions;
use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::names::{self, MAX_SUBDOMAIN_LENGTH, is_dns_subdomain};
use crate::olm::Csv;
use crate::text::printable;
use crate::toolbox::names::readable_label;
use crate::toolbox::olm::Targets;
use crate::toolbox::subscription_config::SubscriptionConfig;

pub struct Operator<'a> {
    pub package: &'a str,
    pub csv: &'a Csv,
    /// The whole CSV, including the fields that [`Csv`] lacks.
    pub csv_json: Value,
    pub namespace: &'a str,
    pub targets: &'a Targets,
    pub config: Option<&'a SubscriptionConfig>,
    /// This is `None` only if the operator needs no certificate.
    pub certificates: Option<Certificates<'a>>,
}

impl<'a> Operator<'a> {
    pub fn new(
        bundle: &'a Bundle,
        options: &'a RenderOptions,
        targets: &'a Targets,
    ) -> Result<Self> {
        let csv = &bundle.csv;
        if options.cert_provider.is_none() && !csv.servers().is_empty() {
            let served = if csv.spec.webhooks.is_empty() { "an API" } else { "a webhook" };
            let message = format!("{} serves {served}, which needs a certificate", bundle.name());
            return Err(ErrorKind::Usage
                .because(printable(&message))
                .help("say who issues it, with --cert-provider cert-manager or openshift"));
        }

        let namespace = options.namespace.as_str();
        Ok(Self {
            package: bundle.package(),
            csv,
            csv_json: bundle.decoded_csv()?,
            namespace,
            targets,
            config: options.configs.get(bundle.package()),
            certificates: options
                .cert_provider
                .map(|provider| Certificates { provider, namespace }),
        })
    }

    pub fn watches_all_namespaces(&self) -> bool {
        *self.targets == Targets::all()
    }

    /// `NAME.PACKAGE.NAMESPACE`, for an object that lives outside the operator's namespace. The
    /// name stays the same across versions, and differs between installs in two namespaces.
    pub fn qualified_name(&self, name: &str) -> String {
        let mut prefix = format!("{name}.{}", readable_label(self.package));
        if !is_dns_subdomain(&prefix) || prefix.len() + self.namespace.len() >= MAX_SUBDOMAIN_LENGTH
        {
            prefix = names::generated(&prefix, &prefix);
        }
        format!("{prefix}.{}", self.namespace)
    }
}

/// The metadata of a cluster-scoped object.
pub fn named(name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

/// The metadata of a namespaced object.
pub fn named_in(namespace: &str, name: impl Into<String>) -> ObjectMeta {
    ObjectMeta { namespace: Some(namespace.into()), ..named(name) }
}
