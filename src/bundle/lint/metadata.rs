//! The rules that many kinds share: for names, labels, annotations and selectors.

use std::collections::BTreeMap;

use super::field::Field;
use crate::bundle::{CSV_KIND, Code};
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::names::{self, Rule};
use crate::yaml::Expected;

/// How OLM reads an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decoding {
    /// Into the kind's Go type, which fails on a label that is not a string.
    Typed,
    /// Into a map. OLM then drops all the labels if it cannot read one.
    Unstructured,
}

pub fn check(metadata: Field<'_>, name_rule: Rule, decoding: Decoding) {
    metadata.get("name").with_code(Code::InvalidName).follows(name_rule);
    let labels = metadata.get("labels");
    if decoding == Decoding::Typed || !report_unreadable_labels(labels) {
        check_labels(labels);
    }
    check_annotations(metadata.get("annotations"));
    metadata.get("finalizers").with_code(Code::InvalidName).items_follow(names::LABEL_KEY);
    for owner in metadata.get("ownerReferences").with_code(Code::InvalidObject).items() {
        for key in ["apiVersion", "kind", "name"] {
            owner.get(key).required();
        }
        // OLM looks up the UID of a CSV.
        if owner.get("kind").text() != CSV_KIND {
            owner.get("uid").required();
        }
    }

    let resource_version = metadata.get("resourceVersion").with_code(Code::InvalidObject);
    if resource_version.has_content() {
        resource_version
            .with_remedy("remove what was copied from a cluster")
            .report_without_values("the API server creates no object that has a `resourceVersion`");
    }
}

/// Returns whether there are any. They get only a warning.
fn report_unreadable_labels(labels: Field<'_>) -> bool {
    let labels = labels.with_code(Code::UnquotedValue);
    let mut is_unreadable = labels.node().is_some_and(|node| !node.is_map());
    for label in labels.members() {
        label.expect_string();
        is_unreadable |= label.is_set() && label.if_string().is_none();
    }
    is_unreadable
}

/// Kubernetes' core and RBAC kinds have a stricter rule than the others.
pub fn check_core_finalizers(metadata: Field<'_>) {
    for finalizer in metadata.get("finalizers").with_code(Code::InvalidName).items() {
        let name = finalizer.text();
        if !name.contains('/') && !matches!(name, "kubernetes" | "orphan" | "foregroundDeletion") {
            finalizer.must_be("DOMAIN/NAME");
        }
    }
}

pub fn check_labels(labels: Field<'_>) {
    for label in labels.with_code(Code::InvalidLabel).members() {
        label.key_follows(names::LABEL_KEY);
        label.follows(names::LABEL_VALUE);
    }
}

pub fn check_annotations(annotations: Field<'_>) {
    let annotations = annotations.with_code(Code::InvalidLabel);
    for annotation in annotations.members() {
        annotation.key_follows(names::ANNOTATION_KEY);
    }
    let sizes =
        annotations.members().map(|annotation| annotation.key.len() + annotation.text().len());
    if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
        annotations
            .with_remedy("shorten the longest, which is often alm-examples")
            .report_without_values("the annotations are over the 256 KiB that an object may have");
    }
}

pub fn check_selector(selector: Field<'_>) {
    check_labels(selector.get("matchLabels"));
    for expression in selector.get("matchExpressions").items() {
        check_match_expression(expression, &["In", "NotIn", "Exists", "DoesNotExist"]);
        check_match_values(expression);
    }
}

pub fn check_match_values(expression: Field<'_>) {
    for value in expression.get("values").items() {
        value.follows(names::LABEL_VALUE);
    }
}

pub fn check_match_expression(expression: Field<'_>, operators: &[&str]) {
    expression.get("key").required().follows(names::LABEL_KEY);
    let values = expression.get("values");
    match expression.get("operator").required().one_of(operators).text() {
        operator @ ("Exists" | "DoesNotExist") if values.has_content() => {
            values.report(format_args!("the operator {operator} takes no `values`"));
        }
        "In" | "NotIn" => {
            values.required();
        }
        "Gt" | "Lt" => {
            values.required().has_at_most(1);
        }
        _ => {}
    }
}

/// The first label or expression of `selector` that `labels` do not match.
pub fn first_unmet_requirement<'a>(selector: Field<'a>, labels: Field<'a>) -> Option<Field<'a>> {
    let labels: BTreeMap<&str, &str> =
        labels.members().map(|label| (label.key, label.text())).collect();

    for label in selector.get("matchLabels").members() {
        if labels.get(label.key) != Some(&label.text()) {
            return Some(label);
        }
    }
    for expression in selector.get("matchExpressions").items() {
        let value = labels.get(expression.get("key").text()).copied();
        let values = expression.get("values");
        let is_listed = values.items().any(|listed| Some(listed.text()) == value);
        // An invalid expression has a fault of its own, and counts as met.
        let is_met = match expression.get("operator").text() {
            "In" => is_listed || !values.has_content(),
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => true,
        };
        if !is_met {
            return Some(expression);
        }
    }
    None
}

/// For a number of pods, such as `maxUnavailable`.
pub fn check_number_or_percentage(field: Field<'_>, max_percent: u64) {
    let Some(text) = field.if_string() else {
        field.at_least(0);
        return;
    };
    let digits = text.strip_suffix('%').filter(|digits| !digits.starts_with('+'));
    match digits.and_then(|digits| digits.parse::<u64>().ok()) {
        None => field.report_expected(Expected::NumberOr("a percentage")),
        Some(percent) if percent > max_percent => field.must_be(&format!("at most {max_percent}%")),
        Some(_) => {}
    }
}
