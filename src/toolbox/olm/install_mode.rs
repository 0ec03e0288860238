//! Install modes, and the sets of namespaces that an operator may watch.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use super::operator_group::OperatorGroupSpec;

const ALL: &str = "AllNamespaces";
const MULTI: &str = "MultiNamespace";
const SINGLE: &str = "SingleNamespace";
const OWN: &str = "OwnNamespace";

/// The namespaces that an OperatorGroup selects. As in OLM, the empty name means all namespaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets(pub BTreeSet<String>);

impl Targets {
    pub fn of<'a>(namespaces: impl IntoIterator<Item = &'a str>) -> Self {
        Self(namespaces.into_iter().map(str::to_owned).collect())
    }

    pub fn all() -> Self {
        Self::of([""])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn includes_all(&self) -> bool {
        self.0.contains("")
    }

    pub fn includes(&self, namespace: &str) -> bool {
        self.includes_all() || self.0.contains(namespace)
    }

    /// The install modes that an operator in `own_namespace` needs to watch these namespaces.
    pub fn modes(&self, own_namespace: &str) -> Vec<&'static str> {
        if self.includes_all() {
            return vec![ALL];
        }
        let includes_own = self.0.contains(own_namespace);
        if self.0.len() == 1 {
            return vec![if includes_own { OWN } else { SINGLE }];
        }
        if includes_own { vec![MULTI, OWN] } else { vec![MULTI] }
    }
}

impl Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("no namespace");
        }
        if self.includes_all() {
            return f.write_str("all namespaces");
        }
        let names: Vec<&str> = self.0.iter().map(String::as_str).collect();
        f.write_str(&names.join(", "))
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
    /// The widest mode that needs no namespace names, and that is in every list of `supported`.
    pub fn widest(supported: &[Vec<&str>]) -> Option<Self> {
        let all_support = |mode| supported.iter().all(|modes| modes.contains(&mode));
        if all_support(ALL) {
            Some(Self::All)
        } else if all_support(OWN) {
            Some(Self::Own)
        } else {
            None
        }
    }

    pub fn targets(&self, own_namespace: &str) -> Targets {
        match self {
            Self::All => Targets::all(),
            Self::Own => Targets::of([own_namespace]),
            Self::Named(targets) => targets.clone(),
        }
    }

    /// The spec of an OperatorGroup in `own_namespace` that has this mode.
    pub fn spec(&self, own_namespace: &str) -> OperatorGroupSpec {
        let names = self.targets(own_namespace).0.into_iter();
        OperatorGroupSpec {
            target_namespaces: names.filter(|name| !name.is_empty()).collect(),
            ..OperatorGroupSpec::default()
        }
    }
}

impl FromStr for InstallMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (mode, list) = text.split_once('=').unwrap_or((text, ""));
        let named = Targets::of(list.split(',').map(str::trim).filter(|name| !name.is_empty()));
        match named.0.len() {
            0 if mode.eq_ignore_ascii_case(ALL) => Ok(Self::All),
            0 if mode.eq_ignore_ascii_case(OWN) => Ok(Self::Own),
            1 if mode.eq_ignore_ascii_case(SINGLE) => Ok(Self::Named(named)),
            2.. if mode.eq_ignore_ascii_case(MULTI) => Ok(Self::Named(named)),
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
