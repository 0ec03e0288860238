//! OperatorGroups: which namespaces an operator watches, and whether it supports that. No I/O.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde_json::{Map, Value, json};

use super::Problem;
use crate::json::{Fields, names};
use crate::names::{is_label_key, is_label_value};

const ALL: &str = "AllNamespaces";
const MULTI: &str = "MultiNamespace";
const SINGLE: &str = "SingleNamespace";
const OWN: &str = "OwnNamespace";

/// The namespaces that a group selects. As in OLM, the empty name stands for all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets(pub BTreeSet<String>);

impl Targets {
    pub fn of<'a>(namespaces: impl IntoIterator<Item = &'a str>) -> Self {
        Self(namespaces.into_iter().map(str::to_owned).collect())
    }

    pub fn all() -> Self {
        Self::of([""])
    }

    pub fn are_all(&self) -> bool {
        self.0.contains("")
    }

    pub fn includes(&self, namespace: &str) -> bool {
        self.are_all() || self.0.contains(namespace)
    }

    /// The install modes that an operator in the namespace `own` needs for these and `csv` lacks.
    pub fn unsupported_by(&self, csv: &Value, own: &str) -> Vec<&'static str> {
        let mut needed = match (self.0.len(), self.0.contains(own)) {
            _ if self.are_all() => vec![ALL],
            (1, true) => vec![OWN],
            (1, false) => vec![SINGLE],
            (_, true) => vec![MULTI, OWN],
            (_, false) => vec![MULTI],
        };
        needed.retain(|mode| !supported_modes(csv).contains(mode));
        needed
    }
}

impl Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            0 => f.write_str("no namespace"),
            _ if self.are_all() => f.write_str("all namespaces"),
            _ => f.write_str(&self.0.iter().map(String::as_str).collect::<Vec<_>>().join(", ")),
        }
    }
}

fn supported_modes(csv: &Value) -> Vec<&str> {
    let modes = csv.items("/spec/installModes").iter();
    let supported = modes.filter(|mode| mode.get("supported") == Some(&Value::Bool(true)));
    supported.map(|mode| mode.text("/type")).collect()
}

/// `NAME supports OwnNamespace, SingleNamespace`.
pub fn what_it_supports(csv: &Value) -> String {
    match supported_modes(csv).join(", ") {
        modes if modes.is_empty() => format!("{} supports no install mode", csv.name()),
        modes => format!("{} supports {modes}", csv.name()),
    }
}

/// The value of `--install-mode`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InstallMode {
    All,
    Own,
    Named(Targets),
}

impl InstallMode {
    /// The widest mode that all of `csvs` support and that needs no names.
    pub fn widest(csvs: &[&Value]) -> Option<Self> {
        let all_support = |mode| csvs.iter().all(|csv| supported_modes(csv).contains(&mode));
        let modes = [(ALL, Self::All), (OWN, Self::Own)];
        modes.into_iter().find(|(name, _)| all_support(name)).map(|(_, mode)| mode)
    }

    /// An OperatorGroup's `spec`.
    pub fn spec(&self, own: &str) -> Value {
        match self {
            Self::All => json!({}),
            Self::Own => json!({"targetNamespaces": [own]}),
            Self::Named(targets) => json!({"targetNamespaces": targets.0}),
        }
    }
}

impl FromStr for InstallMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mode, list) = text.split_once('=').unwrap_or((text, ""));
        let named = Targets::of(list.split(',').map(str::trim).filter(|name| !name.is_empty()));
        let is = |name: &str| mode.eq_ignore_ascii_case(name);
        match named.0.len() {
            0 if is(ALL) => Ok(Self::All),
            0 if is(OWN) => Ok(Self::Own),
            1 if is(SINGLE) => Ok(Self::Named(named)),
            2.. if is(MULTI) => Ok(Self::Named(named)),
            _ => Err("give AllNamespaces, OwnNamespace, SingleNamespace=NS or MultiNamespace=A,B"),
        }
    }
}

