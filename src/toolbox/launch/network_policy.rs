//! Whether OLM's network policy would keep our pod from its registry. No I/O.
//!
//! From 0.32 to 0.40, OLM gives the namespace of each CatalogSource a policy for pods with the labels
//! of an unpack Job, which lets them reach port 6443 and nothing else.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{ErrorKind, Result};
use crate::k8s::{Kind, Object, resource};
use crate::olm::labels::{MANAGED, UNPACK_REF};
use crate::toolbox::olm::compile_selector;

pub type NetworkPolicy = Object<NetworkPolicySpec>;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NetworkPolicySpec {
    pod_selector: Value,
    policy_types: Vec<String>,
    egress: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Rule {
    ports: Vec<Value>,
}

resource!(NetworkPolicy, Kind::NETWORK_POLICY);

/// Whether a pod that pulls is to have the label `olm.managed`. Fails if it is cut off either way.
pub fn may_be_managed(all: &[NetworkPolicy]) -> Result<bool> {
    let selecting = |keys: &[&str]| {
        let labels =
            BTreeMap::from_iter(keys.iter().map(|key| ((*key).to_owned(), "true".to_owned())));
        Vec::from_iter(all.iter().filter(|policy| limits_egress_of(policy, &labels)))
    };
    let with_label = selecting(&[MANAGED, UNPACK_REF]);
    let is_olms = |it: &&&NetworkPolicy| {
        it.label(MANAGED) == "true" && it.spec.egress.iter().all(|rule| !rule.ports.is_empty())
    };
    let Some(narrow) = with_label.iter().find(is_olms) else { return Ok(true) };
    // Policies add up, and we cannot tell where another one's rules lead.
    if with_label.iter().any(|it| !is_olms(&it) && !it.spec.egress.is_empty()) {
        return Ok(true);
    }
    if selecting(&[UNPACK_REF]).is_empty() {
        return Ok(false);
    }
    let what =
        format!("networkpolicy/{} lets unpack pods reach only the API server", narrow.name());
    Err(ErrorKind::Refused
        .because(format!(
            "{what}, as in OLM 0.32 to 0.40, and no other policy lets ours reach a registry"
        ))
        .help("pass --pull-by node, upgrade OLM, or add a NetworkPolicy that allows the pull"))
}

fn limits_egress_of(policy: &NetworkPolicy, labels: &BTreeMap<String, String>) -> bool {
    let selector = serde_json::from_value::<LabelSelector>(policy.spec.pod_selector.clone());
    policy.spec.policy_types.iter().any(|it| it == "Egress")
        && compile_selector(&selector.unwrap_or_default()).is_ok_and(|it| it.matches(labels))
}
