//! The OperatorGroup: which namespaces the operators beside it watch.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::k8s::{Conditions, Kind, Object, Selector, resource};

pub type OperatorGroup = Object<OperatorGroupSpec, OperatorGroupStatus>;

/// With neither names nor a selector, it selects all namespaces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorGroupSpec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub target_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct OperatorGroupStatus {
    pub namespaces: Vec<String>,
    pub conditions: Conditions,
}

resource!(OperatorGroup, Kind::OPERATOR_GROUP);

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

    pub fn includes(&self, namespace: &str) -> bool {
        self.0.contains("") || self.0.contains(namespace)
    }

    /// The install modes that an operator in the namespace `own` needs for these.
    pub fn modes(&self, own: &str) -> Vec<&'static str> {
        match (self.0.len(), self.0.contains(own)) {
            _ if self.0.contains("") => vec![ALL],
            (1, true) => vec![OWN],
            (1, false) => vec![SINGLE],
            (_, true) => vec![MULTI, OWN],
            (_, false) => vec![MULTI],
        }
    }
}

impl Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            0 => f.write_str("no namespace"),
            _ if self.0.contains("") => f.write_str("all namespaces"),
            _ => f.write_str(&self.0.iter().map(String::as_str).collect::<Vec<_>>().join(", ")),
        }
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
    /// The widest mode that each of the lists in `supported` has, and that needs no names.
    pub fn widest(supported: &[Vec<&str>]) -> Option<Self> {
        let all_support = |mode| supported.iter().all(|modes| modes.contains(&mode));
        let modes = [(ALL, Self::All), (OWN, Self::Own)];
        modes.into_iter().find(|(name, _)| all_support(name)).map(|(_, mode)| mode)
    }

    pub fn targets(&self, own: &str) -> Targets {
        match self {
            Self::All => Targets::all(),
            Self::Own => Targets::of([own]),
            Self::Named(targets) => targets.clone(),
        }
    }

    pub fn spec(&self, own: &str) -> OperatorGroupSpec {
        let target_namespaces =
            self.targets(own).0.into_iter().filter(|it| !it.is_empty()).collect();
        OperatorGroupSpec { target_namespaces, ..Default::default() }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_of_targets_needs_the_modes_that_olm_asks_for() {
        let needs = |targets: &str| Targets::of(targets.split(',')).modes("own").join("+");
        assert_eq!(["", "own", "a", "a,b"].map(needs), [ALL, OWN, SINGLE, MULTI]);
        assert_eq!(needs("a,own"), "MultiNamespace+OwnNamespace");
    }

    #[test]
    fn the_default_mode_is_the_widest_that_all_support() {
        assert_eq!(InstallMode::widest(&[vec![ALL, OWN]]), Some(InstallMode::All));
        assert_eq!(InstallMode::widest(&[vec![ALL, OWN], vec![OWN]]), Some(InstallMode::Own));
        assert_eq!(InstallMode::widest(&[vec![SINGLE, MULTI]]), None);
    }

    #[test]
    fn a_mode_takes_as_many_namespaces_as_its_name_says() {
        for wrong in ["SingleNamespace", "SingleNamespace=a,b", "MultiNamespace=a,a", "Own"] {
            assert!(wrong.parse::<InstallMode>().is_err(), "{wrong}");
        }
        let mode: InstallMode = "MultiNamespace=b, a".parse().unwrap();
        assert_eq!(mode.spec("own").target_namespaces, ["a", "b"]);
    }
}
