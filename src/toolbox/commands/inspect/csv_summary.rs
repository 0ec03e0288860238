//! What an administrator asks before installing: what the operator needs, may do and intercepts.

use serde::Serialize;

use super::section::section;
use crate::k8s::{Json, ObjectExt};
use crate::olm::{ApiKind, Csv, Permission, PermissionRule, Property, Webhook};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Needs<'a> {
    pub install_modes: Vec<&'a str>,
    pub min_kube_version: Option<&'a str>,
    pub replaces: Option<&'a str>,
    pub skips: &'a [String],
    pub skip_range: Option<&'a str>,
    provided_apis: Vec<Gvk>,
    required_apis: Vec<Gvk>,
    required_packages: Vec<Package>,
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

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Gvk {
    group: String,
    kind: String,
    version: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Package {
    name: String,
    version_range: String,
}

impl<'a> Needs<'a> {
    pub fn of(csv: &'a Csv, properties: Vec<Property>) -> Self {
        let (spec, filled) = (&csv.spec, |text: &'a str| Some(text).filter(|it| !it.is_empty()));
        let required = Vec::from_iter(properties.into_iter().filter(Property::is_requirement));
        let package = |it: &Property| {
            let version_range = it.value.text("versionRange").into();
            Some(Package { name: it.package()?, version_range })
        };
        let apis = csv.required_apis().chain(required.iter().filter_map(Property::api));
        Self {
            install_modes: csv.supported_modes(),
            min_kube_version: filled(&spec.min_kube_version),
            replaces: filled(&spec.replaces),
            skips: &spec.skips,
            skip_range: filled(csv.annotation("olm.skipRange")),
            provided_apis: sorted(csv.owned_apis()),
            required_apis: sorted(apis.chain(spec.native_apis.clone())),
            required_packages: required.iter().filter_map(package).collect(),
            constraints: required
                .into_iter()
                .filter(|it| it.package().is_none() && it.api().is_none())
                .collect(),
            permissions: &csv.strategy().permissions,
            cluster_permissions: &csv.strategy().cluster_permissions,
            webhooks: spec.webhooks.iter().map(WebhookSummary::of).collect(),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let api = |it: &Gvk| ApiKind::new(&it.group, &it.version, &it.kind).to_string();
        let packages = self
            .required_packages
            .iter()
            .map(|it| format!("package {} {}", it.name, it.version_range));
        let constraints = self.constraints.iter().map(|it| format!("{} {}", it.r#type, it.value));
        [
            section("Provides", self.provided_apis.iter().map(api)),
            section(
                "Requires",
                packages.chain(self.required_apis.iter().map(api)).chain(constraints),
            ),
            section(
                "Permissions in the whole cluster",
                self.cluster_permissions.iter().flat_map(permission),
            ),
            section(
                "Permissions in its own and the watched namespaces",
                self.permissions.iter().flat_map(permission),
            ),
            section("Webhooks", self.webhooks.iter().flat_map(webhook)),
        ]
        .concat()
    }
}

fn sorted(apis: impl Iterator<Item = ApiKind>) -> Vec<Gvk> {
    let apis = apis.map(|ApiKind { group, version, kind, .. }| Gvk { group, kind, version });
    std::collections::BTreeSet::from_iter(apis).into_iter().collect()
}

fn permission(permission: &Permission) -> impl Iterator<Item = String> {
    let line = |rule: &PermissionRule| {
        let only = Some(rule.resource_names.join(", ")).filter(|it| !it.is_empty());
        let what = targets(&rule.resources, &rule.api_groups) + &rule.non_resource_urls.join(", ");
        let verbs = rule.verbs.as_deref().unwrap_or_default().join(", ");
        format!("  {what}{}: {verbs}", only.map(|it| format!(" named {it}")).unwrap_or_default())
    };
    let account = format!("serviceaccount/{}", permission.service_account_name);
    std::iter::once(account).chain(permission.rules.iter().flatten().map(line))
}

fn webhook(webhook: &WebhookSummary) -> impl Iterator<Item = String> {
    let policy = match webhook.failure_policy.as_str() {
        _ if webhook.r#type == "ConversionWebhook" => String::new(),
        "" => ", failurePolicy Fail".into(),
        policy => format!(", failurePolicy {policy}"),
    };
    let rules = webhook.rules.iter().map(|it| {
        format!("  {}: {}", targets(&it.resources, &it.api_groups), it.operations.join(", "))
    });
    let converted = webhook.conversion_crds.iter().map(|crd| format!("  converts {crd}"));
    std::iter::once(format!("{} ({}{policy})", webhook.generate_name, webhook.r#type))
        .chain(rules)
        .chain(converted)
}

/// `deployments, statefulsets (apps)`. The core group alone is not named.
fn targets(resources: &[String], groups: &[String]) -> String {
    let names = Vec::from_iter(groups.iter().map(|it| if it.is_empty() { "core" } else { it }));
    match groups.iter().all(String::is_empty) {
        true => resources.join(", "),
        false => format!("{} ({})", resources.join(", "), names.join(", ")),
    }
}
