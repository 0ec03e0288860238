//! The rules for a CustomResourceDefinition. Those for its schemas are in `schema`.

use std::collections::BTreeSet;

use super::field::{Field, check_unique};
use super::metadata::{self, Decoding};
use super::schema::{self, Lookup};
use super::{shape, webhook};
use crate::bundle::{CRD_KIND, Code, Object};
use crate::k8s::{Validator, schema_of_kind};
use crate::names::{self, DNS_1035_LABEL, Rule};
use crate::text::alternatives;

const V1: &str = "apiextensions.k8s.io/v1";
const V1BETA1: &str = "apiextensions.k8s.io/v1beta1";
const COLUMN_TYPES: [&str; 5] = ["integer", "number", "string", "boolean", "date"];
const COLUMN_FORMATS: [&str; 8] =
    ["int32", "int64", "float", "double", "byte", "date", "date-time", "password"];
const APPROVAL_ANNOTATION: &str = "api-approved.kubernetes.io";
const MAX_SELECTABLE_FIELDS: usize = 8;
/// These limit the work on a CRD's defaults, which a long pattern could make huge.
const STEPS_PER_BYTE: usize = 256;
const MAX_STEPS: usize = 16 << 20;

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
const WARNING: Rule = Rule {
    holds: |text| text.len() <= 256 && !text.contains(char::is_control),
    words: "one line of at most 256 bytes",
};
const WEBHOOK_URL: Rule =
    Rule { holds: is_webhook_url, words: "an https:// URL with no user, query or fragment" };

/// The parts of a CRD that the CSV's list of owned CRDs must agree with.
pub struct ShippedCrd {
    pub kind: String,
    /// `None` if the CRD has no version or a misnamed one, which has a finding of its own.
    pub served_versions: Option<BTreeSet<String>>,
}

/// Descriptions make up most of a CRD, and no rule reads their text.
pub fn is_schema_description(key: &str, depth: usize) -> bool {
    const SCHEMA_DEPTH: usize = ["spec", "versions", "0", "schema", "openAPIV3Schema"].len();
    depth >= SCHEMA_DEPTH && key == "description"
}

/// `bytes` is the size of the document.
pub fn check(root: Field<'_>, object: &Object, bytes: usize) -> ShippedCrd {
    // If decoding a CRD as JSON fails, OLM decodes it as YAML, which turns scalars into strings.
    let root = root.with_code(Code::InvalidCrd).lenient();
    let spec = root.get("spec");
    let shipped = ShippedCrd {
        served_versions: served_versions(spec),
        kind: spec.path("names/kind").text().into(),
    };
    match object.api_version.as_str() {
        V1 if spec.required().has_content() => {
            let steps = bytes.saturating_mul(STEPS_PER_BYTE).min(MAX_STEPS);
            check_v1(root, spec, &mut Validator::with_budget(steps));
        }
        // Each of these has a finding already, and v1beta1 has other rules.
        V1 | V1BETA1 | "" => {}
        _ => root.get("apiVersion").must_be(V1),
    }
    shipped
}

fn served_versions(spec: Field<'_>) -> Option<BTreeSet<String>> {
    let versions = spec.get("versions");
    // A v1beta1 CRD may name its one version outside the list.
    let single_version = spec.get("version");
    let are_names_valid =
        versions.items().all(|version| (DNS_1035_LABEL.holds)(version.get("name").text()));
    let is_list_usable = versions.has_content() && are_names_valid;
    if !is_list_usable && !single_version.has_content() {
        return None;
    }

    let mut served = BTreeSet::new();
    for version in versions.items() {
        if version.get("served").is_true() {
            served.insert(version.get("name").text().to_owned());
        }
    }
    served.insert(single_version.text().to_owned());
    served.remove("");
    Some(served)
}

fn check_v1(root: Field<'_>, spec: Field<'_>, validator: &mut Validator) {
    let group = spec.get("group").required().follows(GROUP);
    spec.get("scope").required().one_of(&["Namespaced", "Cluster"]);
    let names = spec.get("names").required();
    if names.has_content() {
        check_names(names);
    }
    check_metadata(root.get("metadata"), group, names.get("plural").text());

    let preserve_unknown_fields = spec.get("preserveUnknownFields");
    if preserve_unknown_fields.is_true() {
        preserve_unknown_fields
            .must_be("false; set x-kubernetes-preserve-unknown-fields in the schema instead");
    }
    check_versions(spec.get("versions"), validator);
    check_conversion(spec.get("conversion"));
    shape::check_object(root, schema_of_kind(CRD_KIND), Decoding::Typed);
}

fn check_metadata(metadata: Field<'_>, group: Field<'_>, plural: &str) {
    let name = metadata.get("name");
    let expected = format!("{plural}.{}", group.text());
    if (GROUP.holds)(group.text()) && (DNS_1035_LABEL.holds)(plural) && name.text() != expected {
        name.must_be(&format!("PLURAL.GROUP, which is {expected}"));
    }
    metadata::check(metadata, names::DNS_SUBDOMAIN, Decoding::Typed);

    let domain = format!(".{}", group.text());
    let is_protected = domain.ends_with(".k8s.io") || domain.ends_with(".kubernetes.io");
    let approval = metadata.get("annotations").get(APPROVAL_ANNOTATION).text();
    if is_protected && !approval.contains("://") && !approval.starts_with("unapproved") {
        group.report(format_args!(
            "a group of Kubernetes' own needs the annotation {APPROVAL_ANNOTATION}"
        ));
    }
}

