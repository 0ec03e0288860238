//! The rules for a CustomResourceDefinition, but for those of its schemas.

use std::collections::BTreeSet;

use super::field::{Field, unique};
use super::{meta, schema};
use crate::bundle::code::Code;
use crate::bundle::entry::Object;
use crate::k8s::crd_field_names;
use crate::names::{self, DNS_1035_LABEL, Rule};

const COLUMN_TYPES: [&str; 5] = ["integer", "number", "string", "boolean", "date"];
const COLUMN_FORMATS: [&str; 8] =
    ["int32", "int64", "float", "double", "byte", "date", "date-time", "password"];
const APPROVAL: &str = "api-approved.kubernetes.io";

const GROUP: Rule = Rule {
    holds: |text| text.contains('.') && names::is_dns_subdomain(text),
    words: "a domain in lower case, with at least one dot",
};
const KIND: Rule = Rule {
    holds: |text| (DNS_1035_LABEL.holds)(&text.to_ascii_lowercase()),
    words: "at most 63 letters, digits and '-', with a letter first",
};
const JSON_PATH: Rule =
    Rule { holds: |text| text.starts_with('.'), words: "a path that starts with '.'" };

/// What the CSV's list of owned CRDs must agree with.
pub struct Served {
    pub kind: String,
    /// `None` if it names none or a wrong one, which has a finding of its own.
    pub versions: Option<BTreeSet<String>>,
}

/// A schema's descriptions are most of a CRD, and no rule reads what they say.
pub fn is_prose(key: &str, depth: usize) -> bool {
    const SCHEMA_DEPTH: usize = ["spec", "versions", "0", "schema", "openAPIV3Schema"].len();
    depth >= SCHEMA_DEPTH && key == "description"
}

pub fn check(root: Field<'_>, object: &Object) -> Served {
    // Where JSON has the wrong type, OLM reads a CRD again as YAML, which makes strings of scalars.
    let root = root.coded(Code::InvalidCrd).lenient(true);
    let (metadata, spec) = (root.get("metadata"), root.get("spec"));
    let (names, versions) = (spec.get("names"), spec.get("versions"));
    let are_named = versions.items().all(|it| (DNS_1035_LABEL.holds)(it.get("name").text()));
    let has_versions = versions.is_filled() && are_named || spec.get("version").is_filled();
    let served = versions.items().filter(|it| it.get("served").is_true()).map(|it| it.get("name"));
    let served = served.chain([spec.get("version")]).map(Field::text).filter(|it| !it.is_empty());
    let served = Served {
        kind: names.get("kind").text().into(),
        versions: has_versions.then(|| served.map(Into::into).collect()),
    };
    if !["", "apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"]
        .contains(&&*object.api_version)
    {
        root.get("apiVersion").must_be("apiextensions.k8s.io/v1");
    }
    // A v1beta1 CRD has its finding, and other rules.
    if object.api_version != "apiextensions.k8s.io/v1" || !spec.required().is_filled() {
        return served;
    }

    let group = spec.get("group").required().follows(GROUP).text();
    spec.get("scope").required().one_of(&["Namespaced", "Cluster"]);
    if names.required().is_filled() {
        check_names(names);
    }
    let (name, plural) = (metadata.get("name"), names.get("plural").text());
    let due = format!("{plural}.{group}");
    if (GROUP.holds)(group) && (DNS_1035_LABEL.holds)(plural) && name.text() != due {
        name.must_be(&format!("PLURAL.GROUP, which is {due}"));
    }
    meta::check(metadata, names::DNS_SUBDOMAIN, true);
    let is_reserved = |it: &&str| format!(".{group}").ends_with(it);
    let approval = metadata.get("annotations").get(APPROVAL).text();
    if [".k8s.io", ".kubernetes.io"].iter().any(is_reserved)
        && !(approval.contains("://") || approval.starts_with("unapproved"))
    {
        let message = format_args!("a group of Kubernetes' own needs the annotation {APPROVAL}");
        spec.get("group").report(message);
    }
    let preserves = spec.get("preserveUnknownFields");
    if preserves.is_true() {
        preserves.must_be("false; set x-kubernetes-preserve-unknown-fields in the schema instead");
    }

    unique(versions.required().items().map(|it| it.get("name")), "versions");
    let stored = versions.items().filter(|it| it.get("storage").is_true()).count();
    if versions.is_filled() && stored != 1 {
        versions.report(format_args!(
            "exactly one version must have `storage: true`, and {stored} have"
        ));
    }
    versions.items().for_each(version);
    conversion(spec.get("conversion"));
    [root, spec, names].into_iter().for_each(|it| it.slips(crd_field_names().iter().copied()));
    served
}

fn check_names(names: Field<'_>) {
    names.get("plural").required().follows(DNS_1035_LABEL);
    names.get("singular").follows(DNS_1035_LABEL);
    let (kind, list) =
        (names.get("kind").required().follows(KIND), names.get("listKind").follows(KIND));
    if list.is_filled() && list.text() == kind.text() {
        list.must_be("another name than the kind");
    }
    let short = names.get("shortNames").items().chain(names.get("categories").items());
    short.for_each(|name| _ = name.follows(DNS_1035_LABEL));
}

fn version(version: Field<'_>) {
    version.get("name").required().follows(DNS_1035_LABEL);
    let has_status = version.path("subresources/status").is_set();
    if version.get("schema").required().is_filled() {
        schema::check(version.path("schema/openAPIV3Schema").required(), has_status);
    }
    for column in version.get("additionalPrinterColumns").items() {
        column.get("name").required();
        column.get("type").required().one_of(&COLUMN_TYPES);
        column.get("format").one_of(&COLUMN_FORMATS);
        column.get("jsonPath").required().follows(JSON_PATH);
        column.get("priority").integer();
    }
    [version, version.get("subresources")]
        .into_iter()
        .for_each(|it| it.slips(crd_field_names().iter().copied()));
    let scale = version.path("subresources/scale");
    for (key, under) in [("specReplicasPath", ".spec."), ("statusReplicasPath", ".status.")] {
        let path = scale.get(key);
        if scale.is_set() && !path.required().text().starts_with(under) {
            path.must_be(&format!("a path that starts with {under}"));
        }
    }
}

fn conversion(conversion: Field<'_>) {
    let (strategy, webhook) = (conversion.get("strategy"), conversion.get("webhook"));
    if !conversion.is_set() {
        return;
    }
    match strategy.required().one_of(&["None", "Webhook"]).text() {
        "None" if webhook.is_filled() => webhook.report("`webhook` needs the strategy Webhook"),
        "Webhook" if webhook.required().is_filled() => {
            let client = webhook.get("clientConfig").required();
            client.has_one_of(&["service", "url"], true);
            if client.get("service").is_set() {
                client.path("service/name").required();
                client.path("service/namespace").required();
            }
            super::webhook::review_versions(webhook.get("conversionReviewVersions"));
        }
        _ => {}
    }
}
