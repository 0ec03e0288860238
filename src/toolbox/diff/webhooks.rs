//! The requests that an operator gets to see, change or refuse.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::change::{Change, Changes, Code};
use super::coverage::{Budget, Coverage, Request, by_target, resource_name};
use super::paths::{differences, paired, some_of, without};
use super::selector::Selector;
use crate::error::Result;
use crate::k8s::{Json, merge};
use crate::toolbox::bundle::drop_nulls;

struct Webhook<'a> {
    /// With the API server's defaults.
    json: Value,
    selector: Selector<'a>,
    /// A request is its scope, API group, resource, API version and operation.
    requests: Coverage<'a>,
}

pub fn compare([old, new]: [&Value; 2], all: &mut Vec<Change>) -> Result<()> {
    let pairs = paired(webhooks(old)?, webhooks(new)?);
    let gone = pairs
        .iter()
        .filter_map(|(key, (old, new))| Some((key, old.as_ref().filter(|_| new.is_none())?)));
    // More could not be told apart by a reader, and each is held against each new one.
    let gone = Vec::from_iter(gone.take(100));
    for (&(r#type, name), pair) in &pairs {
        let mut changes = Changes::of("webhook", name, all);
        let noun = r#type.trim_end_matches("Webhook").trim_end_matches("Admission").to_lowercase();
        match pair {
            (Some(old), Some(new)) => compare_one(old, new, &mut changes),
            (_, None) => {
                changes.add(Code::WebhookChanged, format!("the {noun} webhook is removed"))
            }
            (None, Some(new)) if noun == "conversion" => {
                let crds = some_of(new.json.texts("conversionCRDs"));
                changes.add(Code::WebhookChanged, format!("a new conversion webhook for {crds}"));
            }
            (None, Some(new)) => {
                let covers = |it: &&(&(&str, &str), &Webhook<'_>)| {
                    it.0.0 == r#type && widenings(it.1, new).is_empty()
                };
                if let Some(((_, earlier), _)) = gone.iter().find(covers) {
                    changes.add(Code::WebhookChanged, format!("takes the place of {earlier}"));
                    continue;
                }
                let (requests, policy) =
                    (Vec::from_iter(new.requests.0.clone()), new.json.text("failurePolicy"));
                let message = format!(
                    "a new {noun} webhook, with failurePolicy {policy}, for {}",
                    words(requests)
                );
                changes.add(Code::WebhookAdded, message);
            }
        }
    }
    Ok(())
}

fn compare_one(old: &Webhook<'_>, new: &Webhook<'_>, changes: &mut Changes<'_>) {
    let (widened, mut told) = (widenings(old, new), vec!["rules"]);
    for (field, message) in widened {
        changes.add(Code::WebhookWidened, message);
        told.push(field);
    }
    let lost = old.requests.beyond(&new.requests, wider);
    if !lost.is_empty() {
        changes.add(Code::WebhookChanged, format!("no longer intercepts {}", words(lost)));
    }
    let [old, new] = [old, new].map(|it| without(it.json.clone(), &told));
    differences(&old, &new).iter().for_each(|it| changes.add(Code::WebhookChanged, it.telling()));
}

/// Each with its field.
fn widenings(old: &Webhook<'_>, new: &Webhook<'_>) -> Vec<(&'static str, String)> {
    let (mut all, gained) = (Vec::new(), new.requests.beyond(&old.requests, wider));
    all.extend(
        (!gained.is_empty()).then(|| ("rules", format!("now also intercepts {}", words(gained)))),
    );
    for (field, wide, message) in [
        ("failurePolicy", "Fail", "now blocks the requests while the operator is down"),
        ("matchPolicy", "Equivalent", "now also intercepts the other versions of its resources"),
    ] {
        let is_wider = old.json.text(field) != wide && new.json.text(field) == wide;
        all.extend(is_wider.then(|| (field, format!("{message}: its {field} is {wide}"))));
    }
    if !new.selector.is_within(&old.selector) {
        all.push((
            "objectSelector",
            "its objectSelector now matches objects that it did not".into(),
        ));
    }
    all
}

/// By type and name.
fn webhooks(csv: &Value) -> Result<BTreeMap<(&str, &str), Webhook<'_>>> {
    let (mut all, mut budget) = (BTreeMap::new(), Budget::default());
    for described in csv.items("spec/webhookdefinitions") {
        let mut requests = Coverage::default();
        for rule in described.items("rules") {
            let [groups, resources, versions, operations] =
                ["apiGroups", "resources", "apiVersions", "operations"].map(|it| rule.texts(it));
            let scope = rule.at("scope").as_str().unwrap_or("*");
            requests.add([&[scope], &groups, &resources, &versions, &operations], &mut budget)?;
        }
        let mut json = json!({"containerPort": 443, "failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": 10});
        merge(&mut json, without(described.clone(), &["rules"]));
        drop_nulls(&mut json);
        all.insert(
            (described.text("type"), described.text("generateName")),
            Webhook { json, selector: Selector::of(described.at("objectSelector")), requests },
        );
    }
    Ok(all)
}

/// Unlike in RBAC, `*` matches no subresource, and `pods/*` matches `pods` too.
fn wider(&[_, _, resource, ..]: &Request<'_>) -> [Vec<String>; 5] {
    let (main, sub) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
    let any = || vec!["*".to_owned()];
    [any(), any(), vec![format!("*{sub}"), format!("{main}/*"), "*/*".into()], any(), any()]
}

fn words(requests: Vec<Request<'_>>) -> String {
    let each =
        by_target(requests).into_iter().map(|([_, group, resource, version], operations)| {
            let version = if version == "*" { String::new() } else { format!(" ({version})") };
            format!("{} of {}{version}", operations.join("/"), resource_name(group, resource))
        });
    Some(some_of(each)).filter(|it| !it.is_empty()).unwrap_or("no request".into())
}
