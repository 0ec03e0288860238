//! Reports a CRD whose resources are newly sent for conversion to somebody else than the operator.
//!
//! Whoever converts the resources reads them all, and can rewrite them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{Changes, Code};
use super::pair::Pair;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::k8s::{Json, field};
use crate::olm::Csv;
use crate::toolbox::olm::generated::service_name;

/// What the new version serves by itself.
pub struct Servers<'a> {
    /// OLM points these CRDs at the operator, whichever Service they name.
    converted_crds: BTreeSet<&'a str>,
    /// The Services that lead to the operator's pods.
    services: BTreeSet<String>,
    /// The shipped Services that lead elsewhere, and not to where they led before.
    redirected_services: BTreeSet<String>,
}

/// Where a Service sends its requests.
#[derive(PartialEq)]
enum Backend {
    Operator,
    ExternalName(String),
    /// Holds the selector.
    OtherPods(Value),
}

#[derive(Clone, Copy, PartialEq)]
enum Destination<'a> {
    Url(&'a str),
    Service { namespace: &'a str, name: &'a str },
}

impl<'a> Servers<'a> {
    pub fn of(bundles: Pair<&'a Bundle>) -> Result<Self> {
        let Pair { old, new } = bundles.try_map(backends_by_service)?;
        let mut servers = Self {
            converted_crds: bundles.new.csv.converted_crds().map(String::as_str).collect(),
            services: BTreeSet::new(),
            redirected_services: BTreeSet::new(),
        };
        for (name, backend) in new {
            if backend == Backend::Operator {
                servers.services.insert(name);
            } else if old.get(&name) != Some(&backend) {
                servers.redirected_services.insert(name);
            }
        }
        Ok(servers)
    }

    /// If so, a CRD that has not changed may be affected too.
    pub fn has_redirected_service(&self) -> bool {
        !self.redirected_services.is_empty()
    }

    /// `old` is the CRD whose conversion has been in force so far, if there is one.
    pub fn compare_conversion(&self, old: Option<&Value>, new: &Value, changes: &mut Changes<'_>) {
        let before = old.and_then(destination);
        let after = destination(new);
        let is_redirected = matches!(
            after,
            Some(Destination::Service { name, .. }) if self.redirected_services.contains(name)
        );
        let receiver = match after {
            same if same == before && !is_redirected => return,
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
                let remark =
                    if is_redirected { ", which leads to none of the CSV's pods," } else { "" };
                format!("the Service {name} in {namespace}{remark}")
            }
        };
        let message = format!("its resources are now sent to {receiver} for conversion");
        changes.add(Code::ConversionRedirected, message);
    }
}

fn backends_by_service(bundle: &Bundle) -> Result<BTreeMap<String, Backend>> {
    let mut backends = BTreeMap::new();
    for (key, entry) in bundle.shipped() {
        if key.kind != "Service" {
            continue;
        }
        let service = entry.decoded()?;
        let selector = service.at("spec/selector");
        let backend = if service.text("spec/type") == "ExternalName" {
            Backend::ExternalName(service.text("spec/externalName").into())
        } else if selects_a_pod(selector, &bundle.csv) {
            Backend::Operator
        } else {
            Backend::OtherPods(selector.clone())
        };
        backends.insert(key.name.to_owned(), backend);
    }
    // OLM replaces a shipped Service that has the name of one of its own.
    for server in bundle.csv.servers() {
        backends.insert(service_name(server), Backend::Operator);
    }
    Ok(backends)
}

/// A Service with an empty selector selects nothing.
fn selects_a_pod(selector: &Value, csv: &Csv) -> bool {
    let deployments = csv.strategy().deployments.iter();
    let mut pod_labels = deployments
        .filter_map(|deployment| deployment.spec.template.metadata.as_ref()?.labels.as_ref());
    selector.members("").next().is_some()
        && pod_labels.any(|labels| {
            selector
                .members("")
                .all(|(key, value)| labels.get(key).is_some_and(|label| value == label))
        })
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
