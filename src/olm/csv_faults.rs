//! Mistakes in a CSV that the API server accepts, but that keep OLM from ever running it.
//!
//! For most of them OLM retries for ever and reports little or nothing.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::csv::Csv;
use super::labels::{COPIED_FROM, OPERATOR_NAMESPACE};
use super::webhook::Webhook;
use crate::k8s::ObjectExt;
use crate::names::MAX_LABEL_LENGTH;

pub struct CsvFault {
    pub kind: CsvFaultKind,
    /// The path of the faulty field, with `/` between the keys.
    pub path: String,
    /// The rest of a sentence that begins with the CSV's name.
    pub message: String,
    pub help: &'static str,
}

pub enum CsvFaultKind {
    Name,
    /// The CSV has the metadata by which OLM recognises its own copies.
    Copy,
    InstallMode,
    /// The fault is in a webhook, or in an API that the operator serves.
    Webhook,
}

impl Csv {
    /// `namespace` is where the CSV is installed or will be, if that is known.
    pub fn faults(&self, namespace: Option<&str>) -> Vec<CsvFault> {
        let mut faults = Vec::new();
        check_name(self, &mut faults);
        check_copy_markers(self, namespace, &mut faults);
        check_install_modes(self, &mut faults);
        check_webhook_names(self, &mut faults);
        check_serving_deployments(self, &mut faults);
        check_webhook_targets(self, &mut faults);
        faults
    }
}

fn check_name(csv: &Csv, faults: &mut Vec<CsvFault>) {
    if csv.name().len() > MAX_LABEL_LENGTH {
        faults.push(CsvFault {
            kind: CsvFaultKind::Name,
            path: "metadata/name".into(),
            message: format!(
                "has a name of over {MAX_LABEL_LENGTH} characters, which OLM must put in labels"
            ),
            help: "shorten the CSV's name",
        });
    }
}

fn check_copy_markers(csv: &Csv, namespace: Option<&str>, faults: &mut Vec<CsvFault>) {
    let fault = |map: &str, key: &str| CsvFault {
        kind: CsvFaultKind::Copy,
        path: format!("metadata/{map}/{key}"),
        message: format!("has {key}, so OLM takes it for a copy and never runs it"),
        help: "remove that from the CSV's metadata",
    };
    if let Some(annotated) = csv.annotations().get(OPERATOR_NAMESPACE)
        && Some(annotated.as_str()) != namespace
    {
        faults.push(fault("annotations", OPERATOR_NAMESPACE));
    }
    if csv.labels().contains_key(COPIED_FROM) {
        faults.push(fault("labels", COPIED_FROM));
    }
}

fn check_install_modes(csv: &Csv, faults: &mut Vec<CsvFault>) {
    let mut seen = BTreeSet::new();
    for (index, mode) in csv.spec.install_modes.iter().enumerate() {
        if !seen.insert(&mode.r#type) {
            faults.push(CsvFault {
                kind: CsvFaultKind::InstallMode,
                path: format!("spec/installModes/{index}/type"),
                message: format!("lists the install mode {:.60} twice", mode.r#type),
                help: "remove one of the two",
            });
        }
    }
}

fn check_webhook_names(csv: &Csv, faults: &mut Vec<CsvFault>) {
    let mut seen = BTreeSet::new();
    for (index, webhook) in csv.spec.webhooks.iter().enumerate() {
        if !seen.insert(&webhook.generate_name) {
            faults.push(CsvFault {
                kind: CsvFaultKind::Webhook,
                path: format!("spec/webhookdefinitions/{index}/generateName"),
                message: format!("has two webhooks named {:.253}", webhook.generate_name),
                help: "give each its own generateName",
            });
        }
    }
}

/// Each webhook and each owned API must name one of the CSV's Deployments.
fn check_serving_deployments(csv: &Csv, faults: &mut Vec<CsvFault>) {
    let deployments: BTreeSet<&String> =
        csv.strategy().deployments.iter().map(|deployment| &deployment.name).collect();
    let fault = |path: String, served: String, deployment: &str| CsvFault {
        kind: CsvFaultKind::Webhook,
        path,
        message: format!(
            "has {served:.300} served by the Deployment {deployment:.253}, which it does not have"
        ),
        help: "correct its deploymentName",
    };
    for (index, webhook) in csv.spec.webhooks.iter().enumerate() {
        if !deployments.contains(&webhook.deployment_name) {
            let path = format!("spec/webhookdefinitions/{index}/deploymentName");
            let served = format!("the webhook {}", webhook.generate_name);
            faults.push(fault(path, served, &webhook.deployment_name));
        }
    }
    for (index, api_service) in csv.spec.api_services.owned.iter().enumerate() {
        if !deployments.contains(&api_service.deployment_name) {
            let path = format!("spec/apiservicedefinitions/owned/{index}/deploymentName");
            let served = format!("the API {}", api_service.api());
            faults.push(fault(path, served, &api_service.deployment_name));
        }
    }
}

/// OLM limits what a webhook may intercept and what it may convert.
fn check_webhook_targets(csv: &Csv, faults: &mut Vec<CsvFault>) {
    let owned_crds: BTreeSet<&String> = csv.spec.crds.owned.iter().map(|crd| &crd.name).collect();
    let only_all_namespaces = csv.supported_modes() == ["AllNamespaces"];
    let converts_owned_crds = |webhook: &Webhook| {
        let crds = &webhook.conversion_crds;
        !crds.is_empty() && crds.iter().all(|crd| owned_crds.contains(crd))
    };
    for (index, webhook) in csv.spec.webhooks.iter().enumerate() {
        let fault = |field: &str, reason: &str, help| CsvFault {
            kind: CsvFaultKind::Webhook,
            path: format!("spec/webhookdefinitions/{index}/{field}"),
            message: format!("has the webhook {:.253}, which {reason}", webhook.generate_name),
            help,
        };
        if let Some(target) = webhook.forbidden_target() {
            let reason = format!("intercepts {target}, which OLM forbids");
            faults.push(fault("rules", &reason, "name the API groups in its rules"));
        } else if webhook.is_conversion() && !only_all_namespaces {
            let reason = "converts a CRD, so AllNamespaces must be its only install mode";
            faults.push(fault("type", reason, "mark the other install modes as not supported"));
        } else if webhook.is_conversion() && !converts_owned_crds(webhook) {
            let reason = "converts no CRD, or one that is not owned";
            faults.push(fault("conversionCRDs", reason, "list owned CRDs in its conversionCRDs"));
        }
    }
}
