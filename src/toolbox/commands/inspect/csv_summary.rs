//! The part of `inspect` that comes from the CSV: what the operator needs, may do and intercepts.

use std::collections::BTreeSet;

use serde::Serialize;

use super::section::section;
use crate::k8s::{Json, ObjectExt};
use crate::olm::{ApiKind, Csv, Permission, PermissionRule, Property, Webhook};
use crate::toolbox::json::non_empty;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CsvSummary<'a> {
    pub install_modes: Vec<&'a str>,
    pub min_kube_version: Option<&'a str>,
    pub replaces: Option<&'a str>,
    pub skips: &'a [String],
    pub skip_range: Option<&'a str>,
    provided_apis: BTreeSet<Gvk>,
    required_apis: BTreeSet<Gvk>,
    required_packages: Vec<RequiredPackage>,
    /// The requirements that are neither a package nor an API, as OLM's properties.
    constraints: Vec<Property>,
    permissions: &'a [Permission],
    cluster_permissions: &'a [Permission],
    webhooks: Vec<WebhookSummary>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WebhookSummary {
    r#type: String,
    generate_name: String,
    deployment_name: String,
    failure_policy: String,
    #[serde(rename = "conversionCRDs")]
    conversion_crds: Vec<String>,
    rules: Vec<RuleSummary>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleSummary {
    operations: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
}

impl WebhookSummary {
    fn of(webhook: &Webhook) -> Self {
        let mut rules = Vec::new();
        for rule in webhook.rules.iter().flatten() {
            rules.push(RuleSummary {
                operations: rule.operations.clone().unwrap_or_default(),
                api_groups: rule.api_groups.clone().unwrap_or_default(),
                resources: rule.resources.clone().unwrap_or_default(),
            });
        }
        Self {
            r#type: webhook.r#type.clone(),
            generate_name: webhook.generate_name.clone(),
            deployment_name: webhook.deployment_name.clone(),
            failure_policy: webhook.failure_policy.clone().unwrap_or_default(),
            conversion_crds: webhook.conversion_crds.clone(),
            rules,
        }
    }
}

/// The lists of APIs are sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Gvk {
    group: String,
    kind: String,
    version: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RequiredPackage {
    name: String,
    version_range: String,
}

impl From<ApiKind> for Gvk {
    fn from(ApiKind { group, version, kind, .. }: ApiKind) -> Self {
        Self { group, kind, version }
    }
}

impl<'a> CsvSummary<'a> {
    pub fn of(csv: &'a Csv, properties: Vec<Property>) -> Self {
        let spec = &csv.spec;
        let mut summary = Self {
            install_modes: csv.supported_modes(),
            min_kube_version: non_empty(&spec.min_kube_version),
            replaces: non_empty(&spec.replaces),
            skips: &spec.skips,
            skip_range: non_empty(csv.annotation("olm.skipRange")),
            provided_apis: csv.owned_apis().map(Gvk::from).collect(),
            required_apis: csv
                .required_apis()
                .chain(spec.native_apis.clone())
                .map(Gvk::from)
                .collect(),
            required_packages: Vec::new(),
            constraints: Vec::new(),
            permissions: &csv.strategy().permissions,
            cluster_permissions: &csv.strategy().cluster_permissions,
            webhooks: spec.webhooks.iter().map(WebhookSummary::of).collect(),
        };

        for property in properties.into_iter().filter(Property::is_requirement) {
            if let Some(name) = property.package() {
                let version_range = property.value.text("versionRange").into();
                summary.required_packages.push(RequiredPackage { name, version_range });
            } else if let Some(api) = property.api() {
                summary.required_apis.insert(api.into());
            } else {
                summary.constraints.push(property);
            }
        }
        summary
    }

    pub fn lines(&self) -> Vec<String> {
        let provided: Vec<_> = self.provided_apis.iter().map(api_line).collect();
        let cluster_wide = permission_lines(self.cluster_permissions);
        let namespaced = permission_lines(self.permissions);

        let mut lines = section("Provides", &provided);
        lines.extend(section("Requires", &self.requirement_lines()));
        lines.extend(section("Permissions in the whole cluster", &cluster_wide));
        lines.extend(section("Permissions in its own and the watched namespaces", &namespaced));
        lines.extend(section("Webhooks", &webhook_lines(&self.webhooks)));
        lines
    }

    fn requirement_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for package in &self.required_packages {
            lines.push(format!("package {} {}", package.name, package.version_range));
        }
        lines.extend(self.required_apis.iter().map(api_line));
        for constraint in &self.constraints {
            lines.push(format!("{} {}", constraint.r#type, constraint.value));
        }
        lines
    }
}

fn api_line(api: &Gvk) -> String {
    ApiKind::new(&api.group, &api.version, &api.kind).to_string()
}

fn permission_lines(permissions: &[Permission]) -> Vec<String> {
    let mut lines = Vec::new();
    for permission in permissions {
        lines.push(format!("serviceaccount/{}", permission.service_account_name));
        lines.extend(permission.rules.iter().flatten().map(rule_line));
    }
    lines
}

fn rule_line(rule: &PermissionRule) -> String {
    let mut subject = resources_in_groups(&rule.resources, &rule.api_groups);
    subject += &rule.non_resource_urls.join(", ");
    let names = rule.resource_names.join(", ");
    if !names.is_empty() {
        subject += &format!(" named {names}");
    }
    format!("  {subject}: {}", rule.verbs.as_deref().unwrap_or_default().join(", "))
}

fn webhook_lines(webhooks: &[WebhookSummary]) -> Vec<String> {
    let mut lines = Vec::new();
    for webhook in webhooks {
        let mut details = webhook.r#type.clone();
        if webhook.r#type != "ConversionWebhook" {
            let policy = non_empty(&webhook.failure_policy).unwrap_or("Fail");
            details += &format!(", failurePolicy {policy}");
        }
        lines.push(format!("{} ({details})", webhook.generate_name));

        for rule in &webhook.rules {
            let resources = resources_in_groups(&rule.resources, &rule.api_groups);
            lines.push(format!("  {resources}: {}", rule.operations.join(", ")));
        }
        for crd in &webhook.conversion_crds {
            lines.push(format!("  converts {crd}"));
        }
    }
    lines
}

/// Such as `deployments, statefulsets (apps)`. The core group is named only beside other groups.
fn resources_in_groups(resources: &[String], groups: &[String]) -> String {
    let resources = resources.join(", ");
    if groups.iter().all(String::is_empty) {
        return resources;
    }
    let groups: Vec<_> = groups.iter().map(|group| non_empty(group).unwrap_or("core")).collect();
    format!("{resources} ({})", groups.join(", "))
}
