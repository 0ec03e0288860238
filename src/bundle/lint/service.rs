//! The rules for a Service.

use std::net::IpAddr;

use super::field::{Field, check_unique, check_unique_items};
use super::metadata;
use super::network::{self, CIDR, IP_ADDRESS, PROTOCOLS};
use crate::k8s::parse_address;
use crate::names::{self, DNS_LABEL, DNS_SUBDOMAIN, LABEL_KEY, Rule};

const TYPES: [&str; 4] = ["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"];
const MAX_AFFINITY_SECONDS: i64 = 24 * 60 * 60;

const CLUSTER_IP: Rule = Rule {
    holds: |text| text == "None" || (IP_ADDRESS.holds)(text),
    words: "None or an IP address",
};
const EXTERNAL_IP: Rule = Rule {
    holds: |text| parse_address(text).is_some_and(|address| !is_local(address)),
    words: "an IP address that other machines can reach",
};
const EXTERNAL_NAME: Rule = Rule {
    holds: |text| names::is_dns_subdomain(text.strip_suffix('.').unwrap_or(text)),
    ..DNS_SUBDOMAIN
};

fn is_local(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local || address.is_loopback() || address.is_unspecified()
}

pub fn check(spec: Field<'_>) {
    let service_type = match spec.get("type").one_of(&TYPES).text() {
        "" => "ClusterIP",
        known if TYPES.contains(&known) => known,
        // Most of the other rules depend on the type.
        _ => return,
    };
    check_addresses(spec, service_type);
    let ports = spec.get("ports");
    if service_type != "ExternalName" && spec.get("clusterIP").text() != "None" {
        ports.required();
    }
    check_ports(ports, service_type);
    check_selector(spec.get("selector"));
    check_external_access(spec, service_type);

    if spec.get("sessionAffinity").one_of(&["None", "ClientIP"]).text() == "ClientIP" {
        spec.path("sessionAffinityConfig/clientIP/timeoutSeconds").within(1..=MAX_AFFINITY_SECONDS);
    }
    spec.get("internalTrafficPolicy").not_empty().one_of(&["Cluster", "Local"]);
    let distributions = ["PreferClose", "PreferSameZone", "PreferSameNode"];
    spec.get("trafficDistribution").not_empty().one_of(&distributions);
}

fn check_selector(selector: Field<'_>) {
    let match_labels = selector.get("matchLabels");
    if match_labels.is_set() && !match_labels.is_scalar() {
        match_labels
            .with_remedy("put the labels directly under `selector`")
            .report("a Service's selector has no `matchLabels`");
    } else {
        metadata::check_labels(selector);
    }
}

fn check_addresses(spec: Field<'_>, service_type: &str) {
    if service_type == "ExternalName" {
        spec.get("externalName").required().follows(EXTERNAL_NAME);
        for field in spec.get_each(&["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]) {
            if field.has_content() {
                field.only_for("a Service of another type than ExternalName");
            }
        }
        return;
    }

    let address = spec.get("clusterIP").follows(CLUSTER_IP);
    if address.text() == "None" && service_type != "ClusterIP" {
        address.report("only a Service of the type ClusterIP may be headless");
    }
    let addresses = spec.get("clusterIPs").has_at_most(2).items_follow(CLUSTER_IP);
    check_unique_items(addresses);
    if let Some(first) = addresses.items().next()
        && first.text() != address.text()
    {
        first.must_be("the same as `clusterIP`");
    }

    let families = spec.get("ipFamilies");
    for family in families.items() {
        family.required().one_of(&["IPv4", "IPv6"]);
    }
    check_unique_items(families);
    let policies = ["SingleStack", "PreferDualStack", "RequireDualStack"];
    if spec.get("ipFamilyPolicy").not_empty().one_of(&policies).text() == "SingleStack" {
        families.has_at_most(1);
    }
}

fn check_external_access(spec: Field<'_>, service_type: &str) {
    let has_external_ips = spec.get("externalIPs").items_follow(EXTERNAL_IP).has_content();
    let is_reachable = matches!(service_type, "NodePort" | "LoadBalancer")
        || (service_type == "ClusterIP" && has_external_ips);
    let policy = spec.get("externalTrafficPolicy");
    if policy.has_content() && !is_reachable {
        policy.only_for("a Service that is reached from outside the cluster");
    } else {
        policy.one_of(&["Cluster", "Local"]);
    }

    let is_balancer = service_type == "LoadBalancer";
    let health_port = spec.get("healthCheckNodePort").within(0..=65535);
    if health_port.integer() != Some(0) && !(is_balancer && policy.text() == "Local") {
        health_port.only_for("a LoadBalancer whose externalTrafficPolicy is Local");
    }
    let (class, ranges) = (spec.get("loadBalancerClass"), spec.get("loadBalancerSourceRanges"));
    if is_balancer {
        class.not_empty().follows(LABEL_KEY);
        ranges.items_follow(Rule { holds: |text| (CIDR.holds)(text.trim()), ..CIDR });
        return;
    }
    let owner = "a Service of the type LoadBalancer";
    class.only_for(owner);
    spec.get("allocateLoadBalancerNodePorts").only_for(owner);
    if ranges.has_content() {
        ranges.only_for(owner);
    }
}

fn check_ports(ports: Field<'_>, service_type: &str) {
    check_unique(ports.items().map(|port| port.get("name").follows(DNS_LABEL)), "ports");
    network::check_duplicate_ports(ports, "port");
    network::check_duplicate_ports(ports, "nodePort");

    for port in ports.items() {
        port.get("port").required().within(1..=65535);
        port.get("protocol").one_of(&PROTOCOLS);
        port.get("appProtocol").not_empty().follows(LABEL_KEY);
        if ports.has_more_than(1) {
            port.get("name")
                .with_remedy("name each port, since the Service has several")
                .required();
        }
        // A targetPort that is 0 or empty means the same number as `port`.
        let target_port = port.get("targetPort");
        if target_port.has_content()
            && target_port.node().and_then(|node| node.integer()) != Some(0)
        {
            network::check_target_port(target_port);
        }
        let node_port = port.get("nodePort");
        if service_type == "ClusterIP" && node_port.integer().is_some_and(|number| number != 0) {
            node_port.report("a Service of the type ClusterIP has no `nodePort`");
        } else if service_type != "ExternalName" {
            node_port.within(0..=65535);
        }
    }
}
