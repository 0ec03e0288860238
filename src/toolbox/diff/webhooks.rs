//! Compares the requests that an operator's webhooks can see, change or refuse.

use serde_json::Value;

use super::change::{Change, Changes, Code, short_list};
use super::coverage::{
    Coverage, RequestBudget, Rule, Target, VerbsByTarget, Wildcards, optional_words,
};
use super::pair::{Pair, with_repeats_numbered};
use super::rest::Rest;
use super::selector::Selector;
use crate::error::Result;
use crate::k8s::Json;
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
    /// The same webhook, without its defaults.
    json: &'a Value,
    selector: Selector<'a>,
    coverage: Coverage<'a>,
}

/// One way in which a webhook affects more than before.
struct Widening {
    field: &'static str,
    message: String,
}

/// `lists` holds the entries of each CSV's `webhookdefinitions`.
pub fn compare(csvs: Pair<&Csv>, lists: Pair<Value>, all: &mut Vec<Change>) -> Result<()> {
    let old = interceptions(csvs.old, &lists.old)?;
    let new = interceptions(csvs.new, &lists.new)?;
    let pairs = Pair { old, new }.map(with_repeats_numbered).by_key();
    let mut removed = Vec::new();
    for pair in pairs.values() {
        if let Pair { old: Some(old), new: None } = pair {
            removed.push(old);
        }
    }
    removed.truncate(MAX_RENAME_CANDIDATES);

    for ((key, _), pair) in &pairs {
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

fn interceptions<'a>(
    csv: &'a Csv,
    list: &'a Value,
) -> Result<Vec<(WebhookKey<'a>, Interception<'a>)>> {
    let mut budget = RequestBudget::default();
    let mut interceptions = Vec::new();
    for (webhook, json) in csv.spec.webhooks.iter().zip(list.items("")) {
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
        interceptions.push((key, Interception { webhook, json, selector, coverage }));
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
            compare_webhook(Pair { old, new }, changes);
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
    let mut rest = Rest::of(pair.map(|webhook| webhook.json.clone()));
    // The name differs only if its change has been reported. Rules count by what they intercept.
    rest.claim("generateName");
    rest.claim("rules");
    for Widening { field, message } in widenings(pair) {
        changes.add(Code::WebhookWidened, message);
        rest.claim(field);
    }

    let lost = pair.old.coverage.beyond(&pair.new.coverage, webhook_wildcards);
    if !lost.is_empty() {
        changes.add(Code::WebhookChanged, format!("no longer intercepts {}", describe(&lost)));
    }

    for difference in rest.differences() {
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
