//! The rules for a ClusterServiceVersion's own fields.

use std::collections::BTreeMap;

use kube::ResourceExt;
use serde_json::Value;

use super::context::Context;
use super::crd::ShippedCrd;
use super::deployment::{self, CsvFacts};
use super::field::{Field, MAX_FAULTS, check_unique};
use super::metadata::{self, Decoding};
use super::rbac::{self, Scope};
use super::{dependencies, release, webhook};
use crate::bundle::Code;
use crate::bundle::csv::check_types;
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::names::{DNS_SUBDOMAIN, Rule};
use crate::olm::{Csv, CsvFault, CsvFaultKind, labels};
use crate::text::closest;

const INSTALL_MODES: [&str; 4] =
    ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
const NAME: Rule = Rule {
    words: "at most 63 lower-case letters and digits, with '-' and '.' between them",
    ..DNS_SUBDOMAIN
};
const ANNOTATIONS_READ_BY_OLM: [&str; 3] = ["olm.skipRange", "olm.properties", "alm-examples"];
const ANNOTATIONS_SET_BY_OLM: [&str; 4] = [
    labels::OPERATOR_NAMESPACE,
    labels::TARGET_NAMESPACES,
    "olm.operatorGroup",
    labels::PROPERTIES,
];

/// `crds` are the bundle's CRDs, by name.
pub fn check(root: Field<'_>, csv: &Csv, crds: &BTreeMap<&str, ShippedCrd>, context: &Context<'_>) {
    let root = root.with_code(Code::MissingField);
    let metadata = root.get("metadata");
    let spec = root.get("spec");

    report_olm_faults(root, csv, context);
    metadata::check(metadata, NAME, Decoding::Typed);
    check_annotations(metadata.get("annotations"));
    check_min_kube_version(spec.get("minKubeVersion"));
    release::check(root);
    check_install_modes(spec.get("installModes").with_code(Code::InvalidInstallModes));
    check_api_descriptions(spec);
    check_owned_crds(spec.path("customresourcedefinitions/owned"), crds);
    webhook::check(spec.get("webhookdefinitions"));

    let types = root.node().map(check_types).unwrap_or_default();
    for error in &types.tolerated_errors {
        root.with_code(Code::InvalidDeployment).report_at(error.at, &error.message);
    }
    let has_misspelled_permissions = types
        .unknown_fields
        .iter()
        .any(|field| matches!(field.suggestion, Some("permissions" | "clusterPermissions")));
    check_install_strategy(spec.path("install/spec"), csv, has_misspelled_permissions, context);
    check_blank_fields(spec.with_code(Code::BlankField));

    // These come last, so that each can be joined to the fault of a missing field beside it.
    for field in &types.unknown_fields {
        root.report_unknown_field(field.at, field);
    }
}

fn report_olm_faults(root: Field<'_>, csv: &Csv, context: &Context<'_>) {
    // Some authors write the CSV for the one namespace that they suggest, where it does work.
    let suggested = csv.annotations().iter().find(|(key, _)| key.ends_with("suggested-namespace"));
    let namespace = context.namespace.or(suggested.map(|(_, namespace)| namespace.as_str()));

    for CsvFault { kind, path, message, help } in csv.faults(namespace).iter().take(MAX_FAULTS) {
        let code = match kind {
            CsvFaultKind::Name => Code::InvalidName,
            CsvFaultKind::Copy => Code::MarkedAsCopy,
            CsvFaultKind::InstallMode => Code::InvalidInstallModes,
            CsvFaultKind::Webhook => Code::InvalidWebhook,
        };
        root.path(path).with_code(code).with_remedy(help).report(format_args!("the CSV {message}"));
    }
}

fn check_install_strategy(
    strategy: Field<'_>,
    csv: &Csv,
    has_misspelled_permissions: bool,
    context: &Context<'_>,
) {
    let deployments =
        strategy.get("deployments").required_even_if_empty().with_code(Code::InvalidDeployment);
    check_unique(deployments.items().map(|deployment| deployment.get("name")), "Deployments");
    let servers = csv.servers();
    for deployment in deployments.items() {
        let is_server = servers.contains(deployment.get("name").text());
        deployment::check(deployment, &CsvFacts { is_server, has_misspelled_permissions }, context);
    }
    rbac::check_permissions(strategy.get("permissions"), Scope::Namespace);
    rbac::check_permissions(strategy.get("clusterPermissions"), Scope::Cluster);
}

/// The CSV's schema requires these fields, but OLM writes an empty string for a missing one.
fn check_blank_fields(spec: Field<'_>) {
    spec.get("displayName").required();
    for related_image in spec.get("relatedImages").items() {
        related_image.get("image").required();
    }
    for icon in spec.get("icon").items() {
        if icon.get("base64data").has_content() {
            icon.get("mediatype").required();
        }
    }
}

