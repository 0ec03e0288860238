//! Label selectors. kube prints and matches them, but has no parser, so the parser is ours.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::Selector;

use crate::error::{ErrorKind, Result};
use crate::names::{is_label_key, is_label_value};

const SYNTAX_HELP: &str =
    "give labels as for kubectl, such as team=a, tier!=test or 'env in (dev,qa)'";

/// Converts an object's selector into the form that kube can match and print.
pub fn compile_selector(selector: &LabelSelector) -> Result<Selector> {
    Selector::try_from(selector.clone())
        .map_err(|error| ErrorKind::Refused.because(format!("cannot use a selector: {error}")))
}

/// Parses a selector as kubectl's `-l` takes it.
pub fn parse_selector(text: &str) -> Result<LabelSelector, &'static str> {
    let mut selector = LabelSelector::default();
    for term in split_terms(text) {
        let requirement = parse_term(term.trim()).ok_or(SYNTAX_HELP)?;
        let key = &requirement.key;
        let has_key = selector.match_labels.as_ref().is_some_and(|labels| labels.contains_key(key));
        if requirement.operator == "In"
            && !has_key
            && let Some([value]) = requirement.values.as_deref()
        {
            selector.match_labels.get_or_insert_default().insert(key.clone(), value.clone());
        } else {
            selector.match_expressions.get_or_insert_default().push(requirement);
        }
    }
    Ok(selector)
}

/// Splits at the commas that are outside parentheses.
fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut in_parentheses = false;
    text.split(move |character| {
        match character {
            '(' => in_parentheses = true,
            ')' => in_parentheses = false,
            _ => {}
        }
        character == ',' && !in_parentheses
    })
}

fn parse_term(term: &str) -> Option<LabelSelectorRequirement> {
    if let Some((head, list)) = term.split_once('(') {
        let (key, word) = head.trim().split_once(' ')?;
        let operator = match word.trim() {
            "in" => "In",
            "notin" => "NotIn",
            _ => return None,
        };
        let values: Vec<&str> = list.strip_suffix(')')?.split(',').collect();
        requirement(key, operator, &values)
    } else if let Some((key, value)) = term.split_once("!=") {
        requirement(key, "NotIn", &[value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        requirement(key, "In", &[value])
    } else if let Some(key) = term.strip_prefix('!') {
        requirement(key, "DoesNotExist", &[])
    } else {
        requirement(term, "Exists", &[])
    }
}

/// Returns `None` if the key or a value is not legal in a label.
fn requirement(key: &str, operator: &str, values: &[&str]) -> Option<LabelSelectorRequirement> {
    let key = key.trim();
    let values: Vec<String> = values.iter().map(|value| value.trim().to_owned()).collect();
    if !is_label_key(key) || !values.iter().all(|value| is_label_value(value)) {
        return None;
    }
    Some(LabelSelectorRequirement {
        key: key.into(),
        operator: operator.into(),
        values: if values.is_empty() { None } else { Some(values) },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_kubectl_reads_them() {
        let selector = parse_selector("a==1, b!=2,c in (3, 4),x.io/d,!e,a=5").unwrap();
        assert_eq!(selector.match_labels, Some([("a".into(), "1".into())].into()));
        let printed = compile_selector(&selector).unwrap().to_string();
        assert_eq!(printed, "a=1,b notin (2),c in (3,4),x.io/d,!e,a in (5)");
        for wrong in ["", "a,", "=b", "a b", "a in (b", "a of (b)", "a=b=c"] {
            assert!(parse_selector(wrong).is_err(), "{wrong}");
        }
    }
}
