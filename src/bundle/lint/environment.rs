//! The rules for a container's variables, and for the facts about a pod that they may select.

use super::field::{Field, check_unique};
use crate::bundle::Code;
use crate::k8s::parse_quantity;
use crate::names::{self, Rule};
use crate::text::alternatives;

const VALUE_SOURCES: [&str; 5] =
    ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
/// What a variable's `fieldRef` may select, besides one label or annotation.
const POD_FIELD_PATHS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
const CPU_DIVISORS: [&str; 2] = ["1m", "1"];
const BYTE_DIVISORS: [&str; 13] =
    ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

const VARIABLE_NAME: Rule = Rule {
    holds: |text| text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'='),
    words: "printable ASCII with no '='",
};
const SELECTED_RESOURCE: Rule = Rule {
    holds: |text| match text.split_once('.') {
        Some(("limits" | "requests", "cpu" | "memory" | "ephemeral-storage")) => true,
        Some(("limits" | "requests", name)) => name.starts_with("hugepages-"),
        _ => false,
    },
    words: "`limits.` or `requests.`, and then cpu, memory, ephemeral-storage or hugepages-SIZE",
};

pub fn check(container: Field<'_>) {
    let variables = container.get("env").items();
    let names =
        variables.clone().map(|variable| variable.get("name").with_code(Code::RepeatedEntry));
    check_unique(names, "variables");

    for variable in variables {
        variable.get("name").required().follows(VARIABLE_NAME);
        let value_from = variable.get("valueFrom");
        if value_from.is_set() {
            if variable.get("value").has_content() {
                value_from.report("a variable may have `value` or `valueFrom`, not both");
            }
            check_value_source(value_from);
        }
    }
    for source in container.get("envFrom").items() {
        let references = ["configMapRef", "secretRef"];
        source.required_even_if_empty().has_exactly_one_of(&references);
        source.get("prefix").follows(VARIABLE_NAME);
        for reference in source.get_each(&references) {
            reference.get("name").required().follows(names::DNS_SUBDOMAIN_PREFIX);
        }
    }
}

fn check_value_source(value_from: Field<'_>) {
    value_from.has_exactly_one_of(&VALUE_SOURCES);
    for reference in value_from.get_each(&["configMapKeyRef", "secretKeyRef"]) {
        reference.get("name").required().follows(names::DNS_SUBDOMAIN);
        reference.get("key").required().follows(names::DATA_KEY);
    }
    // The API server still takes this old name of spec.nodeName.
    if value_from.path("fieldRef/fieldPath").text() != "spec.host" {
        check_field_ref(value_from.get("fieldRef"), &POD_FIELD_PATHS);
    }
    check_resource_field_ref(value_from.get("resourceFieldRef"));
}

/// One label or annotation may be selected too, besides `paths`.
pub fn check_field_ref(reference: Field<'_>, paths: &[&str]) {
    if !reference.is_set() {
        return;
    }
    reference.get("apiVersion").one_of(&["v1"]);
    let path = reference.get("fieldPath").required();
    let (rule, key) = match path.text().strip_suffix("']").and_then(|text| text.split_once("['")) {
        Some(("metadata.labels", key)) => (names::LABEL_KEY, key),
        Some(("metadata.annotations", key)) => (names::ANNOTATION_KEY, key),
        _ => {
            path.one_of(paths);
            return;
        }
    };
    if !(rule.holds)(key) {
        path.report(format_args!("the key in {path} must be {}", rule.words));
    }
}

pub fn check_resource_field_ref(reference: Field<'_>) {
    if !reference.is_set() {
        return;
    }
    let resource = reference.get("resource").required().follows(SELECTED_RESOURCE);
    let units: &[&str] =
        if resource.text().ends_with(".cpu") { &CPU_DIVISORS } else { &BYTE_DIVISORS };
    let divisor = reference.get("divisor");
    if let Some(amount) = divisor.as_written().and_then(parse_quantity)
        && amount != 0.0
        && (SELECTED_RESOURCE.holds)(resource.text())
        && !units.iter().any(|unit| parse_quantity(unit) == Some(amount))
    {
        divisor.must_be(&alternatives(units));
    }
}
