//! Reports a CRD whose resources are newly sent for conversion to somebody else than the operator.
//!
//! Whoever converts the resources reads them all, and can rewrite them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::{Changes, Code};
use crate::bundle::Bundle;
use crate::k8s::{Json, field};
use crate::toolbox::olm::generated::service_name;

/// What the new version serves by itself.
pub struct Servers<'a> {
    /// OLM points these CRDs at the operator, whichever Service they name.
    converted_crds: BTreeSet<&'a str>,
    services: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Destination<'a> {
    Url(&'a str),
    Service { namespace: &'a str, name: &'a str },
}

impl<'a> Servers<'a> {
    pub fn of(bundle: &'a Bundle) -> Self {
        let mut services: BTreeSet<String> =
            bundle.csv.servers().into_iter().map(service_name).collect();
        for (_, object) in bundle.objects() {
            if object.kind == "Service" {
                services.insert(object.name.clone());
            }
        }
        Self { converted_crds: bundle.csv.converted_crds().map(String::as_str).collect(), services }
    }

    /// `old` is the CRD whose conversion has been in force so far, if there is one.
    pub fn compare_conversion(&self, old: Option<&Value>, new: &Value, changes: &mut Changes<'_>) {
        let before = old.and_then(destination);
        let receiver = match destination(new) {
            same if same == before => return,
            None => return,
            Some(Destination::Url(url)) => url.to_owned(),
            Some(Destination::Service { namespace, name }) => {
                // Nothing says where the operator is installed, but it does not move.
                let moves = matches!(
                    before,
                    Some(Destination::Service { namespace: earlier, .. }) if earlier != namespace
                );
                let is_own = self.services.contains(name) && !moves;
                if is_own || self.converted_crds.contains(new.text("metadata/name")) {
                    return;
                }
                format!("the Service {name} in {namespace}")
            }
        };
        let message = format!("its resources are now sent to {receiver} for conversion");
        changes.add(Code::ConversionRedirected, message);
    }
}

fn destination(crd: &Value) -> Option<Destination<'_>> {
    // Go matches these fields in any letter case.
    let at = |path: &str| path.split('/').fold(crd.at("spec/conversion"), field);
    let is_v1beta1 = crd.text("apiVersion").ends_with("v1beta1");
    let client = if is_v1beta1 { "webhookClientConfig" } else { "webhook/clientConfig" };
    let text = |path| at(&format!("{client}/{path}")).text("");

    if at("strategy") != "Webhook" {
        return None;
    }
    Some(match text("url") {
        "" => Destination::Service {
            namespace: text("service/namespace"),
            name: text("service/name"),
        },
        url => Destination::Url(url),
    })
}