/// A label selector as an object holds it. It parses and displays as kubectl's `-l` takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(pub Value);

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mut labels, mut expressions) = (Map::new(), Vec::new());
        let mut in_set = false;
        let terms = text.split(|character| {
            in_set = character == '(' || (in_set && character != ')');
            character == ',' && !in_set
        });
        for term in terms {
            let (key, operator, values) = requirement(term.trim()).ok_or(
                "give labels as for kubectl, such as team=a, tier!=test or 'env in (dev,qa)'",
            )?;
            match values.as_slice() {
                [value] if operator == "In" && !labels.contains_key(key) => {
                    labels.insert(key.into(), (*value).into());
                }
                [] => expressions.push(json!({"key": key, "operator": operator})),
                _ => expressions.push(json!({"key": key, "operator": operator, "values": values})),
            }
        }
        let mut selector = Map::new();
        selector.extend((!labels.is_empty()).then(|| ("matchLabels".into(), labels.into())));
        selector.extend(
            (!expressions.is_empty()).then(|| ("matchExpressions".into(), expressions.into())),
        );
        Ok(Self(selector.into()))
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

impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.0.get("matchLabels").and_then(Value::as_object).into_iter().flatten();
        let labels = labels.map(|(key, value)| format!("{key}={}", value.text("")));
        let expressions = self.0.items("/matchExpressions").iter().map(|expression| {
            let (key, values) = (expression.text("/key"), expression.texts("/values").join(","));
            match expression.text("/operator") {
                "Exists" => key.to_owned(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({values})", operator.to_lowercase()),
            }
        });
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

pub fn too_many(groups: &[Value]) -> Problem {
    Problem::new(
        format!("the namespace has several OperatorGroups: {}", names(groups)),
        "OLM needs exactly one: delete the others",
    )
}

pub fn lacks_account(group: &Value) -> Problem {
    let (account, namespace) = (group.text("/spec/serviceAccountName"), group.namespace());
    Problem::new(
        format!("operatorgroup/{} names serviceaccount/{account}, which is missing", group.name()),
        format!("create it with: kubectl create serviceaccount {account} -n {namespace}"),
    )
}

/// `None` once OLM has resolved the group's namespaces.
pub fn unreconciled(group: &Value) -> Option<Problem> {
    let or_else = group.pointer("/spec/selector").map(|_| ", or its selector matches no namespace");
    group.items("/status/namespaces").is_empty().then(|| {
        let (name, or_else) = (group.name(), or_else.unwrap_or_default());
        Problem::new(
            format!("OLM has not reconciled operatorgroup/{name} yet{or_else}"),
            "check that OLM's olm-operator is running",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn supporting(modes: &[&str]) -> Value {
        let modes = [ALL, MULTI, SINGLE, OWN]
            .map(|mode| json!({"type": mode, "supported": modes.contains(&mode)}));
        json!({"spec": {"installModes": modes}})
    }

    #[test]
    fn each_set_of_targets_needs_the_modes_that_olm_asks_for() {
        let needs = |targets: &str| {
            Targets::of(targets.split(',')).unsupported_by(&supporting(&[]), "own").join("+")
        };
        assert_eq!(
            ["", "own", "a", "a,b", "a,own"].map(needs),
            [ALL, OWN, SINGLE, MULTI, "MultiNamespace+OwnNamespace"]
        );
    }

    #[test]
    fn the_default_mode_is_the_widest_that_all_support() {
        let (any, own, single) =
            (supporting(&[ALL, OWN]), supporting(&[OWN, MULTI]), supporting(&[SINGLE]));
        assert_eq!(InstallMode::widest(&[&any]), Some(InstallMode::All));
        assert_eq!(InstallMode::widest(&[&any, &own]), Some(InstallMode::Own));
        assert_eq!(InstallMode::widest(&[&single]), None);
    }

    #[test]
    fn a_mode_takes_as_many_namespaces_as_its_name_says() {
        for wrong in ["SingleNamespace", "SingleNamespace=a,b", "MultiNamespace=a,a", "Own"] {
            assert!(wrong.parse::<InstallMode>().is_err(), "{wrong}");
        }
        let mode: InstallMode = "MultiNamespace=b, a".parse().unwrap();
        assert_eq!(mode.spec("own"), json!({"targetNamespaces": ["a", "b"]}));
    }

    #[test]
    fn selectors_are_read_as_kubectl_reads_them() {
        let selector: Selector = "a==1, b!=2,c in (3, 4),x.io/d,!e,a=5".parse().unwrap();
        assert_eq!(selector.0["matchLabels"], json!({"a": "1"}));
        assert_eq!(selector.to_string(), "a=1,b notin (2),c in (3,4),x.io/d,!e,a in (5)");
        for wrong in ["", "a,", "=b", "a b", "a in (b", "a of (b)", "a=b=c"] {
            assert!(wrong.parse::<Selector>().is_err(), "{wrong}");
        }
    }
}
