//! Who may do what, by a version's CSV and by the roles and bindings that it brings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::coverage::{Budget, Coverage, Request};
use crate::error::Result;
use crate::k8s::Json;

/// The first word of a request. Each includes the ones after it.
pub const SCOPES: [&str; 3] = ["cluster-wide", "in the watched namespaces", "in its own namespace"];
const CLUSTER: &str = SCOPES[0];
/// These stand in the place of a request's API group. No group can have such a name.
pub const URL: &str = "\0url";
/// For a role whose rules only the cluster has.
pub const BOUND: &str = "\0bound";
pub const AGGREGATED: &str = "\0aggregated";
/// In the place of a request's resource name.
pub const ANY_NAME: &str = "\0any";

/// A kind and a name.
pub type Holder<'a> = (&'a str, String);
/// A request is its scope, API group, resource, resource name and verb.
pub type Grants<'a> = BTreeMap<Holder<'a>, Coverage<'a>>;

pub fn is_rbac(kind: &str) -> bool {
    matches!(kind, "Role" | "ClusterRole" | "RoleBinding" | "ClusterRoleBinding")
}

pub struct Rbac<'a> {
    pub csv: &'a Value,
    /// By kind and name.
    pub objects: &'a BTreeMap<(&'a str, &'a str), Value>,
}

impl<'a> Rbac<'a> {
    /// With `is_global`, the operator watches all namespaces. A role that nothing binds or
    /// aggregates is its own holder, if it is among `kept`: somebody may have been bound to it.
    pub fn grants(&self, is_global: bool, kept: &BTreeSet<(&str, &str)>) -> Result<Grants<'a>> {
        let (mut all, mut budget, mut used) = (Grants::new(), Budget::default(), BTreeSet::new());
        let watched = if is_global { CLUSTER } else { SCOPES[1] };
        for (field, scope) in [("clusterPermissions", CLUSTER), ("permissions", watched)] {
            for it in self.csv.at("spec/install/spec").items(field) {
                let holder = ("ServiceAccount", it.text("serviceAccountName").into());
                add_rules(all.entry(holder).or_default(), scope, it, &mut budget)?;
            }
        }
        for (&(kind, _), binding) in self.objects.iter().filter(|it| it.0.0.ends_with("Binding")) {
            let scope = if kind == "RoleBinding" { SCOPES[2] } else { CLUSTER };
            let role = (binding.text("roleRef/kind"), binding.text("roleRef/name"));
            for subject in binding.items("subjects") {
                let coverage = all.entry(holder(subject)).or_default();
                used.insert(role);
                match self.objects.get(&role) {
                    Some(role) => add_rules(coverage, scope, role, &mut budget)?,
                    None => coverage
                        .add([&[scope], &[BOUND], &[role.0], &[role.1], &[""]], &mut budget)?,
                }
            }
        }
        for (key, role) in self.objects.iter().filter(|it| it.0.0.ends_with("Role")) {
            let labels = role.members("metadata/labels").filter(|_| key.0 == "ClusterRole");
            let labels = labels.filter(|(_, value)| *value != "false");
            let targets =
                labels.filter_map(|(label, _)| Some(label.split_once("aggregate-to-")?.1));
            let mut holders = Vec::from_iter(targets.map(|it| ("ClusterRole", it.to_owned())));
            let is_alone = holders.is_empty() && !used.contains(key) && kept.contains(key);
            holders.extend(is_alone.then(|| (key.0, key.1.into())));
            let scope = if key.0 == "Role" { SCOPES[2] } else { CLUSTER };
            for holder in holders {
                add_rules(all.entry(holder).or_default(), scope, role, &mut budget)?;
            }
        }
        Ok(all)
    }
}

/// An account in a fixed namespace is not the operator's, unless the operator happens to be there.
fn holder(subject: &Value) -> Holder<'_> {
    let (kind, name) = (subject.text("kind"), subject.text("name"));
    match subject.text("namespace") {
        namespace if namespace.is_empty() || kind != "ServiceAccount" => (kind, name.into()),
        namespace => (kind, format!("{namespace}/{name}")),
    }
}

/// `role` has the field `rules`.
fn add_rules<'a>(
    to: &mut Coverage<'a>,
    scope: &'a str,
    role: &'a Value,
    budget: &mut Budget,
) -> Result<()> {
    let selectors = role.items("aggregationRule/clusterRoleSelectors");
    for selector in selectors {
        let labels = selector.members("matchLabels").map(|(key, it)| (&**key, it.text("")));
        let terms = selector
            .items("matchExpressions")
            .iter()
            .map(|it| (it.text("key"), it.text("operator")));
        let terms = Vec::from_iter(labels.chain(terms));
        for (key, value) in if terms.is_empty() { vec![("", "")] } else { terms } {
            to.add([&[scope], &[AGGREGATED], &[key], &[value], &[""]], budget)?;
        }
    }
    // The rules of an aggregated role are overwritten.
    for rule in role.items("rules").iter().filter(|_| selectors.is_empty()) {
        let [groups, resources, mut names, urls, verbs] =
            ["apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs"]
                .map(|it| rule.texts(it));
        names.extend(names.is_empty().then_some(ANY_NAME));
        budget
            .spend([&groups, &resources, &names, &urls, &verbs].iter().map(|it| it.len()).sum())?;
        to.add([&[scope], &groups, &resources, &names, &verbs], budget)?;
        to.add([&[scope], &[URL], &urls, &[ANY_NAME], &verbs], budget)?;
    }
    Ok(())
}

/// As the API server's authoriser reads wildcards.
pub fn wider(&[scope, group, resource, ..]: &Request<'_>) -> [Vec<String>; 5] {
    /// No published URL is half as long. A longer wildcard only covers itself.
    const MAX_PREFIX_BYTES: usize = 128;
    let scopes = SCOPES.iter().take_while(|it| **it != scope).map(|it| (*it).into()).collect();
    let any = || vec!["*".to_owned()];
    let (groups, resources) = match group {
        BOUND | AGGREGATED => return [scopes, vec![], vec![], vec![], vec![]],
        URL => {
            let prefixes =
                (0..=resource.len().min(MAX_PREFIX_BYTES)).filter_map(|it| resource.get(..it));
            (vec![], prefixes.map(|it| format!("{it}*")).collect())
        }
        _ => {
            let of_any =
                resource.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
            (any(), any().into_iter().chain(of_any).collect())
        }
    };
    [scopes, groups, resources, vec![ANY_NAME.into()], any()]
}
