//! A webhook, as a CSV describes it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub r#type: String,
    pub generate_name: String,
    pub deployment_name: String,
    pub failure_policy: String,
    #[serde(rename = "conversionCRDs")]
    pub conversion_crds: Vec<String>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub operations: Vec<String>,
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
}

impl Webhook {
    /// What it intercepts, if OLM keeps that from all webhooks.
    pub fn forbidden_target(&self) -> Option<&'static str> {
        self.rules.iter().find_map(|Rule { api_groups, resources, .. }| {
            let has = |list: &[String], name: &str| list.iter().any(|it| it == name);
            let hooks = ["*", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
            let has_hooks = hooks.iter().any(|it| has(resources, it));
            let targets = [
                (has(api_groups, "*"), "every API group"),
                (has(api_groups, "operators.coreos.com"), "OLM's own API group"),
                (has(api_groups, "admissionregistration.k8s.io") && has_hooks, "other webhooks"),
            ];
            targets.into_iter().find_map(|(is_hit, target)| is_hit.then_some(target))
        })
    }
}
