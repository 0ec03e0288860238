//! Puts label selectors in a form in which one can be compared with another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::change::short_list;

/// The default selector matches everything.
#[derive(Default)]
pub struct Selector<'a> {
    by_label: BTreeMap<&'a str, Requirement<'a>>,
}

/// All that a selector requires of one label.
#[derive(Default)]
struct Requirement<'a> {
    must_exist: bool,
    /// The values that are allowed. `None` allows any.
    allowed: Option<BTreeSet<&'a str>>,
    forbidden: BTreeSet<&'a str>,
}

impl<'a> Selector<'a> {
    pub fn of(selector: &'a LabelSelector) -> Self {
        let mut by_label: BTreeMap<&str, Requirement<'_>> = BTreeMap::new();
        for (key, value) in selector.match_labels.iter().flatten() {
            by_label.entry(key).or_default().add("In", BTreeSet::from([value.as_str()]));
        }
        for expression in selector.match_expressions.iter().flatten() {
            let values = expression.values.iter().flatten().map(String::as_str).collect();
            by_label.entry(&expression.key).or_default().add(&expression.operator, values);
        }
        Self { by_label }
    }

    /// A measure of the work that one comparison with this selector takes.
    pub fn size(&self) -> usize {
        1 + self.by_label.values().map(Requirement::size).sum::<usize>()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.by_label.iter().all(|(key, requirement)| match labels.get(*key) {
            Some(value) => requirement.accepts(value),
            None => !requirement.must_exist,
        })
    }

    /// Whether `other` matches everything that this selector matches.
    pub fn is_within(&self, other: &Selector<'_>) -> bool {
        other.by_label.iter().all(|(key, wider)| {
            self.by_label.get(key).is_some_and(|requirement| requirement.is_within(wider))
        })
    }
}

impl<'a> Requirement<'a> {
    fn add(&mut self, operator: &str, values: BTreeSet<&'a str>) {
        match operator {
            "In" => {
                self.must_exist = true;
                self.allowed = Some(match &self.allowed {
                    Some(allowed) => allowed & &values,
                    None => values,
                });
            }
            "NotIn" => self.forbidden.extend(values),
            "Exists" => self.must_exist = true,
            "DoesNotExist" => self.allowed = Some(BTreeSet::new()),
            _ => {}
        }
    }

    fn size(&self) -> usize {
        1 + self.allowed.as_ref().map_or(0, BTreeSet::len) + self.forbidden.len()
    }

    fn accepts(&self, value: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.contains(value))
            && !self.forbidden.contains(value)
    }

    fn is_within(&self, wider: &Requirement<'_>) -> bool {
        let are_values_within = match &self.allowed {
            Some(allowed) => allowed.difference(&self.forbidden).all(|value| wider.accepts(value)),
            None => wider.allowed.is_none() && wider.forbidden.is_subset(&self.forbidden),
        };
        are_values_within && (self.must_exist || !wider.must_exist)
    }

    fn describe(&self, key: &str) -> String {
        match &self.allowed {
            Some(allowed) if allowed.is_empty() => format!("!{key}"),
            Some(allowed) => {
                format!("{key} in ({})", short_list(allowed.difference(&self.forbidden)))
            }
            None if self.forbidden.is_empty() => key.to_owned(),
            None => format!("{key} notin ({})", short_list(&self.forbidden)),
        }
    }
}

/// Uses the syntax of `kubectl -l`.
impl Display for Selector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.by_label.is_empty() {
            return f.write_str("any labels");
        }
        let terms = self.by_label.iter().map(|(key, requirement)| requirement.describe(key));
        f.write_str(&short_list(terms))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The values of the label `k` that the selector matches. `None` is an object without it.
    fn matched_values(selector: &LabelSelector) -> BTreeSet<Option<&'static str>> {
        let mut values = BTreeSet::from([None, Some("a"), Some("b"), Some("c"), Some("d")]);
        values.retain(|value| {
            let labels = value.iter().map(|&value| ("k".into(), value.into())).collect();
            Selector::of(selector).matches(&labels)
        });
        values
    }

    #[test]
    fn one_is_within_another_exactly_if_no_labels_match_it_alone() {
        let term =
            |operator, values: &[&str]| json!({"key": "k", "operator": operator, "values": values});
        let terms = [
            term("In", &["a"]),
            term("In", &["a", "b"]),
            term("NotIn", &["b"]),
            term("NotIn", &["b", "c"]),
            term("Exists", &[]),
            term("DoesNotExist", &[]),
        ];
        let mut selectors = vec![json!({}), json!({"matchLabels": {"k": "a"}})];
        for first in &terms {
            for second in &terms {
                selectors.push(json!({"matchExpressions": [first, second]}));
            }
        }
        let selectors: Vec<LabelSelector> = serde_json::from_value(selectors.into()).unwrap();

        for narrow in selectors.iter().filter(|selector| !matched_values(selector).is_empty()) {
            for wide in &selectors {
                let is_within = Selector::of(narrow).is_within(&Selector::of(wide));
                let is_subset = matched_values(narrow).is_subset(&matched_values(wide));
                assert_eq!(is_within, is_subset, "{narrow:?} {wide:?}");
            }
        }
    }
}
