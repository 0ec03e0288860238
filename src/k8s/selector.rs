//! Label selectors. kube prints and matches them, and has no parser.

use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{Deserialize, Serialize};

use crate::error::{ErrorKind, Result};
use crate::names::{is_label_key, is_label_value};

/// A selector as an object holds it. It parses as kubectl's `-l` takes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selector(LabelSelector);

impl Selector {
    pub fn compile(&self) -> Result<kube::core::Selector> {
        let refuse = |error| ErrorKind::Refused.because(format!("cannot use a selector: {error}"));
        self.0.clone().try_into().map_err(refuse)
    }
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut selector, mut in_set) = (LabelSelector::default(), false);
        let terms = text.split(|character| {
            in_set = character == '(' || (in_set && character != ')');
            character == ',' && !in_set
        });
        for term in terms {
            let rule =
                "give labels as for kubectl, such as team=a, tier!=test or 'env in (dev,qa)'";
            let (key, operator, values) = requirement(term.trim()).ok_or(rule)?;
            let is_new = selector.match_labels.as_ref().is_none_or(|it| !it.contains_key(key));
            if let ("In", [value], true) = (operator, values.as_slice(), is_new) {
                selector.match_labels.get_or_insert_default().insert(key.into(), (*value).into());
                continue;
            }
            let values = (!values.is_empty()).then(|| values.into_iter().map(Into::into).collect());
            let term =
                LabelSelectorRequirement { key: key.into(), operator: operator.into(), values };
            selector.match_expressions.get_or_insert_default().push(term);
        }
        Ok(Self(selector))
    }
}

/// One term of a selector: its key, its operator and its values.
fn requirement(term: &str) -> Option<(&str, &'static str, Vec<&str>)> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim().split_once(' ')?;
        let operator = match word.trim() {
            "in" => "In",
            "notin" => "NotIn",
            _ => return None,
        };
        (key, operator, set.strip_suffix(')')?.split(',').map(str::trim).collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value.trim()])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, "In", vec![value.trim()])
    } else {
        term.strip_prefix('!').map_or((term, "Exists", vec![]), |key| (key, "DoesNotExist", vec![]))
    };
    let key = key.trim();
    (is_label_key(key) && values.iter().copied().all(is_label_value))
        .then_some((key, operator, values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_kubectl_reads_them() {
        let selector: Selector = "a==1, b!=2,c in (3, 4),x.io/d,!e,a=5".parse().unwrap();
        assert_eq!(selector.0.match_labels, Some([("a".into(), "1".into())].into()));
        let printed = selector.compile().unwrap().to_string();
        assert_eq!(printed, "a=1,b notin (2),c in (3,4),x.io/d,!e,a in (5)");
        for wrong in ["", "a,", "=b", "a b", "a in (b", "a of (b)", "a=b=c"] {
            assert!(wrong.parse::<Selector>().is_err(), "{wrong}");
        }
    }
}
