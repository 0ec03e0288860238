//! The rules that many kinds share: for names, labels, annotations and selectors.

use std::collections::BTreeMap;

use super::field::Field;
use crate::bundle::code::Code;
use crate::k8s::MAX_ANNOTATION_BYTES;
use crate::names::{self, Rule};

/// Unless it `is_decoded`, OLM drops labels that it cannot read.
pub fn check(metadata: Field<'_>, name: Rule, is_decoded: bool) {
    metadata.get("name").coded(Code::InvalidName).follows(name);
    labels(if is_decoded { metadata } else { metadata.lenient(true) }.get("labels"));
    annotations(metadata.get("annotations"));
    let version = metadata.get("resourceVersion").coded(Code::InvalidObject);
    if version.is_filled() {
        let message = "the API server creates no object that has a `resourceVersion`";
        version.remedied("remove what was copied from a cluster").report_without_values(message);
    }
}

pub fn labels(labels: Field<'_>) {
    for label in labels.coded(Code::InvalidLabel).members() {
        label.key_follows(names::LABEL_KEY);
        label.follows(names::LABEL_VALUE);
    }
}

pub fn annotations(annotations: Field<'_>) {
    let annotations = annotations.coded(Code::InvalidLabel);
    annotations.members().for_each(|it| it.key_follows(names::ANNOTATION_KEY));
    let bytes: usize = annotations.members().map(|it| it.key.len() + it.text().len()).sum();
    if bytes > MAX_ANNOTATION_BYTES {
        let message = "the annotations are over the 256 KiB that an object may have";
        annotations
            .remedied("shorten the longest, which is often alm-examples")
            .report_without_values(message);
    }
}

pub fn selector(selector: Field<'_>) {
    labels(selector.get("matchLabels"));
    for expression in selector.get("matchExpressions").items() {
        requirement(expression, &["In", "NotIn", "Exists", "DoesNotExist"]);
    }
}

pub fn requirement(expression: Field<'_>, operators: &[&str]) {
    expression.get("key").required().follows(names::LABEL_KEY);
    let (operator, values) = (expression.get("operator").required(), expression.get("values"));
    match operator.one_of(operators).text() {
        "Exists" | "DoesNotExist" if values.is_filled() => {
            values.report(format_args!("the operator {} takes no `values`", operator.text()));
        }
        "In" | "NotIn" | "Gt" | "Lt" => _ = values.required(),
        _ => {}
    }
}

/// The first part of `selector` that `labels` do not meet.
pub fn unmet<'a>(selector: Field<'a>, labels: Field<'a>) -> Option<Field<'a>> {
    let labels = BTreeMap::from_iter(labels.members().map(|it| (it.key, it.text())));
    let is_unmet = |expression: &Field<'_>| {
        let value = labels.get(expression.get("key").text());
        let is_listed = expression.get("values").items().any(|it| Some(&it.text()) == value);
        match expression.get("operator").text() {
            "In" => !is_listed && expression.get("values").is_filled(),
            "NotIn" => is_listed,
            "Exists" => value.is_none(),
            "DoesNotExist" => value.is_some(),
            _ => false,
        }
    };
    let label =
        selector.get("matchLabels").members().find(|it| labels.get(it.key) != Some(&it.text()));
    label.or_else(|| selector.get("matchExpressions").items().find(is_unmet))
}

/// A number of pods, or a share of them.
pub fn share(share: Field<'_>) {
    let is_percentage = |it: &str| it.strip_suffix('%').is_some_and(|it| it.parse::<u32>().is_ok());
    if share.node().and_then(|it| it.text()).is_some_and(|it| !is_percentage(it)) {
        share.must_be("a number or a percentage");
    }
}
