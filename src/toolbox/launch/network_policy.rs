//! Finds out whether OLM's NetworkPolicy would keep our pod from its registry. No I/O.
//!
//! OLM 0.32 to 0.40 puts a policy into the namespace of each CatalogSource. It selects pods with
//! the labels of an unpack Job, and lets them reach port 6443 and nothing else.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyEgressRule};
use kube::core::SelectorExt;

use crate::error::{ErrorKind, Result};
use crate::k8s::ObjectExt;
use crate::reason::Reason;
use crate::toolbox::object_ext::MetadataExt;
use crate::toolbox::olm::compile_selector;
use crate::toolbox::olm::labels::{MANAGED, UNPACK_REF};

/// Whether a pod that pulls may have the label `olm.managed`. Fails if the pod cannot reach a
/// registry either with or without it.
pub fn allows_managed_label(
    policies: &[NetworkPolicy],
    other_labels: BTreeMap<String, String>,
) -> Result<bool> {
    let mut unmanaged = other_labels;
    unmanaged.insert(UNPACK_REF.into(), "true".into());
    let mut managed = unmanaged.clone();
    managed.insert(MANAGED.into(), "true".into());

    let (olms, others): (Vec<_>, Vec<_>) = policies
        .iter()
        .filter(|policy| limits_egress(policy, &managed))
        .partition(|policy| is_olms_port_policy(policy));
    let Some(olms) = olms.first() else { return Ok(true) };

    // Policies add up, and we cannot tell what another policy's rules allow.
    if others.iter().any(|policy| !egress_rules(policy).is_empty()) {
        return Ok(true);
    }
    if !policies.iter().any(|policy| limits_egress(policy, &unmanaged)) {
        return Ok(false);
    }
    Err(ErrorKind::Refused
        .because(format!(
            "networkpolicy/{} lets unpack pods reach only the API server, as in OLM 0.32 to 0.40, \
             and no other policy lets ours reach a registry",
            olms.name()
        ))
        .reason(Reason::BlockedByNetworkPolicy)
        .help("pass --pull-by node, upgrade OLM, or add a NetworkPolicy that allows the pull"))
}

/// Whether the policy is OLM's and allows only certain ports.
fn is_olms_port_policy(policy: &NetworkPolicy) -> bool {
    let names_ports =
        |rule: &NetworkPolicyEgressRule| rule.ports.as_ref().is_some_and(|ports| !ports.is_empty());
    policy.label(MANAGED) == "true" && egress_rules(policy).iter().all(names_ports)
}

fn egress_rules(policy: &NetworkPolicy) -> &[NetworkPolicyEgressRule] {
    policy.spec.as_ref().and_then(|spec| spec.egress.as_deref()).unwrap_or_default()
}

/// Whether the policy applies to the egress of a pod that has these labels.
fn limits_egress(policy: &NetworkPolicy, labels: &BTreeMap<String, String>) -> bool {
    let Some(spec) = &policy.spec else { return false };
    if !spec.policy_types.iter().flatten().any(|policy_type| policy_type == "Egress") {
        return false;
    }
    let selector = compile_selector(&spec.pod_selector.clone().unwrap_or_default());
    selector.is_ok_and(|selector| selector.matches(labels))
}