fn check_annotations(annotations: Field<'_>) {
    for annotation in annotations.get_each(&ANNOTATIONS_SET_BY_OLM) {
        annotation
            .with_code(Code::ReservedAnnotation)
            .report(format_args!("OLM sets {annotation} itself"));
    }
    // Unlike the name of a field, the key of an annotation must have the right letter case.
    for annotation in annotations.members() {
        if let Some(suggestion) = closest(annotation.key, ANNOTATIONS_READ_BY_OLM)
            && suggestion != annotation.key
        {
            annotation.with_code(Code::UnknownField).report_key(format_args!(
                "nothing reads {annotation}; did you mean `{suggestion}`?"
            ));
        }
    }

    check_examples(annotations.get("alm-examples").with_code(Code::InvalidExamples));
    dependencies::check_annotation(annotations.get("olm.properties"));
}

fn check_examples(annotation: Field<'_>) {
    let text = annotation.text();
    if text.trim().is_empty() || text.len() > MAX_ANNOTATION_BYTES {
        return;
    }
    let has_type =
        |example: &Value| example["apiVersion"].is_string() && example["kind"].is_string();
    match serde_json::from_str::<Value>(text) {
        Ok(Value::Array(examples)) if examples.iter().all(has_type) => {}
        Ok(Value::Array(_)) => annotation.report_key("an example has no apiVersion or no kind"),
        Ok(_) => annotation.report_key("`alm-examples` is not a list"),
        Err(error) => {
            annotation.report_key(format_args!("`alm-examples` is not JSON: {error} of it"));
        }
    }
}

/// OLM needs three numbers, and accepts any suffix after them.
fn check_min_kube_version(field: Field<'_>) {
    let field = field.with_code(Code::InvalidMinKubeVersion);
    let version = field.text().strip_prefix('v').unwrap_or(field.text());
    let without_suffix = version.split(['-', '+']).next().unwrap_or_default();
    let numbers: Vec<&str> = without_suffix.split('.').collect();
    let is_valid = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u32>().is_ok());
    if field.has_content() && !is_valid {
        field.must_be("three numbers, such as \"1.25.0\"");
    }
}

fn check_install_modes(modes: Field<'_>) {
    let supported_types: Vec<Field<'_>> = modes
        .items()
        .filter(|mode| mode.get("supported").is_true())
        .map(|mode| mode.get("type"))
        .collect();

    // OLM ignores a type that it does not know. That matters only if no known type is left.
    let has_known_type = supported_types.iter().any(|field| INSTALL_MODES.contains(&field.text()));
    let code = if has_known_type { Code::UnknownField } else { Code::InvalidInstallModes };
    for field in &supported_types {
        field.with_code(code).required().one_of(&INSTALL_MODES);
    }
    if modes.required().has_content() && supported_types.is_empty() {
        modes.report("the CSV supports no install mode, so no OperatorGroup suits it");
    }
}

/// OLM waits for ever for an API that has no name or no version.
fn check_api_descriptions(spec: Field<'_>) {
    // Of several entries for one CRD, OLM takes the last, and an owned one before a required one.
    let mut crds = BTreeMap::new();
    for list in ["customresourcedefinitions/required", "customresourcedefinitions/owned"] {
        for crd in spec.path(list).items() {
            crds.insert(crd.get("name").required().text(), crd);
        }
    }
    for crd in crds.into_values() {
        crd.get("version").required();
        crd.get("kind").with_code(Code::BlankField).required();
    }

    for list in ["apiservicedefinitions/owned", "apiservicedefinitions/required"] {
        for api in spec.path(list).items() {
            api.get("group").required();
            api.get("version").required();
            api.get("kind").required();
        }
    }
    for api in spec.get("nativeAPIs").items() {
        api.get("version").required();
        api.get("kind").required();
    }
}

fn check_owned_crds(owned: Field<'_>, crds: &BTreeMap<&str, ShippedCrd>) {
    let owned = owned.with_code(Code::OwnedListDiffers);
    // Of several entries for one CRD, OLM waits only for the last.
    let mut last_index = BTreeMap::new();
    for (index, entry) in owned.items().enumerate() {
        last_index.insert(entry.get("name").text(), index);
    }

    for (index, entry) in owned.items().enumerate() {
        let name = entry.get("name").text();
        let Some(crd) = crds.get(name) else { continue };

        let version = entry.get("version");
        if let Some(served) = &crd.served_versions
            && version.has_content()
            && !served.contains(version.text())
        {
            let is_awaited = last_index.get(name) == Some(&index);
            let code = if is_awaited { Code::VersionNotServed } else { Code::OwnedListDiffers };
            version.with_code(code).report(format_args!(
                "the CRD {name:.253} has no version {:.60} with `served: true`",
                version.text()
            ));
        }
        let kind = entry.get("kind");
        if kind.has_content() && !crd.kind.is_empty() && kind.text() != crd.kind {
            kind.report(format_args!("the kind of the CRD {name:.253} is {:.60}", crd.kind));
        }
    }

    // An entry for a missing CRD has a finding, and probably means the CRD that seems to be
    // unowned.
    if last_index.keys().any(|name| !crds.contains_key(name)) {
        return;
    }
    for name in crds.keys() {
        if !last_index.contains_key(name) {
            owned.missing_child(name).report(format_args!(
                "the bundle has the CRD {name:.253}, and the CSV does not own it"
            ));
        }
    }
}
