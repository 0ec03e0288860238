//! What keeps OLM from ever running a CSV, though the API server takes it. No I/O.
//!
//! For most of these, OLM goes round in circles and says little or nothing.

use std::collections::BTreeSet;

use super::problem::Problem;
use crate::names::MAX_LABEL_LENGTH;
use crate::olm::labels::{COPIED_FROM, OPERATOR_NAMESPACE};
use crate::olm::{Csv, Webhook};

/// For `csv` in `namespace`.
pub fn of(csv: &Csv, namespace: &str) -> Vec<Problem> {
    let (name, mut all) = (csv.name(), Vec::new());
    let mut report =
        |what: String, help: &str| all.push(Problem::new(format!("{name} {what}"), help));
    if name.len() > MAX_LABEL_LENGTH {
        let what = format!(
            "has a name of over {MAX_LABEL_LENGTH} characters, which OLM must put in labels"
        );
        report(what, "shorten the CSV's name");
    }
    let elsewhere = csv.metadata.annotations.get(OPERATOR_NAMESPACE).filter(|it| *it != namespace);
    for (key, _) in
        [(OPERATOR_NAMESPACE, elsewhere), (COPIED_FROM, csv.metadata.labels.get(COPIED_FROM))]
            .into_iter()
            .filter(|(_, value)| value.is_some())
    {
        let what = format!("has {key}, so OLM takes it for a copy and never runs it");
        report(what, "remove that from the CSV's metadata");
    }
    for mode in repeated(csv.spec.install_modes.iter().map(|it| &*it.r#type)) {
        report(format!("lists the install mode {mode} twice"), "remove one of the two");
    }
    let webhooks = &csv.spec.webhooks;
    for webhook in repeated(webhooks.iter().map(|it| &*it.generate_name)) {
        report(format!("has two webhooks named {webhook}"), "give each its own generateName");
    }
    let apis =
        csv.spec.api_services.owned.iter().map(|it| (format!("the API {it}"), &it.deployment_name));
    let hooks = webhooks
        .iter()
        .map(|it| (format!("the webhook {}", it.generate_name), &it.deployment_name));
    for (served, deployment) in hooks.chain(apis).filter(|(_, it)| !csv.has_deployment(it)) {
        let what =
            format!("has {served} served by the Deployment {deployment}, which it does not have");
        report(what, "correct its deploymentName");
    }
    for (what, help) in webhooks.iter().filter_map(|webhook| of_webhook(webhook, csv)) {
        report(what, help);
    }
    all
}

fn of_webhook(webhook: &Webhook, csv: &Csv) -> Option<(String, &'static str)> {
    let Webhook { r#type, generate_name: name, conversion_crds: crds, .. } = webhook;
    let (what, help) = if let Some(target) = webhook.forbidden_target() {
        (format!("intercepts {target}, which OLM forbids"), "name the API groups in its rules")
    } else if r#type != "ConversionWebhook" {
        return None;
    } else if csv.supported_modes() != ["AllNamespaces"] {
        (
            "converts a CRD, so AllNamespaces must be its only install mode".into(),
            "mark the other install modes as not supported",
        )
    } else if crds.is_empty() || !crds.iter().all(|crd| csv.owns_crd(crd)) {
        (
            "converts no CRD, or one that is not owned".into(),
            "list owned CRDs in its conversionCRDs",
        )
    } else {
        return None;
    };
    Some((format!("has the webhook {name}, which {what}"), help))
}

fn repeated<'a>(names: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let mut seen = BTreeSet::new();
    names.filter(|name| !seen.insert(*name)).collect()
}
