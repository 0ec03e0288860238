//! One operator in one namespace: all that its objects are made from, and their names.

use serde_json::Value;

use super::certificates::Certificates;
use super::options::Options;
use crate::bundle::Bundle;
use crate::error::{ErrorKind, Result};
use crate::names::{MAX_SUBDOMAIN_LENGTH, generated, is_dns_subdomain, readable_label};
use crate::olm::Csv;
use crate::text::printable;
use crate::toolbox::olm::Targets;

pub struct Install<'a> {
    pub bundle: &'a Bundle,
    pub csv: &'a Csv,
    /// The whole of the CSV.
    pub json: Value,
    pub namespace: &'a str,
    pub targets: &'a Targets,
    /// `None` only if nothing needs one.
    pub certificates: Option<Certificates<'a>>,
}

impl<'a> Install<'a> {
    pub fn new(bundle: &'a Bundle, options: &'a Options, targets: &'a Targets) -> Result<Self> {
        let (csv, namespace) = (&bundle.csv, &*options.namespace);
        if options.cert_provider.is_none() && !csv.servers().is_empty() {
            let served = if csv.spec.webhooks.is_empty() { "an API" } else { "a webhook" };
            let what = format!("{} serves {served}, which needs a certificate", bundle.name());
            return Err(ErrorKind::Usage
                .because(printable(&what))
                .help("say who issues it, with --cert-provider cert-manager or openshift"));
        }
        let certificates =
            options.cert_provider.map(|provider| Certificates { provider, namespace });
        Ok(Self { bundle, csv, json: bundle.decoded_csv()?, namespace, targets, certificates })
    }

    /// `NAME.PACKAGE.NAMESPACE`, for an object that lives outside the operator's namespace. It is
    /// the same in every version, and another in every other namespace.
    pub fn qualified(&self, name: &str) -> String {
        let stem = format!("{name}.{}", readable_label(self.bundle.package()));
        let fits =
            is_dns_subdomain(&stem) && stem.len() + self.namespace.len() < MAX_SUBDOMAIN_LENGTH;
        format!("{}.{}", if fits { stem } else { generated(&stem, &stem) }, self.namespace)
    }
}
