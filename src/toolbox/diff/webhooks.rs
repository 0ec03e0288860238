//! Compares the requests that an operator's webhooks can see, change or refuse.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::change::{Change, Changes, Code, short_list};
use super::coverage::{
    Coverage, RequestBudget, Rule, Target, VerbsByTarget, Wildcards, optional_words,
};
use super::json::{differences, without};
use super::pair::Pair;
use super::selector::Selector;
use crate::error::Result;
use crate::olm::{Csv, Webhook};

/// Each new webhook is compared with this many removed ones, to see whether it was only renamed.
const MAX_RENAME_CANDIDATES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WebhookKey<'a> {
    webhook_type: &'a str,
    name: &'a str,
}

struct Interception<'a> {
    webhook: &'a Webhook,
    selector: Selector<'a>,
    coverage: Coverage<'a>,
}

/// One way in which a webhook affects more than before.
struct Widening {
    field: &'static str,
    message: String,
}

pub fn compare(csvs: Pair<&Csv>, all: &mut Vec<Change>) -> Result<()> {
    let pairs = csvs.try_map(interceptions)?.by_key();
    let mut removed = Vec::new();
    for pair in pairs.values() {
        if let Pair { old: Some(old), new: None } = pair {
            removed.push(old);
        }
    }
    removed.truncate(MAX_RENAME_CANDIDATES);

    for (key, pair) in &pairs {
        let changes = &mut Changes::of("webhook", key.name, all);
        match pair {
            Pair { old: Some(old), new: Some(new) } => compare_webhook(Pair { old, new }, changes),
            Pair { old: None, new: Some(new) } => report_added(new, &removed, changes),
            Pair { new: None, .. } => {
                let message = format!("the {} webhook is removed", short_type(key.webhook_type));
                changes.add(Code::WebhookChanged, message);
            }
        }
    }
    Ok(())
}

fn interceptions(csv: &Csv) -> Result<BTreeMap<WebhookKey<'_>, Interception<'_>>> {
    let mut budget = RequestBudget::default();
    let mut interceptions = BTreeMap::new();
    for webhook in &csv.spec.webhooks {
        let mut coverage = Coverage::default();
        for rule in webhook.rules.iter().flatten() {
            let rule = Rule {
                scopes: vec![rule.scope.as_deref().unwrap_or("*")],
                groups: optional_words(&rule.api_groups),
                resources: optional_words(&rule.resources),
                qualifiers: optional_words(&rule.api_versions),
                verbs: optional_words(&rule.operations),
            };
            coverage.add(&rule, &mut budget)?;
        }
        let selector = webhook.object_selector.as_ref().map(Selector::of).unwrap_or_default();
        let key = WebhookKey { webhook_type: &webhook.r#type, name: &webhook.generate_name };
        interceptions.insert(key, Interception { webhook, selector, coverage });
    }
    Ok(interceptions)
}

impl Interception<'_> {
    fn failure_policy(&self) -> &str {
        self.webhook.failure_policy.as_deref().unwrap_or("Fail")
    }

    fn match_policy(&self) -> &str {
        self.webhook.match_policy.as_deref().unwrap_or("Equivalent")
    }

    /// All the fields except the rules, with the defaults of OLM and the API server.
    fn settings(&self) -> Value {
        json!(Webhook {
            rules: None,
            container_port: self.webhook.container_port.or(Some(443)),
            timeout_seconds: self.webhook.timeout_seconds.or(Some(10)),
            failure_policy: Some(self.failure_policy().into()),
            match_policy: Some(self.match_policy().into()),
            ..self.webhook.clone()
        })
    }
}

fn report_added(new: &Interception<'_>, removed: &[&Interception<'_>], changes: &mut Changes<'_>) {
    if new.webhook.is_conversion() {
        let crds = short_list(&new.webhook.conversion_crds);
        changes.add(Code::WebhookChanged, format!("a new conversion webhook for {crds}"));
        return;
    }
    for &old in removed {
        if old.webhook.r#type == new.webhook.r#type && widenings(Pair { old, new }).is_empty() {
            let message = format!("takes the place of {}", old.webhook.generate_name);
            changes.add(Code::WebhookChanged, message);
            return;
        }
    }
    let message = format!(
        "a new {} webhook, with failurePolicy {}, for {}",
        short_type(&new.webhook.r#type),
        new.failure_policy(),
        describe(&new.coverage.by_target())
    );
    changes.add(Code::WebhookAdded, message);
}

fn compare_webhook(pair: Pair<&Interception<'_>>, changes: &mut Changes<'_>) {
    let mut reported_fields = Vec::new();
    for Widening { field, message } in widenings(pair) {
        changes.add(Code::WebhookWidened, message);
        reported_fields.push(field);
    }

    let lost = pair.old.coverage.beyond(&pair.new.coverage, webhook_wildcards);
    if !lost.is_empty() {
        changes.add(Code::WebhookChanged, format!("no longer intercepts {}", describe(&lost)));
    }

    let settings = pair.map(|webhook| without(webhook.settings(), &reported_fields));
    for difference in differences(settings.as_ref()) {
        changes.add(Code::WebhookChanged, difference.with_values());
    }
}

fn widenings(pair: Pair<&Interception<'_>>) -> Vec<Widening> {
    let mut widenings = Vec::new();
    let mut add =
        |field, message: &str| widenings.push(Widening { field, message: message.into() });

    let gained = pair.new.coverage.beyond(&pair.old.coverage, webhook_wildcards);
    if !gained.is_empty() {
        add("rules", &format!("now also intercepts {}", describe(&gained)));
    }
    if pair.map(|webhook| webhook.failure_policy() == "Fail").is_gained() {
        add(
            "failurePolicy",
            "now blocks the requests while the operator is down: its failurePolicy is Fail",
        );
    }
    if pair.map(|webhook| webhook.match_policy() == "Equivalent").is_gained() {
        add(
            "matchPolicy",
            "now also intercepts the other versions of its resources: its matchPolicy is Equivalent",
        );
    }
    if !pair.new.selector.is_within(&pair.old.selector) {
        add("objectSelector", "its objectSelector now matches objects that it did not");
    }
    widenings
}

/// Unlike in RBAC, `*` matches no subresource, and `pods/*` matches `pods` too.
fn webhook_wildcards(target: &Target<'_>) -> Wildcards {
    let (resource, subresource) = target.split_resource();
    Wildcards {
        scopes: &["*"],
        groups: &["*"],
        resources: vec![format!("*{subresource}"), format!("{resource}/*"), "*/*".into()],
        qualifiers: &["*"],
        verbs: &["*"],
    }
}

/// `validating`, `mutating` or `conversion`.
fn short_type(webhook_type: &str) -> String {
    webhook_type.trim_end_matches("Webhook").trim_end_matches("Admission").to_lowercase()
}

fn describe(requests: &VerbsByTarget<'_>) -> String {
    if requests.is_empty() {
        return "no request".into();
    }
    short_list(requests.iter().map(|(target, operations)| {
        let request = format!("{} of {}", operations.join("/"), target.describe_resource());
        match target.qualifier {
            "*" => request,
            version => format!("{request} ({version})"),
        }
    }))
}
