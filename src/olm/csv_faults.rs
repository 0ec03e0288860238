//! What keeps OLM from ever running a CSV, though the API server takes it.
//!
//! For most of these, OLM goes round in circles and says little or nothing.

use std::collections::BTreeSet;

use super::csv::Csv;
use super::labels::{COPIED_FROM, OPERATOR_NAMESPACE};
use super::webhook::Webhook;
use crate::names::MAX_LABEL_LENGTH;

pub struct CsvFault {
    pub subject: Subject,
    /// Of the field, with `/` between keys.
    pub path: String,
    /// It continues the CSV's name.
    pub what: String,
    pub help: &'static str,
}

pub enum Subject {
    Name,
    Copy,
    InstallMode,
    /// Or an API that it serves.
    Webhook,
}

impl Csv {
    /// `namespace` is where it is or is to be, if that is known.
    pub fn faults(&self, namespace: Option<&str>) -> Vec<CsvFault> {
        let mut all = Vec::new();
        let mut report = |subject, path: String, what: String, help| {
            all.push(CsvFault { subject, path, what, help });
        };
        if self.name().len() > MAX_LABEL_LENGTH {
            let what = format!(
                "has a name of over {MAX_LABEL_LENGTH} characters, which OLM must put in labels"
            );
            report(Subject::Name, "metadata/name".into(), what, "shorten the CSV's name");
        }
        let elsewhere = self
            .metadata
            .annotations
            .get(OPERATOR_NAMESPACE)
            .filter(|it| Some(&***it) != namespace);
        let copied = self.metadata.labels.get(COPIED_FROM);
        for (map, key, value) in
            [("annotations", OPERATOR_NAMESPACE, elsewhere), ("labels", COPIED_FROM, copied)]
        {
            if value.is_some() {
                let what = format!("has {key}, so OLM takes it for a copy and never runs it");
                report(
                    Subject::Copy,
                    format!("metadata/{map}/{key}"),
                    what,
                    "remove that from the CSV's metadata",
                );
            }
        }
        for (index, mode) in repeated(self.spec.install_modes.iter().map(|it| &*it.r#type)) {
            let (path, what) = (
                format!("spec/installModes/{index}/type"),
                format!("lists the install mode {mode:.60} twice"),
            );
            report(Subject::InstallMode, path, what, "remove one of the two");
        }

        let webhooks = &self.spec.webhooks;
        let field = |index: usize, key: &str| format!("spec/webhookdefinitions/{index}/{key}");
        for (index, name) in repeated(webhooks.iter().map(|it| &*it.generate_name)) {
            let what = format!("has two webhooks named {name:.253}");
            report(
                Subject::Webhook,
                field(index, "generateName"),
                what,
                "give each its own generateName",
            );
        }
        let deployments =
            BTreeSet::from_iter(self.strategy().deployments.iter().map(|it| &it.name));
        let hooks = webhooks.iter().enumerate().map(|(index, it)| {
            (
                field(index, "deploymentName"),
                format!("the webhook {}", it.generate_name),
                &it.deployment_name,
            )
        });
        let apis = self.spec.api_services.owned.iter().enumerate().map(|(index, it)| {
            let path = format!("spec/apiservicedefinitions/owned/{index}/deploymentName");
            (path, format!("the API {it}"), &it.deployment_name)
        });
        for (path, served, name) in hooks.chain(apis).filter(|it| !deployments.contains(it.2)) {
            let what = format!(
                "has {served:.300} served by the Deployment {name:.253}, which it does not have"
            );
            report(Subject::Webhook, path, what, "correct its deploymentName");
        }
        let owned = BTreeSet::from_iter(self.spec.crds.owned.iter().map(|it| &it.name));
        let is_global = self.supported_modes() == ["AllNamespaces"];
        for (index, webhook) in webhooks.iter().enumerate() {
            if let Some((key, what, help)) = of_webhook(webhook, is_global, &owned) {
                let what = format!("has the webhook {:.253}, which {what}", webhook.generate_name);
                report(Subject::Webhook, field(index, key), what, help);
            }
        }
        all
    }
}

/// The field at fault, what is wrong, and the help.
fn of_webhook(
    webhook: &Webhook,
    is_global: bool,
    owned: &BTreeSet<&String>,
) -> Option<(&'static str, String, &'static str)> {
    let crds = &webhook.conversion_crds;
    Some(if let Some(target) = webhook.forbidden_target() {
        (
            "rules",
            format!("intercepts {target}, which OLM forbids"),
            "name the API groups in its rules",
        )
    } else if webhook.r#type != "ConversionWebhook" {
        return None;
    } else if !is_global {
        let what = "converts a CRD, so AllNamespaces must be its only install mode";
        ("type", what.into(), "mark the other install modes as not supported")
    } else if crds.is_empty() || !crds.iter().all(|crd| owned.contains(crd)) {
        let what = "converts no CRD, or one that is not owned";
        ("conversionCRDs", what.into(), "list owned CRDs in its conversionCRDs")
    } else {
        return None;
    })
}

/// With its position.
fn repeated<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (usize, &'a str)> {
    let mut seen = BTreeSet::new();
    names.enumerate().filter(move |(_, name)| !seen.insert(*name))
}
