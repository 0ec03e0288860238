//! The rules for the fields that decide on which node a pod runs.

use std::collections::BTreeSet;

use super::field::{Field, check_unique, duplicates};
use super::metadata;
use crate::names::{DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY, LABEL_VALUE};

const NODE_SELECTOR_OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const REQUIRED_TERMS: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED_TERMS: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn check(pod: Field<'_>) {
    pod.get("nodeName").follows(DNS_SUBDOMAIN);
    pod.get("priorityClassName").follows(DNS_SUBDOMAIN);
    check_preemption_policy(pod.get("preemptionPolicy"));
    let gates = pod.get("schedulingGates").items();
    check_unique(gates.map(|gate| gate.get("name").required().follows(LABEL_KEY)), "gates");

    metadata::check_labels(pod.get("nodeSelector"));
    for toleration in pod.get("tolerations").items() {
        check_toleration(toleration);
    }
    check_node_affinity(pod.path("affinity/nodeAffinity"));
    check_pod_affinity(pod.path("affinity/podAffinity"));
    check_pod_affinity(pod.path("affinity/podAntiAffinity"));
    check_topology_spread(pod.get("topologySpreadConstraints"));
}

pub fn check_preemption_policy(policy: Field<'_>) {
    policy.not_empty().one_of(&["PreemptLowerPriority", "Never"]);
}

fn check_toleration(toleration: Field<'_>) {
    let effect = toleration.get("effect").one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
    if matches!(effect.text(), "" | "NoSchedule" | "PreferNoSchedule") {
        toleration.get("tolerationSeconds").only_for("the effect NoExecute");
    }
    let key = toleration.get("key").follows(LABEL_KEY);
    let value = toleration.get("value");
    let operator = toleration.get("operator").one_of(&["Equal", "Exists", "Lt", "Gt"]).text();
    if operator != "Exists" {
        key.required();
        value.follows(LABEL_VALUE);
    } else if value.has_content() {
        value.report("the operator Exists takes no `value`");
    }
}

fn check_node_affinity(affinity: Field<'_>) {
    check_weights(affinity);
    for term in affinity.get(PREFERRED_TERMS).items() {
        check_node_term(term.get("preference"));
    }
    for selector in affinity.get_each(&[REQUIRED_TERMS]) {
        for term in selector.get("nodeSelectorTerms").required().items() {
            check_node_term(term);
            for expression in term.get("matchExpressions").items() {
                metadata::check_match_values(expression);
            }
        }
    }
}

fn check_node_term(term: Field<'_>) {
    for expression in term.get("matchExpressions").items() {
        metadata::check_match_expression(expression, &NODE_SELECTOR_OPERATORS);
    }
    for expression in term.get("matchFields").items() {
        expression.get("key").required().one_of(&["metadata.name"]);
        expression.get("operator").required().one_of(&["In", "NotIn"]);
        expression.get("values").required().has_at_most(1).items_follow(DNS_SUBDOMAIN);
    }
}

fn check_pod_affinity(affinity: Field<'_>) {
    check_weights(affinity);
    let preferred = affinity.get(PREFERRED_TERMS).items().map(|term| term.get("podAffinityTerm"));
    for term in preferred.chain(affinity.get(REQUIRED_TERMS).items()) {
        term.get("topologyKey").required().follows(LABEL_KEY);
        term.get("namespaces").items_follow(DNS_LABEL);
        metadata::check_selector(term.get("namespaceSelector"));
        check_pod_selector(term, &["matchLabelKeys", "mismatchLabelKeys"]);

        let matched: BTreeSet<&str> = term.get("matchLabelKeys").items().map(Field::text).collect();
        for key in term.get("mismatchLabelKeys").items() {
            if matched.contains(key.text()) {
                key.report("this key is in `matchLabelKeys` too");
            }
        }
    }
}

/// `key_lists` name the lists of labels that are added to the selector.
fn check_pod_selector<'a>(term: Field<'a>, key_lists: &[&'a str]) {
    let selector = term.get("labelSelector");
    metadata::check_selector(selector);
    for keys in term.get_each(key_lists) {
        if keys.items_follow(LABEL_KEY).has_content() {
            selector.required_even_if_empty();
        }
    }
}

fn check_weights(affinity: Field<'_>) {
    for term in affinity.get(PREFERRED_TERMS).items() {
        term.get("weight").required().within(1..=100);
    }
}

fn check_topology_spread<'a>(constraints: Field<'a>) {
    for constraint in constraints.items() {
        constraint.get("maxSkew").required().at_least(1);
        constraint.get("topologyKey").required();
        let action = constraint.get("whenUnsatisfiable").required();
        let min_domains = constraint.get("minDomains").at_least(1);
        if action.one_of(&["DoNotSchedule", "ScheduleAnyway"]).text() == "ScheduleAnyway" {
            min_domains.only_for("a constraint with DoNotSchedule");
        }
        for policy in constraint.get_each(&["nodeAffinityPolicy", "nodeTaintsPolicy"]) {
            policy.required().one_of(&["Honor", "Ignore"]);
        }
        check_pod_selector(constraint, &["matchLabelKeys"]);
    }
    let identity = |constraint: Field<'a>| {
        (constraint.get("topologyKey").text(), constraint.get("whenUnsatisfiable").text())
    };
    for constraint in duplicates(constraints.items(), identity) {
        constraint.report("an earlier constraint has this topologyKey");
    }
}
