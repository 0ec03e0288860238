//! The rules for ports, Services and NetworkPolicies.

use std::net::IpAddr;

use super::field::{Field, check_unique, duplicates};
use super::metadata;
use crate::names::{DNS_LABEL, PORT_NAME, Rule};
use crate::yaml::Expected;

pub const PROTOCOLS: [&str; 3] = ["TCP", "UDP", "SCTP"];
pub const IP_ADDRESS: Rule = Rule { holds: is_ip_address, words: "an IP address" };
const CIDR: Rule = Rule { holds: is_cidr, words: "a range such as 10.0.0.0/8" };

fn is_ip_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}

fn is_cidr(text: &str) -> bool {
    text.split_once('/')
        .is_some_and(|(address, bits)| is_ip_address(address) && bits.parse::<u8>().is_ok())
}

/// For a field that holds a number or the name of a container's port.
pub fn check_target_port(port: Field<'_>) {
    match port.if_string() {
        Some(text) if text.parse::<u16>().is_ok() => {
            port.report_expected(Expected::NumberOr("a port's name"));
        }
        Some(_) => {
            port.follows(PORT_NAME);
        }
        None => {
            port.within(1..=65535);
        }
    }
}

/// `number_key` is the field of each port that holds its number.
pub fn check_duplicate_ports<'a>(ports: Field<'a>, number_key: &'a str) {
    let identity = |port: Field<'a>| {
        let number = port.get(number_key).integer();
        match port.get("protocol").text() {
            "" => (number, "TCP"),
            protocol => (number, protocol),
        }
    };
    let numbered = ports.items().filter(|port| port.get(number_key).is_set());
    for port in duplicates(numbered, identity) {
        port.get(number_key).report("an earlier port has the same number and protocol");
    }
}

pub fn check_service(spec: Field<'_>) {
    let types = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"];
    let service_type = spec.get("type").one_of(&types).text();
    let is_cluster_ip = matches!(service_type, "" | "ClusterIP");
    let is_headless = spec.get("clusterIP").text() == "None";
    let ports = spec.get("ports");
    if service_type != "ExternalName" && !is_headless {
        ports.required();
    }

    let selector = spec.get("selector");
    let match_labels = selector.get("matchLabels");
    if match_labels.is_set() {
        match_labels
            .with_remedy("put the labels directly under `selector`")
            .report("a Service's selector has no `matchLabels`");
    } else {
        metadata::check_labels(selector);
    }

    if !is_headless {
        spec.get("clusterIP").follows(Rule { words: "None or an IP address", ..IP_ADDRESS });
    }
    for address in spec.get("externalIPs").items() {
        address.follows(IP_ADDRESS);
    }
    for family in spec.get("ipFamilies").items() {
        family.one_of(&["IPv4", "IPv6"]);
    }
    if is_cluster_ip && !spec.get("externalIPs").has_content() {
        for field in spec.get_each(&["externalTrafficPolicy", "loadBalancerSourceRanges"]) {
            if field.has_content() {
                field.report(format_args!("a Service of the type ClusterIP has no {field}"));
            }
        }
    }
    spec.check_for_typos(&["selector", "ports", "type", "clusterIP", "clusterIPs"]);
    check_service_ports(ports, is_cluster_ip);
}

fn check_service_ports(ports: Field<'_>, is_cluster_ip: bool) {
    check_unique(ports.items().map(|port| port.get("name").follows(DNS_LABEL)), "ports");
    check_duplicate_ports(ports, "port");

    let needs_names = ports.items().count() > 1;
    for port in ports.items() {
        port.get("port").required().within(1..=65535);
        port.get("protocol").one_of(&PROTOCOLS);
        if needs_names {
            port.get("name")
                .with_remedy("name each port, since the Service has several")
                .required();
        }
        // A targetPort of 0 means the same number as `port`.
        let target_port = port.get("targetPort");
        if target_port.node().is_some_and(|node| node.integer() != Some(0)) {
            check_target_port(target_port);
        }
        let node_port = port.get("nodePort");
        if is_cluster_ip && node_port.integer().is_some_and(|number| number != 0) {
            node_port.report("a Service of the type ClusterIP has no `nodePort`");
        }
    }
}

pub fn check_network_policy(spec: Field<'_>) {
    metadata::check_selector(spec.get("podSelector"));
    for policy_type in spec.get("policyTypes").items() {
        policy_type.one_of(&["Ingress", "Egress"]);
    }
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.get(direction).items() {
            for port in rule.get("ports").items() {
                port.get("protocol").one_of(&PROTOCOLS);
                check_target_port(port.get("port"));
            }
            for peer in rule.get(peers).items() {
                check_peer(peer);
            }
        }
    }
}

fn check_peer(peer: Field<'_>) {
    let mut has_selector = false;
    for selector in peer.get_each(&["podSelector", "namespaceSelector"]) {
        metadata::check_selector(selector);
        has_selector = true;
    }

    let ip_block = peer.get("ipBlock");
    if ip_block.is_set() == has_selector {
        peer.report("a peer needs either an `ipBlock` or selectors");
    } else if ip_block.is_set() {
        ip_block.get("cidr").required().follows(CIDR);
        for excluded in ip_block.get("except").items() {
            excluded.follows(CIDR);
        }
    }
}
