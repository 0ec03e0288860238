//! The rules for addresses, ports and NetworkPolicies.

use ipnet::IpNet;

use super::field::{Field, duplicates};
use super::metadata;
use crate::k8s::parse_address;
use crate::names::{PORT_NAME, Rule};
use crate::yaml::Expected;

pub const PROTOCOLS: [&str; 3] = ["TCP", "UDP", "SCTP"];
pub const IP_ADDRESS: Rule =
    Rule { holds: |text| parse_address(text).is_some(), words: "an IP address" };
pub const CIDR: Rule =
    Rule { holds: |text| parse_cidr(text).is_some(), words: "a range such as 10.0.0.0/8" };

fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, bits) = text.split_once('/')?;
    IpNet::new(parse_address(address)?, bits.parse().ok()?).ok()
}

/// For a field that holds a number or the name of a container's port.
pub fn check_target_port(port: Field<'_>) {
    match port.if_string() {
        Some(text) if text.parse::<u16>().is_ok() => {
            port.report_expected(Expected::NumberOr("a port's name"));
        }
        Some(_) => {
            port.required().follows(PORT_NAME);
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
    let numbered = ports.items().filter(|port| port.get(number_key).integer().unwrap_or(0) != 0);
    for port in duplicates(numbered, identity) {
        port.get(number_key).report("an earlier port has the same number and protocol");
    }
}

pub fn check_network_policy(spec: Field<'_>) {
    metadata::check_selector(spec.get("podSelector"));
    for policy_type in spec.get("policyTypes").has_at_most(2).items() {
        policy_type.required().one_of(&["Ingress", "Egress"]);
    }
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.get(direction).items() {
            for port in rule.get("ports").items() {
                check_policy_port(port);
            }
            for peer in rule.get(peers).items() {
                check_peer(peer);
            }
        }
    }
}

fn check_policy_port(port: Field<'_>) {
    port.get("protocol").not_empty().one_of(&PROTOCOLS);
    let (first, last) = (port.get("port"), port.get("endPort"));
    check_target_port(first);
    if first.is_set() && first.if_string().is_none() {
        last.within(first.integer().unwrap_or(1).min(65535)..=65535);
    } else {
        last.only_for("a `port` that is a number");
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
        let whole = parse_cidr(ip_block.get("cidr").required().follows(CIDR).text());
        for excluded in ip_block.get("except").items_follow(CIDR).items() {
            if let (Some(whole), Some(part)) = (whole, parse_cidr(excluded.text()))
                && !(whole.contains(&part) && part.prefix_len() > whole.prefix_len())
            {
                excluded.must_be("a smaller range within `cidr`");
            }
        }
    }
}
