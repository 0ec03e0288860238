//! Label selectors, in a form in which two can be compared.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde_json::Value;

use super::paths::some_of;
use crate::k8s::Json;

/// By the label's key.
pub struct Selector<'a>(BTreeMap<&'a str, Requirement<'a>>);

/// All that a selector asks of one label.
#[derive(Default)]
struct Requirement<'a> {
    must_exist: bool,
    /// `None` for any value.
    only: Option<BTreeSet<&'a str>>,
    except: BTreeSet<&'a str>,
}

impl<'a> Selector<'a> {
    pub fn of(json: &'a Value) -> Self {
        let labels = json.members("matchLabels").map(|(key, it)| (&**key, "In", vec![it.text("")]));
        let terms = json.items("matchExpressions").iter();
        let terms = terms.map(|it| (it.text("key"), it.text("operator"), it.texts("values")));
        let mut all: BTreeMap<_, Requirement<'_>> = BTreeMap::new();
        for (key, operator, values) in labels.chain(terms) {
            let (it, values) = (all.entry(key).or_default(), BTreeSet::from_iter(values));
            it.must_exist |= matches!(operator, "In" | "Exists");
            match operator {
                "In" => it.only = Some(it.only.take().map_or(values.clone(), |it| &it & &values)),
                "DoesNotExist" => it.only = Some(BTreeSet::new()),
                "NotIn" => it.except.extend(values),
                _ => {}
            }
        }
        Self(all)
    }

    /// What one comparison with it may cost.
    pub fn size(&self) -> usize {
        let values = |it: &Requirement<'_>| it.only.iter().flatten().chain(&it.except).count();
        1 + self.0.values().map(|it| 1 + values(it)).sum::<usize>()
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|(key, it)| match labels.get(key) {
            Some(value) => it.admits(value.text("")),
            None => !it.must_exist,
        })
    }

    /// Whether `other` matches all that it matches.
    pub fn is_within(&self, other: &Selector<'_>) -> bool {
        other.0.iter().all(|(key, wide)| self.0.get(key).is_some_and(|it| it.is_within(wide)))
    }
}

impl Requirement<'_> {
    fn admits(&self, value: &str) -> bool {
        self.only.as_ref().is_none_or(|it| it.contains(value)) && !self.except.contains(value)
    }

    fn is_within(&self, wide: &Requirement<'_>) -> bool {
        let are_values_within = match &self.only {
            Some(only) => only.difference(&self.except).all(|it| wide.admits(it)),
            None => wide.only.is_none() && wide.except.iter().all(|it| self.except.contains(it)),
        };
        are_values_within && (self.must_exist || !wide.must_exist)
    }
}

/// As for `kubectl -l`.
impl Display for Selector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|(key, it)| match &it.only {
            Some(only) if only.is_empty() => format!("!{key}"),
            Some(only) => format!("{key} in ({})", some_of(only.difference(&it.except))),
            None if it.except.is_empty() => key.to_string(),
            None => format!("{key} notin ({})", some_of(&it.except)),
        });
        f.write_str(&if self.0.is_empty() { "any labels".into() } else { some_of(terms) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
        let pairs = terms
            .iter()
            .flat_map(|a| terms.iter().map(move |b| json!({"matchExpressions": [a, b]})));
        let all = Vec::from_iter(pairs.chain([json!({}), json!({"matchLabels": {"k": "a"}})]));
        let world =
            [json!({}), json!({"k": "a"}), json!({"k": "b"}), json!({"k": "c"}), json!({"k": "d"})];
        let matched = |it: &Value| {
            BTreeSet::from_iter((0..5).filter(|at| Selector::of(it).matches(&world[*at])))
        };
        for narrow in all.iter().filter(|it| !matched(it).is_empty()) {
            for wide in &all {
                let is_within = Selector::of(narrow).is_within(&Selector::of(wide));
                assert_eq!(is_within, matched(narrow).is_subset(&matched(wide)), "{narrow} {wide}");
            }
        }
    }
}
