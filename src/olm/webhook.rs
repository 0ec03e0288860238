//! A webhook, as a CSV describes it in `spec.webhookdefinitions`.

use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::resource::null_as_default;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Webhook {
    /// `ValidatingAdmissionWebhook`, `MutatingAdmissionWebhook` or `ConversionWebhook`.
    pub r#type: String,
    pub generate_name: String,
    pub deployment_name: String,
    /// The port of the Service, despite its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_port: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_port: Option<IntOrString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_path: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub admission_review_versions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side_effects: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<RuleWithOperations>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reinvocation_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i32>,
    #[serde(rename = "conversionCRDs", skip_serializing_if = "Vec::is_empty")]
    pub conversion_crds: Vec<String>,
}

impl Webhook {
    pub fn is_conversion(&self) -> bool {
        self.r#type == "ConversionWebhook"
    }

    /// Describes what the webhook intercepts, if OLM forbids all webhooks to intercept that.
    pub fn forbidden_target(&self) -> Option<&'static str> {
        self.rules.iter().flatten().find_map(forbidden_target)
    }
}

fn forbidden_target(rule: &RuleWithOperations) -> Option<&'static str> {
    let has_group = |name: &str| rule.api_groups.iter().flatten().any(|group| group == name);
    if has_group("*") {
        return Some("every API group");
    }
    if has_group("operators.coreos.com") {
        return Some("OLM's own API group");
    }
    let covers_webhooks = rule.resources.iter().flatten().any(|resource| {
        matches!(
            resource.as_str(),
            "*" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration"
        )
    });
    if has_group("admissionregistration.k8s.io") && covers_webhooks {
        return Some("other webhooks");
    }
    None
}
