//! The rules for a Deployment's pod as a whole.

use std::collections::BTreeSet;

use super::container::{self, PodSettings};
use super::field::{Field, check_unique, duplicates};
use super::network::IP_ADDRESS;
use super::{resources, scheduling, security, volume};
use crate::bundle::Code;
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY, Rule};

const DEFAULT_GRACE_PERIOD_SECONDS: i64 = 30;
const DNS_POLICIES: [&str; 4] = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];
const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";
const DELETION_COST_ANNOTATION: &str = "controller.kubernetes.io/pod-deletion-cost";

const SEARCH_DOMAIN: Rule = Rule {
    holds: |text| {
        let domain = text.strip_suffix('.').unwrap_or(text);
        text == "." || names::is_dns_subdomain(&domain.replace('_', "a"))
    },
    words: "a domain in lower case",
};
const APP_ARMOR_PROFILE: Rule = Rule {
    holds: |text| {
        matches!(text, "runtime/default" | "unconfined") || text.starts_with("localhost/")
    },
    words: "runtime/default, unconfined or localhost/NAME",
};
const DELETION_COST: Rule =
    Rule { holds: |text| text.parse::<i32>().is_ok(), words: "a whole number in quotes" };

/// The two flags are described at [`PodSettings`].
pub fn check(pod: Field<'_>, gets_certificates: bool, will_run: bool) {
    let grace_period = pod.get("terminationGracePeriodSeconds").integer();
    let settings = PodSettings {
        volumes: volume::check_all(pod.get("volumes"), gets_certificates),
        security: security::check_pod(pod),
        uses_host_network: pod.get("hostNetwork").is_true(),
        grace_period_seconds: grace_period.unwrap_or(DEFAULT_GRACE_PERIOD_SECONDS),
        resource_claims: check_resource_claims(pod.get("resourceClaims")),
        will_run,
        gets_certificates,
    };
    let containers = pod.get("containers").required();
    check_unique(container_names(pod), "containers");
    for container in pod.get("initContainers").items() {
        container::check_init(container, &settings);
    }
    for container in containers.items() {
        container::check_main(container, &settings);
    }
    resources::check(pod.get("resources"), &settings.resource_claims);
    check_host_ports(containers, settings.uses_host_network && will_run);

    pod.get("restartPolicy").one_of(&["Always"]);
    pod.get("runtimeClassName").not_empty().follows(DNS_SUBDOMAIN);
    for gate in pod.get("readinessGates").items() {
        gate.get("conditionType").required().follows(LABEL_KEY);
    }
    for field in pod.get_each(&["activeDeadlineSeconds", "ephemeralContainers"]) {
        if field.has_content() {
            field.report_key(format_args!("a Deployment's pod may not have {field}"));
        }
    }
    check_dns(pod);
    for (list, key) in [("imagePullSecrets", "name"), ("hostAliases", "ip")] {
        let entries = pod.get(list).with_code(Code::RepeatedEntry).items();
        check_unique(entries.map(|entry| entry.get(key)), list);
    }
    scheduling::check(pod);
}

/// A few annotations of a pod have rules of their own.
pub fn check_annotations(annotations: Field<'_>, pod: Field<'_>) {
    let containers: BTreeSet<&str> = container_names(pod).map(Field::text).collect();
    for annotation in annotations.members() {
        if let Some(name) = annotation.key.strip_prefix(APP_ARMOR_ANNOTATION) {
            annotation.follows(APP_ARMOR_PROFILE);
            if !containers.contains(name) {
                annotation.report_key(format_args!("the pod has no container named {name:.63}"));
            }
        } else if annotation.key == DELETION_COST_ANNOTATION {
            annotation.required().follows(DELETION_COST);
        }
    }
}

fn container_names(pod: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    let containers = pod.get("initContainers").items().chain(pod.get("containers").items());
    containers.map(|container| container.get("name"))
}

/// On the host's network, each of a container's ports is a port of the host.
fn check_host_ports<'a>(containers: Field<'a>, uses_host_network: bool) {
    let key = if uses_host_network { "containerPort" } else { "hostPort" };
    let ports = containers.items().flat_map(|container| container.get("ports").items());
    let on_host = ports.filter(|port| port.get(key).integer().unwrap_or(0) != 0);
    let identity = |port: Field<'a>| {
        let protocol = Some(port.get("protocol").text()).filter(|name| *name != "TCP");
        (port.get(key).integer(), protocol.unwrap_or_default(), port.get("hostIP").text())
    };
    for port in duplicates(on_host, identity) {
        port.get(key).report("the pod uses this port of the host twice");
    }
}

/// Returns the names of the claims.
fn check_resource_claims(claims: Field<'_>) -> BTreeSet<&str> {
    let sources = ["resourceClaimName", "resourceClaimTemplateName"];
    for claim in claims.items() {
        claim.get("name").required().follows(DNS_LABEL);
        claim.has_exactly_one_of(&sources);
        for source in claim.get_each(&sources) {
            source.required().follows(DNS_SUBDOMAIN);
        }
    }
    let names = claims.items().map(|claim| claim.get("name"));
    check_unique(names.clone(), "claims");
    names.map(Field::text).collect()
}

fn check_dns(pod: Field<'_>) {
    pod.get("hostname").follows(DNS_LABEL);
    pod.get("subdomain").follows(DNS_LABEL);
    for alias in pod.get("hostAliases").items() {
        alias.get("ip").required().follows(IP_ADDRESS);
        alias.get("hostnames").items_follow(DNS_SUBDOMAIN);
    }

    let config = pod.get("dnsConfig");
    let nameservers = config.get("nameservers").has_at_most(3).items_follow(IP_ADDRESS);
    if pod.get("dnsPolicy").one_of(&DNS_POLICIES).text() == "None" {
        nameservers.with_remedy("list them under dnsConfig, since dnsPolicy is None").required();
    }
    config.get("searches").has_at_most(32).items_follow(SEARCH_DOMAIN);
    for option in config.get("options").items() {
        option.get("name").required();
    }
}
