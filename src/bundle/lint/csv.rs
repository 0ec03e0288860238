//! The rules for a ClusterServiceVersion's own fields.

use std::collections::BTreeMap;

use kube::ResourceExt;

use serde_json::Value;

use super::context::Context;
use super::crd::Served;
use super::field::{Field, MAX_FAULTS, unique};
use super::{dependencies, deployment, meta, rbac, webhook};
use crate::bundle::code::Code;
use crate::bundle::csv::check_types;
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::names::{DNS_SUBDOMAIN, Rule};
use crate::olm::{Csv, CsvFault, CsvFaultKind, is_range, labels, parse_version};
use crate::text::closest;

const INSTALL_MODES: [&str; 4] =
    ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
const NAME: Rule = Rule {
    words: "at most 63 lower-case letters and digits, with '-' and '.' between them",
    ..DNS_SUBDOMAIN
};
const READ_BY_OLM: [&str; 3] = ["olm.skipRange", "olm.properties", "alm-examples"];
const SET_BY_OLM: [&str; 4] = [
    labels::OPERATOR_NAMESPACE,
    labels::TARGET_NAMESPACES,
    "olm.operatorGroup",
    labels::PROPERTIES,
];

pub fn check(root: Field<'_>, csv: &Csv, crds: &BTreeMap<&str, Served>, context: &Context<'_>) {
    let root = root.coded(Code::MissingField);
    let (metadata, spec) = (root.get("metadata"), root.get("spec"));
    // Some authors name the one namespace that they mean, which then works.
    let mut suggested = csv.annotations().iter().filter(|it| it.0.ends_with("suggested-namespace"));
    let faults = csv.faults(context.namespace.or(suggested.next().map(|it| it.1.as_str())));
    for CsvFault { kind, path, message, help } in faults.iter().take(MAX_FAULTS) {
        let code = match kind {
            CsvFaultKind::Name => Code::InvalidName,
            CsvFaultKind::Copy => Code::MarkedAsCopy,
            CsvFaultKind::InstallMode => Code::InvalidInstallModes,
            CsvFaultKind::Webhook => Code::InvalidWebhook,
        };
        root.path(path).coded(code).remedied(help).report(format_args!("the CSV {message}"));
    }
    meta::check(metadata, NAME, true);
    annotations(metadata.get("annotations"));
    versions(spec, metadata.get("name").text());
    install_modes(spec.get("installModes").coded(Code::InvalidInstallModes));
    apis(spec);
    owned_crds(spec.path("customresourcedefinitions/owned"), crds);
    webhook::check(spec);

    let Some(report) = root.node().map(check_types) else { return };
    let unknown = report.unknown_fields;
    for fault in &report.tolerated_errors {
        root.coded(Code::InvalidDeployment).report_at(fault.at, &fault.message);
    }
    let strategy = spec.path("install/spec");
    let deployments = strategy.get("deployments");
    if !deployments.is_set() {
        deployments.required();
    }
    unique(
        deployments.coded(Code::InvalidDeployment).items().map(|it| it.get("name")),
        "Deployments",
    );
    let is_slipped =
        unknown.iter().any(|it| it.suggestion.is_some_and(|it| it.ends_with("ermissions")));
    let servers = csv.servers();
    for it in deployments.coded(Code::InvalidDeployment).items() {
        deployment::check(it, servers.contains(it.get("name").text()), context, is_slipped);
    }
    rbac::permissions(strategy.get("permissions"), true);
    rbac::permissions(strategy.get("clusterPermissions"), false);

    // The CRD asks for these, but OLM writes an empty string in the place of each.
    let (blank, icons) = (spec.coded(Code::BlankField), ["base64data", "mediatype"]);
    blank.get("displayName").required();
    blank.get("relatedImages").items().for_each(|it| _ = it.get("image").required());
    for icon in blank.get("icon").items().filter(|it| it.get("base64data").is_filled()) {
        icons.into_iter().for_each(|key| _ = icon.get(key).required());
    }
    unknown.iter().for_each(|it| root.report_unknown(it.at, it));
}

fn annotations(annotations: Field<'_>) {
    for set in SET_BY_OLM.map(|key| annotations.get(key)).into_iter().filter(|it| it.is_set()) {
        set.coded(Code::ReservedAnnotation).report(format_args!("OLM sets {set} itself"));
    }
    // Unlike a field, an annotation is found only in its own letter case.
    for it in annotations.members() {
        if let Some(meant) = closest(it.key, READ_BY_OLM).filter(|meant| *meant != it.key) {
            it.coded(Code::UnknownField)
                .report_key(format_args!("nothing reads {it}; did you mean `{meant}`?"));
        }
    }
    let range = annotations.get("olm.skipRange").coded(Code::InvalidSkipRange);
    if range.is_filled() && !is_range(range.text()) {
        let typed = range.text();
        range.report(format_args!(
            "OLM cannot read the range \"{typed:.60}\", and skips no version"
        ));
    }
    let examples = annotations.get("alm-examples").coded(Code::InvalidExamples);
    if !examples.text().trim().is_empty() && examples.text().len() <= MAX_ANNOTATION_BYTES {
        let is_named = |it: &Value| ["apiVersion", "kind"].iter().all(|key| it[key].is_string());
        match serde_json::from_str::<Value>(examples.text()) {
            Ok(Value::Array(all)) if all.iter().all(is_named) => {}
            Ok(Value::Array(_)) => examples.report_key("an example has no apiVersion or no kind"),
            Ok(_) => examples.report_key("`alm-examples` is not a list"),
            Err(error) => {
                examples.report_key(format_args!("`alm-examples` is not JSON: {error} of it"))
            }
        }
    }
    dependencies::check_annotation(annotations.get("olm.properties"));
}