fn check_names(names: Field<'_>) {
    names.get("plural").required().follows(DNS_1035_LABEL);
    names.get("singular").follows(DNS_1035_LABEL);
    let kind = names.get("kind").required().follows(KIND);
    let list_kind = names.get("listKind").follows(KIND);
    if list_kind.has_content() && list_kind.text() == kind.text() {
        list_kind.must_be("another name than the kind");
    }
    names.get("shortNames").items_follow(DNS_1035_LABEL);
    names.get("categories").items_follow(DNS_1035_LABEL);
}

fn check_versions(versions: Field<'_>, validator: &mut Validator) {
    check_unique(versions.required().items().map(|version| version.get("name")), "versions");
    let stored = versions.items().filter(|version| version.get("storage").is_true()).count();
    if versions.has_content() && stored != 1 {
        versions.report(format_args!(
            "exactly one version must have `storage: true`, and {stored} have"
        ));
    }
    for version in versions.items() {
        check_version(version, validator);
    }
}

fn check_version(version: Field<'_>, validator: &mut Validator) {
    version.get("name").required().follows(DNS_1035_LABEL);
    let warning = version.get("deprecationWarning");
    if version.get("deprecated").is_true() {
        warning.not_empty().follows(WARNING);
    } else {
        warning.only_for("a version with `deprecated: true`");
    }

    let subresources = version.get("subresources");
    let validation = version.get("schema").required();
    let root_schema = validation.get("openAPIV3Schema");
    if validation.has_content() && root_schema.required().has_content() {
        schema::check(root_schema, subresources.get("status").is_set(), validator);
        check_selectable_fields(version.get("selectableFields"), root_schema);
    }
    check_scale(subresources.get("scale"));

    for column in version.get("additionalPrinterColumns").items() {
        column.get("name").required();
        column.get("type").required().one_of(&COLUMN_TYPES);
        column.get("format").one_of(&COLUMN_FORMATS);
        column.get("jsonPath").required().follows(JSON_PATH);
    }
}

fn check_scale(scale: Field<'_>) {
    if !scale.is_set() {
        return;
    }
    for (path, prefixes) in [
        (scale.get("specReplicasPath").required(), &[".spec."][..]),
        (scale.get("statusReplicasPath").required(), &[".status."]),
        (scale.get("labelSelectorPath"), &[".spec.", ".status."]),
    ] {
        if path.has_content() && !prefixes.iter().any(|prefix| path.text().starts_with(prefix)) {
            path.must_be(&format!("a path that starts with {}", alternatives(prefixes)));
        }
    }
}

fn check_selectable_fields(fields: Field<'_>, root_schema: Field<'_>) {
    let paths =
        fields.has_at_most(MAX_SELECTABLE_FIELDS).items().map(|field| field.get("jsonPath"));
    check_unique(paths.clone(), "selectable fields");
    for path in paths {
        let is_selectable = match schema::find(root_schema, path.required().text()) {
            Lookup::Found(schema) => {
                matches!(schema.get("type").text(), "string" | "boolean" | "integer")
            }
            Lookup::Missing => false,
            Lookup::Unknown => true,
        };
        if !is_selectable || path.text().contains('[') || path.text().starts_with(".metadata.") {
            path.must_be("the path of a string, a boolean or an integer in the version's schema");
        }
    }
}

fn check_conversion(conversion: Field<'_>) {
    if !conversion.is_set() {
        return;
    }
    let webhook = conversion.get("webhook");
    let client_config = webhook.get("clientConfig");
    let review_versions = webhook.get("conversionReviewVersions");
    let strategy = conversion.get("strategy").required().one_of(&["None", "Webhook"]).text();
    if strategy == "None" && (client_config.is_set() || review_versions.has_content()) {
        webhook.report("`webhook` needs the strategy Webhook");
    } else if strategy == "Webhook" && webhook.required().has_content() {
        client_config.required().has_exactly_one_of(&["service", "url"]);
        client_config.get("url").not_empty().follows(WEBHOOK_URL);
        let service = client_config.get("service");
        if service.is_set() {
            service.get("name").required();
            service.get("namespace").required();
            service.get("path").follows(webhook::PATH);
            service.get("port").within(1..=65535);
        }
        webhook::check_review_versions(review_versions);
    }
}

fn is_webhook_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else { return false };
    let host = rest.split('/').next().unwrap_or_default();
    let port = host.rsplit_once(':').map_or("", |(_, port)| port);
    scheme.eq_ignore_ascii_case("https")
        && !host.is_empty()
        && !host.contains(['@', ' '])
        && (port.ends_with(']') || port.bytes().all(|byte| byte.is_ascii_digit()))
        && !rest.trim_end_matches(['?', '#']).contains(['?', '#'])
}
