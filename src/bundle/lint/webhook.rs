//! What the API server asks of the configurations and Services that OLM makes for a CSV's webhooks.

use std::collections::BTreeMap;

use super::field::Field;
use super::{container, meta};
use crate::bundle::code::Code;
use crate::names::{self, Rule};

const TYPES: [&str; 3] =
    ["ValidatingAdmissionWebhook", "MutatingAdmissionWebhook", "ConversionWebhook"];
const DEFAULT_PORT: i64 = 443;

/// OLM also puts it in a label.
const NAME: Rule = Rule {
    holds: |text| {
        names::is_dns_subdomain(text)
            && names::is_label_value(text)
            && text.matches('.').count() >= 2
    },
    words: "a domain of at least three parts and at most 63 characters, such as check.example.com",
};
const PATH: Rule = Rule {
    holds: |text| {
        let steps = text.strip_prefix('/').map(|it| it.strip_suffix('/').unwrap_or(it));
        text == "/" || steps.is_some_and(|it| it.split('/').all(names::is_dns_subdomain))
    },
    words: "a path that starts with '/', of lower-case letters, digits, '-' and '.'",
};

pub fn check(spec: Field<'_>) {
    let mut targets = BTreeMap::new();
    for webhook in spec.get("webhookdefinitions").coded(Code::InvalidWebhook).items() {
        let r#type = webhook.get("type").required().one_of(&TYPES).text();
        review_versions(webhook.get("admissionReviewVersions"));
        webhook.get("webhookPath").follows(PATH);
        let effects = webhook.get("sideEffects");
        if r#type != "ConversionWebhook" || !effects.is_set() {
            effects.remedied("set it to None, or to NoneOnDryRun").required();
        }
        if r#type.ends_with("AdmissionWebhook") {
            admission(webhook);
        }

        // 0 stands for the default. OLM names a Service's port after its number.
        let port = webhook.get("containerPort").within(0..=65535).integer().filter(|it| *it != 0);
        let (port, target) = (port.unwrap_or(DEFAULT_PORT), webhook.get("targetPort"));
        let typed = target.node().and_then(|it| it.as_written()).filter(|it| *it != "0");
        typed.inspect(|_| container::target_port(target));
        let own = typed.map_or(port.to_string(), Into::into);
        if *targets.entry((webhook.get("deploymentName").text(), port)).or_insert(own.clone())
            != own
        {
            let message = format_args!(
                "an earlier webhook of this Deployment has another targetPort for {port}"
            );
            target.remedied("give each targetPort a containerPort of its own").report(message);
        }
    }
}

fn admission(webhook: Field<'_>) {
    webhook.get("generateName").required().follows(NAME);
    webhook.get("sideEffects").one_of(&["None", "NoneOnDryRun"]);
    webhook.get("failurePolicy").one_of(&["Fail", "Ignore"]);
    webhook.get("matchPolicy").one_of(&["Equivalent", "Exact"]);
    webhook.get("timeoutSeconds").within(1..=30);
    if webhook.get("type").text() == "MutatingAdmissionWebhook" {
        webhook.get("reinvocationPolicy").one_of(&["Never", "IfNeeded"]);
    }
    meta::selector(webhook.get("objectSelector"));
    for rule in webhook.get("rules").items() {
        rule.get("scope").one_of(&["*", "Namespaced", "Cluster"]);
        rule.get("resources").required();
        for list in ["operations", "apiGroups", "apiVersions"].map(|key| rule.get(key).required()) {
            if let Some(all) =
                list.items().find(|it| it.text() == "*").filter(|_| list.items().count() > 1)
            {
                all.report(format_args!("\"*\" must stand alone in {list}"));
            }
        }
        let operations = ["CREATE", "UPDATE", "DELETE", "CONNECT", "*"];
        rule.get("operations").items().for_each(|it| _ = it.one_of(&operations));
    }
}

pub fn review_versions(versions: Field<'_>) {
    let is_known = |it: Field<'_>| matches!(it.text(), "v1" | "v1beta1");
    if versions.required().is_filled() && !versions.items().any(is_known) {
        versions.report(format_args!("{versions} must have v1 or v1beta1"));
    }
}
