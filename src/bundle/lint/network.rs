//! The rules for Services and NetworkPolicies.

use std::net::IpAddr;

use super::container::{PROTOCOLS, repeated_ports, target_port};
use super::field::{Field, unique};
use super::meta;
use crate::names::{DNS_LABEL, Rule};

pub const ADDRESS: Rule =
    Rule { holds: |text| text.parse::<IpAddr>().is_ok(), words: "an IP address" };
const RANGE: Rule = Rule {
    holds: |text| {
        text.split_once('/')
            .is_some_and(|(ip, bits)| (ADDRESS.holds)(ip) && bits.parse::<u8>().is_ok())
    },
    words: "a range such as 10.0.0.0/8",
};

pub fn service(spec: Field<'_>) {
    let types = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"];
    let (r#type, ports) = (spec.get("type").one_of(&types).text(), spec.get("ports"));
    if r#type != "ExternalName" && spec.get("clusterIP").text() != "None" {
        ports.required();
    }
    let selector = spec.get("selector");
    if selector.get("matchLabels").is_set() {
        let remedy = "put the labels directly under `selector`";
        selector
            .get("matchLabels")
            .remedied(remedy)
            .report("a Service's selector has no `matchLabels`");
    } else {
        meta::labels(selector);
    }
    if spec.get("clusterIP").text() != "None" {
        spec.get("clusterIP").follows(Rule { words: "None or an IP address", ..ADDRESS });
    }
    spec.get("externalIPs").items().for_each(|it| _ = it.follows(ADDRESS));
    spec.get("ipFamilies").items().for_each(|it| _ = it.one_of(&["IPv4", "IPv6"]));
    let is_internal = matches!(r#type, "" | "ClusterIP") && !spec.get("externalIPs").is_filled();
    for it in ["externalTrafficPolicy", "loadBalancerSourceRanges"].map(|key| spec.get(key)) {
        if is_internal && it.is_filled() {
            it.report(format_args!("a Service of the type ClusterIP has no {it}"));
        }
    }
    spec.slips(["selector", "ports", "type", "clusterIP", "clusterIPs"].into_iter());
    unique(ports.items().map(|it| it.get("name").follows(DNS_LABEL)), "ports");
    repeated_ports(ports, "port");
    let are_several = ports.items().count() > 1;
    for port in ports.items() {
        port.get("port").required().within(1..=65535);
        port.get("protocol").one_of(&PROTOCOLS);
        if are_several {
            port.get("name").remedied("name each port, since the Service has several").required();
        }
        // 0 stands for the port itself.
        if port.get("targetPort").node().is_some_and(|it| it.integer() != Some(0)) {
            target_port(port.get("targetPort"));
        }
        if matches!(r#type, "" | "ClusterIP")
            && port.get("nodePort").integer().is_some_and(|it| it != 0)
        {
            port.get("nodePort").report("a Service of the type ClusterIP has no `nodePort`");
        }
    }
}

pub fn policy(spec: Field<'_>) {
    meta::selector(spec.get("podSelector"));
    spec.get("policyTypes").items().for_each(|it| _ = it.one_of(&["Ingress", "Egress"]));
    for (rules, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.get(rules).items() {
            for port in rule.get("ports").items() {
                port.get("protocol").one_of(&PROTOCOLS);
                target_port(port.get("port"));
            }
            rule.get(peers).items().for_each(peer);
        }
    }
}

fn peer(peer: Field<'_>) {
    let (block, selectors) =
        (peer.get("ipBlock"), ["podSelector", "namespaceSelector"].map(|key| peer.get(key)));
    selectors.into_iter().for_each(meta::selector);
    if block.is_set() == selectors.into_iter().any(Field::is_set) {
        peer.report("a peer needs either an `ipBlock` or selectors");
    } else if block.is_set() {
        block
            .get("except")
            .items()
            .chain([block.get("cidr").required()])
            .for_each(|it| _ = it.follows(RANGE));
    }
}
