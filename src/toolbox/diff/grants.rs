//! Who may do what, by a version's CSV and by the roles and bindings that it brings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::coverage::{Budget, Coverage, Request};
use super::selector::Selector;
use crate::error::Result;
use crate::k8s::Json;

/// The first word of a request. Each includes the ones after it.
pub const SCOPES: [&str; 3] = [CLUSTER, WATCHED, OWN];
const CLUSTER: &str = "cluster-wide";
const WATCHED: &str = "in the watched namespaces";
const OWN: &str = "in its own namespace";
/// These stand in the place of a request's API group. No group can have such a name.
pub const URL: &str = "\0url";
/// For a role whose rules only the cluster has.
pub const BOUND: &str = "\0bound";
/// In the place of a request's resource name.
pub const ANY_NAME: &str = "\0any";
/// Every cluster has bindings to these, and to those that start with `system:`.
const DEFAULT_ROLES: [&str; 4] = ["cluster-admin", "admin", "edit", "view"];

/// A kind and a name.
pub type Holder<'a> = (&'a str, String);
/// A request is its scope, API group, resource, resource name and verb.
pub type Grants<'a> = BTreeMap<Holder<'a>, Coverage<'a>>;
/// By the name of their ClusterRole.
pub type Aggregators<'a> = BTreeMap<&'a str, Vec<Selector<'a>>>;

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
        let watched = if is_global { CLUSTER } else { WATCHED };
        for (field, scope) in [("clusterPermissions", CLUSTER), ("permissions", watched)] {
            for it in self.csv.at("spec/install/spec").items(field) {
                let holder = ("ServiceAccount", it.text("serviceAccountName").into());
                add_rules(all.entry(holder).or_default(), scope, it, &mut budget)?;
            }
        }
        for (&(kind, _), binding) in self.objects.iter().filter(|it| it.0.0.ends_with("Binding")) {
            let scope = if kind == "RoleBinding" { OWN } else { CLUSTER };
            let role = (binding.text("roleRef/kind"), binding.text("roleRef/name"));
            for subject in binding.items("subjects") {
                let coverage = all.entry(holder(subject)).or_default();
                used.insert(role);
                self.add_role(coverage, scope, role, &mut budget)?;
            }
        }
        let aggregators = self.aggregators();
        for (&key @ (kind, name), role) in self.objects.iter().filter(|it| it.0.0.ends_with("Role"))
        {
            let is_cluster_wide = kind == "ClusterRole";
            let mut holders = match is_cluster_wide {
                true => aggregated_into(role.at("metadata/labels"), &aggregators, &mut budget)?,
                false => BTreeSet::new(),
            };
            let is_alone = holders.is_empty() && !used.contains(&key) && kept.contains(&key);
            let is_default = DEFAULT_ROLES.contains(&name) || name.starts_with("system:");
            if (is_alone || is_default && is_cluster_wide) && selectors(role).is_empty() {
                holders.insert(name);
            }
            for holder in holders {
                let (coverage, scope) = (
                    all.entry((kind, holder.into())).or_default(),
                    if is_cluster_wide { CLUSTER } else { OWN },
                );
                self.add_role(coverage, scope, key, &mut budget)?;
            }
        }
        Ok(all)
    }

    /// The selectors of each ClusterRole that takes its rules from others.
    pub fn aggregators(&self) -> Aggregators<'a> {
        let roles = self.objects.iter().filter(|(_, role)| !selectors(role).is_empty());
        roles
            .map(|(key, role)| (key.1, selectors(role).iter().map(Selector::of).collect()))
            .collect()
    }

    fn add_role(
        &self,
        to: &mut Coverage<'a>,
        scope: &'a str,
        role: (&'a str, &'a str),
        budget: &mut Budget,
    ) -> Result<()> {
        // The cluster overwrites the rules of one that aggregates.
        match self.objects.get(&role).filter(|it| selectors(it).is_empty()) {
            Some(role) => add_rules(to, scope, role, budget),
            None => to.add([&[scope], &[BOUND], &[role.0], &[role.1], &[""]], budget),
        }
    }
}

fn selectors(role: &Value) -> &[Value] {
    role.items("aggregationRule/clusterRoleSelectors")
}

/// The ClusterRoles that take the rules of one with these labels. Of those that the bundle does not
/// bring, only the customary name of the label tells.
fn aggregated_into<'a>(
    labels: &'a Value,
    aggregators: &Aggregators<'a>,
    budget: &mut Budget,
) -> Result<BTreeSet<&'a str>> {
    budget.spend(aggregators.values().flatten().map(Selector::size).sum())?;
    let shipped = aggregators.iter().filter(|(_, all)| all.iter().any(|it| it.matches(labels)));
    let shipped = BTreeSet::from_iter(shipped.map(|(name, _)| *name));
    let named = labels.members("").filter(|(_, value)| *value != "false");
    let named = named.filter_map(|(label, _)| Some(label.split_once("aggregate-to-")?.1));
    Ok(&shipped | &named.filter(|it| shipped.is_empty() || DEFAULT_ROLES.contains(it)).collect())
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
    for rule in role.items("rules") {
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
        BOUND => return [scopes, vec![], vec![], vec![], vec![]],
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