fn versions(spec: Field<'_>, name: &str) {
    let least = spec.get("minKubeVersion").coded(Code::InvalidMinKubeVersion);
    // OLM wants three numbers, and takes any suffix after them.
    let text = least.text().strip_prefix('v').unwrap_or(least.text());
    let numbers = Vec::from_iter(text.split(['-', '+']).next().unwrap_or_default().split('.'));
    if least.is_filled()
        && (numbers.len() != 3 || numbers.iter().any(|it| it.parse::<u32>().is_err()))
    {
        least.must_be("three numbers, such as \"1.25.0\"");
    }
    let version = spec.get("version").coded(Code::VersionMismatch);
    version.coded(Code::BlankField).remedied("add it; OLM takes the version for 0.0.0").required();
    let numbers = |it: semver::Version| (it.major, it.minor, it.patch);
    let starts = name.match_indices(['.', '-']).filter_map(|(at, _)| name.get(at + 1..));
    let named = starts.filter(|it| it.matches('.').count() >= 2).find_map(parse_version);
    match (named.map(numbers), parse_version(version.text()).map(numbers)) {
        (Some(named), Some(own)) if named != own => {
            let own = version.text();
            version
                .report(format_args!("the version is {own:.60}, but the CSV's name is {name:.63}"));
        }
        _ => {}
    }
    for older in spec.get("skips").items().chain([spec.get("replaces")]) {
        if older.is_filled() && older.text() == name {
            older.coded(Code::ReplacesItself).report(format_args!("{older} names this very CSV"));
        }
    }
}

fn install_modes(modes: Field<'_>) {
    let is_known = |mode: &Field<'_>| INSTALL_MODES.contains(&mode.get("type").text());
    let supported = modes.items().filter(|mode| mode.get("supported").is_true());
    let works = supported.clone().any(|mode| is_known(&mode));
    // OLM passes over a type that it does not know, which matters only if no other is left.
    let unknown = if works { Code::UnknownField } else { Code::InvalidInstallModes };
    for mode in supported.clone() {
        mode.get("type").coded(unknown).required().one_of(&INSTALL_MODES);
    }
    if modes.required().is_filled() && supported.count() == 0 {
        modes.report("the CSV supports no install mode, so no OperatorGroup suits it");
    }
}

/// OLM waits for ever for an API that has no name or no version.
fn apis(spec: Field<'_>) {
    let require = |list: &'static str, keys: &[&'static str]| {
        let fields =
            spec.path(list).items().flat_map(|api| keys.iter().map(move |key| api.get(key)));
        fields.for_each(|field| _ = field.required());
    };
    // Of the entries for one CRD, OLM takes the last that is owned.
    let lists = ["customresourcedefinitions/required", "customresourcedefinitions/owned"];
    let crds = lists.into_iter().flat_map(|list| spec.path(list).items());
    for crd in
        BTreeMap::from_iter(crds.map(|it| (it.get("name").required().text(), it))).into_values()
    {
        crd.get("version").required();
        crd.get("kind").coded(Code::BlankField).required();
    }
    require("apiservicedefinitions/owned", &["group", "version", "kind"]);
    require("apiservicedefinitions/required", &["group", "version", "kind"]);
    require("nativeAPIs", &["version", "kind"]);
}

fn owned_crds(owned: Field<'_>, crds: &BTreeMap<&str, Served>) {
    // Of several entries for one CRD, OLM waits only for the last.
    let last =
        BTreeMap::from_iter(owned.items().enumerate().map(|(at, it)| (it.get("name").text(), at)));
    for (index, entry) in owned.coded(Code::OwnedListDiffers).items().enumerate() {
        let (name, version, kind) =
            (entry.get("name").text(), entry.get("version"), entry.get("kind"));
        let Some(crd) = crds.get(name) else { continue };
        if version.is_filled()
            && crd.versions.as_ref().is_some_and(|all| !all.contains(version.text()))
        {
            let is_awaited = last.get(name) == Some(&index);
            let version = if is_awaited { version.coded(Code::VersionNotServed) } else { version };
            version.report(format_args!(
                "the CRD {name:.253} has no version {:.60} with `served: true`",
                version.text()
            ));
        }
        if kind.is_filled() && !crd.kind.is_empty() && kind.text() != crd.kind {
            kind.report(format_args!("the kind of the CRD {name:.253} is {:.60}", crd.kind));
        }
    }
    // An entry for a CRD that is not there has a finding, and is likely to mean the one that is.
    if last.keys().all(|name| crds.contains_key(name)) {
        for name in crds.keys().filter(|name| !last.contains_key(*name)) {
            let message =
                format_args!("the bundle has the CRD {name:.253}, and the CSV does not own it");
            owned.get_absent(name).coded(Code::OwnedListDiffers).report(message);
        }
    }
}
