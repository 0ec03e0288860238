//! The rules for one of the CSV's Deployments.

use super::context::Context;
use super::field::Field;
use super::{metadata, pod};
use crate::bundle::Code;
use crate::names::{self, DNS_SUBDOMAIN};
use crate::olm::generated::service_name;

const DEFAULT_PROGRESS_DEADLINE_SECONDS: i64 = 600;

/// What the rules for a Deployment need to know about the rest of its CSV.
pub struct CsvFacts {
    /// Whether the Deployment serves a webhook or an API. OLM then adds a Service and certificates.
    pub is_server: bool,
    /// Whether the CSV has a typo in the key of its permissions. That has a finding of its own, and
    /// explains a missing ServiceAccount.
    pub has_misspelled_permissions: bool,
}

pub fn check(deployment: Field<'_>, facts: &CsvFacts, context: &Context<'_>) {
    let name =
        deployment.get("name").required().with_code(Code::InvalidName).follows(DNS_SUBDOMAIN);
    if facts.is_server && name.has_content() && !names::is_dns_label(&service_name(name.text())) {
        name.must_be("at most 55 characters with no dot, since OLM names a Service after it");
    }
    metadata::check_labels(deployment.get("label"));
    let spec = deployment.get("spec").required();
    if !spec.has_content() {
        return;
    }

    let selector = spec.get("selector").required();
    let template = spec.get("template").required();
    check_selector_and_labels(selector, template);
    check_rollout(spec);

    let pod_spec = template.get("spec");
    if template.has_content() && pod_spec.required().has_content() {
        let will_run = spec.get("replicas").at_least(0).integer() != Some(0);
        pod::check(pod_spec, facts.is_server, will_run);
        pod::check_annotations(template.path("metadata/annotations"), pod_spec);
        let service_account = check_service_account_name(pod_spec);
        if will_run {
            if let Some(account) = service_account
                && !facts.has_misspelled_permissions
            {
                check_service_account_exists(account, context);
            }
            check_priority_class_exists(pod_spec.get("priorityClassName"), context);
        }
    }
}

fn check_selector_and_labels<'a>(selector: Field<'a>, template: Field<'a>) {
    let labels = template.path("metadata/labels");
    metadata::check_selector(selector);
    metadata::check_labels(labels);
    metadata::check_annotations(template.path("metadata/annotations"));
    if selector.has_content() && !selector.get("matchExpressions").has_content() {
        selector.get("matchLabels").required();
    }
    if let Some(requirement) = metadata::first_unmet_requirement(selector, labels)
        && template.has_content()
    {
        requirement
            .with_remedy(
                "give the template's metadata.labels every label that the selector asks for",
            )
            .report("the selector does not match the labels of the pod template");
    }
}

fn check_rollout(spec: Field<'_>) {
    let rolling_update = spec.path("strategy/rollingUpdate");
    let is_zero = |key| matches!(rolling_update.get(key).as_written(), Some("0" | "0%"));
    let strategy = spec.path("strategy/type").one_of(&["RollingUpdate", "Recreate"]).text();
    if strategy == "Recreate" && rolling_update.is_set() {
        rolling_update.report("the strategy Recreate takes no `rollingUpdate`");
    } else if is_zero("maxSurge") && is_zero("maxUnavailable") {
        rolling_update.report("`maxSurge` and `maxUnavailable` may not both be 0");
    }
    metadata::check_number_or_percentage(rolling_update.get("maxSurge"), u64::MAX);
    metadata::check_number_or_percentage(rolling_update.get("maxUnavailable"), 100);

    let min_ready = spec.get("minReadySeconds").at_least(0);
    let ready_seconds = min_ready.integer().unwrap_or_default();
    let deadline = spec.get("progressDeadlineSeconds").at_least(ready_seconds.saturating_add(1));
    if !deadline.is_set() && ready_seconds >= DEFAULT_PROGRESS_DEADLINE_SECONDS {
        min_ready.must_be("under progressDeadlineSeconds, which is 600 by default");
    }
}

/// Returns the field that names the account. `serviceAccount` is its deprecated spelling.
fn check_service_account_name(pod_spec: Field<'_>) -> Option<Field<'_>> {
    let mut fields = pod_spec.get_each(&["serviceAccountName", "serviceAccount"]);
    Some(fields.find(|field| field.has_content())?.follows(DNS_SUBDOMAIN))
}

/// This is only a warning, because the cluster may have the account, or the operator may create it.
fn check_service_account_exists(account: Field<'_>, context: &Context<'_>) {
    let name = account.text();
    if name != "default" && !context.service_accounts.contains(name) {
        account
            .with_code(Code::MissingServiceAccount)
            .report(format_args!("nothing in the bundle creates the ServiceAccount {name:.253}"));
    }
}

/// This is only a warning, for the same reasons.
fn check_priority_class_exists(class: Field<'_>, context: &Context<'_>) {
    let name = class.text();
    if class.has_content()
        && !name.starts_with("system-")
        && !context.priority_classes.contains(name)
    {
        class
            .with_code(Code::MissingPriorityClass)
            .report(format_args!("nothing in the bundle creates the PriorityClass {name:.253}"));
    }
}
