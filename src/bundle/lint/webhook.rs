//! The API server's rules for the configurations and Services that OLM makes of a CSV's webhooks.

use std::collections::{BTreeMap, BTreeSet};

use super::field::{Field, check_unique_items};
use super::{metadata, network};
use crate::bundle::Code;
use crate::names::{self, Rule};

const TYPES: [&str; 3] =
    ["ValidatingAdmissionWebhook", "MutatingAdmissionWebhook", "ConversionWebhook"];
const DEFAULT_PORT: i64 = 443;

const NAME: Rule = Rule {
    holds: is_webhook_name,
    words: "a domain of at least three parts and at most 63 characters, such as check.example.com",
};
pub const PATH: Rule = Rule {
    holds: is_webhook_path,
    words: "a path that starts with '/', of lower-case letters, digits, '-' and '.'",
};

/// OLM also uses the name as the value of a label.
fn is_webhook_name(name: &str) -> bool {
    names::is_dns_subdomain(name) && names::is_label_value(name) && name.matches('.').count() >= 2
}

fn is_webhook_path(path: &str) -> bool {
    let Some(rest) = path.strip_prefix('/') else { return false };
    let segments = rest.strip_suffix('/').unwrap_or(rest);
    rest.is_empty() || segments.split('/').all(names::is_dns_subdomain)
}

/// The target of each Service port so far, by the name of its Deployment and its number.
type TargetPorts<'a> = BTreeMap<(&'a str, i64), String>;

pub fn check(webhooks: Field<'_>) {
    let mut target_ports = TargetPorts::new();
    for webhook in webhooks.with_code(Code::InvalidWebhook).items() {
        let webhook_type = webhook.get("type").required().one_of(&TYPES).text();
        check_review_versions(webhook.get("admissionReviewVersions"));
        webhook.get("webhookPath").follows(PATH);

        let side_effects =
            webhook.get("sideEffects").with_remedy("set it to None, or to NoneOnDryRun");
        if webhook_type == "ConversionWebhook" {
            side_effects.required_even_if_empty();
        } else {
            side_effects.required();
        }
        if webhook_type.ends_with("AdmissionWebhook") {
            check_admission_webhook(webhook);
        }
        check_ports(webhook, &mut target_ports);
    }
}

/// OLM names a Service's port after its number, so one number can have only one target.
fn check_ports<'a>(webhook: Field<'a>, target_ports: &mut TargetPorts<'a>) {
    // In both fields, 0 means the default.
    let port = match webhook.get("containerPort").within(0..=65535).integer() {
        None | Some(0) => DEFAULT_PORT,
        Some(port) => port,
    };
    let target_field = webhook.get("targetPort");
    let target = match target_field.as_written() {
        None | Some("0" | "") => port.to_string(),
        Some(target) => {
            network::check_target_port(target_field);
            target.to_owned()
        }
    };

    let deployment = webhook.get("deploymentName").text();
    let first_target = target_ports.entry((deployment, port)).or_insert_with(|| target.clone());
    if *first_target != target {
        target_field.with_remedy("give each targetPort a containerPort of its own").report(
            format_args!("an earlier webhook of this Deployment has another targetPort for {port}"),
        );
    }
}

fn check_admission_webhook(webhook: Field<'_>) {
    webhook.get("generateName").required().follows(NAME);
    webhook.get("sideEffects").one_of(&["None", "NoneOnDryRun"]);
    webhook.get("failurePolicy").not_empty().one_of(&["Fail", "Ignore"]);
    webhook.get("matchPolicy").not_empty().one_of(&["Equivalent", "Exact"]);
    webhook.get("timeoutSeconds").within(1..=30);
    if webhook.get("type").text() == "MutatingAdmissionWebhook" {
        webhook.get("reinvocationPolicy").not_empty().one_of(&["Never", "IfNeeded"]);
    }
    metadata::check_selector(webhook.get("objectSelector"));
    for rule in webhook.get("rules").items() {
        check_rule(rule);
    }
}

fn check_rule(rule: Field<'_>) {
    rule.get("scope").not_empty().one_of(&["*", "Namespaced", "Cluster"]);
    check_resources(rule.get("resources").required());
    for key in ["operations", "apiGroups", "apiVersions"] {
        let list = rule.get(key).required();
        if let Some(wildcard) = list.items().find(|item| item.text() == "*")
            && list.items().count() > 1
        {
            wildcard.report(format_args!("\"*\" must stand alone in {list}"));
        }
    }
    for operation in rule.get("operations").items() {
        operation.required().one_of(&["CREATE", "UPDATE", "DELETE", "CONNECT", "*"]);
    }
    for version in rule.get("apiVersions").items() {
        version.required();
    }
}

/// The API server notices most wildcards only before what they cover.
fn check_resources(resources: Field<'_>) {
    let mut earlier = BTreeSet::new();
    let mut last_plain = None;
    for resource in resources.items() {
        let name = resource.required().text();
        let is_covered = match name.split_once('/') {
            Some(("*", "*")) => resources.has_more_than(1),
            Some((parent, child)) => {
                earlier.contains(&(parent, "*")) || earlier.contains(&("*", child))
            }
            None => {
                last_plain = Some(resource);
                false
            }
        };
        if is_covered {
            resource.report("this overlaps with another entry, since one of them has a wildcard");
        }
        earlier.extend(name.split_once('/'));
    }
    if let Some(resource) = last_plain
        && resource.text() != "*"
        && resources.items().any(|other| other.text() == "*")
    {
        resource.report("the entry \"*\" covers this one already");
    }
}

pub fn check_review_versions(versions: Field<'_>) {
    let is_supported = |version: Field<'_>| matches!(version.text(), "v1" | "v1beta1");
    if versions.required().has_content() && !versions.items().any(is_supported) {
        versions.report(format_args!("{versions} must have v1 or v1beta1"));
    } else {
        check_unique_items(versions.items_follow(names::DNS_1035_LABEL));
    }
}
